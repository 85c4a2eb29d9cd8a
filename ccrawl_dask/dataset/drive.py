"""Feeding the cluster a bounded window of an export's tasks, and booking parts as they finish.

The scheduler never holds more than a few tasks a thread, whatever the size of the job.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.tasks import Task, abandon, submit, thread_count
from ccrawl_dask.dataset.assemble import assemble_file, assemble_locations, record_part
from ccrawl_dask.dataset.copies import Settlement, settle
from ccrawl_dask.dataset.folder import PLAN, Folder, part_name
from ccrawl_dask.dataset.fragments import lasting_ranks
from ccrawl_dask.dataset.manifest import Manifest, PartResult
from ccrawl_dask.dataset.parts import to_fetch
from ccrawl_dask.dataset.rows import skip
from ccrawl_dask.dataset.sources import Source, WholeFiles
from ccrawl_dask.dataset.work import Export, Worked, convert_chunk, convert_file
from ccrawl_dask.errors import UnavailableError
from ccrawl_dask.reasons import UNAVAILABLE
from ccrawl_dask.warc.plan import ChunkSize, chunks

if TYPE_CHECKING:
    from distributed import Client

# A chunk is a few seconds' work. Chunks shrink towards the end of a job, so that workers finish together.
_MOST_ROWS, _FEWEST_ROWS = 500, 32
_TICK_SECONDS = 0.5

# A task, and what the client does with its result.
Step = tuple[Task[Any], Callable[[Any], None]]


def left_to_fetch(folder: Folder, number: int) -> tuple[pa.Table, int]:
    """The rows of a part that no earlier run has dealt with, and how many rows it has in all."""
    part = folder.read_table(part_name(PLAN, number))
    rows = to_fetch(part)
    return rows.filter(pc.invert(pc.is_in(rows["rank"], lasting_ranks(folder, number)))), len(part)


@dataclass
class _OpenPart:
    number: int
    running: int = 0
    all_submitted: bool = False


@dataclass
class Driver:
    """One run over the parts that are not final. It adds to `results` as it goes."""

    client: Client
    export: Export
    manifest: Manifest
    results: dict[int, PartResult]
    record_bytes: int = 0
    # Locations that this run found nothing to do for.
    passed_over: int = 0
    host_down: UnavailableError | None = None
    _running: dict[Any, Callable[[Any], None]] = field(default_factory=dict)
    _open_parts: deque[_OpenPart] = field(default_factory=deque)
    _open_digests: set[str] = field(default_factory=set)
    _settling: bool = False
    _undecided: bool = False
    _threads: int = 1

    def run(self, source: Source, tick: Callable[[], None]) -> None:
        from distributed import wait

        steps = self._files(source) if isinstance(source, WholeFiles) else self._chunks()
        try:
            while True:
                self._threads = thread_count()
                while len(self._running) < 2 * self._threads and (step := next(steps, None)):
                    self._start(*step)
                self._close_parts()
                if not self._running:
                    return
                with contextlib.suppress(TimeoutError):
                    for future in wait(list(self._running), _TICK_SECONDS, "FIRST_COMPLETED").done:
                        self._running.pop(future)(future.result())
                        future.release()  # `wait` leaves it in a cycle, which is collected much later
                tick()
        finally:
            abandon(self.client, self._running)

    def _start(self, task: Task[Any], then: Callable[[Any], None], priority: int = 0) -> None:
        self._running[submit(self.client, task, priority)] = then

    def _is_final(self, number: int) -> bool:
        return number in self.results and self.results[number].final

    def _note(self, worked: Worked) -> None:
        self.record_bytes += worked.record_bytes
        if worked.host_down:
            self.host_down = worked.failure

    def _book(self, result: PartResult) -> None:
        record_part(self.export.folder, result)
        self.results[result.number] = result

    def _files(self, files: WholeFiles) -> Iterator[Step]:
        for number, name in enumerate(files.names):
            if self.host_down:
                return
            if not self._is_final(number):
                task = Task("convert-file", partial(convert_file, self.export, number, name, files.crawl))
                yield task, partial(self._assemble_file, number, name)

    def _assemble_file(self, number: int, name: str, worked: Worked) -> None:
        self._note(worked)
        whole = {"filename": name, "offset": None, "length": None}
        unread = skip(whole, UNAVAILABLE, str(worked.failure)) if worked.failure else None
        self._start(Task("assemble-part", partial(assemble_file, self.export, number, unread)), self._book, 1)

    def _chunks(self) -> Iterator[Step]:
        left = self.manifest.locations
        for number in range(self.manifest.parts):
            if self.host_down:
                return
            self._open_parts.append(part := _OpenPart(number))
            if self._is_final(number):
                rows, total = (
                    None,
                    self.results[number].documents + sum(self.results[number].skipped.values()),
                )
            else:
                rows, total = left_to_fetch(self.export.folder, number)
            passed = total - (0 if rows is None else len(rows))
            self.passed_over, left = self.passed_over + passed, left - passed
            if rows is not None:
                for chunk in chunks(rows, self.export.coalescing, lambda: self._chunk_size(left)):  # noqa: B023
                    if self.host_down:
                        break
                    left -= len(chunk)
                    part.running += 1
                    task = Task("fetch-and-convert", partial(convert_chunk, self.export, number, chunk))
                    yield task, partial(self._chunk_done, part)
            part.all_submitted = True

    def _chunk_size(self, left: int) -> ChunkSize:
        return ChunkSize(max(_FEWEST_ROWS, min(_MOST_ROWS, left // (4 * self._threads))))

    def _chunk_done(self, part: _OpenPart, worked: Worked) -> None:
        self._note(worked)
        part.running -= 1

    def _close_parts(self) -> None:
        """Settle and assemble the parts whose chunks are done. Only copies make the order matter."""
        for part in list(self._open_parts):
            if self._settling or part.running or not part.all_submitted:
                if self.manifest.has_copies:
                    return
                continue
            self._open_parts.remove(part)
            if self._is_final(part.number):
                self._hand_on(self.results[part.number])
            elif self.manifest.has_copies:
                self._settling = True
                task = Task(
                    "settle-copies", partial(settle, self.export, part.number, frozenset(self._open_digests))
                )
                self._start(task, partial(self._assemble, part.number), 2)
            else:
                self._assemble(part.number, Settlement())

    def _assemble(self, number: int, settlement: Settlement) -> None:
        self._note(settlement.worked)
        self._hand_on(settlement)
        assemble = partial(assemble_locations, self.export, number, settlement, not self._undecided)
        self._settling, self._undecided = False, self._undecided or settlement.undecided
        self._start(Task("assemble-part", assemble), self._book, 1)

    def _hand_on(self, part: Settlement | PartResult) -> None:
        self._open_digests.update(part.opened)
        self._open_digests.difference_update(part.closed)
