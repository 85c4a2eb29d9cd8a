"""Sort captures by time, in bounded memory."""

from __future__ import annotations

from functools import partial

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from ccrawl_dask.compute.engine import sort, store
from ccrawl_dask.compute.progress import showing_progress
from ccrawl_dask.reduce.notice import ScratchNotice
from ccrawl_dask.schema import to_table

# These order the captures of one second, so that the result does not depend on the route or the cluster.
_TIES = ("urlkey", "url", "filename", "offset", "crawl", "input_url")


def by_time(
    captures: dd.DataFrame, schema: pa.Schema, order: str, *, limit: int | None, max_buffer: int
) -> dd.DataFrame:
    """The captures, "newest" or "oldest" first. With a `limit`, only that many are sure to be there."""
    by = [("timestamp", "descending" if order == "newest" else "ascending")]
    by += [(name, "ascending") for name in _TIES if name in schema.names]
    notice = ScratchNotice(captures, max_buffer)
    with showing_progress("reading captures"):
        first = partial(_first, schema, by, limit)
        stored = store(captures, schema, first, max_buffer=max_buffer, on_rows=notice)
    with showing_progress("sorting captures"):
        return sort(stored, by, max_buffer=max_buffer, consume=True).to_frame(name=notice.task_name)


def _first(
    schema: pa.Schema, by: list[tuple[str, str]], limit: int | None, captures: pd.DataFrame
) -> pa.Table:
    table = to_table(captures, schema)
    return table.sort_by(by).slice(0, limit) if limit and limit < len(table) else table
