"""A whole `fetch`: choose what is left, read it in order, write it out, and account for every location."""

from __future__ import annotations

import contextlib
import logging
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ccrawl_dask.archive.config import Archive, redact
from ccrawl_dask.archive.reads import traffic
from ccrawl_dask.archive.retry import HostDownError
from ccrawl_dask.compute.staging import Staged
from ccrawl_dask.compute.tasks import Task, current_client, in_order, progress_bar, thread_count
from ccrawl_dask.errors import CcrawlError, IncompleteError, UnreadableError
from ccrawl_dask.reasons import FAILURES, UNAVAILABLE, UNFETCHABLE
from ccrawl_dask.records import outputs
from ccrawl_dask.records.content import SUFFIXES, Content, locations_of, read_chunk
from ccrawl_dask.records.estimate import Estimate
from ccrawl_dask.records.ledger import LedgerWriter, read_ledger, unlisted
from ccrawl_dask.records.reorder import Result, in_input_order
from ccrawl_dask.spellings import format_size
from ccrawl_dask.warc.plan import (
    KEY,
    ChunkSize,
    Coalescing,
    chunks,
    sorted_by,
    stage_locations,
    tables,
    whole_spans,
    witnesses,
)
from ccrawl_dask.warc.price import format_duration, price

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

log = logging.getLogger("ccrawl_dask")

# A task's records come back to the client whole, about five times as large as they are stored.
_TASK_ROWS, _TASK_BYTES = 2_000, 4 << 20
_STREAM = ChunkSize(50_000, record_bytes=1 << 60)
# They are tried again, so they need not all be listed.
_PASSING_SHOWN = 10

Left = Callable[[pa.Table], pa.Table]


@dataclass(frozen=True)
class FetchOptions:
    content: Content
    # None reads one record a request, in the order given.
    coalescing: Coalescing | None = None
    input_order: bool = False
    lookahead: int = 64
    ledger: Path | None = None
    out_dir: Path | None = None
    to_warc: Path | None = None


@dataclass
class Tally:
    """`locations == records + already_done + sum(skipped.values())`."""

    locations: int = 0
    records: int = 0
    already_done: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    requests: int = 0
    warc_bytes: int = 0
    record_bytes: int = 0

    def close(self, archive: Archive) -> None:
        """Book the traffic, and the locations that the run never came to."""
        untried = self.locations - self.already_done - self.records - self.skipped.total()
        self.skipped += Counter({UNAVAILABLE: untried})
        wire = traffic(archive)
        self.requests, self.warc_bytes = wire.requests, wire.bytes

    def figures(self) -> dict[str, Any]:
        return {**vars(self), "skipped": dict(self.skipped)}

    def raise_if_failed(self, options: FetchOptions, strict: bool) -> None:
        if passing := self.skipped[UNAVAILABLE]:
            resumes = options.ledger or options.out_dir
            remedy = (
                "the same command again tries only those"
                if resumes
                else "with --ledger, a rerun tries only those"
            )
            raise IncompleteError(
                f"{passing:,} of {self.locations:,} locations could not be had now; {remedy}"
            )
        if self.skipped and not (self.records or self.already_done) and self.skipped.keys() <= FAILURES:
            raise CcrawlError("every location failed")
        if strict and (lost := sum(self.skipped[reason] for reason in UNFETCHABLE)):
            raise CcrawlError(f"strict: {lost:,} locations can never be fetched")


def price_fetch(
    locations: dd.DataFrame | pd.DataFrame,
    options: FetchOptions,
    choices: Iterable[Coalescing | None],
    archive: Archive,
    bandwidth: int,
) -> Estimate:
    """What `fetch_records` would request now, with each choice of coalescing."""
    ordered, left = _ordered(stage_locations(locations), options), _left(options)
    return Estimate.of(
        (choice.gap if choice else None, price(_batches(ordered, left, choice), choice, archive, bandwidth))
        for choice in choices
    )


def fetch_records(
    locations: dd.DataFrame | pd.DataFrame, options: FetchOptions, archive: Archive, tally: Tally
) -> None:
    """Write out every record that is not out yet. `tally` is right however this ends."""
    started, given = time.monotonic(), stage_locations(locations)
    archive = archive.for_run(witnesses(given))
    with contextlib.ExitStack() as stack:
        ledger = (
            stack.enter_context(contextlib.closing(LedgerWriter(options.ledger))) if options.ledger else None
        )
        if ledger:
            read_ledger(ledger.path)  # refuses another kind of file before anything is cut off it
            ledger.drop_torn_line()
            outputs.mend_warc(ledger)
        left = _left(options)
        tally.locations = sum(given.rows)
        resumed = options.ledger or options.out_dir
        to_do = sum(len(left(table)) for table in tables(given, KEY)) if resumed else tally.locations
        tally.already_done = tally.locations - to_do
        write = _writer(options, ledger, stack)
        # Runs after the readers below have closed, and so have reported all their traffic.
        stack.callback(tally.close, archive)
        results = stack.enter_context(
            contextlib.closing(_results(archive, _ordered(given, options), left, options))
        )
        if options.input_order and options.coalescing:
            wanted = (location for table in tables(given, KEY) for location in locations_of(left(table)))
            results = stack.enter_context(contextlib.closing(in_input_order(wanted, results)))
        # A bar would be drawn over records that go to the same terminal.
        to_files = options.out_dir or options.to_warc
        bar = stack.enter_context(progress_bar(to_do, " records", "fetching", None if to_files else False))
        for result in results:
            _account(result, write, ledger, tally)
            bar.update()
    log.info("%s", _summary(tally, time.monotonic() - started))


