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
from ccrawl_dask.formats.keep_columns import marked_as_kept
from ccrawl_dask.records.iterator import Chunk, as_record, read_records
from ccrawl_dask.schema import INPUT_URL, RECORDS, to_frame
from ccrawl_dask.spellings import parse_bandwidth
from ccrawl_dask.warc.plan import (
    KEY,
    LOCATIONS,
    ChunkSize,
    Coalescing,
    chunks,
    sorted_by,
    store_locations,
    whole_spans,
    witnesses,
)
from ccrawl_dask.warc.price import resolve_gap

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
    keep_columns: str | Iterable[str] | None = None,
    archive: Archive | None = None,
) -> dd.DataFrame:
    """The WARC records of some captures, in file and offset order, read in coalesced ranged GETs.

    The captures are computed and sorted now; no record is read until the frame is computed. Every capture
    gives one row. One that can never be fetched has a `reason` and a `detail` in place of a `body`; a
    temporary failure that outlasts the retries raises `IncompleteError`.

    `gap="auto"` takes the gap that finishes soonest at the archive's rate and `bandwidth` bytes per second.
    `keep_columns` names the captures' own columns to carry: by default those that `search` or `read_locations`
    was asked to keep.

    >>> import ccrawl_dask as cc
    >>> from ccrawl_dask.sample import open_sample
    >>> with open_sample() as sample:
    ...     captures = cc.search("example.com/blog/*", status=200, archive=sample.archive)
    ...     records = cc.fetch(captures, archive=sample.archive).compute()
    >>> records["body"].iloc[0][:15].lower()
    b'<!doctype html>'
    """
    coalescing, speed = Coalescing.of(gap, max_span), parse_bandwidth(bandwidth)
    kept = keep_columns or marked_as_kept(captures)
    ordered = sorted_by(store_locations(captures, keep_columns=kept))
    archive = (archive or Archive()).for_run(witnesses(ordered))
    coalescing = resolve_gap(coalescing, ordered.tables(KEY), archive, speed)
    # `input_url` and the kept columns.
    carried = [field for field in ordered.schema if field.name not in LOCATIONS.names]
    sizes = (
        ChunkSize(min(PARTITION_ROWS, _FIRST_ROWS << min(n, 8)), record_bytes=_PARTITION_BYTES)
        for n in itertools.count()
    )
    lengths = [
        len(chunk)
        for table in whole_spans(ordered.tables(KEY), coalescing)
        for chunk in chunks(table, coalescing, partial(next, sizes))
    ]
    read = partial(_fetch_partition, archive, coalescing)
    edges = itertools.accumulate(lengths or [0], initial=0)
    tasks = [ordered.range_task("fetch", read, start, stop) for start, stop in itertools.pairwise(edges)]
    meta = _as_frame(pa.schema([*RECORDS, *carried]).empty_table())
    return dd.from_delayed(tasks, meta=meta, verify_meta=False, prefix="records")


def _fetch_partition(
    archive: Archive,
    coalescing: Coalescing,
    read_locations: Callable[[], Iterable[pa.Table]],
) -> pd.DataFrame:
    chunk = pa.concat_tables(read_locations())
    rows = []
    with contextlib.closing(
        read_records(archive, Chunk(chunk.select(LOCATIONS.names), coalescing), as_record)
    ) as records:
        for location, record in records:
            if isinstance(record, UnavailableError):
                raise record
            if isinstance(record, UnreadableError):
                rows.append({**location, "is_html": False, "reason": record.reason, "detail": record.detail})
            else:
                rows.append({**location, **vars(record)})
    table, carried = pa.Table.from_pylist(rows, RECORDS), chunk.drop_columns(LOCATIONS.names)
    return _as_frame(pa.table([*table.columns, *carried.columns], [*RECORDS.names, *carried.column_names]))


def _as_frame(records: pa.Table) -> pd.DataFrame:
    return to_frame(
        records, kept=[name for name in records.column_names[len(RECORDS) :] if name != INPUT_URL.name]
    )
