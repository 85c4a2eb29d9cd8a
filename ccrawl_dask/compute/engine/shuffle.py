"""Sorting in bounded memory: sample the keys, split every input at the same boundaries, and shuffle.

The rows that go from one input to one output partition travel as one compressed batch, so Dask's shuffle
handles batches, and its cost does not grow with the number of rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.system import CPU_COUNT

from ccrawl_dask.compute.codec import compress, decompress
from ccrawl_dask.compute.engine.storage import CompressedRows, Storage, StoredPartition
from ccrawl_dask.compute.engine.table import (
    DEFAULT_MAX_BUFFER,
    StoredTable,
    TaskInput,
    Transform,
    compute_on_threads,
    compute_partitions,
    put_result,
    store_each,
    task,
    task_inputs,
    trim_memory,
)
from ccrawl_dask.compute.tasks import computed, current_client, thread_count
from ccrawl_dask.schema import TEXT, empty_frame, to_frame

if TYPE_CHECKING:
    import pandas as pd
    from dask.delayed import Delayed

SortKeys = Sequence[tuple[str, str]]  # (column, "ascending" or "descending")

# These limits hold whatever `max_buffer` allows, so that a process fits in 1 GB. An output partition is
# smaller than an input, because whoever reads the result may hold several.
_MAX_INPUT_ROWS, _MAX_INPUT_BYTES = 500_000, 128 << 20
# Dask's shuffle holds several copies of a compressed input, which matters for rows of hashes that do not shrink.
_MAX_COMPRESSED_INPUT_BYTES = 28 << 20
_OUTPUT_BYTES, _MAX_OUTPUT_BYTES = 24 << 20, 64 << 20
# There is a batch for each pair of input and output. Batches this long keep the cost linear in the rows.
_MIN_BATCH_ROWS, _USUAL_BATCH_ROWS = 200, 500
# With this many sampled keys each, output partitions come within about a quarter of their intended size.
_SAMPLES_PER_OUTPUT = 128

_BATCHES = pa.schema([("output", pa.int64()), ("rows", pa.int64()), ("data", pa.large_binary())])


def sort(
    table: StoredTable,
    by: Sequence[str | tuple[str, str]],
    *,
    together: int | None = None,
    finish: Transform = pa.table,
    max_buffer: int = DEFAULT_MAX_BUFFER,
    consume: bool = False,
) -> StoredTable:
    """Sort now, with nulls last. Rows that are equal in every key come in no particular order.

    Args:
        table: The rows to sort.
        by: Columns, or pairs of a column and "ascending" (the default) or "descending".
        together: Rows that are equal in this many leading keys (by default, all) stay in one partition.
        finish: Runs on each sorted partition. It is first called on an empty table, to find its schema.
        max_buffer: How many rows may be in memory, for all workers together.
        consume: Release `table` as soon as it has been read, which saves a third of the scratch space.
    """
    keys = [(key, "ascending") if isinstance(key, str) else key for key in by]
    rows = rows_per_task([table], max_buffer)
    inputs = task_inputs(table, rows)
    bounds = boundaries(inputs, keys[:together], output_rows(table, rows))
    finish = partial(_sort_and_finish, keys, finish)
    on_read = table.release if consume else None
    return shuffle(inputs, table.schema, keys[:together], bounds, max_buffer, finish, on_read)


def rows_per_task(tables: Sequence[StoredTable], max_buffer: int) -> int:
    """How many rows of these tables one task may read, so that all tasks together stay within `max_buffer`."""
    threads = thread_count() if current_client() else CPU_COUNT
    total = sum(table.num_rows for table in tables)
    least = min(math.isqrt(total * _MIN_BATCH_ROWS), total // 4)
    most = min(
        _MAX_INPUT_ROWS,
        _MAX_INPUT_BYTES // max(map(_row_bytes, tables)),
        _MAX_COMPRESSED_INPUT_BYTES // max(_row_bytes(table, compressed=True) for table in tables),
    )
    share = max_buffer // (2 * threads)  # a task holds its input and its output
    return max(1, min(most, max(least, share)))


def output_rows(table: StoredTable, rows_per_input: int) -> int:
    """How many rows to put in a sorted partition. Small partitions are quicker, until there are too many."""
    width = _row_bytes(table)
    wanted = max(_OUTPUT_BYTES // width, math.isqrt(table.num_rows * _USUAL_BATCH_ROWS))
    return max(1, min(rows_per_input, wanted, _MAX_OUTPUT_BYTES // width))


def boundaries(inputs: Sequence[TaskInput], by: SortKeys, rows: int) -> pa.Table:
    """Distinct keys, in order, that divide the inputs into ranges of about `rows` rows."""
    total, names = sum(one.num_rows for one in inputs), [name for name, _ in by]
    if total <= rows:
        return pa.table({})
    outputs = -(-total // rows)
    sample = partial(_sample, _SAMPLES_PER_OUTPUT * outputs / total)
    tasks = [one.task("sample-keys", partial(sample, seed), names) for seed, one in enumerate(inputs)]
    keys = pa.concat_tables(computed(tasks, len(tasks))).sort_by(list(by))
    bounds = keys.take(np.arange(1, outputs) * len(keys) // outputs)
    return bounds.group_by(names, use_threads=False).aggregate([]).sort_by(list(by))


def shuffle(
    inputs: Sequence[TaskInput],
    schema: pa.Schema,
    by: SortKeys,
    bounds: pa.Table,
    max_buffer: int,
    finish: Transform | None = None,
    on_read: Callable[[], None] | None = None,
    *,
    quickly: bool = False,
) -> StoredTable:
    """One partition for each range between `bounds`, in order. Within a partition the rows are not sorted.

    `finish` runs on each partition. `on_read` is called once all inputs have been read, so that the caller can
    release them before the output takes up disk space too. `quickly` is as in `compress`.
    """
    result = finish(schema.empty_table()).schema if finish else schema
    on_read = cache(on_read or (lambda: None))
    if len(inputs) == 1 and not len(bounds):
        table = store_each(inputs, result, finish or pa.table, max_buffer)
        on_read()
        return table
    outputs = len(bounds) + 1
    storage = Storage(outputs, max_buffer)
    split, merge = partial(_split, by, bounds, quickly), partial(_merge, storage, schema, finish, result)
    if current_client():
        tasks = _shuffle_between_workers(inputs, split, merge, outputs)
        # No output is finished before every input has been read.
        return compute_partitions(tasks, result, storage, lambda rows: on_read())

    # Dask's shuffle for one machine holds 2 GB in memory before it writes, and leaves its folder behind.
    outbox = Storage(len(inputs), max_buffer)
    try:
        tasks = [one.task("split", partial(_split_to_storage, split, outbox)) for one in inputs]
        sent = compute_on_threads(tasks)
        on_read()
        collect = partial(_merge_from_storage, merge, sent)
        return compute_partitions([task("merge", collect, n) for n in range(outputs)], result, storage)
    finally:
        outbox.clear()


def _shuffle_between_workers(
    inputs: Sequence[TaskInput], split: Callable[..., Any], merge: Callable[..., Any], outputs: int
) -> list[Delayed]:
    import dask.dataframe as dd

    # Dask gives each worker one consecutive range of its partitions, so reading the outputs in order would
    # keep only one worker busy. Multiples of the golden ratio put neighbouring outputs far apart.
    places = (np.arange(outputs) * (5**0.5 - 1) / 2 % 1).argsort().argsort()
    tasks = [one.task("split", partial(_split_to_frame, split, places)) for one in inputs]
    batches = dd.from_delayed(tasks, meta=empty_frame(_BATCHES), verify_meta=False, prefix="batches")
    # Always P2P: the "disk" method loses rows when workers share no folder.
    with dask.config.set({"dataframe.shuffle.method": "p2p"}):
        shuffled = batches.set_index("output", divisions=list(range(outputs + 1)), shuffle_method="p2p")
        received = shuffled.to_delayed()
    return [task("merge", partial(_merge_from_frame, merge), received[place]) for place in places]


def _split(
    by: SortKeys, bounds: pa.Table, quickly: bool, table: pa.Table
) -> tuple[list[int], list[CompressedRows]]:
    """Where each output's rows begin once the table is sorted, and a batch for each output that gets any."""
    outputs = _outputs_of(by, bounds, table)
    # A batch keeps the input's order, in which rows are faster to copy, and neighbours compress better.
    order = np.argsort(outputs.astype(np.min_scalar_type(len(bounds))), kind="stable")
    edges = [0, *np.bincount(outputs, minlength=len(bounds) + 1).cumsum().tolist()]
    batches = (table.take(order[start:stop]) for start, stop in pairwise(edges) if start < stop)
    return edges, [(len(batch), compress(batch, quickly)) for batch in batches]


