"""Blocks of bytes as a stream, for reading an archive file while it is being downloaded."""

from __future__ import annotations

from collections.abc import Iterator

# How much to read at a time from a file, and from a decompressor.
READ_STEP = 1 << 15
DECOMPRESSED_STEP = 1 << 20


class DamagedDataError(Exception):
    """Compressed data cannot be decompressed. Not an `UnreadableError`, which is caught for each record in it."""


class Stream:
    """A stream over blocks of bytes, with `peek` and `unread`."""

    def __init__(self, blocks: Iterator[bytes], position: int = 0) -> None:
        self.position = position
        self._blocks = blocks
        self._held = bytearray()
        # How many of the held bytes have been read. The latest stay, so that `unread` need not move the rest.
        self._read = 0

    def peek(self, size: int) -> bytes:
        while len(self._held) < self._read + size and (block := next(self._blocks, None)) is not None:
            self._held += block
        return bytes(memoryview(self._held)[self._read : self._read + size])

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        del self._held[: self._read]
        self._read = len(data)
        self.position += len(data)
        return data

    def unread(self, data: bytes) -> None:
        start = max(0, self._read - len(data))
        self._held[start : self._read], self._read = data, start
        self.position -= len(data)

    def skip(self, size: int) -> bool:
        """Discard `size` bytes without holding them all in memory. Returns whether there were that many."""
        end = self.position + size
        while self.position < end and self.read(min(end - self.position, DECOMPRESSED_STEP)):
            pass
        return self.position == end

    def skip_padding(self) -> bool:
        """Skip the line ends between records. Returns whether any data follows."""
        while ahead := self.peek(64):
            padding = len(ahead) - len(ahead.lstrip(b"\r\n\0"))
            if not padding:
                return True
            self.read(padding)
        return False
