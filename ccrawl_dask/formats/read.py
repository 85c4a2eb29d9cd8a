"""Locations, captures and URL lists, from whatever files they were saved in, as Dask dataframes."""

from __future__ import annotations

import logging
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from ccrawl_dask.archive.config import is_http
from ccrawl_dask.compute.engine import compress, decompress, task
from ccrawl_dask.compute.progress import with_progress
from ccrawl_dask.compute.tasks import computed, current_client
from ccrawl_dask.dataset.folder import DATA, SKIPPED, Folder
from ccrawl_dask.dataset.open import UnfinishedError, open_dataset, own_folder
from ccrawl_dask.errors import DamagedError, UsageError
from ccrawl_dask.formats import parquet, text
from ccrawl_dask.formats.fields import LOCATIONS, SAVED_CAPTURES, URLS, Kind
from ccrawl_dask.formats.keep_columns import common_type, kept_names
from ccrawl_dask.formats.local import LocalFiles
from ccrawl_dask.formats.rows import URL_LINES, ParsedLines, Skipped
from ccrawl_dask.formats.sources import InputFile, Paths, list_sources, path_names
from ccrawl_dask.formats.streams import decompressed, peek
from ccrawl_dask.schema import CAPTURES, INPUT_URL, empty_frame, to_frame

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

log = logging.getLogger("ccrawl_dask")

Block = text.TextBlock | parquet.ParquetBlock

# Each file being cut, and each partition being checked without a cluster, holds a few blocks in the client's memory.
_AT_ONCE = 3
_BLOCKS_PER_PARTITION = 64
# The key in a frame's `attrs`.
_SKIPPED = "ccrawl_dask skipped lines"


def read_locations(
    paths: Paths,
    *,
    keep_columns: str | Iterable[str] | None = None,
    storage_options: dict[str, Any] | None = None,
) -> dd.DataFrame:
    """Read the locations of WARC records as captures; `filename`, `offset` and `length` are never null.

    `paths` is one or many files, folders, globs or URLs, or "-" for standard input. JSON Lines, JSON, CSV,
    TSV, Parquet, CDXJ and CDX are recognised by content, compressed or not. `keep_columns` names the input's
    own columns to carry too, with their types; `"old_language=language"` keeps one under another name.

    The lines are checked now, and read when the frame is computed. Those that are not locations are skipped,
    with one warning that counts them and any that were cut off. An unusable offset or length, or a file whose
    end is cut off, is a `UsageError`.
    """
    return _read(paths, _keeping(LOCATIONS, keep_columns), storage_options)


def read_captures(
    paths: Paths,
    *,
    keep_columns: str | Iterable[str] | None = None,
    storage_options: dict[str, Any] | None = None,
) -> dd.DataFrame:
    """Like `read_locations`, but a row needs a `url` and a `timestamp`, and a missing `urlkey` is made."""
    return _read(paths, _keeping(SAVED_CAPTURES, keep_columns), storage_options)


def read_urls(
    paths: Paths, kind: Kind = URLS, *, storage_options: dict[str, Any] | None = None
) -> dd.DataFrame:
    """Read a URL list as `line` and `input_url`: a row for each line that is not blank, valid or not."""
    return _read(paths, kind, storage_options)


def input_bytes(paths: Paths, *, storage_options: dict[str, Any] | None = None) -> int:
    """The stored size of the inputs, without reading them, or `sys.maxsize` if one is a stream."""
    sizes = [file.size for file in list_sources(paths, storage_options)]
    return sys.maxsize if None in sizes else sum(size or 0 for size in sizes)


def skipped_lines(frame: Any) -> Skipped:
    """What was skipped in the files that a frame was read from.

    It is among the `attrs` of the frame's `meta`, which pandas passes on through filters and most other steps.
    After a merge, or once the frame is computed, only the warning is left.
    """
    from dask.dataframe import DataFrame
    from dask.dataframe.utils import make_meta

    return Skipped(**make_meta(frame).attrs.get(_SKIPPED, {})) if isinstance(frame, DataFrame) else Skipped()


