"""CSV, TSV, classic CDX, and text with one URL a line."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.fields import STARTS, Kind
from ccrawl_dask.formats.rows import Cells, Place
from ccrawl_dask.formats.streams import first_bytes, joined
from ccrawl_dask.schema import TEXT
from ccrawl_dask.spellings import counted

_FILLER = ' \t\r\n",;|\ufeff\u00a0\x1a'
# pywb ends a ZipNum block of CDX without a newline, which joins its last row to the next block's first.
_BETWEEN_CDX_ROWS = re.compile(r"(?<=arc\.gz)(?=[^ ]{1,4096} [0-9]{14} )")
_CHUNK_BYTES = 1 << 20
_NUMBER = re.compile(r"^[0-9]+$")
_WHOLE_VALUES = {"filename": re.compile(r"(?i)\.(?:gz|w?arc|zst)(?![.\w])"), "digest": re.compile(r"\w{32}")}


@cache
def _patterns(delimiter: str) -> tuple[re.Pattern, re.Pattern]:
    """Patterns for a cell and a row, for cells above the `csv` module's process-wide limit of 128 KiB."""
    plain, between = rf"[^\n{delimiter}]*+", re.escape(delimiter)
    cell = rf' *+(?:"(?:[^"]++|"")*+"|(?!")){plain}'
    with_groups = rf' *+(?:"((?:[^"\n]++|""|\n(?!\Z))*+)"?)?({plain})(?:{between}|\n)'
    return re.compile(with_groups), re.compile(rf"(?:{cell}{between})*+{cell}\n")


@cache
def _dialect(delimiter: str) -> Any:
    return csv.reader([], delimiter=delimiter, skipinitialspace=True, strict=True).dialect


def split_cells(line: str, delimiter: str, quoted: bool = True) -> list[str]:
    """The cells of one row. A quote that is left open runs to its end."""
    line = line.rstrip("\r\n")
    if quoted and '"' in line:
        cells = _patterns(delimiter)[0].findall(line + "\n")
        return [inside.replace('""', '"') + after for inside, after in cells]
    return line.split(delimiter) if delimiter != " " else list(filter(None, line.split(" ")))


def _filled(lines: pa.Array) -> np.ndarray:
    """Which lines hold more than spaces and delimiters."""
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

    def is_cut(self, line: str, above: str, has_newline: bool, kind: Kind) -> bool:
        """Whether `line`, the last of a file, is only the start of a row."""
        return not has_newline and line.startswith('"') and line.count('"') % 2 == 1


