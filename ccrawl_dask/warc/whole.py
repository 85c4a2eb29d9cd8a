"""Split a whole WARC, ARC or WACZ file into records while it is being downloaded."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from isal import isal_zlib

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.warc.payload import GZIP_MAGIC, LARGEST, ZSTD_MAGIC, InflateError, too_large
from ccrawl_dask.warc.record import LONGEST_HEADERS, RECORD_START, not_a_record, read_head
from ccrawl_dask.warc.stream import DECOMPRESSED_STEP, READ_STEP, DamagedDataError, Stream
from ccrawl_dask.warc.wacz import ZIP_STRUCTURE, read_zip_structure
from ccrawl_dask.warc.zstandard import FIRST_BLOCK, SKIPPABLE_FRAME, Frames, ReadRange

# The names of the files in a folder that are read as archives.
ARCHIVE_NAME = re.compile(r".*\.(?:(?:warc|arc|wet|wat)(?:\.gz|\.zst)?|wacz)", re.IGNORECASE)
# What a record can start with. Inside zstd data, text that looks like a record is only a piece of a frame.
_MARKS = (GZIP_MAGIC, ZSTD_MAGIC, b"WARC/1.", b"\nhttp")
_ZSTD_MARKS = (ZSTD_MAGIC,)
_LONGEST_FIRST_LINE = 1 << 13


@dataclass(frozen=True)
class Cut:
    """One record of a file, or one damaged range of bytes."""

    type: str
    # The uncompressed record, or why it cannot be read.
    record: bytes | UnreadableError
    # None for a record that shares its gzip member, zstd frame or ZIP entry with others, and so has no location.
    offset: int | None
    length: int | None
    # The offset from which to resume after this record. None inside such shared compressed data.
    next_offset: int | None


class _HeaderLines:
    """Gives warcio a record's header lines, keeps a copy of them, and limits their size."""

    def __init__(self, stream: Stream) -> None:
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


def cut_records(
    blocks: Iterator[bytes], start: int = 0, read_range: ReadRange | None = None
) -> Iterator[Cut]:
    """Yield the records of a file. `blocks` are its bytes from the offset `start` on.

    A damaged range is yielded as an error, and reading continues at the next record. `blocks` must not raise
    `UnreadableError`, which would be mistaken for damage to the file. `read_range(offset, length)` is needed
    to resume a `.warc.zst` file that has a dictionary at its start.
    """
    return _cut(Stream(blocks, start), Frames(read_range), unzip=True)


def _cut(stream: Stream, frames: Frames, unzip: bool) -> Iterator[Cut]:
    while stream.skip_padding():
        offset, magic = stream.position, stream.peek(4)
        try:
            if magic.startswith(GZIP_MAGIC):
                yield from _member(stream, _inflate(stream), frames)
            elif magic == ZSTD_MAGIC:
                yield from _member(stream, _frames_of_record(stream, frames), frames)
            elif SKIPPABLE_FRAME.match(magic):
                frames.read_skippable(stream)
            elif unzip and ZIP_STRUCTURE.match(magic):
                if (deflated := read_zip_structure(stream)) is not None:
                    yield from _deflated_entry(stream, deflated)
            else:
                kind, record = _record(stream)
                yield Cut(kind, record, offset, stream.position - offset, stream.position)
        except (UnreadableError, DamagedDataError) as error:
            if stream.position == offset:
                stream.read(1)
            _find_next_record(stream, frames, _ZSTD_MARKS if magic == ZSTD_MAGIC else _MARKS)
            damage = UnreadableError("bad_record", str(error))
            yield Cut("", damage, offset, stream.position - offset, stream.position)


def _deflated_entry(stream: Stream, blocks: Iterator[bytes]) -> Iterator[Cut]:
    """The records of a WARC file that a ZIP has compressed. They have no location in the ZIP."""
    failures = []

    def until_damage() -> Iterator[bytes]:
        try:
            yield from blocks
        except DamagedDataError as error:
            failures.append(error)

    for cut in _cut(Stream(until_damage()), Frames(), unzip=False):
        yield Cut(cut.type, cut.record, None, None, None)
    if failures:
        raise failures[0]


