"""Rewriting a page into a script that has no spaces, to train on and to check with."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable
from functools import cache

from selectolax.lexbor import LexborHTMLParser

_WORD = re.compile(r"[^\W\d_]+")
_SPACE_IN_TEXT = re.compile(r"(?<=\S)\s+(?=\S)")
_CHINESE_PUNCTUATION = str.maketrans(".,!?:;", "。，！？：；")
_THAI_PUNCTUATION = str.maketrans(".,!?;", "     ")


@cache
def _letters(word: str, first: int, alphabet: int, length: int) -> str:
    word = word.lower()
    return "".join(chr(first + zlib.crc32(f"{word}{n}".encode()) % alphabet) for n in range(length))


def chinese(text: str) -> str:
    """One to three characters a word, with full-width punctuation."""
    text = _WORD.sub(lambda word: _letters(word[0], 0x4E00, 6000, min(3, (len(word[0]) + 3) // 4)), text)
    return _SPACE_IN_TEXT.sub("", text).translate(_CHINESE_PUNCTUATION)


def chinese_by_letter(text: str) -> str:
    """A character for every letter, so that every text is far longer than the network expects."""
    return _SPACE_IN_TEXT.sub("", _WORD.sub(lambda word: _letters(word[0], 0x4E00, 6000, len(word[0])), text))


def thai(text: str) -> str:
    """As many letters as before, and a space where there was punctuation."""
    text = _WORD.sub(lambda word: _letters(word[0], 0x0E01, 46, len(word[0])), text)
    return _SPACE_IN_TEXT.sub("", text).translate(_THAI_PUNCTUATION)


SCRIPTS = {"chinese": chinese, "chinese_by_letter": chinese_by_letter, "thai": thai}


def rewrite(html: str, script: Callable[[str], str]) -> str:
    """The page with the same markup, and its text and description in the script."""
    tree = LexborHTMLParser(html)
    tree.strip_tags(["script", "style"])
    assert tree.root is not None
    for node in list(tree.root.traverse(include_text=True)):
        if node.is_text_node and (text := node.text_content) and not text.isspace():
            node.replace_with(script(text))
    for meta in tree.css('meta[name="description" i],meta[property="og:description"]'):
        meta.attrs["content"] = script(meta.attrs.get("content") or "")
    return tree.html or ""
