"""From the crawls' manifests and the files' footers to the row groups that are worth reading."""

from __future__ import annotations

import gzip
import hashlib
import itertools
import logging
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial

import pyarrow as pa

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import read_file
from ccrawl_dask.compute.engine import task
from ccrawl_dask.compute.progress import with_progress
from ccrawl_dask.compute.tasks import computed
from ccrawl_dask.errors import CcrawlError, UnreadableError
from ccrawl_dask.index.cache import WHOLE, Cache
from ccrawl_dask.index.cost import Cost
from ccrawl_dask.index.crawls import absent_crawl
from ccrawl_dask.index.query import Query
from ccrawl_dask.index.routes.columnar.columns import (
    MissingColumnError,
    Pruner,
    check_columns,
    fields_of,
    filter_steps,
    present_columns,
)
from ccrawl_dask.index.routes.columnar.remote import Footer, read_footer, row_group_cost

log = logging.getLogger("ccrawl_dask")

# Small row groups are read together up to this many rows, which are about 100 MB if every one matches.
SCAN_ROWS = 250_000
# A sample skips row groups, but reads at least as many as there are in this many files.
SAMPLE_FILES = 30
_FOOTERS_AT_ONCE = 16
_MANY_FILES = 100


@dataclass(frozen=True)
class Scan:
    """The row groups of one file that one task reads, and the query to apply to them."""

    crawl: str
    footer: Footer
    groups: tuple[int, ...]
    cost: Cost
    query: Query

    @property
    def name(self) -> str:
        """What its result is cached under."""
        return f"{_key(self.footer.name)}-{self.groups[0]}-{self.groups[-1]}{WHOLE}"


@dataclass
class ScanPlanner:
    """Plans a query that returns `fields`. Planning adds each crawl's cost, footers included, to `costs`."""

    query: Query
    fields: Sequence[str]
    archive: Archive
    cache: Cache
    # The crawls that the user named by id, which are never left out.
    named: Collection[str] = ()
    # False if the scans are read while they are planned, and so have a bar of their own.
    shows_progress: bool = True
    costs: defaultdict[str, Cost] = field(default_factory=lambda: defaultdict(Cost))
    # Set by `scans`: the crawls whose index lacks a column that a filter needs.
    left_out: list[str] = field(default_factory=list)

    def scans(self, crawls: Sequence[str]) -> Iterator[Scan]:
        """Every scan, in the manifests' order.

        A crawl that lacks a filter's column is left out. If it was named, or none is left, it raises at once.
        """
        subsets = []
        left_out = self.left_out = []
        for crawl in with_progress(crawls, len(crawls), "crawl", "planning the search", prints=False):
            try:
                subsets += list(self._subsets(crawl))
            except MissingColumnError:
                left_out.append(crawl)
                if crawl in self.named or len(left_out) == len(crawls):
                    raise
        if left_out:
            log.warning(
                "left out %s, whose index lacks a column that a filter needs, such as the languages",
                ", ".join(left_out),
            )
        if (files := sum(len(others) + 1 for *_, others in subsets)) > _MANY_FILES:
            log.info("Planning from the footers of up to %s files of the columnar index", f"{files:,}")
        pruner = Pruner(self.query)
        return (scan for subset in subsets for scan in self._subset_scans(pruner, *subset))

    def _subsets(self, crawl: str) -> Iterator[tuple[str, Footer, list[str]]]:
        """For each subset that may match: the crawl, the first file's footer, and the other files' names."""
        manifest = self.cache.remember(f"{_key(crawl)}.manifest", partial(_manifest, self.archive, crawl))
        for subset, names in _files_by_subset(manifest).items():
            if _may_match(self.query, subset):
                first = _footer(self.archive, self.cache, names[0])
                check_columns(self.query, crawl, first.name, first.metadata().schema.names)
                yield crawl, first, names[1:]

    def _subset_scans(self, pruner: Pruner, crawl: str, first: Footer, others: list[str]) -> Iterator[Scan]:
        query, stride = self.query, 1
        if query.sample and not pruner.ranges:
            # Every `stride`-th row group, and a larger share of its rows, so that fewer bytes are read.
            stride = max(1, min(int(1 / query.sample), (len(others) + 1) // SAMPLE_FILES))
            query = replace(query, sample=min(1.0, query.sample * stride))
        counter = itertools.count(stride // 2)
        # The files of a subset are alike, so guessing a footer's length from the first saves a request.
        read = partial(_footer, self.archive, self.cache, guess=first.length * 5 // 4)
        reads = (task("read-columnar-footer", partial(read, name)) for name in others)
        self.costs[crawl] += Cost(requests=1)  # the first footer takes two
        footers = itertools.chain([first], computed(reads, _FOOTERS_AT_ONCE))
        label = f"planning {crawl}" if self.shows_progress else ""
        for footer in with_progress(footers, len(others) + 1, "file", label, prints=False):
            self.costs[crawl] += Cost(0, 1, footer.length, footer.length)
            metadata = footer.metadata()
            positions = {column.path: n for n, column in enumerate(metadata.schema)}
            check_columns(query, crawl, footer.name, positions)
            steps = [present_columns(positions, fields_of(step)) for step in filter_steps(query, positions)]
            steps.append(present_columns(positions, self.fields))
            groups: list[int] = []
            cost = Cost()
            for number in range(metadata.num_row_groups):
                group = metadata.row_group(number)
                if next(counter) % stride or not pruner.may_match(group, positions):
                    continue
                if groups and cost.index_rows + group.num_rows > SCAN_ROWS:
                    yield Scan(crawl, footer, tuple(groups), cost, query)
                    groups, cost = [], Cost()
                groups.append(number)
                cost += (added := row_group_cost(group, [[positions[one] for one in step] for step in steps]))
                self.costs[crawl] += added
            if groups:
                yield Scan(crawl, footer, tuple(groups), cost, query)


def _may_match(query: Query, subset: str) -> bool:
    """Whether to read a subset. If the query names subsets, those are read."""
    if query.subsets:
        return subset in query.subsets
    if subset == "warc":
        return not query.status or 200 in query.status
    # The crawler identifies languages only in `warc`, and `crawldiagnostics` has the failed fetches.
    return not (query.lang or query.main_lang or (subset == "crawldiagnostics" and query.status == (200,)))


def _key(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:32]


def _footer(archive: Archive, cache: Cache, name: str, guess: int = 0) -> Footer:
    def read() -> pa.Table:
        return pa.Table.from_pylist([asdict(read_footer(archive, name, guess))])

    return Footer(**cache.remember(f"{_key(name)}.footer", read).to_pylist()[0])


def _manifest(archive: Archive, crawl: str) -> pa.Table:
    manifest = f"crawl-data/{crawl}/cc-index-table.paths.gz"
    try:
        names = gzip.decompress(read_file(archive, manifest)).decode().split()
    except UnreadableError as error:
        raise absent_crawl(archive, crawl, error.detail) if error.reason == "not_found" else error from None
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise CcrawlError(f"{manifest} is damaged ({error})") from None
    # Folders, and markers such as _SUCCESS, may be listed too.
    files = [name for name in dict.fromkeys(names) if not re.search(r"/(?:[._][^/]*)?$", name)]
    if not files:
        raise CcrawlError(f"{manifest} lists no files")
    return pa.table({"file": files})


def _files_by_subset(manifest: pa.Table) -> dict[str, list[str]]:
    subsets: dict[str, list[str]] = {}
    for name in manifest["file"].to_pylist():
        named = re.search(r"/subset=([^/]+)/", name)
        subsets.setdefault(named[1] if named else "warc", []).append(name)
    return subsets
