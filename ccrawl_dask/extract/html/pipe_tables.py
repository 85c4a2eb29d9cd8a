"""Writing a table of data as a Markdown pipe table."""

from __future__ import annotations

import re

from selectolax.lexbor import LexborNode

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.html.inline import Inline, escape, escape_start, one_line
from ccrawl_dask.extract.html.tables import Grid

_MAX_LABEL = 200  # characters of a cell that are repeated above a nested table
_MAX_ICON_LABEL = 20
_LABELLED = (
    ':is(img[alt]:not([alt=""]),:is(svg,i,span)[aria-label],.sr-only,.visually-hidden,.screen-reader-text)'
    ':not([hidden],[style*="display:none"],[style*="display: none"],.hidden,.hide,.d-none)'
)
_NO_MEANING = re.compile(r"spacer|pixel|image|picture|photo|icon|\.(?:gif|png|jpe?g|svg)$", re.I)
_UNESCAPED_PIPE = re.compile(r"\\.|\|")


def table_lines(page: Page, inline: Inline, grid: Grid) -> list[str]:
    """A pipe table. Markdown cannot nest tables, so those in its cells follow it."""
    rows = [
        {
            column: text
            for column, cell in row.items()
            if (text := _cell(page, inline, cell, grid)) or cell in grid.inner
        }
        for row in grid.rows
    ]
    filled = [row for row in rows if row]
    columns = sorted({column for row in filled for column in row})
    if not columns:
        return []
    lines = ["| " + " | ".join([row.get(column, "") for column in columns]) + " |" for row in filled]
    lines.insert(1, "|" + " --- |" * len(columns))
    for cells, row in zip(grid.rows, rows, strict=True) if grid.inner else ():
        for column, cell in cells.items():
            for _, inner in grid.inner.get(cell, ()):
                # The first cell of its row, and the heading of its column, say where it belongs.
                names = [next(filter(None, row.values()), "")]
                if row is not filled[0] and page.tags[grid.rows[0].get(column, 0)] == "th":
                    names.append(rows[0].get(column, ""))
                if label := ", ".join([name for name in names if 0 < len(name) <= _MAX_LABEL]):
                    lines += ("", escape_start(label + ":"))
                lines += ("", *table_lines(page, inline, inner))
    return lines


def _cell(page: Page, inline: Inline, cell: int, grid: Grid) -> str:
    start, end = page.starts[cell], page.ends[cell]
    blocks = page.blocks[start:end]
    for table, _ in reversed(grid.inner.get(cell, ())):
        first = page.starts[table]
        while first < page.ends[table] and page.tags[page.blocks[first][0]] == "caption":
            first += 1  # a caption stays in the cell
        del blocks[first - start : page.ends[table] - start]
    if page.images:
        figures = (figure for block in range(start, end + 1) for figure in page.figures.get(block, ()))
        blocks += [figure for figure in figures if cell in (figure[0], page.parents[figure[0]])]
        blocks.sort(key=lambda block: block[1])
    text = " ".join([line for _, first, last in blocks for line in inline.lines(first, last, in_table=True)])
    if not text and grid.has_header and cell not in grid.inner:
        text = _icon_label(page.nodes[cell])
    # A table is cut into cells before code spans and formulas are read, so their pipes need escaping too.
    return _UNESCAPED_PIPE.sub(_escape_pipe, text) if "|" in text else text


def _icon_label(cell: LexborNode) -> str:
    """What a screen reader says for a cell that shows only an icon, such as "Yes" for a tick."""
    icon = cell.css_first(_LABELLED)
    if icon is None or cell.css_first("a,button,input") is not None:
        return ""
    label = one_line(icon.attributes.get("alt") or icon.attributes.get("aria-label") or icon.text())
    return escape(label) if len(label) <= _MAX_ICON_LABEL and not _NO_MEANING.search(label) else ""


def _escape_pipe(match: re.Match[str]) -> str:
    return "\\|" if match[0] == "|" else match[0]
