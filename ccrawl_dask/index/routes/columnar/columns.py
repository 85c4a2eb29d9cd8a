"""The index's columns by the names of a capture's: which each filter reads, and what their statistics rule out."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

import pyarrow.parquet as pq

from ccrawl_dask.errors import UsageError
from ccrawl_dask.index.query import Condition, Query
from ccrawl_dask.spellings import parse_date

COLUMN_OF = {
    "urlkey": "url_surtkey",
    "timestamp": "fetch_time",
    "url": "url",
    "mime": "content_mime_type",
    "mime-detected": "content_mime_detected",
    "status": "fetch_status",
    "digest": "content_digest",
    "length": "warc_record_length",
    "offset": "warc_record_offset",
    "filename": "warc_filename",
    "languages": "content_languages",
    "encoding": "content_charset",
    "redirect": "fetch_redirect",
    "truncated": "content_truncated",
    # Not a column of a capture. The filters on hosts read it because it is much smaller than the URL.
    "host": "url_host_name",
}
_ALWAYS = ("urlkey", "timestamp", "url", "filename", "offset", "length")
_WIDE = {"urlkey", "url"}


class MissingColumnError(UsageError):
    """A crawl's index lacks a column that a filter needs."""


def check_columns(query: Query, crawl: str, name: str, present: Collection[str]) -> None:
    """Refuse a filter that the file cannot answer, which would otherwise match nothing."""
    # Without detected media types, the filter uses the declared ones, as it does by the other routes.
    for field in sorted(replace(query, field_filters=()).columns - {"mime-detected"}):
        if COLUMN_OF[field] not in present:
            raise MissingColumnError(
                f"{crawl} has no column {COLUMN_OF[field]}, so it cannot be filtered by {field}; "
                "leave out that filter, or choose later crawls with -c or --from"
            )
    if lacking := [COLUMN_OF[field] for field in _ALWAYS if COLUMN_OF[field] not in present]:
        raise UsageError(f"{name} is not a file of the columnar index: it has no column {', '.join(lacking)}")


def present_columns(present: Collection[str], fields: Iterable[str]) -> list[str]:
    """The index's columns for these fields of a capture, as far as a file has them."""
    columns = dict.fromkeys(COLUMN_OF[field] for field in fields if field in COLUMN_OF)
    return [column for column in columns if column in present]


def fields_of(conditions: list[Condition]) -> list[str]:
    return [field for fields, _ in conditions for field in fields]


def filter_steps(query: Query, present: Collection[str]) -> list[list[Condition]]:
    """The filters on small columns, then those on the URL, which is read only where the first ones match."""
    by_host = Query(domains=query.domains, hosts=query.hosts, tlds=query.tlds)
    # A file's path names its subset.
    others = replace(query, domains=frozenset(), hosts=frozenset(), tlds=frozenset(), subsets=())
    host = "host" if COLUMN_OF["host"] in present else "url"
    conditions = [*others.conditions(), *(((host,), test) for _, test in by_host.conditions())]
    narrow = [condition for condition in conditions if _WIDE.isdisjoint(condition[0])]
    wide = [condition for condition in conditions if not _WIDE.isdisjoint(condition[0])]
    return [step for step in (narrow, wide) if step]


class Pruner:
    """Tells which row groups may hold a match of a query. It assumes no order among the rows."""

    def __init__(self, query: Query) -> None:
        self._query = query
        self.ranges = [(start.encode(), end.encode()) for start, end in query.key_ranges()]
        self._ends = [end for _, end in self.ranges]

    def may_match(self, group: pq.RowGroupMetaData, positions: dict[str, int]) -> bool:
        """False only if no row of the group can pass."""
        query = self._query

        def statistics(column: str) -> Any:
            return group.column(positions[column]).statistics

        if not group.num_rows:
            return False
        if self.ranges and _bounded(keys := statistics("url_surtkey")):
            # As bytes: a writer may have cut a long bound short, inside a character.
            first = bisect_right(self._ends, keys.min_raw)
            if first == len(self.ranges) or self.ranges[first][0] > keys.max_raw:
                return False
        if query.status and _bounded(found := statistics("fetch_status")):  # noqa: SIM102
            if not any(found.min <= status <= found.max for status in query.status):
                return False
        if (query.from_ or query.to) and _bounded(times := statistics("fetch_time")):  # noqa: SIM102
            if isinstance(times.min, datetime) and _outside(times.min, times.max, query):
                return False
        if query.lang or query.main_lang:
            return _may_hold_language(statistics("content_languages"), group.num_rows, query)
        return True


def _bounded(statistics: Any) -> bool:
    return statistics is not None and statistics.has_min_max


def _outside(first: datetime, last: datetime, query: Query) -> bool:
    try:
        return parse_date(last) < (query.from_ or "") or parse_date(first) > (query.to or "9")
    except ValueError:
        return False


def _may_hold_language(statistics: Any, rows: int, query: Query) -> bool:
    if statistics is not None and statistics.has_null_count and statistics.null_count == rows:
        return False
    if not _bounded(statistics) or not query.main_lang:  # a second language sorts anywhere
        return True
    return any(statistics.min_raw[:3] <= code.encode() <= statistics.max_raw[:3] for code in query.main_lang)
