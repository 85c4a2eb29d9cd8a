"""Ruling a page out, before extraction, when no part of its text is in a wanted language.

The extractor may keep one sentence of a long page, so the language of the page as a whole proves nothing. The text
is cut into short passages, and a trace of a wanted language in any of them has the page converted.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from itertools import chain

from selectolax.lexbor import LexborHTMLParser

from ccrawl_dask.extract.html.tree import parse, title_of
from ccrawl_dask.extract.language import MIN_LETTER_BYTES, known_code, traces_in
from ccrawl_dask.extract.model.embedded import embedded_article

# The identifier takes these for each other, the more so in a short passage.
_ALIKE = (
    "bos hrv srp slv",
    "srp mkd bul",
    "ind msa jav sun",
    "dan nor nno",
    "ces slk",
    "spa glg",
    "por glg",
    "eng sco",
    "afr nld",
    "zho jpn",
    "hin bih mar nep san",
    "ben asm",
    "bod dzo",
    "kin run",
    "nbl ssw xho zul",
    "nso sot tsn",
)
# The parser leaves no NUL in a page's text.
_BETWEEN_NODES = "\0"
_PASSAGE = 400  # characters; the identifier names only three languages in each
_DECLARED = re.compile(rb"<html\b[^<>]*?\blang=[\"']?([a-z]+)", re.I)
_HEAD = 4096  # bytes


def may_be_in(codes: tuple[str, ...], html: bytes, images: bool) -> bool:
    """Whether some of this markup's text, or of the article in its JSON, may be in one of these languages."""
    wanted = _with_alike(codes)
    declared = _DECLARED.search(html, 0, _HEAD)
    if declared and known_code(declared[1].decode()) in codes:
        return True
    tree = parse(html)
    article = embedded_article(tree, title_of(tree))
    nodes = _text_nodes(tree, images)
    if article:
        nodes += [article.title, *_text_nodes(parse(article.html.encode(errors="replace")), images)]
    return not wanted.isdisjoint(chain.from_iterable(map(traces_in, _passages(nodes))))


@cache
def _with_alike(codes: tuple[str, ...]) -> frozenset[str]:
    groups = (group for group in map(str.split, _ALIKE) if not set(group).isdisjoint(codes))
    return frozenset(codes).union(*groups)


def _text_nodes(tree: LexborHTMLParser, images: bool) -> list[str]:
    """The texts that an extractor could keep. This removes the tree's scripts and styles."""
    tree.strip_tags(["script", "style"])
    nodes = tree.root.text(separator=_BETWEEN_NODES, strip=True).split(_BETWEEN_NODES) if tree.root else []
    if images:
        nodes += [image.attributes.get("alt") or "" for image in tree.css("img[alt]")]
    return nodes


def _passages(nodes: list[str]) -> Iterator[str]:
    """Each text that could be a whole document, and each row of shorter ones, since tags may divide a sentence."""
    row: list[str] = []
    passages: list[str] = []
    for text in filter(None, nodes):
        if len(text.encode()) < MIN_LETTER_BYTES:
            row.append(text)
        else:
            passages += (" ".join(row), text)
            row.clear()
    passages.append(" ".join(row))
    return (
        passage[start : start + _PASSAGE]
        for passage in dict.fromkeys(passages)
        for start in range(0, len(passage), _PASSAGE)
    )
