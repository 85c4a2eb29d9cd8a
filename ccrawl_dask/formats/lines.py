"""A block of bytes as lines of text."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from ccrawl_dask.formats.decoding import decode
from ccrawl_dask.schema import TEXT, bounds_and_bytes

# Searching this much at a time stays in the processor's cache, and is ten times faster than a whole block.
_STEP = 1 << 16


def line_ends(data: bytes) -> np.ndarray:
    """The position after each newline."""
    codes = np.frombuffer(data, np.uint8)
    starts = range(0, len(codes) + 1, _STEP)
    return np.concatenate([np.flatnonzero(codes[at : at + _STEP] == ord("\n")) + at + 1 for at in starts])


def split_lines(data: bytes) -> pa.Array:
    """The lines of a block, each with its line end, in one buffer. Only `\\n` ends a line."""
    if data and not data.endswith(b"\n"):
        data += b"\n"
    bounds = np.concatenate([[0], line_ends(data)]).astype(np.int64)
    lines = pa.Array.from_buffers(TEXT, len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(data)])
    try:
        lines.validate(full=True)
    except pa.ArrowInvalid:
        return pa.array([decode(line) + "\n" for line in data.split(b"\n")[:-1]], TEXT)
    return lines


def joined(texts: pa.Array) -> pa.Buffer:
    """The bytes of all the values, end to end, without a copy."""
    bounds, data = bounds_and_bytes(texts)
    return data[bounds[0] : bounds[-1]]


def first_bytes(lines: pa.Array) -> np.ndarray:
    """The first byte of each line."""
    bounds, data = bounds_and_bytes(lines)
    return np.frombuffer(data, np.uint8)[bounds[:-1]]
