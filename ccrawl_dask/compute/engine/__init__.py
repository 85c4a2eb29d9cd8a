"""Storing, sorting and joining tables that are larger than memory. Import from here, not from the modules below.

Every function works with or without a Dask client, and workers need no shared disk.

- `store` computes a Dask dataframe once, and gives a `StoredTable` that can be read many times.
- `sort` sorts a stored table.
- `best_per_key` and `anti_join` keep some rows of a stored table, and give a Dask dataframe.
- `rows_per_task` says how many stored rows fit in the memory of one task.
- `compress` and `decompress` turn an Arrow table into bytes and back.
- `task` is `dask.delayed` for one call.
"""

from ccrawl_dask.compute.codec import compress, decompress
from ccrawl_dask.compute.engine.joins import anti_join, best_per_key
from ccrawl_dask.compute.engine.shuffle import rows_per_task, sort
from ccrawl_dask.compute.engine.table import DEFAULT_MAX_BUFFER, StoredTable, store, task

__all__ = [
    "DEFAULT_MAX_BUFFER",
    "StoredTable",
    "anti_join",
    "best_per_key",
    "compress",
    "decompress",
    "rows_per_task",
    "sort",
    "store",
    "task",
]
