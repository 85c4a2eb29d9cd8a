"""The `fetch` command: skip what is done, read the rest in order, write it, and count every location."""

from __future__ import annotations

import contextlib
import logging
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.coalesce import BANDWIDTH
from ccrawl_dask.archive.config import Archive, is_url, redact
from ccrawl_dask.archive.reads import is_served, traffic
from ccrawl_dask.archive.retry import HostDownError
from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.compute.tasks import Task, current_client, in_order, progress_bar, thread_count
from ccrawl_dask.errors import CcrawlError, UnreadableError
from ccrawl_dask.formats.overwrite import refuse_overwriting
from ccrawl_dask.reasons import UNAVAILABLE
from ccrawl_dask.records import outputs
from ccrawl_dask.records.content import SUFFIXES, Content, locations_of, read_chunk
from ccrawl_dask.records.estimate import Estimate
from ccrawl_dask.records.ledger import LedgerWriter, in_ledger, open_ledger
from ccrawl_dask.records.reorder import Result, in_input_order
from ccrawl_dask.records.tally import Tally
from ccrawl_dask.records.warc_output import repair_warc, warc_writer
from ccrawl_dask.warc.gap import fastest_gap
from ccrawl_dask.warc.plan import (
    KEY,
    ChunkSize,
    Coalescing,
    chunks,
    sorted_by,
    spread,
    stage_locations,
    tables,
    whole_spans,
    witnesses,
)
from ccrawl_dask.warc.price import price

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

log = logging.getLogger("ccrawl_dask")

# A task's records come back to the client whole, about five times as large as they are stored.
_TASK_ROWS, _TASK_BYTES = 2_000, 4 << 20
_STREAM = ChunkSize(50_000, record_bytes=1 << 60)


@dataclass(frozen=True)
class FetchOptions:
    content: Content
    # None reads one record a request, in the order given.
    coalescing: Coalescing | None = None
    # Whether to replace its gap by the one that finishes soonest at `bandwidth` bytes per second.
    auto_gap: bool = False
    bandwidth: int = BANDWIDTH
    input_order: bool = False
    lookahead: int = 64
    ledger: Path | None = None
    out_dir: Path | None = None
    to_warc: Path | None = None
    # Written by the caller. It is named here so that it cannot overwrite an input.
    report: str | None = None

    @property
    def outputs(self) -> dict[str, Path | str | None]:
        return {
            "--to-warc": self.to_warc,
            "--ledger": self.ledger,
            "--out-dir": self.out_dir,
            "--report": self.report,
        }


def price_fetch(
    locations: dd.DataFrame | pd.DataFrame, choices: list[FetchOptions], archive: Archive
) -> Estimate:
    """What `fetch_records` would request now, with each of these options, which differ only in their gap."""
    first = choices[0]
    ordered, is_done = _ordered(_staged(locations, first, archive), first), _done_before(first)
    coalescings = (_with_gap(choice, ordered, is_done, archive).coalescing for choice in choices)
    return Estimate.of(
        (one.gap if one else None, price(_batches(ordered, is_done, one), one, archive, first.bandwidth))
        for one in coalescings
    )


def fetch_records(
    locations: dd.DataFrame | pd.DataFrame, options: FetchOptions, archive: Archive, tally: Tally
) -> None:
    """Write every record that no earlier run has written. `tally` is filled in even if this raises."""
    started, given = time.monotonic(), _staged(locations, options, archive)
    archive = archive.for_run(witnesses(given))
    with contextlib.ExitStack() as stack:
        ledger = None
        if options.ledger:
            ledger = stack.enter_context(open_ledger(options.ledger, _filenames(given)))
            repair_warc(ledger)
        is_done = _done_before(options)
        tally.locations = given.num_rows
        tally.already_done, served_before = _count_done(given, is_done)
        write = _writer(options, ledger, tally, stack)
        finished = False
        try:
            finished = _write_all(given, is_done, options, archive, write, ledger, tally)
        finally:
            sent = traffic(archive)
            tally.requests, tally.warc_bytes = sent.requests, sent.bytes
            tally.close(stopped_early=not finished)
    log.info("%s", tally.summary(time.monotonic() - started))
    if (
        not tally.warc_bytes
        and tally.skipped.keys() & {"not_found", "refused"}
        and not tally.skipped[UNAVAILABLE]
    ):
        _check_still_served(archive, served_before)


def _staged(locations: dd.DataFrame | pd.DataFrame, options: FetchOptions, archive: Archive) -> StoredTable:
    """The locations, once it is certain that no output is one of the files that they name."""
    given = stage_locations(locations)
    if any(path and os.path.isfile(path) for path in options.outputs.values()):
        refuse_overwriting(options.outputs, _local_files(given, archive))
    return given


def _filenames(given: StoredTable) -> Iterator[str]:
    for table in tables(given, ["filename"]):
        yield from pc.unique(table["filename"]).to_pylist()


