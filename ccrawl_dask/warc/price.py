"""What fetching a list would cost, from the same spans that the run would request, and the gap that costs least."""

from __future__ import annotations

import bisect
import functools
import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.coalesce import BANDWIDTH, GAP
from ccrawl_dask.archive.config import Archive, is_url, origin
from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.spellings import TIME_LEAVES_OUT, counted, format_duration, format_size
from ccrawl_dask.warc.payload import LARGEST
from ccrawl_dask.warc.plan import KEY, Coalescing, compact, equals_previous, starts_of_spans, whole_spans

log = logging.getLogger("ccrawl_dask")

# Pricing a row takes about 500 bytes, so a large table is priced in slices.
_SLICE_ROWS = 100_000

# A longer list is judged from evenly spaced slices of it.
_SAMPLE_ROWS, _SAMPLED_TOGETHER = 200_000, 1_000


@dataclass(frozen=True)
class Price:
    """The cost of a run with no retries."""

    locations: int
    requests: int
    # Bytes downloaded, including the gaps between records.
    warc_bytes: int
    record_bytes: int
    # The time that the rate limit or the bandwidth needs, whichever is longer. Conversion is not included.
    seconds: float
    # Whether it is the rate limit that needs longer.
    rate_bound: bool = False

    @property
    def times_fewer(self) -> float:
        return self.locations / self.requests if self.requests else 1.0

    @property
    def amplification(self) -> float:
        return self.warc_bytes / self.record_bytes if self.record_bytes else 1.0

    def figures(self) -> dict[str, Any]:
        figures = {name: value for name, value in asdict(self).items() if name != "rate_bound"}
        return {**figures, "times_fewer": self.times_fewer, "amplification": self.amplification}

    def __str__(self) -> str:
        requests = f"{counted(self.locations, 'location')} in {counted(self.requests, 'request')}"
        size = f"{format_size(self.warc_bytes)} for {format_size(self.record_bytes)} of records"
        if round(self.times_fewer, 1) > 1:
            requests += f" ({self.times_fewer:.1f}x fewer than one request per record)"
        if round(self.amplification, 2) > 1:
            size += f" ({self.amplification:.2f}x the bytes)"
        return f"{requests}\n  {size}\n  about {format_duration(self.seconds)} {TIME_LEAVES_OUT}"


def price(
    batches: Iterable[pa.Table], coalescing: Coalescing | None, archive: Archive, bandwidth: int = BANDWIDTH
) -> Price:
    """The cost of fetching these tables of locations. No span may continue from one table into the next."""
    locations = warc_bytes = record_bytes = 0
    requests: Counter[str] = Counter()
    slices = ((batch[n : n + _SLICE_ROWS] for n in range(0, len(batch), _SLICE_ROWS)) for batch in batches)
    for table in (table for tables in slices for table in whole_spans(tables, coalescing)):
        if not len(table):
            continue
        starts = np.array(starts_of_spans(table, coalescing))
        offsets, lengths = table["offset"].to_numpy(), table["length"].to_numpy()
        sizes = np.maximum.reduceat(offsets + lengths, starts) - offsets[starts]
        files = pc.dictionary_encode(table["filename"].take(starts).combine_chunks())
        hosts = np.array([_host(archive, name) for name in files.dictionary.to_pylist()])
        hosts = hosts[files.indices.to_numpy()]
        # `Span.url` refuses the others without a request.
        sent = (hosts != "") & (np.minimum.reduceat(lengths, starts) <= LARGEST) & (sizes > 0)
        for host, count in zip(*np.unique(hosts[sent], return_counts=True), strict=True):
            requests[host] += int(count)
        locations += len(table)
        warc_bytes += int(sizes[sent].sum())
        record_bytes += int(lengths.sum())
    waits = [count / rate for host, count in requests.items() if (rate := archive.rate_for(host))]
    seconds = max([warc_bytes / bandwidth, *waits])
    rate_bound = seconds > warc_bytes / bandwidth
    return Price(locations, requests.total(), warc_bytes, record_bytes, seconds, rate_bound)


def _host(archive: Archive, name: str) -> str:
    try:
        url = archive.url(name)
    except UnreadableError:
        return ""
    return origin(url if is_url(name) else archive.data_url)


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
        for first in range(0, len(table), _SAMPLED_TOGETHER):
            if number % every == 0:
                kept.append(compact(table.select(KEY).slice(first, _SAMPLED_TOGETHER)))
                held += len(kept[-1])
            if held > _SAMPLE_ROWS:
                kept, every = kept[::2], 2 * every
                held = sum(map(len, kept))
            number += 1
    return (pa.concat_tables(kept).combine_chunks() if kept else None), total
