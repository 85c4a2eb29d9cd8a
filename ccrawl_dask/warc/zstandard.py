"""The frames of a `.warc.zst` file.

Each record is normally one Zstandard frame. The file may start with a skippable frame that holds a dictionary,
without which no other frame can be decompressed.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.warc.payload import LARGEST, ZSTD_MAGIC, too_large
from ccrawl_dask.warc.stream import DECOMPRESSED_STEP, READ_STEP, DamagedDataError, Stream

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Returns the bytes of one file at (offset, length).
ReadRange = Callable[[int, int], bytes]

SKIPPABLE_FRAME = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")
# A frame gives no output until its first block, of up to 128 KiB, is complete.
FIRST_BLOCK = (128 << 10) + 32
_DICTIONARY_MAGIC = b"\x5d\x2a\x4d\x18"
_SKIPPABLE_HEADER = 8
_MAX_DICTIONARY = 16 << 20


class Frames:
    """Decompresses the frames of one file. `read_range` fetches its dictionary if a frame needs it."""

    def __init__(self, read_range: ReadRange | None = None) -> None:
        self._read_range = read_range
        self._dictionary: zstd.ZstdDict | None = None

    def standalone(self, stored: bytes) -> bytes:
        """A record fetched by location, in a form that can be parsed without its file's dictionary."""
        return self.decompress_record(stored) if _needs_dictionary(stored) else stored

    def decompress_record(self, stored: bytes) -> bytes:
        """The content of the frames at the start of `stored`. Raises `UnreadableError` if the first is damaged."""
        stream, plain = Stream(iter([stored])), bytearray()
        complete = 0
        try:
            while stream.peek(4) == ZSTD_MAGIC:
                for block in self.decompress(stream):
                    plain += block
                    if len(plain) > LARGEST:
                        raise too_large("the decompressed record")
                complete = len(plain)
        except DamagedDataError as error:
            if not complete:
                raise UnreadableError("bad_record", str(error)) from None
        return bytes(plain[:complete])

    def decompress(self, stream: Stream) -> Iterator[bytes]:
        """Yield the content of the frame at the stream's position, and leave the stream at the frame's end."""
        # Damage may be detected only after later frames were consumed, so keep the input to search it again.
        taken = bytearray()
        try:
            decompressor = self._decompressor(stream.peek(32))
            while not decompressor.eof:
                data = b""
                if decompressor.needs_input:
                    if not (data := stream.read(READ_STEP)):
                        raise zstd.ZstdError("it ends too early")
                    taken += data
                    del taken[:-LARGEST]
                yield decompressor.decompress(data, DECOMPRESSED_STEP)
        except zstd.ZstdError as error:
            stream.unread(bytes(taken[1:]))
            raise DamagedDataError(f"the record's zstd data cannot be decompressed ({error})") from None
        stream.unread(decompressor.unused_data)

    def preview(self, ahead: bytes, size: int) -> bytes | None:
        """Up to `size` bytes of the content of the frame that `ahead` starts with. None if it is damaged."""
        try:
            return self._decompressor(ahead).decompress(ahead, size)
        except zstd.ZstdError:
            return None

    def read_skippable(self, stream: Stream) -> None:
        """Consume the skippable frame at the stream's position, and keep its dictionary if it holds one."""
        header = stream.read(_SKIPPABLE_HEADER)
        size = int.from_bytes(header[4:], "little")
        is_dictionary = header.startswith(_DICTIONARY_MAGIC) and size <= _MAX_DICTIONARY
        content = stream.peek(size) if is_dictionary else b""
        if len(header) < _SKIPPABLE_HEADER or not stream.skip(size):
            raise UnreadableError("bad_record", "the file ends inside a zstd frame")
        if is_dictionary:
            self._dictionary = _dictionary_in(content)

    def _decompressor(self, ahead: bytes) -> zstd.ZstdDecompressor:
        if self._dictionary is None and _needs_dictionary(ahead):
            self._dictionary = self._fetch_dictionary()
        return zstd.ZstdDecompressor(self._dictionary)

    def _fetch_dictionary(self) -> zstd.ZstdDict:
        if self._read_range:
            header = self._read_range(0, _SKIPPABLE_HEADER)
            size = int.from_bytes(header[4:], "little")
            if header.startswith(_DICTIONARY_MAGIC) and size <= _MAX_DICTIONARY:
                with suppress(UnreadableError):  # reported for each record, below
                    return _dictionary_in(self._read_range(_SKIPPABLE_HEADER, size))
            self._read_range = None  # do not ask again for every record
        raise zstd.ZstdError("it needs a dictionary, and none could be read from the start of the file")


def _needs_dictionary(ahead: bytes) -> bool:
    try:
        return ahead.startswith(ZSTD_MAGIC) and zstd.get_frame_info(ahead).dictionary_id != 0
    except zstd.ZstdError:
        return False


def _dictionary_in(content: bytes) -> zstd.ZstdDict:
    """The dictionary in a dictionary frame, where it may itself be compressed."""
    try:
        if content.startswith(ZSTD_MAGIC):
            decompressor = zstd.ZstdDecompressor()
            content = decompressor.decompress(content, _MAX_DICTIONARY)
            if not decompressor.eof:
                raise ValueError(f"it is cut off, or larger than {_MAX_DICTIONARY >> 20} MiB")
        return zstd.ZstdDict(content)
    except (zstd.ZstdError, ValueError) as error:
        raise UnreadableError("bad_record", f"the file's zstd dictionary is damaged ({error})") from None
