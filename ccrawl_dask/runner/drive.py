"""The client's loop: it keeps the cluster fed with a bounded window of tasks.

Each part goes through the same tasks: cut what is left into chunks, run the chunks, replace failed survivors,
assemble, record. All of them run on the workers, so the loop itself never waits for the dataset's storage.
"""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import queue
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeVar

from ccrawl_dask.compute.tasks import abandon, submit, thread_count
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.results import PartResult
from ccrawl_dask.runner.assemble import assemble, record_part
from ccrawl_dask.runner.evidence import READING, Check
from ccrawl_dask.runner.resume import parts_that_passed
from ccrawl_dask.runner.source import Part, Replacements, Source
from ccrawl_dask.runner.work import Chunk, TaskResult, Work

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("ccrawl_dask")
T = TypeVar("T")

_USUAL_CHUNK_ROWS = 500
_TICK_SECONDS = 0.5
# When a step has failed this often and never worked, no more tasks start until the job has been examined.
_SUSPICIOUS_FAILURES = 100
# An interrupted task converts what it has downloaded before it ends, which takes a few seconds.
_LONGEST_WAIT = 20.0
# The run of each task that is running in this process. Dask forgets a cancelled task at once, although it goes on.
_running_here: list[str] = []


@dataclass
class OpenPart:
    part: Part
    # The number of its inputs, if that is known.
    planned: int | None
    # None until the part has been cut into chunks.
    waiting: deque[Chunk] | None = None
    running: int = 0
    begun: bool = False
    replacements: Replacements = field(default_factory=Replacements)


