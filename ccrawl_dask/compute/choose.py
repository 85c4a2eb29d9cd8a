"""Choose among wide rows by shuffling only a narrow summary of them.

Each summary row carries a number. The numbers that survive go back to the run they came from, which then
reads as its chosen rows alone. The wide rows never move.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from ccrawl_dask.compute.blobs import unpack
from ccrawl_dask.compute.pieces import Piece
from ccrawl_dask.compute.shuffle import shuffle
from ccrawl_dask.compute.staging import Run, Staged

NUMBER = pa.field("number", pa.int64())
NUMBERS = pa.schema([NUMBER])
_RUN_BITS = 32  # a number is its run, then its place in that run's summary


def summaries(
    runs: Sequence[Run], columns: list[str], summarise: Callable[[pa.Table], pa.Table]
) -> list[Run]:
    """Each run as `summarise` of these columns, with a `NUMBER` column added. It may give fewer rows."""
    return [
        Run(partial(_read_summary, run.read, columns, summarise, index << _RUN_BITS), run.handles, run.rows)
        for index, run in enumerate(runs)
    ]


def chosen(
    runs: Sequence[Run],
    numbers: Staged,
    places: Callable[[Callable[[list[str]], pa.Table]], np.ndarray] | None = None,
    *,
    rows: int,
    max_buffer: int,
) -> tuple[list[Run], Staged]:
    """Each run cut down to the rows whose summary is in `numbers`, and the pieces that record the choice.

    Where a summary row stands for several, `places(read)` gives each row's place in the summary, and
    a run's `rows` counts summary rows. `numbers` is released.
    """
    route = partial(_by_run, len(runs))
    back = shuffle(numbers.runs(rows), NUMBERS, route, len(runs), max_buffer=max_buffer, consume=[numbers])
    return [
        Run(partial(_read_chosen, run.read, run.rows, places), (handle, *run.handles), count)
        for run, handle, count in zip(runs, back.handles, back.rows, strict=True)
    ], back


def _read_summary(
    read: Callable[..., pa.Table],
    needs: list[str],
    summarise: Callable[[pa.Table], pa.Table],
    first: int,
    columns: list[str] | None,
    *pieces: Piece,
) -> pa.Table:
    table = summarise(read(needs, *pieces))
    table = table.append_column(NUMBER, pa.array(np.arange(first, first + len(table), dtype=np.int64)))
    return table.select(columns or table.column_names)


def _by_run(runs: int, table: pa.Table) -> tuple[pa.Table, list[int]]:
    numbers = np.sort(table[NUMBER.name].to_numpy())
    edges = np.searchsorted(numbers, np.arange(runs + 1, dtype=np.int64) << _RUN_BITS)
    return pa.table([numbers], schema=NUMBERS), edges.tolist()


def _read_chosen(
    read: Callable[..., pa.Table],
    rows: int,
    places: Callable[[Callable[[list[str]], pa.Table]], np.ndarray] | None,
    columns: list[str] | None,
    numbers: Piece,
    *pieces: Piece,
) -> pa.Table:
    wanted = np.zeros(rows, dtype=bool)
    wanted[unpack(numbers.blobs(), NUMBERS)[NUMBER.name].to_numpy() & ((1 << _RUN_BITS) - 1)] = True
    if places:
        wanted = wanted[places(lambda names: read(names, *pieces))]
    return read(columns, *pieces).filter(wanted)
