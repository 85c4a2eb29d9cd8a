"""Choose among wide rows by shuffling only a narrow summary of them.

Each summary row carries a number. The numbers that survive go back to the run they came from, which then
reads as its chosen rows alone. The wide rows never move.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from ccrawl_dask.compute.blobs import Rows, unpack
from ccrawl_dask.compute.pieces import Piece
from ccrawl_dask.compute.shuffle import shuffle
from ccrawl_dask.compute.staging import Run, Staged, holders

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
    places: Callable[[Rows], np.ndarray] | None = None,
    *,
    rows: int,
    max_buffer: int,
) -> tuple[list[Run], Staged]:
    """Each run cut down to the rows whose summary is in `numbers`, and the pieces that record the choice.

    Where a summary row stands for several, `places(rows)` gives each row's place in the summary, and
    a run's `rows` counts summary rows. `numbers` is released.
    """
    route = partial(_by_run, len(runs))
    back = shuffle(
        numbers.runs(rows), NUMBERS, route, len(runs), max_buffer=max_buffer, on_sent=numbers.release
    )
    back = _beside(back, runs)
    return [
        Run(partial(_read_chosen, run.read, places), (handle, *run.handles), count)
        for run, handle, count in zip(runs, back.handles, back.rows, strict=True)
    ], back


def _beside(staged: Staged, runs: Sequence[Run]) -> Staged:
    """Each piece on the worker that holds its run, or Dask would often bring the far larger run to it."""
    if isinstance(staged.handles[0], Piece):
        return staged
    client = staged.handles[0].client
    workers = holders([run.handles[0] for run in runs])
    moved = [
        client.submit(
            place_choice, handle, workers=worker or None, allow_other_workers=bool(worker), pure=False
        )
        for handle, worker in zip(staged.handles, workers, strict=True)
    ]
    return replace(staged, handles=tuple(moved))


def place_choice(piece: Piece) -> Piece:
    """A task that does nothing but run where its piece should be."""
    return piece


def _read_summary(
    read: Callable[..., Rows],
    needs: list[str],
    summarise: Callable[[pa.Table], pa.Table],
    first: int,
    *pieces: Piece,
) -> pa.Table:
    table = summarise(read(*pieces).select(needs))
    return table.append_column(NUMBER, pa.array(np.arange(first, first + len(table), dtype=np.int64)))


def _by_run(runs: int, rows: Rows) -> tuple[pa.Table, list[int]]:
    numbers = np.sort(rows.column(NUMBER.name).to_numpy())
    edges = np.searchsorted(numbers, np.arange(runs + 1, dtype=np.int64) << _RUN_BITS)
    return pa.table([numbers], schema=NUMBERS), edges.tolist()


def _read_chosen(
    read: Callable[..., Rows],
    places: Callable[[Rows], np.ndarray] | None,
    numbers: Piece,
    *pieces: Piece,
) -> Rows:
    rows = read(*pieces)
    wanted = np.zeros(len(rows), dtype=bool)
    wanted[unpack(numbers.blobs(), NUMBERS)[NUMBER.name].to_numpy() & ((1 << _RUN_BITS) - 1)] = True
    return rows.take(np.flatnonzero(wanted[places(rows)] if places else wanted))
