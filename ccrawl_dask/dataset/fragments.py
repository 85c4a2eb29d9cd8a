"""Fragments: finished rows, saved a few hundred at a time until their part is assembled."""

from __future__ import annotations

import time
import uuid
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.dataset.folder import FRAGMENTS, Folder, part_name
from ccrawl_dask.reasons import UNAVAILABLE
from ccrawl_dask.stages.pipeline import Outcome
from ccrawl_dask.warc.plan import equals_previous

# A row's place in its part. A resume finds rows by it, so the gap and the chunks may change between runs.
RANK = pa.field("rank", pa.int64())
# Ends the name of a fragment whose failures may be the job's fault; see `evidence.py`. Later runs ignore it.
UNCONFIRMED = ".unconfirmed.parquet"

# A fragment is saved at whichever comes first. The time matters at a polite rate, where rows come slowly.
_ROWS, _BYTES, _SECONDS = 250, 16 << 20, 20.0
# While nothing arrives it is saved sooner, but not after every record.
_IDLE_SECONDS = 5.0


def fragment_folder(number: int) -> str:
    return part_name(FRAGMENTS, number, "")


def fragments_of(folder: Folder, number: int) -> list[str]:
    return [name for name in folder.sizes(fragment_folder(number)) if name.endswith(".parquet")]


def write_fragment(
    folder: Folder, number: int, rows: pa.Table, label: str = "", confirmed: bool = True
) -> None:
    """Save rows under a name that starts with `label` and that no other task uses."""
    name = f"{label}{uuid.uuid4().hex[:12]}{'.parquet' if confirmed else UNCONFIRMED}"
    folder.write_table(f"{fragment_folder(number)}/{name}", rows, "lz4")


class FragmentWriter:
    """Collects the rows that one task makes for one part."""

    def __init__(self, folder: Folder, number: int, schema: pa.Schema) -> None:
        self._folder, self._number, self._schema = folder, number, schema.append(RANK)
        self._rows: list[Outcome] = []
        self._bytes = 0
        self._saved_at = time.monotonic()

    def add(self, rank: int, row: Outcome) -> None:
        self._rows.append({**row, "rank": rank})
        self._bytes += row.get("markdown_length", 0) + row.get("record_size", 0)

    def is_due(self, idle: bool = False) -> bool:
        overdue = time.monotonic() - self._saved_at > (_IDLE_SECONDS if idle else _SECONDS)
        return overdue or len(self._rows) >= _ROWS or self._bytes >= _BYTES

    def save(self, label: str, confirmed: bool) -> None:
        rows, self._rows, self._bytes = self._rows, [], 0
        if rows:
            write_fragment(
                self._folder, self._number, pa.Table.from_pylist(rows, self._schema), label, confirmed
            )
            self._saved_at = time.monotonic()


def read_outcomes(folder: Folder, names: Sequence[str], fields: Sequence[pa.Field] = ()) -> pa.Table:
    """One row per rank, in order: its `reason`, these fields, and the `fragment` and `row` where it is stored.

    A location may have been tried more than once. Any other outcome then wins over a temporary failure.
    """
    schema = pa.schema([RANK, ("reason", pa.string()), *fields])
    tables = [folder.read_table(name, schema.names).select(schema.names) for name in names]
    sizes = np.array([len(one) for one in tables], np.int64)
    table = pa.concat_tables([schema.empty_table(), *tables])
    places = {
        "fragment": np.repeat(np.arange(len(sizes)), sizes),
        "row": np.arange(len(table)) - np.repeat(sizes.cumsum() - sizes, sizes),
        "temporary": pc.fill_null(pc.equal(table["reason"], UNAVAILABLE), False),
    }
    for name, column in places.items():
        table = table.append_column(name, [column] if isinstance(column, np.ndarray) else column)
    table = table.sort_by([("rank", "ascending"), ("temporary", "ascending")])
    return table.filter(~equals_previous(table, ["rank"]))
