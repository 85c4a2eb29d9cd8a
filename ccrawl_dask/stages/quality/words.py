"""Cutting prose into tokens in any script, and measuring how much its tokens repeat."""

from __future__ import annotations

import re
import unicodedata
from itertools import count, pairwise

import numpy as np

_HAN_AND_KANA = "\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
# Thai, Lao, Tibetan, Myanmar and Khmer.
_SOUTHEAST_ASIAN = [chr(code) for code in (*range(0x0E00, 0x10A0), *range(0x1780, 0x1800))]
_LETTERS = "".join([sign for sign in _SOUTHEAST_ASIAN if unicodedata.category(sign)[0] in "LN"])
_MARKS = "".join([sign for sign in _SOUTHEAST_ASIAN if unicodedata.category(sign)[0] == "M"])
# Python's \w leaves out combining marks, which would cut up every word of Hindi. So a word is made of
# whatever is not white space, punctuation, a symbol, or a character of a script without spaces.
_WORD = (
    "[^\x00-/:-@\\[-^`{-\xbf×÷\u0589\u060c\u061b\u061f\u06d4\u0964\u0965\u0e00-\u109f\u1361-\u1368"
    "\u1780-\u17ff\u2000-\u200b\u200e-\u2bff\u2e00-\u30ff\u3400-\u9fff\ue000-\ufaff\ufe00-\ufe6f"
    "\uff00-\uff0f\uff1a-\uff20\uff5b-\U0003ffff]"
)
# Close to spaCy's English tokenizer, for which the published thresholds were set: a punctuation mark is a
# token, and so is a whole URL, number or abbreviation.
_TOKEN = re.compile(
    rf"{_WORD}++(?:(?=[.,:/@])(?:[.@]{_WORD}++|(?<=\d)[,:/]\d++|://[!-'*-~]*[\w/]|\.(?<=\.\w\.))*+)?"
    rf"|['’](?<=\w.)[a-z]{{1,2}}\b|\.\.++|--++|[{_LETTERS}]{{1,8}}+[{_MARKS}]*+|\S"
)
_WIDE = re.compile(f"[{_HAN_AND_KANA}]+")
_HANGUL = re.compile("[\uac00-\ud7a3]+")
_SOUTHEAST_ASIAN_RUN = re.compile(f"[{_LETTERS}{_MARKS}]+")
_ASIAN = re.compile("[\u0e00-\u17ff\u3005-\U0003ffff]")

_FEW_TOKENS = 150  # so short a text often repeats no pair, which a set shows sooner than numpy
TOP_NGRAMS = (2, 3, 4)
DUPLICATE_NGRAMS = (5, 6, 7, 8, 9, 10)


def tokens_of(text: str) -> list[str]:
    """Words and punctuation marks. A Chinese or Japanese character is a word, as is about a syllable of Thai.

    >>> tokens_of("It's 1,000.5 km, हिन्दी 中文")
    ['It', "'s", '1,000.5', 'km', ',', 'हिन्दी', '中', '文']
    """
    if not text.isascii() and _ASIAN.search(text):
        return _TOKEN.findall(text)
    tokens = []
    for piece in text.split():  # most pieces are plain words, which need no regular expression
        if piece.isalpha():
            tokens.append(piece)
        elif piece[-1] in ",." and len(piece) > 2 and piece[:-1].isalpha():
            tokens += (piece[:-1], piece[-1])
        else:
            tokens += _TOKEN.findall(piece)
    return tokens


def script_lengths(text: str) -> tuple[int, int, int]:
    """The number of Chinese and Japanese, of Korean, and of Thai, Lao, Tibetan, Myanmar and Khmer characters."""
    if text.isascii() or not _ASIAN.search(text):
        return 0, 0, 0
    wide, hangul, southeast_asian = (
        sum(map(len, script.findall(text))) for script in (_WIDE, _HANGUL, _SOUTHEAST_ASIAN_RUN)
    )
    return wide, hangul, southeast_asian


def ngram_characters(tokens: list[str]) -> dict[int, int]:
    """For n up to 4, the characters in the most frequent n-gram. From 5, those in n-grams seen earlier.

    An n-gram can repeat only where its first n - 1 tokens do, so each round looks at fewer positions.
    """
    characters = dict.fromkeys((*TOP_NGRAMS, *DUPLICATE_NGRAMS), 0)
    if len(tokens) < _FEW_TOKENS and len(set(pairwise(tokens))) >= len(tokens) - 1:
        return characters
    # A token's number is the position of its first occurrence.
    first: dict[str, int] = {}
    numbers = np.fromiter(map(first.setdefault, tokens, count()), np.int64, len(tokens))
    # Padding that never repeats lets an n-gram run past the end.
    padded = np.concatenate((numbers, np.arange(len(tokens), len(tokens) + DUPLICATE_NGRAMS[-1])))
    starts, groups = np.arange(len(tokens)), numbers
    for n in characters:
        keys = groups * len(padded) + padded[starts + (n - 1)]
        order = keys.argsort()
        ordered = keys[order]
        groups = np.empty_like(keys)  # equal n-grams get the same group
        groups[order] = ordered.searchsorted(ordered)
        frequencies = np.bincount(groups)[groups]
        repeats = (frequencies > 1).nonzero()[0]
        if not len(repeats):
            break
        if n in TOP_NGRAMS:
            top = frequencies.argmax()
            characters[n] = int(frequencies[top]) * len(" ".join(tokens[starts[top] : starts[top] + n]))
        starts, groups = starts[repeats], groups[repeats]
        if n in DUPLICATE_NGRAMS:
            characters[n] = _repeated_characters(n, starts.tolist(), groups.tolist(), tokens)
    return characters


def _repeated_characters(n: int, starts: list[int], groups: list[int], tokens: list[str]) -> int:
    """Count each token once, even where repeated n-grams overlap."""
    seen = set()
    repeated: list[str] = []
    counted_to = 0
    for start, group in zip(starts, groups, strict=True):
        if start < counted_to:
            continue
        if group in seen:
            counted_to = start + n
            repeated += tokens[start:counted_to]
        else:
            seen.add(group)
    return len("".join(repeated))
