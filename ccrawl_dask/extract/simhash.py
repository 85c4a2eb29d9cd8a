"""A 64-bit simhash of a text, equal to the one that the Go tool `ccrawl` computes."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

_OTHER_SIGN = re.compile(r"[^\x00-\x7f\w]")
_ASCII_SIGNS_TO_SPACES = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little").astype(np.float64)
_BYTE_PLACES = np.arange(0, 8 * 256, 256)
_FNV_OFFSET = 0xCBF29CE484222325
_FNV_PRIME = 0x100000001B3
_MIN_FOR_NUMPY = 16  # with fewer shingles than this, plain Python is faster than numpy


def simhash(text: str) -> int:
    """Each bit is set if more than half of the distinct three-token shingles set it in their FNV-1a hash."""
    data = _joined_tokens(text)
    if not len(data):
        return 0
    spaces = np.flatnonzero(data == ord(" "))
    starts, ends = np.append(0, spaces + 1), np.append(spaces, len(data))
    if len(starts) >= 3:
        starts, ends = starts[:-2], ends[2:]
    hashes = np.sort(_fnv1a(data, starts, ends))
    hashes = hashes[np.append(True, hashes[1:] != hashes[:-1])]
    # Count each byte value at each of the eight byte positions, and derive the bit counts from that.
    values = hashes.astype("<u8", copy=False).view(np.uint8).reshape(-1, 8) + _BYTE_PLACES
    majority = np.bincount(values.ravel(), minlength=8 * 256).reshape(8, 256) @ _BITS > len(hashes) // 2
    return int.from_bytes(np.packbits(majority, bitorder="little").tobytes(), "little")


def _joined_tokens(text: str) -> NDArray[np.uint8]:
    """The lower-cased tokens as UTF-8, joined by single spaces."""
    text = text.lower()
    if not text.isascii():
        text = _OTHER_SIGN.sub(" ", text)
    data = np.frombuffer(text.encode().translate(_ASCII_SIGNS_TO_SPACES).strip(), np.uint8)
    wanted = data != ord(" ")
    wanted[1:] |= wanted[:-1].copy()
    return data[wanted]


def _fnv1a(data: NDArray[np.uint8], starts: NDArray[np.intp], ends: NDArray[np.intp]) -> NDArray[np.uint64]:
    """Hash all the byte ranges at once, one byte per step.

    The ranges are sorted longest first, so those that still have bytes left are a prefix of the array.
    """
    # numpy uses radix sort for 16-bit integers, which is several times faster.
    order = np.argsort(
        (starts - ends).astype(np.int16 if (ends - starts).max() < 1 << 15 else np.intp), kind="stable"
    )
    starts, ends = starts[order], ends[order]
    lengths = ends - starts
    steps = int(lengths[_MIN_FOR_NUMPY]) if len(lengths) > _MIN_FOR_NUMPY else 0
    hashes = np.full(len(starts), _FNV_OFFSET, np.uint64)
    prime, wide = np.array(_FNV_PRIME, np.uint64), data.astype(np.uint64)
    for step, count in enumerate(np.searchsorted(-lengths, -np.arange(steps)).tolist()):
        unfinished = hashes[:count]
        unfinished ^= wide[step:][starts[:count]]
        unfinished *= prime
    for feature in range(min(_MIN_FOR_NUMPY, len(starts))):
        value = int(hashes[feature])
        for byte in data[starts[feature] + steps : ends[feature]].tobytes():
            value = (value ^ byte) * _FNV_PRIME & 0xFFFFFFFFFFFFFFFF
        hashes[feature] = value
    return hashes
