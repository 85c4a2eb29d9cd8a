"""Split a whole WARC or ARC file into records while it is being downloaded."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from isal import isal_zlib

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.warc.payload import GZIP_MAGIC, LARGEST, InflateError, too_large
from ccrawl_dask.warc.record import LONGEST_HEADERS, RECORD_START, not_a_record, read_head

_STEP = 1 << 15
_INFLATED_STEP = 1 << 20
_LONGEST_FIRST_LINE = 1 << 13


@dataclass(frozen=True)
class Cut:
    """One record of a file, or one damaged range of bytes."""

    type: str
    # The uncompressed record, or why it cannot be read.
    record: bytes | UnreadableError
    # None for a record that shares its gzip member with others, and so has no location.
    offset: int | None
    length: int | None
    # The offset from which to resume after this record. None in the middle of a shared gzip member.
    next_offset: int | None


class _Stream:
    """A stream over blocks of bytes, with `peek` and `unread`."""

    def __init__(self, blocks: Iterator[bytes], position: int = 0) -> None:
        self.position = position
        self._blocks = blocks
        self._held = bytearray()

    def peek(self, size: int) -> bytes:
        while len(self._held) < size and (block := next(self._blocks, None)) is not None:
            self._held += block
        return bytes(memoryview(self._held)[:size])

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        del self._held[:size]
        self.position += len(data)
        return data

    def unread(self, data: bytes) -> None:
        self._held[:0] = data
        self.position -= len(data)

    def skip_padding(self) -> bool:
        """Skip the line ends between records. Returns whether any data follows."""
        while ahead := self.peek(64):
            padding = len(ahead) - len(ahead.lstrip(b"\r\n\0"))
            if not padding:
                return True
            self.read(padding)
        return False


class _HeaderLines:
    """Gives warcio a record's header lines, keeps a copy of them, and limits their size."""

    def __init__(self, stream: _Stream) -> None:
        self._stream = stream
        self.seen = bytearray()

    def readline(self) -> bytes:
        size = 256
        while b"\n" not in (ahead := self._stream.peek(size)) and len(ahead) == size <= LONGEST_HEADERS:
            size *= 8
        line = self._stream.read(ahead.find(b"\n") + 1 or len(ahead))
        self.seen += line
        if len(self.seen) > LONGEST_HEADERS:
            raise UnreadableError("bad_record", "the record's headers do not end within 1 MiB")
        return line


def cut_records(blocks: Iterator[bytes], start: int = 0) -> Iterator[Cut]:
    """Yield the records of a file. `blocks` are its bytes from the offset `start` on.

    A damaged range is yielded as an error, and reading continues at the next record. `blocks` must not raise
    `UnreadableError`, which would be mistaken for damage to the file.
    """
    stream = _Stream(blocks, start)
    while stream.skip_padding():
        offset = stream.position
        try:
            if stream.peek(3) == GZIP_MAGIC:
                yield from _member(stream)
            else:
                kind, record = _record(stream)
                yield Cut(kind, record, offset, stream.position - offset, stream.position)
        except (UnreadableError, _DamagedMemberError) as error:
            if stream.position == offset:
                stream.read(1)
            _find_next_record(stream)
            yield Cut(
                "",
                UnreadableError("bad_record", str(error)),
                offset,
                stream.position - offset,
                stream.position,
            )


def _record(stream: _Stream) -> tuple[str, bytes | UnreadableError]:
    if not RECORD_START.match(stream.peek(_LONGEST_FIRST_LINE)):
        raise not_a_record()
    lines = _HeaderLines(stream)
    head = read_head(lines)
    kind, end = head.type, stream.position + head.length
    record: bytes | UnreadableError
    if head.length > LARGEST:
        record = too_large("the record")
        while stream.position < end and stream.read(min(end - stream.position, _INFLATED_STEP)):
            pass
    else:
        record = bytes(lines.seen) + stream.read(head.length)
    if stream.position < end:
        raise UnreadableError("bad_record", "the file ends inside this record")
    return kind, record


def _member(stream: _Stream) -> Iterator[Cut]:
    offset = stream.position
    content = _Stream(_inflate(stream))
    shared = False
    while content.skip_padding():
        try:
            kind, record = _record(content)
        except UnreadableError as error:
            kind, record = "", error
            content.read(1)
            _find_next_record(content)
        # Reading to the end of the gzip member checks its CRC before the record is yielded.
        more = content.skip_padding()
        if more and not shared and not RECORD_START.match(content.peek(_LONGEST_FIRST_LINE)):
            _find_next_record(content)
            more = content.skip_padding()
        shared = shared or more
        if shared:
            yield Cut(kind, record, None, None, None if more else stream.position)
        else:
            yield Cut(kind, record, offset, stream.position - offset, stream.position)


class _DamagedMemberError(Exception):
    """A gzip member cannot be decompressed. Not an `UnreadableError`, which `_member` catches for each record."""


def _inflate(stream: _Stream) -> Iterator[bytes]:
    inflater = isal_zlib.decompressobj(31)
    # Damage may be detected only after later records were consumed, so keep the input to search it again.
    taken = bytearray()
    try:
        while not inflater.eof:
            data = inflater.unconsumed_tail
            if not data:
                data = stream.read(_STEP)
                taken += data
                del taken[:-LARGEST]
            block = inflater.decompress(data, _INFLATED_STEP)
            if not (data or block or inflater.eof):
                raise InflateError("the file ends inside it")
            yield block
    except InflateError as error:
        stream.unread(bytes(taken[1:]))
        raise _DamagedMemberError(f"the record's gzip data is damaged ({error})") from None
    stream.unread(inflater.unused_data)


def _find_next_record(stream: _Stream) -> None:
    """Skip to the start of the next record, or to the end of the file."""
    while window := stream.peek(_STEP):
        marks = [window.find(GZIP_MAGIC), window.find(b"WARC/1."), window.find(b"\nhttp")]
        found = min((mark for mark in marks if mark >= 0), default=None)
        if found is None:
            stream.read(max(1, len(window) - 8))
            continue
        stream.read(found + (window[found] == 10))
        if _starts_record(stream.peek(_LONGEST_FIRST_LINE)):
            return
        stream.read(1)


def _starts_record(ahead: bytes) -> bool:
    if ahead.startswith(GZIP_MAGIC):
        try:
            ahead = isal_zlib.decompressobj(31).decompress(ahead, _LONGEST_FIRST_LINE)
        except InflateError:
            return False
    return RECORD_START.match(ahead) is not None
