"""Decompressing and decoding a file a chunk at a time. Both go by its content, never by its name."""

from __future__ import annotations

import bz2
import codecs
import io
import json
import lzma
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, Any

import pyarrow as pa
from isal import igzip, isal_zlib

from ccrawl_dask.errors import UsageError

CHUNK_BYTES = 1 << 20
_MAX_LAYERS = 3
_IsalError: Any = isal_zlib.error  # its type stubs wrongly declare an instance
_COMPRESSIONS: dict[str, tuple[bytes, Callable[[Any], Any]]] = {
    "gzip": (rb"\x1f\x8b", igzip.open),
    "zstd": (rb"\x28\xb5\x2f\xfd", lambda file: pa.CompressedInputStream(file, "zstd")),
    "bzip2": (rb"BZh[1-9](?:1AY&SY|\x17rE8P)", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
}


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
    for layers in range(_MAX_LAYERS + 1):
        head, chunks = peek(chunks)
        found = next((key for key, (magic, _) in _COMPRESSIONS.items() if re.match(magic, head)), None)
        if found is None:
            return chunks, layers > 0
        chunks = _inflate(chunks, found, name)
    raise UsageError(f"{name} is compressed more than {_MAX_LAYERS} times over")


def _inflate(chunks: Iterator[bytes], compression: str, name: str) -> Iterator[bytes]:
    try:
        with _COMPRESSIONS[compression][1](io.BufferedReader(_ChunkFile(chunks))) as file:
            yield from read_chunks(file)
    except (EOFError, OSError, lzma.LZMAError, _IsalError, pa.ArrowException) as error:
        raise UsageError(f"{name}: the {compression} data is cut off or damaged ({error})") from None


def as_utf8(chunks: Iterator[bytes], name: str) -> tuple[Iterator[bytes], bool]:
    """The stream with UTF-16 and UTF-32 as UTF-8 and `\\n` in every line end, and whether that changed it."""
    head, chunks = peek(chunks)
    encoding = json.detect_encoding(head)
    if is_wide := not encoding.startswith("utf-8"):
        head, chunks = peek(_transcode(chunks, encoding, name))
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UsageError(f"{name} is a workbook or a zip archive: save it as CSV, or unpack it")
    if head.count(b"\0", 0, 1024) > 2:
        raise UsageError(f"{name} is neither text nor Parquet")
    if head.count(b"\r") > 2 * head.count(b"\n"):  # Excel's "CSV (Macintosh)"
        return (chunk.replace(b"\r", b"\n") for chunk in chunks), True
    return chunks, is_wide


def _transcode(chunks: Iterator[bytes], encoding: str, name: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(chunks, encoding):
            yield text.encode()
    except UnicodeError as error:
        raise UsageError(f"{name}: the {encoding.upper()} text is cut off or damaged ({error})") from None


class _ChunkFile(io.RawIOBase):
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
