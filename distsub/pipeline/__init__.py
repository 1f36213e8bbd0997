"""The stages of every command, as work for a Dask cluster."""