def _frames_of_record(stream: Stream, frames: Frames) -> Iterator[bytes]:
    """The content of a zstd frame and of those that continue it, up to a frame that starts a new record."""
    while True:
        yield from frames.decompress(stream)
        while SKIPPABLE_FRAME.match(stream.peek(4)) and _is_followed_by_continuation(stream, frames):
            frames.read_skippable(stream)
        if not _continues_record(stream.peek(FIRST_BLOCK), frames):
            return


def _is_followed_by_continuation(stream: Stream, frames: Frames) -> bool:
    """pzstd cuts a file into frames at any byte, and puts a skippable frame of 12 bytes before each."""
    return _continues_record(stream.peek(12 + FIRST_BLOCK)[12:], frames)


def _continues_record(ahead: bytes, frames: Frames) -> bool:
    if not ahead.startswith(ZSTD_MAGIC) or _starts_record(ahead, frames):
        return False
    # A damaged frame must not take the sound record before it down too.
    return bool(frames.preview(ahead, LARGEST))


def _record(stream: Stream) -> tuple[str, bytes | UnreadableError]:
    if not RECORD_START.match(stream.peek(_LONGEST_FIRST_LINE)):
        raise not_a_record()
    lines = _HeaderLines(stream)
    head = read_head(lines)
    end = stream.position + head.length
    record: bytes | UnreadableError
    if head.length > LARGEST:
        record = too_large("the record")
        stream.skip(head.length)
    else:
        record = bytes(lines.seen) + stream.read(head.length)
    if stream.position < end:
        raise UnreadableError("bad_record", "the file ends inside this record")
    return head.type, record


def _member(stream: Stream, blocks: Iterator[bytes], frames: Frames) -> Iterator[Cut]:
    """The records in one gzip member or zstd frame. Consuming `blocks`, its content, advances `stream`."""
    offset = stream.position
    content = Stream(blocks)
    shared = False
    while content.skip_padding():
        try:
            kind, record = _record(content)
        except UnreadableError as error:
            kind, record = "", error
            content.read(1)
            _find_next_record(content, frames)
        # Reading to the end of the content verifies its checksum before the record is yielded.
        more = content.skip_padding()
        if more and not shared and not RECORD_START.match(content.peek(_LONGEST_FIRST_LINE)):
            _find_next_record(content, frames)
            more = content.skip_padding()
        shared = shared or more
        if shared:
            yield Cut(kind, record, None, None, None if more else stream.position)
        else:
            yield Cut(kind, record, offset, stream.position - offset, stream.position)


def _inflate(stream: Stream) -> Iterator[bytes]:
    inflater = isal_zlib.decompressobj(31)
    # Damage may be detected only after later records were consumed, so keep the input to search it again.
    taken = bytearray()
    try:
        while not inflater.eof:
            data = inflater.unconsumed_tail
            if not data:
                data = stream.read(READ_STEP)
                taken += data
                del taken[:-LARGEST]
            block = inflater.decompress(data, DECOMPRESSED_STEP)
            if not (data or block or inflater.eof):
                raise InflateError("the file ends inside it")
            yield block
    except InflateError as error:
        stream.unread(bytes(taken[1:]))
        raise DamagedDataError(f"the record's gzip data is damaged ({error})") from None
    stream.unread(inflater.unused_data)


def _find_next_record(stream: Stream, frames: Frames, marks: tuple[bytes, ...] = _MARKS) -> None:
    """Skip to the start of the next record, or to the end of the file."""
    while window := stream.peek(READ_STEP):
        found = min((place for place in map(window.find, marks) if place >= 0), default=None)
        if found is None:
            stream.read(max(1, len(window) - 8))
            continue
        stream.read(found + (window[found] == 10))
        size = FIRST_BLOCK if stream.peek(4) == ZSTD_MAGIC else _LONGEST_FIRST_LINE
        if _starts_record(stream.peek(size), frames):
            return
        stream.read(1)


def _starts_record(ahead: bytes, frames: Frames) -> bool:
    if ahead.startswith(ZSTD_MAGIC):
        ahead = frames.preview(ahead, _LONGEST_FIRST_LINE) or b""
    elif ahead.startswith(GZIP_MAGIC):
        try:
            ahead = isal_zlib.decompressobj(31).decompress(ahead, _LONGEST_FIRST_LINE)
        except InflateError:
            return False
    return RECORD_START.match(ahead) is not None
