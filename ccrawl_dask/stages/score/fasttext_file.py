"""A fastText classifier, such as DCLM's quality model or GlotLID."""

from __future__ import annotations

import mmap
import struct
from collections.abc import Sequence
from typing import Any

from ccrawl_dask.errors import UsageError

MAGIC = struct.pack("<i", 793712314)
_SUPERVISED = 3


class FastText:
    """Gives the probability of one label."""

    def __init__(self, path: str, label: str) -> None:
        import fasttext

        self.model, self.label = fasttext.load_model(path), label

    def __call__(self, texts: Sequence[str]) -> list[float]:
        scores = []
        for text in texts:
            labels, probabilities = self.model.predict(" ".join(text.splitlines()), -1, 0.0, "replace")
            # fastText adds 0.00001 to each, and a hierarchical softmax leaves out the least likely labels.
            scores.append(min(1.0, probabilities[labels.index(self.label)]) if self.label in labels else 0.0)
        return scores


def labels_of(path: str, name: str) -> list[str]:
    """The labels of a whole classifier's file, without loading its gigabytes.

    The library checks no sizes. With a file whose download was cut off, it gives wrong scores or fills the memory.
    """
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:

        def take(layout: str) -> tuple[Any, ...]:
            return struct.unpack(f"<{layout}", data.read(struct.calcsize(f"<{layout}")))

        def skip(size: int) -> None:
            data.seek(size, 1)

        def skip_matrix(is_quantized: bool) -> None:
            if not is_quantized:
                rows, columns = take("2q")
                skip(4 * rows * columns)
                return
            has_norms, rows, _, codes = take("?2qi")
            for size in (codes, rows) if has_norms else (codes,):
                skip(size)
                skip(4 * 256 * take("4i")[0])  # the centroids that the codes stand for

        try:
            kind = take("14id")[9]
            entries, words, _, _, pruned = take("3i2q")
            labels = []
            for number in range(entries):
                word = data.read(data.find(b"\0") - data.tell())
                skip(10)  # its end, its count and its type
                if number >= words:
                    labels.append(word.decode(errors="replace"))
            skip(8 * max(0, pruned))
            skip_matrix(is_quantized := take("?")[0])
            skip_matrix(take("?")[0] and is_quantized)
        except (struct.error, ValueError, OverflowError):
            raise UsageError(f"{name} is a fastText file that is cut off or damaged") from None
    if kind != _SUPERVISED:
        raise UsageError(f"{name} holds fastText word vectors, and is not a classifier")
    return labels
