"""A Parquet input as slices of its row groups."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.fields import Kind, describe_required, find_fields
from ccrawl_dask.formats.reading import Reading
from ccrawl_dask.formats.rows import Cells, Place, Rows, check_rows, fields_needed
from ccrawl_dask.formats.sources import LocalFile, Source, reading

MAGIC = b"PAR1"
# Just above DuckDB's row groups of 122,880, so that those stay whole.
SLICE_ROWS = 125_000
# A slice is reached by decoding its row group from the start. Past pyarrow's default size that would cost
# too much, so such a file is rewritten in small groups first.
MAX_GROUP_ROWS = 1 << 20
_SKIP_ROWS = 8192  # few enough that what is passed over stays in the processor's cache


@dataclass(frozen=True)
class ParquetSlice:
    """`rows` rows from row `start` of some consecutive row groups."""

    file: LocalFile | None  # None if workers read `source` themselves
    source: Source = field(repr=False)
    groups: tuple[int, ...]
    start: int
    rows: int
    place: Place
    columns: tuple[tuple[str, str], ...]

    @property
    def has_input_url(self) -> bool:
        return "input_url" in dict(self.columns)

    def read(self, kind: Kind, schema: pa.Schema) -> Rows:
        needed = fields_needed(kind, schema.names)
        names = {field: name for field, name in self.columns if field in needed}
        with _decoding(self.place.name):
            table = self._table(tuple(names.values()))
        columns = {field: table[name].combine_chunks() for field, name in names.items()}
        return check_rows(Cells(columns, np.arange(len(table))), kind, self.place, schema)

    def _table(self, names: tuple[str, ...]) -> pa.Table:
        batches, at = [], -self.start
        with _open(self.file, self.source) as file:
            size = self.rows if self.start == 0 else _SKIP_ROWS
            for batch in file.iter_batches(size, self.groups, names, use_threads=False):
                if at + len(batch) > 0:
                    batches.append(batch[max(-at, 0) : self.rows - at])
                at += len(batch)
                if at >= self.rows:
                    return pa.Table.from_batches(batches)
        raise pa.ArrowInvalid("it has fewer rows than its footer says")


def parquet_slices(
    source: Source, file: LocalFile | None, kind: Kind, state: Reading
) -> Iterator[ParquetSlice]:
    """The slices of `source`, which is read from `file` if there is one."""
    with _decoding(source.name), _open(file, source) as parquet:
        columns = _columns(parquet.schema_arrow, kind, source.name) if parquet.metadata.num_rows else {}
        sizes = [parquet.metadata.row_group(n).num_rows for n in range(parquet.num_row_groups)]
        if max(sizes, default=0) > MAX_GROUP_ROWS:
            first = 1
            for batch in parquet.iter_batches(SLICE_ROWS, columns=[*columns.values()], use_threads=False):
                sink = pa.BufferOutputStream()
                pq.write_table(pa.table(batch), sink, compression="zstd", write_statistics=False)
                kept, place = state.keep([sink.getvalue()]), Place(source.name, first, "row")
                yield ParquetSlice(kept, source, (0,), 0, len(batch), place, (*columns.items(),))
                first += len(batch)
            return
    first = 1
    for groups, rows in _runs(sizes):
        count = -(-rows // SLICE_ROWS)
        for start, stop in pairwise(rows * cut // count for cut in range(count + 1)):
            place = Place(source.name, first + start, "row")
            yield ParquetSlice(file, source, groups, start, stop - start, place, (*columns.items(),))
        first += rows


def _runs(sizes: list[int]) -> Iterator[tuple[tuple[int, ...], int]]:
    """Consecutive row groups that fit in one slice together, and each larger one alone."""
    groups: list[int] = []
    rows = 0
    for group, size in enumerate(sizes):
        if rows and rows + size > SLICE_ROWS:
            yield tuple(groups), rows
            groups, rows = [], 0
        if size:
            groups.append(group)
            rows += size
    if rows:
        yield tuple(groups), rows


def _columns(schema: pa.Schema, kind: Kind, name: str) -> dict[str, str]:
    found = find_fields(schema.names, kind)
    if repeated := [field for field, positions in found.items() if len(positions) > 1]:
        raise UsageError(f"{name}: more than one column is named {repeated[0]}; keep one of them")
    texts = [column.name for column in schema if "string" in str(column.type)]
    if kind.is_list and not found and len(texts) == 1:
        return {"url": texts[0]}
    if lacking := [field for field in kind.required if field not in found]:
        raise UsageError(
            f"{name} holds no {kind.noun}s: it lacks {', '.join(lacking)}. "
            f"It needs {describe_required(kind)}, and has {', '.join(schema.names[:40])}"
        )
    return {field: schema.names[positions[0]] for field, positions in found.items()}


def _open(file: LocalFile | None, source: Source) -> pq.ParquetFile:
    where: Any = file.path if file else source.filesystem.open(source.path, "rb", cache_type="none")
    # Buffered, so that a column is never held whole.
    return pq.ParquetFile(where, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="ms")


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    with reading(name):
        try:
            yield
        except pa.ArrowException as error:
            raise UsageError(f"{name}: the Parquet file is cut off or damaged ({error})") from None
