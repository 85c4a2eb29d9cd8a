"""One piece of a staged table: compressed Arrow blobs, held in memory or in a scratch file."""

from __future__ import annotations

import os
import threading
import uuid
import weakref
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ccrawl_dask.compute.scratch import Scratch, writing_to
from ccrawl_dask.errors import CcrawlError

# The least that must be unpacked to read a row, and small enough to stay in the processor's cache.
BLOB_ROWS = 32_768

# Where this process last wrote as a Dask worker. Pieces from other workers arrive outside any task.
_worker_folder: Path | None = None


class Blob(NamedTuple):
    """Some rows, as one compressed Arrow stream."""

    data: bytes
    rows: int
    nbytes: int  # unpacked


class Size(NamedTuple):
    """How large a piece is."""

    rows: int
    nbytes: int  # unpacked
    stored: int


def pack(table: pa.Table) -> list[Blob]:
    """Compress a table; an empty one gives no blob."""
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 1), use_threads=False)
    blobs = []
    for start in range(0, len(table), BLOB_ROWS):
        rows = table.slice(start, BLOB_ROWS).combine_chunks()
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
            writer.write_table(rows)
        blobs.append(Blob(sink.getvalue().to_pybytes(), len(rows), rows.nbytes))
    return blobs


def unpack(blobs: Sequence[Blob], schema: pa.Schema, columns: Sequence[str] | None = None) -> pa.Table:
    """The rows of `blobs`. Columns that are not asked for are not decompressed."""
    names = schema.names if columns is None else list(columns)
    if not blobs:
        return schema.empty_table().select(names)
    fields = sorted(schema.get_field_index(name) for name in names)
    options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
    tables = [pa.ipc.open_stream(blob.data, options=options).read_all() for blob in blobs]
    return pa.concat_tables(tables).select(names)


class Piece:
    """Blobs that Dask treats as any other result: it may move them between workers, spill or drop them.

    With a `folder` they live in a file, which goes when this object does.
    """

    def __init__(self, blobs: Sequence[Blob], folder: Path | None = None, owner: object = None) -> None:
        self._name = uuid.uuid4().hex
        self._owner = owner  # keeps the folder alive
        self._sizes = [Size(blob.rows, blob.nbytes, len(blob.data)) for blob in blobs]
        self._offsets = [0, *accumulate(size.stored for size in self._sizes)]
        self.size = Size(sum(b.rows for b in blobs), sum(b.nbytes for b in blobs), self._offsets[-1])
        self._path = folder / f"piece-{self._name}" if folder else None
        self._held = [] if folder else list(blobs)
        if self._path:
            weakref.finalize(self, _unlink, self._path, os.getpid())
            with writing_to(self._path.parent), self._path.open("wb") as file:
                file.writelines(blob.data for blob in blobs)

    def blobs(self, first: int = 0, last: int | None = None) -> list[Blob]:
        """The blobs numbered from `first` up to `last`."""
        sizes = self._sizes[first:last]
        if not self._path or not sizes:
            return self._held[first:last]
        try:
            with self._path.open("rb") as file:
                file.seek(self._offsets[first])
                return [Blob(file.read(size.stored), size.rows, size.nbytes) for size in sizes]
        except FileNotFoundError as error:
            raise CcrawlError(f"The scratch file {self._path} was removed while still in use.") from error

    def read(self, schema: pa.Schema, start: int, stop: int, columns: Sequence[str] | None) -> pa.Table:
        """The rows from `start` up to `stop`."""
        edges = [0, *accumulate(size.rows for size in self._sizes)]
        first = sum(edge <= start for edge in edges[1:])
        last = sum(edge < stop for edge in edges[:-1])
        return unpack(self.blobs(first, last), schema, columns).slice(start - edges[first], stop - start)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self.blobs(), self._path is not None)

    def __sizeof__(self) -> int:
        # Dask weighs a transfer by this, and so leaves a large piece's tasks on the worker that holds it.
        return self.size.stored

    def __dask_tokenize__(self) -> str:
        return self._name


class Shelf:
    """Where one step puts its pieces: in memory up to an allowance each, and on disk past it."""

    def __init__(self, rows: int, stored: int, on_workers: bool) -> None:
        self._allowance = rows, stored
        self._on_workers = on_workers
        self._lock = threading.Lock()
        self._scratch: Scratch | None = None

    def put(self, blobs: Sequence[Blob]) -> Piece:
        """Keep `blobs` as one piece."""
        global _worker_folder
        rows, stored = self._allowance
        if sum(blob.rows for blob in blobs) <= rows and sum(len(blob.data) for blob in blobs) <= stored:
            return Piece(blobs)
        if self._on_workers:
            from distributed import get_worker

            _worker_folder = Path(get_worker().local_directory)
            return Piece(blobs, _worker_folder)
        with self._lock:
            self._scratch = self._scratch or Scratch()
        return Piece(blobs, self._scratch.path, self._scratch)

    def clear(self) -> None:
        """Remove this process's scratch files now, without waiting for their pieces to be collected."""
        if self._scratch:
            self._scratch.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelf, (*self._allowance, self._on_workers)


def _arrive(blobs: list[Blob], on_disk: bool) -> Piece:
    if on_disk and _worker_folder:
        # An error here would break Dask's connection; a task that writes will report the full disk.
        with suppress(OSError, CcrawlError):
            return Piece(blobs, _worker_folder)
    return Piece(blobs)


def _unlink(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        path.unlink(missing_ok=True)
