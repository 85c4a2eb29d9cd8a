"""From the crawls' manifests and the files' footers to the row groups that are worth reading."""

from __future__ import annotations

import gzip
import itertools
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import read_file
from ccrawl_dask.compute.staging import task
from ccrawl_dask.compute.tasks import computed
from ccrawl_dask.errors import CcrawlError, UnreadableError
from ccrawl_dask.index.columnar.columns import check_columns
from ccrawl_dask.index.columnar.remote import Footer, read_footer
from ccrawl_dask.index.columnar.statistics import Pruner
from ccrawl_dask.index.crawls import absent_crawl
from ccrawl_dask.index.query import Query

# Small row groups are read together up to this many rows, which are about 100 MB if every one matches.
SCAN_ROWS = 250_000
# A sample leaves out row groups only while it keeps as many as this many files hold.
SAMPLE_FILES = 30
_FOOTERS_AT_ONCE = 16


@dataclass(frozen=True)
class Scan:
    """The row groups of one file that one task reads, and what it asks of them."""

    crawl: str
    footer: Footer
    groups: tuple[int, ...]
    rows: int
    query: Query


def plan_scans(query: Query, crawls: Sequence[str], archive: Archive) -> Iterator[Scan]:
    """Every scan, in the manifests' order. A crawl that cannot answer is refused before the first."""
    subsets = []
    for crawl in crawls:
        for names in _files_by_subset(archive, crawl, query.subsets):
            first = read_footer(archive, names[0])
            check_columns(query, crawl, first.name, first.metadata().schema.names)
            subsets.append((crawl, first, names[1:]))
    pruner = Pruner(query)
    return itertools.chain.from_iterable(_subset_scans(query, pruner, archive, *one) for one in subsets)


def _files_by_subset(archive: Archive, crawl: str, wanted: Sequence[str]) -> list[list[str]]:
    manifest = f"crawl-data/{crawl}/cc-index-table.paths.gz"
    try:
        names = gzip.decompress(read_file(archive, manifest)).decode().split()
    except UnreadableError as error:
        raise absent_crawl(archive, crawl, error.detail) if error.reason == "not_found" else error from None
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise CcrawlError(f"{manifest} is damaged ({error})") from None
    subsets: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        if not re.search(r"/(?:[._][^/]*)?$", name):  # a folder, or a marker such as _SUCCESS
            named = re.search(r"/subset=([^/]+)/", name)
            subsets.setdefault(named[1] if named else "warc", []).append(name)
    if not subsets:
        raise CcrawlError(f"{manifest} lists no files")
    return [files for subset, files in subsets.items() if not wanted or subset in wanted]


def _subset_scans(
    query: Query, pruner: Pruner, archive: Archive, crawl: str, first: Footer, others: list[str]
) -> Iterator[Scan]:
    stride = 1
    if query.sample and not pruner.has_key_ranges:
        # Every `stride`-th row group, and that much more of its rows: the same share for fewer bytes.
        stride = max(1, min(int(1 / query.sample), (len(others) + 1) // SAMPLE_FILES))
        query = replace(query, sample=min(1.0, query.sample * stride))
    counter = itertools.count(stride // 2)
    # The files of a subset are alike, so the first footer's length saves the others a request each.
    read = partial(read_footer, archive, guess=first.length * 5 // 4)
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
