"""Cutting a text input into blocks of whole rows, in one pass on the client.

The pass parses almost nothing. It gives every block its line number, and finds a cut-off end before any
work starts. A block of a plain local file is only a byte range; any other is kept compressed in scratch.

Some cuts leave a line that looks whole, and are not noticed: one exactly at the end of a line; in CSV or CDX(J),
one inside a line's first value when the next line follows it directly; and in CSV or a plain list, one inside or
after the last value that a row needs, unless that is a filename.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats import json_document
from ccrawl_dask.formats.delimited import Delimited, PlainLines, split_cells
from ccrawl_dask.formats.fields import Kind, describe_required
from ccrawl_dask.formats.json_lines import INCOMPLETE_MARK, JsonLines
from ccrawl_dask.formats.keep_columns import find_kept
from ccrawl_dask.formats.layout import MAX_TITLE_LINES, Layout, recognise
from ccrawl_dask.formats.local import LocalFiles
from ccrawl_dask.formats.rows import ParsedLines, Place, check_rows, fields_needed
from ccrawl_dask.formats.sources import InputFile
from ccrawl_dask.formats.streams import Utf8, line_ends, peek, split_lines
from ccrawl_dask.schema import CAPTURES, INPUT_URL

BLOCK_LINES = 100_000
BLOCK_BYTES = 32 << 20
_SAMPLE_BYTES = 1 << 14


@dataclass
class TextBlock:
    """Whole rows of a text input: `size` bytes at `start` in `file`, or all of it decompressed if None."""

    file: InputFile
    start: int | None
    size: int
    rows: int
    place: Place
    layout: Layout
    has_input_url: bool
    may_skip = True
    # Only parsing it tells the types of its kept columns.
    kept_types = None

    def read(self, kind: Kind, schema: pa.Schema) -> ParsedLines:
        with open(self.file.path, "rb") as file:
            if self.start is None:
                data = pa.decompress(file.read(), self.size, "zstd", asbytes=True)
            else:
                file.seek(self.start)
                data = file.read(self.size)
        return _parse(data, self.layout, kind, self.place, schema)


def text_blocks(
    file: InputFile, chunks: Iterator[bytes], in_place: bool, kind: Kind, local: LocalFiles
) -> Iterator[TextBlock]:
    """The blocks of a text input. `in_place` says that `chunks` are the bytes of a local file, unchanged."""
    text, start = Utf8(chunks, file.name), 0
    head, chunks = peek(iter(text))
    layout: Layout
    if is_document := json_document.is_document(head):
        chunks = json_document.as_json_lines(chunks, kind, file.name)
        layout, place = JsonLines(), Place(file.name, unit="item")
    elif head.strip():
        lines = head.split(b"\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]
        starts = [line[: _SAMPLE_BYTES * 4].decode(errors="ignore") for line in lines]
        layout, header = recognise(starts, kind, file.name)
        if kind.kept and not isinstance(layout, JsonLines):
            layout = _with_kept(layout, None if header is None else starts[header], kind, file.name)
        above = [] if header is None else lines[: header + 1]
        start, place = sum(len(line) + 1 for line in above), Place(file.name, len(above) + 1)
        chunks = chain([next(chunks)[start:]], chunks)
    elif any(chunk.strip() for chunk in chunks):
        raise UsageError(f"{file.name} starts with over 1 MiB of blank lines; remove them")
    else:
        return

    any_row, last = False, None
    for data, count in _cut(chunks, layout, place):
        if not data.isspace():
            last = data, place
            if not data.endswith(b"\n"):
                _refuse_cut_end(data, place, layout, kind)
            any_row = any_row or _holds_a_row(data, layout, kind, place)
            in_place = in_place and not (text.is_changed or is_document)
            kept = file if in_place else local.keep(file.name, [pa.Codec("zstd", 1).compress(data)])
            has_input_url = _has_input_url(data, layout)
            yield TextBlock(kept, start if in_place else None, len(data), count, place, layout, has_input_url)
        start, place = start + len(data), replace(place, first=place.first + count)
    if last and last[0].endswith(b"\n"):
        _refuse_cut_end(*last, layout, kind)
    if last and not any_row and re.search(rb"\w", last[0]):
        raise UsageError(f"{file.name} holds no {kind.noun}s: no {place.unit} has {describe_required(kind)}")


def _with_kept(layout: Delimited | PlainLines, header: str | None, kind: Kind, name: str) -> Layout:
    if header is None or not (isinstance(layout, Delimited) and layout.quoted):
        names = [header] if header and isinstance(layout, PlainLines) else []
        find_kept(kind.kept, names, name)
        layout, header = Delimited("\t", 1, {"url": 0}), names[0]
    names = split_cells(header.strip() if layout.delimiter == " " else header, layout.delimiter)
    return replace(layout, kept=tuple(find_kept(kind.kept, names, name).items()))


def _parse(data: bytes, layout: Layout, kind: Kind, place: Place, schema: pa.Schema) -> ParsedLines:
    cells = layout.parse(split_lines(data), kind, place, fields_needed(kind, schema.names))
    return check_rows(cells, kind, place, schema)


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
    tables = (_parse(text, layout, kind, place, schema).table for text in (sample, data))
    return any(any(table.column(0).to_pylist()) for table in tables)


def _has_input_url(data: bytes, layout: Layout) -> bool:
    if isinstance(layout, Delimited):
        return "input_url" in layout.positions
    return b'"input_url"' in data[: _SAMPLE_BYTES * 4]


def _refuse_cut_end(data: bytes, place: Place, layout: Layout, kind: Kind) -> None:
    if isinstance(layout, JsonLines) and data.endswith(b"}" + INCOMPLETE_MARK):
        raise UsageError(
            f"{place.at(_count_lines(data))}: the input is cut off here, because the command that wrote it "
            "ended incomplete; run it again"
        )
    body = data.rstrip(b" \t\r\n\x1a")
    has_newline = b"\n" in data[len(body) :]
    start = body.rfind(b"\n") + 1
    if isinstance(layout, Delimited) and not has_newline:
        start = layout.whole_rows(data[:start])
    above = data[data.rfind(b"\n", 0, max(start - 1, 0)) + 1 : start].decode()
    line = data[start:].rstrip(b"\r\n\x1a").decode()
    if line.strip() and layout.is_cut(line, above, has_newline, kind):
        raise UsageError(
            f"{place.at(_count_lines(data[:start]))}: the last line is cut off, so the input is incomplete. "
            "The program that wrote it stopped early; run it again"
        )