@dataclass
class Driver:
    """Takes the unfinished parts of one batch through one phase. It adds to `results` and `done` as it goes."""

    client: Client
    work: Work
    source: Source
    batch: Manifest
    # Of the parts that are written, in this run or before.
    results: dict[int, PartResult]
    # All the checks, for the record of each part.
    checks: Sequence[Check] = ()
    done: TaskResult = field(default_factory=TaskResult)
    # Inputs that needed no work in this run.
    already_done: int = 0
    # Whether an earlier run had passed the check that this one has only failed.
    passed_before: bool = False
    # The parts whose chunks are done, and that wait to be assembled.
    finished: list[OpenPart] = field(default_factory=list)
    _assembles: bool = True
    _running: dict[Any, Callable[[Any], None]] = field(default_factory=dict)
    _ended: queue.SimpleQueue[Any] = field(default_factory=queue.SimpleQueue)
    _unopened: deque[Part] = field(default_factory=deque)
    _open: deque[OpenPart] = field(default_factory=deque)
    _open_digests: set[str] = field(default_factory=set)
    _next_to_replace: int = 0
    _is_replacing: bool = False
    _copies_undecided: bool = False
    _examined: set[str] = field(default_factory=set)
    _threads: int = 1

    @property
    def failing(self) -> Check | None:
        """The check that has only ever failed. If there is one when the run ends, the job is wrong."""
        return self.done.evidence.only_failed(self.work.unproven)

    def run(self, parts: Mapping[int, Part], tick: Callable[[], None], assembles: bool = True) -> None:
        """Run these parts' chunks. With `assembles`, also write them, and those that are `finished` already."""
        self._unopened.extend(parts.values())
        self._assembles, self._next_to_replace = assembles, self.batch.first_part
        counted_at = -_TICK_SECONDS
        try:
            while True:
                if time.monotonic() - counted_at > _TICK_SECONDS:
                    self._threads, counted_at = thread_count(), time.monotonic()
                if not (self.done.host_down or self._is_suspicious()):
                    self._open_parts()
                    self._start_chunks()
                self._close_parts()
                self._start_assembly()
                if self._running:
                    self._collect()
                    tick()
                elif not self._should_go_on():
                    return
        except BaseException:
            abandon(self.client, self._running)
            self._wait_for_saves()
            raise

    def _start(self, name: str, call: Callable[[], Any], then: Callable[[Any], None], priority: int) -> None:
        future = submit(self.client, name, partial(_tracked, self.work.archive.run_id, call), priority)
        self._running[future] = then
        future.add_done_callback(self._ended.put)

    def _collect(self) -> None:
        try:
            futures = [self._ended.get(timeout=_TICK_SECONDS)]
        except queue.Empty:
            return
        futures += [self._ended.get() for _ in range(self._ended.qsize())]
        for future, result in zip(futures, self.client.gather(futures), strict=True):
            then = self._running.pop(future)
            future.release()
            then(result)

    def _open_parts(self) -> None:
        """Cut parts into chunks ahead of need, so that there are always enough chunks for the window."""
        per_part = -(-self.batch.locations // max(1, self.batch.parts))
        expected = -(-per_part // _USUAL_CHUNK_ROWS)
        ready = sum(expected if one.waiting is None else len(one.waiting) for one in self._open)
        while self._unopened and ready < max(4 * self._threads, expected):
            part = self._unopened.popleft()
            self._open.append(opened := OpenPart(part, self.batch.planned(part.number)))
            ready += expected
            cut = partial(part.chunks, self.work, per_part * len(self._unopened), self._threads)
            self._start("cut-part", cut, partial(self._was_cut, opened), 3)

    def _was_cut(self, opened: OpenPart, cut: tuple[list[Chunk], int | None]) -> None:
        chunks, rows_left = cut
        opened.waiting = deque(chunks)
        if opened.planned and rows_left is not None:
            self.already_done += opened.planned - rows_left

    def _start_chunks(self) -> None:
        room = 2 * self._threads - sum(one.running for one in self._open)
        # In the plan's order, so that an interrupted run leaves finished parts and few that are half done.
        for opened in takewhile(lambda one: one.waiting is not None, self._open):
            while opened.waiting and room > 0:
                chunk = opened.waiting.popleft()
                opened.running += 1
                opened.begun = True
                room -= 1
                self._start(
                    chunk.name, partial(chunk.run, self.work), partial(self._chunk_ended, opened, chunk), 0
                )

    def _chunk_ended(self, opened: OpenPart, chunk: Chunk, result: TaskResult) -> None:
        opened.running -= 1
        opened.planned = result.rows or opened.planned
        self._count(result)
        if result.gave_up:
            opened.waiting = deque([chunk])

    def _count(self, result: TaskResult) -> None:
        self.done.add(result)
        unproven = tuple(check for check in self.work.unproven if check.name not in self.done.evidence.passed)
        self.work = dataclasses.replace(self.work, unproven=unproven)

    def _close_parts(self) -> None:
        """Only copies make the order matter in which parts are closed."""
        has_copies = self.batch.has_copies and not self.work.phase
        for opened in list(self._open):
            # With the host down, a part that was begun is written with what it has.
            is_given_up = self.done.host_down and opened.begun and not self.batch.whole_files
            if self._is_replacing or opened.running or not (opened.waiting == deque() or is_given_up):
                if has_copies:
                    break
                continue
            self._open.remove(opened)
            if has_copies:
                self._replace_survivors(opened)
            else:
                self.finished.append(opened)

    def _replace_survivors(self, opened: OpenPart) -> None:
        for final in range(self._next_to_replace, opened.part.number):
            self._hand_on(self.results[final])
        self._is_replacing = True
        self._next_to_replace = opened.part.number + 1
        call = partial(opened.part.replace_survivors, self.work, frozenset(self._open_digests))
        self._start("replace-survivors", call, partial(self._replaced, opened), 2)

    def _replaced(self, opened: OpenPart, replacements: Replacements) -> None:
        self._count(replacements.fetched)
        self._hand_on(replacements)
        self._is_replacing = False
        self._copies_undecided |= replacements.undecided
        opened.replacements = dataclasses.replace(replacements, undecided=self._copies_undecided)
        self.finished.append(opened)

    def _hand_on(self, part: Replacements | PartResult) -> None:
        self._open_digests.update(part.opened)
        self._open_digests.difference_update(part.closed)

    def _start_assembly(self) -> None:
        while (
            self._assembles and self.finished and not self.failing and len(self._running) < 8 * self._threads
        ):
            opened = self.finished.pop(0)
            call = partial(assemble, self.work, opened.part, opened.replacements, opened.planned, self.checks)
            self._start("assemble-part", call, self._assembled, 1)

    def _assembled(self, result: PartResult) -> None:
        def recorded(_: None) -> None:
            self.results[result.number] = result

        self._start("record-part", partial(record_part, self.work.folder, result), recorded, 1)

    def _is_suspicious(self) -> bool:
        check = self.failing
        if check is None or check.name in self._examined:
            return False
        return self.done.evidence.failed[check.name] >= _SUSPICIOUS_FAILURES

    def _should_go_on(self) -> bool:
        """With no task running, compare a check that has only failed with what earlier runs achieved."""
        if (check := self.failing) is None or check.name in self._examined:
            return False
        self._examined.add(check.name)
        numbers = parts_that_passed(self.work.folder, check, self.results, self.batch.numbers_with_rounds)
        self.passed_before = bool(numbers)
        if numbers and (check.name != READING or self.source.can_read_again(self.batch, numbers)):
            self.done.evidence.passed.add(check.name)
            self._count(TaskResult())
            return True
        if check.name != READING or not (self._unopened or self._open):
            return False
        if not numbers:
            # Only some of the job's files may be there, as in a partial mirror, so the first run tries them all.
            log.warning("every location has failed so far; check the archive's address if this goes on")
            return True
        # The files read before may be gone and the others not, so try a few from all over the job.
        return self.source.is_any_file_served(self.batch)

    def _wait_for_saves(self) -> None:
        """Wait until no worker runs a task of this run any more. A second Ctrl-C ends the wait."""
        deadline = time.monotonic() + _LONGEST_WAIT
        with contextlib.suppress(Exception):  # the cluster may be what has failed
            while self.client.status == "running" and time.monotonic() < deadline:
                if not any(
                    self.client.run(_is_running, self.work.archive.run_id, on_error="ignore").values()
                ):
                    return
                time.sleep(0.1)


def _tracked(run_id: str, call: Callable[[], T]) -> T:
    _running_here.append(run_id)
    try:
        return call()
    finally:
        _running_here.remove(run_id)


def _is_running(run_id: str) -> bool:
    return run_id in _running_here
