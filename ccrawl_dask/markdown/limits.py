"""What a page may cost, checked before a parser sees it.

HTML parsing is quadratic in the nesting depth, and a parser copies every unclosed formatting tag into each
later paragraph, so a few kilobytes can take minutes or gigabytes.
"""

from __future__ import annotations

import re
from collections import Counter

from ccrawl_dask.errors import UnreadableError

MAX_BYTES = 16 << 20  # Common Crawl cuts pages at 5 MiB
MAX_TAGS = 400_000  # the largest of 1,889 real pages has 20,000
MAX_DEPTH = 5_000  # browsers stop nesting at 512
MAX_REOPENED = 300_000  # copies of unclosed formatting tags, each some 400 bytes

_STRIDE = 1024
_NAME = re.compile(rb"<(/?[a-zA-Z][^\s<>/]{0,30})")
_TAG = re.compile(
    rb"<!--.*?(?:-->|\Z)|<(script|style|textarea)\b.*?(?:</\1|\Z)|<(/?)([a-z][^\s<>/]*+)([^<>]*+)", re.S
)
_VOID = frozenset(b"area base br col embed frame hr img input link meta param source track wbr".split())
_CELLS = frozenset((b"td", b"th"))
# Opening one of these ends the one before it.
_SIBLINGS = frozenset(b"a p li dd dt option tr td th".split())
_NEVER_DEEP = _VOID | _SIBLINGS
_FORMATTING = frozenset(b"b big code em font i nobr s small strike strong tt u".split())


def check_size(size: int) -> None:
    """Refuse a page of more than `MAX_BYTES`."""
    if size > MAX_BYTES:
        raise UnreadableError("too_large", f"the page has {size:,} bytes; the limit is {MAX_BYTES:,}")


def too_deep() -> UnreadableError:
    """The refusal of a page that nests past `MAX_DEPTH`."""
    return UnreadableError("too_complex", f"the page nests elements more than {MAX_DEPTH:,} deep")


def check_markup(html: bytes) -> None:
    """Refuse markup that would stall a parser or exhaust its memory."""
    if len(html) > MAX_TAGS and html.count(b"<") > MAX_TAGS:
        raise UnreadableError("too_complex", f"the page has more than {MAX_TAGS:,} tags")
    if _suspect(_NAME.findall(html)):
        _follow_nesting(html.lower())


def _suspect(names: list[bytes]) -> bool:
    """A quick count of unclosed tags, which clears nearly every real page."""
    unclosed: Counter[bytes] = Counter()
    for start in range(0, len(names), _STRIDE):
        for name, count in Counter(names[start : start + _STRIDE]).items():
            if name[0] == ord("/"):
                unclosed[name[1:].lower()] -= count
            else:
                unclosed[name.lower()] += count
        unclosed = Counter({name: n for name, n in unclosed.items() if n > 0 and name not in _NEVER_DEEP})
        formatting = sum(n for name, n in unclosed.items() if name in _FORMATTING)
        if unclosed.total() > MAX_DEPTH - _STRIDE or formatting * len(names) > MAX_REOPENED:
            return True
    return False


def _follow_nesting(html: bytes) -> None:
    """Follow the parser's stack closely enough to tell old, sloppy markup from the pathological."""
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
