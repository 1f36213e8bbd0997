"""Where work runs: threads, a Dask cluster, and the child process that reads files."""
