"""The stages of an export as lazy Dask dataframes, for users who put their own steps between them."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from ccrawl_dask.archive.coalesce import GAP, MAX_SPAN
from ccrawl_dask.archive.config import Archive
from ccrawl_dask.compute.tasks import stop_if_cancelled
from ccrawl_dask.dataset.rows import Recipe, document_schema, outcome_schema, outcomes
from ccrawl_dask.errors import UnavailableError, UnreadableError, UsageError
from ccrawl_dask.extract.convert import Conversion
from ccrawl_dask.schema import INPUT_URL, TEXT, empty_frame, to_frame, to_table
from ccrawl_dask.warc.plan import (
    KEY,
    ChunkSize,
    Coalescing,
    chunks,
    sorted_by,
    spans,
    stage_locations,
    tables,
    whole_spans,
    witnesses,
)
from ccrawl_dask.warc.record import Record, parse_record
from ccrawl_dask.warc.spans import fetch_spans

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
_RECORD_FIELDS = [field.name for field in dataclasses.fields(Record)]
# The first partitions are small, so that `head()` costs little.
_FIRST_ROWS, _MOST_ROWS = 16, 500
# Stored bytes. Bodies are about five times as large.
_PARTITION_BYTES = 8 << 20


def fetch(
    captures: dd.DataFrame | pd.DataFrame,
    *,
    gap: int | str = GAP,
    max_span: int | str = MAX_SPAN,
    archive: Archive | None = None,
) -> dd.DataFrame:
    """The WARC records of some captures, in file and offset order, read in coalesced ranged GETs.

    The captures are computed and sorted now; no record is read until the frame is computed. Every capture
    gives one row. One that can never be fetched has a `reason` and a `detail` in place of a `body`; a
    passing failure that outlasts the retries raises `IncompleteError`.

    >>> import ccrawl_dask as cc
    >>> from ccrawl_dask.sample import open_sample
    >>> with open_sample() as sample:
    ...     captures = cc.search("example.com/blog/*", status=200, archive=sample.archive)
    ...     records = cc.fetch(captures, archive=sample.archive).compute()
    >>> records["body"].iloc[0][:15].lower()
    b'<!doctype html>'
    """
    coalescing, staged = Coalescing.of(gap, max_span), sorted_by(stage_locations(captures))
    archive = (archive or Archive()).for_run(witnesses(staged))
    schema = RECORDS.append(INPUT_URL) if INPUT_URL.name in staged.schema.names else RECORDS
    sizes = (
        ChunkSize(min(_MOST_ROWS, _FIRST_ROWS << min(n, 8)), record_bytes=_PARTITION_BYTES)
        for n in itertools.count()
    )
    lengths = [
        len(chunk)
        for table in whole_spans(tables(staged, KEY), coalescing)
        for chunk in chunks(table, coalescing, partial(next, sizes))
    ]
    read = partial(_fetch_partition, archive, coalescing, schema)
    edges = itertools.accumulate(lengths or [0], initial=0)
    parts = [staged.range_task("fetch", read, start, stop) for start, stop in itertools.pairwise(edges)]
    return dd.from_delayed(parts, meta=empty_frame(schema), verify_meta=False, prefix="records")


def _fetch_partition(
    archive: Archive,
    coalescing: Coalescing,
    schema: pa.Schema,
    read_locations: Callable[[], Iterable[pa.Table]],
) -> pd.DataFrame:
    chunk = pa.concat_tables(read_locations())
    rows = []
    with contextlib.closing(fetch_spans(archive, spans(chunk, coalescing))) as records:
        for location, fetched in zip(chunk.to_pylist(), records, strict=True):
            if isinstance(fetched, UnavailableError):
                raise fetched
            try:
                if isinstance(fetched, UnreadableError):
                    raise fetched
                rows.append({**location, **vars(parse_record(fetched))})
            except UnreadableError as error:
                rows.append({**location, "is_html": False, "reason": error.reason, "detail": error.detail})
    return to_frame(pa.Table.from_pylist(rows, schema))


def to_markdown(
    records: dd.DataFrame,
    *,
    extractor: str | Callable[[str, str], str] = "main",
    links: bool = True,
    images: bool = False,
    keep_skipped: bool = False,
) -> dd.DataFrame:
    """The documents of fetched records, lazily, with the columns and values that an export would give.

    Records that give no document are left out. With `keep_skipped` they stay, and two more columns,
    `reason` and `detail`, say why.

    >>> import ccrawl_dask as cc
    >>> from ccrawl_dask.sample import open_sample
    >>> with open_sample() as sample:
    ...     captures = cc.search("example.com/blog/*", status=200, archive=sample.archive)
    ...     documents = cc.to_markdown(cc.fetch(captures, archive=sample.archive)).compute()
    >>> set(documents["language"])
    {'eng'}
    """
    columns = list(getattr(records, "columns", ()))
    if lacking := [
        name for name in ("body", "url", "type", "status", "is_html", *KEY) if name not in columns
    ]:
        raise UsageError(
            f"to_markdown takes the records that `fetch` gives, and these lack {', '.join(lacking)}"
        )
    with_input_url = INPUT_URL.name in columns
    schema = outcome_schema(with_input_url) if keep_skipped else document_schema(with_input_url)
    convert = partial(convert_records, recipe=Recipe(Conversion(extractor, links, images)), schema=schema)
    if isinstance(records, pd.DataFrame):
        records = dd.from_pandas(records.reset_index(drop=True), chunksize=_MOST_ROWS)
    return records.map_partitions(
        convert, meta=to_frame(schema.empty_table(), nullable=keep_skipped), clear_divisions=True
    )


def _record(row: dict[str, Any]) -> Record | UnreadableError:
    stop_if_cancelled()
    if row["reason"] or row["body"] is None:
        return UnreadableError(row["reason"] or "empty", row["detail"] or "")
    texts = {name: row[name] or "" for name in _RECORD_FIELDS if RECORDS.field(name).type == TEXT}
    return Record(**{**{name: row[name] for name in _RECORD_FIELDS}, **texts})


def convert_records(records: pd.DataFrame, recipe: Recipe, schema: pa.Schema) -> pd.DataFrame:
    locations = to_table(records, RECORDS.append(INPUT_URL)).to_pylist()
    rows = [row for _, row in outcomes(zip(locations, map(_record, locations), strict=True), recipe)]
    if "reason" not in schema.names:
        rows = [row for row in rows if row["reason"] is None]
    # Skipped rows have no numbers, and the default dtypes would turn every simhash into a float.
    return to_frame(pa.Table.from_pylist(rows, schema), nullable="reason" in schema.names)
