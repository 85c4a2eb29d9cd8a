"""Measuring what each block is made of, in ways that need no knowledge of the page's language."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, compress, repeat
from operator import contains, itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.html.traits import BOLD, BREAK, CODE, INHERITED, ITALIC, LINK_SHIFT
from ccrawl_dask.extract.model.characters import (
    CLASSES,
    COLON,
    DIGIT,
    ELLIPSIS,
    QUOTE,
    STOP,
    classes_of,
)
from ccrawl_dask.extract.model.head import Head

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

# The size of each class of character. A CJK character says as much as two or three letters.
_SIZES = np.array([0, 1, 2.5] + [1] * 9, np.float32)
_PARAGRAPH, _ITEM, _SUBHEADING, _CELL, _TOP_HEADING, _PRE, _BUTTON = range(1, 8)
_TAG_KINDS = {
    "p": _PARAGRAPH,
    "li": _ITEM,
    "td": _CELL,
    "th": _CELL,
    "h1": _TOP_HEADING,
    "pre": _PRE,
    "button": _BUTTON,
    **dict.fromkeys(("h2", "h3", "h4", "h5", "h6"), _SUBHEADING),
}
# Where a link leads.
_ELSEWHERE, _SAME_PAGE, _QUERY, _OTHER_SITE, _STORY = range(1, 6)
# Five digits, or four words joined by hyphens. A search is quicker if the pattern starts with one set.
_STORY_URL = re.compile(r"[\d-](?:(?<=-)[^/-]++-[^/-]++-|(?<!-)\d\d\d\d)")
_TIME_OR_DATE = re.compile(r"\d(?::\d\d|[./-]\d\d?[./-]\d)")
_LONG = 70  # about a sentence
# Columns of `Measures.counts`. A titled block repeats the page's title, a described one its description.
TITLED, DESCRIBED, SUBHEADING, TOP_HEADING, ALL_LINKED = range(4, 9)
MEDIA = 2
# Columns of `Measures.amounts`: the text in links, and in those to other sites.
LINKED, LINKED_AWAY = 0, 3

_CUT_SHORT = ("..", "…]", ".]")

# A call to numpy costs more than its work on a page's few hundred items, so tables answer several questions
# at once. Each has a row for a question, and a column for each value that the questions are asked of.
_LEADS, _STYLES = np.divmod(np.arange((_STORY + 1) * BREAK), BREAK)
_RUN_TABLE = np.array(
    [
        _LEADS > 0,
        *(lead == _LEADS for lead in (_SAME_PAGE, _QUERY, _OTHER_SITE, _STORY)),
        *(_STYLES & style > 0 for style in (BOLD, ITALIC, CODE)),
    ],
    np.float32,
)
_TAG_TABLE = np.arange(_BUTTON + 1) == np.arange(_PARAGRAPH, _BUTTON + 1)[:, None]
_ENDING_TABLE = np.arange(CLASSES) == np.array([STOP, COLON, ELLIPSIS, DIGIT, QUOTE])[:, None]


@dataclass(frozen=True)
class Measures:
    """Arrays with one row for each block."""

    size: Floats  # in letters, without white space
    prose: Floats  # the size of unlinked text, discounted in short blocks
    amounts: Floats  # these make sense as shares of `size`
    counts: Floats  # these make sense per block
    is_item: NDArray[np.bool_]
    texts: list[str]
    is_code: NDArray[np.bool_]
    is_control: NDArray[np.bool_]
    signs: list[bool]  # of the whole page's type


def indices(values: list[int]) -> Indices:
    """The list as an array. This is quicker than `np.array`, which first looks at each value's type."""
    return np.fromiter(values, np.intp, len(values))


def stacked(*rows: NDArray[Any]) -> Floats:
    """One table from rows and tables of the same width."""
    return np.concatenate(rows, axis=None, dtype=np.float32).reshape(-1, rows[0].shape[-1])


