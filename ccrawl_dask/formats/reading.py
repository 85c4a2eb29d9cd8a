"""One call of a reader on the client: its scratch files, its partitions and the lines that it skipped."""

from __future__ import annotations

import functools
import logging
import os
import pickle
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol, TypeVar, cast

import cloudpickle
import pyarrow as pa

from ccrawl_dask.compute.scratch import Scratch, writing_to
from ccrawl_dask.compute.tasks import current_client, current_worker
from ccrawl_dask.errors import IncompleteError, UsageError
from ccrawl_dask.formats import workers
from ccrawl_dask.formats.fields import Kind
from ccrawl_dask.formats.rows import ParsedLines, Skipped
from ccrawl_dask.formats.sources import InputFile

log = logging.getLogger("ccrawl_dask")
Function = TypeVar("Function", bound=Callable)

# Long, because every worker of a large cluster may be waiting on the client's one slow connection.
_WAIT_FOR_ROWS_SECONDS = 1800
_WAIT_FOR_RECEIPT_SECONDS = 30


class Block(Protocol):
    """Consecutive rows of one input file."""

    file: InputFile
    rows: int
    has_input_url: bool

    def read(self, kind: Kind, schema: pa.Schema) -> ParsedLines: ...


@dataclass(eq=False)
class Inputs:
    """The lines that were skipped in the input files parsed so far."""

    # By reading and partition, so that a task that runs twice is counted once.
    counts: dict[tuple[str, int], Skipped] = field(default_factory=dict)
    # The readings to count. Any other is another job's, even if its tasks end while this one runs.
    readings: set[str] = field(default_factory=set)
    thread: int = field(default_factory=threading.get_ident)
    cleanup: ExitStack | None = None  # closes the readings begun in a `reading_inputs` block

    @property
    def total(self) -> Skipped:
        return sum((skipped for _, skipped in sorted(self.counts.copy().items())), Skipped())

    @property
    def skipped_lines(self) -> int:
        """How many lines gave no row: notes and damaged lines together."""
        return self.total.lines

    @property
    def damaged_lines(self) -> int:
        """How many of the skipped lines are rows that were cut off or run together."""
        return self.total.damaged

    @property
    def first_damaged(self) -> str:
        """Where the first damaged line is, such as "x.jsonl line 7", or "" if there is none."""
        return self.total.first_damaged


_readings: dict[str, Reading] = {}
_counting: list[Inputs] = []
# The counts behind frames that were computed early, by the Dask key of their first partition.
_carried: dict[Any, Inputs] = {}


@contextmanager
def reading_inputs(frame: Any = None) -> Iterator[Inputs]:
    """Count the lines skipped by the reads begun in this block, and then remove their scratch files.

    `frame` adds the earlier reads that it is made from: what they skip while the block runs, and what they
    skipped inside the functions marked `keeps_skipped_lines` that made it.
    """
    with _count(frame) as inputs, ExitStack() as inputs.cleanup:
        yield inputs


def keeps_skipped_lines(function: Function) -> Function:
    """Mark a function that computes a frame at once and returns a new one, for `reading_inputs(frame)`."""

    @functools.wraps(function)
    def counted(captures: Any, *arguments: Any, **options: Any) -> Any:
        with _count(captures) as inputs:
            result = function(captures, *arguments, **options)
        if inputs.skipped_lines:
            _carried[result.__dask_keys__()[0]] = inputs
        return result

    return cast(Function, counted)


@contextmanager
def _count(frame: Any) -> Iterator[Inputs]:
    inputs = Inputs()
    if hasattr(frame, "__dask_graph__"):
        if _readings:
            inputs.readings = _readings_behind(frame)
        if _carried:
            for key in _carried.keys() & frame.__dask_graph__().keys():
                inputs.counts.update(_carried[key].counts)
    _counting.append(inputs)
    try:
        yield inputs
    finally:
        _counting.remove(inputs)


