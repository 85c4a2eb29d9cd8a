"""Send staged rows to numbered targets, through the disk.

Rows travel as compressed blobs, one for each run and target, so the shuffle costs nothing a row.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
import pyarrow as pa

from ccrawl_dask.compute.blobs import Blob, Rows, pack_slices, unpack
from ccrawl_dask.compute.memory import give_back
from ccrawl_dask.compute.pieces import Piece, Shelf
from ccrawl_dask.compute.staging import (
    Run,
    Staged,
    Transform,
    compute_all,
    holders,
    keep,
    new_shelf,
    release,
    run_of,
    shelve,
    task,
)
from ccrawl_dask.compute.tasks import current_client
from ccrawl_dask.schema import empty_frame, to_frame

if TYPE_CHECKING:
    import pandas as pd
    from dask.delayed import Delayed

# Gives the rows in target order, and where each target's rows begin, with the end last.
Route = Callable[[Rows], tuple[Rows, Sequence[int]]]

_MAX_WAVES = 4  # each ends with workers waiting for the slowest
_GOLDEN = (5**0.5 - 1) / 2

_PARCELS = pa.schema(
    [("target", pa.int64()), ("data", pa.large_binary()), ("rows", pa.int64()), ("nbytes", pa.int64())]
)


def shuffle(
    runs: Sequence[Run],
    schema: pa.Schema,
    route: Route,
    targets: int,
    *,
    finish: Transform | None = None,
    result: pa.Schema | None = None,
    max_buffer: int,
    on_sent: Callable[[], None] = lambda: None,
) -> Staged:
    """One piece for each target, of the rows that `route` sends there, in no promised order.

    `finish` runs on each piece and gives the schema `result`. `on_sent` is called
    once every row has been sent: releasing the input then keeps it from sharing the disk with the output.
    """
    result = result or schema
    shelf = new_shelf(targets, max_buffer)
    receive = partial(_receive, shelf, schema, finish, result)

    if current_client():
        sent_once = cache(on_sent)  # no piece arrives before every row has been sent
        return keep(_between_workers(runs, route, targets, receive), result, shelf, lambda _rows: sent_once())

    # Dask's shuffle for one machine holds 2 GB in memory before it writes, and leaves its folder behind.
    outbox = new_shelf(len(runs), max_buffer)
    try:
        sent = compute_all([run.packed_task("cut", partial(_cut_to_shelf, route, outbox)) for run in runs])
        on_sent()
        collect = partial(_collect, receive, sent)
        return keep([task("merge", collect, target) for target in range(targets)], result, shelf)
    finally:
        outbox.clear()


def shuffle_in_waves(
    runs: Sequence[Run], schema: pa.Schema, route: Route, targets: int, *, max_buffer: int
) -> list[Run]:
    """As `shuffle`, but it uses up the runs' pieces, and gives one run for each target.

    A shuffle keeps its files until its whole output is made, so it needs twice the disk that its rows do.
    Shuffling a share of the runs at a time needs only that share twice.
    """
    waves = _waves(runs, min(_MAX_WAVES, max(1, len(runs).bit_length() // 2)))
    last_use = {id(handle): n for n, wave in enumerate(waves) for run in wave for handle in run.handles}
    outputs = []
    with ExitStack() as on_error:
        for number, wave in enumerate(waves):
            spent = [handle for run in wave for handle in run.handles if last_use[id(handle)] == number]
            budget = max_buffer // len(waves)
            outputs.append(
                shuffle(wave, schema, route, targets, max_buffer=budget, on_sent=partial(release, spent))
            )
            on_error.callback(outputs[-1].release)
        on_error.pop_all()
    return [
        run_of(schema, [(output.handles[n], output.sizes[n], 0, output.sizes[n].rows) for output in outputs])
        for n in range(targets)
    ]


def _waves(runs: Sequence[Run], count: int) -> list[list[Run]]:
    """Each wave takes a stretch of every worker's runs, so that all stay busy."""
    by_worker = defaultdict(list)
    for run, worker in zip(runs, holders([run.handles[-1] for run in runs]), strict=True):
        by_worker[worker].append(run)
    waves: list[list[Run]] = [[] for _ in range(count)]
    for held in by_worker.values():
        for place, run in enumerate(held):
            waves[place * count // len(held)].append(run)
    return [wave for wave in waves if wave]


def _between_workers(
    runs: Sequence[Run], route: Route, targets: int, receive: Callable[[list[Blob]], Piece]
) -> list[Delayed]:
    import dask.dataframe as dd

    cuts = [run.packed_task("cut", partial(_cut_to_parcels, route, targets)) for run in runs]
    parcels = dd.from_delayed(cuts, meta=empty_frame(_PARCELS), verify_meta=False, prefix="parcels")
    # Always P2P: the "disk" method loses rows when workers share no folder.
    with dask.config.set({"dataframe.shuffle.method": "p2p"}):
        arrived = parcels.set_index("target", divisions=list(range(targets + 1)), shuffle_method="p2p")
        parts = arrived.to_delayed()
    return [task("merge", partial(_open_parcels, receive), parts[n]) for n in _partitions(targets)]


def _partitions(targets: int) -> np.ndarray:
    """Dask's partition for each target, with neighbours far apart.

    Dask gives a worker one stretch of the partitions. Whoever reads targets in order would otherwise keep one
    worker busy, and full of results, while the others idle.
    """
    return (np.arange(targets) * _GOLDEN % 1).argsort().argsort()


def _cut(route: Route, rows: Rows) -> tuple[list[int], list[Blob]]:
    cuts = pack_slices(*route(rows))
    return [target for target, _ in cuts], [blob for _, blob in cuts]


def _cut_to_parcels(route: Route, count: int, rows: Rows) -> pd.DataFrame:
    targets, blobs = _cut(route, rows)
    columns: list[Any] = [[getattr(blob, name) for blob in blobs] for name in Blob._fields]
    return to_frame(pa.table([_partitions(count)[targets], *columns], schema=_PARCELS))


def _open_parcels(receive: Callable[[list[Blob]], Piece], parcels: pd.DataFrame) -> Piece:
    return receive(
        [Blob(*row) for row in zip(*(parcels[name].tolist() for name in Blob._fields), strict=True)]
    )


def _cut_to_shelf(route: Route, shelf: Shelf, rows: Rows) -> tuple[list[int], Piece]:
    targets, blobs = _cut(route, rows)
    return targets, shelf.put(blobs)


def _collect(
    receive: Callable[[list[Blob]], Piece], sent: list[tuple[list[int], Piece]], target: int
) -> Piece:
    blobs = []
    for targets, piece in sent:
        blobs += piece.blobs(bisect_left(targets, target), bisect_right(targets, target))
    return receive(blobs)


def _receive(
    shelf: Shelf, schema: pa.Schema, finish: Transform | None, result: pa.Schema, blobs: list[Blob]
) -> Piece:
    give_back()
    return shelf.put(blobs) if finish is None else shelve(shelf, result, finish, unpack(blobs, schema))
