"""One operation on a file, or on every file of a folder: in local processes or on a Dask cluster."""
