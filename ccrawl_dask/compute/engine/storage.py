"""Where the rows of one partition are kept: compressed, in memory or in a scratch file."""

from __future__ import annotations

import io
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

from ccrawl_dask.compute.codec import compress, decompress
from ccrawl_dask.compute.scratch import Scratch, writing_to
from ccrawl_dask.compute.tasks import current_worker
from ccrawl_dask.errors import CcrawlError

# Rows are compressed in batches of this many, so reading a few rows does not decompress a whole partition.
_BATCH_ROWS = 32_768
# How many compressed bytes one step may keep in memory, for all its partitions together.
_MEMORY_BYTES = 16 << 20

# A number of rows, and those rows compressed.
CompressedRows = tuple[int, bytes]

# The folder where this process last wrote as a Dask worker. It is remembered because partitions from other
# workers arrive outside any task, where the current worker is not known.
_worker_folder: Path | None = None


class PartitionInfo(NamedTuple):
    """What the client knows about a partition without fetching it."""

    rows: int
    compressed_bytes: int
    table_bytes: int
    checksum: int


class StoredPartition:
    """Compressed rows that Dask treats as any other result: it may move them between workers, or drop them.

    With a `folder`, the rows are in a file that is removed when this object is collected.
    """

    def __init__(
        self, batches: Sequence[CompressedRows], info: PartitionInfo, folder: Path | None = None
    ) -> None:
        self.info = info
        self.scratch: Scratch | None = None  # keeps the folder for as long as this partition is in use
        self._token = uuid.uuid4().hex
        self._starts = [0, *accumulate(rows for rows, _ in batches)]
        self._offsets = [0, *accumulate(len(data) for _, data in batches)]
        self._path = folder / f"partition-{self._token}" if folder else None
        self._data = b"" if folder else b"".join(data for _, data in batches)
        if self._path:
            weakref.finalize(self, _unlink, self._path, os.getpid())
            with writing_to(self._path.parent), self._path.open("wb") as file:
                file.writelines(data for _, data in batches)

    def batches(self, start: int, stop: int) -> list[CompressedRows]:
        """The batches that hold the rows from `start` up to `stop`."""
        starts, offsets = self._starts, self._offsets
        first = bisect_right(starts, start) - 1
        numbers = range(first, bisect_left(starts, stop))
        try:
            with self._path.open("rb") if self._path else io.BytesIO(self._data) as file:
                file.seek(offsets[first])
                return [(starts[n + 1] - starts[n], file.read(offsets[n + 1] - offsets[n])) for n in numbers]
        except FileNotFoundError as error:
            raise CcrawlError(f"The scratch file {self._path} was removed while still in use.") from error

    def read(self, schema: pa.Schema, columns: Sequence[str] | None, start: int, stop: int) -> pa.Table:
        """The rows from `start` up to `stop`."""
        table = decompress((data for _, data in self.batches(start, stop)), schema, columns)
        return table.slice(start - self._starts[bisect_right(self._starts, start) - 1], stop - start)

    def in_memory(self) -> StoredPartition:
        """A copy that needs no file."""
        return StoredPartition(self.batches(0, self.info.rows), self.info)

    def release(self) -> None:
        """Remove the file now, without waiting for this object to be collected."""
        if self._path:
            self._path.unlink(missing_ok=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.batches(0, self.info.rows), self.info, self._path is not None)

    def __sizeof__(self) -> int:
        # Dask estimates the cost of a transfer from this, and so runs a task where its large input is.
        return self.info.compressed_bytes

    def __dask_tokenize__(self) -> str:
        return self._token


class Storage:
    """Stores the partitions of one step: in memory if they fit their share of the budget, otherwise on disk."""

    def __init__(self, partitions: int, max_buffer: int) -> None:
        self._partitions, self._max_buffer = partitions, max_buffer
        self._lock = threading.Lock()
        self._scratch: Scratch | None = None

    def put(self, table: pa.Table) -> StoredPartition:
        """Compress and store a table."""
        slices = (table.slice(start, _BATCH_ROWS) for start in range(0, len(table), _BATCH_ROWS))
        return self.put_batches(
            [(len(rows), compress(rows)) for rows in slices], table.nbytes, _checksum(table)
        )

    def put_batches(
        self, batches: Sequence[CompressedRows], table_bytes: int = 0, checksum: int = 0
    ) -> StoredPartition:
        """Store rows that are already compressed."""
        global _worker_folder
        rows, size = sum(rows for rows, _ in batches), sum(len(data) for _, data in batches)
        info = PartitionInfo(rows, size, table_bytes, checksum)
        if rows * self._partitions <= self._max_buffer and size * self._partitions <= _MEMORY_BYTES:
            return StoredPartition(batches, info)
        if worker := current_worker():
            _worker_folder = Path(worker.local_directory)
            return StoredPartition(batches, info, _worker_folder)
        with self._lock:
            self._scratch = self._scratch or Scratch()
        partition = StoredPartition(batches, info, self._scratch.path)
        partition.scratch = self._scratch
        return partition

    def clear(self) -> None:
        """Remove this process's scratch files now, without waiting for their partitions to be collected."""
        if self._scratch:
            self._scratch.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Storage, (self._partitions, self._max_buffer)


def _checksum(table: pa.Table) -> int:
    """A cheap checksum of the integers and string lengths, which changes when rows change or swap places."""
    crc = 0
    for column in table.columns:
        if pa.types.is_large_string(column.type):
            column = pc.binary_length(column)
        if pa.types.is_integer(column.type):
            crc = zlib.crc32(column.fill_null(0).to_numpy(), crc)
    return crc


def _unpickle(batches: list[CompressedRows], info: PartitionInfo, on_disk: bool) -> StoredPartition:
    # Raising here would break Dask's connection. The next task that writes will report a full disk.
    with suppress(OSError, CcrawlError):
        return StoredPartition(batches, info, _worker_folder if on_disk else None)
    return StoredPartition(batches, info)


def _unlink(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        path.unlink(missing_ok=True)
