"""A global sort in bounded memory: sample the keys, cut each run at the same boundaries, shuffle, merge."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.system import CPU_COUNT

from ccrawl_dask.compute.blobs import Rows
from ccrawl_dask.compute.shuffle import Route, shuffle
from ccrawl_dask.compute.staging import (
    DEFAULT_MAX_BUFFER,
    Run,
    Staged,
    Transform,
    compute_all,
    keep,
    new_shelf,
    shelve,
)
from ccrawl_dask.compute.tasks import current_client, thread_count

Keys = Sequence[tuple[str, str]]  # (column, "ascending" or "descending")

# Limits that hold whatever the budget allows, so that a process fits in 1 GB. A run is cut one column at a
# time. A piece is unpacked whole, and its consumer may hold several, so it is smaller.
MAX_RUN_ROWS = 500_000
MAX_RUN_BYTES = 128 << 20
PIECE_BYTES, MAX_PIECE_BYTES = 24 << 20, 64 << 20
# Runs times pieces is the number of cuts. Keeping cuts this long keeps their cost linear in the rows.
MIN_CUT_ROWS = 200
USUAL_CUT_ROWS = 500
SAMPLES_PER_PIECE = 128  # pieces then come within about a quarter of their intended size


def sort(
    staged: Staged,
    by: Keys,
    *,
    together: int | None = None,
    finish: Transform | None = None,
    schema: pa.Schema | None = None,
    max_buffer: int = DEFAULT_MAX_BUFFER,
    consume: bool = False,
) -> Staged:
    """Sort now, with nulls last. Rows equal in every key come in no promised order.

    Rows equal in the first `together` keys (by default, all) share a piece, however many they are.
    `finish` runs on each sorted piece and gives `schema`. With `consume`, `staged` is released midway,
    which saves a third of the scratch space.
    """
    rows = run_rows([staged], max_buffer)
    return gather_ranges(
        staged.runs(rows),
        staged.schema,
        by[:together],
        piece_rows(staged, rows),
        finish=partial(_sort_and_finish, by, finish),
        result=schema,
        max_buffer=max_buffer,
        on_sent=staged.release if consume else lambda: None,
    )


def run_rows(inputs: Sequence[Staged], max_buffer: int) -> int:
    """How many of these rows one task may take, so that all tasks together keep within `max_buffer`."""
    threads = thread_count() if current_client() else CPU_COUNT
    total = sum(sum(staged.rows) for staged in inputs)
    least = min(math.isqrt(total * MIN_CUT_ROWS), total // 4)
    most = min(MAX_RUN_ROWS, MAX_RUN_BYTES // max(map(_row_bytes, inputs)))
    share = max_buffer // (2 * threads)  # a task holds its input and its output
    return max(1, min(most, max(least, share)))


def piece_rows(staged: Staged, rows_a_run: int) -> int:
    """How many of these rows to put in a sorted piece. Small ones are quicker, until there are too many."""
    width = _row_bytes(staged)
    wanted = max(PIECE_BYTES // width, math.isqrt(sum(staged.rows) * USUAL_CUT_ROWS))
    return max(1, min(rows_a_run, wanted, MAX_PIECE_BYTES // width))


def gather_ranges(
    runs: Sequence[Run],
    schema: pa.Schema,
    by: Keys,
    rows: int,
    *,
    finish: Transform | None = None,
    result: pa.Schema | None = None,
    max_buffer: int,
    on_sent: Callable[[], None] = lambda: None,
) -> Staged:
    """Pieces of about `rows` rows that each hold one range of the keys, in the order of the ranges.

    Within a piece the rows are in no order; the other arguments are those of `shuffle`.
    """
    total = sum(run.rows for run in runs)
    if len(runs) == 1 and total <= rows:
        result = result or schema
        shelf = new_shelf(1, max_buffer)
        store = partial(shelve, shelf, result, finish or pa.table)
        merged = keep([runs[0].task("merge", store)], result, shelf)
        on_sent()
        return merged
    route, targets = ranges(runs, by, rows)
    return shuffle(
        runs, schema, route, targets, finish=finish, result=result, max_buffer=max_buffer, on_sent=on_sent
    )


def ranges(runs: Sequence[Run], by: Keys, rows: int) -> tuple[Route, int]:
    """A route to ranges of the keys that each have about `rows` rows, and how many ranges there are."""
    bounds = _boundaries(runs, by, max(1, -(-sum(run.rows for run in runs) // rows)))
    return partial(_cut_at, bounds, by), len(bounds) + 1


def sort_table(table: pa.Table, by: Keys) -> pa.Table:
    """One table in order, with nulls last."""
    table = table.combine_chunks()
    return table.take(pc.sort_indices(table, sort_keys=list(by)))


def _row_bytes(staged: Staged) -> int:
    return 1 + sum(size.nbytes for size in staged.sizes) // max(1, sum(staged.rows))


def _boundaries(runs: Sequence[Run], by: Keys, pieces: int) -> pa.Table:
    share = min(1.0, SAMPLES_PER_PIECE * pieces / max(1, sum(run.rows for run in runs)))
    names = [name for name, _ in by]
    tasks = [run.task("sample-keys", _sample, share, seed, columns=names) for seed, run in enumerate(runs)]
    sample = sort_table(pa.concat_tables(compute_all(tasks)), by)
    bounds = sample.take(np.arange(1, pieces) * len(sample) // pieces)
    return sort_table(bounds.group_by(names, use_threads=False).aggregate([]), by)


def _sample(keys: pa.Table, share: float, seed: int) -> pa.Table:
    # At random: a stride could fall in step with a pattern in the rows.
    return keys.filter(np.random.default_rng(seed).random(len(keys)) < share).combine_chunks()


def _cut_at(bounds: pa.Table, by: Keys, rows: Rows) -> tuple[Rows, list[int]]:
    # The sort is stable, so a boundary lands just before the rows that equal it.
    keys = pa.concat_tables([bounds, rows.select(bounds.column_names)]).combine_chunks()
    order = pc.sort_indices(keys, sort_keys=list(by)).to_numpy().astype(np.int64) - len(bounds)
    edges = np.flatnonzero(order < 0) - np.arange(len(bounds))
    return rows.take(order[order >= 0]), [0, *edges.tolist(), len(rows)]


def _sort_and_finish(by: Keys, finish: Transform | None, table: pa.Table) -> pa.Table:
    table = sort_table(table, by)
    return finish(table) if finish else table
