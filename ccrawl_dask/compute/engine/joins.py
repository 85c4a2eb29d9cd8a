"""Keep some rows of a wide table by shuffling only their keys.

Each key travels with a row number. The numbers of the rows to keep are sent back to where the rows are stored,
and are applied whenever those rows are read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine.shuffle import SortKeys, boundaries, output_rows, rows_per_task, shuffle
from ccrawl_dask.compute.engine.storage import StoredPartition
from ccrawl_dask.compute.engine.table import (
    ColumnNames,
    StoredTable,
    TaskInput,
    Transform,
    frame_of,
    release,
    store_each,
    task_inputs,
    whole_partitions,
    workers_holding,
)

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

# The high bits of a row number say which input it came from, and the low bits give its position there.
_NUMBER = pa.field("ccrawl-dask row number", pa.int64())
_NUMBERS = pa.schema([_NUMBER])
_POSITION_BITS = 32
# Different for each row that has no key, so that those rows need not all go to one partition.
_SPREAD = pa.field("ccrawl-dask position", pa.int64())
# Each round of a shuffle ends with the workers waiting for the slowest, so there are only a few.
_MAX_ROUNDS = 4
# If no more than this share of the rows is kept, there is scratch space to spare for quicker compression.
_QUICK_SHARE = 0.5


def best_per_key(
    table: StoredTable,
    key: str,
    is_best: Callable[[pa.Table], np.ndarray],
    compare: Sequence[str],
    *,
    order: SortKeys,
    convert: Callable[[pa.Table], pd.DataFrame],
    name: str,
    max_buffer: int,
) -> dd.DataFrame:
    """The best rows for each value of the text column `key`, as a Dask dataframe. `table` is released.

    Args:
        is_best: Gets the columns `key` and `compare` of all the rows of some keys, and says which rows to keep.
            Those of one key must fit in a task, so reduce a partition by itself first if a key is frequent.
        order: The result's partitions are consecutive ranges of these keys. Their rows are not sorted yet.
        convert: Turns the rows of each such range into a pandas dataframe, in a task called `name`.
    """
    with ExitStack() as cleanup:
        cleanup.callback(table.release)
        rows = rows_per_task([table], max_buffer)
        inputs = task_inputs(table, rows)
        if len(inputs) == 1 and table.num_rows <= output_rows(table, rows):
            best = store_each(inputs, table.schema, partial(_best_rows, is_best), max_buffer)
            return best.to_frame(convert, name)
        schema = pa.schema([*map(table.schema.field, [key, *compare]), _SPREAD, _NUMBER])
        keys = _numbered(inputs, [key, *compare], partial(_with_spread, key))
        by = [(key, "ascending"), (_SPREAD.name, "ascending")]
        pick = partial(_best_numbers, is_best)
        numbers = shuffle(keys, schema, by, boundaries(keys, by, rows), max_buffer, pick, quickly=True)
        inputs = _filtered(inputs, numbers, _take, rows, max_buffer)
        order, bounds = _fewest_keys(inputs, order, output_rows(table, rows))
        quickly = sum(one.num_rows for one in inputs) <= _QUICK_SHARE * table.num_rows
        outputs = _shuffle_in_rounds(inputs, table.schema, order, bounds, max_buffer, quickly)
    return frame_of(outputs, table.schema, convert, name)


def anti_join(
    table: StoredTable,
    other: StoredTable,
    key: str,
    *,
    convert: Callable[[pa.Table], pd.DataFrame],
    name: str,
    max_buffer: int,
) -> dd.DataFrame:
    """The rows of `table` whose `key` is not in `other`, in their order, as a Dask dataframe.

    `convert` and `name` are as in `StoredTable.to_frame`. The result reads `table`, so do not release it.
    """
    rows = rows_per_task([table, other], max_buffer)
    inputs = task_inputs(table, rows, in_order=True)
    distinct = partial(_distinct, key)
    keys = _numbered(inputs, [key], distinct) + _numbered(task_inputs(other, rows), [key], pa.table, False)
    schema, by = pa.schema([table.schema.field(key), _NUMBER]), [(key, "ascending")]
    pick = partial(_unmatched_numbers, key)
    numbers = shuffle(keys, schema, by, boundaries(keys, by, rows), max_buffer, pick)
    inputs = _filtered(inputs, numbers, partial(_take_by_key, key), rows, max_buffer)
    return frame_of(inputs, table.schema, convert, name)


def _fewest_keys(inputs: Sequence[TaskInput], by: SortKeys, rows: int) -> tuple[SortKeys, pa.Table]:
    """Keys to split by, and their boundaries. The first key alone is enough unless one value has many rows."""
    bounds = boundaries(inputs, by[:1], rows)
    if len(bounds) >= (sum(one.num_rows for one in inputs) - 1) // rows:
        return by[:1], bounds
    return by, boundaries(inputs, by, rows)


def _numbered(
    inputs: Sequence[TaskInput], columns: list[str], prepare: Transform, with_numbers: bool = True
) -> list[TaskInput]:
    """Each input as `prepare` of these columns, with a column of row numbers, or of nulls, added."""
    return [
        TaskInput(
            partial(
                _read_numbered, one.read, columns, prepare, n << _POSITION_BITS if with_numbers else None
            ),
            one.partitions,
            one.num_rows,
        )
        for n, one in enumerate(inputs)
    ]


def _filtered(
    inputs: Sequence[TaskInput],
    numbers: StoredTable,
    take: Callable[..., pa.Table],
    rows: int,
    max_buffer: int,
) -> list[TaskInput]:
    """Each input as `take(table, positions)`, with its own positions from `numbers`, which is released."""
    bounds = pa.table([np.arange(1, len(inputs)) << _POSITION_BITS], schema=_NUMBERS)
    try:
        by = [(_NUMBER.name, "ascending")]
        kept = shuffle(task_inputs(numbers, rows), _NUMBERS, by, bounds, max_buffer, None, numbers.release)
    finally:
        numbers.release()
    # Without this, Dask would often move the rows to the numbers, which are far smaller.
    moved = list(kept.partitions)
    if not isinstance(moved[0], StoredPartition):
        for n, worker in enumerate(workers_holding([one.partitions[0] for one in inputs])):
            where = {"workers": worker or None, "allow_other_workers": bool(worker)}
            moved[n] = moved[n].client.submit(move_row_numbers, moved[n], pure=False, **where)
    return [
        TaskInput(partial(_read_filtered, one.read, take), (partition, *one.partitions), info.rows)
        for one, partition, info in zip(inputs, moved, kept.infos, strict=True)
    ]


def move_row_numbers(partition: StoredPartition) -> StoredPartition:
    """A task whose only effect is to put its input on the worker where it runs."""
    return partition


def _shuffle_in_rounds(
    inputs: Sequence[TaskInput],
    schema: pa.Schema,
    by: SortKeys,
    bounds: pa.Table,
    max_buffer: int,
    quickly: bool,
) -> list[TaskInput]:
    """Shuffle some of the inputs at a time, and release each input once it has been read.

    A shuffle keeps its files until its whole output is made, so it needs twice the disk space of its rows.
    In rounds, only one round's rows are on disk twice.
    """
    count = min(_MAX_ROUNDS, max(1, len(inputs).bit_length() // 2))
    by_worker, rounds = defaultdict(list), defaultdict(list)
    for one, worker in zip(inputs, workers_holding([one.partitions[-1] for one in inputs]), strict=True):
        by_worker[worker].append(one)
    for held in by_worker.values():  # so that each round has work for every worker
        for place, one in enumerate(held):
            rounds[place * count // len(held)].append(one)
    last_use = {id(stored): n for n, group in rounds.items() for one in group for stored in one.partitions}
    outputs: list[StoredTable] = []
    with ExitStack() as on_error:
        for n, group in rounds.items():
            finished = [stored for one in group for stored in one.partitions if last_use[id(stored)] == n]
            on_read = partial(release, finished)
            outputs.append(
                shuffle(group, schema, by, bounds, max_buffer // len(rounds), None, on_read, quickly=quickly)
            )
            on_error.callback(outputs[-1].release)
        on_error.pop_all()
    return whole_partitions(*outputs)


def _read_numbered(
    read: Callable[..., pa.Table],
    needed: list[str],
    prepare: Transform,
    first: int | None,
    columns: ColumnNames,
    *partitions: StoredPartition,
) -> pa.Table:
    table = prepare(read(needed, *partitions))
    numbers = pa.nulls(len(table), _NUMBER.type) if first is None else pa.array(first + np.arange(len(table)))
    table = table.append_column(_NUMBER, numbers)
    return table.select(columns or table.column_names)


def _read_filtered(
    read: Callable[..., pa.Table], take: Callable[..., pa.Table], columns: ColumnNames, *partitions: Any
) -> pa.Table:
    kept, *stored = partitions
    numbers = kept.read(_NUMBERS, None, 0, kept.info.rows)[0].to_numpy()
    return take(read(columns, *stored), numbers & ((1 << _POSITION_BITS) - 1))


def _take(table: pa.Table, positions: np.ndarray) -> pa.Table:
    return table.filter(np.bincount(positions, minlength=len(table)) > 0)


def _with_spread(key: str, table: pa.Table) -> pa.Table:
    has_key = np.asarray(pc.binary_length(table[key]).fill_null(0)) > 0
    return table.append_column(_SPREAD, pa.array(np.arange(len(table)), mask=has_key))


def _best_rows(is_best: Callable[[pa.Table], np.ndarray], table: pa.Table) -> pa.Table:
    return table.filter(is_best(table))


def _best_numbers(is_best: Callable[[pa.Table], np.ndarray], keys: pa.Table) -> pa.Table:
    return keys.select([_NUMBER.name]).filter(is_best(keys))


def _encoded(key: str, table: pa.Table) -> pa.DictionaryArray:
    return table[key].combine_chunks().dictionary_encode(null_encoding="encode")


def _distinct(key: str, table: pa.Table) -> pa.Table:
    # One row for each key, so that a key with millions of rows cannot make a partition too large.
    return pa.table({key: _encoded(key, table).dictionary})


def _take_by_key(key: str, table: pa.Table, positions: np.ndarray) -> pa.Table:
    """The rows whose key is at one of these positions in `_distinct`."""
    return table.filter(np.isin(np.asarray(_encoded(key, table).indices), positions))


def _unmatched_numbers(key: str, keys: pa.Table) -> pa.Table:
    has_number = keys[_NUMBER.name].is_valid()
    ours, others = keys.filter(has_number), keys[key].filter(pc.invert(has_number))
    return ours.select([_NUMBER.name]).filter(pc.invert(pc.is_in(ours[key], others.combine_chunks())))
