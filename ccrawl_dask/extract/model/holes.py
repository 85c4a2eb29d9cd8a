"""Keeping the definitions, rows and notes in the midst of kept text, whose short lines look like a menu's."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.model.measures import ALL_LINKED, Measures

_MAX_HOLE = 60  # blocks
_MIN_UNLINKED = 0.7  # the share of a hole's blocks
# What Sphinx, MkDocs and GitHub call notes, captioned code, parameters and tabs.
_DOCUMENTATION_CLASS = re.compile(
    r"(?:^| )(?:admonition|markdown-alert|literal-block-wrapper|field-list|tabbed-set)(?: |$)"
)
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
