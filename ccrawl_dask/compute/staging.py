"""Run a graph once and keep its rows, so that later steps can read them as often as they need."""

from __future__ import annotations

import errno
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
import pyarrow as pa

from ccrawl_dask.compute.blobs import Blob, Packed, Rows, pack
from ccrawl_dask.compute.memory import give_back
from ccrawl_dask.compute.pieces import Piece, Shelf, Size, fingerprint
from ccrawl_dask.compute.scratch import clear_abandoned, scratch_root, writing_to
from ccrawl_dask.compute.tasks import abandon, current_client
from ccrawl_dask.errors import IncompleteError
from ccrawl_dask.schema import to_frame, to_table

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    from dask.delayed import Delayed

DEFAULT_MAX_BUFFER = 5_000_000
MEMORY_ALLOWANCE = 16 << 20  # compressed bytes of one step that may stay off the disk
SMALL = 256 << 10  # a result of this many compressed bytes is held by the caller, and outlives the cluster

Transform = Callable[[pa.Table], pa.Table]


@dataclass(frozen=True)
class Run:
    """Staged rows that one task can hold. In that task, `read(*pieces)` gives them."""

    read: Callable[..., Rows]
    handles: tuple[Any, ...]  # pieces, or futures of them
    rows: int

    def task(
        self, name: str, fn: Callable[..., Any], *args: Any, columns: list[str] | None = None
    ) -> Delayed:
        """`fn(table, *args)` as one task, so that unpacked rows never wait in memory between two."""
        return self.packed_task(name, partial(_with_table, columns, fn), *args)

    def packed_task(self, name: str, fn: Callable[..., Any], *args: Any) -> Delayed:
        """As `task`, but `fn` unpacks what it needs."""
        return task(name, partial(_with_rows, self.read, fn, len(args)), *args, *self.handles)


