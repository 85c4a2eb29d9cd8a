"""Finished rows, saved a few at a time, from which a part is assembled. A kill loses only the unsaved ones."""

from __future__ import annotations

import time
import uuid
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.dataset.folder import FRAGMENTS, Folder, part_name
from ccrawl_dask.dataset.rows import Row, outcome_schema
from ccrawl_dask.reasons import UNAVAILABLE
from ccrawl_dask.warc.plan import equals_previous

# Whichever comes first. The time matters at a polite rate, where a row may have cost a request.
_ROWS, _BYTES, _SECONDS = 250, 16 << 20, 20.0


def fragment_schema(with_input_url: bool) -> pa.Schema:
    """`rank` is a row's place in its part."""
    return outcome_schema(with_input_url).append(pa.field("rank", pa.int64()))


def fragments_of(folder: Folder, number: int) -> list[str]:
    return folder.list(part_name(FRAGMENTS, number, ""))


class FragmentWriter:
    """Collects the rows of one part in one task."""

    def __init__(self, folder: Folder, number: int, with_input_url: bool) -> None:
        self._folder, self._number = folder, number
        self._schema = fragment_schema(with_input_url)
        self._rows: list[Row] = []
        self._bytes = 0
        self._saved_at = time.monotonic()

    def add(self, rank: int, row: Row) -> None:
        self._rows.append({**row, "rank": rank})
        self._bytes += row.get("markdown_length", 0)

    @property
    def due(self) -> bool:
        return (
            len(self._rows) >= _ROWS or self._bytes >= _BYTES or time.monotonic() - self._saved_at > _SECONDS
        )

    def save(self, label: str = "") -> None:
        """Write the rows so far, under a name that starts with `label` and that no other task uses."""
        if self._rows:
            name = f"{part_name(FRAGMENTS, self._number, '')}/{label}{uuid.uuid4().hex[:12]}.parquet"
            self._folder.write_table(name, pa.Table.from_pylist(self._rows, self._schema), "lz4")
        self._rows, self._bytes, self._saved_at = [], 0, time.monotonic()


def read_outcomes(folder: Folder, names: Sequence[str], columns: Sequence[str] = ()) -> pa.Table:
    """One row a rank, in order, with these columns, and the `fragment` and `row` at which it is stored.

    A location can have been tried more than once: a lasting outcome wins over a passing failure.
    """
    wanted = list(dict.fromkeys(["rank", "reason", *columns]))
    tables = [folder.read_table(name, wanted) for name in names]
    table = pa.concat_tables(tables) if tables else fragment_schema(True).empty_table().select(wanted)
    sizes = np.array([len(one) for one in tables], np.int64)
    table = table.append_column("fragment", pa.array(np.repeat(np.arange(len(tables)), sizes)))
    table = table.append_column(
        "row", pa.array(np.arange(len(table)) - np.repeat(sizes.cumsum() - sizes, sizes))
    )
    table = table.append_column("passing", pc.fill_null(pc.equal(table["reason"], UNAVAILABLE), False))
    table = table.sort_by([("rank", "ascending"), ("passing", "ascending")])
    return table.filter(~equals_previous(table, ["rank"]))


def lasting_ranks(folder: Folder, number: int) -> pa.Array:
    """The rows of a part that need not be fetched again."""
    outcomes = read_outcomes(folder, fragments_of(folder, number))
    return outcomes.filter(pc.invert(outcomes["passing"]))["rank"].combine_chunks()
