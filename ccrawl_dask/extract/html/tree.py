"""Parsing a page, and finding its title and its base URL."""

from __future__ import annotations

import re

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.html.markup import close_empty_tags, open_shadow_roots, refuse_feed, reveal_addresses
from ccrawl_dask.extract.html.nesting import check_markup
from ccrawl_dask.extract.mojibake import repair_page

_FRAME_TAGS = re.compile(rb"</?(?:frameset|noframes)", re.I)
_OPEN_FRAME = re.compile(rb"(<iframe\b[^<>]*+>)(?=[^<]*+</noscript)", re.I)


def as_shown(html: bytes) -> bytes:
    """The markup that every extractor is given. Raises `UnreadableError` if it is no page, or is past the limits."""
    refuse_feed(html)
    check_markup(html)
    return open_shadow_roots(reveal_addresses(repair_page(html)))


def parse(html: bytes) -> LexborHTMLParser:
    """The DOM of UTF-8 markup that has passed the limits."""
    html = close_empty_tags(html)
    tree = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)
    if tree.body is None and tree.css_first("noframes") is not None:
        # The only text of a page of frames is in <noframes>, whose markup the parser does not read.
        return LexborHTMLParser(_FRAME_TAGS.sub(b"<x", html), options=LexborDocumentOptions.WO_EVENTS)
    if _ends_in_frame(tree):
        # A browser that runs scripts ends an <iframe> at </noscript>. This parser gives it the rest of the page.
        return LexborHTMLParser(
            _OPEN_FRAME.sub(rb"\1</iframe>", html), options=LexborDocumentOptions.WO_EVENTS
        )
    return tree


def _ends_in_frame(tree: LexborHTMLParser) -> bool:
    node = tree.body
    while node is not None and node.tag != "iframe":
        node = node.last_child
    return node is not None and "</noscript" in node.text().lower()


def title_of(tree: LexborHTMLParser) -> str:
    """The text of the document's `<title>`. An SVG image may have one too, which does not count."""
    node = tree.head.css_first("title") if tree.head else None
    node = node or tree.css_first("title:not(svg title)")
    return node.text() if node else ""


def base_of(tree: LexborHTMLParser, page: Page) -> str:
    """The `href` of the page's first `<base>`, or an empty string. Sloppy markup puts it in the body."""
    bases = (tree.head.css("base") if tree.head else []) + page.bases
    return next(filter(None, (node.attributes.get("href") for node in bases)), "")
