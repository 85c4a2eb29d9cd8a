"""Finding a benchmark's items in documents.

Texts are compared by their letters and digits alone, so spacing and punctuation cannot hide an item. A window is a
run of a few words' letters. An item has one at the start of each word and one at its end. A document has one at
every letter, and contains an item if it has all of it, or windows that cover most of what is the item's own. A stock
phrase, which several items of one benchmark share, is not their own, unless they are only variants of one item.
"""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.text.markup import LINK
from ccrawl_dask.text.words import Hashes, Letters, letters_in_groups

Numbers = NDArray[np.integer[Any]]

# Lengths are in letters, of which an English word has about 4.4.
_WINDOW = 28
# A shorter item is too short to identify a page.
SHORTEST_ITEM = 40
# A document that has only a part of an item must have this share of its own letters, and this many.
_LEAST_SHARE, _LEAST_LETTERS = 0.6, 55
# A window that this many items have is a stock phrase.
_STOCK_ITEMS = 3
# An item that has nothing but stock phrases must be this long. From this length, copies of an item count once.
_SHORTEST_STOCK_ITEM = 80
# Up to this many items with that many letters in common, and little else, are one item in several prompts.
_MOST_VARIANTS = 6
# A long document is searched in pieces that overlap, which bounds the memory.
_PIECE, _OVERLAP = 500_000, 100_000

# Markup that has letters or digits of its own, and so would break a run of letters.
_MARKUP = re.compile(
    r"(?=[!\[<&\\\n])(?:"  # passes over other characters quickly
    rf"{LINK}|(?P<entity>&#?\w{{1,30}};)|\\u(?P<code_point>[0-9a-fA-F]{{4}})"
    r"|</?(?:[abipsu]|br|su[bp]|em|strong|code|span|div|li|t[dhr]|ins|del|mark)(?: [\w-]+=\"[^\"<>]*+\")*+ ?/?>"
    r"|\\(?:[dt]?frac|text(?:bf|it)?|math(?:rm|bf)|left|right|times|cdot|div)(?![a-z])|\\n"
    r"|\n[ >]*+\d{1,3}[.)] )"
)


class Windows(NamedTuple):
    """Windows of items, with the item of each and its place there."""

    hashes: Hashes
    items: Numbers
    offsets: Numbers

    def take(self, rows: NDArray[Any]) -> Windows:
        return Windows(*(column[rows] for column in self))


class Match(NamedTuple):
    item: int
    is_whole: bool


