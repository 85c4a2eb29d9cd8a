"""One Parquet file of the index, of which only the footer and chosen column chunks are ever requested."""

from __future__ import annotations

import io
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
from isal import isal_zlib

from ccrawl_dask.archive.coalesce import GAP, MAX_SPAN, span_starts
from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import read_range, read_ranges, read_window
from ccrawl_dask.errors import CcrawlError, UnreadableError
from ccrawl_dask.index.cost import Cost

BATCH_ROWS = 32_768
# The compressed bytes that one task holds. Column chunks that would not fit are streamed instead.
MAX_HELD = 32 << 20
_STREAM_BUFFER = 4 << 20
_MAX_FOOTER = 256 << 20
_TRAILER = 8  # the footer's length, and "PAR1"


@dataclass(frozen=True)
class Footer:
    """A file's footer, compressed because it travels with each of the file's tasks."""

    name: str
    file_size: int
    length: int
    packed: bytes

    def metadata(self) -> pq.FileMetaData:
        return pq.read_metadata(pa.BufferReader(b"PAR1" + isal_zlib.decompress(self.packed)))


def read_footer(archive: Archive, name: str, guess: int) -> Footer:
    """Read a footer, in one request if it is at most `guess` bytes long."""
    guess = max(guess, _TRAILER)
    try:
        tail, size = read_window(archive, name, -guess, guess)
        length = int.from_bytes(tail[-8:-4], "little") + _TRAILER
        if not tail.endswith(b"PAR1") or length > min(size, _MAX_FOOTER):
            raise CcrawlError(f"{name} is not a whole Parquet file")
        if length > len(tail):
            tail = read_range(archive, name, size - length, length - len(tail)) + tail
    except UnreadableError as error:
        raise CcrawlError(f"A file of the columnar index cannot be read: {error}") from None
    footer = Footer(name, size, length, isal_zlib.compress(tail[-length:]))
    try:
        footer.metadata()
    except (pa.ArrowException, OSError) as error:
        raise CcrawlError(f"{name} has a damaged footer ({error})") from None
    return footer


def row_group_cost(group: pq.RowGroupMetaData, steps: Sequence[Sequence[int]]) -> Cost:
    """The cost of reading these columns, by position, in steps. Only the first step is sure to be read."""
    sizes = {column: group.column(column).total_compressed_size for step in steps for column in step}
    # A column chunk that is too large to hold is read again for each step that needs it.
    reads = [
        size
        for column, size in sizes.items()
        for _ in range(sum(column in step for step in steps) if size > MAX_HELD else 1)
    ]
    requests = sum(-(-size // _STREAM_BUFFER) for size in reads)
    return Cost(group.num_rows, requests, sum(sizes[column] for column in steps[0]), sum(reads))


class RemoteParquet:
    """Reads columns of row groups, and keeps what it fetched so that no chunk is requested twice."""

    def __init__(self, archive: Archive, footer: Footer) -> None:
        self.metadata = footer.metadata()
        self.positions = {column.path: n for n, column in enumerate(self.metadata.schema)}
        self._archive, self._name = archive, footer.name
        self._file = _SparseFile(archive, footer)

    def fetch(self, groups: Sequence[int], columns: Collection[str]) -> None:
        """Get these chunks in as few requests as their places in the file allow."""
        chunks = sorted(self._range(group, column) for group in groups for column in columns)
        room = MAX_HELD - sum(len(data) for _, data in self._file.held)
        wanted = []
        for start, length in sorted(chunks, key=lambda chunk: chunk[1]):
            if self._file.find(start, length) is None and length <= room:
                wanted.append((start, length))
                room -= length
        if not wanted:
            return
        starts, lengths = zip(*sorted(wanted), strict=True)
        # Chunks share a request only if the bytes between them are few compared with the chunks.
        gap = min(GAP, 256 + sum(lengths) // len(groups) // 20)
        firsts = span_starts([True] * len(starts), starts, lengths, gap, MAX_SPAN)
        spans = [
            (self._name, starts[first], starts[stop - 1] + lengths[stop - 1] - starts[first])
            for first, stop in itertools.pairwise([*firsts, len(starts)])
        ]
        bodies = read_ranges(self._archive, spans)
        self._file.held += [(span[1], body) for span, body in zip(spans, bodies, strict=True)]

    def batches(self, group: int, columns: Collection[str]) -> Iterator[pa.RecordBatch]:
        """A row group's columns. Those that repeat a few values come as dictionaries, which cost less."""
        chunks = {name: self.metadata.row_group(group).column(self.positions[name]) for name in columns}
        held = all(self._file.find(*self._range(group, name)) is not None for name in columns)
        repeating = [
            name
            for name, chunk in chunks.items()
            if chunk.physical_type == "BYTE_ARRAY" and chunk.total_uncompressed_size < 8 * chunk.num_values
        ]
        file = pq.ParquetFile(
            self._file,
            metadata=self.metadata,
            read_dictionary=repeating,
            buffer_size=0 if held else _STREAM_BUFFER,
            pre_buffer=False,
            coerce_int96_timestamp_unit="ms",
            page_checksum_verification=True,
        )
        return file.iter_batches(BATCH_ROWS, [group], list(columns), use_threads=False)

    def _range(self, group: int, column: str) -> tuple[int, int]:
        chunk = self.metadata.row_group(group).column(self.positions[column])
        start = chunk.data_page_offset
        if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
            start = chunk.dictionary_page_offset
        return start, chunk.total_compressed_size


class _SparseFile(io.RawIOBase):
    """A file that answers from the spans it holds, and makes a request for anything else."""

    def __init__(self, archive: Archive, footer: Footer) -> None:
        self.held: list[tuple[int, bytes]] = []
        self._archive, self._footer = archive, footer
        self._position = 0

    def find(self, start: int, length: int) -> memoryview | None:
        for offset, data in self.held:
            if offset <= start and start + length <= offset + len(data):
                return memoryview(data)[start - offset : start - offset + length]
        return None

    def read(self, length: int = -1) -> memoryview:
        start = self._position
        left = self._footer.file_size - start
        length = left if length < 0 else min(length, left)
        self._position += length
        found = self.find(start, length)
        if found is None:
            return memoryview(read_range(self._archive, self._footer.name, start, length))
        return found

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._footer.file_size)[whence]
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
