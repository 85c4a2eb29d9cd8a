"""Reading a page for `main`: the walk skips hidden text, menus and dialogs, and records the markup.

Menus hold four in ten of the web's blocks, so not reading them is the largest saving of time there is.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.html.page import read_page
from ccrawl_dask.extract.model.blobs import remove_blobs
from ccrawl_dask.extract.model.consent import BANNER_HINTS, asks_for_consent, is_named_banner
from ccrawl_dask.extract.model.hidden import (
    hidden_by_attribute,
    hidden_by_class,
    hiding_classes,
    is_panel,
    is_sign_in_number,
)

_MENU_NAME = re.compile("nav|menu|footer|sidebar|dropdown")
_ANY_HINT = re.compile(f"{_MENU_NAME.pattern}|dialog|modal|{BANNER_HINTS}")
_DIALOG_NAME = re.compile(r"(?:^| )(?:modal|dialog|alertdialog)(?: |$)")
_SIGN_UP_FIELD = "input[type=email],input[type=password]"
_SHORT_HIDDEN = 200  # bytes; longer hidden text can be the whole article, waiting for a script to show it
_SHORT_INLINE = 30
_MAX_NOTICE = 800  # the length of a banner that has no button, or of a request for JavaScript
_MAX_BANNER = 2000
_MENU_LINKS = 3
_MENU_BYTES_PER_LINK = 50
_MIN_TEXT = 200  # if less text than this is left, the menus may be all that the page has
# A check reads a whole subtree. If the element is then kept, so may each one nested in it be checked.
_MAX_CHECKS = 500
_MAX_CLIMB = 50
_MAX_MARKUP = 160
# What an element's tag and names suggest that it is.
_PLAIN, _MENU, _DIALOG, _NOSCRIPT, _BANNER = range(5)
_TELLING_ATTRIBUTES = frozenset({"id", "role", "itemprop", "style", "hidden"})
# Of a tag and a class: their look, their start tag's number, whether they need no check, the suspicion,
# whether they hide the element, and the start tag.
_Description = tuple[int, int, bool, int, bool, str]
_SUSPECT_TAGS = {"aside": _MENU, "header": _MENU, "noscript": _NOSCRIPT}


@dataclass(frozen=True)
class Visible:
    """A page as `main` reads it, and the markup of its elements."""

    page: Page
    tags: dict[str, int]  # numbers the distinct start tags
    tag_numbers: list[int]  # for each element, the number of its start tag
    looks: list[int]  # for each element, a number that it shares with those of the same tag and class
    panels: list[int]  # the elements that a click reveals, and the other tabs beside them
    hidden: list[int]  # the other hidden elements that were long enough to read


def read_visible(tree: LexborHTMLParser, images: bool = False, skip_menus: bool = True) -> Visible:
    """The part of the page that could be content."""
    hiding = hiding_classes(tree)
    visible = _Reader(hiding, skip_menus).read(tree, images)
    page = visible.page
    if page.passed and len(page.texts) < _MIN_TEXT and sum(map(len, page.texts)) < _MIN_TEXT:
        visible = _Reader(hiding, skip_menus=False).read(tree, images)
    if not visible.page.blocks:
        visible = _Reader(hiding, skip_menus=False, skip_hidden=False).read(tree, images)
    return visible


class _Reader:
    """Tells the walk which elements to enter."""

    def __init__(self, hiding: frozenset[str], skip_menus: bool, skip_hidden: bool = True) -> None:
        self.hiding = hiding
        self._skip_menus = skip_menus
        self._skip_hidden = skip_hidden
        self._checks = _MAX_CHECKS
        self._known: dict[tuple[str, str | None], _Description] = {}
        self._tags: dict[str, int] = {}
        self._tag_numbers: list[int] = []
        self._looks: list[int] = []
        self._panels: list[int] = []
        self._hidden: list[int] = []

    def read(self, tree: LexborHTMLParser, images: bool) -> Visible:
        page = read_page(tree, images, self)
        remove_blobs(page)
        return Visible(page, self._tags, self._tag_numbers, self._looks, self._panels, self._hidden)

    def enters_block(
        self, node: LexborNode, tag: str, classes: str | None, attributes: dict[str, str | None]
    ) -> bool:
        key = tag, classes
        look, number, is_plain, suspicion, hidden, markup = self._known.get(key) or self._describe(key)
        if is_plain and _TELLING_ATTRIBUTES.isdisjoint(attributes):  # as most elements are
            self._tag_numbers.append(number)
            self._looks.append(look)
            return True
        names = ""
        panel = tag == "details" or "tab-pane" in markup
        if "id" in attributes or "role" in attributes or "itemprop" in attributes:
            get = attributes.get
            names = f" {get('id') or ''} {get('role') or ''} {get('itemprop') or ''}"[:_MAX_MARKUP]
            suspicion = max(suspicion, _suspicion(names))
            panel = panel or get("role") == "tabpanel"
        if "style" in attributes or "hidden" in attributes:
            hidden = hidden or hidden_by_attribute(node, attributes)
        if tag != "body":
            if suspicion and self._is_boilerplate(node, suspicion):
                return False
            if panel or (hidden and self._is_panel(node, attributes)):
                names += " folded"
                self._panels.append(len(self._looks))
            elif hidden:
                if self._is_short(node):
                    return False
                names += " unseen"
                self._hidden.append(len(self._looks))
        if names:
            number = self._tags.setdefault(markup + names, len(self._tags))
        self._tag_numbers.append(number)
        self._looks.append(look)
        return True

    def enters_inline(self, node: LexborNode, attributes: dict[str, str | None]) -> bool:
        classes = attributes.get("class") or ""
        if hidden_by_class(node.tag, classes, self.hiding) or hidden_by_attribute(node, attributes):
            if not (self._checks and self._skip_hidden):
                return True
            if _size(node) < _SHORT_INLINE:
                return is_sign_in_number(node)  # most are like the "Show less" of a folded text
            self._checks -= 1
            return is_panel(node, attributes) or node.css_first("p,div") is not None
        return True

    def _describe(self, key: tuple[str, str | None]) -> _Description:
        """What follows from a tag and a class, which most pages repeat many times."""
        tag, classes = key[0], key[1] or ""
        markup = f"{tag} {classes[:_MAX_MARKUP]}"
        suspicion = _PLAIN if "footnote" in classes else _suspicion(markup) or _SUSPECT_TAGS.get(tag, _PLAIN)
        number = self._tags.setdefault(markup, len(self._tags))
        hidden = hidden_by_class(tag, classes, self.hiding)
        is_plain = not (suspicion or hidden or tag == "details" or "tab-pane" in markup)
        self._known[key] = description = len(self._known), number, is_plain, suspicion, hidden, markup
        return description

    def _is_panel(self, node: LexborNode, attributes: dict[str, str | None]) -> bool:
        return self._checks > 0 and is_panel(node, attributes)

    def _is_short(self, node: LexborNode) -> bool:
        if self._checks and self._skip_hidden and _size(node) < _SHORT_HIDDEN:
            return True
        self._checks -= self._checks > 0
        return False

    def _is_boilerplate(self, node: LexborNode, suspicion: int) -> bool:
        """Whether an element that is marked up like a menu, a dialog or a notice really is one."""
        if not self._checks or not (self._skip_menus or suspicion >= _NOSCRIPT):
            return False
        if suspicion == _BANNER:
            found = node.css_first("main,article,pre") is None and _is_banner(node)
            # On a second reading too little text was left, so a long one was a wrapper of the whole page.
            found = found and (self._skip_menus or _size(node) < _MAX_BANNER)
        elif suspicion == _NOSCRIPT:
            # Some forums put the whole thread there, but most pages only ask for JavaScript.
            found = len(text := node.text(strip=True)) < _MAX_NOTICE and "javascript" in text.lower()
            # If a <p> in it is never closed, the parser puts the rest of the article there too.
            found = found and len(node.css("p,h1")) <= 2
        elif node.css_first("h1,main,article,pre") is not None:
            found = False
        elif suspicion == _MENU:
            found = _is_menu(node)
        else:
            found = not _in_main(node) or asks_for_consent(node) or node.css_first(_SIGN_UP_FIELD) is not None
        if not found:
            self._checks -= 1
        return found


def _is_banner(node: LexborNode) -> bool:
    """A section about cookie banners has the same name as one, and so can a wrapper of the whole page."""
    if node.css_first("button,input,[role=button],[onclick],a[class*=btn],a[class*=button]") is not None:
        return node.css_first("h1") is None or (_size(node) < _MAX_NOTICE and asks_for_consent(node))
    return node.tag == "div" and node.css_first("h1,h2,h3") is None and _size(node) < _MAX_NOTICE


def _is_menu(node: LexborNode) -> bool:
    if node.tag == "nav" and node.css_first("p") is None:
        return True
    links = len(node.css("a"))
    return links >= _MENU_LINKS and _size(node) < links * _MENU_BYTES_PER_LINK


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
    if not _ANY_HINT.search(name):
        return _PLAIN
    if is_named_banner(name):
        return _BANNER
    if _MENU_NAME.search(name):
        return _MENU
    return _DIALOG if _DIALOG_NAME.search(name) else _PLAIN


def _size(node: LexborNode) -> int:
    return len(node.text(strip=True).encode())
