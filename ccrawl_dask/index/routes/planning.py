"""From a query and its crawls to the parts that must be read, with the cache that lets a rerun skip some."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ccrawl_dask.archive.config import Archive, redact
from ccrawl_dask.errors import UnavailableError
from ccrawl_dask.index.cache import Cache
from ccrawl_dask.index.query import Query
from ccrawl_dask.index.routes import cdx, zipnum
from ccrawl_dask.index.routes.parts import Gaps, Part, Reader

if TYPE_CHECKING:
    from dask.delayed import Delayed

    from ccrawl_dask.index.routes.url_list import UrlList


@dataclass(frozen=True)
class Planner:
    """A crawl is planned only when it is reached, so a search that stops early asks nothing of the rest."""

    route: str
    archive: Archive
    query: Query
    crawls: list[str]
    limit: int | None  # if reading may stop after this many captures
    gaps: Gaps
    urls: UrlList | None = None

    def open_cache(self) -> Cache:
        address = self.archive.index_url if self.route == "cdx" else self.archive.data_url
        asked = [dataclasses.asdict(self.query), self.urls and self.urls.fingerprint(), self.limit]
        return Cache.open(self.route, redact(address), self.crawls, *asked)

    def parts(self, cache: Cache) -> Iterator[tuple[Part, Reader]]:
        """The parts of a pattern's range, each with what reads it."""
        route: Any = cdx if self.route == "cdx" else zipnum
        for crawl, part, _ in self._plans(cache, partial(route.plan, self.archive, self.query)):
            yield part, partial(route.read, self.archive, self.query, crawl, gradually=bool(self.limit))

    def matches(self, cache: Cache) -> Iterator[Delayed]:
        """A task for each part that the URL list touches."""
        assert self.urls is not None
        for crawl, part, row in self._plans(cache, partial(self.urls.plan, self.archive)):
            yield self.urls.task(self.archive, self.query, crawl, part, row["low"], row["high"], self.limit)

    def _plans(self, cache: Cache, plan: Callable[[str], pa.Table]) -> Iterator[tuple[str, Part, Any]]:
        for order, crawl in enumerate(self.crawls):
            try:
                rows = cache.remember(f"{order}.plan", partial(plan, crawl))
            except UnavailableError as error:
                self.gaps.add(f"{crawl}, all of it: {error}")
                continue
            for number, row in enumerate(rows.to_pylist()):
                yield crawl, Part(f"{order}-{number}", row["units"], cache, self.gaps), row


def read_and_tidy(part: Part, reader: Reader, parts: int) -> pa.Table:
    """The part's captures, for a frame of this many parts."""
    table = part.read(reader)
    part.cache.clear_once_whole(parts)
    return table
