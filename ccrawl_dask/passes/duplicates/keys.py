"""The keys that documents are compared by: a hash of the text, and a MinHash signature."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ccrawl_dask.text.words import Hashes, mix, normalize, word_hashes

# FineWeb's settings.
BANDS, HASHES_PER_BAND, SHINGLE_WORDS = 14, 8, 5
# Only one byte of each minimum is kept. Unrelated bytes agree 1 time in 256, which hardly changes an estimate.
SIGNATURE_BYTES = BANDS * HASHES_PER_BAND
_TEXT_HASH_BYTES = 16

KEY_FIELDS = (
    pa.field("text_hash", pa.binary(_TEXT_HASH_BYTES)),
    pa.field("minhash", pa.binary(SIGNATURE_BYTES)),
)

# Texts are hashed in groups of about this many characters, so that the arrays fit in the CPU's cache.
_GROUP_CHARACTERS = 200_000
# A piece of a long text, which ends at white space unless there is none nearby.
_PIECE = re.compile(rf".{{1,{_GROUP_CHARACTERS}}}\S{{0,{_GROUP_CHARACTERS}}}", re.DOTALL)
# Multiplying by an odd number permutes the 32-bit integers.
_MULTIPLIERS = mix(np.arange(1, SIGNATURE_BYTES + 1, dtype=np.uint64)).astype(np.uint32) | np.uint32(1)


def keys_of(proses: Sequence[str], mode: str) -> pa.Table:
    """One row of `KEY_FIELDS` for each text. The keys are the same in every process and in every batch.

    `minhash` is null unless `mode` is "near" and the text has words. A blank text has no `text_hash` either,
    and is never a duplicate.

    >>> first, second = keys_of(["Hello, world!", "hello  WORLD"], "text")["text_hash"]
    >>> first == second
    True
    """
    check_mode(mode)
    text_hashes: list[bytes | None] = []
    signatures: list[bytes | None] = []
    for texts in _groups(proses):
        words, counts = _words_of(texts)
        ends = np.cumsum(counts).tolist()
        for text, count, end in zip(texts, counts.tolist(), ends, strict=True):
            text_hashes.append(_text_hash(text, words[end - count : end]))
        if mode == "near":
            rows = iter(_signatures(words, counts[counts > 0]))
            signatures += [next(rows).tobytes() if count else None for count in counts.tolist()]
        else:
            signatures += [None] * len(texts)
    return pa.table([text_hashes, signatures], schema=pa.schema(KEY_FIELDS))


def check_mode(mode: str) -> None:
    if mode not in ("text", "near"):
        raise ValueError(f"mode must be 'text' or 'near', not {mode!r}")


def signature_matrix(signatures: pa.ChunkedArray) -> NDArray[np.uint8]:
    """A `minhash` column without nulls, as an array with one row for each document."""
    array = signatures.combine_chunks()
    data = np.frombuffer(array.buffers()[1] or b"", np.uint8)
    first, end = array.offset * SIGNATURE_BYTES, (array.offset + len(array)) * SIGNATURE_BYTES
    return data[first:end].reshape(-1, SIGNATURE_BYTES)


def _groups(proses: Sequence[str]) -> Iterator[list[str]]:
    """The normalized texts, in order. A text that is longer than a group is alone in its group."""
    group: list[str] = []
    size = 0
    for text in map(normalize, proses):
        if group and size + len(text) > _GROUP_CHARACTERS:
            yield group
            group, size = [], 0
        group.append(text)
        size += len(text) + 1
    if group:
        yield group


def _words_of(texts: list[str]) -> tuple[Hashes, NDArray[np.intp]]:
    if len(texts[0]) <= _GROUP_CHARACTERS:
        return word_hashes(texts)
    words = np.concatenate([word_hashes([piece[0]])[0] for piece in _PIECE.finditer(texts[0])])
    return words, np.array([len(words)])


def _text_hash(text: str, words: Hashes) -> bytes | None:
    # A text of only symbols, such as emoji, is compared by those symbols.
    data = words.tobytes() or "".join(text.split()).encode(errors="surrogatepass")
    return hashlib.blake2b(data, digest_size=_TEXT_HASH_BYTES).digest() if data else None


def _signatures(words: Hashes, counts: NDArray[np.intp]) -> NDArray[np.uint8]:
    """One row of bytes for each text. Every text has at least one word."""
    shingles, starts = _shingles(words, counts)
    # 32-bit arithmetic is faster. Both halves are used, so that a collision in one cannot join two short texts.
    halves = shingles.astype(np.uint32), (shingles >> 32).astype(np.uint32)
    minimums = np.empty((SIGNATURE_BYTES, len(counts)), np.uint32)
    permuted = np.empty(len(shingles), np.uint32)
    for number, multiplier in enumerate(_MULTIPLIERS):
        np.multiply(halves[number % 2], multiplier, out=permuted)
        np.minimum.reduceat(permuted, starts, out=minimums[number])
    # The top byte of a product depends on every bit of the minimum.
    return ((minimums * np.uint32(0x9E3779B1)) >> 24).T.astype(np.uint8, order="C")


def _shingles(words: Hashes, counts: NDArray[np.intp]) -> tuple[Hashes, NDArray[np.intp]]:
    """The hash of every run of five words, and where each text's hashes start. A shorter text is one shingle."""
    padding = np.maximum(SHINGLE_WORDS - counts, 0)
    words = np.insert(words, np.repeat(np.cumsum(counts), padding), 0)
    counts = counts + padding
    hashes = words.copy()
    for distance in range(1, SHINGLE_WORDS):
        hashes *= np.uint64(0xD1342543DE82EF95)
        hashes[:-distance] += words[distance:]
    runs_past_the_end = np.cumsum(counts)[:, None] - np.arange(1, SHINGLE_WORDS)
    shingle_counts = counts - (SHINGLE_WORDS - 1)
    return mix(np.delete(hashes, runs_past_the_end.ravel())), np.cumsum(shingle_counts) - shingle_counts
