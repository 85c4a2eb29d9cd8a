"""Repairs to characters that were drawn otherwise than they are read. Each gives changes for `Characters.replace`."""

from __future__ import annotations

import math
import re
from statistics import median

from ccrawl_dask.extract.pdf.characters import Characters

_ALEF_LAM = re.compile("[\u0622\u0623\u0625\u0627]\u0644")
_COMBINING = dict(
    zip(
        "`´ˆ˜¯˘˙¨˚˝ˇ¸˛^~",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328\u0302\u0303",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{re.escape(''.join(_COMBINING))}]")
_LONGEST_LINE = 150  # characters
# Kerning can keep two letters together.
_SPACED_LETTERS = re.compile(r"(?<!\S)(?:\S{1,2} +){3,}\S{1,2}(?!\S)")
_INNER_SPACE = re.compile(r"(?<=\S) (?=\S)")
_WIDEST_TRACKING = 1.1  # in units of the type size


def lam_before_alef(characters: Characters) -> dict[int, str]:
    """PDFium reverses the two letters of Arabic's lam-alef ligature, which share one position."""
    changes = {}
    for pair in _ALEF_LAM.finditer(characters.text):
        first = pair.start()
        if characters.box(first, loose=False) == characters.box(first + 1, loose=False):
            changes[first], changes[first + 1] = pair[0][1], pair[0][0]
    return changes


def accents_on_letters(characters: Characters) -> dict[int, str]:
    """TeX draws an accent as a character of its own, over or under its letter."""
    text = characters.text
    changes: dict[int, str] = {}
    for accent in _ACCENT.finditer(text):
        index = accent.start()
        if (letter := _letter_under(characters, index)) is None:
            continue
        changes[letter] = changes.get(letter, text[letter]).replace("ı", "i") + _COMBINING[accent[0]]
        changes[index] = ""
    return changes | _false_spaces(characters, changes)


def _letter_under(characters: Characters, accent: int) -> int | None:
    text = characters.text
    left, _, right, _ = characters.box(accent, loose=False)
    x, y, size = (left + right) / 2, characters.origin(accent)[1], characters.size(accent)
    nearby = [accent + 1, accent - 1, accent + 2, accent - 2]
    if not text[accent].isascii() or text[accent - 1].isspace():
        # PDFium moves the raised accent of a capital to the end of the line.
        nearby += [n for n in range(accent - 3, max(-1, accent - _LONGEST_LINE), -1) if text[n].isupper()]
    for index in nearby:
        if 0 <= index < len(text) and text[index].isalpha() and text[index] not in _COMBINING:
            left, _, right, _ = characters.box(index)
            if left < x < right and abs(characters.origin(index)[1] - y) < 0.5 * size:
                return index
    return None


def _gap(characters: Characters, first: int, second: int) -> float:
    """The room between two characters of a horizontal line, in units of the type size."""
    return (characters.box(second)[0] - characters.box(first)[2]) / characters.size(first)


def without_tracking(characters: Characters) -> dict[int, str]:
    """In letter-spaced type PDFium sees a space after each letter. The gaps between words are wider."""
    changes: dict[int, str] = {}
    for run in _SPACED_LETTERS.finditer(characters.text):
        pieces = run[0].split()
        letters = "".join(piece for piece in pieces if len(piece) == 1 and piece.isalpha())
        is_word = re.search("[aeiouy]|[^a-z]", letters.lower()) and list(letters) != sorted(letters)
        if len(letters) < max(4, len(pieces) / 2) or not is_word:
            continue
        spaces = (space.start() for space in _INNER_SPACE.finditer(characters.text, *run.span()))
        gaps = {n: _gap(characters, n - 1, n + 1) for n in spaces if characters.is_generated(n)}
        usual = median(gaps.values()) if len(gaps) >= 3 else 0
        # Single letters in a sentence stand no closer than its words do.
        borders = [
            n for n in (run.start() - 1, run.end()) if n > 0 and _INNER_SPACE.match(characters.text, n)
        ]
        if 0 < usual < _WIDEST_TRACKING and all(
            _gap(characters, n - 1, n + 1) > usual + 0.15 for n in borders
        ):
            changes |= {space: "" for space, gap in gaps.items() if gap < usual + 0.15}
    return changes


def without_second_copies(characters: Characters) -> dict[int, str]:
    """A shadow, an outline or bold type is made by drawing the same text again, a little to one side."""
    changes = {}
    drawn: dict[tuple[str, int, int], list[int]] = {}
    for index, character in enumerate(characters.text):
        if character.isspace():
            continue
        (x, y), size = characters.origin(index), characters.size(index)
        column, row = int(x // size), int(y // size)
        cells = ((character, column + right, row + up) for right in (-1, 0, 1) for up in (-1, 0, 1))
        earlier = (other for cell in cells for other in drawn.get(cell, ()))
        if any(_is_copy(characters, index, other) for other in earlier):
            changes[index] = ""
        else:
            drawn.setdefault((character, column, row), []).append(index)
    return changes | _false_spaces(characters, changes)


def _is_copy(characters: Characters, index: int, earlier: int) -> bool:
    (x, y), (earlier_x, earlier_y) = characters.origin(index), characters.origin(earlier)
    shift, size = math.hypot(x - earlier_x, y - earlier_y), characters.size(index)
    if y != earlier_y:
        return shift < 0.25 * size
    # The letters of a ligature follow each other in one place, and narrow ones stand close.
    left, _, right, _ = characters.box(index)
    return shift < min(0.25 * size, 0.6 * (right - left)) and (shift > 0 or index > earlier + 1)


def _false_spaces(characters: Characters, changes: dict[int, str]) -> dict[int, str]:
    """PDFium takes a step back for a gap. These spaces lie beside removed characters, between two that touch."""
    text = characters.text
    removed = {index for index, replacement in changes.items() if not replacement}
    spaces: dict[int, str] = {}
    after = 0
    for index in sorted(removed):
        if index < after:
            continue
        before = after = index
        while before >= 0 and (before in removed or text[before] == " "):
            before -= 1
        while after < len(text) and (after in removed or text[after] == " "):
            after += 1
        if before >= 0 and after < len(text) and abs(_gap(characters, before, after)) < 0.15:
            spaces |= dict.fromkeys(range(before + 1, after), "")
    return spaces