def _outputs_of(by: SortKeys, bounds: pa.Table, table: pa.Table) -> np.ndarray:
    """For each row, how many boundaries come before it or equal it.

    A binary search by the first key places most rows. Only those that it cannot place are sorted.
    """
    outputs, unplaced = np.zeros(len(table), np.int64), np.arange(len(table))
    if not len(bounds):
        return outputs
    name, direction = by[0]
    keys, edges = table[name], bounds[name].drop_null().combine_chunks().sort()
    if len(edges) and (pa.types.is_integer(keys.type) or keys.type == TEXT):
        below = pc.search_sorted(edges, keys).fill_null(0).to_numpy().astype(np.int64)
        outputs = below if direction == "ascending" else len(edges) - below
        is_tied = pc.equal(keys, edges.take(np.minimum(below, len(edges) - 1))).fill_null(True)
        unplaced = np.flatnonzero(is_tied)
    rest = pa.concat_tables([bounds, table.select([name for name, _ in by]).take(unplaced)])
    # The sort is stable, so a boundary lands just before the rows that equal it.
    order = pc.sort_indices(rest.combine_chunks(), sort_keys=list(by)).to_numpy().astype(np.int64) - len(
        bounds
    )
    outputs[unplaced[order[order >= 0]]] = np.cumsum(order < 0)[order >= 0]
    return outputs


