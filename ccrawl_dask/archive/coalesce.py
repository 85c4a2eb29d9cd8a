"""Grouping byte ranges into spans, each read by one request."""

from __future__ import annotations

from collections.abc import Sequence

# A request takes about as long as moving a megabyte does, so reading a smaller gap is cheaper than skipping it.
GAP = 1 << 20
# Bounds what one broken request loses and what one reader holds.
MAX_SPAN = 16 << 20
# Bytes per second assumed when the user gives none: 200 Mbit/s.
BANDWIDTH = 25_000_000


def span_starts(
    same_file: Sequence[bool], offsets: Sequence[int], lengths: Sequence[int], gap: int, max_span: int
) -> list[int]:
    """The index of each span's first range, for ranges sorted by file and offset.

    `same_file[i]` says whether range `i` is in the file of the one before it. A range joins the open span
    if at most `gap` bytes lie between them and the span stays within `max_span`. A longer range gets
    a span of its own, shared only with its repeats.

    >>> span_starts([False, True, True], [0, 15, 100], [10, 10, 10], gap=5, max_span=1000)
    [0, 2]
    """
    starts: list[int] = []
    start = stop = 0
    for index, (same, offset, length) in enumerate(zip(same_file, offsets, lengths, strict=True)):
        end = offset + length
        if same and starts and start <= offset <= stop + gap:
            if end > stop:
                if end - start <= max_span:
                    stop = end
                    continue
            elif stop - start <= max_span or (offset, end) == (start, stop):
                continue
        starts.append(index)
        start, stop = offset, end
    return starts
