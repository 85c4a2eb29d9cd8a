"""A Parquet input as blocks of its row groups."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.fields import Kind, describe_required, find_fields
from ccrawl_dask.formats.local import LocalFiles
from ccrawl_dask.formats.rows import Cells, ParsedLines, Place, check_rows, fields_needed
from ccrawl_dask.formats.sources import InputFile, read_errors
from ccrawl_dask.schema import TEXT

MAGIC = b"PAR1"
# Just above DuckDB's row groups of 122,880, so that those stay whole.
BLOCK_ROWS = 125_000
# A block is reached by decoding its row group from the start. Past pyarrow's default size that would cost
# too much, so such a file is rewritten in small groups first.
MAX_GROUP_ROWS = 1 << 20
_SKIP_ROWS = 8192  # few enough that the rows skipped stay in the processor's cache


@dataclass
class ParquetBlock:
    """`rows` rows from row `start` of some consecutive row groups."""

    file: InputFile
    groups: tuple[int, ...]
    start: int
    rows: int
    place: Place
    # The name of each field's column.
    columns: dict[str, str]
    # The columns that are only in the file's path, with their values.
    in_path: dict[str, str | None]
    may_skip: bool = True

    @property
    def has_input_url(self) -> bool:
        return "input_url" in self.columns

    def read(self, kind: Kind, schema: pa.Schema) -> ParsedLines:
        needed = fields_needed(kind, schema.names)
        names = {field: name for field, name in self.columns.items() if field in needed}
        table = self._table(tuple(name for name in names.values() if name not in self.in_path))
        for name, value in self.in_path.items():
            table = table.append_column(name, pa.repeat(pa.scalar(value, TEXT), self.rows))
        columns = {field: table[name].combine_chunks() for field, name in names.items()}
        return check_rows(Cells(columns, np.arange(self.rows)), kind, self.place, schema)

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


def parquet_blocks(file: InputFile, kind: Kind, local: LocalFiles) -> Iterator[ParquetBlock]:
    """The blocks of a Parquet file."""
    first = 1
    with _open(file) as parquet:
        if not parquet.metadata.num_rows:
            return
        schema = parquet.schema_arrow
        in_path = {name: value for name, value in _columns_in_path(file.name) if name not in schema.names}
        columns = _columns(schema, list(in_path), kind, file.name)
        sizes = [parquet.metadata.row_group(n).num_rows for n in range(parquet.num_row_groups)]
        may_skip = kind.is_list or not all(
            _is_filled(parquet.metadata, columns[field]) for field in kind.required
        )
        if max(sizes) > MAX_GROUP_ROWS:
            stored = [name for name in columns.values() if name not in in_path]
            for batch in parquet.iter_batches(BLOCK_ROWS, columns=stored, use_threads=False):
                sink = pa.BufferOutputStream()
                pq.write_table(pa.table(batch), sink, compression="zstd", write_statistics=False)
                copy, place = local.keep(file.name, [sink.getvalue()]), Place(file.name, first, "row")
                yield ParquetBlock(copy, (0,), 0, len(batch), place, columns, in_path, may_skip)
                first += len(batch)
            return
    for groups, rows in _small_groups_together(sizes):
        count = -(-rows // BLOCK_ROWS)
        for start, stop in pairwise(rows * cut // count for cut in range(count + 1)):
            place = Place(file.name, first + start, "row")
            yield ParquetBlock(file, groups, start, stop - start, place, columns, in_path, may_skip)
        first += rows


def _columns_in_path(path: str) -> Iterator[tuple[str, str | None]]:
    """The columns by which a dataset was split into folders named `column=value`.

    >>> dict(_columns_in_path("out/crawl=A/first/mime=text/html/part.0.parquet"))
    {'crawl': 'A', 'mime': 'text/html'}
    """
    is_from_dask = re.search(r"/part\.\d+\.parquet$", path)
    for name, value, below in re.findall(r"(?<![^/])([^/=]+)=([^/]*)((?:/[^/=]+(?=/))*)(?=/)", path):
        if not is_from_dask:
            value = unquote(value)
        elif name != "crawl":  # Dask escapes nothing, so a slash in a value makes another folder
            value += below
        yield name, None if value == "__HIVE_DEFAULT_PARTITION__" else value


def _is_filled(metadata: pq.FileMetaData, name: str) -> bool:
    """Whether the footer proves that every row has a value in this column, which spares a pass over the file."""
    paths = [metadata.schema.column(n).path for n in range(metadata.num_columns)]
    for group in range(metadata.num_row_groups):
        found = metadata.row_group(group).column(paths.index(name)).statistics if name in paths else None
        if not (found and found.has_min_max and found.has_null_count and found.null_count == 0):
            return False
        # Text can spell "no value", but not between two bounds that start like a date, a URL or a crawl's file.
        is_plain_text = isinstance(found.min, str) and found.min[:1] == found.max[:1] in ("2", "h", "c", "s")
        if not (is_plain_text or isinstance(found.min, int | datetime)):
            return False
    return True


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


def _columns(schema: pa.Schema, in_path: list[str], kind: Kind, name: str) -> dict[str, str]:
    # pandas and Dask store a frame's index as a column, under such a name if it has none.
    own = [
        column
        for column in schema
        if not re.fullmatch(r"__null_dask_index__|__index_level_\d+__", column.name)
    ]
    names = [*(column.name for column in own), *in_path]
    found = find_fields(names, kind)
    if repeated := [field for field, positions in found.items() if len(positions) > 1]:
        raise UsageError(f"{name}: more than one column is named {repeated[0]}; keep one of them")
    texts = [column.name for column in own if "string" in str(column.type)]
    if kind.is_list and not (found or kind.only_preferred) and len(texts) == 1:
        return {"url": texts[0]}
    if lacking := kind.lacking(found):
        detail = "" if kind.only_preferred else f": it lacks {', '.join(lacking)}"
        raise UsageError(
            f"{name} holds no {kind.noun}s{detail}. "
            f"It needs {describe_required(kind)}, and has {', '.join(names[:40])}"
        )
    return {field: names[positions[0]] for field, positions in found.items()}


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
