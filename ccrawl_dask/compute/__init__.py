"""Working with Dask: running tasks, scratch folders, and tables that are larger than memory."""
