"""Finding blocks in a ZipNum index's `cluster.idx` by ranged reads."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ccrawl_dask.compute.scratch import Scratch
from ccrawl_dask.errors import CcrawlError
from ccrawl_dask.index.cost import Cost

# Bytes read for each step of the binary search: about a hundred lines. A real file takes 14 steps.
WINDOW = 16 << 10
_MAX_WINDOW = 4 << 20
_MAX_LINE = 1 << 20
_MAX_BLOCK = 64 << 20  # real blocks are about 200 kB

# Sorts after every key.
LAST_KEY = b"\xff"

_LINE = re.compile(rb"([^ \t]+) [^\t]*\t([\w-][\w.-]*)\t(\d{1,15})\t(\d{1,15})\t\d+\r?")


class ZipnumBlock(NamedTuple):
    shard: str
    offset: int
    length: int


class Entry(NamedTuple):
    """A block, which may hold any key from `first` to `last`, both included: a key can span blocks."""

    block: ZipnumBlock
    first: bytes
    last: bytes


Read = Callable[[int, int], tuple[bytes, int]]


class KeptReads:
    """What has been read of some `cluster.idx` files, in scratch files, for a caller that searches them again."""

    def __init__(self) -> None:
        self._scratch = Scratch()
        self._sizes: dict[str, int] = {}

    def read(self, crawl: str, read: Read, offset: int, length: int) -> tuple[bytes, int]:
        """As `read`, which is asked only for the windows that are not kept yet."""
        paths = [self._scratch.path / f"{crawl}-{start}" for start in range(offset, offset + length, WINDOW)]
        if missing := [number for number, path in enumerate(paths) if not path.exists()]:
            start = offset + missing[0] * WINDOW
            data = b""
            if start < self._sizes.get(crawl, 1):
                data, self._sizes[crawl] = read(start, (missing[-1] + 1 - missing[0]) * WINDOW)
            for number, path in enumerate(paths[missing[0] : missing[-1] + 1]):
                path.write_bytes(data[number * WINDOW : (number + 1) * WINDOW])
        return b"".join(path.read_bytes() for path in paths), self._sizes[crawl]


class ClusterIndex:
    """One `cluster.idx`. `read(offset, length)` returns those bytes of it, and the file's size."""

    def __init__(self, name: str, read: Read, window: int = WINDOW) -> None:
        self._name, self._read, self._window = name, read, window
        head, self._size = read(0, window)
        if not self._size:
            raise CcrawlError(f"{name} is empty")
        self._windows = {0: head}

    def between(self, start: bytes, end: bytes) -> Iterator[Entry]:
        """In order, the blocks that can hold a key from `start` up to but not including `end`."""
        entries = self._entries(self._seek(start))
        following = next(entries, None)
        while following and following[0] < end:
            (first, block), following = following, next(entries, None)
            last = following[0] if following else LAST_KEY
            if last >= start:
                yield Entry(block, first, last)

    def overlapping(self, ranges: Sequence[tuple[bytes, bytes]]) -> Iterator[Entry]:
        """As `between` for each of these sorted ranges, but in one pass over the file."""
        ends = [end for _, end in ranges]
        for entry in self.between(ranges[0][0], ends[-1]):
            if ranges[bisect_right(ends, entry.first)][0] <= entry.last:
                yield entry

    def cost(self) -> Cost:
        """Of one pass over the file."""
        return Cost(requests=self._size // _MAX_WINDOW + 10, bytes=self._size)

    def search_cost(self, keys: int) -> Cost:
        """Of a binary search for each of this many keys. Their first steps are the same, and are read once."""
        windows = -(-self._size // self._window)
        steps = min(windows, keys * ((windows // keys).bit_length() + 1))
        return Cost(requests=steps, bytes=steps * self._window)

    def _seek(self, key: bytes) -> int:
        """An offset near `key` whose next whole line has a lesser key, or 0."""
        low, high = 0, -(-self._size // self._window)
        while high - low > 1:
            middle = (low + high) // 2
            probe = next(self._entries(middle * self._window), None)
            low, high = (middle, high) if probe and probe[0] < key else (low, middle)
        return low * self._window

    def _entries(self, offset: int) -> Iterator[tuple[bytes, ZipnumBlock]]:
        lines, previous = self._lines(offset), b""
        if offset:
            offset += len(next(lines, b"")) + 1  # it may have begun before the offset
        for line in lines:
            if line.strip():
                fields = _LINE.fullmatch(line)
                if fields is None or not 0 < int(fields[4]) <= _MAX_BLOCK:
                    raise CcrawlError(
                        f"{self._name}: the line at byte {offset} names no block: {line[:200]!r}"
                    )
                if fields[1] < previous:
                    raise CcrawlError(f"{self._name}: the line at byte {offset} is out of order")
                previous = fields[1]
                yield fields[1], ZipnumBlock(fields[2].decode(), int(fields[3]), int(fields[4]))
            offset += len(line) + 1

    def _lines(self, offset: int) -> Iterator[bytes]:
        rest, started = b"", offset
        while offset < self._size:
            data = self._windows.get(offset)
            if data is None:
                # Requests grow as a scan goes on. Only single windows are kept for reuse.
                windows = max(1, min(offset - started, _MAX_WINDOW) // self._window)
                data = self._read(offset, windows * self._window)[0]
                if windows == 1:
                    self._windows[offset] = data
            if not data or len(rest) > _MAX_LINE:
                raise CcrawlError(f"{self._name}: the line before byte {offset} does not end")
            offset += len(data)
            *lines, rest = (rest + data).split(b"\n")
            yield from lines
        if rest:
            yield rest
