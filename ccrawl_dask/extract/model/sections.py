"""Keeping what an author wrote beside the kept text, though it looks like a menu: references, notes, rows."""

from __future__ import annotations

import re
from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.html.tags import HEADINGS
from ccrawl_dask.extract.model.head import DATED
from ccrawl_dask.extract.model.measures import LINKED, LINKED_AWAY, SUBHEADING, TOP_HEADING, Measures
from ccrawl_dask.extract.model.phrases import MORE_TO_READ

_LIST_TAGS = frozenset({"ul", "ol", "dl"})
_TEXT_TAGS = frozenset(
    {
        "p",
        "blockquote",
        "pre",
        "li",
        "dt",
        "dd",
        "table",
        "thead",
        "tbody",
        "tr",
        "td",
        "th",
        *_LIST_TAGS,
        *HEADINGS,
    }
)
# The classes that editors and site generators give to an author's own paragraphs, lists and headings.
_TEXT_CLASS = re.compile(
    r"(?:(?:simple|arabic|first|last|rubric|anchor\w*|wp-block-(?:list|heading))(?: +|$))*+"
)
# What Sphinx, MkDocs, Docusaurus, Quarto and GitHub call notes, code, parameters, contents and tabs.
DOCUMENTATION_CLASS = re.compile(
    r"(?:^| )(?:(?:theme-)?admonition|markdown-alert|callout-(?:note|tip|warning)|literal-block-wrapper|field-list"
    r"|tabbed-set|docutils|toctree-wrapper|section-index|version(?:added|changed))(?: |$)"
)
NOT_CONTENT = frozenset({"aside", "form", "nav", "header", "footer", "button"})
_SECTION_CLASS = re.compile(r"(?:^| )(?:section|level[1-6]|sect[1-5]|tex2jax_ignore)(?: |$)")
_MIN_PROSE = 35  # what `Measures.prose` gives a sentence of 70 letters
_MIN_AWAY = 0.7  # the share of a list's links
_MIN_LINK = 10  # letters; the links of a row of sharing buttons are shorter


def keep_sections(page: Page, measures: Measures, keep: NDArray[np.bool_]) -> None:
    """Add to `keep` the plain lists, notes and code that lie beside kept paragraphs, with their headings."""
    kept_before = np.append(0, keep.cumsum()).tolist()
    documents = _documents(page, measures, keep)
    texts = documents | _paragraph_holders(page, measures, keep)
    has_code = bool(keep[measures.is_code].any())
    for element, parent in enumerate(page.parents):
        start, end = page.starts[element], page.ends[element]
        if parent not in texts or kept_before[end] - kept_before[start] == end - start:
            continue
        before = page.blocks[start - 1][0]
        has_label = start > 0 and page.parents[before] == parent and page.tags[before] in _TEXT_TAGS
        if has_label and MORE_TO_READ.match(measures.texts[start - 1].lower()):
            continue
        is_heading = page.tags[element] in HEADINGS and not measures.amounts[start, LINKED]
        if is_heading and end < len(keep) and keep[end] and page.parents[page.blocks[end][0]] == parent:
            keep[start:end] = True
        elif _is_authors(page, measures, element, parent in documents, has_code) or (
            has_label
            and keep[start - 1]
            and (page.tags[before] in HEADINGS or measures.texts[start - 1].endswith((":", "：")))
            and page.tags[element] in _LIST_TAGS
        ):
            keep[start - has_label : end] = True
        elif has_label and page.tags[before] in HEADINGS and _wraps_references(page, measures, element):
            keep[start - 1 : end] = True
    for element in documents:
        start, end = page.starts[element], page.ends[element]
        if page.tags[element] == "main" and measures.counts[start, TOP_HEADING]:
            keep[:start] = False


def _wraps_references(page: Page, measures: Measures, element: int) -> bool:
    """Whether the element holds nothing but a plain list of links to other sites."""
    start, end, inner = page.starts[element], page.ends[element], element + 1
    if (
        inner == len(page.tags)
        or page.tags[element] != "div"
        or (page.starts[inner], page.ends[inner]) != (start, end)
    ):
        return False
    linked, linked_away = measures.amounts[start:end, [LINKED, LINKED_AWAY]].sum(axis=0)
    return linked_away > _MIN_AWAY * linked and _is_authors(page, measures, inner, False, False)


def _paragraph_holders(page: Page, measures: Measures, keep: NDArray[np.bool_]) -> set[int]:
    prose: dict[int, float] = {}
    for block, amount in zip(keep.nonzero()[0].tolist(), measures.prose[keep].tolist(), strict=True):
        element = page.blocks[block][0]
        if page.tags[element] in ("p", "pre") and (parent := page.parents[element]) > 0:
            prose[parent] = prose.get(parent, 0) + amount
    return {element for element, amount in prose.items() if amount >= _MIN_PROSE}


def _documents(page: Page, measures: Measures, keep: NDArray[np.bool_]) -> set[int]:
    """The elements that hold a document, or a section of one, as converters of Markdown and the like write it.

    They give every heading a name to link to. A news story has none, and a manual hardly any advertisements.
    """
    documents: set[int] = set()
    if measures.signs[DATED] and not measures.is_code.any():
        return documents
    named: set[int] = set()
    for block in (measures.counts[:, SUBHEADING] + measures.counts[:, TOP_HEADING]).nonzero()[0].tolist():
        heading = page.blocks[block][0]
        holder = page.parents[heading]
        if holder <= 0:
            continue
        if page.starts[holder] == block and is_section_element(page, holder) and page.nodes[holder].id:
            if page.parents[holder] in documents or keep[block : page.ends[holder]].any():
                documents.add(holder)
        elif page.nodes[heading].id and (keep[block] or page.tags[holder] == "main"):
            if holder in named or page.tags[holder] == "main":
                documents.add(holder)
            named.add(holder)
    return documents


def is_section_element(page: Page, element: int) -> bool:
    """Whether the element is marked up as a section of a document, and as nothing else."""
    classes = page.classes[element]
    return bool(_SECTION_CLASS.search(classes)) if classes else page.tags[element] == "section"


def _is_authors(page: Page, measures: Measures, element: int, in_document: bool, has_code: bool) -> bool:
    """Whether the author wrote this child of an element that holds kept text."""
    tag, start, end = page.tags[element], page.starts[element], page.ends[element]
    if DOCUMENTATION_CLASS.search(page.classes[element] or ""):
        return True
    if tag in NOT_CONTENT:
        return False
    if end - start <= 2 and measures.is_code[start:end].any():
        return True
    if in_document and (tag in _TEXT_TAGS or (has_code and is_section_element(page, page.parents[element]))):
        return True
    inside = range(element, bisect_left(page.starts, end, element))
    if not all(
        page.tags[one] in _TEXT_TAGS and _TEXT_CLASS.fullmatch(page.classes[one] or "") for one in inside
    ):
        return False
    if has_code:
        return True
    linked, linked_away = measures.amounts[start:end, [LINKED, LINKED_AWAY]].sum(axis=0)
    # In a news story, a list of the site's own pages advertises them.
    is_promotion = measures.signs[DATED] and linked_away < _MIN_AWAY * linked
    is_buttons = linked > 0 and measures.size[start:end].mean() <= _MIN_LINK
    return tag in _LIST_TAGS and not is_promotion and not is_buttons
