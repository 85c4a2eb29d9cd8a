"""Keeping the definitions, rows and notes in the midst of kept text, whose short lines look like a menu's."""

from __future__ import annotations

import re
from collections import Counter
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.model.measures import ALL_LINKED, LINKED, MEDIA, Measures
from ccrawl_dask.extract.model.sections import DOCUMENTATION_CLASS, NOT_CONTENT

_MAX_HOLE = 60  # blocks
_MIN_UNLINKED = 0.7  # the share of a hole's blocks
_MIN_PROSE = 35  # what `Measures.prose` gives a sentence of 70 letters
_MAX_ROW_BLOCKS = 4
_MAX_ROW = 100  # letters
_LABEL_AND_VALUE = re.compile(r"[^:：]{2,30}[:：].{1,40}", re.S)
_NOT_A_ROW = re.compile(
    r"\bads?(?![a-z])|advert|promo|share|social|caption|credit|video|player|newsletter|related|quote|teaser|banner",
    re.I,
)


def fill_holes(page: Page, measures: Measures, keep: NDArray[np.bool_]) -> None:
    """Add to `keep` the blocks between two kept ones whose markup says that they belong with them."""
    _keep_closing_rows(page, measures, keep)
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
        is_short = 1 < after - before <= _MAX_HOLE
        if is_short and _are_one_text(page, before, after) and not keep[before:after].all():
            keep[_rows(page, measures, before, after)] = True
            for block in range(before + 1, after):
                keep[block] |= _is_line(page, measures, before, block)


def _keep_closing_rows(page: Page, measures: Measures, keep: NDArray[np.bool_]) -> None:
    """Keep several rows of a label and its value straight after the last paragraph, in the same element."""
    paragraphs = (keep & (measures.prose >= _MIN_PROSE)).nonzero()[0]
    if not len(paragraphs) or page.tags[element := page.blocks[last := int(paragraphs[-1])][0]] != "p":
        return
    end = min(page.ends[page.parents[element]], last + _MAX_HOLE)
    rows = set(_rows(page, measures, last, end))
    # Credits and the labels of forms stand there too, but not in pairs up to the element's end.
    holders = Counter(page.parents[page.blocks[block][0]] for block in rows)
    if len(rows) == end - last - 1 and len(holders) > 1 and set(holders.values()) == {2}:
        keep[last + 1 : end] = True


def _belongs(page: Page, block: int, before: int, after: int) -> bool:
    element = page.blocks[block][0]
    while element and page.ends[element] - page.starts[element] <= _MAX_HOLE:
        tag, parent = page.tags[element], page.parents[element]
        if tag in NOT_CONTENT:
            return False
        if DOCUMENTATION_CLASS.search(page.classes[element] or ""):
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


def _is_line(page: Page, measures: Measures, before: int, block: int) -> bool:
    """Whether this is one more paragraph of the text, however short, such as a line of a dialogue."""
    element = page.blocks[block][0]
    if page.tags[element] != "p" or not _are_one_text(page, before, block) or measures.amounts[block, LINKED]:
        return False
    return page.openers[block] == "text" and not (
        _NOT_A_ROW.search(page.classes[element] or "") or measures.counts[block, MEDIA]
    )


def _rows(page: Page, measures: Measures, before: int, after: int) -> list[int]:
    """The blocks of short rows that are made of plain elements, such as a label and its value."""
    groups: dict[tuple[int, str, str | None], set[int]] = {}
    for block in range(before + 1, after):
        element, holders = page.blocks[block][0], []
        while before < page.starts[element] and page.ends[element] <= after:
            holders.append(element)
            element = page.parents[element]
        if any(
            page.tags[one] in NOT_CONTENT or _NOT_A_ROW.search(page.classes[one] or "") for one in holders
        ):
            continue
        for element in holders:
            if page.ends[element] - page.starts[element] <= _MAX_ROW_BLOCKS:
                look = page.parents[element], page.tags[element], page.classes[element]
                groups.setdefault(look, set()).add(element)
    found: list[int] = []
    for elements in groups.values():
        rows = [range(page.starts[element], page.ends[element]) for element in elements]
        if _are_fields(page, measures, rows):
            found += [block for row in rows for block in row]
    return found


def _are_fields(page: Page, measures: Measures, rows: list[range]) -> bool:
    """Whether rows that look alike hold facts. Teasers and captions come with links and pictures."""
    blocks = [block for row in rows for block in row]
    texts = {" ".join(measures.texts[block] for block in row) for row in rows}
    if len(texts) < len(rows) or max(map(len, texts)) > _MAX_ROW:
        return False
    if measures.is_control[blocks].any() or measures.counts[blocks, MEDIA].any():
        return False
    linked = np.count_nonzero(measures.amounts[blocks, LINKED])
    if len(blocks) > 1:
        return bool(linked <= len(rows) / 3)
    _, first, last = page.blocks[blocks[0]]
    pieces = [text for text in page.texts[first:last] if text.strip()]
    return not linked and bool(_LABEL_AND_VALUE.fullmatch(":".join(pieces).strip()))
