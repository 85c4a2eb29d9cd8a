"""Keep one capture for each URL or payload, exactly, at any size.

Each partition is first reduced by itself and stored. Then only keys and times are shuffled to find the winners,
and only the winners are shuffled whole, into the order of the result.
"""

from __future__ import annotations

import logging
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from ccrawl_dask.compute.engine import DEFAULT_MAX_BUFFER, best_per_key, store
from ccrawl_dask.compute.scratch import scratch_root
from ccrawl_dask.compute.tasks import current_client
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.reading import keeps_skipped_lines
from ccrawl_dask.reduce.columns import Columns, as_dask
from ccrawl_dask.reduce.rules import SECONDS, SPREAD, Rule, epoch_seconds
from ccrawl_dask.spellings import parse_date

if TYPE_CHECKING:
    import dask.dataframe as dd

log = logging.getLogger("ccrawl_dask")

# The name of the tasks that read a result for which the notice about scratch files has been given.
_READ_SCRATCH = "read-scratch"


@keeps_skipped_lines
def nearest(
    captures: dd.DataFrame | pd.DataFrame,
    at: str | int | date,
    *,
    not_after: bool = False,
    per: str = "url",
    max_buffer: int = DEFAULT_MAX_BUFFER,
) -> dd.DataFrame:
    """For each URL, the capture nearest in real time to `at`; newest first. Computes `captures` now, once.

    Args:
        captures: Rows with `url` and `timestamp`. Every other column is kept.
        at: A date in any usual spelling. A day, month or year means its first second, in UTC.
        not_after: Leave out captures later than `at`, which gives a site as it stood then.
        per: `"urlkey"` treats the http, https and www variants of a URL as one page.
        max_buffer: Records in memory, for all workers together. The rest wait in scratch files.

    Example:
        >>> import pandas as pd
        >>> rows = pd.DataFrame({"url": "https://a.test/", "timestamp": ["20231231000000", "20240601000000"]})
        >>> nearest(rows, "2024-01-01").compute().timestamp.tolist()
        ['20231231000000']
    """
    second = epoch_seconds(pa.chunked_array([[parse_date(at)]]))[0].as_py()
    return _reduce(captures, Rule(_page_column(per), second, not_after), max_buffer, "nearest")


@keeps_skipped_lines
def latest(
    captures: dd.DataFrame | pd.DataFrame, *, per: str = "url", max_buffer: int = DEFAULT_MAX_BUFFER
) -> dd.DataFrame:
    """For each URL, its newest capture; newest first. Computes `captures` now, once.

    The arguments are those of `nearest`.
    """
    return _reduce(captures, Rule(_page_column(per)), max_buffer, "latest")


@keeps_skipped_lines
def dedup(captures: dd.DataFrame | pd.DataFrame, *, max_buffer: int = DEFAULT_MAX_BUFFER) -> dd.DataFrame:
    """For each payload `digest`, its newest capture; newest first. Computes `captures` now, once.

    Rows without a digest all stay. The arguments are those of `nearest`.
    """
    return _reduce(captures, Rule("digest"), max_buffer, "dedup")


class ScratchNotice:
    """Warns that scratch files are being used, only once for a whole chain of reductions."""

    def __init__(self, captures: dd.DataFrame, max_buffer: int) -> None:
        if not pd.api.types.is_integer(max_buffer) or max_buffer < 1:
            raise UsageError(f"max_buffer is a number of records, 1 or more, not {max_buffer!r}.")
        self._captures = captures
        self._max_buffer: int = max_buffer
        # The name for the tasks that read this step's result. It tells later steps whether to warn.
        self.task_name: str = "read-stored"

    def __call__(self, rows: int) -> None:
        if rows <= self._max_buffer or self.task_name == _READ_SCRATCH:
            return
        self.task_name = _READ_SCRATCH
        if not any(_READ_SCRATCH in str(key) for key in self._captures.__dask_graph__()):
            place = "the workers' temporary folders" if current_client() else scratch_root()
            log.warning(f"Past --max-buffer ({self._max_buffer:,} records): using scratch files in {place}.")


def _page_column(per: str) -> str:
    if per not in ("url", "urlkey"):
        raise UsageError(f"per is 'url' or 'urlkey', not {per!r}.")
    return per


def _reduce(captures: dd.DataFrame | pd.DataFrame, rule: Rule, max_buffer: int, name: str) -> dd.DataFrame:
    frame = as_dask(captures, [rule.key, "timestamp"], name)
    notice = ScratchNotice(frame, max_buffer)
    columns = Columns.of(frame, text=rule.key)
    schema = columns.schema.append(SECONDS).append(SPREAD)
    stored = store(frame, schema, partial(_prepare, columns, rule), max_buffer=max_buffer, on_rows=notice)
    return best_per_key(
        stored,
        rule.key,
        rule.is_best,
        [SECONDS.name],
        order=rule.order,
        convert=partial(_present, columns, rule),
        name=notice.task_name,
        max_buffer=max_buffer,
    )


def _prepare(columns: Columns, rule: Rule, partition: pd.DataFrame) -> pa.Table:
    return rule.prepare(columns.table(partition))


def _present(columns: Columns, rule: Rule, winners: pa.Table) -> pd.DataFrame:
    return columns.frame(rule.settle(winners))
