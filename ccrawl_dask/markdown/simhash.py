"""The 64-bit simhash that the Go tool `ccrawl` gives a text."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

_TOKEN = re.compile(r"[^\W_]+")
_ASCII_SIGNS_TO_SPACES = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))
_FNV_OFFSET = 0xCBF29CE484222325
_FNV_PRIME = 0x100000001B3
_WORTH_AN_ARRAY = 16  # for fewer features than this, plain Python is quicker


def simhash(text: str) -> int:
    """Each bit is set if more than half of the distinct three-token shingles set it in their FNV-1a hash."""
    joined = _joined_tokens(text)
    if not joined:
        return 0
    data = np.frombuffer(joined, np.uint8)
    spaces = np.flatnonzero(data == ord(" "))
    starts, ends = np.append(0, spaces + 1), np.append(spaces, len(data))
    if len(starts) >= 3:
        starts, ends = starts[:-2], ends[2:]
    hashes = np.sort(_fnv1a(data, starts, ends))
    hashes = hashes[np.append(True, hashes[1:] != hashes[:-1])]
    bits = np.unpackbits(hashes.astype("<u8").view(np.uint8), bitorder="little").reshape(-1, 64)
    majority = bits.sum(axis=0, dtype=np.uint32) > len(hashes) // 2
    return int.from_bytes(np.packbits(majority, bitorder="little").tobytes(), "little")


def _joined_tokens(text: str) -> bytes:
    # Splitting at ASCII signs settles most words, at a third of the expression's cost.
    words = text.lower().encode(errors="replace").translate(_ASCII_SIGNS_TO_SPACES).decode().split()
    tokens = [word if word.isalnum() else " ".join(_TOKEN.findall(word)) for word in words]
    return " ".join(filter(None, tokens)).encode()


def _fnv1a(data: NDArray[np.uint8], starts: NDArray[np.intp], ends: NDArray[np.intp]) -> NDArray[np.uint64]:
    """Hash all the ranges together, a byte at a time. Longest first, so the unfinished are always a prefix."""
    order = np.argsort(starts - ends)
    starts, ends = starts[order], ends[order]
    lengths = ends - starts
    steps = int(lengths[_WORTH_AN_ARRAY]) if len(lengths) > _WORTH_AN_ARRAY else 0
    hashes = np.full(len(starts), _FNV_OFFSET, np.uint64)
    prime = np.uint64(_FNV_PRIME)
    for step, count in enumerate(np.searchsorted(-lengths, -np.arange(steps)).tolist()):
        unfinished = hashes[:count]
        unfinished ^= data[step:].take(starts[:count])
        unfinished *= prime
    for feature in range(min(_WORTH_AN_ARRAY, len(starts))):
        value = int(hashes[feature])
        for byte in data[starts[feature] + steps : ends[feature]].tobytes():
            value = (value ^ byte) * _FNV_PRIME & 0xFFFFFFFFFFFFFFFF
        hashes[feature] = value
    return hashes
