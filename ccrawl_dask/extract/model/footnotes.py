"""Keeping the footnotes of kept text."""

from __future__ import annotations

import re
from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.html.traits import LINK_SHIFT

_MARK = re.compile(
    r"[\s^{\[(]*(?:(?:note |fn ?)?\d{1,3}|[a-z]|[ivx]{2,4}|[*†‡§]{1,3}|[⁰¹²³⁴-⁹]{1,3})[\s}\])]*"
)
_NOTES_CLASS = re.compile(
    r"(?:^| )(?:(?:wp-block-)?(?:foot|end)notes?(?:[-_](?:list|definition))?|reflist)(?: |$)"
)
_MAX_NOTE = 8  # blocks; a link to anything longer leads to a section


def keep_footnotes(page: Page, keep: NDArray[np.bool_]) -> None:
    """Add the notes that kept text refers to, and the lists of notes that come after kept text."""
    first_kept = int(keep.argmax())
    named = {name for name in set(page.classes) if name and ("note" in name or "refl" in name)}
    if named := set(filter(_NOTES_CLASS.search, named)):
        for element, classes in enumerate(page.classes):
            start, end = page.starts[element], page.ends[element]
            # Sites also call the small print in their footer a footnote.
            if classes in named and start > first_kept and keep[max(0, start - 3) : end].any():
                keep[start:end] = True
    if marks := _marks(page, keep):
        for name, element in _anchors(page, marks).items():
            start, end = page.starts[element], page.ends[element]
            if start > marks[name] and end - start <= _MAX_NOTE:
                keep[start:end] = True


def _marks(page: Page, keep: NDArray[np.bool_]) -> dict[str, int]:
    """The fragments that note marks in kept text link to, each with the first block that has the mark."""
    fragments = {
        number: href.partition("#")[2] for number, href in enumerate(page.links, 1) if "#" in href[:-1]
    }
    if not fragments:
        return {}
    labels: dict[int, str] = {}
    runs: dict[int, int] = {}
    for run, style in enumerate(page.styles):
        if (link := style >> LINK_SHIFT) in fragments:
            labels[link] = labels.get(link, "")[:20] + page.texts[run]
            runs.setdefault(link, run)
    marks: dict[str, int] = {}
    for link, label in labels.items():
        if _MARK.fullmatch(label):
            block = bisect_right(page.blocks, runs[link], key=lambda block: block[1]) - 1
            # A mark follows text. A number that starts a block is that of a post or of a page.
            if block >= 0 and keep[block] and runs[link] > page.blocks[block][1]:
                marks.setdefault(fragments[link], block)
    return marks


def _anchors(page: Page, names: dict[str, int]) -> dict[str, int]:
    """For each of these fragments that the page has, the innermost element with text around its target."""
    elements = {node.mem_id: element for element, node in enumerate(page.nodes)}
    found: dict[str, int] = {}
    for node in page.nodes[0].css("[id],a[name]"):
        attributes = node.attrs
        for name in (attributes.get("id"), attributes.get("name")):
            if name in names and name not in found:
                while node.mem_id not in elements and node.parent is not None:
                    node = node.parent
                found[name] = elements.get(node.mem_id, 0)
    return found
