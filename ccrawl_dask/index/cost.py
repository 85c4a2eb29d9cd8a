"""What reading an index costs, worked out before it is read."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import TypeVar

from ccrawl_dask.archive.coalesce import BANDWIDTH
from ccrawl_dask.spellings import counted, format_duration, format_size

T = TypeVar("T")

# A job's dry run reads a sample of about this many bytes, if the whole search would read more.
SAMPLE_BYTES = 256 << 20


@dataclass(frozen=True)
class Cost:
    """Roughly the most that a run without retries reads. `min_bytes` are read even if no row matches."""

    index_rows: int = 0
    requests: int = 0
    min_bytes: int = 0
    bytes: int = 0

    def __add__(self, other: Cost) -> Cost:
        return Cost(*map(operator.add, astuple(self), astuple(other)))

    def seconds(self, rate: float) -> float:
        """The longer of the transfer and the wait for `rate`, which is requests a second or 0 for no limit."""
        return max(self.bytes / BANDWIDTH, self.requests / rate if rate else 0)

    def describe(self, rate: float) -> str:
        size = format_size(self.bytes)
        if self.min_bytes < self.bytes:
            size = f"between {format_size(self.min_bytes)} and {size}" if self.min_bytes else f"up to {size}"
        return (
            f"{size} in up to {counted(self.requests, 'request')}, "
            f"for up to {counted(self.index_rows, 'index row')}. "
            f"That takes up to {format_duration(self.seconds(rate))} at {BANDWIDTH / 1e6:g} MB/s, "
            "not counting filtering, reductions, slow replies or retries"
        )


def evenly_spaced(items: Sequence[T], share: float, at_least: int = 8) -> list[T]:
    """This share of the items, from the middles of equal stretches.

    >>> evenly_spaced(range(100), 0.04, at_least=1)
    [12, 37, 62, 87]
    """
    count = min(len(items), max(at_least, round(len(items) * share)))
    return [items[(2 * number + 1) * len(items) // (2 * count)] for number in range(count)]
