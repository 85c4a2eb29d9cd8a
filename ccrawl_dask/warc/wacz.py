"""The ZIP structures around the WARC files in a WACZ.

A WACZ stores its WARC files without compressing them again, so their records have offsets in the WACZ itself.
It is read from front to back like any other file, and everything that is not a WARC file is skipped.
"""

from __future__ import annotations

import re
import struct
import zlib
from collections.abc import Iterator

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.warc.stream import DECOMPRESSED_STEP, READ_STEP, DamagedDataError, Stream

ZIP_STRUCTURE = re.compile(rb"PK(?:\x03\x04|\x07\x08|\x01\x02|\x05\x06|\x06\x06|\x06\x07)")
_ENTRY, _DESCRIPTOR = b"PK\x03\x04", b"PK\x07\x08"
_ENTRY_HEADER = struct.Struct(
    "<6xHH8xIIHH"
)  # flags, method, compressed size, size, lengths of name and extra
# The records at the end of a ZIP file: the fixed part of each, with the lengths of the parts that follow it.
_DIRECTORY_RECORDS = {
    b"PK\x01\x02": struct.Struct("<28xHHH12x"),
    b"PK\x06\x06": struct.Struct("<4xQ"),
    b"PK\x06\x07": struct.Struct("<20x"),
    b"PK\x05\x06": struct.Struct("<20xH"),
}
_STORED, _DEFLATED = 0, 8
_ENCRYPTED, _SIZE_FOLLOWS = 1, 8  # flags
_SIZE_IN_EXTRA = 0xFFFFFFFF
_WARC_NAME = re.compile(rb"(?!__MACOSX/).*\.w?arc(?:\.gz|\.zst)?", re.I | re.S)


def read_zip_structure(stream: Stream) -> Iterator[bytes] | None:
    """Consume the ZIP structure at the stream's position, up to the next structure or the next WARC record.

    If it is a WARC file that the ZIP has compressed, the caller must consume the blocks that are returned.
    """
    signature = stream.peek(4)
    if signature == _ENTRY:
        return _read_entry(stream)
    if signature == _DESCRIPTOR:
        # It has sizes of 4 bytes or of 8, and only what follows it shows which.
        _skip(stream, 16 if ZIP_STRUCTURE.match(stream.peek(20), 16) else 24)
    else:
        _skip(stream, sum(_unpack(stream, _DIRECTORY_RECORDS[signature])))
    return None


def _read_entry(stream: Stream) -> Iterator[bytes] | None:
    flags, method, size, _, name_length, extra_length = _unpack(stream, _ENTRY_HEADER)
    name, extra = stream.read(name_length), stream.read(extra_length)
    is_warc, is_encrypted = _WARC_NAME.fullmatch(name) is not None, flags & _ENCRYPTED
    if is_warc and not is_encrypted and method in (_STORED, _DEFLATED):
        if not stream.peek(1):
            raise _cut_off()
        return _inflate(stream) if method == _DEFLATED else None
    if flags & _SIZE_FOLLOWS:
        _skip_to_descriptor(stream)
    else:
        _skip(stream, _zip64_size(extra) if size == _SIZE_IN_EXTRA else size)
    if is_warc:
        shown = name[:200].decode(errors="replace")
        raise UnreadableError(
            "bad_record", f"{shown} is encrypted, or compressed with another method than deflate"
        )
    return None


def _zip64_size(extra: bytes) -> int:
    """The compressed size in an entry's extra fields."""
    while len(extra) >= 20:
        kind, length, _, size = struct.unpack_from("<HHQQ", extra)
        if kind == 1:
            return int(size)
        extra = extra[4 + length :]
    raise UnreadableError("bad_record", "an entry of the ZIP file does not state its size")


def _skip_to_descriptor(stream: Stream) -> None:
    """Skip an entry whose size is stated after it, in a descriptor that is recognised by that size."""
    start = stream.position
    while len(window := stream.peek(READ_STEP)) >= 12:
        for found in re.finditer(_DESCRIPTOR, window):
            size = (stream.position + found.start() - start) & 0xFFFFFFFF
            if window[found.start() + 8 : found.start() + 12] == size.to_bytes(4, "little"):
                stream.read(found.start())
                return
        stream.read(len(window) - 11)
    raise _cut_off()


def _inflate(stream: Stream) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-15)
    try:
        while not inflater.eof:
            data = inflater.unconsumed_tail or stream.read(READ_STEP)
            block = inflater.decompress(data, DECOMPRESSED_STEP)
            if not (data or block or inflater.eof):
                raise zlib.error("the file ends inside it")
            yield block
    except zlib.error as error:
        raise DamagedDataError(f"an entry of the ZIP file is damaged ({error})") from None
    stream.unread(inflater.unused_data)


def _unpack(stream: Stream, layout: struct.Struct) -> tuple[int, ...]:
    if len(data := stream.read(layout.size)) < layout.size:
        raise _cut_off()
    return layout.unpack(data)


def _skip(stream: Stream, size: int) -> None:
    if not stream.skip(size):
        raise _cut_off()


def _cut_off() -> UnreadableError:
    return UnreadableError("bad_record", "the ZIP file is cut off")
