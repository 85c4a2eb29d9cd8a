"""What fetching a list would cost, worked out from the same spans that the run would request."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.coalesce import BANDWIDTH
from ccrawl_dask.archive.config import Archive, is_url, origin
from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.spellings import counted, format_duration, format_size
from ccrawl_dask.warc.payload import LARGEST
from ccrawl_dask.warc.plan import Coalescing, starts_of_spans, whole_spans

# Pricing a row takes about 500 bytes, so a large table is priced in slices.
_SLICE_ROWS = 100_000

# Follows every estimate of the time that a fetch takes.
TIME_LEAVES_OUT = "to download, not counting conversion, slow replies or retries"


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
    requests: dict[str, int] = {}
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
            requests[host] = requests.get(host, 0) + int(count)
        locations += len(table)
        warc_bytes += int(sizes[sent].sum())
        record_bytes += int(lengths.sum())
    waits = [count / rate for host, count in requests.items() if (rate := archive.rate_for(host))]
    seconds = max([warc_bytes / bandwidth, *waits])
    return Price(
        locations, sum(requests.values()), warc_bytes, record_bytes, seconds, seconds > warc_bytes / bandwidth
    )


def _host(archive: Archive, name: str) -> str:
    try:
        url = archive.url(name)
    except UnreadableError:
        return ""
    return origin(url if is_url(name) else archive.data_url)
