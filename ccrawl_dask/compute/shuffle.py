"""Send staged rows to numbered targets, through the disk.

Rows travel as compressed blobs, one for each run and target, so the shuffle costs nothing a row.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import dask
import pyarrow as pa

from ccrawl_dask.compute.blobs import Blob, Rows, pack_slices, unpack
from ccrawl_dask.compute.pieces import Piece, Shelf
from ccrawl_dask.compute.staging import Run, Staged, Transform, compute_all, keep, new_shelf, shelve, task
from ccrawl_dask.compute.tasks import current_client
from ccrawl_dask.schema import empty_frame, to_frame

if TYPE_CHECKING:
    import pandas as pd
    from dask.delayed import Delayed

# Gives the rows in target order, and where each target's rows begin, with the end last.
Route = Callable[[Rows], tuple[Rows, Sequence[int]]]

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
    consume: Sequence[Staged] = (),
) -> Staged:
    """One piece for each target, of the rows that `route` sends there, in no promised order.

    `finish` runs on each piece and gives the schema `result`. The inputs in `consume` are released as soon
    as every row has been sent, so that input, shuffle and output are never all on the disk together.
    """
    result = result or schema
    shelf = new_shelf(targets, max_buffer)
    receive = partial(_receive, shelf, schema, finish, result)

    def release(_rows: int = 0) -> None:
        while unreleased:
            unreleased.pop().release()

    unreleased = list(consume)
    if current_client():
        return keep(_between_workers(runs, route, targets, receive), result, shelf, release)

    # Dask's shuffle for one machine holds 2 GB in memory before it writes, and leaves its folder behind.
    outbox = new_shelf(len(runs), max_buffer)
    try:
        sent = compute_all([run.packed_task("cut", partial(_cut_to_shelf, route, outbox)) for run in runs])
        release()
        collect = partial(_collect, receive, sent)
        return keep([task("merge", collect, target) for target in range(targets)], result, shelf)
    finally:
        outbox.clear()


def _between_workers(
    runs: Sequence[Run], route: Route, targets: int, receive: Callable[[list[Blob]], Piece]
) -> list[Delayed]:
    import dask.dataframe as dd

    cuts = [run.packed_task("cut", partial(_cut_to_parcels, route)) for run in runs]
    parcels = dd.from_delayed(cuts, meta=empty_frame(_PARCELS), verify_meta=False, prefix="parcels")
    # Always P2P: the "disk" method loses rows when workers share no folder.
    with dask.config.set({"dataframe.shuffle.method": "p2p"}):
        arrived = parcels.set_index("target", divisions=list(range(targets + 1)), shuffle_method="p2p")
        parts = arrived.to_delayed()
    return [task("merge", partial(_open_parcels, receive), part) for part in parts]


def _cut(route: Route, rows: Rows) -> tuple[list[int], list[Blob]]:
    cuts = pack_slices(*route(rows))
    return [target for target, _ in cuts], [blob for _, blob in cuts]


def _cut_to_parcels(route: Route, rows: Rows) -> pd.DataFrame:
    targets, blobs = _cut(route, rows)
    columns: list[Any] = [[getattr(blob, name) for blob in blobs] for name in Blob._fields]
    return to_frame(pa.table([targets, *columns], schema=_PARCELS))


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
    return shelf.put(blobs) if finish is None else shelve(shelf, result, finish, unpack(blobs, schema))
