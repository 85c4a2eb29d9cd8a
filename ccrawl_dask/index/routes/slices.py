"""Reading an index in slices. A slice is the ZipNum blocks or CDX pages that one task reads."""

from __future__ import annotations

import json
import logging
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ccrawl_dask.archive.config import redact
from ccrawl_dask.compute.progress import with_progress
from ccrawl_dask.errors import UnavailableError
from ccrawl_dask.index.cache import WHOLE, Cache, Gaps
from ccrawl_dask.index.cost import SAMPLE_BYTES, Cost, evenly_spaced
from ccrawl_dask.index.routes.route import Route
from ccrawl_dask.schema import CAPTURES, empty_frame, to_frame

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

log = logging.getLogger("ccrawl_dask")

BLOCK_LINES = 3000
_PARTIAL = ".short"

# Takes a slice's pages or blocks. Yields groups of them, each with its rows or with the reason it failed.
Reader = Callable[..., Iterator[tuple[list[Any], pa.Table | str]]]


@dataclass(frozen=True)
class IndexSlice:
    """The pages or blocks that one task reads."""

    name: str
    crawl: str
    # A JSON list. A crawl has a million blocks, which would take ten times the memory as Python objects.
    units: str
    reader: Reader
    cache: Cache
    gaps: Gaps
    # With a URL list, the ranks from `low` to `high` of the URLs that its blocks may hold.
    low: int = 0
    high: int = 0

    def read(self, limit: int | None = None) -> pa.Table:
        """The slice's captures in index order. Reading stops once there are `limit` of them."""
        if (whole := self.cache.get(self.name + WHOLE)) is not None:
            return whole
        earlier = self.cache.get(self.name + _PARTIAL)
        left = json.loads(self.units if earlier is None else earlier.schema.metadata[b"left"])
        tables = [CAPTURES.empty_table() if earlier is None else earlier.replace_schema_metadata()]
        try:
            for units, arrived in self.reader(list(left)):
                if isinstance(arrived, str):
                    self.cache.mark_incomplete()
                    self.gaps.add(arrived)
                    continue
                tables.append(arrived)
                left = [unit for unit in left if unit not in units]
                if limit is not None and sum(map(len, tables)) >= limit:
                    break
        finally:
            table = pa.concat_tables(tables)
            if earlier is not None:
                table = table.sort_by([("urlkey", "ascending"), ("timestamp", "ascending")])
            if left:
                marked = table.replace_schema_metadata({"left": json.dumps(left)})
                self.cache.put(self.name + _PARTIAL, marked)
            else:
                self.cache.put(self.name + WHOLE, table)
        return table


class SlicedRoute(Route):
    """A route that splits each crawl's index into slices, and caches each slice that it has read."""

    # Set by `take_sample`.
    sample: list[IndexSlice] | None = None

    @abstractmethod
    def plan(self, crawl: str) -> pa.Table:
        """One row for each slice of the crawl. Its columns are `units` and any other fields of `IndexSlice`."""

    @abstractmethod
    def reader(self, crawl: str) -> Reader:
        """The function that reads the crawl's slices. It is sent to workers, so it must not hold the route."""

    @abstractmethod
    def cost(self, units: list[Any]) -> Cost:
        """The cost of one slice."""

    def identity(self) -> Any:
        """Anything besides the query that decides the result, for the name of the cache."""
        return None

    def costs(self, schema: pa.Schema) -> dict[str, Cost]:
        costs = dict.fromkeys(self.crawls, Cost())
        for one in self.slices():
            costs[one.crawl] += self._cost([one])
        return costs

    def take_sample(self) -> float:
        slices = list(self.slices())
        total = self._cost(slices)
        size = max(1, total.bytes)
        self.sample = evenly_spaced(slices, SAMPLE_BYTES / size)
        if len(self.sample) < len(slices):
            log.info("The whole search reads %s", total.describe(self.rate))
        return size / max(1, self._cost(self.sample).bytes)

    def _cost(self, slices: list[IndexSlice]) -> Cost:
        return sum((self.cost(json.loads(one.units)) for one in slices), Cost())

    def slices(self) -> Iterator[IndexSlice]:
        """Each slice in turn. A crawl is planned only when the caller gets to it."""
        if self.sample is not None:
            yield from self.sample
            return
        self.warn_if_no_languages()
        asked = self.crawls, asdict(self.query), self.limit, self.identity()
        self.cache = Cache.open(self.selection.route, redact(self.address), *asked)
        step = "" if self.limit else "planning the search"
        for order, crawl in with_progress(
            enumerate(self.crawls), len(self.crawls), "crawl", step, prints=False
        ):
            try:
                plan = self.cache.remember(f"{order}.plan", partial(self.plan, crawl))
            except UnavailableError as error:
                self.gaps.add(f"{crawl}, all of it: {error}")
                continue
            reader = self.reader(crawl)
            for number, row in enumerate(plan.to_pylist()):
                name = f"{order}-{number}"
                yield IndexSlice(name, crawl, reader=reader, cache=self.cache, gaps=self.gaps, **row)

    def all_slices(self) -> list[IndexSlice]:
        return list(self.slices())

    def frame(self) -> dd.DataFrame:
        import dask.dataframe as dd

        if not (slices := self.all_slices()):
            with self.reading():
                return dd.from_pandas(empty_frame(CAPTURES), npartitions=1)
        # A reduction computes the frame inside `reading`, which then removes the cache.
        read = partial(_read_partition, None if self.selection.reduces else len(slices))
        return dd.from_map(read, slices, meta=empty_frame(CAPTURES), label=f"read-{self.selection.route}")

    def tables(self, schema: pa.Schema) -> Generator[pa.Table]:
        if self.limit:
            reads = (index_slice.read(self.limit) for index_slice in self.slices())
            return with_progress(reads, None, "slice", "reading the index")
        slices = self.all_slices()
        return with_progress(self.read_all(slices), len(slices), "slice", "reading the index")

    def read_all(self, slices: list[IndexSlice]) -> Generator[pa.Table]:
        """The captures of each slice in turn."""
        return (index_slice.read() for index_slice in slices)


def _read_partition(slices: int | None, index_slice: IndexSlice) -> pd.DataFrame:
    table = index_slice.read()
    if slices:
        index_slice.cache.clear_once_whole(slices)
    return to_frame(table)