@dataclass(frozen=True)
class Delimited:
    """Rows of `width` cells, with each field at its position. CDX is the case with no quoting."""

    delimiter: str
    width: int
    positions: dict[str, int]
    quoted: bool = True
    # The positions of the columns to keep.
    kept: tuple[tuple[str, int], ...] = ()

    def parse(self, lines: pa.Array, kind: Kind, place: Place, fields: Collection[str]) -> Cells:
        """The cells of a block."""
        wanted = {
            field: position for field, position in (*self.positions.items(), *self.kept) if field in fields
        }
        cells = self._all_at_once(lines, wanted) or self._row_by_row(lines, wanted, kind, place)
        if not self.quoted:
            return cells
        columns = {name: _unescaped(column) for name, column in cells.columns.items()}
        # Spreadsheets separate cells by semicolons where the comma is the decimal mark.
        untyped = {name: "," if self.delimiter == ";" else "." for name, _ in self.kept}
        return replace(cells, columns=columns, untyped=untyped)

    def is_cut(self, line: str, above: str, has_newline: bool, kind: Kind) -> bool:
        """Whether `line`, the last of a file, is only the start of a row."""
        if has_newline or line.lstrip().startswith("#"):
            return False
        if self.quoted and not _patterns(self.delimiter)[1].fullmatch(line + "\n"):
            return True
        cells = split_cells(line, self.delimiter, self.quoted)
        if len(cells) < self.width:
            return len(cells) > 1 or " " not in line.strip() or "/" in line  # anything but a sentence
        return len(cells[-1]) > 1 and _ends_short(cells, self.positions, above)

    def whole_rows(self, block: bytes) -> int:
        """How many bytes at the start of a block are whole rows. A quoted cell may hold newlines."""
        if not self.quoted or b'"' not in block or block.count(b'"') % 2 == 0:
            return len(block)
        rows = re.match(b"(?:%b)*+" % _patterns(self.delimiter)[1].pattern.encode(), block)
        return rows.end() if rows else 0

    def _all_at_once(self, lines: pa.Array, wanted: dict[str, int]) -> Cells | None:
        """The cells by Arrow's parser, or None unless every line is one whole row."""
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
                pyarrow.csv.ParseOptions(delimiter=self.delimiter, quote_char='"' if self.quoted else False),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, TEXT),
                    include_columns=[names[position] for position in set(wanted.values())],
                ),
            )
        except pa.ArrowException:
            return None
        columns = {field: table[names[position]].combine_chunks() for field, position in wanted.items()}
        # Arrow takes a quote after a space for text, and closes a quote that the last line leaves open.
        if self.quoted and (
            lines[-1].as_py().count('"') % 2
            or any(pc.starts_with(column, ' "').true_count for column in columns.values())
        ):
            return None
        # A line that was cut inside its last cell still has the right number of cells.
        if wanted.get("filename") == self.width - 1:
            is_gzip = pc.ends_with(columns["filename"], ".gz")
            if is_gzip.true_count and is_gzip.false_count:
                return None
        return Cells(columns, np.flatnonzero(filled)) if len(table) == len(lines) else None

    def _row_by_row(self, lines: pa.Array, wanted: dict[str, int], kind: Kind, place: Place) -> Cells:
        texts, filled = lines.to_pylist(), _filled(lines).tolist()
        block, starts = "".join(texts), [0, *np.cumsum(pc.utf8_length(lines)).tolist()]
        example = next((line for line in texts if ".gz" in line), "")
        one_line = [field for field in wanted if field in self.positions]
        rows, numbers, notes, damaged, next_row = [], [], [], [], 0
        for number, line in enumerate(texts):
            if number < next_row:
                continue
            text, found = self._split(line, block, starts[number])
            next_row = number + (text or line).count("\n")
            if text == line and not filled[number]:
                continue
            for cells in found:
                if self._is_damaged(cells, line, text is None, kind, example):
                    damaged.append(number)
                elif text is None:
                    raise UsageError(f"{place.at(number)}: a quote is never closed")
                elif len(cells) != self.width and not (cells := self._fitted(cells, kind, place.at(number))):
                    notes.append(number)
                elif text != line and (long := [f for f in one_line if "\n" in cells[wanted[f]].strip()]):
                    raise UsageError(
                        f"{place.at(number)}: {long[0]} runs over several lines; is a quote left open?"
                    )
                else:
                    rows.append([cells[position] for position in wanted.values()])
                    numbers.append(number)
        columns = {field: pa.array([row[n] for row in rows], TEXT) for n, field in enumerate(wanted)}
        return Cells(columns, np.array(numbers, np.int64), notes, damaged)

    def _is_damaged(self, cells: list[str], line: str, is_open: bool, kind: Kind, example: str) -> bool:
        """Whether a line was cut off or joined to another. `is_open` says that a quote is never closed."""
        may_end_short = self.positions.get("filename") == len(cells) - 1 and not cells[-1].endswith(".gz")
        if len(cells) == self.width and not is_open and not may_end_short:
            return False
        # A CSV row may leave out its last cells. A CDX row may not, nor a row with every cell in quotes.
        is_short = len(cells) < self.width and (is_open or not self.quoted)
        lacks_end = is_short or (is_open and line.startswith('"'))
        return _is_damaged_row(cells, self.positions, self.width, kind, example, lacks_end)

    def _split(self, line: str, block: str, start: int) -> tuple[str | None, list[list[str]]]:
        """The text of the row that starts with `line` (None if a quote stays open), and its cells.

        The cells come as a list of rows, because one line of CDX may hold two.
        """
        if not self.quoted:
            rows = _BETWEEN_CDX_ROWS.split(line) if line.count(" ") >= self.width else [line]
            return line, [split_cells(row, " ", quoted=False) for row in rows]
        try:  # the common case of one short line, several times faster
            return line, [*csv.reader([line], _dialect(self.delimiter))]
        except csv.Error:
            cell, row = _patterns(self.delimiter)
        text = match[0] if (match := row.match(block, start)) else None
        # Text right after a closing quote on a later line shows that the quote opens another row's cell.
        if text and text != line and any(inside and after.strip() for inside, after in cell.findall(text)):
            text = None
        return text, [split_cells(text or line, self.delimiter)]

    def _fitted(self, cells: list[str], kind: Kind, place: str) -> list[str]:
        """The cells padded to the width of the table, or none for a line of prose."""
        if any(cell.strip() for cell in cells[self.width :]) or (len(cells) < self.width and not self.quoted):
            has_number = any(cell.strip().isdigit() for cell in cells)
            if not kind.is_list and not (has_number and any(re.search(r"\w[./]\w", cell) for cell in cells)):
                return []
            hint = f"; put quotes around cells that hold {self.delimiter!r}" if self.quoted else ""
            raise UsageError(f"{place}: {counted(len(cells), 'cell')} where {self.width} are expected{hint}")
        return cells + [""] * (self.width - len(cells))


