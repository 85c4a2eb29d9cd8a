"""Find a page's headline, and tell which elements and lines of text belong with it.

A page shows many names and dates: those of comments, teasers and sidebars. Its own stand near its headline.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import islice

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ccrawl_dask.extract.metadata.declared import Declared

MAX_LINE = 160  # characters; a longer line is prose, not a byline
_MAX_HEADINGS = 30
_SURE_MATCH = 35  # characters; a site's name is shorter
_MAX_CANDIDATES = 15
_SCOPE_LEVELS = 6
_MAX_CLIMB = 40
_MAX_STEPS = 200  # nodes visited on each side of the headline
_LINES_AFTER, _LINES_BEFORE = 14, 3
_WORDS = re.compile(r"\w+")
_OTHER_CONTENT = re.compile(
    r"(?<!no-)(?<!has-)(?<!with-)(?:comment(?!ary)|kommentar|sidebar|related|recommend|popular|latest|recent"
    r"|today|current-?date|replies|signature|newsletter|breadcrumb|cookie|caption|credit|copyright|testimonial|(?<![a-z])(?:nav|menu|reviews?)\b)"
)
# WordPress repeats a post's tags and categories as classes, and those can be any word.
_TAXONOMY_CLASS = re.compile(r"(?<!\S)(?:tag|category)-\S+")
_LINKED_HEADING = ":is(h2,h3,h4,h5) a,a :is(h2,h3,h4,h5)"
_OTHER_TAGS = frozenset({"nav", "figcaption", "blockquote", "label", "select", "template"})
_INLINE = frozenset(
    {
        "a",
        "abbr",
        "b",
        "cite",
        "em",
        "font",
        "i",
        "label",
        "small",
        "span",
        "strong",
        "sup",
        "time",
        "u",
        "img",
    }
)
_NO_TEXT = frozenset(
    {"script", "style", "svg", "noscript", "nav", "figure", "figcaption", "select", "button"}
)


class Headline:
    """The surroundings of a page's headline. Each part is worked out only when it is first needed."""

    def __init__(self, tree: LexborHTMLParser, declared: Declared, title: str) -> None:
        self._tree, self._declared, self._title = tree, declared, title
        self._lines_read: list[str] = []

    @cached_property
    def node(self) -> LexborNode | None:
        """The heading that best matches the page's title, or else the first `<h1>` that is not a logo."""
        titles = " ".join([self._title[:300], *self._declared.contents("og:title")]).lower()
        words = set(_WORDS.findall(titles[:600]))
        top = self._declared.top_headings[:_MAX_HEADINGS]
        best, size = _best_match(top, words)
        if size < min(len(self._title) / 2, _SURE_MATCH) and self._tree.body is not None:
            lower, lower_size = _best_match(self._tree.body.css("h2,h3")[:_MAX_HEADINGS], words)
            if lower_size > size:
                return lower
        return best or next((node for node in top if node.text(strip=True) and not _is_logo(node)), None)

    @cached_property
    def _ancestors(self) -> dict[int, int]:
        """How many levels above the headline each of its ancestors is, by node identity."""
        levels: dict[int, int] = {}
        node = self.node or self._tree.body
        while node is not None:
            levels[node.mem_id] = len(levels)
            node = node.parent
        return levels

    def nearest(self, nodes: Iterable[LexborNode]) -> list[LexborNode]:
        """The nodes that are not in comments, teasers and the like, the nearest to the headline first."""
        ranked = []
        for number, node in zip(range(4 * _MAX_CANDIDATES), nodes, strict=False):
            if (distance := self._distance(node)) is not None:
                ranked.append((distance, number, node))
                if len(ranked) == _MAX_CANDIDATES:
                    break
        return [node for _, _, node in sorted(ranked)]

    def _distance(self, start: LexborNode) -> int | None:
        """The level of the closest ancestor shared with the headline. None for a node in other content."""
        node: LexborNode | None = start
        ancestors = self._ancestors
        for _ in range(_MAX_CLIMB):
            if node is None:
                break
            if node.mem_id in ancestors:
                return ancestors[node.mem_id]
            if _is_other_content(node) or (node.tag in ("article", "li") and _is_teaser(node)):
                break
            node = node.parent
        return None

    def search(self, selector: str) -> list[LexborNode]:
        """The elements that match, in the part of the page that holds the headline."""
        return self._scope.css(selector) if self._scope is not None else []

    @cached_property
    def _scope(self) -> LexborNode | None:
        """An ancestor of the headline: `<main>`, the parent of its `<article>`, or one a few levels up."""
        node = self.node
        if node is None:
            return self._tree.body
        for _ in range(_SCOPE_LEVELS):
            if (tag := node.tag) in ("main", "body") or node.parent is None:
                break
            node = node.parent
            if tag == "article":
                break
        return node

    def lines(self) -> Iterator[str]:
        """Yield the lines of text just after and just before the headline, the closest first."""
        yield from self._lines_read
        for line in self._lines_unread:
            self._lines_read.append(line)
            yield line

    @cached_property
    def _lines_unread(self) -> Iterator[str]:
        # A generator that held `self` would keep the whole tree in memory until the next garbage collection.
        return iter(()) if self.node is None else _lines_around(self.node)


