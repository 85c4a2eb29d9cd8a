"""Split many texts into words at once, and hash each word.

A word is a run of letters, marks and digits. In a script without spaces, each character counts as a word.
"""

from __future__ import annotations

import sys
import unicodedata
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

_SEPARATOR, _LETTER, _UNSPACED, _INVISIBLE = range(4)
_UNSPACED_BLOCKS = (
    (0x0E00, 0x0EFF),  # Thai and Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x1AAF),  # the Tai scripts
    (0x1B00, 0x1B7F),  # Balinese
    (0x3000, 0x312F),  # kana and Bopomofo
    (0x31A0, 0xA4CF),  # Chinese characters and Yi
    (0xA980, 0xAADF),  # Javanese, and more of Myanmar and Tai
    (0xF900, 0xFAFF),  # variants of Chinese characters
)
_RARE_CHINESE = slice(0x20000, 0x40000)
_VARIATION_SELECTORS_AND_TAGS = (slice(0xFE00, 0xFE10), slice(0xE0000, 0xE01F0))
_ZERO_WIDTH_SPACE = 0x200B
_BASE = 0x9E3779B97F4A7C15


def normalize(text: str) -> str:
    """The text without differences of letter case or of Unicode form."""
    return unicodedata.normalize("NFKD", text).casefold()


def word_hashes(texts: Sequence[str]) -> tuple[Hashes, NDArray[np.intp]]:
    """The hashes of all the words of these normalized texts, in order, and how many words each text has."""
    codes = np.frombuffer(" ".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    kinds = _character_kinds().take(codes)
    text_ends = np.cumsum([len(text) + 1 for text in texts])
    if len(invisible := np.flatnonzero(kinds == _INVISIBLE)):
        codes, kinds = np.delete(codes, invisible), np.delete(kinds, invisible)
        text_ends -= np.searchsorted(invisible, text_ends - 1)
    in_word, is_letter = kinds != _SEPARATOR, kinds == _LETTER
    begins_word = in_word.copy()
    begins_word[1:] &= ~(is_letter[1:] & is_letter[:-1])
    starts = np.flatnonzero(begins_word)
    counts = np.diff(np.searchsorted(starts, text_ends), prepend=0)
    # A polynomial hash. Each character is multiplied by the base to the power of its position, and dividing
    # a word's sum by the power at its start (modulo 2**64) makes it the same wherever the word stands.
    terms = _powers(_BASE, len(codes))
    terms *= codes * in_word
    sums = np.add.reduceat(terms, starts)
    return mix(sums * _powers(pow(_BASE, -1, 1 << 64), len(codes))[starts]), counts


def mix(values: Hashes) -> Hashes:
    """Scramble each value so that every bit depends on all the others. This is SplitMix64's last step."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    values ^= values >> 31
    return values


def _powers(base: int, count: int) -> Hashes:
    powers = np.full(count, base, np.uint64)
    np.cumprod(powers, out=powers)
    return powers


@cache
def _character_kinds() -> NDArray[np.uint8]:
    """The kind of each Unicode code point."""
    kinds = np.full(sys.maxunicode + 1, _SEPARATOR, np.uint8)
    categories = np.array([unicodedata.category(chr(code)) for code in range(_RARE_CHINESE.start)])
    kinds[np.flatnonzero(np.isin(categories.astype("U1"), ["L", "M", "N"]))] = _LETTER
    for first, last in _UNSPACED_BLOCKS:
        block = kinds[first : last + 1]
        block[block == _LETTER] = _UNSPACED
    kinds[_RARE_CHINESE] = _UNSPACED
    kinds[np.flatnonzero(categories == "Cf")] = _INVISIBLE  # soft hyphens, joiners and direction marks
    for codes in _VARIATION_SELECTORS_AND_TAGS:
        kinds[codes] = _INVISIBLE
    kinds[_ZERO_WIDTH_SPACE] = _SEPARATOR
    return kinds
