"""Files, threads and progress: the plumbing that the core and plugins share."""
