"""What `append` leaves out of a new source, because the dataset has dealt with it already."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from ccrawl_dask.archive.config import citable
from ccrawl_dask.compute.engine import DEFAULT_MAX_BUFFER, StoredTable, anti_join, store, task
from ccrawl_dask.compute.tasks import computed
from ccrawl_dask.dataset.folder import DATA, SKIPPED, Folder, part_name
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.reasons import DUPLICATE, REPEATED
from ccrawl_dask.records.iterator import StreamedFile
from ccrawl_dask.runner.shared_files import SharedFile
from ccrawl_dask.runner.steps import Stage
from ccrawl_dask.schema import TEXT, text_hashes, to_frame, with_columns
from ccrawl_dask.sources.parts import HELD
from ccrawl_dask.sources.plan import LOCATION_COLUMNS, cited, location_keys, read_plan

# Together these identify a capture, whatever the name of the file that it was read from.
_CAPTURE = ["url", "warc_record_id", "fetch_time", "content_digest"]
_KEY = pa.field("location", TEXT)
_TASK_ROWS = 100_000


def new_locations(
    folder: Folder, given: StoredTable, written: range, planned: Iterable[int] = ()
) -> StoredTable:
    """The locations that are neither in the `written` parts, nor in the plans of the `planned` ones."""
    tasks = [task("read-locations", partial(_written_keys, folder, name)) for name in _files(folder, written)]
    tasks += [task("read-plan", partial(_planned_keys, folder, number)) for number in planned]
    known = store(tasks, pa.schema([_KEY]))
    keyed = store(_ranges(given, _with_key), given.schema.append(_KEY))
    convert = partial(to_frame, nullable=True)
    try:
        left = anti_join(keyed, known, _KEY.name, convert=convert, name="new", max_buffer=DEFAULT_MAX_BUFFER)
        return store(left, given.schema)
    finally:
        known.release()
        keyed.release()


def with_held_payloads(folder: Folder, given: StoredTable, written: range) -> StoredTable:
    """Add a `HELD` row for the digest of each document in these parts, so that new copies are found."""
    numbers = [number for number in folder.parts(DATA) if number in written]
    held = [task("read-digests", partial(_held_rows, folder, number, given.schema)) for number in numbers]
    return store([*held, *_ranges(given, pa.table)], given.schema)


@dataclass
class DropHeld(Stage):
    """Drops the captures that are documents of earlier parts, and with `by_digest` the other copies of those."""

    hashes: SharedFile
    by_digest: bool

    @classmethod
    def of(cls, folder: Folder, written: range, by_digest: bool) -> DropHeld:
        names = [name for number, name in folder.part_files(DATA).items() if number in written]
        found = computed(
            task("read-captures", partial(_held_hashes, folder, name, by_digest)) for name in names
        )
        hashes = np.concatenate([np.zeros(1, np.uint64), *found])
        hashes.sort()
        return cls(SharedFile.holding(hashes), by_digest)

    @property
    def shared_files(self) -> list[SharedFile]:
        return [self.hashes]

    def setup(self) -> None:
        self._held: np.ndarray = self.hashes.value()

    def run(self, batch: pa.Table) -> pa.Table:
        hashes, is_digest = _capture_hashes(batch, self.by_digest)
        is_held = self._held.take(self._held.searchsorted(hashes), mode="clip") == hashes
        reasons = pc.if_else(is_digest, DUPLICATE, REPEATED)
        details = pc.if_else(is_digest, batch["content_digest"], "the dataset has this record already")
        return with_columns(
            batch, reason=pc.if_else(is_held, reasons, None), detail=pc.if_else(is_held, details, None)
        )


def _capture_hashes(rows: pa.Table, by_digest: bool) -> tuple[np.ndarray, pa.ChunkedArray]:
    texts = [
        rows[name].cast(pa.int64() if name == "fetch_time" else pa.string()).cast(pa.string())
        for name in _CAPTURE
    ]
    is_digest = pc.and_(pc.not_equal(rows["content_digest"], ""), by_digest)
    captures = pc.binary_join_element_wise(*texts, " ", null_handling="replace")
    return text_hashes(pc.if_else(is_digest, rows["content_digest"], captures)), is_digest


def _held_hashes(folder: Folder, name: str, by_digest: bool) -> np.ndarray:
    return np.concatenate(
        [_capture_hashes(rows, by_digest)[0] for rows in folder.read_batches(name, _CAPTURE)]
    )


def streamed_file(folder: Folder, number: int) -> str:
    """The name of the file that a part was streamed from, as its rows give it."""
    name = next(filter(folder.exists, (part_name(kind, number) for kind in (DATA, SKIPPED))))
    return str(next(folder.read_batches(name, ["warc_filename"])).column(0)[0].as_py())


def with_known_offsets(
    folder: Folder, files: Sequence[StreamedFile], earlier: Sequence[Manifest]
) -> list[StreamedFile]:
    """These files, each with the offsets that earlier batches have fetched from it by location."""
    names = pa.array([citable(file.name) for file in files], pa.string())
    tasks = (
        task("read-locations", partial(_offsets, folder, name, names))
        for batch in earlier
        if not batch.whole_files
        for name in _files(folder, batch.numbers)
    )
    known: dict[str, list[np.ndarray]] = {}
    for found in computed(tasks):
        for name, offsets in found.items():
            known.setdefault(name, []).append(offsets)
    return [
        dataclasses.replace(file, known=np.concatenate(arrays))
        if (arrays := known.get(citable(file.name)))
        else file
        for file in files
    ]


def _files(folder: Folder, numbers: range) -> list[str]:
    return [
        part_name(kind, number)
        for kind in (DATA, SKIPPED)
        for number in folder.parts(kind)
        if number in numbers
    ]


def _ranges(stored: StoredTable, change: Callable[[pa.Table], pa.Table]) -> list[Delayed]:
    return [stored.rows_task("read-new", change, *edges) for edges in stored.ranges(_TASK_ROWS)]


def _keys(locations: pa.Table) -> pa.Table:
    return pa.table([location_keys(locations)], schema=pa.schema([_KEY]))


def _with_key(rows: pa.Table) -> pa.Table:
    return rows.append_column(_KEY, location_keys(pa.table(cited(rows))))


def _written_keys(folder: Folder, name: str) -> pa.Table:
    # One location may be repeated millions of times.
    tables = (_keys(rows).drop_null() for rows in folder.read_batches(name, LOCATION_COLUMNS))
    return pa.concat_tables(table.group_by(_KEY.name, use_threads=False).aggregate([]) for table in tables)


def _planned_keys(folder: Folder, number: int) -> pa.Table:
    return pa.concat_tables(_keys(pa.table(cited(rows))) for rows in read_plan(folder, number))


def _held_rows(folder: Folder, number: int, schema: pa.Schema) -> pa.Table:
    tables = folder.read_batches(part_name(DATA, number), ["content_digest"])
    digests = pa.concat_tables(tables).column(0).cast(TEXT)
    digests = digests.filter(pc.not_equal(digests, ""))
    places, zeros = np.arange(len(digests)) + (number << 32), np.zeros(len(digests), np.int64)
    names = pa.repeat(pa.scalar(HELD, TEXT), len(digests))
    rows = pa.table({"filename": names, "offset": places, "length": zeros, "digest": digests, "times": zeros})
    return pa.concat_tables([schema.empty_table(), rows], promote_options="default")


def _offsets(folder: Folder, name: str, files: pa.Array) -> dict[str, np.ndarray]:
    tables = folder.read_batches(name, LOCATION_COLUMNS[:2])
    rows = pa.concat_tables(table.filter(pc.is_in(table["warc_filename"], files)) for table in tables)
    groups = rows.group_by("warc_filename", use_threads=False).aggregate([("warc_record_offset", "distinct")])
    return {file.as_py(): offsets.values.to_numpy() for file, offsets in zip(*groups.columns, strict=True)}