def meta_with(skipped: Skipped, schema: pa.Schema, kept: Sequence[str]) -> pd.DataFrame:
    """The `meta` of a frame for which `skipped_lines` gives `skipped`."""
    meta = empty_frame(schema, kept)
    if skipped.lines:
        meta.attrs[_SKIPPED] = asdict(skipped)
    return meta


def _keeping(kind: Kind, keep_columns: str | Iterable[str] | None) -> Kind:
    return replace(kind, kept=tuple(kept_names(keep_columns).items()))


def _read(paths: Paths, kind: Kind, storage_options: dict[str, Any] | None) -> dd.DataFrame:
    import dask
    import dask.dataframe as dd

    given, local = path_names(paths), LocalFiles()
    files = list_sources(given, storage_options)
    blocks = _cut_all(files, kind, local)
    _check_datasets(sorted(set(given) - {file.name for file in files}), storage_options)
    partitions = [_Partition(group, kind, local) for group in _grouped(blocks, kind)]
    skipped, kept = _check_all(partitions, kind)
    if skipped.lines:
        log.warning("%s", skipped.describe(kind))
    schema = CAPTURES.append(INPUT_URL) if any(block.has_input_url for block in blocks) else CAPTURES
    schema = pa.schema([*(URL_LINES if kind.is_list else schema), *kept])
    with dask.config.set({"dataframe.convert-string": False}):  # they are Arrow strings already
        return dd.from_map(
            _read_partition,
            partitions,
            schema=schema,
            meta=meta_with(skipped, schema, kept.names),
            label=f"read-{kind.noun.lower()}s",
            enforce_metadata=False,
        )


class _Checked(NamedTuple):
    """What the check found in one block."""

    file: str
    skipped: Skipped
    kept_types: dict[str, pa.DataType]


@dataclass(frozen=True)
class _Partition:
    """What one task reads: from the files if its process can see them, and otherwise through the client."""

    blocks: Sequence[Block]
    kind: Kind
    local: LocalFiles

    def __dask_tokenize__(self) -> tuple[str, int]:
        return self.local.__dask_tokenize__(), id(self.blocks)

    @property
    def is_elsewhere(self) -> bool:
        return self.local.is_on_worker and not all(block.file.is_here() for block in self.blocks)

    def table(self, schema: pa.Schema) -> pa.Table:
        if self.is_elsewhere:
            return decompress(
                [self.local.on_client(partial(self._compressed, schema), self.blocks[0].file.name)]
            )
        return self._table(schema)

    def check(self) -> list[_Checked]:
        if self.is_elsewhere:
            return self.local.on_client(self._check, self.blocks[0].file.name)
        return self._check()

    def _compressed(self, schema: pa.Schema) -> bytes:
        return compress(self._table(schema))

    def _table(self, schema: pa.Schema) -> pa.Table:
        return pa.concat_tables(
            [self._parse(block, schema).table for block in self.blocks] or [schema.empty_table()]
        )

    def _check(self) -> list[_Checked]:
        checked = []
        for block in self.blocks:
            unknown = [name for name, _ in self.kind.kept if block.kept_types is None]
            table, skipped = self._parse(block, pa.schema(dict.fromkeys(unknown, pa.null())))
            types = block.kept_types or {column.name: column.type for column in table.schema}
            checked.append(_Checked(block.file.name, skipped, types))
        return checked

    def _parse(self, block: Block, schema: pa.Schema) -> ParsedLines:
        if not block.file.is_here():
            raise UsageError(f"{block.file.name} was changed or removed while it was being read")
        return block.read(self.kind, schema)


