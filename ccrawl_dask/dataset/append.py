"""What `append` leaves out of a new source, because the dataset has dealt with it already."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from ccrawl_dask.archive.config import citable
from ccrawl_dask.compute.engine import DEFAULT_MAX_BUFFER, StoredTable, anti_join, store, task
from ccrawl_dask.compute.tasks import computed
from ccrawl_dask.dataset.folder import DATA, SKIPPED, Folder, part_name
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.parts import HELD
from ccrawl_dask.dataset.plan import LOCATION_COLUMNS, cited, read_plan
from ccrawl_dask.dataset.sources import WholeFiles
from ccrawl_dask.errors import UsageError
from ccrawl_dask.schema import TEXT, to_frame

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


def new_files(folder: Folder, given: WholeFiles, earlier: Sequence[Manifest]) -> WholeFiles:
    """The files that no earlier batch has streamed, each with the offsets that were fetched by location."""
    whole = [batch for batch in earlier if batch.whole_files]
    sizes = dict(part for batch in whole for part in zip_longest(batch.numbers, batch.file_sizes))
    streamed = dict(zip(folder.each(partial(_file_of, folder), sizes), sizes.values(), strict=True))
    for name, size in given.sizes.items():
        if (before := streamed.get(citable(name))) not in (None, size):
            raise UsageError(
                f"{name} has {size:,} bytes, and had {before:,} when {folder.name} read it. Rows name their "
                "file, so give the new file another name and append that"
            )
    files = [file for file in given.files if citable(file.name) not in streamed]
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
    files = [
        dataclasses.replace(file, known=np.concatenate(arrays))
        if (arrays := known.get(citable(file.name)))
        else file
        for file in files
    ]
    return dataclasses.replace(given, files=files)


def _files(folder: Folder, numbers: range) -> list[str]:
    return [
        part_name(kind, number)
        for kind in (DATA, SKIPPED)
        for number in folder.parts(kind)
        if number in numbers
    ]


def _ranges(stored: StoredTable, change: Callable[[pa.Table], pa.Table]) -> list[Delayed]:
    starts = range(0, stored.num_rows, _TASK_ROWS)
    return [stored.range_task("read-new", partial(_changed, change), n, n + _TASK_ROWS) for n in starts]


def _changed(change: Callable[[pa.Table], pa.Table], read: Callable[[], Iterable[pa.Table]]) -> pa.Table:
    return change(pa.concat_tables(read()))


def _keys(locations: pa.Table) -> pa.Table:
    texts = [locations[name].cast(TEXT) for name in LOCATION_COLUMNS]
    return pa.table([pc.binary_join_element_wise(*texts, pa.scalar(" ", TEXT))], schema=pa.schema([_KEY]))


def _with_key(rows: pa.Table) -> pa.Table:
    return rows.append_column(_KEY, _keys(pa.table(cited(rows))).column(0))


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


def _file_of(folder: Folder, number: int) -> str:
    """The file that a part was streamed from."""
    name = next(filter(folder.exists, (part_name(kind, number) for kind in (DATA, SKIPPED))))
    return str(next(folder.read_batches(name, ["warc_filename"])).column(0)[0].as_py())


def _offsets(folder: Folder, name: str, files: pa.Array) -> dict[str, np.ndarray]:
    tables = folder.read_batches(name, LOCATION_COLUMNS[:2])
    rows = pa.concat_tables(table.filter(pc.is_in(table["warc_filename"], files)) for table in tables)
    groups = rows.group_by("warc_filename", use_threads=False).aggregate([("warc_record_offset", "distinct")])
    return {file.as_py(): offsets.values.to_numpy() for file, offsets in zip(*groups.columns, strict=True)}
