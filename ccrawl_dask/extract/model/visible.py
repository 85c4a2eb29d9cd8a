"""Reading a page for `main`: hidden scraps, menus and dialogs are passed over, and the markup is noted.

Menus hold four in ten of the web's blocks, so not reading them is the largest saving there is.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ccrawl_dask.extract.html.page import Page, read_page

_UNSEEN_STYLE = re.compile(r"display\s*:\s*none", re.I)
_UNSEEN_CLASSES = frozenset(
    {
        "sr-only",
        "screen-reader-text",
        "visually-hidden",
        "mw-editsection",
        "headerlink",
        "katex-html",
        "linenos",
    }
)
_DIALOG_NAME = re.compile(r"(?:^| )(?:modal|dialog|alertdialog)(?: |$)")
_SHORT_HIDDEN = 200  # longer hidden text is often a tab or a folded answer, so the network judges it
_MENU_LINKS = 3
_MENU_BYTES_A_LINK = 50
_SCANT = 200  # with less text than this left, the menus may be all there is
_MAX_TRIALS = 500  # each reads a subtree that is then kept, which nested ones would do over and over
_MAX_CLIMB = 50
_MAX_MARKUP = 160
_PLAIN, _MENU, _DIALOG, _UNSEEN = range(4)


@dataclass(frozen=True)
class Visible:
    """A page, its distinct start tags, and for each element its tag among them and its look."""

    page: Page
    tags: dict[str, int]
    tag_numbers: list[int]
    looks: list[int]  # equal for elements whose name and class are equal


def read_visible(tree: LexborHTMLParser, images: bool = False) -> Visible:
    """The part of the page that could be content."""
    visible = _Reader(skip_menus=True).read(tree, images)
    page = visible.page
    if page.passed and len(page.texts) < _SCANT and sum(map(len, page.texts)) < _SCANT:
        visible = _Reader(skip_menus=False).read(tree, images)
    return visible if visible.page.blocks else _Reader(skip_menus=False, trials=0).read(tree, images)


class _Reader:
    def __init__(self, skip_menus: bool, trials: int = _MAX_TRIALS) -> None:
        self._skip_menus = skip_menus
        self._trials = trials
        self._known: dict[tuple[str, str | None], tuple[int, int, int, str]] = {}
        self._tags: dict[str, int] = {}
        self._tag_numbers: list[int] = []
        self._looks: list[int] = []

    def read(self, tree: LexborHTMLParser, images: bool) -> Visible:
        return Visible(read_page(tree, images, self), self._tags, self._tag_numbers, self._looks)

    def enters_block(self, node: LexborNode, tag: str, attributes: dict[str, str | None]) -> bool:
        key = tag, attributes.get("class")
        look, number, suspicion, markup = self._known.get(key) or self._meet(key)
        if attributes:
            names = ""
            if "id" in attributes or "role" in attributes or "itemprop" in attributes:
                get = attributes.get
                names = f" {get('id') or ''} {get('role') or ''} {get('itemprop') or ''}"[:_MAX_MARKUP]
                suspicion = max(suspicion, _suspicion(names))
            if (
                suspicion == _UNSEEN
                or "hidden" in attributes
                or ("style" in attributes and _unseen(attributes))
            ):
                names += " unseen"
                if tag != "body" and self._is_scrap(node):
                    return False
            if names:
                number = self._tags.setdefault(markup + names, len(self._tags))
        if (
            _PLAIN < suspicion < _UNSEEN
            and self._skip_menus
            and tag != "body"
            and self._is_frame(node, suspicion)
        ):
            return False
        self._tag_numbers.append(number)
        self._looks.append(look)
        return True

    def enters_inline(self, node: LexborNode, attributes: dict[str, str | None]) -> bool:
        classes = attributes.get("class")
        if (
            (classes and not _UNSEEN_CLASSES.isdisjoint(classes.split()))
            or "hidden" in attributes
            or ("style" in attributes and _unseen(attributes))
        ):
            return not self._is_scrap(node)
        return True

    def _meet(self, key: tuple[str, str | None]) -> tuple[int, int, int, str]:
        tag, classes = key[0], key[1] or ""
        markup = f"{tag} {classes[:_MAX_MARKUP]}"
        if not _UNSEEN_CLASSES.isdisjoint(classes.split()):
            suspicion = _UNSEEN
        else:
            suspicion = _MENU if tag in ("aside", "header") else _suspicion(markup)
        self._known[key] = len(self._known), self._tags.setdefault(markup, len(self._tags)), suspicion, markup
        return self._known[key]

    def _is_scrap(self, node: LexborNode) -> bool:
        if self._trials and _size(node) < _SHORT_HIDDEN:
            return True
        self._trials -= self._trials > 0
        return False

    def _is_frame(self, node: LexborNode, suspicion: int) -> bool:
        """Whether an element named like a menu or a dialog really is one."""
        if not self._trials:
            return False
        if node.css_first("h1,main,article,pre") is None and (
            _is_menu(node) if suspicion == _MENU else not _in_main(node)
        ):
            return True
        self._trials -= 1
        return False


def _is_menu(node: LexborNode) -> bool:
    if node.tag == "nav" and node.css_first("p") is None:
        return True
    links = len(node.css("a"))
    return links >= _MENU_LINKS and _size(node) < links * _MENU_BYTES_A_LINK


def _in_main(node: LexborNode) -> bool:
    """Shops put a product's description into a dialog, but not one that stands apart from the content."""
    above = node.parent
    for _ in range(_MAX_CLIMB):
        if above is None or above.tag == "main":
            return above is not None
        above = above.parent
    return False


def _suspicion(markup: str) -> int:
    name = markup.lower()
    if "nav" in name or "menu" in name or "footer" in name or "sidebar" in name or "dropdown" in name:
        return _MENU
    return _DIALOG if ("dialog" in name or "modal" in name) and _DIALOG_NAME.search(name) else _PLAIN


def _unseen(attributes: dict[str, str | None]) -> bool:
    return _UNSEEN_STYLE.search(attributes["style"] or "") is not None


def _size(node: LexborNode) -> int:
    return len(node.text(strip=True).encode())