def _check_all(partitions: list[_Partition], kind: Kind) -> tuple[Skipped, pa.Schema]:
    """The skipped lines, and the kept columns with their types.

    This is a pass of its own, so that the count is the same however often the frame is computed, or in part.
    """
    doubtful, checked = [], []
    for partition in partitions:
        if (kind.kept or not kind.is_list) and any(block.may_skip for block in partition.blocks):
            doubtful.append(task("check-lines", partition.check))
        else:
            checked += [
                _Checked(block.file.name, Skipped(), block.kept_types or {}) for block in partition.blocks
            ]
    results = computed(doubtful, None if current_client() else _AT_ONCE)
    for result in with_progress(results, len(doubtful), "partition", "checking the input", prints=False):
        checked += result
    kept = {}
    for name, source in kind.kept:
        having = [one for one in checked if name in one.kept_types]
        if lacking := {one.file for one in checked} - {one.file for one in having}:
            raise UsageError(f"{min(lacking)} has no column {source}: none of its objects has that key")
        kept[name] = common_type(source, (one.kept_types[name] for one in having))
    return sum((one.skipped for one in checked), Skipped()), pa.schema(kept)


def _check_datasets(given: list[str], storage_options: dict[str, Any] | None) -> None:
    """Refuse a finished dataset of ours, or one of its two folders, whose files do not match its report."""
    for path in given:
        if not is_http(path) and path != "-":
            kind = SKIPPED if path.rstrip("/").endswith(SKIPPED) else DATA
            folder = Folder.at(path, storage_options)
            try:
                if own_folder(folder, kind):
                    open_dataset(path, storage_options, kind=kind)
            except UnfinishedError:
                pass
            except DamagedError as error:
                raise UsageError(str(error)) from None


def _read_partition(
    partition: _Partition, schema: pa.Schema, columns: list[str] | None = None
) -> pd.DataFrame:
    names = schema.names if columns is None else columns
    # One column at least, so that the rows can be counted.
    table = partition.table(pa.schema(map(schema.field, names or schema.names[:1])))
    frame = to_frame(table, kept=list(dict(partition.kind.kept)))
    return frame if names else frame[[]]


def _cut_all(files: list[InputFile], kind: Kind, local: LocalFiles) -> list[Block]:
    from dask.threaded import get

    stop = threading.Event()

    def cut(file: InputFile) -> list[Block]:
        return list(takewhile(lambda _: not stop.is_set(), _cut(file, kind, local)))

    # A stream may wait for ever, and Ctrl-C interrupts only the main thread.
    if len(files) == 1 or any(file.size is None for file in files):
        return [block for file in files for block in cut(file)]
    graph = {("cut-input", number): (partial(cut, file),) for number, file in enumerate(files)}
    try:
        results = get(graph, list(graph), num_workers=min(_AT_ONCE, os.cpu_count() or 1))
    finally:
        stop.set()
    return [block for blocks in results for block in blocks]


def _cut(file: InputFile, kind: Kind, local: LocalFiles) -> Iterator[Block]:
    chunks, is_compressed = decompressed(file.chunks(), file.name)
    head, chunks = peek(chunks)
    can_seek = file.size is not None and not is_compressed
    if head.startswith(parquet.MAGIC):  # Parquet is read from its end
        return parquet.parquet_blocks(file if can_seek else local.keep(file.name, chunks), kind, local)
    return text.text_blocks(file, chunks, can_seek and file.filesystem is None, kind, local)


def _grouped(blocks: list[Block], kind: Kind) -> Iterator[Sequence[Block]]:
    """One partition or more. Small blocks share one, since a task costs as much as a few thousand rows."""
    group: list[Block] = []
    for block in blocks:
        rows = block.rows + sum(other.rows for other in group)
        is_wide = kind.kept and block.size + sum(other.size for other in group) > text.BLOCK_BYTES
        if group and (is_wide or rows > text.BLOCK_LINES or len(group) == _BLOCKS_PER_PARTITION):
            yield group
            group = []
        group.append(block)
    yield group
