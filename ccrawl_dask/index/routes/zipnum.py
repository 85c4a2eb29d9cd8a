"""The ZipNum index on the data host: gzip blocks of sorted lines, each checked by its CRC."""

from __future__ import annotations

import dataclasses
import itertools
import json
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
from isal import isal_zlib

from ccrawl_dask.archive.coalesce import MAX_SPAN, span_starts
from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import read_range, read_window
from ccrawl_dask.compute.tasks import computed, current_client, stop_if_cancelled
from ccrawl_dask.errors import CcrawlError, UnavailableError, UnreadableError, UsageError
from ccrawl_dask.formats.json_lines import parse_index_lines
from ccrawl_dask.index.cost import Cost
from ccrawl_dask.index.crawls import absent_crawl
from ccrawl_dask.index.pattern import KeyRange
from ccrawl_dask.index.query import Query
from ccrawl_dask.index.routes.cluster_idx import LAST_KEY, ClusterIndex, KeptReads, ZipnumBlock
from ccrawl_dask.index.routes.slices import BLOCK_LINES, IndexSlice, Reader, SlicedRoute
from ccrawl_dask.schema import TEXT

T = TypeVar("T")

# A block has 3,000 lines, so a slice has at most about 100,000.
BLOCKS_PER_SLICE = 33
# One process reads this many blocks in about the time that a cluster takes to start.
_FEW_BLOCKS = 300
_MAX_UNPACKED = 256 << 20  # a real block unpacks to about 1.3 MB
# When this many blocks in a row fail, the whole shard is taken to be failing and the span is given up.
_FAILURES_IN_A_ROW = 3

# Sorted, half-open ranges of urlkeys. There can be millions, so they are generated for each use.
KeyRanges = Callable[[], Iterable[tuple[bytes, bytes]]]


class ZipNumRoute(SlicedRoute):
    def plan(self, crawl: str) -> pa.Table:
        index = open_index(self.archive, crawl)
        ranges = _encoded(self.query.key_ranges())
        sites = len(self.query.hosts or self.query.domains)
        is_few = self.query.pattern or index.search_cost(sites).seconds(self.rate) <= index.cost().seconds(
            self.rate
        )
        entries = (
            (entry for keys in ranges for entry in index.between(*keys))
            if is_few
            else index.overlapping(ranges)
        )
        blocks = (entry.block for entry in entries)
        # Two ranges can share a block.
        slices = batches(
            (block for block, _ in itertools.groupby(blocks)), itertools.repeat(BLOCKS_PER_SLICE)
        )
        return pa.table({"units": pa.array(map(json.dumps, slices), TEXT)})

    def reader(self, crawl: str) -> Reader:
        return partial(read, self.archive, self.query, crawl, gradually=bool(self.limit))

    def cost(self, units: list[Any]) -> Cost:
        blocks = list(itertools.starmap(ZipnumBlock, units))
        size = sum(block.length for block in blocks)
        return Cost(len(blocks) * BLOCK_LINES, len(_spans(blocks)), size, size)

    def all_slices(self) -> list[IndexSlice]:
        slices = super().all_slices()
        if sum(len(json.loads(one.units)) for one in slices) > _FEW_BLOCKS:
            self.start_cluster()
        return slices

    def read_all(self, slices: list[IndexSlice]) -> Generator[pa.Table]:
        if not current_client():
            return super().read_all(slices)
        from ccrawl_dask.compute.engine import task

        return computed(task("read-zipnum", one.read) for one in slices)


def index_file(crawl: str, name: str) -> str:
    return f"cc-index/collections/{crawl}/indexes/{name}"


def open_index(archive: Archive, crawl: str, kept: KeptReads | None = None) -> ClusterIndex:
    """The crawl's `cluster.idx`."""
    name = index_file(crawl, "cluster.idx")
    read = partial(read_window, archive, name)
    try:
        return ClusterIndex(name, partial(kept.read, crawl, read) if kept else read)
    except UnreadableError as error:
        if error.reason == "not_found":
            raise absent_crawl(archive, crawl, error.detail) from None
        raise


def batches(items: Iterable[T], sizes: Iterable[int]) -> Iterator[list[T]]:
    remaining = iter(items)
    return itertools.takewhile(bool, (list(itertools.islice(remaining, size)) for size in sizes))


