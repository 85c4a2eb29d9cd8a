"""Marking superscripts and subscripts, so that 10<sup>6</sup> does not read as 106."""

from __future__ import annotations

import re

from selectolax.lexbor import LexborNode

_MAX_RUNS = 20
_MAX_LENGTH = 40  # longer text, like several words, is small print, not an exponent or an index
_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_NEEDS_NO_BRACES = re.compile(r"[-−–+]?(?:\d+(?:\.\d+)?|[^\W\d_]+)|\d*[-−+]")
_ORDINAL_ENDING = re.compile("st|nd|rd|th|ers?|res?|ère|[èe]mes?|nde|ste|de|te|º|ª", re.I)
# These are exponents in most languages, but end ordinal numbers and abbreviations in the Romance ones.
_ROMANCE_ENDING = re.compile("[eoa]s?|mes?|lle|r")
_WORDS = re.compile(r"[^\W\d_]{3} [^\W\d_]{3}")
_SIGNS = ("+", "-", "−", "–")
_BASE_OF_POWER = re.compile(r"[^\d$€£][ ×]10$")
_CENTS = re.compile(r"[.,]\d\d")
_ROMANCE_LANGUAGES = ("fr", "es", "pt", "it", "ca", "gl")


def mark_script(texts: list[str], first: int, opens_block: bool, node: LexborNode, raised: bool) -> None:
    """Mark the runs from `first` on, which hold the text of `node`: x^2, x^{n+1}, H₂O, x_i."""
    if not 0 < len(texts) - first <= _MAX_RUNS:
        return
    whole = "".join(texts[first:])
    script = whole.strip()
    before = "" if opens_block else texts[first - 1][-1:]
    following = node.next
    after = _first_character(following) if whole[-1:] == script[-1:] else " "
    if not script or (opens_block and not after.isalnum()) or (raised and script[0] == "^"):
        return
    if not opens_block and _continues_script(texts[first - 1], script, node):
        return
    if len(script) > _MAX_LENGTH or _WORDS.search(script):
        if before.isalnum():
            texts[first] = " " + texts[first]
    elif _is_in_fraction(node, raised):
        if raised and before.isdigit():
            texts[first] = " " + texts[first]
    elif not raised and script.isascii() and script.isdigit():
        texts[first:] = [text.translate(_LOWERED) for text in texts[first:]]
    elif _needs_mark(script, "" if opens_block else texts[first - 1], node):
        filled = [run for run in range(first, len(texts)) if texts[run].strip()]
        opening = "^" if raised else "_"
        # Braces would open in one footnote's link and close in another's.
        if _needs_braces(script, after) and not (len(filled) > 1 and len(node.css("a")) > 1):
            opening += "{"
            last = texts[filled[-1]]
            texts[filled[-1]] = last.rstrip() + "}" + last[len(last.rstrip()) :]
        texts[filled[0]] = opening + texts[filled[0]].lstrip()


def marked_script(script: str, raised: bool, before: str, after: str) -> str:
    """A superscript or subscript in plain text, marked as `mark_script` does, given the characters around it."""
    if not raised and script.isascii() and script.isdigit():
        return script.translate(_LOWERED)
    if _is_clear_unmarked(script) or (before.isdigit() and _ORDINAL_ENDING.fullmatch(script)):
        return script
    return ("^" if raised else "_") + (f"{{{script}}}" if _needs_braces(script, after) else script)


def _is_clear_unmarked(script: str) -> bool:
    return script.startswith(("[", "$")) or script in ("TM", "SM") or not any(map(str.isalnum, script))


def _needs_braces(script: str, after: str) -> bool:
    return (after.isascii() and after.isalnum()) or not _NEEDS_NO_BRACES.fullmatch(script)


def _continues_script(previous: str, script: str, node: LexborNode) -> bool:
    """Word processors put the sign of an exponent or a charge into an element of its own."""
    if not previous.startswith("^") or node.prev is None or node.prev.tag != node.tag:
        return False
    return previous[1:] in _SIGNS or script in _SIGNS


def _first_character(node: LexborNode | None) -> str:
    if node is not None and node.tag in ("sup", "sub"):
        return ""
    for _ in range(3):
        if node is None or node.is_text_node:
            break
        node = node.first_child
    return (node.text_content or "")[:1] if node is not None else ""


def _is_in_fraction(node: LexborNode, raised: bool) -> bool:
    """Whether this is one half of <sup>1</sup>/<sub>2</sub>, with a number in each."""
    slash = node.next if raised else node.prev
    if slash is None or (slash.text_content or "").strip() not in ("/", "⁄"):
        return False
    other = slash.next if raised else slash.prev
    return other is not None and other.tag == ("sub" if raised else "sup") and node.text().strip().isalnum()


def _needs_mark(script: str, before: str, node: LexborNode) -> bool:
    """Brackets, signs such as ® and the endings of ordinal numbers are clear without a mark."""
    if script in _SIGNS:
        return True
    if _is_clear_unmarked(script):
        return False
    if node.tag not in ("sup", "sub") and len(script) > 3 and script.isalpha() and not before[-1:].strip():
        return False  # a word of its own that CSS has moved
    if before[-1:].isdigit() and _ORDINAL_ENDING.fullmatch(script):
        return False
    if before[-1:].isdigit() and _CENTS.fullmatch(script):
        return bool(_BASE_OF_POWER.search(before[-4:]))
    if _ROMANCE_ENDING.fullmatch(script) or _ORDINAL_ENDING.fullmatch(script):
        root = node.parser.root
        language = (root.attributes.get("lang") or "") if root is not None else ""
        return not language.lower().startswith(_ROMANCE_LANGUAGES)
    return True
