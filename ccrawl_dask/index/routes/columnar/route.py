"""Searching the columnar index: as a dataframe, as a stream of tables, or as a count."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import dask
import pyarrow as pa

from ccrawl_dask.archive.config import Archive, redact
from ccrawl_dask.compute.engine import decompress, task
from ccrawl_dask.compute.tasks import computed, current_client
from ccrawl_dask.index.cache import Cache
from ccrawl_dask.index.routes.columnar.plan import SCAN_ROWS, Scan, plan_scans
from ccrawl_dask.index.routes.columnar.scan import count_matches, read_matches
from ccrawl_dask.index.routes.route import FEW_PARTITIONS, Route
from ccrawl_dask.schema import CAPTURES, empty_frame, to_frame
from ccrawl_dask.version import __version__

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

# Without a client, every scan under way is in this process's memory.
_ROWS_AT_ONCE = 2_000_000


class ColumnarRoute(Route):
    """Without a reduction it starts no cluster, because Arrow decodes outside the GIL and threads do as well."""

    def frame(self) -> dd.DataFrame:
        """The partitions of a large row group share one task, so `tables` is better for taking them in turn."""
        import dask.dataframe as dd

        cache = self._open_cache(CAPTURES.names)
        partitions, scans = [], list(self._scans(cache))
        for scan in scans:
            compressed = task(
                "scan-columnar", partial(_matches_and_tidy, self.archive, cache, scan, len(scans))
            )
            shares = -(-scan.rows // SCAN_ROWS)
            partitions += [
                task("unpack-captures", partial(_share, n, shares), compressed) for n in range(shares)
            ]
        if len(partitions) > FEW_PARTITIONS:
            self.start_cluster()
        meta = empty_frame(CAPTURES)
        with dask.config.set({"dataframe.convert-string": False}):
            if not partitions:
                cache.clear()
                return dd.from_pandas(meta, npartitions=1)
            return dd.from_delayed(partitions, meta=meta, verify_meta=False, prefix="search-columnar")

    def tables(self, schema: pa.Schema) -> Generator[pa.Table]:
        """Only the columns of `schema` are requested."""
        cache = self._open_cache(schema.names)
        read = partial(_matches, self.archive, cache, schema)
        with closing(_results("scan-columnar", read, self._scans(cache))) as results:
            for compressed in results:
                yield from (decompress([data], schema) for data in compressed)

    def count(self) -> int:
        """How many captures match. Only the columns that the filters need are requested."""
        with self.reading():
            cache = self._open_cache([])
            return sum(_results("count-columnar", partial(_count, self.archive, cache), self._scans(cache)))

    def _open_cache(self, columns: Sequence[str]) -> Cache:
        asked = self.crawls, asdict(self.query), columns
        self.cache = Cache.open("columnar", redact(self.archive.data_url), *asked, __version__, "arrow")
        return self.cache

    def _scans(self, cache: Cache) -> Iterator[Scan]:
        return plan_scans(self.query, self.crawls, self.archive, cache)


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
    start, stop = (len(compressed) * edge // shares for edge in (share, share + 1))
    return to_frame(decompress(compressed[start:stop], CAPTURES))
