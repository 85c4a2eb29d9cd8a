"""Telling tables of data from tables that lay out a page, and placing their cells."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.html.tags import HEADINGS, TABLE_ROLES

MAX_COLUMNS = 200  # wider tables come out as plain blocks
_MAX_WRAPPERS = 8  # elements between a row and its table, or a cell and its row
_MAX_NESTING = 3
_MAX_INNER_ELEMENTS = 2_000  # a larger table inside a cell is the content, and the outer one its frame
_MAX_BLOCKS_IN_A_CELL = 6
_LAYOUT_TAGS = frozenset({"table", "pre", "form", "nav", "article", "h1", "blockquote"})
_NUMBER = re.compile(r"\s*(\d{1,9})")


@dataclass(frozen=True)
class Grid:
    """A table of data. A cell that spans several rows or columns sits in the first of them."""

    rows: list[dict[int, int]]  # for each row, the cell elements by column
    inner: dict[int, list[tuple[int, Grid]]]  # the tables of data inside each cell, with their elements
    has_header: bool


def grid_of(page: Page, table: int, depth: int = 0) -> Grid | None:
    """The table's cells, or None if it lays out the page and Markdown's one-line cells would mangle it."""
    role = page.nodes[table].attrs.get("role")
    if depth > _MAX_NESTING or role in ("presentation", "none"):
        return None
    # Scripts also give the role `grid` to rows of cards, and leave out the cells that are empty or off the screen.
    is_widget = role == "grid" and page.nodes[table].tag != "table"
    rows: list[list[int]] = []
    nested: list[tuple[int, int]] = []  # (cell, table)
    own = {table}  # the elements that lie in this table and in no table inside it
    has_heading = False
    for element in range(table + 1, len(page.tags)):
        if page.parents[element] < table:
            break
        if page.parents[element] not in own:
            if element - nested[-1][1] > _MAX_INNER_ELEMENTS:
                return None
            continue
        tag = page.tags[element]
        if (
            tag == "pre"
            and rows
            and rows[0]
            and page.tags[rows[0][0]] == "th"
            and _fits_code_span(page, element)
        ):
            continue
        if tag in _LAYOUT_TAGS and page.ends[element] > page.starts[element]:
            if tag != "table" or not rows or not rows[-1]:
                return None
            nested.append((rows[-1][-1], element))
            continue
        own.add(element)
        if tag == "tr":
            rows.append([])
        elif tag in ("td", "th") and rows:
            rows[-1].append(element)
        has_heading |= tag in ("h2", "h3") or (is_widget and tag in HEADINGS)
    if is_widget and len({len(row) for row in rows if row}) > 1:
        return None
    holders = {cell for cell, _ in nested}
    if not _holds_data(page, rows, holders, has_heading) or _has_text_outside_cells(page, table, rows):
        return None
    inner: dict[int, list[tuple[int, Grid]]] = {}
    for cell, element in nested:
        if (grid := grid_of(page, element, depth + 1)) is not None:
            inner.setdefault(cell, []).append((element, grid))
        elif _holds_prose(page, element):
            return None
    for cell in holders:
        in_tables = sum(page.ends[element] - page.starts[element] for element, _ in inner.get(cell, ()))
        if page.ends[cell] - page.starts[cell] - in_tables > _MAX_BLOCKS_IN_A_CELL or (
            not in_tables and _holds_prose(page, cell)
        ):
            return None
    rows.sort(key=lambda row: bool(row) and page.tags[_row_group(page, row)] == "tfoot")
    placed = _place(page, rows)
    has_header = any(page.tags[cell] == "th" for row in rows for cell in row)
    return Grid(placed, inner, has_header) if placed else None


def tag_of_role(page: Page, parent: int, role: str | None) -> str:
    """The tag that a table role stands for. A row counts only in a table, and a cell only in a row."""
    tag = TABLE_ROLES[role]
    if tag == "table":
        return tag
    for _ in range(_MAX_WRAPPERS):
        if not parent or page.tags[parent] in ("table", "tr", "td", "th"):
            break
        parent = page.parents[parent]
    return tag if page.tags[parent] == ("table" if tag == "tr" else "tr") else "div"


def _fits_code_span(page: Page, code: int) -> bool:
    """Whether a block of code is one line with single spaces."""
    texts = [page.text(block).strip() for block in range(page.starts[code], page.ends[code])]
    return not any("\n" in text or "  " in text or "\t" in text for text in texts)


def _has_text_outside_cells(page: Page, table: int, rows: list[list[int]]) -> bool:
    """The parser moves such text out of a `<table>`, but not out of an element whose role is a table."""
    in_cells = sum(page.ends[cell] - page.starts[cell] for row in rows for cell in row)
    return page.nodes[table].tag != "table" and in_cells != page.ends[table] - page.starts[table]


def _row_group(page: Page, row: list[int]) -> int:
    """The `<thead>`, `<tbody>` or `<tfoot>` of a row that has cells."""
    return page.parents[page.parents[row[0]]]


def _holds_data(page: Page, rows: list[list[int]], holders: set[int], has_heading: bool) -> bool:
    """Whether these rows look like data. `holders` are the cells that have a table inside."""
    cells = [cell for row in rows for cell in row if cell not in holders]
    headed = any(page.tags[cell] == "th" for cell in cells)
    filled = [
        sum(page.ends[cell] > page.starts[cell] and cell not in holders for cell in row) for row in rows
    ]
    if not any(filled) or any(page.ends[cell] - page.starts[cell] > 40 for cell in cells):
        return False
    if headed and not holders:
        return True
    if has_heading or any(_holds_prose(page, cell) for cell in cells):
        return False
    if holders and not headed:
        # Pages are laid out with tables inside tables, so it takes more to be sure.
        return sum(count > 1 for count in filled) >= max(2, len(rows) / 2) and len(cells) > 2 * len(holders)
    return headed or (max(filled) > 1 and sum(map(bool, filled)) > 1)


def _holds_prose(page: Page, cell: int) -> bool:
    start, end = page.starts[cell], page.ends[cell]
    if start == end:
        return False
    size = len(
        " ".join("".join(page.texts[page.blocks[start][1] : page.blocks[end - 1][2]]).split()).encode()
    )
    return end - start > _MAX_BLOCKS_IN_A_CELL or size > (400 if end - start > 1 else 800)


def _place(page: Page, rows: list[list[int]]) -> list[dict[int, int]] | None:
    placed = []
    taken_until: dict[int, int] = {}
    group = 0
    for number, row in enumerate(rows):
        if row and group != (group := _row_group(page, row)):
            taken_until.clear()  # a cell spans no further than its group of rows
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
