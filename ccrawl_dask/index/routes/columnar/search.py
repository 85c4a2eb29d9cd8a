"""Searching the columnar index: as a dataframe, as a stream of tables, or as a count."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ccrawl_dask.archive.config import Archive, redact
from ccrawl_dask.compute.engine import decompress, task
from ccrawl_dask.compute.tasks import computed, current_client
from ccrawl_dask.index.cache import Cache
from ccrawl_dask.index.query import Query
from ccrawl_dask.index.routes.columnar.plan import SCAN_ROWS, Scan, plan_scans
from ccrawl_dask.index.routes.columnar.scan import count_matches, read_matches
from ccrawl_dask.schema import CAPTURES, empty_frame, to_frame
from ccrawl_dask.version import __version__

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

# Without a client, every scan under way is in this process's memory.
_ROWS_AT_ONCE = 2_000_000


def open_cache(query: Query, crawls: Sequence[str], archive: Archive, columns: Sequence[str]) -> Cache:
    """The cache of a search for these columns, or of a count if there are none."""
    return Cache.open(
        "columnar", redact(archive.data_url), crawls, asdict(query), columns, __version__, "arrow"
    )


def search_columnar(query: Query, crawls: Sequence[str], archive: Archive, cache: Cache) -> dd.DataFrame:
    """The captures that match, in the index's order. Building the frame reads only manifests and footers.

    The partitions of a large row group share the task that reads it. To go through them one at a time
    without reading it again for each, use `stream_columnar`.
    """
    import dask
    import dask.dataframe as dd

    parts, scans = [], list(plan_scans(query, crawls, archive, cache))
    for scan in scans:
        compressed = task("scan-columnar", partial(_matches_and_tidy, archive, cache, scan, len(scans)))
        shares = -(-scan.rows // SCAN_ROWS)
        parts += [
            task("unpack-captures", partial(_share, share, shares), compressed) for share in range(shares)
        ]
    with dask.config.set({"dataframe.convert-string": False}):
        if not parts:
            cache.clear()
            return dd.from_pandas(empty_frame(CAPTURES), npartitions=1)
        return dd.from_delayed(parts, meta=empty_frame(CAPTURES), verify_meta=False, prefix="search-columnar")


def stream_columnar(
    query: Query, crawls: Sequence[str], archive: Archive, cache: Cache, schema: pa.Schema = CAPTURES
) -> Generator[pa.Table]:
    """The same captures as tables, read a few scans ahead. Only the columns of `schema` are requested."""
    read = partial(_matches, archive, cache, schema)
    with closing(_results("scan-columnar", read, plan_scans(query, crawls, archive, cache))) as results:
        for compressed in results:
            for data in compressed:
                yield decompress([data], schema)


def count_columnar(query: Query, crawls: Sequence[str], archive: Archive, cache: Cache) -> int:
    """How many captures match. Only the columns that the filters need are requested."""
    scans = plan_scans(query, crawls, archive, cache)
    return sum(_results("count-columnar", partial(_count, archive, cache), scans))


def _count(archive: Archive, cache: Cache, scan: Scan) -> int:
    table = cache.remember(scan.name, lambda: pa.table({"count": [count_matches(archive, scan)]}))
    return int(table["count"][0].as_py())


def _matches(archive: Archive, cache: Cache, schema: pa.Schema, scan: Scan) -> list[bytes]:
    def read() -> pa.Table:
        return pa.table({"compressed": pa.array(read_matches(archive, scan, schema), pa.large_binary())})

    return list(cache.remember(scan.name, read)["compressed"].to_pylist())


def _matches_and_tidy(archive: Archive, cache: Cache, scan: Scan, scans: int) -> list[bytes]:
    compressed = _matches(archive, cache, CAPTURES, scan)
    cache.clear_once_whole(scans)
    return compressed


def _results(name: str, read: Callable[[Scan], Any], scans: Iterator[Scan]) -> Generator[Any]:
    if (first := next(scans, None)) is None:
        return
    ahead = None if current_client() else min(max(_ROWS_AT_ONCE // first.rows, 2), 8)
    yield from computed((task(name, partial(read, scan)) for scan in chain([first], scans)), ahead)


def _share(share: int, shares: int, compressed: list[bytes]) -> pd.DataFrame:
    return to_frame(
        decompress(
            compressed[len(compressed) * share // shares : len(compressed) * (share + 1) // shares], CAPTURES
        )
    )