def _split_to_frame(split: Callable[..., Any], places: np.ndarray, table: pa.Table) -> pd.DataFrame:
    edges, batches = split(table)
    columns = [places[np.diff(edges) > 0], [rows for rows, _ in batches], [data for _, data in batches]]
    return to_frame(pa.table(columns, schema=_BATCHES))


def _merge_from_frame(merge: Callable[..., StoredPartition], frame: pd.DataFrame) -> StoredPartition:
    return merge(list(zip(frame["rows"].tolist(), frame["data"].tolist(), strict=True)))


def _split_to_storage(split: Callable[..., Any], outbox: Storage, table: pa.Table) -> Any:
    edges, batches = split(table)
    return edges, outbox.put_batches(batches)


def _merge_from_storage(merge: Callable[..., StoredPartition], sent: list[Any], n: int) -> StoredPartition:
    return merge([batch for edges, stored in sent for batch in stored.batches(edges[n], edges[n + 1])])


def _merge(
    storage: Storage,
    schema: pa.Schema,
    finish: Transform | None,
    result: pa.Schema,
    batches: list[CompressedRows],
) -> StoredPartition:
    trim_memory()
    if finish is None:
        return storage.put_batches(batches)
    return put_result(
        storage, result, finish, decompress((data for _, data in batches), schema).combine_chunks()
    )


def _row_bytes(table: StoredTable, *, compressed: bool = False) -> int:
    total = sum(info.compressed_bytes if compressed else info.table_bytes for info in table.infos)
    return 1 + total // max(1, table.num_rows)


def _sample(share: float, seed: int, keys: pa.Table) -> pa.Table:
    # At random, because every nth row could coincide with a pattern in the rows.
    return keys.filter(np.random.default_rng(seed).random(len(keys)) < share)


def _sort_and_finish(by: SortKeys, finish: Transform, table: pa.Table) -> pa.Table:
    return finish(table.sort_by(list(by)))
