"""Measuring what each block is made of, in ways that need no knowledge of the page's language."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from itertools import chain, compress, repeat

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.extract.html.page import Page
from ccrawl_dask.extract.html.traits import BOLD, BREAK, CODE, ITALIC, LINK_SHIFT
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
_STORY_URL = re.compile(r"\d\d\d\d\d|-[^/-]++-[^/-]++-")
_TIME_OR_DATE = re.compile(r"\d(?::\d\d|[./-]\d\d?[./-]\d)")
_LONG = 70  # about a sentence
# Columns of `Measures.counts`. A titled block repeats the page's title, a described one its description.
TITLED, DESCRIBED, SUBHEADING, TOP_HEADING, ALL_LINKED = range(4, 9)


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


def measure(page: Page, head: Head) -> Measures:
    """Measure every block of a page that has at least one."""
    count = len(page.blocks)
    elements, firsts, lasts = np.fromiter(chain.from_iterable(page.blocks), np.intp).reshape(-1, 3).T
    runs = len(page.texts)
    slots = np.repeat(np.arange(0, runs * CLASSES, CLASSES), np.fromiter(map(len, page.texts), np.intp))
    slots += classes_of("".join(page.texts))
    classes = np.bincount(slots, minlength=runs * CLASSES).reshape(runs, CLASSES).astype(np.float32)
    sizes = (classes * _SIZES).sum(axis=1)

    styles = np.array(page.styles)
    links = styles >> LINK_SHIFT
    leads = np.array([0, *_link_kinds(page.links)])[links]
    styled = (
        leads > 0,
        leads == _SAME_PAGE,
        leads == _QUERY,
        leads == _OTHER_SITE,
        leads == _STORY,
        styles & BOLD > 0,
        styles & ITALIC > 0,
        styles & CODE > 0,
    )
    new_link = links > 0
    new_link[1:] &= links[1:] != links[:-1]
    by_run = np.concatenate(
        [[sizes, new_link, styles & BREAK > 0], np.array(styled) * sizes, classes.T[DIGIT:]],
        dtype=np.float32,
    )
    # Runs between blocks are images and rules, which add nothing but their links.
    by_run[1] *= sizes > 0
    size, link_count, breaks, *amounts = np.add.reduceat(by_run, firsts, axis=1)
    size = np.maximum(size, 0.5)
    unlinked = np.maximum(size - amounts[0], 0)

    texts = [
        (page.texts[first] if last - first == 1 else "".join(page.texts[first:last])).strip()
        for _, first, last in page.blocks
    ]
    earliest: dict[str, int] = {}
    original = np.array([earliest.setdefault(text, block) for block, text in enumerate(texts)])
    again = original != np.arange(count)
    repeated = np.bincount(original)[original] > 1
    title = head.title[:500].strip()
    titled = np.fromiter(map(title.__contains__, texts), bool) & (size > 0.2 * len(title))
    lead = head.description.strip()[:40]
    described = np.array([lead in text for text in texts]) if len(lead) > 15 else np.zeros(count, bool)
    ending = classes_of("".join([text[-1:] or " " for text in texts]))
    ending[[block for block, text in enumerate(texts) if text[-2:] in ("..", "…]", ".]")]] = ELLIPSIS
    tags = np.fromiter(map(_TAG_KINDS.get, page.tags, repeat(0)), np.intp)[elements]
    dated = amounts[len(styled)] >= 3  # so far, the blocks with enough digits
    dated[dated] = [bool(_TIME_OR_DATE.search(text, 0, 60)) for text in compress(texts, dated.tolist())]

    whole = (
        again,
        repeated,
        unlinked > _LONG,
        unlinked > 3 * _LONG,
        tags == _PARAGRAPH,
        tags == _ITEM,
        tags == _SUBHEADING,
        tags == _CELL,
    )
    counts = (
        *(link_count, breaks, _per_block(page.media, count), _per_block(page.controls, count)),
        *(titled, described, tags == _SUBHEADING, tags == _TOP_HEADING, unlinked < 1),
        *(size < 20, amounts[-1] > 0, amounts[-2] > 0),
        *(ending == kind for kind in (STOP, COLON, ELLIPSIS, DIGIT, QUOTE)),
        _per_block(page.passed, count),
        links[firsts] > 0,
        links[lasts - 1] > 0,
        dated,
    )
    return Measures(
        size=size,
        prose=unlinked * np.minimum(unlinked / (2 * _LONG), 1) * ~again + 0.01,
        amounts=np.concatenate([amounts, np.array(whole) * size], dtype=np.float32).T,
        counts=np.array(counts, np.float32).T,
        is_item=tags == _ITEM,
        texts=texts,
        is_code=tags == _PRE,
        is_control=tags == _BUTTON,
        signs=head.signs(),
    )


def _link_kinds(hrefs: list[str]) -> list[int]:
    hosts = [
        href.split("/", 3)[2] if href.startswith(("http://", "https://", "//")) else "" for href in hrefs
    ]
    counts = Counter(hosts)
    relative = counts.pop("", 0)
    # The page's own host is the one that it links to most, unless it mostly uses relative links.
    own, most = counts.most_common(1)[0] if counts else ("", 0)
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


def _per_block(blocks: list[int], count: int) -> Indices:
    return np.minimum(np.bincount(np.array(blocks, np.intp), minlength=count)[:count], 5)