def measure(page: Page, head: Head) -> Measures:
    """Measure every block of a page that has at least one."""
    count = len(page.blocks)
    blocks = np.fromiter(chain.from_iterable(page.blocks), np.intp, 3 * count)
    elements, firsts, lasts = blocks[::3], blocks[1::3], blocks[2::3]
    styles = indices(page.styles)
    links = styles >> LINK_SHIFT
    is_linked = links > 0
    sums = np.add.reduceat(_measure_runs(page, styles, links), firsts, axis=1)
    size, amounts = np.maximum(sums[0], 0.5), sums[3:]
    unlinked = np.maximum(size - amounts[0], 0)

    runs = page.texts
    texts = [
        (runs[first] if last - first == 1 else "".join(runs[first:last])).strip()
        for _, first, last in page.blocks
    ]
    earliest: dict[str, int] = {}
    original = np.fromiter(map(earliest.setdefault, texts, range(count)), np.intp, count)
    again = original != np.arange(count)
    repeated = np.bincount(original)[original] > 1
    title = head.title[:500].strip()
    titled = _holding(repeat(title), texts) & (size > 0.2 * len(title))
    lead = head.description.strip()[:40]
    described = _holding(texts, repeat(lead)) if len(lead) > 15 else np.zeros(count, bool)
    ending = classes_of("".join(["…" if text[-2:] in _CUT_SHORT else text[-1:] or " " for text in texts]))
    tags = _TAG_TABLE.take([_TAG_KINDS.get(page.tags[element], 0) for element in elements.tolist()], axis=1)
    _, is_item, is_subheading, _, is_top_heading, is_code, is_control = tags
    dated = amounts[len(_RUN_TABLE)] >= 3  # so far, the blocks with enough digits
    dated[dated] = [bool(_TIME_OR_DATE.search(text, 0, 60)) for text in compress(texts, dated.tolist())]

    whole = stacked(again, repeated, unlinked > _LONG, unlinked > 3 * _LONG, tags[:_CELL])
    media, controls, passed = _per_block(count, page.media, page.controls, page.passed)
    counts = stacked(
        *(sums[1:3], media, controls),
        *(titled, described, is_subheading, is_top_heading, unlinked < 1),
        *(size < 20, amounts[:-3:-1] > 0, _ENDING_TABLE.take(ending, axis=1)),
        *(passed, is_linked[firsts], is_linked[lasts - 1], dated),
    )
    return Measures(
        size=size,
        prose=unlinked * np.minimum(unlinked / (2 * _LONG), 1) * ~again + 0.01,
        amounts=stacked(amounts, whole * size).T,
        counts=counts.T,
        is_item=is_item,
        texts=texts,
        is_code=is_code,
        is_control=is_control,
        signs=head.signs(),
    )


def _measure_runs(page: Page, styles: Indices, links: Indices) -> Floats:
    """Rows for a run's size, whether it starts a link or a line, its size in each style, and its signs."""
    runs = len(page.texts)
    slots = np.arange(0, runs * CLASSES, CLASSES).repeat(np.fromiter(map(len, page.texts), np.intp, runs))
    slots += classes_of("".join(page.texts))
    classes = np.bincount(slots, minlength=runs * CLASSES).reshape(runs, CLASSES).astype(np.float32)
    sizes = np.add.reduce(classes * _SIZES, axis=1)
    leads = indices([0, *_link_kinds(page.links)])[links]
    styled = _RUN_TABLE.take(leads * BREAK + (styles & INHERITED), axis=1) * sizes
    # Runs between blocks are images and rules, whose links do not count.
    new_link = links * sizes > 0
    new_link[1:] &= links[1:] != links[:-1]
    return stacked(sizes, new_link, styles & BREAK > 0, styled, classes.T[DIGIT:])


def _holding(texts: Iterable[str], pieces: Iterable[str]) -> NDArray[np.bool_]:
    return np.frombuffer(bytes(map(contains, texts, pieces)), bool)


def _link_kinds(hrefs: list[str]) -> list[int]:
    hosts = [
        href.split("/", 3)[2] if href.startswith(("http://", "https://", "//")) else "" for href in hrefs
    ]
    counts = Counter(hosts)
    relative = counts.pop("", 0)
    # The page's own host is the one that it links to most, unless it mostly uses relative links.
    own, most = max(counts.items(), key=itemgetter(1), default=("", 0))
    inside = ("", own) if most * 3 >= relative else ("",)
    return [
        _kind_inside_site(href) if host in inside else _OTHER_SITE
        for href, host in zip(hrefs, hosts, strict=True)
    ]


def _kind_inside_site(href: str) -> int:
    if href.startswith(("#", "javascript")):
        return _SAME_PAGE
    if _STORY_URL.search(href):
        return _STORY
    return _QUERY if "?" in href else _ELSEWHERE


def _per_block(count: int, *lists: list[int]) -> Indices:
    """For each list of blocks, a row that says how often it has each block."""
    places = [row * (count + 1) + block for row, blocks in enumerate(lists) for block in blocks]
    found = np.bincount(indices(places), minlength=len(lists) * (count + 1))
    return np.minimum(found, 5).reshape(len(lists), -1)[:, :count]
