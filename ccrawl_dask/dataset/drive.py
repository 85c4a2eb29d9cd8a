"""The client's loop: it keeps the cluster fed with a bounded window of an export's tasks.

Each part goes through the same tasks: cut what is left into chunks, convert the chunks, settle the copies,
assemble, record. All of them run on the workers, so the loop itself never waits for the dataset's storage.
"""

from __future__ import annotations

import dataclasses
import logging
import queue
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from ccrawl_dask.archive.reads import is_served
from ccrawl_dask.compute.engine import compress, decompress
from ccrawl_dask.compute.tasks import Task, abandon, submit, thread_count
from ccrawl_dask.dataset.assemble import assemble, record_part
from ccrawl_dask.dataset.copies import Settlement, settle
from ccrawl_dask.dataset.evidence import READING, Step, in_doubt
from ccrawl_dask.dataset.history import can_read_again, earlier_outcomes
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.results import PartResult
from ccrawl_dask.dataset.running import tracked, wait_for_tasks
from ccrawl_dask.dataset.work import Export, TaskResult, convert_chunk, convert_file, left_to_fetch
from ccrawl_dask.records.iterator import StreamedFile
from ccrawl_dask.warc.plan import ChunkSize, chunks

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("ccrawl_dask")

# A chunk is a few seconds' work. Chunks shrink towards the end of a job, so that workers finish together.
_MOST_ROWS, _FEWEST_ROWS = 500, 32
_TICK_SECONDS = 0.5
# When a step has failed this often and never worked, no more tasks start until the job has been examined.
_SUSPICIOUS_FAILURES = 100

# A task's name, and its function of the export and the part's number.
Work = tuple[str, Callable[[Export, int], TaskResult]]


@dataclass
class OpenPart:
    number: int
    # The number of its locations, if that is known.
    planned: int | None
    # None until the part has been cut into chunks.
    waiting: deque[Work] | None = None
    running: int = 0
    begun: bool = False