@dataclass(frozen=True)
class ItemIndex:
    """Items are known by their numbers, from 0."""

    # Sorted by hash: the items' own windows, and one window of each item that can be found only as a whole.
    windows: Windows
    # A bit for each of many ranges of hashes, set if a window falls into it. It spares most searches.
    bits: NDArray[np.uint8]
    # For each item: its letters, the hash of them all, how many of them show a part of it, and the place of the
    # window from which it is compared as a whole.
    lengths: Numbers
    whole_hashes: Hashes
    letters_needed: Numbers
    anchors: Numbers
    is_too_short: NDArray[np.bool_]

    @classmethod
    def of(cls, items: Iterable[str], firsts: Sequence[int] = ()) -> ItemIndex:
        """`firsts` has the number of each benchmark's first item."""
        windows, lengths, whole_hashes = _windows_of(items)
        is_copy = np.ones(len(lengths), bool)
        is_copy[np.unique(whole_hashes, return_index=True)[1]] = False
        windows = windows.take(~(is_copy & (lengths >= _SHORTEST_STOCK_ITEM))[windows.items])
        windows, sharing = _distinct_and_shared(windows, firsts)
        is_own = _is_clear_of(sharing >= _STOCK_ITEMS, windows)
        is_own |= _is_in_variants(
            windows, sharing, _letters_of(windows, is_own, len(lengths)) >= _LEAST_LETTERS
        )
        own_letters = _letters_of(windows, is_own, len(lengths))
        # An item's anchor is its rarest window, so that few items are compared at any one place of a document.
        rarest = np.lexsort((sharing, windows.items))
        rarest = rarest[np.diff(windows.items[rarest], prepend=-1) > 0]
        is_stock = (sharing[rarest] >= _STOCK_ITEMS) & (lengths[windows.items[rarest]] < _SHORTEST_STOCK_ITEM)
        is_too_short = lengths < SHORTEST_ITEM
        is_too_short[windows.items[rarest[is_stock]]] = True
        anchors = np.full(len(lengths), -1)
        anchors[windows.items[rarest]] = windows.offsets[rarest]
        is_own[rarest] = True
        windows = windows.take(is_own & ~is_too_short[windows.items])
        windows = windows.take(np.argsort(windows.hashes, kind="stable"))
        bits = np.zeros(1 << max(10, (4 * len(windows.hashes)).bit_length()), np.uint8)
        np.bitwise_or.at(bits, *_bit_of(windows.hashes, bits))
        needed = np.maximum(np.ceil(_LEAST_SHARE * own_letters), _LEAST_LETTERS).astype(np.int64)
        needed[own_letters < _LEAST_LETTERS] = np.iinfo(np.int64).max
        return cls(windows, bits, lengths, whole_hashes, needed, anchors, is_too_short)

    def find(self, documents: Sequence[str]) -> list[Match | None]:
        """For each document, the first item that it has whole, or else the first of which it has most."""
        pieces = [
            (number, start)
            for number, text in enumerate(documents)
            for start in range(0, max(1, len(text) - _OVERLAP), _PIECE - _OVERLAP)
        ]
        texts = (_without_markup(documents[number][start : start + _PIECE]) for number, start in pieces)
        found: list[Match | None] = [None] * len(documents)
        matches = [
            (not is_whole, item, pieces[first + text][0])
            for first, letters in letters_in_groups(texts)
            for text, item, is_whole in self._matches(letters)
        ]
        for is_part, item, number in sorted(matches, reverse=True):
            found[number] = Match(item, not is_part)
        return found

    def _matches(self, letters: Letters) -> set[tuple[int, int, bool]]:
        """Each text that contains an item, the item, and whether it is whole."""
        places, windows = self._windows_in(letters)
        texts = np.searchsorted(letters.bounds, places, "right") - 1
        is_inside = places + _WINDOW <= letters.bounds[texts + 1]
        texts, places, (_, items, offsets) = texts[is_inside], places[is_inside], windows.take(is_inside)
        starts = places - offsets
        ends = starts + self.lengths[items]
        is_whole = offsets == self.anchors[items]
        is_whole &= (starts >= letters.bounds[texts]) & (ends <= letters.bounds[texts + 1])
        is_whole[is_whole] = (
            letters.hashes(starts[is_whole], ends[is_whole]) == self.whole_hashes[items[is_whole]]
        )
        found = {(int(texts[one]), int(items[one]), True) for one in np.flatnonzero(is_whole)}
        # Windows count together only if they stand near each other, and not if they are spread over a long page.
        order = np.lexsort((places, items, texts))
        texts, places, items, offsets = texts[order], places[order], items[order], offsets[order]
        is_first = (np.diff(texts, prepend=-1) != 0) | (np.diff(items, prepend=-1) != 0)
        is_first |= np.diff(places, prepend=0) > self.lengths[items]
        groups = np.cumsum(is_first) - 1
        covered = np.bincount(groups, _new_letters(groups, offsets[np.lexsort((offsets, groups))]))
        enough = np.flatnonzero(is_first)[covered >= self.letters_needed[items[is_first]]]
        return found | {(int(texts[one]), int(items[one]), False) for one in enough}

    def _windows_in(self, letters: Letters) -> tuple[Numbers, Windows]:
        """The items' windows that are among these letters, and the place of each."""
        hashes = letters.hashes(slice(None, -_WINDOW), slice(_WINDOW, None))
        byte, bit = _bit_of(hashes, self.bits)
        places = np.flatnonzero(self.bits[byte] & bit)
        firsts, ends = (
            np.searchsorted(self.windows.hashes, hashes[places], side) for side in ("left", "right")
        )
        counts = ends - firsts
        rows = np.arange(counts.sum()) + np.repeat(ends - np.cumsum(counts), counts)
        return np.repeat(places, counts), self.windows.take(rows)


def _without_markup(text: str) -> str:
    return _MARKUP.sub(_replacement, text)


def _replacement(match: re.Match[str]) -> str:
    if match["label"]:
        return f" {_without_markup(match['label'])} "
    if match["entity"]:
        return html.unescape(match["entity"])
    if match["code_point"]:
        return chr(int(match["code_point"], 16))
    return f" {match['address'] or ''} "


