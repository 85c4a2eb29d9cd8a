"""The client's side of one read: its scratch files, its count of skipped lines, and its line to workers.

A worker that cannot see a local file asks the client for the rows when its task runs. So nothing is held
in the graph or the scheduler, a worker may join late, and a task whose worker died just asks again.
"""

from __future__ import annotations

import asyncio
import logging
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import pyarrow as pa

from ccrawl_dask.compute.scratch import Scratch, writing_to
from ccrawl_dask.compute.tasks import POLL_SECONDS, current_client, current_worker, stop_if_cancelled
from ccrawl_dask.errors import CcrawlError, IncompleteError, UsageError
from ccrawl_dask.formats.fields import Kind
from ccrawl_dask.formats.rows import Place, Rows
from ccrawl_dask.formats.sources import LocalFile

log = logging.getLogger("ccrawl_dask")

# Long, because every worker of a large cluster may be waiting on one slow uplink.
_WAIT_SECONDS = 1800


class Piece(Protocol):
    """Some rows of one input."""

    @property
    def file(self) -> LocalFile | None: ...
    @property
    def rows(self) -> int: ...
    @property
    def place(self) -> Place: ...
    @property
    def has_input_url(self) -> bool: ...
    def read(self, kind: Kind, schema: pa.Schema) -> Rows: ...


@dataclass
class Inputs:
    """The reads that were begun inside a `reading_inputs` block."""

    readings: list[Reading] = field(default_factory=list)

    @property
    def skipped_lines(self) -> int:
        """How many of the lines parsed so far were not rows at all."""
        return sum(reading.skipped_lines for reading in self.readings)

    @property
    def damaged_lines(self) -> int:
        """How many of the skipped lines are rows that were cut off or run together."""
        return sum(count for reading in self.readings for count, _ in list(reading.damaged.values()))

    @property
    def first_damaged(self) -> str:
        """Where the first damaged line is, such as "x.jsonl line 7", or "" if there is none."""
        places = (first for reading in self.readings for _, (_, first) in sorted(reading.damaged.items()))
        return next(filter(None, places), "")


_inputs: ContextVar[Inputs | None] = ContextVar("inputs", default=None)
_readings: weakref.WeakValueDictionary[str, Reading] = weakref.WeakValueDictionary()
# A graph on the scheduler can outlive its frame, so a read lasts as long as any client it was sent through.
_served: weakref.WeakKeyDictionary[Any, set[Reading]] = weakref.WeakKeyDictionary()


@contextmanager
def reading_inputs() -> Iterator[Inputs]:
    """Count the lines skipped by the reads begun in this block, and remove their scratch files at its end."""
    inputs = Inputs()
    token = _inputs.set(inputs)
    try:
        yield inputs
    finally:
        _inputs.reset(token)
        for reading in inputs.readings:
            reading.close()


class Reading:
    """One call of a reader. Pickled into a graph, it becomes the `Remote` that talks back to it."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.topic = f"ccrawl-dask-input-{uuid.uuid4().hex}"
        self.partitions: list[Sequence[Piece]] = []
        self._scratch: Scratch | None = None
        self._skipped: dict[int, tuple[int, str]] = {}
        self.damaged: dict[int, tuple[int, str]] = {}
        self._warned = False
        self._lock = threading.Lock()
        self._one_at_a_time = threading.Lock()
        self._answers: set[asyncio.Future] = set()
        _readings[self.topic] = self
        if inputs := _inputs.get():
            inputs.readings.append(self)

    def __dask_tokenize__(self) -> str:
        return self.topic

    def __reduce__(self) -> tuple[Callable, tuple]:
        # The one moment that is sure to come after a client exists and before the first task runs.
        self._listen()
        return _revive, (self.topic, self.kind)

    def keep(self, chunks: Iterable[bytes]) -> LocalFile:
        """A new scratch file with these bytes."""
        with self._lock:
            self._scratch = scratch = self._scratch or Scratch()
        path = scratch.path / uuid.uuid4().hex
        with writing_to(scratch.path.parent), path.open("wb") as file:
            file.writelines(chunks)
        return LocalFile.of(path)

    @property
    def skipped_lines(self) -> int:
        return sum(count for count, _ in list(self._skipped.values()))

    def read(self, number: int, pieces: Sequence[Piece], schema: pa.Schema) -> pa.Table:
        """A partition, read in the client's own process."""
        for piece in pieces:
            if piece.file and not piece.file.is_here():
                raise UsageError(f"{piece.place.name} was changed or removed while it was being read")
        rows = _read(pieces, self.kind, schema)
        self.damaged[number] = rows.damaged, rows.first_damaged
        self._count(number, rows.skipped, rows.first_skipped)
        return rows.table

    def close(self) -> None:
        """Say what was skipped, if that is still unsaid, and remove the scratch files."""
        self._warn()
        for readings in list(_served.values()):
            readings.discard(self)
        if self._scratch:
            self._scratch.close()

    def _count(self, number: int, skipped: int, first: str) -> None:
        self._skipped[number] = (skipped, first)  # by partition, so that a retry does not count twice
        if len(self._skipped) == len(self.partitions):
            self._warn()

    def _warn(self) -> None:
        with self._lock:
            if self._warned or not (total := self.skipped_lines):
                return
            self._warned = True
        first = next(place for _, (count, place) in sorted(self._skipped.items()) if count)
        noun = self.kind.noun
        what = f"1 line that is not a {noun}" if total == 1 else f"{total:,} lines that are not {noun}s"
        log.warning("Skipped %s (first: %s)", what, first)

    def _listen(self) -> None:
        client = current_client()
        if client and self not in _served.setdefault(client, set()):
            _served[client].add(self)
            client.subscribe_topic(self.topic, partial(_hear, self.topic, weakref.ref(client)))

    async def _answer(self, client: Any, message: dict[str, Any]) -> None:
        from distributed import Queue

        queue = await Queue(message["queue"], client)
        await queue.put(await asyncio.to_thread(self._packed, message["number"], message["schema"]))
        queue.close()

    def _packed(self, number: int, schema: bytes) -> dict[str, Any]:
        try:
            with self._one_at_a_time:
                table = self.read(number, self.partitions[number], pa.ipc.read_schema(pa.py_buffer(schema)))
                sink = pa.BufferOutputStream()
                options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
                with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
                    writer.write_table(table)
                return {"rows": sink.getvalue().to_pybytes()}
        except Exception as error:  # the worker is waiting, and raises it
            return {"error": str(error), "usage": isinstance(error, UsageError)}


