"""Ruling a page out, before extraction, when no part of its text is in a wanted language.

The extractor may keep one sentence of a long page, so the language of the page as a whole proves nothing. The text
is cut into short passages, and a trace of a wanted language in any of them has the page converted.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from html import unescape
from itertools import chain

import numpy as np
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
# The identifier knows these only in scripts other than Latin.
_NEVER_LATIN = frozenset(
    """
    amh ara asm bel ben bih bod bul chr div dzo ell fas guj heb hin hye iku jpn kan kat khm kor lao mal mar
    mkd mya nep ori pan pus rus sin snd syr tam tel tgk tha ukr urd yid zho
    """.split()  # noqa: SIM905
)
# Other scripts lie from U+0300 to U+FFFF, but for the punctuation and symbols at U+2xxx.
_NOT_LATIN = re.compile("[\u0300-\u1fff\u3000-\ufffc]")
_ESCAPED_NOT_LATIN = re.compile(rb"\\u(?!0[0-2]|2|[dD][89a-fA-F]|[fF][eE]0)[0-9a-fA-F]{4}")
_ENTITY = re.compile(rb"&(?:amp;)*+(#\w{3,12}+|\w{2,12}+(?=;))")
_MIN_NOT_LATIN = 3  # characters; fewer cannot be most of the shortest text that has a language
# The parser leaves no NUL in a page's text.
_BETWEEN_NODES = "\0"
# Soft hyphens and the like, and a tag between a letter and a small one. The extractor joins such a word.
_INSIDE_A_WORD = re.compile(r"[\0\xad\u200b\u2060\ufeff](?:(?<!\0)|(?<=[^\W\d]\0)\0*+(?=[^\W\dA-ZА-ЯΑ-Ω]))")
_PASSAGE = 400  # characters; the identifier names only three languages in each
_DECLARED = re.compile(rb"<html\b[^<>]*?\blang=[\"']?([a-z]+)", re.I)
_HEAD = 4096  # bytes


def may_be_in(codes: tuple[str, ...], html: bytes, images: bool) -> bool:
    """Whether some of this markup's text, or of the article in its JSON, may be in one of these languages."""
    wanted = _with_alike(codes)
    declared = _DECLARED.search(html, 0, _HEAD)
    if declared and known_code(declared[1].decode()) in codes:
        return True
    if _NEVER_LATIN.issuperset(codes) and len(html) > _HEAD and _is_all_latin(html):
        return False
    tree = parse(html)
    article = embedded_article(tree, title_of(tree))
    nodes = _text_nodes(tree, images)
    if article:
        nodes += [article.title, *_text_nodes(parse(article.html.encode(errors="replace")), images)]
    if sum(map(len, nodes)) < MIN_LETTER_BYTES:
        return True  # it costs nothing to convert, and may be empty
    return not wanted.isdisjoint(chain.from_iterable(map(traces_in, _passages(nodes))))


def _is_all_latin(html: bytes) -> bool:
    """A test that spares most pages the parser when the wanted languages are in other scripts."""
    data = np.frombuffer(html, np.uint8)
    first_bytes = data[data >= 0xCC]
    if np.count_nonzero((first_bytes != 0xE2) & (first_bytes < 0xF0)) >= _MIN_NOT_LATIN:
        return False
    # In JSON, the `&` of an entity may itself be escaped.
    html = html.replace(b"\\u0026", b"&") if b"\\" in html else html
    entities = b"".join(b"&%b;" % name for name in set(_ENTITY.findall(html)))
    return not (_ESCAPED_NOT_LATIN.search(html) or _NOT_LATIN.search(unescape(entities.decode())))


@cache
def _with_alike(codes: tuple[str, ...]) -> frozenset[str]:
    groups = (group for group in map(str.split, _ALIKE) if not set(group).isdisjoint(codes))
    return frozenset(codes).union(*groups)


def _text_nodes(tree: LexborHTMLParser, images: bool) -> list[str]:
    """The texts that an extractor could keep. This removes the tree's scripts and styles."""
    tree.strip_tags(["script", "style"])
    text = tree.root.text(separator=_BETWEEN_NODES) if tree.root else ""
    nodes = list(map(str.strip, _INSIDE_A_WORD.sub("", text).split(_BETWEEN_NODES)))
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
