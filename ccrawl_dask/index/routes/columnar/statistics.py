"""Ruling out a row group by the least and greatest values of its columns. Without them it stays."""

from __future__ import annotations

from bisect import bisect_right
from datetime import datetime
from typing import Any

import pyarrow.parquet as pq

from ccrawl_dask.index.query import Query
from ccrawl_dask.spellings import parse_date


class Pruner:
    """Tells which row groups may hold a match of a query. It assumes no order among the rows."""

    def __init__(self, query: Query) -> None:
        self._query = query
        self._ranges = [(start.encode(), end.encode()) for start, end in query.key_ranges() or []]
        self._ends = [end for _, end in self._ranges]

    @property
    def has_key_ranges(self) -> bool:
        return bool(self._ranges)

    def may_match(self, group: pq.RowGroupMetaData, positions: dict[str, int]) -> bool:
        """False only if no row of the group can pass."""
        query = self._query

        def statistics(column: str) -> Any:
            return group.column(positions[column]).statistics

        if not group.num_rows:
            return False
        if self._ranges and _bounded(keys := statistics("url_surtkey")):
            # As bytes: a writer may have cut a long bound short, inside a character.
            first = bisect_right(self._ends, keys.min_raw)
            if first == len(self._ranges) or self._ranges[first][0] > keys.max_raw:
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
