"""Keep one capture for each URL or payload, exactly, at any size.

Each partition is reduced by itself and staged. Only keys and times are then sorted through the shuffle, to
find the winners, and only the winners are sorted whole, into the result's order.
"""

from __future__ import annotations

import logging
from contextlib import ExitStack
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from ccrawl_dask.compute.choose import NUMBER, NUMBERS, chosen, summaries
from ccrawl_dask.compute.scratch import scratch_root
from ccrawl_dask.compute.shuffle import shuffle_in_waves
from ccrawl_dask.compute.sort import gather_ranges, piece_rows, ranges, run_rows
from ccrawl_dask.compute.staging import DEFAULT_MAX_BUFFER, Run, Staged, frame_of, stage_with
from ccrawl_dask.compute.tasks import current_client
from ccrawl_dask.errors import UsageError
from ccrawl_dask.reduce.columns import Columns, as_dask
from ccrawl_dask.reduce.rules import SECONDS, SPREAD, Rule, epoch_seconds
from ccrawl_dask.schema import TEXT
from ccrawl_dask.spellings import parse_date

if TYPE_CHECKING:
    import dask.dataframe as dd

log = logging.getLogger("ccrawl_dask")

# Names the frames whose making was announced as using scratch, so that steps built on them stay quiet.
_SPILLED = "staged-on-disk"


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


def latest(
    captures: dd.DataFrame | pd.DataFrame, *, per: str = "url", max_buffer: int = DEFAULT_MAX_BUFFER
) -> dd.DataFrame:
    """For each URL, its newest capture; newest first. Computes `captures` now, once.

    The arguments are those of `nearest`.
    """
    return _reduce(captures, Rule(_page_column(per)), max_buffer, "latest")


def dedup(captures: dd.DataFrame | pd.DataFrame, *, max_buffer: int = DEFAULT_MAX_BUFFER) -> dd.DataFrame:
    """For each payload `digest`, its newest capture; newest first. Computes `captures` now, once.

    Rows without a digest all stay. The arguments are those of `nearest`.
    """
    return _reduce(captures, Rule("digest"), max_buffer, "dedup")


class ScratchNotice:
    """Says that the budget is exceeded, once for a whole chain of steps."""

    def __init__(self, captures: dd.DataFrame, max_buffer: int) -> None:
        if not pd.api.types.is_integer(max_buffer) or max_buffer < 1:
            raise UsageError(f"max_buffer is a number of records, 1 or more, not {max_buffer!r}.")
        self._max_buffer: int = max_buffer
        self._given: bool = any(step._name.startswith(_SPILLED) for step in captures.expr.walk())

    def __call__(self, rows: int) -> None:
        if rows > self._max_buffer and not self._given:
            self._given = True
            place = "the workers' temporary folders" if current_client() else scratch_root()
            log.warning(f"Past --max-buffer ({self._max_buffer:,} records): using scratch files in {place}.")

    @property
    def frame_name(self) -> str:
        """The name for the step's result, by which later steps know what has been said."""
        return _SPILLED if self._given else "staged"


def _page_column(per: str) -> str:
    if per not in ("url", "urlkey"):
        raise UsageError(f"per is 'url' or 'urlkey', not {per!r}.")
    return per


def _reduce(captures: dd.DataFrame | pd.DataFrame, rule: Rule, max_buffer: int, name: str) -> dd.DataFrame:
    frame = as_dask(captures, [rule.key, "timestamp"], name)
    notice = ScratchNotice(frame, max_buffer)
    columns = Columns.of(frame, text=rule.key)
    schema = columns.schema.append(SECONDS).append(SPREAD)
    staged = stage_with(
        frame, schema, partial(_prepare, columns, rule), max_buffer=max_buffer, on_rows=notice
    )
    winners = _winners_by_time(staged, rule, max_buffer)
    return frame_of(winners, schema, partial(_present, columns, rule), notice.frame_name)


def _winners_by_time(staged: Staged, rule: Rule, max_buffer: int) -> list[Run]:
    """The winners, each run holding one stretch of time. `staged` is released."""
    with ExitStack() as cleanup:
        cleanup.callback(staged.release)
        rows = run_rows([staged], max_buffer)
        wide_rows = piece_rows(staged, rows)
        runs = staged.runs(rows)
        gather = partial(gather_ranges, max_buffer=max_buffer)
        if len(runs) == 1 and runs[0].rows <= wide_rows:
            return gather(runs, staged.schema, rule.order, wide_rows, finish=rule.reduce).runs(wide_rows)
        if sum(map(bool, staged.rows)) > 1:  # else its one partition has been reduced already
            keys = summaries(runs, [rule.key, SECONDS.name], rule.summarise)
            narrow = pa.schema([(rule.key, TEXT), SECONDS, SPREAD, NUMBER])
            by_key = [(rule.key, "ascending"), (SPREAD.name, "ascending")]
            numbers = gather(keys, narrow, by_key, rows, finish=rule.winners, result=NUMBERS)
            cleanup.callback(numbers.release)
            runs, choice = chosen(runs, numbers, rows=rows, max_buffer=max_buffer)
            cleanup.callback(choice.release)
        route, targets = ranges(runs, rule.order, wide_rows)
        return shuffle_in_waves(runs, staged.schema, route, targets, max_buffer=max_buffer)


def _prepare(columns: Columns, rule: Rule, partition: pd.DataFrame) -> pa.Table:
    return rule.prepare(columns.table(partition))


def _present(columns: Columns, rule: Rule, winners: pa.Table) -> pd.DataFrame:
    return columns.frame(rule.settle(winners))
