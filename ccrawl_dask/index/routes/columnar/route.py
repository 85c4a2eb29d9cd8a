"""Searching the columnar index: as a dataframe, as a stream of tables, or as a count."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import cached_property, partial
from itertools import chain, tee
from typing import TYPE_CHECKING, Any

import dask
import pyarrow as pa

from ccrawl_dask.archive.config import Archive, redact
from ccrawl_dask.compute.engine import decompress, task
from ccrawl_dask.compute.progress import with_progress
from ccrawl_dask.compute.tasks import computed, current_client
from ccrawl_dask.errors import UsageError
from ccrawl_dask.index.cache import Cache
from ccrawl_dask.index.cost import SAMPLE_BYTES, Cost, evenly_spaced
from ccrawl_dask.index.crawls import named_crawls
from ccrawl_dask.index.routes.columnar.plan import SCAN_ROWS, Scan, ScanPlanner
from ccrawl_dask.index.routes.columnar.scan import count_matches, read_matches
from ccrawl_dask.index.routes.route import FEW_PARTITIONS, Route
from ccrawl_dask.schema import CAPTURES, empty_frame, to_frame
from ccrawl_dask.version import __version__

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

log = logging.getLogger("ccrawl_dask")

_ARC_CRAWLS = ("CC-MAIN-2008-2009", "CC-MAIN-2009-2010", "CC-MAIN-2012")
_WARN_ABOVE_BYTES = 1 << 30
# A job's dry run counts matches in about this many bytes of the filters' columns.
_COUNTED_BYTES = 1 << 30
# Without a client, every scan under way is in this process's memory.
_ROWS_AT_ONCE = 2_000_000


class ColumnarRoute(Route):
    """Without a reduction it starts no cluster, because Arrow decodes outside the GIL and threads do as well."""

    # Set by `take_sample`.
    _sample: list[Scan] | None = None

    @cached_property
    def crawls(self) -> list[str]:
        chosen = super().crawls
        crawls = self.figures["crawls"] = [crawl for crawl in chosen if crawl not in _ARC_CRAWLS]
        if left_out := ", ".join(crawl for crawl in chosen if crawl in _ARC_CRAWLS):
            remedy = "search them with a URL pattern and --via zipnum"
            if not crawls:
                raise UsageError(f"the ARC crawls have no columnar index ({left_out}): {remedy}")
            log.warning("left out %s, because the ARC crawls have no columnar index; %s", left_out, remedy)
        return crawls

    def frame(self) -> dd.DataFrame:
        """One task reads all the partitions of a large row group, so `tables` is faster for reading in order."""
        import dask.dataframe as dd

        planner = self._planner(CAPTURES.names)
        scans = list(self._scans(planner)) if self._sample is None else self._sample
        read = partial(_matches_and_tidy, self.archive, planner.cache, len(scans))
        partitions = []
        for scan in scans:
            compressed = task("scan-columnar", partial(read, scan))
            shares = -(-scan.cost.index_rows // SCAN_ROWS)
            partitions += [
                task("unpack-captures", partial(_share, n, shares), compressed) for n in range(shares)
            ]
        if len(partitions) > FEW_PARTITIONS:
            self.start_cluster()
        meta = empty_frame(CAPTURES)
        with dask.config.set({"dataframe.convert-string": False}):
            if not partitions:
                planner.cache.clear()
                return dd.from_pandas(meta, npartitions=1)
            return dd.from_delayed(partitions, meta=meta, verify_meta=False, prefix="search-columnar")

    def tables(self, schema: pa.Schema) -> Generator[pa.Table]:
        """Only the columns of `schema` are requested."""
        planner = self._planner(schema.names)
        read = partial(_matches, self.archive, planner.cache, schema)
        with closing(_results("scan-columnar", read, self._scans(planner))) as results:
            for _, compressed in results:
                yield from (decompress([data], schema) for data in compressed)

    def count(self) -> int:
        """How many captures match. Only the columns that the filters need are requested."""
        with self.reading():
            planner, total, robots = self._planner([]), 0, 0
            read = partial(_count, self.archive, planner.cache)
            for scan, count in _results("count-columnar", read, self._scans(planner)):
                total += count
                if "/subset=robotstxt/" in scan.footer.name:
                    robots += count
        self.figures["robots_txt"] = robots
        return total

    def costs(self, schema: pa.Schema) -> dict[str, Cost]:
        planner = self._planner((CAPTURES if self.selection.reduces else schema).names)
        deque(self._planned(planner), maxlen=0)
        return {crawl: planner.costs[crawl] for crawl in self.figures["crawls"]}

    def take_sample(self) -> float:
        """Matches are counted in many more scans than are then read, since a language is spread unevenly."""
        scans = list(self._scans(self._planner(CAPTURES.names)))
        total = _cost(scans)
        if total.bytes <= SAMPLE_BYTES:
            self._sample = scans
            return 1.0
        share = _COUNTED_BYTES / total.min_bytes if total.min_bytes < total.bytes else 1
        counted = evenly_spaced(scans, share)
        counts = _results("count-columnar", partial(count_matches, self.archive), counted)
        if not (hits := [(scan, count) for scan, count in counts if count]):
            self._sample = []
            return total.index_rows / _cost(counted).index_rows
        chosen = evenly_spaced(hits, SAMPLE_BYTES / _cost(scan for scan, _ in hits).bytes)
        self._sample = [scan for scan, _ in chosen]
        matches = sum(count for _, count in hits) * total.index_rows / _cost(counted).index_rows
        return float(matches / sum(count for _, count in chosen))

    def _planner(self, fields: Sequence[str]) -> ScanPlanner:
        asked = self.crawls, asdict(self.query), fields
        self.cache = Cache.open("columnar", redact(self.address), *asked, __version__, "arrow")
        named = named_crawls(self.selection.crawls)
        return ScanPlanner(self.query, fields, self.archive, self.cache, named, shows_progress=not self.limit)

    def _planned(self, planner: ScanPlanner) -> Iterator[Scan]:
        if self.selection.drop_gone:  # the planner does not see the language filter then
            self.warn_if_no_languages()
        scans = planner.scans(self.crawls)
        self.figures["crawls"] = [crawl for crawl in self.crawls if crawl not in planner.left_out]
        return scans

    def _scans(self, planner: ScanPlanner) -> Iterable[Scan]:
        """The scans, after saying what they cost. With a limit, a footer is read only when it is needed."""
        if self.limit:
            return self._planned(planner)
        scans = list(self._planned(planner))
        cost = sum(planner.costs.values(), Cost())
        level = logging.WARNING if cost.bytes > _WARN_ABOVE_BYTES else logging.INFO
        log.log(level, "The whole query reads %s", cost.describe(self.rate))
        return scans


def _cost(scans: Iterable[Scan]) -> Cost:
    return sum((scan.cost for scan in scans), Cost())


def _count(archive: Archive, cache: Cache, scan: Scan) -> int:
    table = cache.remember(scan.name, lambda: pa.table({"count": [count_matches(archive, scan)]}))
    return int(table["count"][0].as_py())


def _matches(archive: Archive, cache: Cache, schema: pa.Schema, scan: Scan) -> list[bytes]:
    def read() -> pa.Table:
        return pa.table({"compressed": pa.array(read_matches(archive, scan, schema), pa.large_binary())})

    return list(cache.remember(scan.name, read)["compressed"].to_pylist())


def _matches_and_tidy(archive: Archive, cache: Cache, scans: int, scan: Scan) -> list[bytes]:
    compressed = _matches(archive, cache, CAPTURES, scan)
    cache.clear_once_whole(scans)
    return compressed


def _results(name: str, read: Callable[[Scan], Any], scans: Iterable[Scan]) -> Generator[tuple[Scan, Any]]:
    total, scans = len(scans) if isinstance(scans, list) else None, iter(scans)
    if (first := next(scans, None)) is None:
        return
    ahead = None if current_client() else min(max(_ROWS_AT_ONCE // first.cost.index_rows, 2), 8)
    to_read, to_yield = tee(chain([first], scans))
    with closing(computed((task(name, partial(read, scan)) for scan in to_read), ahead)) as results:
        yield from with_progress(zip(to_yield, results, strict=True), total, "scan", "reading the index")


def _share(share: int, shares: int, compressed: list[bytes]) -> pd.DataFrame:
    start, stop = (len(compressed) * edge // shares for edge in (share, share + 1))
    return to_frame(decompress(compressed[start:stop], CAPTURES))
