"""Keeping the definitions, rows and notes in the midst of kept text, whose short lines look like a menu's."""

from __future__ import annotations

import re
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.model.measures import ALL_LINKED, LINKED, Measures

_MAX_HOLE = 60  # blocks
_MIN_UNLINKED = 0.7  # the share of a hole's blocks
_MIN_PROSE = 35  # what `Measures.prose` gives a sentence of 70 letters
_MIN_ROWS = 3
_MAX_ROW_BLOCKS = 4
# What Sphinx, MkDocs and GitHub call notes, captioned code, parameters and tabs.
_DOCUMENTATION_CLASS = re.compile(
    r"(?:^| )(?:admonition|markdown-alert|literal-block-wrapper|field-list|tabbed-set)(?: |$)"
)
_LABEL_AND_FIGURE = re.compile(r"[^\W\d][^\d]{1,60}\d")
_NOT_CONTENT = frozenset({"aside", "form", "nav", "header", "footer"})


def fill_holes(page: Page, measures: Measures, keep: NDArray[np.bool_]) -> None:
    """Add to `keep` the blocks between two kept ones whose markup says that they belong with them."""
    kept = keep.nonzero()[0]
    holes = (kept[1:] - kept[:-1] > 1).nonzero()[0]
    if not len(holes):
        return
    is_text = ((measures.counts[:, ALL_LINKED] == 0) & ~measures.is_control).tolist()
    for before, after in zip(kept[holes].tolist(), kept[holes + 1].tolist(), strict=True):
        size = after - before - 1
        if size <= _MAX_HOLE and sum(is_text[before + 1 : after]) >= _MIN_UNLINKED * size:
            found = [block for block in range(before + 1, after) if _belongs(page, block, before, after)]
            keep[found] = True
    # The model may have kept some of the rows, so these are looked for between paragraphs, not in holes.
    for before, after in pairwise(kept[measures.prose[kept] >= _MIN_PROSE].tolist()):
        is_short = _MIN_ROWS < after - before <= _MAX_HOLE
        if is_short and _are_one_text(page, before, after) and not keep[before:after].all():
            keep[_rows_of_figures(page, measures, before, after)] = True


def _belongs(page: Page, block: int, before: int, after: int) -> bool:
    element = page.blocks[block][0]
    while element and page.ends[element] - page.starts[element] <= _MAX_HOLE:
        tag, parent = page.tags[element], page.parents[element]
        if tag in _NOT_CONTENT:
            return False
        if _DOCUMENTATION_CLASS.search(page.classes[element] or ""):
            return True
        if tag == "table" and page.nodes[element].tag != "table":  # by its role
            return True
        # Forums describe a post's author in a <dl> too, but in a box beside the text.
        if page.starts[parent] <= before and after < page.ends[parent]:
            return tag == "dl" and page.nodes[element].css_first("img") is None
        element = parent
    return False


def _are_one_text(page: Page, before: int, after: int) -> bool:
    """Whether two blocks are paragraphs of the same element, and not two posts with an author's box between."""
    first, second = page.blocks[before][0], page.blocks[after][0]
    return page.tags[first] == "p" and page.parents[first] == page.parents[second]


def _rows_of_figures(page: Page, measures: Measures, before: int, after: int) -> list[int]:
    """The blocks of a table that is made of plain elements: rows that are alike, and mostly hold a figure."""
    groups: dict[tuple[int, str, str | None], set[int]] = {}
    for block in range(before + 1, after):
        element = page.blocks[block][0]
        while before < page.starts[element] and page.ends[element] <= after:
            if page.tags[element] in _NOT_CONTENT:
                return []
            if page.ends[element] - page.starts[element] <= _MAX_ROW_BLOCKS:
                look = page.parents[element], page.tags[element], page.classes[element]
                groups.setdefault(look, set()).add(element)
            element = page.parents[element]
    found = []
    for elements in groups.values():
        rows = [range(page.starts[element], page.ends[element]) for element in elements]
        blocks = [block for row in rows for block in row]
        if len(rows) >= _MIN_ROWS and not (
            measures.amounts[blocks, LINKED].any() or measures.is_control[blocks].any()
        ):
            texts = [" ".join(measures.texts[block] for block in row) for row in rows]
            if 2 * sum(_LABEL_AND_FIGURE.match(text) is not None for text in set(texts)) > len(rows):
                found += blocks
    return found
