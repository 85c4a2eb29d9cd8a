"""The small keys that documents are compared by. They are the same in every process and in every batch."""

from __future__ import annotations

import hashlib
import re
import zlib
from array import array
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ccrawl_dask.text.prose import prose_of
from ccrawl_dask.text.words import Hashes, Words, mix, words_in_groups

# FineWeb's settings. At its threshold, a band has 8 hashes.
BANDS, SHINGLE_WORDS = 14, 5
_MOST_HASHES_IN_A_BAND = 16
# The sketch has four bits for each of this many bins.
BINS = 256
_OPENING_WORDS, _ENDING_WORDS, MOST_NUMBERS = 96, 24, 48

KEYS = pa.schema(
    {
        # Of all the words, and of the exact code, tables and formulas. Null for a blank text.
        "text_hash": pa.binary(16),
        # The rest is null unless near duplicates are looked for. Documents that share a band are compared.
        "bands": pa.binary(8 * BANDS),
        # For each bin, 0 if no shingle falls into it, and otherwise a hash from 1 to 15 of the least that does.
        "sketch": pa.binary(BINS // 2),
        "shingles": pa.int32(),
        # A hash of the first heading. If there is none, the negated hash of the title.
        "headline": pa.int64(),
        # One byte for each of the first words, and for each of the last.
        "opening": pa.binary(),
        "ending": pa.binary(),
        # The least 16-bit hashes of its numbers. Their top two bits are 0 for a price, 1 for others, and 2 for a date.
        "numbers": pa.binary(),
    }
)

_HEADLINE = re.compile(r"^#{1,3} +(.*)", re.MULTILINE)
_LINK_TARGET = re.compile(r"\]\([^)]*\)")
# The sign of a formula in plain text. The `=` of a URL's query has no space beside it.
_EQUALS = r"(?<=[=≠≤≥≈])(?:(?<=[ \d)].)|(?=[ (]))"
# An operator counts only after a number, a bracket or a single letter.
_OPERATOR = (
    r"(?<=[+×÷^])(?:(?<=[\d)].)|(?<=[\d)] .)|(?<=\b[a-zA-Z].)|(?<=[\W\d][a-zA-Z] .))"
    r"(?= ?(?:\d(?!\d+ \d)|\(|[a-zA-Z]\b))"
)
_FORMULA_SIGN = re.compile(rf"[=≠≤≥≈+×÷^√∫∑-](?:(?<=-) \d+[a-z]\b|{_EQUALS}|{_OPERATOR}|(?<=[√∫∑]))")
_POWER = re.compile(r"<(?<=[\W\d][A-Za-z]<)su[bp]>[^<\[]{1,12}<")
# The signs in C# and -40 are no punctuation.
_SIGN_IN_A_WORD = re.compile(r"[#-](?:(?<=\b[A-Za-z]#)|(?<![^\s(].)(?<=-)(?=\d))")
_AS_SYMBOL = {"#": "♯", "-": "−"}
_NUMBER = re.compile(
    r"[0-9](?<![A-Za-z0-9].)\d*+(?:(?P<date>(?:[-./]\d+){2}(?![\d,])|(?::\d\d)+)|(?:[.,]\d+)*)"
)
_CURRENCY = re.compile(r"[$¢-¥₠-⃀元円원]|\b(?:USD|EUR|GBP|CHF|kr|zł)\b")
# In a text with more such formulas than this, where they begin and end is too uncertain to compare them all.
_MANY_EQUATIONS, _SAMPLED_EQUATIONS = 12, 2
# One side of such a formula ends at a word of three letters, or at the end of a line.
_SIDE = re.compile(r"(?:(?![^\W\d]{3})[^\n]){0,40}")
# Multiplying by an odd number permutes the 32-bit integers.
_MULTIPLIERS = mix(np.arange(1, BANDS * _MOST_HASHES_IN_A_BAND + 1, dtype=np.uint64)).astype(
    np.uint32
) | np.uint32(1)
_ODD = np.uint64(0xD1342543DE82EF95)


def keys_of(markdowns: Sequence[str], titles: Sequence[str | None], threshold: float | None) -> pa.Table:
    """One row of `KEYS` for each document. With no `threshold`, only equal texts are looked for.

    >>> first, second = keys_of(["Hello, world!", "hello  WORLD"], ["", ""], None)["text_hash"]
    >>> first == second
    True
    """
    texts, exact = zip(*map(_text_and_exact_part, markdowns), strict=True) if markdowns else ((), ())
    columns: dict[str, list[object]] = {name: [] for name in KEYS.names}
    for first, words in words_in_groups(texts, symbols=True):
        own = exact[first : first + len(words.counts)]
        hashes = list(map(_text_hash, texts[first:], own, words.of_each(words.hashes)))
        columns["text_hash"] += hashes
        if threshold is not None:
            for name, values in _near_keys(words, own, hashes, threshold).items():
                columns[name] += values
    if threshold is not None:
        columns["numbers"] += map(_numbers, texts)
        headings = [_HEADLINE.search(markdown, 0, 500) for markdown in markdowns]
        lines = (
            _LINK_TARGET.sub("", one[1]) if one else title or ""
            for one, title in zip(headings, titles, strict=True)
        )
        headlines = (one for _, words in words_in_groups(lines) for one in words.of_each(words.hashes))
        columns["headline"] += (
            int.from_bytes(_digest(one.tobytes(), 7)) * (1 if heading else -1)
            for one, heading in zip(headlines, headings, strict=True)
        )
    return pa.table({name: values or [None] * len(texts) for name, values in columns.items()}, schema=KEYS)


def hashes_in_a_band(threshold: float) -> int:
    """The most with which nine in ten pairs at this similarity still share a band.

    >>> [hashes_in_a_band(threshold) for threshold in (0.5, 0.8, 0.9)]
    [2, 8, 16]
    """
    sizes = range(1, _MOST_HASHES_IN_A_BAND + 1)
    return max(size for size in sizes if (1 - threshold**size) ** BANDS <= 0.1)


def _text_and_exact_part(markdown: str) -> tuple[str, bytes]:
    """All of a document's text, and a hash of the part in which any difference but white space is a real one."""
    prose = prose_of(markdown)
    equations = [_formula_around(prose, sign.start()) for sign in _FORMULA_SIGN.finditer(prose)]
    if len(equations) > _MANY_EQUATIONS:
        distinct = {"".join(one.split()).encode(errors="surrogatepass") for one in equations}
        equations = list(
            map(str, sorted(zlib.crc32(one) for one in distinct if len(one) > 4)[:_SAMPLED_EQUATIONS])
        )
    parts = (prose.code, prose.tables, prose.formulas)
    others = (_indentation(prose.code), *equations, *_POWER.findall(markdown))
    exact = "\0".join("".join(part.split()) for part in (*parts, *others))
    text = _SIGN_IN_A_WORD.sub(lambda sign: _AS_SYMBOL[sign[0]], prose)
    return "\n".join([text, *parts]), _digest(exact.encode(errors="surrogatepass"), 8)


def _indentation(code: str) -> str:
    """Where each line stands among the levels, if the code is like Python or YAML, in which that has a meaning."""
    if ":\n" not in code:
        return ""
    widths = [len(line) - len(line.lstrip()) for line in code.expandtabs().splitlines() if line.strip()]
    levels = {width: level for level, width in enumerate(sorted(set(widths)))}
    return ",".join(str(levels[width]) for width in widths)


def _numbers(text: str) -> bytes:
    hashes = set()
    for number in _NUMBER.finditer(text):
        start, end = number.span()
        kind = 2 if number["date"] else 0 if _CURRENCY.search(text, max(0, start - 4), end + 4) else 1
        hashes.add(kind << 14 | zlib.crc32(number[0].encode()) & 0x3FFF)
    return array("H", sorted(hashes)[:MOST_NUMBERS]).tobytes()


def _formula_around(text: str, place: int) -> str:
    before, after = _SIDE.match(text[max(0, place - 45) : place][::-1]), _SIDE.match(text, place)
    return f"{before[0]}{after[0]}".rstrip(" .,") if before and after else ""


def _digest(data: bytes, size: int) -> bytes:
    return hashlib.blake2b(data, digest_size=size).digest()


def _text_hash(text: str, exact: bytes, words: Hashes) -> bytes | None:
    # A text of only signs, such as emoji, is compared by those.
    data = words.tobytes() or "".join(text.split()).encode(errors="surrogatepass")
    return _digest(exact + data, 16) if data else None


def _near_keys(
    words: Words, exact: Sequence[bytes], text_hashes: Sequence[bytes | None], threshold: float
) -> dict[str, list[object]]:
    shingles, counts = _shingles(words)
    starts = np.cumsum(counts) - counts
    # Only documents with the same exact part can share a band. One with no words resembles only its own text.
    salts = [
        one if count else (own or one)[:8]
        for one, own, count in zip(exact, text_hashes, words.counts, strict=True)
    ]
    bands = mix(np.frombuffer(b"".join(salts), "<u8") + np.arange(BANDS, dtype=np.uint64)[:, None])
    # 32-bit arithmetic is faster. Both halves are used, so that a collision in one cannot join two short texts.
    halves = shingles.astype(np.uint32), (shingles >> 32).astype(np.uint32)
    permuted = np.empty(len(shingles), np.uint32)
    for number in range(BANDS * hashes_in_a_band(threshold)):
        np.multiply(halves[number // BANDS % 2], _MULTIPLIERS[number], out=permuted)
        bands[number % BANDS] *= _ODD
        bands[number % BANDS] += np.minimum.reduceat(permuted, starts)
    least = np.full(len(counts) * BINS, empty := np.iinfo(np.uint64).max, np.uint64)
    bins = np.repeat(np.arange(len(counts)) * BINS, counts) + (shingles & np.uint64(BINS - 1)).astype(np.intp)
    np.minimum.at(least, bins, shingles)
    values = np.where(least == empty, 0, 1 + (least >> np.uint64(8)) % np.uint64(15)).astype(np.uint8)
    letters = (words.hashes >> np.uint64(56)).astype(np.uint8)
    each = words.of_each(letters)
    return {
        "bands": [row.tobytes() for row in bands.T],
        "sketch": [row.tobytes() for row in (values[::2] << 4 | values[1::2]).reshape(len(counts), -1)],
        "shingles": counts.tolist(),
        "opening": [own[:_OPENING_WORDS].tobytes() for own in each],
        "ending": [own[-_ENDING_WORDS:].tobytes() for own in each],
    }


def _shingles(words: Words) -> tuple[Hashes, NDArray[np.intp]]:
    """The hash of every run of five words, and how many each text has. A shorter text is one shingle."""
    padding = np.maximum(SHINGLE_WORDS - words.counts, 0)
    padded = np.insert(words.hashes, np.repeat(np.cumsum(words.counts), padding), 0)
    counts, hashes = words.counts + padding, padded.copy()
    for distance in range(1, SHINGLE_WORDS):
        hashes *= _ODD
        hashes[:-distance] += padded[distance:]
    runs_past_the_end = np.cumsum(counts)[:, None] - np.arange(1, SHINGLE_WORDS)
    return mix(np.delete(hashes, runs_past_the_end.ravel())), counts - (SHINGLE_WORDS - 1)
