"""Refusing pathological markup before a parser sees it.

HTML parsing is quadratic in the nesting depth, and a parser copies every unclosed formatting tag into each
later paragraph, so a few kilobytes can take minutes or gigabytes.
"""

from __future__ import annotations

import re
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.html.markup import close_empty_tags
from ccrawl_dask.extract.limits import MAX_DEPTH, MAX_REOPENED, MAX_TAGS, too_deep

_LETTERS = np.array([byte & 31 if bytes([byte]).isalpha() else 0 for byte in range(256)], np.int16)
_THREE_BYTES = np.arange(3)[:, None]
_TAG = re.compile(
    rb"<!--.*?(?:-->|\Z)|<(script|style|textarea)\b.*?(?:</\1|\Z)|<(/?)([a-z][^\s<>/]*+)([^<>]*+)", re.S
)
_VOID = frozenset(b"area base br col embed frame hr img input link meta param source track wbr".split())
_CELLS = frozenset((b"td", b"th"))
# Opening one of these ends the one before it.
_SIBLINGS = frozenset(b"a p li dd dt option tr td th".split())
_NEVER_DEEP = _VOID | _SIBLINGS
_FORMATTING = frozenset(b"b big code em font i nobr s small strike strong tt u".split())


def check_markup(html: bytes) -> None:
    """Refuse markup that would stall a parser or exhaust its memory."""
    data = np.frombuffer(html, np.uint8)
    places = (data == ord("<")).nonzero()[0]
    if len(places) > MAX_TAGS:
        raise UnreadableError("too_complex", f"the page has more than {MAX_TAGS:,} tags")
    if len(places) ** 2 > MAX_REOPENED and _may_exceed_limits(data, places):
        _follow_nesting(close_empty_tags(html).lower())


def _keys(data: NDArray[np.uint8], places: NDArray[np.intp]) -> NDArray[np.int16]:
    """A number for the first three letters of the name at each place; 0 where there is no name."""
    first, second, third = _LETTERS.take(data.take(places + _THREE_BYTES, mode="clip"))
    return (first << 10 | second << 5 | third * (second > 0)) * (first > 0)


@cache
def _table(names: frozenset[bytes]) -> NDArray[np.bool_]:
    table = np.zeros(1 << 15, bool)
    for name in names:
        table[_keys(np.frombuffer(name + b" ", np.uint8), np.zeros(1, np.intp))] = True
    return table


def _may_exceed_limits(data: NDArray[np.uint8], places: NDArray[np.intp]) -> bool:
    """A quick, rough count of open tags. Nearly every real page needs no closer look."""
    closing = data.take(places + 1, mode="clip") == ord("/")
    keys = _keys(data, places + 1 + closing)
    tallies = [(_table(_FORMATTING).take(keys), MAX_REOPENED // len(places))]
    if len(places) >= MAX_DEPTH:
        tallies.append((~_table(_NEVER_DEEP).take(keys) & (keys > 0), MAX_DEPTH))
    for is_counted, limit in tallies:
        if np.count_nonzero(is_counted & ~closing) < limit:
            continue
        counted = np.where(closing[is_counted], -1, 1)
        # Counted twice: in order, for tags that close late; by name, for stray end tags that close nothing.
        running = np.append(0, counted).cumsum()
        at_once = (running - np.minimum.accumulate(running)).max()
        if max(at_once, np.maximum(np.bincount(keys[is_counted] >> 5, counted), 0).sum()) >= limit:
            return True
    return False


def _follow_nesting(html: bytes) -> None:
    """Follow the parser's stack closely enough to tell old, sloppy markup from pathological markup."""
    stack: list[bytes] = []
    places: dict[bytes, list[int]] = {}
    formatting: list[list[tuple[bytes, bytes]]] = [[]]  # a table cell starts a list of its own
    reopened = 0
    for _, closing, name, attributes in _TAG.findall(html):
        if not name or name in _VOID:
            continue
        active = formatting[-1]
        if name in _FORMATTING:
            _note_formatting(active, name, attributes, bool(closing))
        found = places.setdefault(name, [])
        fences = places.get(b"ul" if name == b"li" else b"table")
        if found and (closing or (name in _SIBLINGS and not (fences and fences[-1] > found[-1]))):
            place = found[-1]
            while len(stack) > place:
                places[ended := stack.pop()].pop()
                if ended in _CELLS:
                    formatting.pop()
            if name not in _FORMATTING:
                still_open = sum(len(places.get(tag, ())) for tag in _FORMATTING) if active else 0
                reopened += max(0, len(formatting[-1]) - still_open)
        if not closing and not (attributes.endswith(b"/") and places.get(b"svg")):
            found.append(len(stack))
            stack.append(name)
            if name in _CELLS:
                formatting.append([])
        if len(stack) > MAX_DEPTH or len(active) > MAX_DEPTH:
            raise too_deep()
        if reopened > MAX_REOPENED:
            raise UnreadableError(
                "too_complex", f"unclosed formatting tags would be reopened over {MAX_REOPENED:,} times"
            )


def _note_formatting(
    active: list[tuple[bytes, bytes]], name: bytes, attributes: bytes, closing: bool
) -> None:
    if not closing:
        if active.count((name, attributes)) < 3:  # the standard keeps three of a kind
            active.append((name, attributes))
        return
    for place in range(len(active) - 1, -1, -1):
        if active[place][0] == name:
            del active[place]
            return