def _readings_behind(frame: Any) -> set[str]:
    """The readings that a Dask frame is made from.

    Optimising a frame renames its tasks and hides some inside others, so their keys do not tell. Pickling
    visits every argument of every task. A frame that is persisted, or cannot be pickled, may be made from
    any reading.
    """
    import pandas as pd
    from distributed import Future

    found = set()

    class Finder(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            if isinstance(value, Address):
                found.add(value.reading)
            elif isinstance(value, Future):
                raise pickle.PicklingError("its tasks are on the scheduler")
            return "left out" if isinstance(value, Address | pd.DataFrame | pd.Series | pa.Table) else None

    with open(os.devnull, "wb") as nowhere:
        try:
            Finder(nowhere).dump(frame)
        except Exception:
            return set(_readings.copy())
    return found


@dataclass(frozen=True)
class Address:
    """How a task finds its `Reading`. The reading is kept for as long as a frame holds this object."""

    reading: str
    queue: str


@dataclass(frozen=True)
class Partition:
    """What one task reads. It is plain data, so that it can be sent to any worker."""

    address: Address
    number: int
    blocks: Sequence[Block]
    kind: Kind

    def __dask_tokenize__(self) -> tuple[str, int]:
        return self.address.reading, self.number

    def read(self, schema: pa.Schema) -> pa.Table:
        """The rows: from the files if this process can see them, and otherwise from the client."""
        if reading := _readings.get(self.address.reading):
            return reading.read(self.number, schema)
        request: dict[str, Any] = {"reading": self.address.reading, "number": self.number}
        if current_worker() and not all(block.file.is_here() for block in self.blocks):
            request["schema"] = schema.serialize().to_pybytes()
            rows = workers.ask_client(self.address.queue, request, _WAIT_FOR_ROWS_SECONDS)
            if rows is None:
                name = self.blocks[0].file.name
                raise IncompleteError(f"{name}: the workers cannot see it, and the client did not send it")
            return pa.ipc.open_stream(rows).read_all()
        table, skipped = _parse(self.blocks, self.kind, schema)
        # The task waits for a receipt, so that the client has the count by the time the task is done.
        request["skipped"], wait = asdict(skipped), _WAIT_FOR_RECEIPT_SECONDS if skipped.lines else 0
        is_received = current_worker() and workers.ask_client(self.address.queue, request, wait) is not None
        if skipped.lines and not is_received:
            log.warning("%s", skipped.describe(self.kind))
        return table


class Reading:
    """The state of one call of a reader. It stays in the client's process and is never pickled."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self._id = f"{time.time_ns()}-{uuid.uuid4().hex}"  # sorts in the order of the calls
        self._partitions: Sequence[Sequence[Block]] = []
        self._inputs = Inputs()
        self._scratch: Scratch | None = None
        self._lock = threading.RLock()
        self._has_warned = self._has_frame = False
        # Blocks in other threads belong to other jobs.
        around = [inputs for inputs in list(_counting) if inputs.thread == threading.get_ident()]
        for inputs in around:
            inputs.readings.add(self._id)
        if cleanups := [inputs.cleanup for inputs in around if inputs.cleanup]:
            cleanups[-1].callback(self.close)

    def keep(self, name: str, chunks: Iterable[bytes]) -> InputFile:
        """Write the bytes to a new scratch file, which messages will call `name`."""
        with self._lock:
            self._scratch = scratch = self._scratch or Scratch()
        path = scratch.path / uuid.uuid4().hex
        with writing_to(scratch.path.parent), path.open("wb") as file:
            file.writelines(chunks)
        return InputFile.local(name, str(path))

    def start(self, partitions: Sequence[Sequence[Block]]) -> list[Partition]:
        """Make the arguments of the tasks, and answer their workers from now on."""
        address = Address(self._id, workers.queue_name())
        self._partitions, self._has_frame, _readings[self._id] = partitions, True, self
        weakref.finalize(address, self._frame_is_gone)
        workers.answer_workers(_answer, _forget_unused)
        return [Partition(address, number, blocks, self.kind) for number, blocks in enumerate(partitions)]

    def read(self, number: int, schema: pa.Schema) -> pa.Table:
        """Read a partition in the client's own process."""
        table, skipped = _parse(self._partitions[number], self.kind, schema)
        self.count(number, skipped)
        return table

    def count(self, number: int, skipped: Skipped) -> None:
        """Record what a partition skipped, for the open `reading_inputs` blocks that this reading is part of."""
        for inputs in (self._inputs, *(one for one in list(_counting) if self._id in one.readings)):
            inputs.counts[self._id, number] = skipped
        if len(self._inputs.counts) == len(self._partitions):
            self._warn()

    def close(self) -> None:
        """Warn about skipped lines, unless that has been done, and remove the scratch files."""
        self._warn()
        if self._scratch:
            self._scratch.close()

    def _warn(self) -> None:
        with self._lock:
            if self._inputs.skipped_lines and not self._has_warned:
                self._has_warned = True
                log.warning("%s", self._inputs.total.describe(self.kind))

    def _frame_is_gone(self) -> None:
        self._has_frame = False
        _forget_unused()


def _forget_unused() -> bool:
    """Close the readings that no task can need any more, and say whether any reading is left."""
    if current_client() is None:  # a graph on a scheduler can outlive its frame
        for key, reading in _readings.copy().items():
            if not reading._has_frame and _readings.pop(key, None) is not None:
                reading.close()
    return bool(_readings)


def _answer(request: dict[str, Any]) -> bytes:
    """Take a worker's count of skipped lines, or read a partition for it and give it as Arrow IPC."""
    reading = _readings[request["reading"]]
    if "skipped" in request:
        reading.count(request["number"], Skipped(**request["skipped"]))
        return b""
    table = reading.read(request["number"], pa.ipc.read_schema(pa.py_buffer(request["schema"])))
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def _parse(blocks: Sequence[Block], kind: Kind, schema: pa.Schema) -> ParsedLines:
    for block in blocks:
        if not block.file.is_here():
            raise UsageError(f"{block.file.name} was changed or removed while it was being read")
    parsed = [block.read(kind, schema) for block in blocks]
    table = pa.concat_tables([lines.table for lines in parsed] or [schema.empty_table()])
    return ParsedLines(table, sum((lines.skipped for lines in parsed), Skipped()))
