"""CSV, TSV, classic CDX, and text with one URL a line."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.fields import Kind
from ccrawl_dask.formats.lines import first_bytes, joined
from ccrawl_dask.formats.rows import Cells, Place
from ccrawl_dask.schema import TEXT

_FILLER = ' \t\r\n",;|\ufeff\u00a0\x1a'
_GLUED = re.compile(r"(?<=arc\.gz)(?=[^ ]{1,4096} [0-9]{14} )")
_MAX_CELL = 64 << 20
_CHUNK_BYTES = 1 << 20


def split_cells(line: str, delimiter: str) -> list[str]:
    """The cells of one line, as far as they can be told."""
    try:
        return next(csv.reader([line.rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def _filled(lines: pa.Array) -> np.ndarray:
    """The lines that hold more than spaces and delimiters."""
    filled = np.ones(len(lines), bool)
    doubtful = np.flatnonzero(np.isin(first_bytes(lines), list(_FILLER.encode())))
    if len(doubtful):
        filled[doubtful] = pc.binary_length(pc.utf8_ltrim(lines.take(doubtful), _FILLER)).to_numpy() > 0
    return filled


@dataclass(frozen=True)
class PlainLines:
    """One URL a line. Commas belong to the URL."""

    def parse(self, lines: pa.Array, kind: Kind, place: Place, fields: Collection[str]) -> Cells:
        """The cells of a block."""
        filled = _filled(lines)
        urls = pc.utf8_trim_whitespace(lines.filter(pa.array(filled)))
        quoted = pc.and_(pc.starts_with(urls, '"'), pc.ends_with(urls, '"'))
        if quoted.true_count:
            urls = pc.if_else(
                quoted, pc.replace_substring(pc.utf8_slice_codeunits(urls, 1, -1), '""', '"'), urls
            )
        return Cells({"url": urls}, np.flatnonzero(filled))

    def is_cut(self, line: str, ended: bool, kind: Kind) -> bool:
        """Whether a file's last line is the start of a row; `ended` if a newline follows it."""
        return not ended and line.startswith('"') and line.count('"') % 2 == 1


