"""What each block is made of. Nothing here knows a word, a language, letter case or spaces."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass
from functools import cache
from itertools import chain, repeat

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.extract.html.page import Page
from ccrawl_dask.extract.html.traits import BOLD, BREAK, CODE, ITALIC, LINK_SHIFT

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

_SPACE, _LETTER, _WIDE, _DIGIT, _STOP, _COMMA, _COLON, _ELLIPSIS, _QUOTE, _SIGN, _MONEY, _COPYRIGHT = range(
    12
)
_CLASSES = 12
# A Chinese, Japanese or Korean character says as much as two or three letters.
_SIZES = np.array([0, 1, 2.5] + [1] * 9, np.float32)
_WIDE_RANGES = ((0x3040, 0x30FF), (0x3400, 0x9FFF), (0xAC00, 0xD7A3), (0xF900, 0xFAFF))
_SIGN_RANGES = ((0x21, 0xBF), (0x2000, 0x2BFF), (0x3000, 0x303F), (0xFF00, 0xFF65))
_PUNCTUATION = {
    _SPACE: " \t\n\r\x0b\x0c\xa0\xad\u2002\u2003\u2009\u200b\u200e\u200f\u202f\u3000\ufeff",
    _STOP: ".!?。！？．؟۔।॥։።။។",
    _COMMA: ",;，、；،؛၊",
    _COLON: ":：",
    _ELLIPSIS: "…»›→>",
    _QUOTE: "\"'“”„‘’()（）「」『』《》",
    _MONEY: "$€£¥￥₫₹₽₩฿₺",
    _COPYRIGHT: "©|｜·•@",
}
_LONG = 70  # about a sentence
# Columns of `Measures.counts`. A titled block repeats the page's title, a described one its description.
TITLED, DESCRIBED, SUBHEADING, TOP_HEADING, ALL_LINKED = range(4, 9)


@dataclass(frozen=True)
class Measures:
    """One row a block."""

    size: Floats  # in letters, without white space
    prose: Floats  # the size of unlinked text, discounted in short blocks
    parts: Floats  # amounts that make sense as shares of `size`
    counts: Floats  # amounts that make sense per block
    is_item: NDArray[np.bool_]


@cache
def _character_classes() -> NDArray[np.uint8]:
    classes = np.full(0x10000, _LETTER, np.uint8)
    for first, last in _WIDE_RANGES:
        classes[first : last + 1] = _WIDE
    for first, last in _SIGN_RANGES:
        classes[[c for c in range(first, last + 1) if unicodedata.category(chr(c))[0] != "L"]] = _SIGN
    classes[0xE000:0xF900] = classes[0xFFFF] = _SIGN  # icon fonts; and emoji, which are clipped to here
    for zero in (0x30, 0x660, 0x6F0, 0x966, 0x9E6, 0xE50, 0xFF10):
        classes[zero : zero + 10] = _DIGIT
    for kind, characters in _PUNCTUATION.items():
        classes[list(map(ord, characters))] = kind
    return classes


def _classes_of(text: str) -> NDArray[np.uint8]:
    return _character_classes().take(np.frombuffer(text.encode("utf-32-le"), np.uint32), mode="clip")


def measure(page: Page, title: str, description: str) -> Measures:
    """Measure every block of a page that has at least one."""
    count = len(page.blocks)
    elements, firsts, _ = np.fromiter(chain.from_iterable(page.blocks), np.intp).reshape(-1, 3).T
    runs = len(page.texts)
    slots = np.repeat(np.arange(0, runs * _CLASSES, _CLASSES), np.fromiter(map(len, page.texts), np.intp))
    slots += _classes_of("".join(page.texts))
    classes = np.bincount(slots, minlength=runs * _CLASSES).reshape(runs, _CLASSES).astype(np.float32)
    sizes = (classes * _SIZES).sum(axis=1)

    styles = np.array(page.styles)
    links = styles >> LINK_SHIFT
    leads = np.array([0, *map(_link_kind, page.links)])[links]
    styled = (leads > 0, leads == 2, leads == 3, styles & BOLD > 0, styles & ITALIC > 0, styles & CODE > 0)
    new_link = links > 0
    new_link[1:] &= links[1:] != links[:-1]
    by_run = np.concatenate(
        [[sizes, new_link, styles & BREAK > 0], np.array(styled) * sizes, classes.T[_DIGIT:]],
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
    title = title[:500].strip()
    titled = np.fromiter(map(title.__contains__, texts), bool) & (size > 0.2 * len(title))
    lead = description.strip()[:40]
    described = np.array([lead in text for text in texts]) if len(lead) > 15 else np.zeros(count, bool)
    ending = _classes_of("".join([text[-1] for text in texts]))
    ending[[block for block, text in enumerate(texts) if text[-2:] in ("..", "…]", ".]")]] = _ELLIPSIS
    tags = np.fromiter(map(_TAG_KINDS.get, page.tags, repeat(0)), np.intp)[elements]

    whole = (
        again,
        repeated,
        unlinked > _LONG,
        unlinked > 3 * _LONG,
        tags == 1,
        tags == 2,
        tags == 3,
        tags == 4,
    )
    counts = (
        *(link_count, breaks, _per_block(page.media, count), _per_block(page.controls, count)),
        *(titled, described, tags == 3, tags == 5, unlinked < 1, size < 20, amounts[-1] > 0, amounts[-2] > 0),
        *(ending == kind for kind in (_STOP, _COLON, _ELLIPSIS, _DIGIT, _QUOTE)),
        _per_block(page.passed, count),
    )
    return Measures(
        size=size,
        prose=unlinked * np.minimum(unlinked / (2 * _LONG), 1) * ~again + 0.01,
        parts=np.concatenate([amounts, np.array(whole) * size], dtype=np.float32).T,
        counts=np.array(counts, np.float32).T,
        is_item=tags == 2,
    )


_TAG_KINDS = {"p": 1, "li": 2, **dict.fromkeys(("h2", "h3", "h4", "h5", "h6"), 3), "td": 4, "th": 4, "h1": 5}


def _link_kind(href: str) -> int:
    return 2 if href.startswith(("#", "javascript")) else 3 if "?" in href else 1


def _per_block(blocks: list[int], count: int) -> Indices:
    return np.minimum(np.bincount(np.array(blocks, np.intp), minlength=count)[:count], 5)
