"""`--gap auto`: finding the gap with which a list of locations is fetched soonest."""

from __future__ import annotations

import bisect
import functools
import logging
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ccrawl_dask.archive.coalesce import GAP
from ccrawl_dask.archive.config import Archive
from ccrawl_dask.spellings import format_duration, format_size
from ccrawl_dask.warc.plan import KEY, Coalescing, compact, equals_previous
from ccrawl_dask.warc.price import Price, price

log = logging.getLogger("ccrawl_dask")

# A longer list is judged from evenly spaced slices of it.
_SAMPLE_ROWS, _SLICE_ROWS = 200_000, 1_000


def resolve_gap(
    wanted: Coalescing, tables: Iterable[pa.Table], archive: Archive, bandwidth: int
) -> Coalescing:
    """`wanted`, with the fastest gap in place of "auto". `tables` is read only in that case."""
    return fastest_gap(tables, wanted.max_span, archive, bandwidth) if wanted.auto else wanted


def fastest_gap(tables: Iterable[pa.Table], max_span: int, archive: Archive, bandwidth: int) -> Coalescing:
    """The coalescing that finishes soonest for these locations, which are sorted by file and offset.

    A wider gap needs fewer requests and more bytes, so the best is where the time for the archive's rate
    limit meets the time for the download at `bandwidth` bytes per second. The choice is logged.
    """
    sample, total = _sample(tables)
    if sample is None:
        return Coalescing(GAP, max_span)

    @functools.cache
    def cost(gap: int) -> Price:
        return price([sample], Coalescing(gap, max_span), archive, bandwidth)

    # Only a gap that equals the distance between two records changes any request.
    offsets, lengths = sample["offset"].to_numpy(), sample["length"].to_numpy()
    distances = (offsets[1:] - offsets[:-1] - lengths[:-1])[equals_previous(sample, ["filename"])[1:]]
    gaps = [0, *np.unique(distances[(distances > 0) & (distances < max_span)]).tolist()]
    meet = (
        bisect.bisect_left(gaps, True, key=lambda gap: not cost(gap).rate_bound) if cost(0).rate_bound else 0
    )
    # `max_span` can make a wider gap slightly worse in both ways, so the default is compared too.
    best = min(
        [*gaps[max(0, meet - 1) : meet + 1], GAP], key=lambda gap: (cost(gap).seconds, cost(gap).requests)
    )
    speed = f"{format_size(bandwidth)}/s"
    if not meet:
        why = f"the bandwidth ({speed}) is the limit and the request rate is not, so no bytes are wasted"
    elif meet == len(gaps):
        why = (
            f"the request rate is the limit and the bandwidth ({speed}) is not, so all that can be is merged"
        )
    else:
        why = f"a narrower gap waits longer for the rate limit, and a wider one for the download at {speed}"
    here, default = (format_duration(cost(gap).seconds * total / len(sample)) for gap in (best, GAP))
    log.info(
        "gap auto: %s, because %s. About %s to download, against %s at %s",
        format_size(best),
        why,
        here,
        default,
        format_size(GAP),
    )
    return Coalescing(best, max_span)


def _sample(tables: Iterable[pa.Table]) -> tuple[pa.Table | None, int]:
    """All rows if there are few, or else every nth slice of them; and the number of all rows."""
    kept: list[pa.Table] = []
    total, number, every = 0, 0, 1
    held = 0
    for table in tables:
        total += len(table)
        for first in range(0, len(table), _SLICE_ROWS):
            if number % every == 0:
                kept.append(compact(table.select(KEY).slice(first, _SLICE_ROWS)))
                held += len(kept[-1])
            if held > _SAMPLE_ROWS:
                kept, every = kept[::2], 2 * every
                held = sum(map(len, kept))
            number += 1
    return (pa.concat_tables(kept).combine_chunks() if kept else None), total
