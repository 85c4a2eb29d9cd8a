"""Leave out the pages that had gone by a date: those whose capture then was a 404, a 410 or a redirect.

Every capture of a page counts, even one that a search's filters do not want. So the captures are stored once,
the pages that had gone are found from a few of their columns, and only then are the filters applied.

A redirect does not count if it leads to the same page or, by urlkey, if another variant of the URL is live in the
same crawl. Captures with no crawl count as one crawl for each month. Of two captures in one second, the one that
keeps the page counts.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urljoin

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import sort, store
from ccrawl_dask.compute.progress import showing_progress
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.rows import convert
from ccrawl_dask.reduce.frames import Columns, ScratchNotice, as_dask, without
from ccrawl_dask.reduce.rules import Rule, epoch_seconds, has_frequent_key
from ccrawl_dask.schema import TEXT
from ccrawl_dask.urlkey import urlkey_or_none

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

log = logging.getLogger("ccrawl_dask")

# What a capture says about its page. Of two captures that are equally near the date, the lower one counts.
_LIVE, _UNCLEAR, _REDIRECT, _NOT_FOUND = range(4)
# `url` is null where a page is one URL.
# `rank` is lowest for the capture at the date, and null if the date rules it out.
_SIGHTINGS = pa.schema({"page": TEXT, "url": TEXT, "crawl": TEXT, "state": pa.int8(), "rank": pa.int64()})


def without_gone(
    captures: dd.DataFrame | pd.DataFrame,
    rule: Rule,
    max_buffer: int,
    keep: Callable[[pa.Table], pa.Table] = pa.table,
) -> dd.DataFrame:
    """The captures that pass `keep`, of the pages that had not gone at the capture which `rule` chooses.

    None of them is itself a 404, a 410 or a redirect. Computes `captures` now, once.
    """
    frame = as_dask(captures, [*dict.fromkeys([rule.key, "url"]), "timestamp", "status"], "drop_gone")
    notice, columns = ScratchNotice(frame, max_buffer), Columns.of(frame, text=rule.key)
    with ExitStack() as stack:
        with showing_progress("reading captures"):
            keyed = partial(_keyed, columns, rule)
            stored = store(frame, columns.schema, keyed, max_buffer=max_buffer, on_rows=notice)
        stack.callback(stored.release)
        with showing_progress("finding pages that had gone"):
            tasks = stored.tasks("find-sightings", partial(_sightings, rule))
            sightings = store(tasks, _SIGHTINGS, max_buffer=max_buffer)
            stack.callback(sightings.release)
            finish = partial(_gone_pages, rule.key)
            gone = sort(
                sightings, [("page", "ascending")], finish=finish, max_buffer=max_buffer, consume=True
            )
        log.info("Pages that had gone, and are left out: %s", f"{gone.num_rows:,}")
        wanted = stored.to_frame(partial(_wanted, columns, keep), notice.task_name)
        return without(wanted, columns, gone, notice, max_buffer)


def _keyed(columns: Columns, rule: Rule, partition: pd.DataFrame) -> pa.Table:
    return rule.with_keys(columns.table(partition))


def _wanted(columns: Columns, keep: Callable[[pa.Table], pa.Table], captures: pa.Table) -> pd.DataFrame:
    return columns.frame(keep(captures.filter(_states(captures) < _REDIRECT)))


def _states(captures: pa.Table) -> np.ndarray:
    statuses, problems = convert("status", captures["status"].combine_chunks())
    if problems:
        raise UsageError(f"A capture's status {next(iter(problems.values()))}.")
    status = statuses.fill_null(0).to_numpy()
    # 304 is a revisit: the page is there and has not changed.
    cases = [(status // 100 == 2) | (status == 304), status // 100 == 3, np.isin(status, (404, 410))]
    return np.select(cases, [_LIVE, _REDIRECT, _NOT_FOUND], _UNCLEAR).astype(np.int8)


def _sightings(rule: Rule, captures: pa.Table) -> pa.Table:
    """The captures that count. If a page has very many, only the best for each URL, crawl and state."""
    seconds, states, urls = epoch_seconds(captures["timestamp"]), _states(captures), _text(captures, "url")
    ranks = pc.if_else(rule.allows(seconds), pa.array(rule.ranks(seconds)), None)
    if (crawls := _text(captures, "crawl")).null_count:  # other archives have no crawls
        crawls = pc.coalesce(crawls, pc.strftime(seconds.cast(pa.timestamp("s")), "%Y%m").cast(TEXT), "")
    counts = pc.not_equal(captures[rule.key], "").fill_null(False).to_numpy().copy()
    redirects = np.flatnonzero(counts & (states == _REDIRECT))
    pairs = (column.take(redirects).to_pylist() for column in (urls, _text(captures, "redirect")))
    counts[redirects] = [not _is_same_page(rule.key, *pair) for pair in zip(*pairs, strict=True)]
    variants = urls if rule.key == "urlkey" else pa.nulls(len(urls), TEXT)
    rows = pa.table([captures[rule.key], variants, crawls, states, ranks], schema=_SIGHTINGS).filter(counts)
    if not has_frequent_key(rows["page"]):
        return rows
    best = rows.group_by(_SIGHTINGS.names[:-1], use_threads=False).aggregate([("rank", "min")])
    return best.rename_columns({"rank_min": "rank"})


def _text(captures: pa.Table, name: str) -> pa.ChunkedArray:
    if name not in captures.column_names:
        return pa.chunked_array([pa.nulls(len(captures), TEXT)])
    return captures[name].cast(TEXT)


def _is_same_page(key: str, url: str | None, target: str | None) -> bool:
    if not (url and target):
        return False
    try:
        target = urljoin(url, target)
    except ValueError:
        return False
    return target == url or (key == "urlkey" and (urlkey_or_none(target) or "") == urlkey_or_none(url))


def _gone_pages(key: str, sightings: pa.Table) -> pa.Table:
    """The pages whose best sighting is a redirect or "not found". All the sightings of a page are here."""
    state = pc.field("state")
    suspects = sightings.filter(state >= _REDIRECT)["page"].combine_chunks()
    sightings = sightings.filter(pc.is_in(sightings["page"], suspects))
    live = sightings.filter(state == _LIVE).group_by(["page", "crawl"], use_threads=False)
    urls = live.aggregate([("url", "min"), ("url", "max")])
    joined = sightings.join(urls, ["page", "crawl"], use_threads=False)
    # Such as the redirect from http to https, for which an index before late 2019 names no target.
    has_live_variant = (pc.field("url") != pc.field("url_min")) | (pc.field("url") != pc.field("url_max"))
    harmless = (state == _REDIRECT) & pc.coalesce(has_live_variant, pc.scalar(False))
    counted = joined.filter(pc.field("rank").is_valid() & ~harmless)
    ordered = counted.sort_by([(name, "ascending") for name in ("page", "rank", "state")])
    best = ordered.group_by("page", use_threads=False).aggregate([("state", "first")])
    return pa.table({key: best.filter(pc.field("state_first") >= _REDIRECT)["page"]})
