"""Split many texts into words at once, and hash each word.

A word is a run of letters, marks and digits. In a script without spaces, each character counts as a word.
"""

from __future__ import annotations

import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

_SEPARATOR, _LETTER, _UNSPACED, _INVISIBLE = range(4)
UNSPACED_BLOCKS = (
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
_CHINESE_AND_JAPANESE = (0x3000, 0xA000)
_RARE_CHINESE = slice(0x20000, 0x40000)
_VARIATION_SELECTORS_AND_TAGS = (slice(0xFE00, 0xFE10), slice(0xE0000, 0xE01F0))
_ZERO_WIDTH_SPACE = 0x200B
_BASE = 0x9E3779B97F4A7C15
# Texts are hashed in groups of about this many characters, so that the arrays fit in the CPU's cache.
_GROUP_CHARACTERS = 200_000
# A piece of a long text, which ends at white space unless there is none nearby.
_PIECE = re.compile(rf".{{1,{_GROUP_CHARACTERS}}}\S{{0,{_GROUP_CHARACTERS}}}", re.DOTALL)


@dataclass(frozen=True)
class Words:
    """The words of several texts, end to end."""

    hashes: Hashes
    # How many words each text has.
    counts: NDArray[np.intp]

    def of_each(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """Values for all the words, divided by text."""
        return [values[start:end] for start, end in pairwise([0, *np.cumsum(self.counts).tolist()])]


@dataclass(frozen=True)
class Letters:
    """The letters and digits of several texts, end to end, with nothing between their words.

    A Chinese or Japanese character says more than a letter, so it stands here twice.
    """

    codes: NDArray[np.uint32]
    begins_word: NDArray[np.bool_]
    # Where each text starts, and where the last one ends.
    bounds: NDArray[np.intp]

    def hashes(self, starts: Any, ends: Any) -> Hashes:
        """The hash of each run of letters, which is the same wherever it stands. Give arrays or slices."""
        sums, inverse_powers = self._polynomial
        return mix((sums[ends] - sums[starts]) * inverse_powers[starts])

    @cached_property
    def _polynomial(self) -> tuple[Hashes, Hashes]:
        sums = np.zeros(len(self.codes) + 1, np.uint64)
        np.cumsum(_powers(_BASE, len(self.codes)) * self.codes, out=sums[1:])
        return sums, _powers(pow(_BASE, -1, 1 << 64), len(sums))


def words_in_groups(texts: Iterable[str], symbols: bool = False) -> Iterator[tuple[int, Words]]:
    """The words of consecutive texts, each time with the number of the first.

    Letter case and Unicode form do not count. With `symbols`, each sign of mathematics or of a currency is a word too.
    """
    return ((first, _words_of_group(group, symbols)) for first, group in _normalised_groups(texts))


def letters_in_groups(texts: Iterable[str]) -> Iterator[tuple[int, Letters]]:
    """As `words_in_groups`, for comparing texts whose words may be divided differently."""
    for first, group in _normalised_groups(texts):
        codes, in_word, begins_word, text_ends = _characters(group, symbols=False)
        is_twice = (codes >= _CHINESE_AND_JAPANESE[0]) & (codes < _CHINESE_AND_JAPANESE[1])
        places = np.flatnonzero(in_word)
        if is_twice.any():
            places = np.repeat(places, 1 + is_twice[places])
        begins_word = begins_word[places]
        begins_word[1:] &= places[1:] != places[:-1]
        yield first, Letters(codes[places], begins_word, np.append(0, np.searchsorted(places, text_ends)))


def _normalised_groups(texts: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    group: list[str] = []
    first = size = 0
    for text in texts:
        text = unicodedata.normalize("NFKD", text).casefold()
        if group and size + len(text) > _GROUP_CHARACTERS:
            yield first, group
            first, group, size = first + len(group), [], 0
        group.append(text)
        size += len(text) + 1
    if group:
        yield first, group


def _words_of_group(texts: list[str], symbols: bool) -> Words:
    """A text that is longer than a group is alone in its group, and is taken in pieces."""
    if len(texts[0]) <= _GROUP_CHARACTERS:
        return _words_of(texts, symbols)
    pieces = [_words_of([piece[0]], symbols) for piece in _PIECE.finditer(texts[0])]
    hashes = np.concatenate([one.hashes for one in pieces])
    return Words(hashes, np.array([len(hashes)]))


def _characters(texts: Sequence[str], symbols: bool) -> tuple[NDArray[Any], ...]:
    """The visible characters, whether each is in a word, whether it begins one, and where each text ends."""
    codes = np.frombuffer(" ".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    kinds = _character_kinds(symbols).take(codes)
    text_ends = np.cumsum([len(text) + 1 for text in texts])
    if len(invisible := np.flatnonzero(kinds == _INVISIBLE)):
        codes, kinds = np.delete(codes, invisible), np.delete(kinds, invisible)
        text_ends -= np.searchsorted(invisible, text_ends - 1)
    in_word, is_letter = kinds != _SEPARATOR, kinds == _LETTER
    begins_word = in_word.copy()
    begins_word[1:] &= ~(is_letter[1:] & is_letter[:-1])
    return codes, in_word, begins_word, text_ends


def _words_of(texts: Sequence[str], symbols: bool) -> Words:
    codes, in_word, begins_word, text_ends = _characters(texts, symbols)
    starts = np.flatnonzero(begins_word)
    counts = np.diff(np.searchsorted(starts, text_ends), prepend=0)
    # A polynomial hash. Each character is multiplied by the base to the power of its position, and dividing
    # a word's sum by the power at its start (modulo 2**64) makes it the same wherever the word stands.
    terms = _powers(_BASE, len(codes))
    terms *= codes * in_word
    sums = np.add.reduceat(terms, starts)
    hashes = mix(sums * _powers(pow(_BASE, -1, 1 << 64), len(codes))[starts])
    return Words(hashes, counts)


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
def _character_kinds(symbols: bool) -> NDArray[np.uint8]:
    """The kind of each Unicode code point."""
    kinds = np.full(sys.maxunicode + 1, _SEPARATOR, np.uint8)
    categories = np.array([unicodedata.category(chr(code)) for code in range(_RARE_CHINESE.start)])
    kinds[np.flatnonzero(np.isin(categories.astype("U1"), ["L", "M", "N"]))] = _LETTER
    for first, last in UNSPACED_BLOCKS:
        block = kinds[first : last + 1]
        block[block == _LETTER] = _UNSPACED
    kinds[_RARE_CHINESE] = _UNSPACED
    if symbols:
        kinds[np.flatnonzero(np.isin(categories, ["Sm", "Sc"]))] = _UNSPACED
        kinds[[ord("|"), ord("~")]] = _SEPARATOR
    kinds[np.flatnonzero(categories == "Cf")] = _INVISIBLE  # soft hyphens, joiners and direction marks
    for codes in _VARIATION_SELECTORS_AND_TAGS:
        kinds[codes] = _INVISIBLE
    kinds[_ZERO_WIDTH_SPACE] = _SEPARATOR
    return kinds
