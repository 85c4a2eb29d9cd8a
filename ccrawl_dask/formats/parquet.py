"""A Parquet input as blocks of its row groups."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.fields import Kind, describe_required, find_fields
from ccrawl_dask.formats.reading import Reading
from ccrawl_dask.formats.rows import Cells, ParsedLines, Place, check_rows, fields_needed
from ccrawl_dask.formats.sources import InputFile, read_errors

MAGIC = b"PAR1"
# Just above DuckDB's row groups of 122,880, so that those stay whole.
BLOCK_ROWS = 125_000
# A block is reached by decoding its row group from the start. Past pyarrow's default size that would cost
# too much, so such a file is rewritten in small groups first.
MAX_GROUP_ROWS = 1 << 20
_SKIP_ROWS = 8192  # few enough that the rows skipped stay in the processor's cache


@dataclass
class ParquetBlock:
    """`rows` rows from row `start` of some consecutive row groups. `columns` names each field's column."""

    file: InputFile
    groups: tuple[int, ...]
    start: int
    rows: int
    place: Place
    columns: dict[str, str]
    has_input_url: bool

    def read(self, kind: Kind, schema: pa.Schema) -> ParsedLines:
        needed = fields_needed(kind, schema.names)
        names = {field: name for field, name in self.columns.items() if field in needed}
        table = self._table(tuple(names.values()))
        columns = {field: table[name].combine_chunks() for field, name in names.items()}
        return check_rows(Cells(columns, np.arange(len(table))), kind, self.place, schema)

    def _table(self, names: tuple[str, ...]) -> pa.Table:
        batches, at = [], -self.start
        with _open(self.file) as file:
            size = self.rows if self.start == 0 else _SKIP_ROWS
            for batch in file.iter_batches(size, self.groups, names, use_threads=False):
                if at + len(batch) > 0:
                    batches.append(batch[max(-at, 0) : self.rows - at])
                at += len(batch)
                if at >= self.rows:
                    return pa.Table.from_batches(batches)
            raise pa.ArrowInvalid("it has fewer rows than its footer says")


def parquet_blocks(file: InputFile, reading: Reading) -> Iterator[ParquetBlock]:
    """The blocks of a Parquet file."""
    first = 1
    with _open(file) as parquet:
        columns = _columns(parquet.schema_arrow, reading.kind, file.name) if parquet.metadata.num_rows else {}
        sizes = [parquet.metadata.row_group(n).num_rows for n in range(parquet.num_row_groups)]
        has_input_url = "input_url" in columns
        if max(sizes, default=0) > MAX_GROUP_ROWS:
            for batch in parquet.iter_batches(BLOCK_ROWS, columns=[*columns.values()], use_threads=False):
                sink = pa.BufferOutputStream()
                pq.write_table(pa.table(batch), sink, compression="zstd", write_statistics=False)
                copy, place = reading.keep(file.name, [sink.getvalue()]), Place(file.name, first, "row")
                yield ParquetBlock(copy, (0,), 0, len(batch), place, columns, has_input_url)
                first += len(batch)
            return
    for groups, rows in _small_groups_together(sizes):
        count = -(-rows // BLOCK_ROWS)
        for start, stop in pairwise(rows * cut // count for cut in range(count + 1)):
            place = Place(file.name, first + start, "row")
            yield ParquetBlock(file, groups, start, stop - start, place, columns, has_input_url)
        first += rows


def _small_groups_together(sizes: list[int]) -> Iterator[tuple[tuple[int, ...], int]]:
    """Consecutive row groups that fit in one block together, and each larger one alone."""
    groups: list[int] = []
    rows = 0
    for group, size in enumerate(sizes):
        if rows and rows + size > BLOCK_ROWS:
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
    if kind.is_list and not (found or kind.only_preferred) and len(texts) == 1:
        return {"url": texts[0]}
    if lacking := kind.lacking(found):
        detail = "" if kind.only_preferred else f": it lacks {', '.join(lacking)}"
        raise UsageError(
            f"{name} holds no {kind.noun}s{detail}. "
            f"It needs {describe_required(kind)}, and has {', '.join(schema.names[:40])}"
        )
    return {field: schema.names[positions[0]] for field, positions in found.items()}


@contextmanager
def _open(file: InputFile) -> Iterator[pq.ParquetFile]:
    with read_errors(file.name):
        source = file.filesystem.open(file.path, "rb", cache_type="none") if file.filesystem else file.path
        try:
            # Buffered, so that a column is never held whole.
            with pq.ParquetFile(
                source, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="ms"
            ) as parquet:
                yield parquet
        except pa.ArrowException as error:
            raise UsageError(f"{file.name}: the Parquet file is cut off or damaged ({error})") from None