@dataclass
class Driver:
    """One run over the parts of a batch that are not final. It adds to `results` and `done` as it goes."""

    client: Client
    export: Export
    manifest: Manifest
    results: dict[int, PartResult]
    # For whole files, the file of each part.
    files: Mapping[int, StreamedFile] = field(default_factory=dict)
    batch_number: int = 0
    done: TaskResult = field(default_factory=TaskResult)
    # Locations that needed no request in this run.
    already_done: int = 0
    # Whether an earlier run had seen the step working that is in doubt at the end of this one.
    worked_before: bool = False
    _running: dict[Any, Callable[[Any], None]] = field(default_factory=dict)
    _finished: queue.SimpleQueue[Any] = field(default_factory=queue.SimpleQueue)
    _unopened: deque[int] = field(default_factory=deque)
    _open: deque[OpenPart] = field(default_factory=deque)
    _to_assemble: list[tuple[OpenPart, Settlement]] = field(default_factory=list)
    _open_digests: set[str] = field(default_factory=set)
    _settled_up_to: int = 0
    _settling: bool = False
    _undecided: bool = False
    _examined: set[Step] = field(default_factory=set)
    _threads: int = 1

    @property
    def batch(self) -> Manifest:
        return self.manifest.batches[self.batch_number]

    @property
    def doubt(self) -> Step | None:
        """The step that has only ever failed. If there is one when the run ends, the job is wrong."""
        return in_doubt(self.export.unproven, self.done.outcomes)

    def run(self, tick: Callable[[], None]) -> None:
        final = {
            number for number, result in self.results.items() if result.final and number in self.batch.numbers
        }
        self._unopened.extend(number for number in self.batch.numbers if number not in final)
        self._settled_up_to = self.batch.first_part
        self.already_done = sum(self.results[number].locations for number in final)
        counted_at = -_TICK_SECONDS
        try:
            while True:
                if time.monotonic() - counted_at > _TICK_SECONDS:
                    self._threads, counted_at = thread_count(), time.monotonic()
                if not (self.done.host_down or self._is_suspicious()):
                    self._open_parts()
                    self._start_chunks()
                self._close_parts()
                if self._running:
                    self._collect()
                    tick()
                elif not self._examine():
                    return
        except BaseException:
            abandon(self.client, self._running)
            wait_for_tasks(self.client, self.export.archive.run_id)
            raise

    def _start(self, name: str, call: Callable[[], Any], then: Callable[[Any], None], priority: int) -> None:
        future = submit(self.client, Task(name, partial(tracked, self.export.archive.run_id, call)), priority)
        self._running[future] = then
        future.add_done_callback(self._finished.put)

    def _collect(self) -> None:
        try:
            futures = [self._finished.get(timeout=_TICK_SECONDS)]
        except queue.Empty:
            return
        futures += [self._finished.get() for _ in range(self._finished.qsize())]
        for future, result in zip(futures, self.client.gather(futures), strict=True):
            then = self._running.pop(future)
            future.release()
            then(result)

    def _open_parts(self) -> None:
        """Cut parts into chunks ahead of need, so that there are always enough chunks for the window."""
        per_part = -(-self.batch.locations // self.batch.parts)
        expected = -(-per_part // _MOST_ROWS)
        ready = sum(expected if part.waiting is None else len(part.waiting) for part in self._open)
        while self._unopened and ready < max(4 * self._threads, expected):
            number = self._unopened.popleft()
            self._open.append(part := OpenPart(number, self.manifest.planned(number)))
            ready += expected
            if self.files:
                part.waiting = deque([("convert-file", partial(convert_file, file=self.files[number]))])
            else:
                self._cut(part, per_part * len(self._unopened))

    def _cut(self, part: OpenPart, later: int) -> None:
        cut = partial(cut_part, self.export, part.number, later, self._threads)
        self._start("cut-part", cut, partial(self._was_cut, part), 3)

    def _was_cut(self, part: OpenPart, cut: tuple[list[bytes], int]) -> None:
        packed, to_fetch = cut
        part.waiting = deque(("fetch-and-convert", partial(_convert_packed, packed=one)) for one in packed)
        self.already_done += (part.planned or to_fetch) - to_fetch

    def _start_chunks(self) -> None:
        room = 2 * self._threads - sum(part.running for part in self._open)
        # In the plan's order, so that an interrupted run leaves finished parts and few that are half done.
        for part in takewhile(lambda part: part.waiting is not None, self._open):
            while part.waiting and room > 0:
                name, convert = work = part.waiting.popleft()
                part.running, part.begun, room = part.running + 1, True, room - 1
                self._start(
                    name, partial(convert, self.export, part.number), partial(self._converted, part, work), 0
                )

    def _converted(self, part: OpenPart, work: Work, result: TaskResult) -> None:
        part.running, part.planned = part.running - 1, result.rows or part.planned
        self._count(result)
        if result.gave_up:
            part.waiting = deque([work])

    def _count(self, result: TaskResult) -> None:
        self.done += result
        self._confirm(lambda step: step.worked(result.outcomes))

    def _confirm(self, has_worked: Callable[[Step], bool]) -> None:
        unproven = tuple(step for step in self.export.unproven if not has_worked(step))
        self.export = dataclasses.replace(self.export, unproven=unproven)

    def _close_parts(self) -> None:
        """Settle and assemble the parts whose chunks are done. Only copies make their order matter."""
        for part in list(self._open):
            # With the host down, a part that was begun is written with what it has.
            is_done = part.waiting == deque() or (self.done.host_down and part.begun and not self.files)
            if self._settling or part.running or not is_done:
                if self.batch.has_copies:
                    break
                continue
            self._open.remove(part)
            if self.batch.has_copies:
                self._settle(part)
            else:
                self._to_assemble.append((part, Settlement()))
        self._start_assembly()

    def _start_assembly(self) -> None:
        while self._to_assemble and not self.doubt:
            part, settlement = self._to_assemble.pop(0)
            call = partial(assemble, self.export, part.number, settlement, part.planned)
            self._start("assemble-part", call, self._assembled, 1)

    def _settle(self, part: OpenPart) -> None:
        for final in range(self._settled_up_to, part.number):
            self._hand_on(self.results[final])
        self._settling, self._settled_up_to = True, part.number + 1
        call = partial(settle, self.export, part.number, frozenset(self._open_digests))
        self._start("settle-copies", call, partial(self._settled, part), 2)

    def _settled(self, part: OpenPart, settlement: Settlement) -> None:
        self._count(settlement.fetched)
        self._hand_on(settlement)
        self._settling, self._undecided = False, self._undecided or settlement.undecided
        self._to_assemble.append((part, dataclasses.replace(settlement, undecided=self._undecided)))

    def _hand_on(self, part: Settlement | PartResult) -> None:
        self._open_digests.update(part.opened)
        self._open_digests.difference_update(part.closed)

    def _assembled(self, result: PartResult) -> None:
        def recorded(_: None) -> None:
            self.results[result.number] = result

        self._start("record-part", partial(record_part, self.export.folder, result), recorded, 1)

    def _is_suspicious(self) -> bool:
        step = self.doubt
        return (
            step is not None
            and step not in self._examined
            and step.failed(self.done.outcomes) >= _SUSPICIOUS_FAILURES
        )

    def _examine(self) -> bool:
        """Check a step that has only failed against what earlier runs achieved. Returns whether to go on."""
        if (step := self.doubt) is None or step in self._examined:
            return False
        self._examined.add(step)
        earlier = earlier_outcomes(self.export.folder, self.results, self.batch.numbers)
        self.worked_before = any(map(step.worked, earlier.values()))
        if self.worked_before and (step != READING or can_read_again(self.export, self.files, earlier)):
            self._confirm(step.__eq__)
            return True
        if step != READING or not (self._unopened or self._open):
            return False
        if not self.worked_before:
            # Only some of the job's files may be there, as in a partial mirror, so the first run tries them all.
            log.warning("every location has failed so far; check the archive's address if this goes on")
            return True
        # The files read before may be gone and the others not, so try a few from all over the job.
        return any(is_served(self.export.archive, one) for one in self.batch.witnesses)


def cut_part(export: Export, number: int, later: int, threads: int) -> tuple[list[bytes], int]:
    """What is left of a part as compressed chunks, and the number of their locations.

    `later` is about how many locations the job has after this part.
    """
    tables, packed = left_to_fetch(export, number, repair=True), []
    count = sum(map(len, tables))
    left = later + count

    def size() -> ChunkSize:
        return ChunkSize(max(_FEWEST_ROWS, min(_MOST_ROWS, left // (4 * threads))))

    for chunk in (chunk for rows in filter(len, tables) for chunk in chunks(rows, export.coalescing, size)):
        left -= len(chunk)
        packed.append(compress(chunk))
    return packed, count


def _convert_packed(export: Export, number: int, packed: bytes) -> TaskResult:
    return convert_chunk(export, number, decompress([packed]))