def _windows_of(items: Iterable[str]) -> tuple[Windows, Numbers, Hashes]:
    """The windows in the order of the items. Also each item's length, and the hash of all of it."""
    found = []
    for first, letters in letters_in_groups(map(_without_markup, items)):
        starts, ends = letters.bounds[:-1], letters.bounds[1:]
        has_window = letters.begins_word.copy()
        has_window[ends[ends - starts >= _WINDOW] - _WINDOW] = True
        places = np.flatnonzero(has_window)
        places = places[places + _WINDOW <= ends[np.searchsorted(ends, places, "right")]]
        numbers = np.searchsorted(ends, places, "right")
        windows = Windows(
            letters.hashes(places, places + _WINDOW),
            (first + numbers).astype(np.int32),
            (places - starts[numbers]).astype(np.int32),
        )
        found.append((*windows, ends - starts, letters.hashes(starts, ends)))
    *columns, lengths, whole_hashes = map(np.concatenate, zip(*found, strict=True))
    return Windows(*columns), lengths, whole_hashes


def _distinct_and_shared(windows: Windows, firsts: Sequence[int]) -> tuple[Windows, Numbers]:
    """The windows without those that an item repeats, and for each, how many items of its benchmark have it."""
    order = np.argsort(windows.hashes, kind="stable")
    hashes, items = windows.hashes[order], windows.items[order]
    is_first, is_other_item = np.ones(len(order), bool), np.ones(len(order), bool)
    is_first[1:], is_other_item[1:] = hashes[1:] != hashes[:-1], items[1:] != items[:-1]
    if len(firsts) > 1:
        benchmarks = np.searchsorted(firsts, np.arange(items.max(initial=0) + 1), "right").astype(np.int32)[
            items
        ]
        is_first[1:] |= benchmarks[1:] != benchmarks[:-1]
    groups = np.cumsum(is_first, dtype=np.int32) - 1
    is_distinct, sharing = is_first | is_other_item, np.zeros(len(order), np.int32)
    sharing[order] = np.bincount(groups[is_distinct]).astype(np.int32)[groups] * is_distinct
    return windows.take(sharing > 0), sharing[sharing > 0]


def _letters_of(windows: Windows, chosen: NDArray[np.bool_], item_count: int) -> NDArray[Any]:
    """How many of each item's letters the chosen windows cover."""
    items = windows.items[chosen]
    return np.bincount(items, _new_letters(items, windows.offsets[chosen]), item_count)


def _is_in_variants(windows: Windows, sharing: Numbers, has_own_text: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which shared windows are the text of their items. A stock phrase mostly stands beside an item's own text."""
    is_common = (
        (sharing >= _STOCK_ITEMS)
        & (sharing <= _MOST_VARIANTS)
        & _is_clear_of(sharing > _MOST_VARIANTS, windows)
    )
    groups = np.unique(windows.hashes[is_common], return_inverse=True)[1]
    is_phrase = 2 * np.bincount(groups, has_own_text[windows.items[is_common]]) >= np.bincount(groups)
    is_common[is_common] = ~is_phrase[groups]
    is_long = _letters_of(windows, is_common, len(has_own_text)) >= _SHORTEST_STOCK_ITEM
    return np.asarray(is_common & is_long[windows.items])


def _is_clear_of(is_stock: NDArray[np.bool_], windows: Windows) -> NDArray[np.bool_]:
    """Which windows overlap none of the stock ones."""
    places = (windows.items.astype(np.int64) << 32) + windows.offsets
    stock = np.append(places[is_stock], np.iinfo(np.int64).max)
    return np.asarray(stock[np.searchsorted(stock, places - _WINDOW, "right")] >= places + _WINDOW)


def _new_letters(groups: Numbers, offsets: Numbers) -> Numbers:
    """How many letters each window covers that the earlier ones of its group do not. Both must be sorted."""
    steps = np.minimum(np.diff(offsets, prepend=0), _WINDOW)
    return np.where(np.diff(groups, prepend=-1) != 0, _WINDOW, steps)


def _bit_of(hashes: Hashes, bits: NDArray[np.uint8]) -> tuple[Numbers, NDArray[np.uint8]]:
    """The byte of `bits` that stands for each hash, and a mask of the bit in it."""
    byte = ((hashes >> np.uint64(3)) & np.uint64(len(bits) - 1)).view(np.int64)
    return byte, np.uint8(1) << (hashes.astype(np.uint8) & np.uint8(7))
