"""Telling tables of data from tables that lay out a page, and placing their cells."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ccrawl_dask.extract.html.page import Page

MAX_COLUMNS = 200  # wider tables come out as plain blocks
_LAYOUT_TAGS = frozenset({"table", "pre", "form", "nav", "article", "h1", "blockquote"})
_NUMBER = re.compile(r"\s*(\d{1,9})")


@dataclass(frozen=True)
class Grid:
    """A table of data: for each row, the cell elements by column. A spanning cell sits in its first place."""

    rows: list[dict[int, int]]
    headed: bool


def grid_of(page: Page, table: int) -> Grid | None:
    """The table's cells, or None if Markdown's one-line cells would mangle it."""
    if page.nodes[table].attrs.get("role") in ("presentation", "none"):
        return None
    rows: list[list[int]] = []
    has_heading = False
    for element in range(table + 1, len(page.tags)):
        if page.parents[element] < table:
            break
        tag = page.tags[element]
        if tag in _LAYOUT_TAGS and page.ends[element] > page.starts[element]:
            return None
        if tag == "tr":
            rows.append([])
        elif tag in ("td", "th") and rows:
            rows[-1].append(element)
        has_heading |= tag in ("h2", "h3")
    cells = [cell for row in rows for cell in row]
    headed = any(page.tags[cell] == "th" for cell in cells)
    filled = [sum(page.ends[cell] > page.starts[cell] for cell in row) for row in rows]
    if not any(filled):
        return None
    if not headed and (
        has_heading
        or max(filled) < 2
        or sum(map(bool, filled)) < 2
        or any(_holds_prose(page, cell) for cell in cells)
    ):
        return None
    if any(page.ends[cell] - page.starts[cell] > 40 for cell in cells):
        return None
    placed = _place(page, rows)
    return Grid(placed, headed) if placed else None


def _holds_prose(page: Page, cell: int) -> bool:
    start, end = page.starts[cell], page.ends[cell]
    if start == end:
        return False
    size = len(
        " ".join("".join(page.texts[page.blocks[start][1] : page.blocks[end - 1][2]]).split()).encode()
    )
    return end - start > 6 or size > (400 if end - start > 1 else 800)


def _place(page: Page, rows: list[list[int]]) -> list[dict[int, int]] | None:
    placed = []
    taken_until: dict[int, int] = {}
    for number, row in enumerate(rows):
        cells = {}
        column = 0
        for cell in row:
            while taken_until.get(column, 0) > number:
                column += 1
            if column >= MAX_COLUMNS:
                return None
            cells[column] = cell
            attributes = page.nodes[cell].attributes
            # Authors write colspan=999 for "the rest of the row".
            width = min(_span(attributes.get("colspan")), MAX_COLUMNS // 4)
            if (height := _span(attributes.get("rowspan"))) > 1:
                taken_until.update(dict.fromkeys(range(column, column + width), number + height))
            column += width
        placed.append(cells)
    return placed


def _span(value: str | None) -> int:
    match = _NUMBER.match(value) if value else None
    return max(1, int(match[1])) if match else 1
