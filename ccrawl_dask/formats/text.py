"""Cutting a text input into blocks of whole rows, in one pass on the client.

The pass parses almost nothing. It gives every block its line number, and finds a cut-off end before any
work starts. A block of a plain local file is only a byte range; any other is kept compressed in scratch.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats import json_document
from ccrawl_dask.formats.delimited import Delimited
from ccrawl_dask.formats.fields import Kind, describe_required
from ccrawl_dask.formats.json_lines import INCOMPLETE_MARK, JsonLines
from ccrawl_dask.formats.layout import MAX_TITLE_LINES, Layout, recognise
from ccrawl_dask.formats.lines import decode, line_ends, split_lines
from ccrawl_dask.formats.reading import Reading
from ccrawl_dask.formats.rows import Place, Rows, check_rows, fields_needed
from ccrawl_dask.formats.sources import LocalFile, Source
from ccrawl_dask.formats.streams import as_utf8, peek
from ccrawl_dask.schema import CAPTURES, INPUT_URL

BLOCK_LINES = 100_000
BLOCK_BYTES = 32 << 20
_SAMPLE_BYTES = 1 << 14
_WHOLE_VALUE = {"filename": re.compile(r".*\.(?:gz|warc|arc|zst)"), "digest": re.compile(r".{32,}")}


@dataclass(frozen=True)
class TextBlock:
    """Whole rows of a text input: `size` bytes, at `start` in `file` or compressed as all of it."""

    file: LocalFile
    start: int | None
    size: int
    rows: int
    place: Place
    layout: Layout
    has_input_url: bool

    def read(self, kind: Kind, schema: pa.Schema) -> Rows:
        with open(self.file.path, "rb") as file:
            if self.start is None:
                data = pa.decompress(file.read(), self.size, "zstd", asbytes=True)
            else:
                file.seek(self.start)
                data = file.read(self.size)
        return _parse(data, self.layout, kind, self.place, schema)


def text_blocks(
    source: Source, chunks: Iterator[bytes], unchanged: bool, kind: Kind, reading: Reading
) -> Iterator[TextBlock]:
    """The blocks of an input; `unchanged` if `chunks` are the bytes of the file itself."""
    file = LocalFile.of(source.path) if unchanged and source.is_local_file else None
    chunks, transcoded = as_utf8(chunks, source.name)
    head, chunks = peek(chunks)
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    head, chunks = head[start:], _after(chunks, start)
    layout: Layout
    if is_document := json_document.is_document(head):
        chunks = json_document.as_json_lines(chunks, kind, source.name)
        layout, place = JsonLines(), Place(source.name, unit="item")
    elif head.strip():
        lines = head.split(b"\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]
        layout, header = recognise([decode(line[: _SAMPLE_BYTES * 4]) for line in lines], kind, source.name)
        above = [] if header is None else lines[: header + 1]
        skip = sum(len(line) + 1 for line in above)
        start, chunks, place = start + skip, _after(chunks, skip), Place(source.name, len(above) + 1)
    elif any(chunk.strip() for chunk in chunks):
        raise UsageError(f"{source.name} starts with over 1 MiB of blank lines; remove them")
    else:
        return
    if transcoded or is_document:
        file = None

    any_row, any_line, last = False, False, None
    for data, count in _cut(chunks, layout, place):
        if not data.isspace():
            any_line, last = True, (data, place)
            if not data.endswith(b"\n"):
                _refuse_cut_end(data, layout, kind, place)
            any_row = any_row or _holds_a_row(data, layout, kind, place)
            kept = file or reading.keep([pa.Codec("zstd", 1).compress(data)])
            with_input_url = _has_input_url(data, layout)
            yield TextBlock(kept, start if file else None, len(data), count, place, layout, with_input_url)
        start, place = start + len(data), replace(place, first=place.first + count)
    if last and last[0].endswith(b"\n"):
        _refuse_cut_end(last[0], layout, kind, last[1])
    if any_line and not any_row and last and re.search(rb"\w", last[0]):
        raise UsageError(
            f"{source.name} holds no {kind.noun}s: no {place.unit} has {describe_required(kind)}"
        )


def _parse(data: bytes, layout: Layout, kind: Kind, place: Place, schema: pa.Schema) -> Rows:
    cells = layout.parse(split_lines(data), kind, place, fields_needed(kind, schema.names))
    return check_rows(cells, kind, place, schema)


def _after(chunks: Iterator[bytes], count: int) -> Iterator[bytes]:
    head, chunks = peek(chunks)
    next(chunks)
    return chain([head[count:]], chunks)


def _cut(chunks: Iterator[bytes], layout: Layout, place: Place) -> Iterator[tuple[bytes, int]]:
    """Blocks of whole rows, with their numbers of lines."""
    held: list[bytes] = []
    size = count = done = 0
    for chunk in chunks:
        held.append(chunk)
        size, count = size + len(chunk), count + _count_lines(chunk)
        while count > BLOCK_LINES or size > BLOCK_BYTES:
            data = b"".join(held)
            end = int(line_ends(data)[BLOCK_LINES - 1]) if count > BLOCK_LINES else data.rfind(b"\n") + 1
            if isinstance(layout, Delimited):
                end = layout.whole_rows(data[:end])
            if not end:
                raise UsageError(
                    f"{place.at(done)}: a row runs past {BLOCK_BYTES >> 20} MiB or {BLOCK_LINES:,} lines; "
                    "is a quote left open?"
                )
            held, size = [data[end:]], size - end
            taken = count - _count_lines(held[0])
            yield data[:end], taken
            count, done = count - taken, done + taken
    if size:
        data = b"".join(held)
        yield data, count + (not data.endswith(b"\n"))


def _count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _holds_a_row(data: bytes, layout: Layout, kind: Kind, place: Place) -> bool:
    sample = data[: data.rfind(b"\n", 0, _SAMPLE_BYTES) + 1]
    if isinstance(layout, Delimited):
        sample = sample[: layout.whole_rows(sample)]
    schema = pa.schema([INPUT_URL if kind.is_list else CAPTURES.field(kind.required[0])])
    tables = (_parse(part, layout, kind, place, schema).table for part in (sample, data))
    return any(any(table.column(0).to_pylist()) for table in tables)


def _has_input_url(data: bytes, layout: Layout) -> bool:
    if isinstance(layout, Delimited):
        return "input_url" in dict(layout.positions)
    return b'"input_url"' in data[: _SAMPLE_BYTES * 4]


def _refuse_cut_end(data: bytes, layout: Layout, kind: Kind, place: Place) -> None:
    if isinstance(layout, JsonLines) and data.endswith(b"}" + INCOMPLETE_MARK):
        raise UsageError(
            f"{place.at(_count_lines(data))}: the input is cut off here, because the command that wrote it "
            "ended incomplete; run that again"
        )
    body = data.rstrip(b" \t\r\n\x1a")
    ended = b"\n" in data[len(body) :]
    start = body.rfind(b"\n") + 1
    if isinstance(layout, Delimited) and not ended:
        start = layout.whole_rows(data[:start])
    line = decode(data[start:].rstrip(b"\r\n\x1a"))
    if line.strip() and (
        layout.is_cut(line, ended, kind) or (not ended and _ends_short(data, start, layout))
    ):
        raise UsageError(
            f"{place.at(_count_lines(data[:start]))}: the last line is cut off, so the input is incomplete. "
            "Whatever wrote it stopped early; run that again"
        )


def _ends_short(data: bytes, start: int, layout: Layout) -> bool:
    """Whether the last cell is a filename or digest that is visibly shorter than the one above it."""
    if not isinstance(layout, Delimited) or not start:
        return False
    field = next((field for field, position in layout.positions if position == layout.width - 1), "")
    if field not in _WHOLE_VALUE:
        return False
    above, last = (
        decode(text).rpartition(layout.delimiter)[2].strip('" \r\n')
        for text in (data[max(0, start - _SAMPLE_BYTES) : start], data[start:])
    )
    return (
        len(last) > 1
        and bool(_WHOLE_VALUE[field].fullmatch(above))
        and not _WHOLE_VALUE[field].fullmatch(last)
    )
