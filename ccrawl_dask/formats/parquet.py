"""A Parquet input as blocks of its row groups."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.fields import Kind, describe_required, find_fields
from ccrawl_dask.formats.keep_columns import find_kept, from_cells, plain_type
from ccrawl_dask.formats.local import LocalFiles
from ccrawl_dask.formats.rows import Cells, ParsedLines, Place, check_rows, fields_needed
from ccrawl_dask.formats.sources import InputFile, read_errors
from ccrawl_dask.formats.text import BLOCK_BYTES
from ccrawl_dask.schema import TEXT

MAGIC = b"PAR1"
# Just above DuckDB's row groups of 122,880, so that those stay whole.
BLOCK_ROWS = 125_000
# A block is reached by decoding its row group from the start. Past pyarrow's default size that would cost
# too much, so such a file is rewritten in small groups first.
MAX_GROUP_ROWS = 1 << 20
_SKIP_ROWS = 8192  # few enough that the rows skipped stay in the processor's cache
_INDEX = re.compile(r"__null_dask_index__|__index_level_\d+__")


@dataclass
class ParquetBlock:
    """`rows` rows from row `start` of some consecutive row groups. They take about `size` bytes."""

    file: InputFile
    place: Place
    # The name of the column of each field, and of each kept column.
    columns: dict[str, str]
    # The columns that are only in the file's path, with their values.
    in_path: dict[str, str | None]
    kept_types: dict[str, pa.DataType]
    may_skip: bool
    groups: tuple[int, ...] = (0,)
    start: int = 0
    rows: int = 0
    size: int = 0

    @property
    def has_input_url(self) -> bool:
        return "input_url" in self.columns

    def read(self, kind: Kind, schema: pa.Schema) -> ParsedLines:
        needed = fields_needed(kind, schema.names)
        names = {field: name for field, name in self.columns.items() if field in needed}
        table = self._table(tuple({*names.values()} - {*self.in_path}))
        for name, value in self.in_path.items():
            table = table.append_column(name, pa.repeat(pa.scalar(value, TEXT), self.rows))
        columns = {field: table[name].combine_chunks() for field, name in names.items()}
        untyped = {name: "." for name in self.kept_types if self.columns[name] in self.in_path}
        return check_rows(Cells(columns, np.arange(self.rows), untyped=untyped), kind, self.place, schema)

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
        metadata = parquet.metadata
        if not metadata.num_rows:
            return
        block = _described(file, parquet, kind)
        stored = sorted({*block.columns.values()} - {*block.in_path})
        sizes = [metadata.row_group(n).num_rows for n in range(parquet.num_row_groups)]
        # Our own columns are narrow, but a kept one may hold whole documents.
        width = _row_bytes(metadata, [block.columns[name] for name in block.kept_types])
        most = max(1, min(BLOCK_ROWS, BLOCK_BYTES // width))
        if max(sizes) > MAX_GROUP_ROWS:
            for batch in parquet.iter_batches(most, columns=stored, use_threads=False):
                sink = pa.BufferOutputStream()
                pq.write_table(pa.table(batch), sink, compression="zstd", write_statistics=False)
                copy, place = local.keep(file.name, [sink.getvalue()]), Place(file.name, first, "row")
                yield replace(block, file=copy, place=place, rows=len(batch), size=len(batch) * width)
                first += len(batch)
            return
    for groups, rows in _small_groups_together(sizes, most):
        count = -(-rows // most)
        for start, stop in pairwise(rows * cut // count for cut in range(count + 1)):
            place, size = Place(file.name, first + start, "row"), (stop - start) * width
            yield replace(block, place=place, groups=groups, start=start, rows=stop - start, size=size)
        first += rows


def _described(file: InputFile, parquet: pq.ParquetFile, kind: Kind) -> ParquetBlock:
    """A block with no rows, and with all that the file's blocks have in common."""
    # pandas and Dask store a frame's index as a column, under such a name if it has none.
    types = {column.name: column.type for column in parquet.schema_arrow if not _INDEX.fullmatch(column.name)}
    in_path = {name: value for name, value in _columns_in_path(file.name) if name not in types}
    names = [*(name for name in parquet.schema_arrow.names if name in types), *in_path]
    columns = _columns(names, [name for name in types if "string" in str(types[name])], kind, file.name)
    may_skip = not (
        kind.is_list or all(_is_filled(parquet.metadata, columns[field]) for field in kind.required)
    )
    kept = {name: names[at] for name, at in find_kept(kind.kept, names, file.name).items()}
    types |= {name: from_cells(pa.array([value], TEXT)).type for name, value in in_path.items()}
    kept_types = {name: plain_type(types[source]) for name, source in kept.items()}
    return ParquetBlock(file, Place(file.name), columns | kept, in_path, kept_types, may_skip)


def _row_bytes(metadata: pq.FileMetaData, names: list[str]) -> int:
    """About how many bytes these columns take for each row, and at least 1."""
    positions = [n for n, column in enumerate(metadata.schema) if column.path.partition(".")[0] in names]
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    size = sum(group.column(n).total_uncompressed_size for group in groups for n in positions)
    return 1 + size // metadata.num_rows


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
    paths = [column.path for column in metadata.schema]
    for group in range(metadata.num_row_groups):
        found = metadata.row_group(group).column(paths.index(name)).statistics if name in paths else None
        if not (found and found.has_min_max and found.has_null_count and found.null_count == 0):
            return False
        # Text can spell "no value", but not between two bounds that start like a date, a URL or a crawl's file.
        is_plain_text = isinstance(found.min, str) and found.min[:1] == found.max[:1] in ("2", "h", "c", "s")
        if not (is_plain_text or isinstance(found.min, int | datetime)):
            return False
    return True


def _small_groups_together(sizes: list[int], most: int) -> Iterator[tuple[tuple[int, ...], int]]:
    """Consecutive row groups that fit in one block together, and each larger one alone."""
    groups: list[int] = []
    rows = 0
    for group, size in enumerate(sizes):
        if rows and rows + size > most:
            yield tuple(groups), rows
            groups, rows = [], 0
        if size:
            groups.append(group)
            rows += size
    if rows:
        yield tuple(groups), rows


def _columns(names: list[str], texts: list[str], kind: Kind, name: str) -> dict[str, str]:
    found = find_fields(names, kind)
    if repeated := [field for field, positions in found.items() if len(positions) > 1]:
        raise UsageError(f"{name}: more than one column is named {repeated[0]}; keep one of them")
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
