"""The interface of a route, which is one way to get the captures that pass a search's filters."""

from __future__ import annotations

import contextlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.compute.progress import with_progress
from ccrawl_dask.compute.tasks import partitions
from ccrawl_dask.formats.rows import Skipped
from ccrawl_dask.index.cache import Cache, Gaps, incomplete
from ccrawl_dask.index.cost import Cost
from ccrawl_dask.index.crawls import choose_crawls
from ccrawl_dask.index.options import Selection
from ccrawl_dask.index.query import Query
from ccrawl_dask.index.routes.cluster_idx import KeptReads
from ccrawl_dask.schema import CAPTURES, to_table
from ccrawl_dask.spellings import parse_date

if TYPE_CHECKING:
    import dask.dataframe as dd

log = logging.getLogger("ccrawl_dask")

_FIRST_WITH_LANGUAGES = "CC-MAIN-2018-34"
# One process reads this many partitions in about the time that a cluster takes to start.
FEW_PARTITIONS = 8


@dataclass
class Route(ABC):
    """Reads the captures of one search and applies its filters. Reductions are left to the caller.

    Attributes:
        gaps: Collects the pages and blocks of the index that could not be read.
        start_cluster: Called before the reading starts, if there is enough of it to need a cluster.
        figures: Receives the figures for the run's report.
        quiet: Whether to leave out the messages about the result, for a search that is a step of other work.
        kept_reads: What earlier searches of the same work have read of `cluster.idx`.
    """

    selection: Selection
    archive: Archive
    storage_options: dict[str, Any] | None = None
    gaps: Gaps = field(default_factory=Gaps)
    start_cluster: Callable[[], None] = lambda: None
    figures: dict[str, Any] = field(default_factory=dict)
    quiet: bool = False
    kept_reads: KeptReads | None = None
    cache: Cache | None = field(default=None, init=False)

    # Whether `frame` leaves the reading until the frame is computed.
    lazy: ClassVar[bool] = True

    @abstractmethod
    def frame(self) -> dd.DataFrame:
        """The captures as a Dask dataframe."""

    def tables(self, schema: pa.Schema) -> Generator[pa.Table]:
        """The same captures, one table at a time, with at least these columns."""
        frame = self.frame()
        tables = partitions(frame, partial(to_table, schema=schema), ahead=1 if self.limit else None)
        return with_progress(tables, frame.npartitions, "partition", "reading captures")

    @abstractmethod
    def costs(self, schema: pa.Schema) -> dict[str, Cost]:
        """What reading these columns would cost in each crawl. No captures are read."""

    def take_sample(self) -> float:
        """If the index is large, limit `frame` to a sample. Returns how many captures each one stands for."""
        return 1.0

    @property
    def address(self) -> str:
        """The URL of the host that is read."""
        return self.archive.data_url

    @property
    def rate(self) -> float:
        return self.archive.rate_for(self.address)

    @property
    def schema(self) -> pa.Schema:
        """The columns of the captures."""
        return CAPTURES

    @property
    def skipped(self) -> Skipped:
        """The lines of the input files that are not captures."""
        return Skipped()

    @cached_property
    def kept(self) -> list[str]:
        """The columns of `schema` that are the input's own."""
        return list(self.selection.kept())

    @property
    def limit(self) -> int | None:
        """How many captures are enough, if the reading may stop early."""
        return None if self.selection.reduces else self.selection.limit

    @cached_property
    def filters(self) -> Query:
        """All the search's filters."""
        return self.selection.query(self.storage_options)

    @cached_property
    def query(self) -> Query:
        """The filters that the route applies. With `drop_gone`, those that could hide a 404 are left for later."""
        return self.filters.of_urls() if self.selection.drop_gone else self.filters

    @cached_property
    def crawls(self) -> list[str]:
        """The ids of the crawls to read."""
        chosen, filters = self.selection, self.filters
        at = chosen.at and parse_date(chosen.at)
        crawls = choose_crawls(
            self.archive, chosen.crawls, from_=filters.from_, to=filters.to, at=at, not_after=chosen.not_after
        )
        self.figures["crawls"] = crawls
        return crawls

    def warn_if_no_languages(self) -> None:
        early = ", ".join(crawl for crawl in self.crawls if crawl < _FIRST_WITH_LANGUAGES)
        if early and (self.filters.lang or self.filters.main_lang):
            log.warning("The index names no languages, so the language filter keeps nothing, in %s", early)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Wraps all the reading. At its end, raises if there were gaps, and otherwise removes the cache."""
        try:
            yield
            if gaps := self.gaps.named():
                if self.cache:
                    self.cache.mark_incomplete()
                raise incomplete(gaps)
            if self.cache:
                self.cache.clear()
        finally:
            if self.cache:
                self.cache.clear_unless_incomplete()
