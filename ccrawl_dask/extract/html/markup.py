"""Changes to a page's markup, where a parser alone would not give what a browser shows."""

from __future__ import annotations

import re
from html import escape

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ccrawl_dask.errors import UnreadableError

_HEAD = 2048  # bytes in which an XHTML page declares itself
_TAGS = (
    rb"script|style|title|textarea|iframe|noscript|noframes|noembed|template|select|video|audio|canvas|button"
    rb"|pre|code|b|i|em|strong|s|del|sup|sub|h[1-6]"
)
_SELF_CLOSED = re.compile(rb"<(%b)(?:\s[^<>]*+(?<=/)|/)>" % _TAGS)
# Comments and the bodies of scripts are matched too, so that markup quoted in them is left as it is.
_TOKEN = re.compile(rb"%b|<!--.*?(?:-->|\Z)|<script\b.*?(?:</script|\Z)" % _SELF_CLOSED.pattern, re.I | re.S)
_FEED = re.compile(rb"(?:\s|<\?[^>]*>|<!--.*?-->)*+<(rss|feed|rdf:RDF|urlset|sitemapindex)[\s>]", re.S)
_PROTECTED_TEXT = re.compile(
    rb"""<(a|span|template)\s[^<>]*?data-cfemail=["']?((?:[0-9a-f]{2})+)[^<>]*>[^<]*</\1>"""
)
_PROTECTED_LINK = re.compile(rb"""(href=["'])[^"'<>]{0,200}/cdn-cgi/l/email-protection#((?:[0-9a-f]{2})+)""")
_TEMPLATE_TAG = re.compile(rb"<(/?)template\b([^<>]*)>")


def refuse_feed(html: bytes) -> None:
    """Raise `UnreadableError` for a feed or a sitemap, which servers often label as HTML."""
    if root := _FEED.match(html, 0, _HEAD):
        raise UnreadableError("not_html", f"labelled as HTML, but is XML whose root is <{root[1].decode()}>")


def reveal_addresses(html: bytes) -> bytes:
    """Decode what Cloudflare took for e-mail addresses, such as `package@1.2.3`, as its script would."""
    if b"data-cfemail" in html:
        html = _PROTECTED_TEXT.sub(lambda match: _revealed(match[2]), html)
    if b"/cdn-cgi/l/email-protection#" in html:
        html = _PROTECTED_LINK.sub(lambda match: match[1] + b"mailto:" + _revealed(match[2]), html)
    return html


def _revealed(digits: bytes) -> bytes:
    key, *data = bytes.fromhex(digits.decode())
    return escape(bytes(byte ^ key for byte in data).decode(errors="replace")).encode()


def open_shadow_roots(html: bytes) -> bytes:
    """Put what each declarative shadow root holds into the page, with its host's children in its slots."""
    if b" shadowroot" not in html:
        return html
    are_roots: list[bool] = []  # for each open <template>

    def rename(tag: re.Match[bytes]) -> bytes:
        if not tag[1]:
            are_roots.append(b" shadowroot" in tag[2])
            return b"<shadow-root>" if are_roots[-1] else tag[0]
        return b"</shadow-root>" if are_roots and are_roots.pop() else tag[0]

    tree = LexborHTMLParser(close_empty_tags(_TEMPLATE_TAG.sub(rename, html)))
    for root in reversed(tree.css("shadow-root")):
        _fill_slots(root)
    return (tree.html or "").encode()


def _fill_slots(root: LexborNode) -> None:
    children: dict[str, list[LexborNode]] = {}
    child = root.next
    while child is not None:
        name = child.attributes.get("slot") if child.is_element_node else ""
        children.setdefault(name or "", []).append(child)
        child = child.next
    for slot in root.css("slot"):
        given = children.pop(slot.attributes.get("name") or "", [])
        for child in given:
            slot.insert_before(child)
            child.decompose(recursive=False)
        if all(child.is_empty_text_node for child in given):
            slot.unwrap()  # what a slot holds is shown only if it was given nothing
        else:
            slot.decompose(recursive=False)


def close_empty_tags(html: bytes) -> bytes:
    """Close each self-closed tag of an XHTML page. An HTML parser takes `<script/>` for a script with no end."""
    head = html[:_HEAD].lower()
    if (b"xhtml" not in head and b"<?xml" not in head) or not _SELF_CLOSED.search(html.lower()):
        return html
    return _TOKEN.sub(_with_end_tag, html)


def _with_end_tag(match: re.Match[bytes]) -> bytes:
    return b"%b></%b>" % (match[0][:-2], match[1]) if match[1] else match[0]
