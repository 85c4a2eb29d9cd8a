"""Leave out the captures whose key is in a stored list: an anti-join, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import StoredTable, anti_join, rows_per_task, store
from ccrawl_dask.compute.progress import showing_progress
from ccrawl_dask.reduce.columns import Columns
from ccrawl_dask.reduce.notice import ScratchNotice

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd


def without(
    frame: dd.DataFrame, columns: Columns, listed: StoredTable, notice: ScratchNotice, max_buffer: int
) -> dd.DataFrame:
    """The rows of `frame` that `listed` does not name, in their order. Its one column is the key. It is released."""
    (key,) = listed.schema.names
    with ExitStack() as always, ExitStack() as on_error:
        always.callback(listed.release)
        always.enter_context(showing_progress("reading captures"))
        if listed.num_rows <= rows_per_task([listed], max_buffer):
            # Every task can hold all the keys, so nothing needs shuffling.
            keys = listed.range_task("listed-keys", _key_list, 0, listed.num_rows)
            convert = partial(_not_listed, columns, key)
            kept = store(frame, columns.schema, convert, keys, max_buffer=max_buffer, on_rows=notice)
            return kept.to_frame(columns.frame, notice.task_name)
        stored = store(frame, columns.schema, columns.table, max_buffer=max_buffer, on_rows=notice)
        on_error.callback(stored.release)
        notice(listed.num_rows + stored.num_rows)
        name = notice.task_name
        always.enter_context(showing_progress("comparing captures"))
        result = anti_join(stored, listed, key, convert=columns.frame, name=name, max_buffer=max_buffer)
        on_error.pop_all()
    return result


def _key_list(read: Callable[[], Iterable[pa.Table]]) -> pa.Array:
    return pa.concat_tables(read())[0].combine_chunks()


def _not_listed(columns: Columns, key: str, partition: pd.DataFrame, listed: pa.Array) -> pa.Table:
    captures = columns.table(partition)
    return captures.filter(pc.invert(pc.is_in(captures[key], listed)))
