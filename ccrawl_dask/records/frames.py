"""`cc.fetch`: records as a lazy Dask dataframe, for users who put their own steps after it."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable
from functools import partial

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from ccrawl_dask.archive.coalesce import BANDWIDTH, GAP, MAX_SPAN
from ccrawl_dask.archive.config import Archive
from ccrawl_dask.errors import UnavailableError, UnreadableError
from ccrawl_dask.records.iterator import Chunk, as_record, read_records
from ccrawl_dask.schema import INPUT_URL, TEXT, empty_frame, to_frame
from ccrawl_dask.spellings import parse_bandwidth
from ccrawl_dask.warc.plan import (
    KEY,
    ChunkSize,
    Coalescing,
    chunks,
    sorted_by,
    store_locations,
    whole_spans,
    witnesses,
)
from ccrawl_dask.warc.price import resolve_gap

# The fields of `Record`, the location, and `reason` and `detail`, which are null unless there is no record.
RECORDS = pa.schema(
    [
        ("url", TEXT),
        ("status", pa.int16()),
        ("content_type", TEXT),
        ("body", pa.large_binary()),
        ("headers", pa.large_binary()),
        ("is_html", pa.bool_()),
        ("type", TEXT),
        ("record_id", TEXT),
        ("fetch_time", pa.timestamp("us", "UTC")),
        ("digest", TEXT),
        ("truncated", TEXT),
        ("crawl", TEXT),
        ("filename", TEXT),
        ("offset", pa.int64()),
        ("length", pa.int64()),
        ("reason", TEXT),
        ("detail", TEXT),
    ]
)
# The first partitions are small, so that `head()` costs little.
_FIRST_ROWS, PARTITION_ROWS = 16, 500
# Stored bytes. Bodies are about five times as large.
_PARTITION_BYTES = 8 << 20


def fetch(
    captures: dd.DataFrame | pd.DataFrame,
    *,
    gap: int | str = GAP,
    max_span: int | str = MAX_SPAN,
    bandwidth: int | str = BANDWIDTH,
    archive: Archive | None = None,
) -> dd.DataFrame:
    """The WARC records of some captures, in file and offset order, read in coalesced ranged GETs.

    The captures are computed and sorted now; no record is read until the frame is computed. Every capture
    gives one row. One that can never be fetched has a `reason` and a `detail` in place of a `body`; a
    temporary failure that outlasts the retries raises `IncompleteError`.

    `gap="auto"` takes the gap that finishes soonest at the archive's rate and `bandwidth` bytes per second.

    >>> import ccrawl_dask as cc
    >>> from ccrawl_dask.sample import open_sample
    >>> with open_sample() as sample:
    ...     captures = cc.search("example.com/blog/*", status=200, archive=sample.archive)
    ...     records = cc.fetch(captures, archive=sample.archive).compute()
    >>> records["body"].iloc[0][:15].lower()
    b'<!doctype html>'
    """
    coalescing, speed = Coalescing.of(gap, max_span), parse_bandwidth(bandwidth)
    ordered = sorted_by(store_locations(captures))
    archive = (archive or Archive()).for_run(witnesses(ordered))
    coalescing = resolve_gap(coalescing, ordered.tables(KEY), archive, speed)
    schema = RECORDS.append(INPUT_URL) if INPUT_URL.name in ordered.schema.names else RECORDS
    sizes = (
        ChunkSize(min(PARTITION_ROWS, _FIRST_ROWS << min(n, 8)), record_bytes=_PARTITION_BYTES)
        for n in itertools.count()
    )
    lengths = [
        len(chunk)
        for table in whole_spans(ordered.tables(KEY), coalescing)
        for chunk in chunks(table, coalescing, partial(next, sizes))
    ]
    read = partial(_fetch_partition, archive, coalescing, schema)
    edges = itertools.accumulate(lengths or [0], initial=0)
    tasks = [ordered.range_task("fetch", read, start, stop) for start, stop in itertools.pairwise(edges)]
    return dd.from_delayed(tasks, meta=empty_frame(schema), verify_meta=False, prefix="records")


def _fetch_partition(
    archive: Archive,
    coalescing: Coalescing,
    schema: pa.Schema,
    read_locations: Callable[[], Iterable[pa.Table]],
) -> pd.DataFrame:
    chunk = pa.concat_tables(read_locations())
    rows = []
    with contextlib.closing(read_records(archive, Chunk(chunk, coalescing), as_record)) as records:
        for location, record in records:
            if isinstance(record, UnavailableError):
                raise record
            if isinstance(record, UnreadableError):
                rows.append({**location, "is_html": False, "reason": record.reason, "detail": record.detail})
            else:
                rows.append({**location, **vars(record)})
    return to_frame(pa.Table.from_pylist(rows, schema))