@dataclass(frozen=True)
class Staged:
    """A table in compressed pieces, on the workers or in scratch files. They are freed with the object."""

    schema: pa.Schema
    handles: tuple[Any, ...]
    sizes: tuple[Size, ...]
    shelf: Shelf

    @property
    def rows(self) -> list[int]:
        """The number of rows in each piece. There is at least one piece, and any may be empty."""
        return [size.rows for size in self.sizes]

    def each(
        self, name: str, fn: Callable[..., Any], *args: Any, columns: list[str] | None = None
    ) -> list[Delayed]:
        """`Run.task` for each piece. Computing one does not run the upstream graph."""
        return [run.task(name, fn, *args, columns=columns) for run in self._whole_pieces()]

    def pieces(self) -> list[Delayed]:
        """Each piece as a delayed Arrow table. Prefer `each`: these wait in memory for whatever reads them."""
        return self.each("read-staged", _same)

    def frame(
        self, convert: Callable[[pa.Table], pd.DataFrame] = to_frame, name: str = "staged"
    ) -> dd.DataFrame:
        """The rows as a Dask dataframe, one partition a piece."""
        return frame_of(self._whole_pieces(), self.schema, convert, name)

    def map(self, fn: Transform, schema: pa.Schema | None = None) -> Staged:
        """Run `fn` on each piece now, and stage what it gives, which has `schema` if that differs."""
        schema = schema or self.schema
        shelf = new_shelf(len(self.handles))
        store = partial(shelve, shelf, schema, fn)
        return keep(self.each("map-staged", store), schema, shelf)

    def runs(self, rows: int, *, in_order: bool = False) -> list[Run]:
        """Every row, in runs of at most `rows`: small pieces are joined and large ones split.

        Unless `in_order`, pieces are joined with others on the same worker.
        """
        numbers = [number for number, size in enumerate(self.sizes) if size.rows]
        if not in_order:
            numbers.sort(key=holders(self.handles).__getitem__)
        groups: list[list[tuple[int, int, int]]] = [[]]
        room = rows
        for number in numbers:
            total = self.sizes[number].rows
            cuts = -(-total // rows)
            for cut in range(cuts):
                start, stop = total * cut // cuts, total * (cut + 1) // cuts
                if stop - start > room:
                    groups.append([])
                    room = rows
                groups[-1].append((number, start, stop))
                room -= stop - start
        return [self._run(group) for group in groups]

    def release(self) -> None:
        """Free the pieces now. Nothing may be computed from them afterwards."""
        release(self.handles)
        self.shelf.clear()

    def _whole_pieces(self) -> list[Run]:
        return [self._run([(number, 0, size.rows)]) for number, size in enumerate(self.sizes)]

    def _run(self, slices: list[tuple[int, int, int]]) -> Run:
        return run_of(
            self.schema, [(self.handles[n], self.sizes[n], start, stop) for n, start, stop in slices]
        )


def stage(frame: dd.DataFrame, schema: pa.Schema, prepare: Transform | None = None) -> Staged:
    """Compute `frame` now, exactly once, and keep its rows with the columns of `schema`.

    `prepare` runs on each partition first, as a table of `schema`, and gives the same columns.
    Only the death of a worker makes any of the upstream graph run again.
    """
    return stage_with(frame, schema, partial(_prepared, schema, prepare or _same))


def stage_with(
    frame: dd.DataFrame,
    schema: pa.Schema,
    convert: Callable[..., pa.Table],
    *args: Any,
    max_buffer: int = DEFAULT_MAX_BUFFER,
    on_rows: Callable[[int], None] | None = None,
) -> Staged:
    """As `stage`, but `convert(partition, *args)` makes each table, and `on_rows` hears the count so far."""
    clear_abandoned()
    parts = frame.to_delayed()
    shelf = new_shelf(len(parts), max_buffer)
    store = partial(shelve, shelf, schema, convert)
    return keep([task("stage", store, part, *args) for part in parts], schema, shelf, on_rows)


def run_of(schema: pa.Schema, slices: Sequence[tuple[Any, Size, int, int]]) -> Run:
    """The run made of these slices, each a piece's handle and size, and the rows' start and stop in it."""
    layout = [(start, stop, size) for _, size, start, stop in slices]
    rows = sum(stop - start for start, stop, _ in layout)
    return Run(partial(_read, schema, layout), tuple(handle for handle, *_ in slices), rows)


def release(handles: Sequence[Any]) -> None:
    """Free these pieces now."""
    for handle in handles:
        if isinstance(handle, Piece):
            handle.discard()
        else:
            abandon(handle.client, [handle])


def frame_of(
    runs: Sequence[Run], schema: pa.Schema, convert: Callable[[pa.Table], pd.DataFrame], name: str
) -> dd.DataFrame:
    """A Dask dataframe with one partition a run. It keeps the runs' pieces alive."""
    import dask.dataframe as dd

    parts = [run.task("read-staged", convert) for run in runs]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(parts, meta=convert(schema.empty_table()), verify_meta=False, prefix=name)


def new_shelf(pieces: int, max_buffer: int = DEFAULT_MAX_BUFFER) -> Shelf:
    """A shelf on which this many pieces together keep within the budget."""
    return Shelf(max_buffer // pieces, MEMORY_ALLOWANCE // pieces, on_workers=current_client() is not None)


def shelve(shelf: Shelf, schema: pa.Schema, fn: Callable[..., pa.Table], *args: Any) -> Piece:
    """Put the table that `fn(*args)` gives on the shelf."""
    table = fn(*args)
    if table.schema != schema:
        table = table.select(schema.names).cast(schema)
    return shelf.put(pack(table), fingerprint(table))


def task(name: str, fn: Callable[..., Any], *args: Any) -> Delayed:
    """One call, shown under `name` on the dashboard."""
    return dask.delayed(fn, name=name, traverse=False)(*args, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def keep(
    tasks: Sequence[Delayed], schema: pa.Schema, shelf: Shelf, on_rows: Callable[[int], None] | None = None
) -> Staged:
    """Compute tasks that each give a `Piece`, and hold the pieces where they are made."""
    client = current_client()
    if client is None:
        try:
            pieces = dask.compute(*tasks, scheduler="threads")
        except BaseException:
            shelf.clear()
            raise
        if on_rows:
            on_rows(sum(piece.size.rows for piece in pieces))
        return Staged(schema, pieces, tuple(piece.size for piece in pieces), shelf)

    from distributed import as_completed

    futures = client.compute([*tasks, *(task("measure", _size, piece) for piece in tasks)])
    handles, measures = futures[: len(tasks)], futures[len(tasks) :]
    try:
        with _naming_a_full_disk(client):
            sizes, rows = {}, 0
            for batch in as_completed(measures, loop=client.loop).batches():
                for future, size in zip(batch, client.gather(batch), strict=True):
                    sizes[future.key] = size
                    rows += size.rows
                if on_rows:
                    on_rows(rows)
            if sum(size.stored for size in sizes.values()) <= SMALL:
                handles = [Piece(piece.blobs(), piece.size.fingerprint) for piece in client.gather(handles)]
    except BaseException:
        abandon(client, futures)
        raise
    return Staged(schema, tuple(handles), tuple(sizes[future.key] for future in measures), shelf)


def holders(handles: Sequence[Any]) -> list[str]:
    """The address of a worker that holds each piece, or "" if none does."""
    futures = [handle for handle in handles if not isinstance(handle, Piece)]
    known = futures[0].client.who_has(futures) if futures else {}
    return [min(known.get(getattr(handle, "key", None), ()), default="") for handle in handles]


def compute_all(tasks: Sequence[Delayed]) -> list[Any]:
    """The results of tasks that each give something small."""
    client = current_client()
    return client.gather(client.compute(tasks)) if client else list(dask.compute(*tasks, scheduler="threads"))


@contextmanager
def _naming_a_full_disk(client: Any) -> Iterator[None]:
    from distributed.shuffle._exceptions import P2POutOfDiskError

    workers = client.scheduler_info()["workers"].values()
    folder = min((worker["local_directory"] for worker in workers), default=scratch_root())
    with writing_to(f"{folder} or another worker's folder"):
        try:
            yield
        except P2POutOfDiskError as error:
            raise OSError(errno.ENOSPC, "the shuffle ran out of disk") from error


def _prepared(schema: pa.Schema, prepare: Transform, frame: pd.DataFrame) -> pa.Table:
    return prepare(to_table(frame, schema))


def _read(schema: pa.Schema, layout: list[tuple[int, int, Size]], *pieces: Piece) -> Packed:
    blobs: list[Blob] = []
    places, before = [], 0
    for piece, (start, stop, size) in zip(pieces, layout, strict=True):
        # Later steps refer to rows by their place, so a piece that was computed again must be the same.
        if (piece.size.rows, piece.size.fingerprint) != (size.rows, size.fingerprint):
            raise IncompleteError(
                "A worker was lost, and its share of the input gave other rows when it was read again. "
                "Run the same command again."
            )
        found, skipped = piece.around(start, stop)
        places.append(np.arange(stop - start) + before + skipped)
        before += sum(blob.rows for blob in found)
        blobs += found
    rows = Packed.of(blobs, schema)
    return rows if len(rows) == sum(map(len, places)) else rows.take(np.concatenate(places))


def _with_rows(read: Callable[..., Rows], fn: Callable[..., Any], count: int, *args: Any) -> Any:
    give_back()
    return fn(read(*args[count:]), *args[:count])


def _with_table(columns: list[str] | None, fn: Callable[..., Any], rows: Rows, *args: Any) -> Any:
    return fn(rows.select(columns or rows.schema.names), *args)


def _size(piece: Piece) -> Size:
    return piece.size


def _same(table: pa.Table) -> pa.Table:
    return table
