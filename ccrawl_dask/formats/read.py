"""Locations, captures and URL lists, from whatever files they were saved in, as Dask dataframes."""

from __future__ import annotations

import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ccrawl_dask.formats import parquet, text
from ccrawl_dask.formats.datasets import check_rows
from ccrawl_dask.formats.fields import LOCATIONS, SAVED_CAPTURES, URLS, Kind
from ccrawl_dask.formats.reading import Block, Partition, Reading
from ccrawl_dask.formats.rows import URL_LINES
from ccrawl_dask.formats.sources import InputFile, Paths, list_sources
from ccrawl_dask.formats.streams import decompressed, peek
from ccrawl_dask.schema import CAPTURES, INPUT_URL, empty_frame, to_frame

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

# Each file being cut holds a few blocks in the client's memory.
_FILES_AT_ONCE = 3
_BLOCKS_PER_PARTITION = 64


def read_locations(paths: Paths, *, storage_options: dict[str, Any] | None = None) -> dd.DataFrame:
    """Read the locations of WARC records as captures; `filename`, `offset` and `length` are never null.

    `paths` is one or many files, folders, globs or URLs, or "-" for standard input. JSON Lines, JSON, CSV,
    TSV, Parquet, CDXJ and CDX are recognised by content, compressed or not. Lines that are not locations are
    skipped, with one warning that counts them and any that were cut off. An unusable offset or length, or a
    file whose end is cut off, is a `UsageError`.
    """
    return _read(paths, LOCATIONS, storage_options)


def read_captures(paths: Paths, *, storage_options: dict[str, Any] | None = None) -> dd.DataFrame:
    """Like `read_locations`, but a row needs a `url` and a `timestamp`, and a missing `urlkey` is made."""
    return _read(paths, SAVED_CAPTURES, storage_options)


def read_urls(
    paths: Paths, kind: Kind = URLS, *, storage_options: dict[str, Any] | None = None
) -> dd.DataFrame:
    """Read a URL list as `line` and `input_url`: a row for each line that is not blank, valid or not."""
    return _read(paths, kind, storage_options)


def input_bytes(paths: Paths, *, storage_options: dict[str, Any] | None = None) -> int:
    """The stored size of the inputs, without reading them, or `sys.maxsize` if one is a stream."""
    sizes = [file.size for file in list_sources(paths, storage_options)]
    return sys.maxsize if None in sizes else sum(size or 0 for size in sizes)


def _read(paths: Paths, kind: Kind, storage_options: dict[str, Any] | None) -> dd.DataFrame:
    import dask
    import dask.dataframe as dd

    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    files, reading = list_sources(given, storage_options), Reading(kind)
    try:
        blocks = _cut_all(files, reading)
        _check_datasets(given, files, blocks, storage_options)
    except BaseException:
        reading.close()
        raise
    schema = CAPTURES.append(INPUT_URL) if any(block.has_input_url for block in blocks) else CAPTURES
    schema = URL_LINES if kind.is_list else schema
    with dask.config.set({"dataframe.convert-string": False}):  # they are Arrow strings already
        return dd.from_map(
            _read_partition,
            reading.start(list(_grouped(blocks))),
            schema=schema,
            meta=empty_frame(schema),
            label=f"read-{kind.noun.lower()}s",
            enforce_metadata=False,
        )


def _check_datasets(
    given: list[Any], files: list[InputFile], blocks: list[Block], storage_options: dict[str, Any] | None
) -> None:
    rows: Counter[str] = Counter()
    for block in blocks:
        rows[block.file.name] += block.rows
    if any("/part-" in name for name in rows):
        for folder in set(map(os.fspath, given)) - {file.name for file in files}:
            check_rows(folder, rows, storage_options)


def _read_partition(
    partition: Partition, schema: pa.Schema, columns: list[str] | None = None
) -> pd.DataFrame:
    names = schema.names if columns is None else columns
    # One column at least, so that the rows can be counted.
    frame = to_frame(partition.read(pa.schema(map(schema.field, names or schema.names[:1]))))
    return frame if names else frame[[]]


def _cut_all(files: list[InputFile], reading: Reading) -> list[Block]:
    from dask.threaded import get

    stop = threading.Event()

    def cut(file: InputFile) -> list[Block]:
        return list(takewhile(lambda _: not stop.is_set(), _cut(file, reading)))

    # A stream may wait for ever, and Ctrl-C interrupts only the main thread.
    if len(files) == 1 or any(file.size is None for file in files):
        return [block for file in files for block in cut(file)]
    graph = {("cut-input", number): (partial(cut, file),) for number, file in enumerate(files)}
    try:
        results = get(graph, list(graph), num_workers=min(_FILES_AT_ONCE, os.cpu_count() or 1))
    finally:
        stop.set()
    return [block for blocks in results for block in blocks]


def _cut(file: InputFile, reading: Reading) -> Iterator[Block]:
    chunks, is_compressed = decompressed(file.chunks(), file.name)
    head, chunks = peek(chunks)
    can_seek = file.size is not None and not is_compressed
    if head.startswith(parquet.MAGIC):  # Parquet is read from its end
        return parquet.parquet_blocks(file if can_seek else reading.keep(file.name, chunks), reading)
    return text.text_blocks(file, chunks, can_seek and file.filesystem is None, reading)


def _grouped(blocks: list[Block]) -> Iterator[Sequence[Block]]:
    """One partition or more. Small blocks share one, since a task costs as much as a few thousand rows."""
    group: list[Block] = []
    for block in blocks:
        rows = block.rows + sum(other.rows for other in group)
        if group and (rows > text.BLOCK_LINES or len(group) == _BLOCKS_PER_PARTITION):
            yield group
            group = []
        group.append(block)
    yield group