def _lines_around(heading: LexborNode) -> Iterator[str]:
    # Some pages put the date or the byline into the heading, in smaller type.
    if (first := heading.first_child) is not None and first.next is not None:
        yield from map(text_of, heading.css("small,time,span[style]")[:2])
    after, before = _lines(heading, forward=True), _lines(heading, forward=False)
    for _ in range(_LINES_BEFORE):
        yield from islice(after, 2)
        yield from islice(before, 1)
    yield from islice(after, _LINES_AFTER - 2 * _LINES_BEFORE)


def lines_in(node: LexborNode) -> list[str]:
    """The first lines of text inside an element."""
    return list(islice(_lines(node, forward=True, inside=True), 3))


def text_of(node: LexborNode) -> str:
    """An element's text with single spaces."""
    return " ".join(node.text(separator=" ")[:2000].split())


def _best_match(headings: list[LexborNode], title_words: set[str]) -> tuple[LexborNode | None, int]:
    """The longest heading that is mostly made of the title's words, and the length of those words."""
    best, best_size = None, 0
    for heading in headings:
        words = _WORDS.findall(heading.text(separator=" ")[:600].lower())
        size = sum(len(word) + 1 for word in words if word in title_words)
        if size > best_size and size > 0.6 * (sum(map(len, words)) + len(words)) and not _is_logo(heading):
            best, best_size = heading, size
    return best, best_size


def _is_logo(heading: LexborNode) -> bool:
    attributes = heading.attributes
    name = f"{attributes.get('class')} {attributes.get('id')}".lower()
    return any(word in name for word in ("logo", "site-", "blog-title", "brand"))


def _is_other_content(node: LexborNode) -> bool:
    if node.tag in _OTHER_TAGS:
        return True
    if not (attributes := node.attributes):
        return False
    get = attributes.get
    name = f"{get('class') or ''} {get('id') or ''} {get('itemprop') or ''}"[:300].lower()
    if "teaser" in name and node.css_first(_LINKED_HEADING) is not None:
        return True
    return _is_other_name(name)


@lru_cache(maxsize=4096)
def _is_other_name(name: str) -> bool:
    return _OTHER_CONTENT.search(_TAXONOMY_CLASS.sub("", name)) is not None


def _is_teaser(node: LexborNode) -> bool:
    """An item with a linked heading of its own, in a list of such items."""
    sibling = node.next
    while sibling is not None and not sibling.is_element_node:
        sibling = sibling.next
    if sibling is None or sibling.tag != node.tag:
        sibling = node.prev
        while sibling is not None and not sibling.is_element_node:
            sibling = sibling.prev
    is_listed = sibling is not None and sibling.tag == node.tag
    return is_listed and node.css_first(_LINKED_HEADING) is not None


def _lines(start: LexborNode, forward: bool, inside: bool = False) -> Iterator[str]:
    """Yield the lines of text on one side of a node, the closest first, or else the lines inside it."""
    pieces: list[str] = []
    node, entering = start, inside
    for _ in range(_MAX_STEPS):
        tag = node.tag
        child = None
        if tag == "-text":
            if (text := node.text_content) and (pieces or not text.isspace()):
                pieces.append(text)
        elif tag != "-comment":
            is_end = inside and not entering and node.mem_id == start.mem_id
            if tag in _INLINE and not is_end:
                if pieces:
                    pieces.append(" ")
            elif pieces:
                if line := " ".join("".join(pieces if forward else reversed(pieces))[:2000].split()):
                    yield line
                pieces = []
            if is_end:
                return
            if entering and tag not in _NO_TEXT:
                child = node.first_child if forward else node.last_child
                if child is not None and tag not in _INLINE and node is not start and _is_other_content(node):
                    child = None
        if child is None and inside and node is start:
            return
        following = child or (node.next if forward else node.prev)
        entering = following is not None
        if (following := following or node.parent) is None or following.tag == "body":
            return
        node = following
