"""Keep one capture for each URL or payload, exactly, at any size.

Each partition is first reduced by itself and stored. Then only keys and times are shuffled to find the winners,
and only the winners are shuffled whole, into the order of the result.
"""

from __future__ import annotations

from datetime import date
from functools import partial

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from ccrawl_dask.compute.engine import DEFAULT_MAX_BUFFER, best_per_key, sort, store
from ccrawl_dask.compute.progress import showing_progress
from ccrawl_dask.errors import UsageError
from ccrawl_dask.reduce.frames import Columns, ScratchNotice, as_dask, like
from ccrawl_dask.reduce.gone import without_gone
from ccrawl_dask.reduce.rules import SECONDS, SPREAD, Rule, second_of
from ccrawl_dask.spellings import parse_date

# These order the captures of one second, so that the result does not depend on the route or the cluster.
_TIES = ("urlkey", "url", "filename", "offset", "crawl", "input_url")


def nearest(
    captures: dd.DataFrame | pd.DataFrame,
    at: str | int | date,
    *,
    not_after: bool = False,
    per: str = "url",
    drop_gone: bool = False,
    max_buffer: int = DEFAULT_MAX_BUFFER,
) -> dd.DataFrame:
    """For each URL, the capture nearest in real time to `at`; newest first. Computes `captures` now, once.

    Args:
        captures: Rows with `url` and `timestamp`, or the documents of a dataset. Every other column is kept.
        at: A date in any usual spelling. A day, month or year means its first second, in UTC.
        not_after: Leave out captures later than `at`, which gives a site as it stood then.
        per: `"urlkey"` treats the http, https and www variants of a URL as one page.
        drop_gone: Leave out a page if that capture is a 404, a 410 or a redirect. Needs `status`, and
            captures that have not been filtered by it.
        max_buffer: Records in memory, for all workers together. The rest wait in scratch files.

    Example:
        >>> import pandas as pd
        >>> rows = pd.DataFrame({"url": "https://a.test/", "timestamp": ["20231231000000", "20240601000000"]})
        >>> nearest(rows, "2024-01-01").compute().timestamp.tolist()
        ['20231231000000']
    """
    rule = Rule(_page_column(per), second_of(parse_date(at)), not_after)
    return _reduce(captures, rule, max_buffer, "nearest", drop_gone)


def latest(
    captures: dd.DataFrame | pd.DataFrame,
    *,
    per: str = "url",
    drop_gone: bool = False,
    max_buffer: int = DEFAULT_MAX_BUFFER,
) -> dd.DataFrame:
    """For each URL, its newest capture; newest first. Computes `captures` now, once.

    The arguments are those of `nearest`.
    """
    return _reduce(captures, Rule(_page_column(per)), max_buffer, "latest", drop_gone)


def dedup(captures: dd.DataFrame | pd.DataFrame, *, max_buffer: int = DEFAULT_MAX_BUFFER) -> dd.DataFrame:
    """For each payload `digest`, its newest capture; newest first. Computes `captures` now, once.

    Rows without a digest all stay. The arguments are those of `nearest`.
    """
    return _reduce(captures, Rule("digest"), max_buffer, "dedup")


def _page_column(per: str) -> str:
    if per not in ("url", "urlkey"):
        raise UsageError(f"per is 'url' or 'urlkey', not {per!r}.")
    return per


def _reduce(
    captures: dd.DataFrame | pd.DataFrame, rule: Rule, max_buffer: int, name: str, drop_gone: bool = False
) -> dd.DataFrame:
    frame = as_dask(captures, [rule.key, "timestamp"], name)
    if drop_gone:
        frame = without_gone(frame, rule, max_buffer)
    notice = ScratchNotice(frame, max_buffer)
    columns = Columns.of(frame, text=rule.key)
    schema = columns.schema.append(SECONDS).append(SPREAD)
    with showing_progress("reading captures"):
        stored = store(frame, schema, partial(_prepare, columns, rule), max_buffer=max_buffer, on_rows=notice)
    with showing_progress("choosing captures"):
        best = best_per_key(
            stored,
            rule.key,
            rule.is_best,
            [SECONDS.name],
            order=rule.order,
            convert=partial(_present, columns, rule),
            name=notice.task_name,
            max_buffer=max_buffer,
        )
    return like(captures, best)


def _prepare(columns: Columns, rule: Rule, partition: pd.DataFrame) -> pa.Table:
    return rule.prepare(columns.table(partition))


def _present(columns: Columns, rule: Rule, winners: pa.Table) -> pd.DataFrame:
    return columns.frame(rule.settle(winners))


def by_time(captures: dd.DataFrame, order: str, *, limit: int | None, max_buffer: int) -> dd.DataFrame:
    """The captures, "newest" or "oldest" first. With a `limit`, only that many are sure to be there."""
    notice, columns = ScratchNotice(captures, max_buffer), Columns.of(captures, text="timestamp")
    by = [("timestamp", "descending" if order == "newest" else "ascending")]
    by += [(name, "ascending") for name in _TIES if name in captures.columns]
    with showing_progress("reading captures"):
        first = partial(_first, columns, by, limit)
        stored = store(captures, columns.schema, first, max_buffer=max_buffer, on_rows=notice)
    with showing_progress("sorting captures"):
        return sort(stored, by, max_buffer=max_buffer, consume=True).to_frame(columns.frame, notice.task_name)


def _first(
    columns: Columns, by: list[tuple[str, str]], limit: int | None, captures: pd.DataFrame
) -> pa.Table:
    table = columns.table(captures)
    return table.sort_by(by).slice(0, limit) if limit and limit < len(table) else table
