"""One piece of a staged table: compressed blobs, held in memory or in a scratch file."""

from __future__ import annotations

import os
import threading
import uuid
import weakref
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.blobs import Blob
from ccrawl_dask.compute.scratch import Scratch, writing_to
from ccrawl_dask.errors import CcrawlError

# Where this process last wrote as a Dask worker. Pieces from other workers arrive outside any task.
_worker_folder: Path | None = None


class Size(NamedTuple):
    """How large a piece is."""

    rows: int
    nbytes: int  # unpacked
    stored: int
    fingerprint: int = 0


def fingerprint(table: pa.Table) -> int:
    """A cheap number that changes when rows change or swap places, but not with their layout in memory."""
    crc = 0
    for column in table.columns:
        if pa.types.is_large_string(column.type):
            column = pc.binary_length(column)
        if pa.types.is_integer(column.type):
            crc = zlib.crc32(column.fill_null(0).to_numpy(), crc)
    return crc


class Piece:
    """Blobs that Dask treats as any other result: it may move them between workers, spill or drop them.

    With a `folder` they live in a file, which goes when this object does.
    """

    def __init__(
        self, blobs: Sequence[Blob], mark: int = 0, folder: Path | None = None, owner: object = None
    ) -> None:
        self._name = uuid.uuid4().hex
        self._owner = owner  # keeps the folder alive
        self._sizes = [Size(blob.rows, blob.nbytes, len(blob.data)) for blob in blobs]
        self._offsets = [0, *accumulate(size.stored for size in self._sizes)]
        self.size = Size(sum(b.rows for b in blobs), sum(b.nbytes for b in blobs), self._offsets[-1], mark)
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

    def around(self, start: int, stop: int) -> tuple[list[Blob], int]:
        """The blobs with the rows from `start` up to `stop`, and how many rows they hold before those."""
        edges = [0, *accumulate(size.rows for size in self._sizes)]
        first = bisect_right(edges, start) - 1
        return self.blobs(first, bisect_left(edges, stop)), start - edges[first]

    def discard(self) -> None:
        """Remove the file now, without waiting for this object to be collected."""
        if self._path:
            self._path.unlink(missing_ok=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self.blobs(), self.size.fingerprint, self._path is not None)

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

    def put(self, blobs: Sequence[Blob], mark: int = 0) -> Piece:
        """Keep `blobs` as one piece, whose fingerprint is `mark`."""
        global _worker_folder
        rows, stored = self._allowance
        if sum(blob.rows for blob in blobs) <= rows and sum(len(blob.data) for blob in blobs) <= stored:
            return Piece(blobs, mark)
        if self._on_workers:
            from distributed import get_worker

            _worker_folder = Path(get_worker().local_directory)
            return Piece(blobs, mark, _worker_folder)
        with self._lock:
            self._scratch = self._scratch or Scratch()
        return Piece(blobs, mark, self._scratch.path, self._scratch)

    def clear(self) -> None:
        """Remove this process's scratch files now, without waiting for their pieces to be collected."""
        if self._scratch:
            self._scratch.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelf, (*self._allowance, self._on_workers)


def _arrive(blobs: list[Blob], mark: int, on_disk: bool) -> Piece:
    if on_disk and _worker_folder:
        # An error here would break Dask's connection; a task that writes will report the full disk.
        with suppress(OSError, CcrawlError):
            return Piece(blobs, mark, _worker_folder)
    return Piece(blobs, mark)


def _unlink(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        path.unlink(missing_ok=True)
