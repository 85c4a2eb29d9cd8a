"""From a page's reference text, or its passages, to a target and a weight for each block."""

from __future__ import annotations

import re
from collections import defaultdict

import numpy as np

from ccrawl_dask.extract.html.inline import clean
from ccrawl_dask.extract.model.measures import Floats
from training.scores import UNSPACED

_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
_SHINGLE = 4


def words(text: str) -> tuple[str, ...]:
    """Lower-case words. Each Chinese or Japanese character counts as one."""
    return tuple(_WORD.findall(clean(text).lower()))


def from_text(blocks: list[tuple[str, ...]], reference: str) -> Floats:
    """The share of each block's words that belong to the reference."""
    wanted = words(reference)
    joined = f" {' '.join(wanted)} "
    shingles = set(zip(*(wanted[n:] for n in range(_SHINGLE)), strict=False))
    lines = {words(line) for line in reference.splitlines()}
    flat = [word for block in blocks for word in block]
    covered = np.zeros(len(flat) + 1)
    for place, shingle in enumerate(zip(*(flat[n:] for n in range(_SHINGLE)), strict=False)):
        if shingle in shingles:
            covered[place + 1 : place + 1 + _SHINGLE] = 1
    lengths = np.array([len(block) for block in blocks])
    ends, running = lengths.cumsum(), covered.cumsum()
    shares = (running[ends] - running[ends - lengths]) / np.maximum(lengths, 1)

    # A short line could be anywhere, such as in a menu: it counts only near other content.
    support = _nearby(shares * np.minimum(lengths, 20))
    copies = defaultdict(list)
    for number, block in enumerate(blocks):
        if block in lines and block and support[number] > 1:
            shares[number] = 1
        if block and shares[number] > 0.5:
            copies[block].append(number)
    for block, numbers in copies.items():
        if len(numbers) > 1:
            allowed = max(1, joined.count(f" {' '.join(block)} "))
            shares[sorted(numbers, key=lambda number: -round(support[number] / 5))[allowed:]] = 0
    # A stray phrase in common is chance; a few words that differ are the reference's tidying.
    return np.clip((shares - 0.15) / 0.7, 0, 1).astype(np.float32)


def _nearby(amounts: np.ndarray) -> np.ndarray:
    return np.convolve(amounts, [0.25, 0.5, 1, 0, 1, 0.5, 0.25])[3:-3]


def from_passages(
    blocks: list[tuple[str, ...]], wanted: tuple[str, ...], unwanted: tuple[str, ...]
) -> tuple[Floats, Floats]:
    """Targets, and how many passages speak for each; most blocks have none."""
    texts = [" ".join(block) for block in blocks]
    joined = " ".join(texts)
    starts = np.cumsum([0] + [len(text) + 1 for text in texts])
    votes = np.zeros((2, len(blocks)), np.float32)
    for side, passages in enumerate((unwanted, wanted)):
        for passage in filter(None, (" ".join(words(passage)) for passage in passages)):
            matches = [match.span() for match in re.finditer(re.escape(passage), joined)]
            # Any copy of an unwanted passage is a fault, but only one copy of a wanted one is content.
            share = 1 / max(1, len(matches)) ** (2 if side else 0.5)
            for start, end in matches:
                first, last = np.searchsorted(starts, [start, end - 1], "right") - 1
                votes[side, first : last + 1] += share / (last - first + 1) ** 0.5
    total = votes.sum(axis=0)
    return votes[1] / np.maximum(total, 1e-6), np.minimum(total, 2)
