"""From a file's bytes to lines of text, a chunk at a time. Compression and encoding go by content, not by name."""

from __future__ import annotations

import codecs
import io
import logging
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa
from xopen import xopen

from ccrawl_dask.errors import CcrawlError, UsageError
from ccrawl_dask.schema import TEXT, bounds_and_bytes

log = logging.getLogger("ccrawl_dask")

CHUNK_BYTES = 1 << 20
_ENCODINGS = (
    "utf-8",
    "utf-8-sig",
    "cp1252",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "utf-32-le",
    "utf-32-be",
)
# Searching this much at a time stays in the processor's cache, and is ten times faster than a whole block.
_STEP = 1 << 16


def read_chunks(file: IO[bytes]) -> Iterator[bytes]:
    """The content of an open file, a chunk at a time."""
    while chunk := file.read(CHUNK_BYTES):
        yield chunk


def peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first MiB or more of a stream, and the whole stream again."""
    head = bytearray()
    for chunk in chunks:
        head += chunk
        if len(head) >= CHUNK_BYTES:
            break
    return bytes(head), chain([bytes(head)], chunks)


def decompressed(chunks: Iterator[bytes], name: str) -> tuple[Iterator[bytes], bool]:
    """The stream without its compression, and whether it had any."""
    stored = io.BufferedReader(_NamelessFile(chunks))
    file = xopen(stored, "rb", threads=0)

    def content() -> Iterator[bytes]:
        try:
            yield from read_chunks(file)
        except CcrawlError:
            raise
        except Exception as error:  # each decompressor has errors of its own
            raise UsageError(f"{name}: the compressed data is cut off or damaged ({error})") from None

    return content(), file is not stored


class _NamelessFile(io.RawIOBase):
    """Chunks as a file. xopen would trust the suffix of one that has a name."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._held = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        held = self._held or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(held))
        buffer[:count], self._held = held[:count], held[count:]
        return count


class Utf8:
    """The chunks of a text file, as UTF-8 with `\\n` in every line end. `is_changed` says if any so far differ."""

    def __init__(self, chunks: Iterator[bytes], name: str) -> None:
        self._chunks, self._name = chunks, name
        self.is_changed = False

    def __iter__(self) -> Iterator[bytes]:
        head, chunks = peek(self._recoded())
        if head.count(b"\r") > 2 * head.count(b"\n"):  # Excel's "CSV (Macintosh)"
            self.is_changed = True
            return (chunk.replace(b"\r", b"\n") for chunk in chunks)
        return chunks

    def _recoded(self) -> Iterator[bytes]:
        for number, chunk in enumerate(self._chunks):
            # ASCII tells nothing about the encoding, and a list may have millions of lines before its first accent.
            if chunk.isascii() and (number or b"\0" not in chunk[:1024]):
                yield chunk
            else:
                yield from self._decoded_from(chunk + next(self._chunks, b""))

    def _decoded_from(self, sample: bytes) -> Iterator[bytes]:
        import chardet

        found = chardet.detect(
            sample, max_bytes=len(sample), include_encodings=_ENCODINGS, compat_names=False
        )
        if (encoding := found["encoding"]) is None:
            raise UsageError(f"{self._name} is not text: save a workbook as CSV, and unpack a zip archive")
        if encoding == "cp1252" and not sample.isascii():  # which is also what damaged UTF-8 looks like
            log.warning("%s is not valid UTF-8, so it is read as Windows-1252", self._name)
        self.is_changed = self.is_changed or encoding != "utf-8"
        try:
            for text in codecs.iterdecode(chain([sample], self._chunks), encoding):
                yield text.encode()
        except UnicodeDecodeError as error:
            near = error.object[max(0, error.start - 60) : error.end].decode(encoding, "replace")
            raise UsageError(
                f"{self._name}: the {encoding.upper()} text is cut off or damaged at {near!r}"
            ) from None


def decode(data: bytes, name: str) -> str:
    """The text of a small file."""
    return b"".join(Utf8(iter([data]), name)).decode()


def line_ends(data: bytes) -> np.ndarray:
    """The position after each newline."""
    codes = np.frombuffer(data, np.uint8)
    starts = range(0, len(codes) + 1, _STEP)
    return np.concatenate([np.flatnonzero(codes[at : at + _STEP] == ord("\n")) + at + 1 for at in starts])


def split_lines(data: bytes) -> pa.Array:
    """The lines of a block of UTF-8, each with its line end, in one buffer. Only `\\n` ends a line."""
    if data and not data.endswith(b"\n"):
        data += b"\n"
    bounds = np.concatenate([[0], line_ends(data)]).astype(np.int64)
    return pa.Array.from_buffers(TEXT, len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(data)])


def joined(texts: pa.Array) -> pa.Buffer:
    """The bytes of all the values, end to end, without a copy."""
    bounds, data = bounds_and_bytes(texts)
    return data[bounds[0] : bounds[-1]]


def first_bytes(lines: pa.Array) -> np.ndarray:
    """The first byte of each line."""
    bounds, data = bounds_and_bytes(lines)
    return np.frombuffer(data, np.uint8)[bounds[:-1]]