@dataclass(frozen=True)
class Delimited:
    """Rows of `width` cells, with each field at its position. CDX is the case with no quoting."""

    delimiter: str
    width: int
    positions: tuple[tuple[str, int], ...]
    quoted: bool = True

    def parse(self, lines: pa.Array, kind: Kind, place: Place, fields: Collection[str]) -> Cells:
        """The cells of a block."""
        positions = {field: position for field, position in self.positions if field in fields}
        cells = self._all_at_once(lines, positions) or self._row_by_row(lines, positions, kind, place)
        if not self.quoted:
            return cells
        return Cells(
            {name: _unguarded(column) for name, column in cells.columns.items()}, cells.lines, cells.junk
        )

    def is_cut(self, line: str, ended: bool, kind: Kind) -> bool:
        """Whether a file's last row is the start of one; `ended` if a newline follows it."""
        if ended or line.lstrip().startswith("#"):
            return False
        try:
            cells = next(self._reader([line]))
        except csv.Error:
            return True
        is_note = len(cells) == 1 and " " in line.strip() and "/" not in line
        return len(cells) < self.width and not is_note

    def whole_rows(self, block: bytes) -> int:
        """How many bytes of a block of lines are whole rows: a quoted cell may hold newlines."""
        if not self.quoted or b'"' not in block or block.count(b'"') % 2 == 0:
            return len(block)
        delimiter = re.escape(self.delimiter.encode())
        cell = rb'(?: *+"(?:[^"]++|"")*+"|(?! *+"))[^\n%b]*+' % delimiter
        rows = re.match(rb"(?:%b(?:%b%b)*+\n)*+" % (cell, delimiter, cell), block)
        return rows.end() if rows else 0

    def _all_at_once(self, lines: pa.Array, positions: dict[str, int]) -> Cells | None:
        """The cells by Arrow's parser, or None unless every line is one row of the right width."""
        filled = _filled(lines)
        # A line with a lone quote looks empty, but opens or closes a cell.
        if not filled.any() or any(line.count('"') % 2 for line in lines.filter(~filled).to_pylist()):
            return None
        lines = lines if filled.all() else lines.filter(pa.array(filled))
        names = [str(position) for position in range(self.width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(joined(lines)),
                pyarrow.csv.ReadOptions(use_threads=False, column_names=names, block_size=_CHUNK_BYTES),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter, quote_char=self.quoted and '"'),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, TEXT),
                    include_columns=[names[position] for position in positions.values()],
                ),
            )
        except pa.ArrowException:
            return None
        columns = {field: table[names[position]].combine_chunks() for field, position in positions.items()}
        # Arrow takes a quote after a space for text, and closes a quote that the last line leaves open.
        if self.quoted and (
            lines[-1].as_py().count('"') % 2
            or any(pc.starts_with(column, ' "').true_count for column in columns.values())
        ):
            return None
        return Cells(columns, np.flatnonzero(filled)) if len(table) == len(lines) else None

    def _reader(self, lines: list[str]) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL))
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=self.delimiter, quoting=quoting, skipinitialspace=True, strict=True
        )

    def _row_by_row(self, lines: pa.Array, positions: dict[str, int], kind: Kind, place: Place) -> Cells:
        texts = lines.to_pylist()
        reader, filled = self._reader(texts), _filled(lines)
        rows, numbers, junk = [], [], []
        while (number := reader.line_num) < len(texts):
            try:
                cells = next(reader)
            except csv.Error as error:
                if reader.line_num > number + 1 or "end of data" in str(error):
                    raise UsageError(f"{place.at(number)}: a quote is never closed") from None
                cells = split_cells(texts[number], self.delimiter)
            if not filled[number] and reader.line_num == number + 1:
                continue
            try:
                found = [self._row(row, positions, kind) for row in self._unglued(cells)]
            except ValueError as error:
                raise UsageError(f"{place.at(number)}: {error}") from None
            for row in found:
                if row is None:
                    junk.append(number)
                else:
                    rows.append(row)
                    numbers.append(number)
        columns = {field: pa.array([row[n] for row in rows], TEXT) for n, field in enumerate(positions)}
        return Cells(columns, np.array(numbers, np.int64), junk)

    def _unglued(self, cells: list[str]) -> list[list[str]]:
        """pywb ends a ZipNum block of CDX without a newline, which joins its last row to the next block's."""
        if self.quoted or len(cells) <= self.width:
            return [cells]
        return [row.split(" ") for row in _GLUED.split(" ".join(cells))]

    def _row(self, cells: list[str], positions: dict[str, int], kind: Kind) -> list[str] | None:
        """The wanted cells, or None for a line of prose."""
        if kind.is_list and self.width == 1:
            cells = [self.delimiter.join(cells)]
        too_long = any(cell.strip() for cell in cells[self.width :])
        if too_long or (len(cells) < self.width and not self.quoted):
            if not kind.is_list and not (
                any(cell.strip().isdigit() for cell in cells)
                and any(re.search(r"\w[./]\w", c) for c in cells)
            ):
                return None
            hint = f"; put quotes around cells that hold {self.delimiter!r}" if self.quoted else ""
            raise ValueError(f"{len(cells)} cells where {self.width} are expected{hint}")
        row = [cells[position] if position < len(cells) else "" for position in positions.values()]
        for field, cell in zip(positions, row, strict=True):
            if "\n" in cell.strip():
                raise ValueError(f"{field} runs over several lines; is a quote left open?")
        return row


def _unguarded(column: pa.Array) -> pa.Array:
    """Without the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    if not pc.starts_with(column, "'").true_count:
        return column
    return pc.replace_substring_regex(column, r"^'([=+\-@\t\r])", r"\1")
