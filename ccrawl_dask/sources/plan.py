"""The plan, in `.state/plan/`: each part's locations, sorted, as they were when the job first ran."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import citable
from ccrawl_dask.dataset.folder import PLAN, Folder, part_name
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.runner.passes import with_ranks
from ccrawl_dask.schema import TEXT
from ccrawl_dask.warc.plan import KEY

# The columns in which a dataset names a location.
LOCATION_COLUMNS = ["warc_filename", "warc_record_offset", "warc_record_length"]
# How a file's name starts if it is not relative to the archive's root.
URL_START = r"^[A-Za-z][A-Za-z0-9+.-]*://"


def write_plan(folder: Folder, number: int, part: pa.Table) -> None:
    folder.write_table(part_name(PLAN, number), part)


def read_plan(folder: Folder, number: int, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """A part's locations in tables of bounded size, each with its `rank`: its place in the part."""
    return with_ranks(folder.read_batches(part_name(PLAN, number), columns))


def occurrences(rows: pa.Table) -> np.ndarray:
    """How often each row of a plan is in the input. Equal rows may be stored once, with a count in `times`."""
    return rows["times"].to_numpy() if "times" in rows.column_names else np.ones(len(rows), np.int64)


def cited(rows: pa.Table) -> dict[str, pa.Array]:
    """The locations of a plan as a dataset's three columns give them: without passwords and signatures."""
    files = rows["filename"].combine_chunks().dictionary_encode()
    names = pa.array(map(citable, files.dictionary.to_pylist()), pa.string()).take(files.indices)
    return dict(zip(LOCATION_COLUMNS, (names, rows["offset"], rows["length"]), strict=True))


def location_keys(rows: pa.Table) -> pa.ChunkedArray:
    """One text for the `LOCATION_COLUMNS` of each row."""
    texts = [rows[name].cast(TEXT) for name in LOCATION_COLUMNS]
    return pc.binary_join_element_wise(*texts, pa.scalar(" ", TEXT))


def needing_a_request(rows: pa.Table) -> pa.Table:
    """Without the repeated locations, and without the copies of an earlier payload."""
    return rows.filter(pc.invert(pc.or_(rows["repeat"], rows["copy"])))


def to_price(rows: pa.Table) -> pa.Table:
    """Only what an estimate needs of a plan's rows, which for a large part is far less memory."""
    return needing_a_request(rows.select([*KEY, "repeat", "copy"]))


def unreadable_plans(folder: Folder, manifest: Manifest, numbers: Sequence[int]) -> list[int]:
    """Those of these parts whose plan is missing or cut short."""
    if manifest.whole_files:
        return []
    sizes = folder.parts(PLAN)
    return [
        number
        for number in numbers
        if not sizes.get(number) or (folder.is_local and folder.row_count(part_name(PLAN, number)) is None)
    ]
