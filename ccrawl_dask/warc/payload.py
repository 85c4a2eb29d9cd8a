"""Undoing a payload's transfer and content encodings.

Headers are only hints: Common Crawl stores decoded bodies under the original headers, and other crawlers
store what came over the wire. So an encoding is undone only if the bytes are really in it.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import cast

import brotli
import pyarrow as pa
from isal import isal_zlib

from ccrawl_dask.errors import UnreadableError

# The size limit for a record, compressed or not. Common Crawl truncates payloads at 5 MiB.
LARGEST = 64 << 20
GZIP_MAGIC = b"\x1f\x8b\x08"
# isal's type stubs wrongly declare this exception class as an instance.
InflateError = cast("type[Exception]", isal_zlib.error)
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_CHUNK_LINE = re.compile(rb"([0-9A-Fa-f]{1,8})[ \t]*(?:;[^\r\n]{0,200})?\r?\n")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_MAX_CODINGS = 4


def too_large(what: str) -> UnreadableError:
    return UnreadableError("too_large", f"{what} is over the limit of {LARGEST >> 20} MiB")


def decode_payload(body: bytes, transfer_encoding: str, content_encoding: str, is_html: bool) -> bytes:
    """De-chunk and decompress a payload. A truncated payload is decoded as far as it goes."""
    if "chunked" in transfer_encoding.lower():
        body = _dechunk(body)
    codings = re.findall(r"[\w-]+", f"{content_encoding},{transfer_encoding}".lower())[:_MAX_CODINGS]
    codings = [coding for coding in codings if coding not in ("chunked", "identity")]
    if is_html and not codings:
        codings = ["gzip"]  # some servers compress a page without saying so
    for coding in reversed(codings):
        if body.startswith(GZIP_MAGIC):
            body = _undo(body, lambda data: _inflate(data, 31), certain=True)
        elif body.startswith(ZSTD_MAGIC):
            body = _undo(body, _unzstd, certain=True)
        elif coding == "br":
            body = _undo(body, _unbrotli)
        elif coding == "deflate":
            wrapped = body[:1] == b"\x78" and int.from_bytes(body[:2]) % 31 == 0
            body = _undo(body, _inflate if wrapped else lambda data: _inflate(data, -15))
    return body


def _undo(body: bytes, decode: Callable[[bytes], tuple[bytes, bool]], certain: bool = False) -> bytes:
    try:
        decoded, finished = decode(body)
    except (InflateError, brotli.error, OSError):
        return body
    if len(decoded) > LARGEST:
        raise too_large("the decompressed payload")
    # Brotli and raw deflate have no magic number, so the start of plain text can decode by accident.
    return decoded if certain or finished or (decoded and _CONTROL.search(body, 0, 512)) else body


def _inflate(body: bytes, window: int = 15) -> tuple[bytes, bool]:
    inflater = isal_zlib.decompressobj(window)
    decoded = inflater.decompress(body, LARGEST + 1)
    return decoded, inflater.eof and not inflater.unused_data.strip()


def _unbrotli(body: bytes) -> tuple[bytes, bool]:
    decompressor = brotli.Decompressor()
    return decompressor.process(body, output_buffer_limit=LARGEST + 1), decompressor.is_finished()


def _unzstd(body: bytes) -> tuple[bytes, bool]:
    with pa.CompressedInputStream(pa.BufferReader(body), "zstd") as stream:
        return stream.read(LARGEST + 1), True


def _dechunk(body: bytes) -> bytes:
    whole, position = bytearray(), 0
    while line := _CHUNK_LINE.match(body, position):
        size = int(line[1], 16)
        if size == 0:
            return bytes(whole) if whole or not body[line.end() :].strip() else body
        position = line.end() + size
        whole += body[line.end() : position]
        ending = body[position : position + 2]
        if ending not in (b"\r\n", b"\r", b"") and not ending.startswith(b"\n"):
            return body
        position += 1 if ending.startswith(b"\n") else 2
    # In a truncated chunked body, all that can be left here is an incomplete chunk size line.
    return bytes(whole) if whole and len(body) - position < 12 else body
