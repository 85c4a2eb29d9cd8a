"""Compute a table once and keep its rows, so that later steps can read them as often as they need."""

from __future__ import annotations

import uuid
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import dask
import psutil
import pyarrow as pa

from ccrawl_dask.compute.codec import decompress
from ccrawl_dask.compute.engine.storage import PartitionInfo, Storage, StoredPartition
from ccrawl_dask.compute.progress import StepBar
from ccrawl_dask.compute.scratch import clear_abandoned, scratch_root, writing_to
from ccrawl_dask.compute.tasks import abandon, computed, current_client
from ccrawl_dask.errors import IncompleteError
from ccrawl_dask.schema import to_frame, to_table

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    from dask.delayed import Delayed

DEFAULT_MAX_BUFFER = 5_000_000
# A result of at most this many compressed bytes is brought to the client, so it outlives the cluster.
_SMALL_BYTES = 256 << 10
# A process that is larger than this returns unused memory to the system before each task.
_TRIM_ABOVE_BYTES = 450 << 20

Transform = Callable[[pa.Table], pa.Table]
ColumnNames = Sequence[str] | None
# A partition, or its future, with what is known about it and the start and stop of some of its rows.
RowRange = tuple[Any, PartitionInfo, int, int]


@dataclass(frozen=True)
class TaskInput:
    """Stored rows that fit in the memory of one task. In that task, `read(columns, *partitions)` gives them."""

    read: Callable[..., pa.Table]
    partitions: tuple[Any, ...]
    num_rows: int

    @classmethod
    def of(cls, schema: pa.Schema, ranges: Sequence[RowRange]) -> TaskInput:
        read = partial(_read_all, schema, [rows[1:] for rows in ranges])
        return cls(read, tuple(rows[0] for rows in ranges), sum(stop - start for *_, start, stop in ranges))

    def task(self, name: str, fn: Callable[[pa.Table], Any], columns: ColumnNames = None) -> Delayed:
        """Read the rows and call `fn` in one task, so that decompressed rows never wait between two tasks."""
        return task(name, partial(_call_with_table, fn, self.read, columns), *self.partitions)


@dataclass(frozen=True)
class StoredTable:
    """A computed table, compressed, on the workers or in scratch files. Collecting the object frees it.

    Outside the engine, use only `schema`, `num_rows` and the methods. There is always at least one partition,
    and any partition may be empty. Reading never computes the table's source again, unless a worker has died.
    """

    schema: pa.Schema
    partitions: tuple[Any, ...]  # each a `StoredPartition`, or the future of one
    infos: tuple[PartitionInfo, ...]
    storage: Storage

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(info.rows for info in self.infos)]

    @property
    def num_rows(self) -> int:
        return self._starts[-1]

    def tables(self, columns: ColumnNames = None, rows: int = 100_000) -> Generator[pa.Table]:
        """The rows in order, in this process, in tables of at most `rows` rows."""
        inputs = task_inputs(self, rows, in_order=True)
        return computed((one.task("read-stored", pa.table, columns) for one in inputs), 3)

    def map(self, name: str, fn: Callable[[pa.Table], Any], columns: ColumnNames = None) -> Generator[Any]:
        """The result of `fn` for each partition, in order. At most 64 results wait in memory."""
        return computed(self.tasks(name, fn, columns), 64)

    def tasks(self, name: str, fn: Callable[[pa.Table], Any], columns: ColumnNames = None) -> list[Delayed]:
        """For each partition, a task that calls `fn` on it."""
        return [one.task(name, fn, columns) for one in whole_partitions(self)]

    def transform(self, fn: Transform) -> StoredTable:
        """Run `fn` on each partition now, and store the results. It must not change the schema."""
        return store_each(whole_partitions(self), self.schema, fn, DEFAULT_MAX_BUFFER)

    def range_task(
        self, name: str, fn: Callable[..., Any], start: int, stop: int, columns: ColumnNames = None
    ) -> Delayed:
        """A task that calls `fn(read)`. Each call of `read()` yields the rows from `start` up to `stop`.

        They come as one or more tables, one for each partition, so the range may be larger than memory.
        """
        starts, stop = self._starts, min(stop, self.num_rows)
        first = min(bisect_right(starts, start), len(self.infos)) - 1
        end = max(first + 1, bisect_left(starts, stop))
        ranges = [
            (self.infos[n], max(start - starts[n], 0), min(stop, starts[n + 1]) - starts[n])
            for n in range(first, end)
        ]
        read = partial(_read_each, self.schema, ranges, columns)
        return task(name, partial(_call_with_reader, fn, read), *self.partitions[first:end])

    def rows_task(
        self, name: str, fn: Callable[[pa.Table], Any], start: int, stop: int, columns: ColumnNames = None
    ) -> Delayed:
        """As `range_task`, for a range that fits in memory. `fn` gets its rows as one table."""
        return self.range_task(name, partial(_call_with_rows, fn), start, stop, columns)

    def reader(self, start: int, stop: int, columns: ColumnNames = None) -> Delayed:
        """The `read` of `range_task`, to pass on, so that decompressed rows never wait between two tasks."""
        return self.range_task("open-range", _same, start, stop, columns)

    def ranges(self, rows: int) -> list[tuple[int, int]]:
        """The start and stop of consecutive ranges of this many rows."""
        return list(pairwise([*range(0, self.num_rows, rows), self.num_rows]))

    def has_values(self, column: str) -> bool:
        """Whether any row has a value in this column."""
        return any(self.map("find-values", _has_values, [column]))

    def to_frame(
        self, convert: Callable[[pa.Table], pd.DataFrame] = to_frame, name: str = "read-stored"
    ) -> dd.DataFrame:
        """The rows as a Dask dataframe. Tasks called `name` make its partitions with `convert`."""
        return frame_of(whole_partitions(self), self.schema, convert, name)

    def release(self) -> None:
        """Free the rows now. They cannot be read afterwards."""
        release(self.partitions)
        self.storage.clear()


