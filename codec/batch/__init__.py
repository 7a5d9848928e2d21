"""One operation on a file, or on every file of a folder: in local processes or on a Dask cluster."""

import atexit
import gc


def collect_garbage_seldom() -> None:
    """For a process of our own. Searching newly imported modules for cycles takes a quarter of a short command."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
