"""From the crawls' manifests and the files' footers to the row groups that are worth reading."""

from __future__ import annotations

import gzip
import hashlib
import itertools
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import pyarrow as pa

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import read_file
from ccrawl_dask.compute.engine import task
from ccrawl_dask.compute.tasks import computed
from ccrawl_dask.errors import CcrawlError, UnreadableError
from ccrawl_dask.index.cache import WHOLE, Cache
from ccrawl_dask.index.crawls import absent_crawl
from ccrawl_dask.index.query import Query
from ccrawl_dask.index.routes.columnar.columns import check_columns
from ccrawl_dask.index.routes.columnar.remote import Footer, read_footer
from ccrawl_dask.index.routes.columnar.statistics import Pruner

# Small row groups are read together up to this many rows, which are about 100 MB if every one matches.
SCAN_ROWS = 250_000
# A sample skips row groups, but reads at least as many as there are in this many files.
SAMPLE_FILES = 30
_FOOTERS_AT_ONCE = 16


@dataclass(frozen=True)
class Scan:
    """The row groups of one file that one task reads, and the query to apply to them."""

    crawl: str
    footer: Footer
    groups: tuple[int, ...]
    rows: int
    query: Query

    @property
    def name(self) -> str:
        """What its result is cached under."""
        return f"{_key(self.footer.name)}-{self.groups[0]}-{self.groups[-1]}{WHOLE}"


def plan_scans(query: Query, crawls: Sequence[str], archive: Archive, cache: Cache) -> Iterator[Scan]:
    """Every scan, in the manifests' order. If a crawl lacks a filter's column, it raises at once."""
    subsets = []
    for crawl in crawls:
        manifest = cache.remember(f"{_key(crawl)}.manifest", partial(_manifest, archive, crawl))
        for names in _files_by_subset(manifest, query.subsets):
            first = _footer(archive, cache, names[0])
            check_columns(query, crawl, first.name, first.metadata().schema.names)
            subsets.append((crawl, first, names[1:]))
    pruner = Pruner(query)
    return (scan for one in subsets for scan in _subset_scans(query, pruner, archive, cache, *one))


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


def _files_by_subset(manifest: pa.Table, wanted: Sequence[str]) -> list[list[str]]:
    subsets: dict[str, list[str]] = {}
    for name in manifest["file"].to_pylist():
        named = re.search(r"/subset=([^/]+)/", name)
        subsets.setdefault(named[1] if named else "warc", []).append(name)
    return [files for subset, files in subsets.items() if not wanted or subset in wanted]


def _subset_scans(
    query: Query, pruner: Pruner, archive: Archive, cache: Cache, crawl: str, first: Footer, others: list[str]
) -> Iterator[Scan]:
    stride = 1
    if query.sample and not pruner.has_key_ranges:
        # Every `stride`-th row group, and a larger share of its rows, so that fewer bytes are read.
        stride = max(1, min(int(1 / query.sample), (len(others) + 1) // SAMPLE_FILES))
        query = replace(query, sample=min(1.0, query.sample * stride))
    counter = itertools.count(stride // 2)
    # The files of a subset are alike, so guessing a footer's length from the first saves a request.
    read = partial(_footer, archive, cache, guess=first.length * 5 // 4)
    reads = (task("read-columnar-footer", partial(read, name)) for name in others)
    for footer in itertools.chain([first], computed(reads, _FOOTERS_AT_ONCE)):
        metadata = footer.metadata()
        positions = {metadata.schema.column(n).path: n for n in range(metadata.num_columns)}
        check_columns(query, crawl, footer.name, positions)
        groups: list[int] = []
        rows = 0
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            if next(counter) % stride or not pruner.may_match(group, positions):
                continue
            if groups and rows + group.num_rows > SCAN_ROWS:
                yield Scan(crawl, footer, tuple(groups), rows, query)
                groups, rows = [], 0
            groups.append(number)
            rows += group.num_rows
        if groups:
            yield Scan(crawl, footer, tuple(groups), rows, query)