def store(
    source: dd.DataFrame | Sequence[Delayed],
    schema: pa.Schema,
    convert: Callable[..., pa.Table] | None = None,
    *args: Any,
    max_buffer: int = DEFAULT_MAX_BUFFER,
    on_rows: Callable[[int], None] | None = None,
) -> StoredTable:
    """Compute `source` now, exactly once, and keep its rows.

    Args:
        source: A Dask dataframe, or tasks that each give an Arrow table.
        schema: The columns to keep.
        convert: Called as `convert(partition, *args)` to make each table. `args` may be delayed values.
        max_buffer: How many rows may stay in memory, for all workers together. The rest go to scratch files.
        on_rows: Called from time to time with the number of rows stored so far.
    """
    clear_abandoned()
    if isinstance(source, Sequence):
        inputs, convert = source or [task("no-rows", schema.empty_table)], convert or pa.table
    else:
        inputs, convert = source.to_delayed(), convert or partial(to_table, schema=schema)
    storage = Storage(len(inputs), max_buffer)
    put = partial(put_result, storage, schema, convert)
    return compute_partitions([task("store", put, one, *args) for one in inputs], schema, storage, on_rows)


def task(name: str, fn: Callable[..., Any], *args: Any) -> Delayed:
    """`fn(*args)` as a Dask task, shown under `name` on the dashboard."""
    return dask.delayed(fn, name=name, traverse=False)(*args, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def store_each(inputs: Sequence[TaskInput], schema: pa.Schema, fn: Transform, max_buffer: int) -> StoredTable:
    """Run `fn` on each input now, and store each result as a partition."""
    storage = Storage(len(inputs), max_buffer)
    put = partial(put_result, storage, schema, fn)
    return compute_partitions([one.task("transform", put) for one in inputs], schema, storage)


def put_result(
    storage: Storage, schema: pa.Schema, fn: Callable[..., pa.Table], *args: Any
) -> StoredPartition:
    table = fn(*args)
    return storage.put(table if table.schema == schema else table.select(schema.names).cast(schema))


def compute_partitions(
    tasks: Sequence[Delayed],
    schema: pa.Schema,
    storage: Storage,
    on_rows: Callable[[int], None] | None = None,
) -> StoredTable:
    """Compute tasks that each give a `StoredPartition`, and leave the partitions where they were made."""
    on_rows = on_rows or (lambda rows: None)
    client = current_client()
    if client is None:
        try:
            partitions = compute_on_threads(tasks)
        except BaseException:
            storage.clear()
            raise
        on_rows(sum(partition.info.rows for partition in partitions))
        return StoredTable(
            schema, tuple(partitions), tuple(partition.info for partition in partitions), storage
        )

    from distributed import as_completed

    workers = client.scheduler_info()["workers"].values()
    folder = min((worker["local_directory"] for worker in workers), default=scratch_root())
    futures = client.compute([*tasks, *(task("measure", getattr, one, "info") for one in tasks)])
    partitions, measures = futures[: len(tasks)], futures[len(tasks) :]
    try:
        with writing_to(f"{folder} or another worker's folder"), closing(StepBar(len(tasks))) as bar:
            infos, rows = {}, 0
            # Only finished futures are gathered: Ctrl-C while `gather` waits makes Dask print tracebacks.
            for batch in as_completed(measures, loop=client.loop).batches():
                for future, info in zip(batch, client.gather(batch), strict=True):
                    infos[future.key] = info
                    rows += info.rows
                on_rows(rows)
                bar.update(len(batch))
            if sum(info.compressed_bytes for info in infos.values()) <= _SMALL_BYTES:
                partitions = [partition.in_memory() for partition in client.gather(partitions)]
    except BaseException:
        abandon(client, futures)
        raise
    return StoredTable(schema, tuple(partitions), tuple(infos[future.key] for future in measures), storage)


def compute_on_threads(tasks: Sequence[Delayed]) -> list[Any]:
    """The results of all the tasks, computed in this process, with the current step's progress bar."""
    with closing(StepBar(len(tasks))) as bar:
        if bar.step:
            tasks = [task("count", partial(_counted, bar.update), one) for one in tasks]
        return list(dask.compute(*tasks, scheduler="threads"))


def whole_partitions(*tables: StoredTable) -> list[TaskInput]:
    """One input for each partition. With several tables, input n has partition n of each."""
    ranges = [[(*pair, 0, pair[1].rows) for pair in zip(t.partitions, t.infos, strict=True)] for t in tables]
    return [TaskInput.of(tables[0].schema, group) for group in zip(*ranges, strict=True)]


def task_inputs(table: StoredTable, rows: int, *, in_order: bool = False) -> list[TaskInput]:
    """The table as inputs of at most `rows` rows: small partitions are joined, and large ones are split.

    Unless `in_order`, a partition is joined with others on the same worker.
    """
    numbers = [number for number, info in enumerate(table.infos) if info.rows]
    if not in_order:
        numbers.sort(key=workers_holding(table.partitions).__getitem__)
    groups: list[list[RowRange]] = [[]]
    room = rows
    for number in numbers:
        info = table.infos[number]
        count = -(-info.rows // rows)
        for start, stop in pairwise(info.rows * n // count for n in range(count + 1)):
            if stop - start > room:
                groups.append([])
                room = rows
            groups[-1].append((table.partitions[number], info, start, stop))
            room -= stop - start
    return [TaskInput.of(table.schema, group) for group in groups]


def frame_of(
    inputs: Sequence[TaskInput], schema: pa.Schema, convert: Callable[[pa.Table], pd.DataFrame], name: str
) -> dd.DataFrame:
    """A Dask dataframe with one partition for each input. It keeps the stored rows alive."""
    import dask.dataframe as dd

    tasks = [one.task(name, convert) for one in inputs]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(tasks, meta=convert(schema.empty_table()), verify_meta=False, prefix="stored")


def release(partitions: Sequence[Any]) -> None:
    """Free these partitions now."""
    for partition in partitions:
        if isinstance(partition, StoredPartition):
            partition.release()
        else:
            abandon(partition.client, [partition])


def workers_holding(partitions: Sequence[Any]) -> list[str]:
    """For each partition, the address of a worker that holds it, or "" if none does."""
    futures = [partition for partition in partitions if not isinstance(partition, StoredPartition)]
    known = futures[0].client.who_has(futures) if futures else {}
    return [min(known.get(getattr(partition, "key", None), ()), default="") for partition in partitions]


def trim_memory() -> None:
    """Return freed memory to the system.

    Arrow and Python each have an allocator, and neither reuses what the other has freed. Over thousands of
    large tasks, that adds up to half a gigabyte.
    """
    if psutil.Process().memory_info().rss > _TRIM_ABOVE_BYTES:
        pa.default_memory_pool().release_unused()
        pa.system_memory_pool().release_unused()


def _counted(count: Callable[[], Any], result: Any) -> Any:
    count()
    return result


def _read_each(
    schema: pa.Schema, ranges: list[Any], columns: ColumnNames, *partitions: StoredPartition
) -> Iterator[pa.Table]:
    for partition, (info, start, stop) in zip(partitions, ranges, strict=True):
        # Later steps refer to rows by position, so a partition that was computed again must be the same.
        if (partition.info.rows, partition.info.checksum) != (info.rows, info.checksum):
            raise IncompleteError(
                "A worker was lost, and its share of the input gave other rows when it was read again. "
                "Run the same command again."
            )
        yield partition.read(schema, columns, start, stop)


def _read_all(
    schema: pa.Schema, ranges: list[Any], columns: ColumnNames, *partitions: StoredPartition
) -> pa.Table:
    tables = _read_each(schema, ranges, columns, *partitions)
    return pa.concat_tables(tables) if ranges else decompress([], schema, columns)


def _call_with_table(fn: Callable[..., Any], read: Callable[..., pa.Table], *args: Any) -> Any:
    trim_memory()
    return fn(_contiguous(read, *args))


def _call_with_reader(fn: Callable[..., Any], read: Callable[..., Any], *partitions: StoredPartition) -> Any:
    return fn(partial(read, *partitions))


def _call_with_rows(fn: Callable[[pa.Table], Any], read: Callable[[], Iterator[pa.Table]]) -> Any:
    return fn(pa.concat_tables(read()))


def _same(value: Any) -> Any:
    return value


def _has_values(table: pa.Table) -> bool:
    return bool(table.column(0).null_count < len(table))


def _contiguous(read: Callable[..., pa.Table], *args: Any) -> pa.Table:
    """`read(*args).combine_chunks()`, one column at a time, so that the rows are never in memory twice."""
    table = read(*args)
    for number, field in enumerate(table.schema):
        if table.column(number).num_chunks > 1:
            table = table.set_column(number, field, table.column(number).combine_chunks())
    return table
