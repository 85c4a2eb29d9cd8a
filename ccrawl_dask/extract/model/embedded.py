"""Finding the article in a page's JSON-LD or embedded JSON, for pages that a script fills in."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape, unescape
from typing import Any

from selectolax.lexbor import LexborHTMLParser

# Keys are compared in lower case and without underscores.
_ARTICLE_KEYS = frozenset({"articlebody", "articlecontent", "articletext", "articlehtml"})
_BODY_KEYS = _ARTICLE_KEYS | {
    *("body", "bodyhtml", "bodytext", "content", "contenthtml", "contentelements", "html", "htmlcontent"),
    *("text", "fulltext", "richtext", "paragraphs", "blocks"),
}
# Finds those keys in a script, however they are spelt. Most scripts have none, and need not be decoded.
_BODY_NAME = re.compile(
    r'"(_*+(?:article|body|content|html|text|full|rich|paragraphs|blocks)'
    r'_*+(?:body|content|text|html|elements)?+_*+)\\?"\s*+:',
    re.I | re.A,
)
_TITLE_KEYS = ("headline", "title", "name", "headlines")
# In rich text: the keys that hold text or further nodes, and the node types that are inside a paragraph.
_INNER_KEYS = (
    "rendered",
    "html",
    "content",
    "children",
    "blocks",
    "json",
    "text",
    "value",
    "data",
    "items",
    "root",
)
_TYPE_KEYS = ("nodeType", "_type", "type")
_INLINE_TYPES = frozenset({"text", "span", "hyperlink", "link", "a", "strong", "em", "b", "i", ""})
_SCRIPT_MARK = re.compile(r"'(su[pb])(?:erscript|script)?'")
_ASSIGNMENT = re.compile(r"=\s*(?:(?=\{\s*\")|JSON\.parse\((?=\"\{))")
_MARKUP = re.compile(r"</(?:p|div|a|li|h\d|b|i|em|strong|span)>|<(?:p|br ?/?)>", re.I)
_MIN_ARTICLE = 200  # characters
_MAX_ASSIGNMENTS = 5  # tried in one script
_MAX_NESTING = 12  # of rich text


@dataclass(frozen=True)
class Article:
    """An article that was found in JSON."""

    title: str
    html: str


def embedded_article(tree: LexborHTMLParser, page_title: str) -> Article | None:
    """The page's own article. Pages also embed related articles, so the title must match, or be absent."""
    heading = tree.css_first("h1")
    shown = _letters(page_title[:500] + (heading.text()[:500] if heading else ""))
    matching, others = [], []
    for record, key, body in _bodies(tree):
        html = _as_html(body, _MAX_NESTING)
        if len(html) < _MIN_ARTICLE:
            continue
        title = _title(record)
        start = _letters(title)[:30]
        if len(start) > 3 and start in shown:
            matching.append(Article(title, html))
        elif key in _ARTICLE_KEYS:
            others.append(Article(title, html))
    if matching:
        return max(matching, key=lambda article: len(article.html))
    return others[0] if len(set(others)) == 1 else None


def _bodies(tree: LexborHTMLParser) -> Iterator[tuple[dict[str, Any], str, Any]]:
    """Every value that may be an article's body, with its key and the object that holds it."""
    for script in tree.css("script:not([src])"):
        for record in _records(script.text()):
            titled = not record.keys().isdisjoint(_TITLE_KEYS)
            for name, inner in record.items():
                key = name.lower().replace("_", "")
                if key in _BODY_KEYS and (titled or name.startswith("article")):
                    yield record, key, inner


def _records(script: str) -> Iterator[dict[str, Any]]:
    """The objects with a key for a body, in a script that is JSON or assigns it, as in `window.__STATE__ = {...}`."""
    if len(script) < _MIN_ARTICLE or not (names := set(_BODY_NAME.findall(script))):
        return
    found: list[dict[str, Any]] = []

    def note(record: dict[str, Any]) -> dict[str, Any]:
        if not names.isdisjoint(record):
            found.append(record)
        return record

    script = script.strip().removeprefix("<![CDATA[").lstrip()
    # Not strict, because sites put raw line breaks into JSON-LD strings.
    decoder = json.JSONDecoder(strict=False, object_hook=note)
    start = 0
    for attempt in range(_MAX_ASSIGNMENTS):
        if attempt or not script.startswith(("{", "[")):
            if not (assignment := _ASSIGNMENT.search(script, start)):
                return
            start = assignment.end()
        found.clear()
        try:
            value, start = decoder.raw_decode(script, start)
            if isinstance(value, str):  # the argument of JSON.parse
                decoder.decode(value)
        except (ValueError, RecursionError):
            continue  # JavaScript, or JSON that the crawler cut short
        yield from reversed(found)


def _title(record: dict[str, Any]) -> str:
    for key in _TITLE_KEYS:
        title = record.get(key)
        if isinstance(title, dict):  # as WordPress and Arc write it
            title = title.get("rendered") or title.get("basic")
        if isinstance(title, str) and title:
            return unescape(title[:500])
    return ""


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _as_html(value: Any, depth: int, inline: bool = False) -> str:
    """Plain text, HTML, or a content management system's tree of rich text, as HTML."""
    if isinstance(value, str):
        if _MARKUP.search(value):
            return value
        text = unescape(value)
        return text if _MARKUP.search(text) else escape(text).replace("\n", "<br><br>")
    if depth and isinstance(value, list):
        pieces = [
            (_as_html(item, depth - 1, True), inline and _type(item) in _INLINE_TYPES) for item in value
        ]
        return "".join([html if in_line else f"<div>{html}</div>" for html, in_line in pieces])
    if depth and isinstance(value, dict):
        inner = (
            _as_html(value[key], depth - 1, inline and key != "items") for key in _INNER_KEYS if key in value
        )
        html = next(filter(None, inner), "")
        marks = str(value.get("marks", ""))
        if _type(value) in ("text", "span") and (script := _SCRIPT_MARK.search(marks)):
            return f"<{script[1]}>{html}</{script[1]}>"
        return f"<h2>{html}</h2>" if _type(value).startswith(("heading", "header")) else html
    return ""


def _type(node: Any) -> str:
    kinds = (node[key] for key in _TYPE_KEYS if key in node) if isinstance(node, dict) else iter(())
    return str(next(kinds, ""))