def _hear(topic: str, client: weakref.ref, event: tuple[float, dict[str, Any]]) -> None:
    reading, message = _readings.get(topic), event[1]
    if reading and "queue" in message:
        answer = asyncio.ensure_future(reading._answer(client(), message))
        reading._answers.add(answer)
        answer.add_done_callback(reading._answers.discard)
    elif reading:
        reading.damaged[message["number"]] = tuple(message["damaged"])
        reading._count(message["number"], message["skipped"], message["first"])


@dataclass(frozen=True)
class Remote:
    """A read, as another process sees it."""

    topic: str
    kind: Kind

    def __reduce__(self) -> tuple[Callable, tuple]:
        return _revive, (self.topic, self.kind)

    def __dask_tokenize__(self) -> str:
        return self.topic

    def read(self, number: int, pieces: Sequence[Piece], schema: pa.Schema) -> pa.Table:
        """A partition, from the files if this process sees them and otherwise from the client."""
        worker = current_worker()
        if not all(piece.file is None or piece.file.is_here() for piece in pieces):
            if worker is None:
                raise UsageError(f"{pieces[0].place.name} was changed or removed while it was being read")
            return self._ask(worker, number, schema, pieces[0].place.name)
        rows = _read(pieces, self.kind, schema)
        if worker:
            counts = {"number": number, "skipped": rows.skipped, "first": rows.first_skipped}
            worker.log_event(self.topic, {**counts, "damaged": (rows.damaged, rows.first_damaged)})
        elif rows.skipped:
            log.warning("Skipped %d lines (first: %s)", rows.skipped, rows.first_skipped)
        return rows.table

    def _ask(self, worker: Any, number: int, schema: pa.Schema, name: str) -> pa.Table:
        from distributed import Queue, get_client

        queue = Queue(client=get_client())
        try:
            request = {"number": number, "queue": queue.name, "schema": schema.serialize().to_pybytes()}
            worker.log_event(self.topic, request)
            deadline = time.monotonic() + _WAIT_SECONDS
            # Not a blocking `get`: a client that has left would keep this thread from all other work.
            while not queue.qsize():
                stop_if_cancelled()
                if time.monotonic() > deadline:
                    raise IncompleteError(
                        f"{name}: the workers cannot see it, and the client did not send it"
                    )
                time.sleep(POLL_SECONDS / 4)
            answer = queue.get()
        finally:
            queue.close()
        if "error" in answer:
            raise (UsageError if answer["usage"] else CcrawlError)(answer["error"])
        return pa.ipc.open_stream(answer["rows"]).read_all()


def _revive(topic: str, kind: Kind) -> Reading | Remote:
    return _readings.get(topic) or Remote(topic, kind)


def _read(pieces: Sequence[Piece], kind: Kind, schema: pa.Schema) -> Rows:
    parts = [piece.read(kind, schema) for piece in pieces]
    table = pa.concat_tables([part.table for part in parts] or [schema.empty_table()])
    first = next((part.first_skipped for part in parts if part.skipped), "")
    first_damaged = next((part.first_damaged for part in parts if part.damaged), "")
    damaged = sum(part.damaged for part in parts)
    return Rows(table, sum(part.skipped for part in parts), first, damaged, first_damaged)
