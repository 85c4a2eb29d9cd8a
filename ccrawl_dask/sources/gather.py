"""Saving rows of other datasets as the fragments of new parts, in another order.

They go through a sort, because any piece of the input may have rows for any part.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import StoredTable, sort, store
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.dataset.open import RowRange
from ccrawl_dask.runner.fragments import Fragments
from ccrawl_dask.runner.passes import runs_of
from ccrawl_dask.runner.steps import PART, RANK
from ccrawl_dask.schema import conformed, with_columns

# Which piece of the input has a row, and where in it. No column of a user's can start like these.
PIECE, ROW = pa.field("#piece", pa.int64()), pa.field("#row", pa.int64())
_FRAGMENT_ROWS, _DOCUMENTS_IN_MEMORY = 2_000, 50_000


def gather(folder: Folder, pieces: Sequence[RowRange], columns: pa.Schema, wanted: StoredTable) -> None:
    """`wanted` has `PIECE`, `ROW`, `part` and `rank`, and any columns to put beside the input's. It is released."""
    wanted = sort(wanted, [PIECE.name, ROW.name], consume=True)
    added = [field for field in wanted.schema if field not in (PIECE, ROW)]
    columns = pa.schema(field for field in columns if field.name not in wanted.schema.names)
    tasks = [
        wanted.rows_task("read-rows", partial(_rows, pieces[number], columns), *edges)
        for number, edges in runs_of(wanted, PIECE.name).items()
    ]
    rows = store(tasks, pa.schema([*columns, *added]), max_buffer=_DOCUMENTS_IN_MEMORY)
    wanted.release()
    rows = sort(rows, [PART.name, RANK.name], consume=True, max_buffer=_DOCUMENTS_IN_MEMORY)
    list(rows.map("save-rows", partial(_save, folder)))
    rows.release()


def _rows(piece: RowRange, columns: pa.Schema, wanted: pa.Table) -> pa.Table:
    own = pa.schema(field for field in columns if field.name in piece.file.schema.names)
    rows = conformed(pa.concat_tables(piece.read(own)).take(wanted[ROW.name]), columns)
    rows = with_columns(rows, **dict(zip(wanted.column_names, wanted.columns, strict=True)))
    texts = pc.if_else(pc.is_null(rows["reason"]), rows["markdown"], None)
    return with_columns(rows, markdown=texts, markdown_length=pc.binary_length(texts).cast(pa.int64()))


def _save(folder: Folder, rows: pa.Table) -> None:
    for number in pc.unique(rows[PART.name]).to_pylist():
        own = rows.filter(pc.equal(rows[PART.name], number)).drop_columns(PART.name)
        for start in range(0, len(own), _FRAGMENT_ROWS):
            Fragments(folder, number).write(own[start : start + _FRAGMENT_ROWS])
