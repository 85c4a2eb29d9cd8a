"""Asking what earlier runs achieved, when this run alone cannot tell whether its job is wrong."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.reads import is_served
from ccrawl_dask.dataset.evidence import READING
from ccrawl_dask.dataset.folder import DATA, FRAGMENTS, Folder, part_name
from ccrawl_dask.dataset.plan import LOCATION_COLUMNS, read_plan
from ccrawl_dask.dataset.results import PartResult
from ccrawl_dask.dataset.saved import saved_in_fragments, saved_rows
from ccrawl_dask.dataset.work import Export
from ccrawl_dask.errors import DamagedError
from ccrawl_dask.reasons import DOCUMENT, NOT_READ
from ccrawl_dask.records.iterator import Chunk, StreamedFile, as_record, read_records
from ccrawl_dask.warc.plan import KEY, equals_previous, spread
from ccrawl_dask.warc.record import Record


def earlier_outcomes(
    folder: Folder, results: Mapping[int, PartResult], numbers: range
) -> dict[int, set[str]]:
    """For each of these parts of which something is saved, the kinds of outcome in it."""
    found = {
        number: {*result.skipped, *([DOCUMENT] if result.documents else [])}
        for number, result in results.items()
        if number in numbers
    }
    for number in filter(numbers.__contains__, folder.parts(FRAGMENTS)):
        reasons = pc.unique(saved_in_fragments(folder, number)["reason"]).to_pylist()
        found.setdefault(number, set()).update(reason or DOCUMENT for reason in reasons)
    return found


def can_read_again(
    export: Export, files: Mapping[int, StreamedFile], earlier: Mapping[int, set[str]]
) -> bool:
    """Whether this run's archive still gives any of a few records, or files, that earlier runs read."""
    numbers = spread([number for number in sorted(earlier) if READING.worked(earlier[number])])
    if files:
        return any(is_served(export.archive, files[number].name) for number in numbers)
    # A whole record, because another archive may have other bytes under the same name.
    return any(
        isinstance(record, Record)
        for location in spread([one for number in numbers for one in _read_before(export.folder, number)])
        for _, record in read_records(export.archive, Chunk(location, None), as_record)
    )


def _read_before(folder: Folder, number: int) -> list[pa.Table]:
    """A few locations of a part that were read, each from another file."""
    # Nothing rebuilds the plan of a finished part. Its documents name their locations too, but less any password.
    for tables in (_read_in_plan(folder, number), _documents(folder, number)):
        with contextlib.suppress(DamagedError):
            firsts = (rows.filter(~equals_previous(rows, ["filename"])) for rows in tables)
            return [rows.take([place]) for rows in firsts for place in spread(list(range(len(rows))))]
    return []


def _read_in_plan(folder: Folder, number: int) -> Iterator[pa.Table]:
    saved = saved_rows(folder, number)
    ranks = saved["rank"].filter(pc.invert(pc.is_in(saved["reason"], pa.array(NOT_READ)))).combine_chunks()
    for rows in read_plan(folder, number):
        yield rows.filter(pc.is_in(rows["rank"], ranks))


def _documents(folder: Folder, number: int) -> Iterator[pa.Table]:
    for rows in folder.read_batches(part_name(DATA, number), [*LOCATION_COLUMNS, "url"]):
        yield rows.rename_columns(dict(zip(LOCATION_COLUMNS, KEY, strict=True)))
