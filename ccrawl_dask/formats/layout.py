"""Recognising a text file's format from its first lines."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.delimited import Delimited, PlainLines, split_cells
from ccrawl_dask.formats.fields import Kind, describe_required, find_fields
from ccrawl_dask.formats.json_lines import CDXJ_START, JsonLines, read_object

Layout = JsonLines | Delimited | PlainLines

MAX_TITLE_LINES = 1000
_DELIMITERS = (",", "\t", ";", "|", " ")
_CDX_LETTERS = {
    "N": "urlkey",
    "b": "timestamp",
    "a": "url",
    "m": "mime",
    "s": "status",
    "k": "digest",
    "r": "redirect",
    "S": "length",
    "V": "offset",
    "g": "filename",
}
# CDX with no header, by its number of fields. Seven is what the Wayback Machine's server answers.
_CDX_FORMS = {11: "NbamskrMSVg", 10: "NbamskrMVg", 9: "NbamskrVg", 7: "NbamskS"}
_CDX_ROW = re.compile(r"\S+ [0-9]{14} \S+:\S+ ")
_URL = re.compile(r"\s*(?:https?://\S|(?:[\w-]+\.)+[^\W\d_]{2,}(?:[/:?]\S*)?\s*$)", re.IGNORECASE)
_WHOLE_URL = re.compile(r"\s*https?://\S", re.IGNORECASE)
_VAGUE_NAME = re.compile(r"\W*(?:host|domain|address)\W*", re.IGNORECASE)


def recognise(lines: Sequence[str], kind: Kind, name: str) -> tuple[Layout, int | None]:
    """The layout of a file that starts with `lines`, and which of them is its header."""
    for number, line in enumerate(lines):
        if line.startswith('{"') or CDXJ_START.match(line) or read_object(line) is not None:
            return JsonLines(keyed=bool(CDXJ_START.match(line))), None
        words = line.split()
        if words[:1] == ["CDX"] and len(words) > 2 and all(len(word) == 1 for word in words[1:]):
            return _cdx(words[1:], kind, name), number
        if _CDX_ROW.match(line) and len(words) in _CDX_FORMS:
            return _cdx(_CDX_FORMS[len(words)], kind, name), None
        if layout := _header(line, kind, f"{name}, line {number + 1}"):
            # A title such as "URLs" looks like a header. It is a title if another header follows before a URL.
            later = (_header(other, kind, name) for other in lines[number + 1 : number + 5])
            if kind.is_list and words and not _has_url(lines[number + 1 : number + 2]) and any(later):
                continue
            if kind.is_list and not kind.preferred and isinstance(layout, Delimited):
                layout = _with_whole_urls(layout, line, lines[number + 1 :])
            return layout, number
        if kind.is_list and _has_url([line]):
            return _unnamed_urls(lines, number, name)
    if any(line.lstrip().startswith("{") for line in lines):
        return JsonLines(), None
    if kind.is_list:
        return PlainLines(), None
    first = next((line.strip() for line in lines if line.strip()), "")
    raise UsageError(
        f"{name} holds no {kind.noun}s: it is not JSON, CDXJ, CDX or Parquet, and no line is a header that "
        f"names {describe_required(kind)}{_lacking(lines, kind)}. It starts with {first[:80]!r}"
    )


def _cdx(letters: Sequence[str], kind: Kind, name: str) -> Delimited:
    positions = {_CDX_LETTERS[letter]: n for n, letter in enumerate(letters) if letter in _CDX_LETTERS}
    if lacking := kind.lacking(positions):
        raise UsageError(f"{name} holds no {kind.noun}s: this form of CDX has no {' or '.join(lacking)}")
    return Delimited(" ", len(letters), positions, quoted=False)


def _header(line: str, kind: Kind, place: str) -> Layout | None:
    if kind.is_list and (_has_url([line]) or line.startswith("#")):
        return None
    for delimiter in _DELIMITERS:
        cells = split_cells(line.strip() if delimiter == " " else line, delimiter)
        found = find_fields(cells, kind)
        if kind.lacking(found):
            continue
        if delimiter == " " and (kind.is_list or 2 * len(found) <= len(cells)):  # a sentence
            continue
        if repeated := [field for field, positions in found.items() if len(positions) > 1]:
            raise UsageError(f"{place}: more than one column is named {repeated[0]}; keep one of them")
        if len(cells) == 1:
            if any(other in line for other in "\t;|"):
                continue
            return PlainLines()
        return Delimited(delimiter, len(cells), {field: at[0] for field, at in found.items()})
    return None


def _with_whole_urls(layout: Delimited, header: str, body: Sequence[str]) -> Delimited:
    """Prefer a column of whole URLs to one with a vague name, such as `domain` or `address`."""
    named = layout.positions["url"]
    if not _VAGUE_NAME.fullmatch(split_cells(header, layout.delimiter)[named]):
        return layout
    rows = [row for line in body if len(row := split_cells(line, layout.delimiter)) == layout.width]
    whole = [
        n for n in range(layout.width) if 2 * sum(bool(_WHOLE_URL.match(row[n])) for row in rows) > len(rows)
    ]
    return replace(layout, positions={"url": whole[0]}) if len(whole) == 1 else layout


def _has_url(lines: Sequence[str]) -> bool:
    return any(_URL.match(cell) for line in lines for cell in re.split('[,;\t|"]', line))


def _unnamed_urls(lines: Sequence[str], start: int, name: str) -> tuple[Layout, int | None]:
    """The layout of a URL list whose header, if it has one, does not say which column holds the URLs."""
    body = [line for line in lines[start:] if _has_url([line])]
    for delimiter in _DELIMITERS[:-1]:
        rows = [split_cells(line, delimiter) for line in body]
        width = len(rows[0])
        if width < 2 or any(len(row) != width for row in rows):
            continue
        columns = [n for n in range(width) if 2 * sum(bool(_URL.match(row[n])) for row in rows) > len(rows)]
        above = split_cells(lines[start - 1], delimiter) if start else []
        titled = len(above) == width and all(above[1:]) and not above[0].startswith("#")
        # A URL may hold commas, so a line that starts with one is split only if the file is clearly a table.
        is_table = titled or delimiter == "\t" or body[0].startswith('"') or ".csv" in name.lower()
        if not columns or (columns[0] == 0 and not is_table):
            continue
        if len(columns) > 1:
            raise UsageError(
                f"{name}: more than one column holds URLs; add a header that names one of them url"
            )
        return Delimited(delimiter, width, {"url": columns[0]}), start - 1 if titled else None
    return PlainLines(), None


def _lacking(lines: Sequence[str], kind: Kind) -> str:
    """For a message, the fields missing from the first line that looks like a header."""
    for number, line in enumerate(lines):
        for delimiter in _DELIMITERS[:-1]:
            if found := find_fields(split_cells(line, delimiter), kind):
                return f" (line {number + 1} lacks {', '.join(kind.lacking(found))})"
    return ""