def _unescaped(column: pa.Array) -> pa.Array:
    """Remove the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    if not pc.starts_with(column, "'").true_count:
        return column
    return pc.replace_substring_regex(column, r"^'([=+\-@\t\r])", r"\1")


def _is_damaged_row(
    cells: list[str], positions: dict[str, int], width: int, kind: Kind, example: str, lacks_end: bool
) -> bool:
    """Whether the cells of a CSV or CDX line are a row that was cut off, or two rows run together.

    `example` is a whole row of the same file. `lacks_end` says that the line is known not to be a whole row.
    """
    cells = [cell.strip() for cell in cells]
    if kind.is_list or not cells or cells[0].startswith("#"):
        return False
    present = sorted((at, field) for field, at in positions.items() if at < len(cells) and cells[at])
    first, field = present[0] if present else (0, "")
    starts_like_row = bool(STARTS.get(field, _NUMBER).search(cells[first]))
    if len(cells) > width:
        # Counted from the end, this cell is where a second row would start.
        second_start = cells[len(cells) - width]
        pattern = STARTS.get(field) if first == 0 else None
        numbers = [cells[positions[field]] for field in kind.required[1:]]
        is_shifted = any(cells[width:]) or not all(number[:1].isdigit() for number in numbers)
        return is_shifted and bool(re.search(pattern or r"[0-9]$", second_start)) and starts_like_row
    last_needed = max(positions[field] for field in kind.required)
    if lacks_end or len(cells) <= last_needed or (len(cells) < width and not any(cells[last_needed:])):
        is_end_of_row = cells[-1].endswith("arc.gz") and any(map(str.isdigit, cells))
        return starts_like_row or is_end_of_row
    if not starts_like_row or positions.get("filename") != len(cells) - 1 or "filename" not in kind.required:
        return False
    is_start_of_name = STARTS["filename"].search(cells[-1]) if cells[-1] else cells[-2].isdigit()
    return bool(is_start_of_name) and cells[-1][:4] in example and _ends_short(cells, positions, example)


def _ends_short(cells: list[str], positions: dict[str, int], example: str) -> bool:
    """Whether the last cell is a filename or digest that lacks the ending which it has in `example`."""
    return any(
        positions.get(field) == len(cells) - 1 and whole.search(example) and not whole.search(cells[-1])
        for field, whole in _WHOLE_VALUES.items()
    )
