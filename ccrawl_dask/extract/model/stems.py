"""The words of `class`, `id` and `role` attributes as numbers, cut with numpy because there are hundreds."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

Stems = NDArray[np.uint64]

# Only a word's start counts, so that comment, comments and commentlist agree.
_LETTERS = 6
_OTHER, _SMALL, _CAPITAL, _OPENER = range(4)
_OPENS = "\x01"
_CLASS = np.zeros(256, np.uint8)
_CLASS[ord("a") : ord("z") + 1], _CLASS[ord("A") : ord("Z") + 1], _CLASS[ord(_OPENS)] = (
    _SMALL,
    _CAPITAL,
    _OPENER,
)
# By the classes of two neighbouring bytes: whether a word starts at the second, and ends with the first.
_STARTS = np.array([[0, 1, 1, 1], [0, 0, 1, 1], [0, 0, 0, 1], [0, 0, 0, 1]], bool).ravel()
_ENDS = np.array([[0, 0, 0, 0], [1, 0, 1, 1], [1, 0, 0, 1], [1, 0, 0, 1]], bool).ravel()
_MASKS = np.array([(1 << 8 * length) - 1 for length in range(_LETTERS + 1)], np.uint64)


def stems_of(tags: list[str]) -> tuple[Stems, NDArray[np.bool_]]:
    """The stems of start tags such as `div post-body mainColumn`, and which of them open a tag.

    A stem is its lower-case bytes read as one number. That of a tag's name differs from the same word's
    in a class, and keeps the digit of `h1`.
    """
    text = _OPENS + _OPENS.join(tags)
    if text.count(_OPENS) != len(tags):
        text = "".join([_OPENS + tag.replace(_OPENS, " ") for tag in tags])
    data = f" {text}        ".encode()
    classes = _CLASS.take(np.frombuffer(data, np.uint8))
    pairs = classes[:-1] * 4 + classes[1:]
    starts = _STARTS.take(pairs).nonzero()[0] + 1
    lengths = _ENDS.take(pairs).nonzero()[0] + 1 - starts
    opens = classes.take(starts) == _OPENER
    wanted = lengths > 1
    lengths = np.minimum(np.maximum(lengths, 3 * opens), _LETTERS)
    eights: Stems = np.ndarray(len(data) - 7, "<u8", data.lower(), strides=(1,))
    return (eights[starts] & _MASKS.take(lengths))[wanted], opens[wanted]
