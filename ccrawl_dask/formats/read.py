"""Locations, captures and URL lists, from whatever files they were saved in, as Dask dataframes."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ccrawl_dask.formats import parquet, text
from ccrawl_dask.formats.fields import LOCATIONS, SAVED_CAPTURES, URLS, Kind
from ccrawl_dask.formats.reading import Piece, Reading, Remote
from ccrawl_dask.formats.rows import URL_LINES
from ccrawl_dask.formats.sources import LocalFile, Paths, Source, list_sources
from ccrawl_dask.formats.streams import decompressed, peek
from ccrawl_dask.schema import CAPTURES, INPUT_URL, empty_frame, to_frame

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

# Each file being cut holds a few blocks in the client's memory.
_FILES_AT_ONCE = 3
_PIECES_A_PARTITION = 64


def read_locations(paths: Paths, *, storage_options: dict[str, Any] | None = None) -> dd.DataFrame:
    """Read the locations of WARC records as captures; `filename`, `offset` and `length` are never null.

    `paths` is one or many files, folders, globs or URLs, or "-" for standard input. JSON Lines, JSON, CSV,
    TSV, Parquet, CDXJ and CDX are recognised by content, compressed or not. Lines that are not locations are
    skipped, with one warning that counts them. A damaged location or a cut-off file is a `UsageError`.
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
    sizes = [source.size for source in list_sources(paths, storage_options)]
    return sys.maxsize if None in sizes else sum(size or 0 for size in sizes)


@dataclass(frozen=True)
class _Partition:
    reading: Reading | Remote
    number: int
    pieces: Sequence[Piece]
    schema: pa.Schema

    def __dask_tokenize__(self) -> tuple[str, int]:
        return self.reading.topic, self.number


def _read(paths: Paths, kind: Kind, storage_options: dict[str, Any] | None) -> dd.DataFrame:
    import dask
    import dask.dataframe as dd

    sources, reading = list_sources(paths, storage_options), Reading(kind)
    try:
        pieces = _cut_all(sources, reading)
    except BaseException:
        reading.close()
        raise
    schema = CAPTURES.append(INPUT_URL) if any(piece.has_input_url for piece in pieces) else CAPTURES
    schema = URL_LINES if kind.is_list else schema
    reading.partitions = list(_grouped(pieces))
    with dask.config.set({"dataframe.convert-string": False}):  # they are Arrow strings already
        return dd.from_map(
            _read_partition,
            [_Partition(reading, number, group, schema) for number, group in enumerate(reading.partitions)],
            meta=empty_frame(schema),
            label=f"read-{kind.noun.lower()}s",
            enforce_metadata=False,
        )


def _read_partition(partition: _Partition, columns: list[str] | None = None) -> pd.DataFrame:
    names = partition.schema.names if columns is None else columns
    # One column at least, so that the rows can be counted.
    schema = pa.schema([partition.schema.field(name) for name in names or partition.schema.names[:1]])
    table = partition.reading.read(partition.number, partition.pieces, schema)
    frame = to_frame(table)
    return frame if names else frame[[]]


def _cut_all(sources: list[Source], reading: Reading) -> list[Piece]:
    from dask.threaded import get

    stop = threading.Event()

    def cut(source: Source) -> list[Piece]:
        pieces = []
        for piece in _cut(source, reading):
            if stop.is_set():
                break
            pieces.append(piece)
        return pieces

    # A stream may block for ever, which only the main thread can be interrupted from.
    if len(sources) == 1 or any(source.size is None for source in sources):
        return [piece for source in sources for piece in cut(source)]
    graph = {("cut-input", number): (partial(cut, source),) for number, source in enumerate(sources)}
    try:
        results = get(graph, list(graph), num_workers=min(_FILES_AT_ONCE, os.cpu_count() or 1))
    finally:
        stop.set()
    return [piece for pieces in results for piece in pieces]


def _cut(source: Source, reading: Reading) -> Iterator[Piece]:
    chunks, layers = decompressed(source.chunks(), source.name)
    head, chunks = peek(chunks)
    if not head.startswith(parquet.MAGIC):
        return text.text_blocks(source, chunks, not layers, reading.kind, reading)
    file: LocalFile | None
    if layers or source.size is None:  # Parquet is read from its end
        file = reading.keep(chunks)
    else:
        file = LocalFile.of(source.path) if source.is_local_file else None
    return parquet.parquet_slices(source, file, reading.kind, reading)


def _grouped(pieces: list[Piece]) -> Iterator[Sequence[Piece]]:
    """Partitions: small pieces together, since a task costs as much as a few thousand rows. At least one."""
    group: list[Piece] = []
    for piece in pieces:
        rows = piece.rows + sum(other.rows for other in group)
        if group and (rows > text.BLOCK_LINES or len(group) == _PIECES_A_PARTITION):
            yield group
            group = []
        group.append(piece)
    yield group