def _local_files(given: StoredTable, archive: Archive) -> Iterator[str]:
    seen = set()
    for name in _filenames(given):
        if name not in seen and (name if is_url(name) else archive.data_url).startswith("file://"):
            seen.add(name)
            with contextlib.suppress(UnreadableError):
                yield archive.url(name)


def _done_before(options: FetchOptions) -> outputs.IsDone | None:
    """What the ledger lists or, without a ledger, what the folder already has."""
    if options.ledger:
        return in_ledger(options.ledger)
    return outputs.in_folder(options.out_dir, SUFFIXES[options.content.kind]) if options.out_dir else None


def _count_done(given: StoredTable, is_done: outputs.IsDone | None) -> tuple[int, list[str]]:
    """How many locations earlier runs fetched, and some of the files that they were in."""
    if is_done is None:
        return 0, []
    count, names = 0, []
    for table in tables(given, KEY):
        done = table["filename"].filter(is_done(table))
        count += len(done)
        names += spread(pc.unique(done).to_pylist())
    # A file given by its full URL says nothing about the data root.
    return count, spread([name for name in names if not is_url(name)] or names)


def _check_still_served(archive: Archive, served_before: list[str]) -> None:
    """After a resumed run that could read nothing, tell files that are gone from a wrong address."""
    if served_before and not any(is_served(archive, name) for name in served_before):
        raise CcrawlError(
            f"nothing could be read, not even {redact(archive.url(served_before[0]))}, which an earlier run "
            "fetched from. Check --data-url, and run the command again"
        )


def _ordered(given: StoredTable, options: FetchOptions) -> StoredTable:
    return sorted_by(given) if options.coalescing else given


def _with_gap(
    options: FetchOptions, ordered: StoredTable, is_done: outputs.IsDone | None, archive: Archive
) -> FetchOptions:
    if not (options.coalescing and options.auto_gap):
        return options
    fastest = fastest_gap(
        _remaining(ordered, is_done), options.coalescing.max_span, archive, options.bandwidth
    )
    return replace(options, coalescing=fastest)


def _writer(
    options: FetchOptions, ledger: LedgerWriter | None, tally: Tally, stack: contextlib.ExitStack
) -> outputs.Write:
    if options.to_warc:
        return stack.enter_context(
            warc_writer(options.to_warc, ledger, lambda: not tally.skipped[UNAVAILABLE])
        )
    if options.out_dir:
        return outputs.folder_writer(
            options.out_dir, SUFFIXES[options.content.kind], durable=ledger is not None
        )
    return outputs.write_to_stdout


def _write_all(
    given: StoredTable,
    is_done: outputs.IsDone | None,
    options: FetchOptions,
    archive: Archive,
    write: outputs.Write,
    ledger: LedgerWriter | None,
    tally: Tally,
) -> bool:
    """Returns whether every location was tried, which is not so once a host is down."""
    finished, ordered = True, _ordered(given, options)
    options = _with_gap(options, ordered, is_done, archive)
    with contextlib.ExitStack() as stack:
        results = stack.enter_context(contextlib.closing(_results(archive, ordered, is_done, options)))
        if options.input_order and options.coalescing:
            wanted = (location for table in _remaining(given, is_done) for location in locations_of(table))
            results = stack.enter_context(contextlib.closing(in_input_order(wanted, results)))
        # A bar would be drawn over records that go to the same terminal.
        show = None if options.out_dir or options.to_warc else False
        bar = stack.enter_context(
            progress_bar(tally.locations - tally.already_done, " records", "fetching", show)
        )
        for location, fetched in results:
            tally.record_bytes += location[2]
            if isinstance(fetched, bytes):
                write(location, fetched)
                if ledger:
                    ledger.add(*location[:2])
                tally.records += 1
            else:
                tally.skip(location, fetched)
                finished = finished and not isinstance(fetched, HostDownError)
            bar.update()
    return finished


def _remaining(locations: StoredTable, is_done: outputs.IsDone | None) -> Iterator[pa.Table]:
    return (table.filter(~is_done(table)) if is_done else table for table in tables(locations, KEY))


def _batches(
    ordered: StoredTable, is_done: outputs.IsDone | None, coalescing: Coalescing | None
) -> Iterator[pa.Table]:
    return whole_spans(_remaining(ordered, is_done), coalescing)


def _results(
    archive: Archive, ordered: StoredTable, is_done: outputs.IsDone | None, options: FetchOptions
) -> Generator[Result]:
    """Every result in the order of the requests. It ends early once a host is down."""
    coalescing = options.coalescing
    on_cluster = current_client() is not None
    # The tasks in flight share the lookahead.
    window = min(options.lookahead, 2 * thread_count()) if on_cluster else 1
    share = options.lookahead // window
    size = ChunkSize(_TASK_ROWS, share, _TASK_BYTES) if on_cluster else _STREAM
    reads = (
        partial(read_chunk, archive, chunk, coalescing, options.content, share)
        for table in _batches(ordered, is_done, coalescing)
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
                log.warning("stopped early, because the host has stopped answering")
                return


def _all_of(read: Callable[[], Iterable[Result]]) -> list[Result]:
    return list(read())
