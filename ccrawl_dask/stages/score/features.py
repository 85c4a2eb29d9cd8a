"""What our classifier sees of a text: its words, their starts and ends, and pairs of words, as hashes.

A saved model depends on every detail here, so a change needs a new model format.
"""

from __future__ import annotations

import re
import sys
import unicodedata
from functools import cache

import numpy as np

from ccrawl_dask.text.prose import prose_of
from ccrawl_dask.text.words import UNSPACED_BLOCKS, mix

FEATURES = 1 << 18
# Only the start of a document is read. The rest seldom changes its subject or its quality.
CHARACTERS = 10_000
_PREFIX, _SUFFIX = 5, 3
_SPACE, _LETTER, _ALONE = range(3)
# Korean has spaces, but joins its particles to the words.
_HANGUL = (0xAC00, 0xD7A3)
_ADDRESS = re.compile(r"https?://\S+")
# A bullet, and the invisible signs that may stand inside a word.
_LEFT_OUT = "•\u00ad\u200c\u200d\u200e\u200f\u2060\ufeff"
_BASE = 0x9E3779B97F4A7C15
_POWERS = np.cumprod(np.full(CHARACTERS + 2, _BASE, np.uint64))
_INVERSE_POWERS = np.cumprod(np.full(CHARACTERS + 2, pow(_BASE, -1, 1 << 64), np.uint64))


def visible_text(markdown: str) -> str:
    r"""The text without Markdown's syntax or link targets, so that it is the same as in plain text.

    >>> visible_text("# Tides\n\n- See [the **chart**](https://example.org/c) for $h^2$").split()
    ['tides', 'see', 'the', 'chart', 'for', 'h^2']
    """
    prose = prose_of(markdown[:CHARACTERS])
    text = " ".join([prose, prose.code, prose.formulas, prose.tables.replace("|", " ")])
    for sign in _LEFT_OUT:
        text = text.replace(sign, "")
    return _ADDRESS.sub("", unicodedata.normalize("NFKC", text).casefold())[:CHARACTERS]


def counted_features(markdown: str) -> tuple[np.ndarray, np.ndarray]:
    """The features that the document has, in order, and for each the damped number of its occurrences."""
    features, counts = np.unique(_features(visible_text(markdown))[0], return_counts=True)
    return features, 1 + np.log(counts)


def named_features(markdown: str, is_wanted: np.ndarray) -> dict[int, str]:
    """The document's features that `is_wanted` marks, each with its word or pair. A part of a word has no name."""
    features, starts, ends = _features(text := visible_text(markdown))
    places = np.flatnonzero(is_wanted[features])
    return {
        feature: " ".join(text[starts[place] : ends[place]].split()) if place < len(starts) else ""
        for feature, place in dict(zip(features[places].tolist(), places.tolist(), strict=True)).items()
    }


def _features(text: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All features, words and pairs first, and where in the text each of those starts and ends.

    A word is a run of letters, marks and digits. A punctuation sign is a word of its own, and so is each character
    of a script without spaces.
    """
    codes = np.frombuffer(f" {text} ".encode("utf-32-le", "surrogatepass"), "<u4")
    kinds = _character_kinds().take(codes)
    is_letter, in_word = kinds == _LETTER, kinds[1:-1] != _SPACE
    joins_next = is_letter[:-1] & is_letter[1:]
    starts, ends = np.flatnonzero(in_word & ~joins_next[:-1]), np.flatnonzero(in_word & ~joins_next[1:]) + 1
    # A polynomial hash, from whose running sums the hash of any piece of the text follows.
    sums = np.cumsum(codes * _POWERS[: len(codes)])

    def hashes(first: np.ndarray, end: np.ndarray) -> np.ndarray:
        return (sums[end] - sums[first]) * _INVERSE_POWERS[first]

    words = hashes(starts, ends)
    long_starts, long_ends = starts[ends - starts > _PREFIX], ends[ends - starts > _SUFFIX + 1]
    found = [
        words,
        mix(words[:-1]) + words[1:],
        # The added number tells a part of a word from the same letters as a whole word.
        hashes(long_starts, long_starts + _PREFIX) + 1,
        hashes(long_ends - _SUFFIX, long_ends) + 2,
    ]
    features = (mix(np.concatenate(found)) & (FEATURES - 1)).astype(np.int32)
    return features, np.concatenate([starts, starts[:-1]]), np.concatenate([ends, ends[1:]])


@cache
def _character_kinds() -> np.ndarray:
    """The kind of each Unicode code point. Those that are not looked up are rare Chinese characters."""
    kinds = np.full(sys.maxunicode + 1, _ALONE, np.uint8)
    categories = np.array([unicodedata.category(chr(code))[0] for code in range(0x20000)])
    kinds[np.flatnonzero(np.isin(categories, ["L", "M", "N"]))] = _LETTER
    for first, last in (*UNSPACED_BLOCKS, _HANGUL):
        kinds[first : last + 1] = _ALONE
    kinds[np.flatnonzero(np.isin(categories, ["Z", "C"]))] = _SPACE
    return kinds