def _account(result: Result, write: outputs.Write, ledger: LedgerWriter | None, tally: Tally) -> None:
    location, fetched = result
    filename, offset, length = location
    tally.record_bytes += length
    if isinstance(fetched, bytes):
        write(location, fetched)
        if ledger:
            ledger.add(filename, offset)
        tally.records += 1
        return
    reason = fetched.reason if isinstance(fetched, UnreadableError) else UNAVAILABLE
    tally.skipped[reason] += 1
    if reason != UNAVAILABLE or tally.skipped[reason] <= _PASSING_SHOWN:
        log.warning("skipped %s@%d: %s: %s", redact(filename), offset, reason, fetched)


def _summary(tally: Tally, seconds: float) -> str:
    others = [f"{tally.already_done:,} already done"] * bool(tally.already_done)
    others += [f"{count:,} {reason}" for reason, count in tally.skipped.most_common()]
    rest = f" ({', '.join(others)})" if others else ""
    return (
        f"{tally.records:,} records from {tally.locations:,} locations{rest}\n"
        f"{tally.requests:,} requests, {format_size(tally.warc_bytes)} off the wire for "
        f"{format_size(tally.record_bytes)} of records, {format_duration(seconds)}"
    )


def _ordered(given: Staged, options: FetchOptions) -> Staged:
    return sorted_by(given) if options.coalescing else given


def _left(options: FetchOptions) -> Left:
    """Drops what the ledger lists or, without one, what the folder already has."""
    if options.ledger:
        return partial(unlisted, listed=read_ledger(options.ledger))
    if not (options.out_dir and options.out_dir.is_dir() and any(options.out_dir.iterdir())):
        return lambda table: table
    folder, suffix, started = options.out_dir, SUFFIXES[options.content.kind], time.time()

    def is_done(name: str) -> bool:
        # Files of this very run do not count, or a location given twice would be counted once.
        with contextlib.suppress(FileNotFoundError):
            return (folder / name).stat().st_mtime < started - 0.02
        return False

    return lambda table: table.filter(
        pa.array(
            [not is_done(outputs.file_name(location, suffix)) for location in locations_of(table)], pa.bool_()
        )
    )


def _writer(options: FetchOptions, ledger: LedgerWriter | None, stack: contextlib.ExitStack) -> outputs.Write:
    if options.to_warc:
        return stack.enter_context(outputs.warc_writer(options.to_warc, ledger))
    if options.out_dir:
        return outputs.folder_writer(
            options.out_dir, SUFFIXES[options.content.kind], durable=ledger is not None
        )
    return outputs.write_to_stdout


def _batches(ordered: Staged, left: Left, coalescing: Coalescing | None) -> Iterator[pa.Table]:
    return whole_spans(map(left, tables(ordered, KEY)), coalescing)


def _results(archive: Archive, ordered: Staged, left: Left, options: FetchOptions) -> Generator[Result]:
    """Every result in the order of the requests. It ends early once a host is down."""
    coalescing = options.coalescing
    on_cluster = current_client() is not None
    # The tasks in flight share the lookahead.
    window = min(options.lookahead, 2 * thread_count()) if on_cluster else 1
    share = options.lookahead // window
    size = ChunkSize(_TASK_ROWS, share, _TASK_BYTES) if on_cluster else _STREAM
    reads = (
        partial(read_chunk, archive, chunk, coalescing, options.content, share)
        for table in _batches(ordered, left, coalescing)
        for chunk in chunks(table, coalescing, lambda: size)
    )
    # Without a cluster a task's generator is run here, so records come out as they arrive.
    tasks: Iterator[Task[Any]] = (
        Task("fetch", partial(_all_of, read) if on_cluster else read) for read in reads
    )
    down = False
    with contextlib.closing(in_order(tasks, window)) as batches:
        for batch in batches:
            for result in batch:
                down = down or isinstance(result[1], HostDownError)
                yield result
            if down:
                log.warning("stopped early, because nothing succeeds any more")
                return


def _all_of(read: Callable[[], Iterable[Result]]) -> list[Result]:
    return list(read())
