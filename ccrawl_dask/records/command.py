"""The `fetch` command: skip what is done, read the rest in order, write it, and count every location."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.coalesce import BANDWIDTH
from ccrawl_dask.archive.config import Archive, is_url, redact
from ccrawl_dask.archive.reads import is_served, traffic
from ccrawl_dask.archive.retry import HostDownError
from ccrawl_dask.compute.engine import StoredTable, task
from ccrawl_dask.compute.tasks import computed, current_client, progress_bar, thread_count
from ccrawl_dask.errors import CcrawlError, IncompleteError, UnreadableError
from ccrawl_dask.formats.outputs import refuse_overwriting
from ccrawl_dask.reasons import FAILURES, UNAVAILABLE, UNFETCHABLE
from ccrawl_dask.records import outputs
from ccrawl_dask.records.estimate import Estimate
from ccrawl_dask.records.iterator import Chunk, read_records
from ccrawl_dask.records.ledger import LedgerWriter, in_ledger, open_ledger, repair_warc, warc_writer
from ccrawl_dask.records.outputs import SUFFIXES, Content, Key, Result, in_input_order, keys_of
from ccrawl_dask.spellings import counted, format_duration, format_size
from ccrawl_dask.warc.plan import (
    KEY,
    ChunkSize,
    Coalescing,
    chunks,
    sorted_by,
    spread,
    store_locations,
    whole_spans,
    witnesses,
)
from ccrawl_dask.warc.price import resolve_gap

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

log = logging.getLogger("ccrawl_dask")


# A rerun tries these locations again, so only the first few are listed.
_TEMPORARY_FAILURES_SHOWN = 10
# A task's records come back to the client whole, about five times as large as they are stored.
_TASK_ROWS, _TASK_BYTES = 2_000, 4 << 20
_STREAM = ChunkSize(50_000, record_bytes=1 << 60)


@dataclass
class Tally:
    """The figures of a run. In the end, `locations == records + already_done + sum(skipped.values())`."""

    locations: int = 0
    records: int = 0
    already_done: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    requests: int = 0
    warc_bytes: int = 0
    record_bytes: int = 0

    def skip(self, location: Key, error: Exception) -> None:
        reason = error.reason if isinstance(error, UnreadableError) else UNAVAILABLE
        self.skipped[reason] += 1
        if reason != UNAVAILABLE or self.skipped[reason] <= _TEMPORARY_FAILURES_SHOWN:
            log.warning("skipped %s@%d: %s: %s", redact(location[0]), location[1], reason, error)

    def close(self, stopped_early: bool) -> None:
        """Check the sum. Only a run that stopped early may have locations that it never tried."""
        untried = self.locations - self.already_done - self.records - self.skipped.total()
        if untried < 0 or (untried and not stopped_early):
            raise CcrawlError(
                f"{self.locations:,} locations gave {self.locations - untried:,} results. This is a bug in "
                "ccrawl_dask, and the output cannot be trusted"
            )
        self.skipped += Counter({UNAVAILABLE: untried})

    def figures(self) -> dict[str, Any]:
        return {**vars(self), "skipped": dict(self.skipped)}

    def summary(self, seconds: float) -> str:
        others = {"already done": self.already_done, **dict(self.skipped.most_common())}
        counts = ", ".join(f"{count:,} {reason}" for reason, count in others.items() if count)
        rest = f" ({counts})" if counts else ""
        return (
            f"{counted(self.records, 'record')} from {counted(self.locations, 'location')}{rest}\n"
            f"{counted(self.requests, 'request')}, {format_size(self.warc_bytes)} downloaded for "
            f"{format_size(self.record_bytes)} of records, {format_duration(seconds)}"
        )

    def raise_if_failed(self, resumable: bool, strict: bool) -> None:
        if unavailable := self.skipped[UNAVAILABLE]:
            remedy = "Run the same command to fetch" if resumable else "With --ledger, a rerun fetches"
            raise IncompleteError(
                f"{unavailable:,} of {counted(self.locations, 'location')} could not be fetched after a temporary "
                f"failure. {remedy} only those"
            )
        if self.skipped and not (self.records or self.already_done) and self.skipped.keys() <= FAILURES:
            raise CcrawlError("every location failed")
        if strict and (lost := sum(self.skipped[reason] for reason in UNFETCHABLE)):
            raise CcrawlError(f"strict: {counted(lost, 'location')} can never be fetched")


@dataclass(frozen=True)
class FetchOptions:
    content: Content
    # None reads one record a request, in the order given.
    coalescing: Coalescing | None = None
    # Bytes per second, for choosing the gap "auto" and for estimates.
    bandwidth: int = BANDWIDTH
    input_order: bool = False
    lookahead: int = 64
    ledger: Path | None = None
    out_dir: Path | None = None
    to_warc: Path | None = None
    strict: bool = False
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
    locations: dd.DataFrame | pd.DataFrame,
    options: FetchOptions,
    choices: Iterable[Coalescing | None],
    archive: Archive,
) -> Estimate:
    """What `fetch_records` would request now, with each of `choices` in place of `options.coalescing`."""
    given = _stored(locations, options, archive)
    ordered = sorted_by(given) if options.coalescing else given
    return Estimate.of(
        partial(_remaining, ordered, _done_before(options)), choices, archive, options.bandwidth
    )


def fetch_records(
    locations: dd.DataFrame | pd.DataFrame, options: FetchOptions, archive: Archive, tally: Tally
) -> None:
    """Write every record that no earlier run has written. `tally` is filled in even if this raises."""
    started, given = time.monotonic(), _stored(locations, options, archive)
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
    seems_gone = tally.skipped.keys() & {"not_found", "refused"} and not tally.skipped[UNAVAILABLE]
    if seems_gone and not tally.warc_bytes:
        _check_still_served(archive, served_before)


def _stored(locations: dd.DataFrame | pd.DataFrame, options: FetchOptions, archive: Archive) -> StoredTable:
    """The locations, once it is certain that no output is one of the files that they name."""
    given = store_locations(locations)
    if any(path and os.path.isfile(path) for path in options.outputs.values()):
        refuse_overwriting(options.outputs, _local_files(given, archive))
    return given


def _filenames(given: StoredTable) -> Iterator[str]:
    for table in given.tables(["filename"]):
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
    for table in given.tables(KEY):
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


def _writer(
    options: FetchOptions, ledger: LedgerWriter | None, tally: Tally, stack: contextlib.ExitStack
) -> outputs.Write:
    if options.to_warc:
        # A run that is going to fail does not replace an earlier file.
        failing = {UNAVAILABLE, *(UNFETCHABLE if options.strict else ())}
        return stack.enter_context(
            warc_writer(options.to_warc, ledger, lambda: not any(tally.skipped[reason] for reason in failing))
        )
    if options.out_dir:
        return outputs.folder_writer(
            options.out_dir, SUFFIXES[options.content.kind], durable=ledger is not None
        )
    return partial(outputs.write_to, sys.stdout.buffer)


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
    finished, ordered = True, given
    if options.coalescing:
        ordered = sorted_by(given)
        coalescing = resolve_gap(options.coalescing, _remaining(ordered, is_done), archive, options.bandwidth)
        options = replace(options, coalescing=coalescing)
    with contextlib.ExitStack() as stack:
        results = stack.enter_context(contextlib.closing(_results(archive, ordered, is_done, options)))
        if options.input_order and options.coalescing:
            wanted = (location for table in _remaining(given, is_done) for location in keys_of(table))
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
    return (table.filter(~is_done(table)) if is_done else table for table in locations.tables(KEY))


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
        partial(_read_chunk, archive, Chunk(chunk, coalescing, share), options.content)
        for table in whole_spans(_remaining(ordered, is_done), coalescing)
        for chunk in chunks(table, coalescing, lambda: size)
    )
    if on_cluster:
        batches = computed((task("fetch", partial(_listed, read)) for read in reads), window)
    else:  # each record is written as soon as it arrives
        batches = (read() for read in reads)
    down = False
    with contextlib.closing(batches):
        for batch in batches:
            for result in batch:
                down = down or isinstance(result[1], HostDownError)
                yield result
            if down:
                log.warning("stopped early, because the host has stopped answering")
                return


def _read_chunk(archive: Archive, chunk: Chunk, content: Content) -> Iterable[Result]:
    key = itemgetter(*KEY)
    with contextlib.closing(read_records(archive, chunk, content.of)) as records:
        for location, fetched in records:
            yield key(location), fetched


def _listed(read: Callable[[], Iterable[Result]]) -> list[Result]:
    return list(read())