def read(
    archive: Archive,
    query: Query,
    crawl: str,
    units: list[Any],
    *,
    ranges: KeyRanges | None = None,
    gradually: bool = False,
) -> Iterator[tuple[list[Any], pa.Table | str]]:
    """The captures that these blocks hold in `ranges`, by default the pattern's.

    With `gradually`, the first request is for one block and each doubles, so that a caller can stop early.
    """
    # If a shard fails while `cluster.idx` can be read, the host is up, so the other shards are still read.
    archive = dataclasses.replace(archive, witnesses=(index_file(crawl, "cluster.idx"),))
    sizes = (2**power for power in itertools.count()) if gradually else [len(units)]
    for batch in batches(itertools.starmap(ZipnumBlock, units), sizes):
        lines: list[bytes] = []
        arrived, gaps = [], []
        for span in _spans(batch):
            for block, content in zip(span, _read_span(archive, crawl, span), strict=True):
                if isinstance(content, bytes):
                    arrived.append(list(block))
                    lines += content.rstrip(b"\n").split(b"\n")
                else:
                    gaps.append(f"{crawl}, the block at byte {block.offset} of {block.shard}: {content}")
        # With no pattern the filter on hosts decides, which spares each task the ranges of all the sites.
        own = _encoded(query.pattern.ranges) if query.pattern else [(b"\x01", LAST_KEY)]
        wanted = _within(lines, ranges() if ranges else own)
        del lines
        yield arrived, query.keep(_parse(wanted, crawl, batch[0]))
        yield from (([], gap) for gap in gaps)


def _encoded(ranges: Iterable[KeyRange]) -> list[tuple[bytes, bytes]]:
    return [(start.encode(), end.encode()) for start, end in ranges]


def _spans(blocks: list[ZipnumBlock]) -> list[list[ZipnumBlock]]:
    shards, offsets, lengths = zip(*blocks, strict=True)
    same = [False, *(one == other for one, other in itertools.pairwise(shards))]
    # Only adjacent blocks share a request, since an unwanted block between two would cost 200 kB.
    starts = span_starts(same, offsets, lengths, 0, MAX_SPAN)
    return [blocks[start:stop] for start, stop in itertools.pairwise([*starts, len(blocks)])]


def _read_span(archive: Archive, crawl: str, span: list[ZipnumBlock]) -> Iterator[bytes | CcrawlError]:
    """Each block's lines, or its error. If the span's request fails, its blocks are requested one by one."""
    stop_if_cancelled()
    name, start = index_file(crawl, span[0].shard), span[0].offset
    try:
        data = read_range(archive, name, start, span[-1].offset + span[-1].length - start)
    except (UnavailableError, UnreadableError) as error:
        if len(span) == 1:
            yield error
            return
        failures = 0
        for block in span:
            content = next(_read_span(archive, crawl, [block])) if failures < _FAILURES_IN_A_ROW else error
            failures = 0 if isinstance(content, bytes) else failures + 1
            yield content
        return
    for block in span:
        try:
            yield _checked(
                archive, name, block, data[block.offset - start : block.offset - start + block.length]
            )
        except (UnavailableError, UnreadableError) as error:
            yield error


def _checked(archive: Archive, name: str, block: ZipnumBlock, member: bytes) -> bytes:
    for attempt in range(archive.retries + 1):
        if attempt:
            member = read_range(archive, name, block.offset, block.length)
        unpacker = isal_zlib.decompressobj(wbits=31)
        try:
            lines = unpacker.decompress(member, _MAX_UNPACKED)
        except isal_zlib.error:  # type: ignore[misc]  # its stub declares an instance
            continue
        if unpacker.eof and not unpacker.unused_data:
            return lines
    raise UnavailableError("it is damaged (its gzip data or CRC is wrong)")


def _within(lines: list[bytes], ranges: Iterable[tuple[bytes, bytes]]) -> bytes:
    """The lines in these ranges. Lines sort as their keys do, because a space follows the key."""
    wanted: list[bytes] = []
    stop = 0
    for low, high in ranges:
        start = bisect_left(lines, low, stop)
        stop = bisect_left(lines, high, start)
        wanted += lines[start:stop]
    return b"\n".join([*wanted, b""])


def _parse(lines: bytes, crawl: str, near: ZipnumBlock) -> pa.Table:
    try:
        return parse_index_lines(
            lines, f"{crawl}, the matches from byte {near.offset} of {near.shard} on", crawl
        )
    except UsageError as error:  # a damaged index is not a usage error
        raise CcrawlError(str(error)) from None
