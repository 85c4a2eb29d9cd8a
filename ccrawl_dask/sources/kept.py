"""Kept records: for each part a WARC file in `records/`, and an index that says where each record came from.

The index has a row for every location of the part, those without a record too. With it, another export gives
the same rows as one that reads the archive.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from isal import igzip

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.compute.tasks import stop_if_cancelled
from ccrawl_dask.dataset.folder import RECORDS, Folder, part_name, warc_name
from ccrawl_dask.dataset.results import INDEX_SIZE, WARC_SIZE
from ccrawl_dask.errors import DamagedError, UnreadableError
from ccrawl_dask.reasons import DUPLICATE, REPEATED, UNAVAILABLE
from ccrawl_dask.records.iterator import Location, StreamedFile
from ccrawl_dask.runner.fragments import SavedPart
from ccrawl_dask.runner.steps import RANK, RECORD, RECORD_SIZE
from ccrawl_dask.schema import SKIPPED, TEXT
from ccrawl_dask.sources.carried import carried_fields
from ccrawl_dask.sources.plan import LOCATION_COLUMNS, cited, occurrences, read_plan
from ccrawl_dask.warc.payload import GZIP_MAGIC, InflateError
from ccrawl_dask.warc.plan import KEY, LOCATIONS
from ccrawl_dask.warc.record import arc_header, as_gzip_member, with_arc_header
from ccrawl_dask.warc.spans import Fetched

INDEX_FORMAT = 1
# Where a location's record is in `records/`. If there is none, the reason and the detail say why.
KEPT = pa.schema(
    [
        *((name, pa.int64()) for name in ("kept_part", "kept_offset", "kept_length")),
        *((name, TEXT) for name in ("arc_header", "kept_reason", "kept_detail")),
    ]
)
_FROM_FRAGMENTS = pa.schema([RECORD, RECORD_SIZE, RANK, *SKIPPED])


def index_name(number: int) -> str:
    return part_name(RECORDS, number)


def index_schema(carried: Iterable[pa.Field] = ()) -> pa.Schema:
    return pa.schema([*LOCATIONS, *carried, ("times", pa.int64()), *KEPT])


def write_records(folder: Folder, number: int, saved: SavedPart, unneeded: pa.Array | None) -> dict[str, int]:
    """Write a part's two files from the rows in its fragments, and give their sizes.

    `unneeded` are the ranks of the copies of a payload, which were not fetched. A whole file has no plan, and None.
    """
    whole_file = unneeded is None
    index = (
        saved.index if whole_file else saved.index.filter(pc.invert(pc.is_in(saved.index["rank"], unneeded)))
    )
    with folder.writing(warc_name(number)) as warc:
        placed = pa.concat_tables(
            _appended(warc, number, rows, whole_file)
            for rows in itertools.chain(
                [_FROM_FRAGMENTS.empty_table()], saved.batches(index, _FROM_FRAGMENTS)
            )
        )
        warc_bytes = warc.tell()
    if not warc_bytes:
        folder.remove(warc_name(number))
    if whole_file:
        tables = iter([placed.drop_columns("rank")])
    else:
        tables = (_indexed(plan, placed, unneeded) for plan in read_plan(folder, number))
    first = next(tables)
    facts = {"format": INDEX_FORMAT, "whole_file": int(whole_file), "warc_bytes": warc_bytes}
    schema = first.schema.with_metadata({name: str(value) for name, value in facts.items()})
    with folder.writing(index_name(number)) as file:
        with pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer:
            for table in itertools.chain([first], tables):
                writer.write_table(table)
        return {WARC_SIZE: warc_bytes, INDEX_SIZE: file.tell()}


def _appended(warc: IO[bytes], number: int, rows: pa.Table, whole_file: bool) -> pa.Table:
    """Add these rows' records to the WARC file. For a whole file, which has no plan, the result is its index."""
    stop_if_cancelled()
    places = []
    for row in rows.to_pylist():
        place = {"rank": row["rank"], "kept_reason": row["reason"]}
        place |= {name: row[column] for name, column in zip(KEY, LOCATION_COLUMNS, strict=True)}
        if whole_file:
            place |= {"url": row["url"], "times": 1}
        try:
            member = as_gzip_member(row["record"] or b"")
        except UnreadableError:
            # Nothing arrived, or nothing that a WARC file can hold.
            place["kept_detail"] = row["detail"]
        else:
            place |= {"kept_part": number, "kept_offset": warc.tell(), "kept_length": len(member)}
            place["arc_header"] = arc_header(row["record"])
            warc.write(member)
        places.append(place)
    schema = index_schema() if whole_file else pa.schema([*map(LOCATIONS.field, KEY), *KEPT])
    return pa.Table.from_pylist(places, schema.append(RANK))


def _indexed(plan: pa.Table, placed: pa.Table, unneeded: pa.Array) -> pa.Table:
    found = placed.take(pc.index_in(plan["rank"], placed["rank"].combine_chunks()))
    is_copy = pc.is_in(plan["rank"], unneeded)
    cases = pc.make_struct(plan["repeat"], is_copy, pc.is_null(found["rank"]), field_names=list("abc"))
    reasons = (pa.scalar(reason, TEXT) for reason in (REPEATED, DUPLICATE, UNAVAILABLE))
    columns = {name: table[name] for table in (plan, found) for name in table.column_names} | {
        # A record that was reused from another dataset is at another location than the plan has.
        **{
            name: pc.coalesce(found[name], planned.cast(found[name].type))
            for name, planned in zip(KEY, cited(plan).values(), strict=True)
        },
        "times": occurrences(plan),
        "kept_reason": pc.case_when(cases, *reasons, found["kept_reason"]),
        "kept_detail": pc.if_else(is_copy, plan["digest"], found["kept_detail"]),
        # A copy has no record, so another export must not choose it as the one to keep.
        "digest": pc.if_else(is_copy, pa.scalar(None, TEXT), plan["digest"]),
    }
    schema = index_schema(carried_fields(plan.schema))
    return pa.table({name: columns[name] for name in schema.names}).cast(schema)


def with_kept_places(
    folder: Folder, number: int, rows: pa.Table, redo: Collection[str]
) -> tuple[pa.Table, pa.Table]:
    """Divide locations of a part that is made again: those whose kept record is intact, and the others."""
    intact: list[Location] = []
    with contextlib.suppress(DamagedError), _reader(folder) as read:
        wanted = pa.table({**cited(rows), "row": np.arange(len(rows))}).rename_columns([*KEY, "row"])
        wanted = wanted.set_column(0, "filename", wanted["filename"].cast(TEXT))
        for index in folder.read_batches(index_name(number), [*KEY, *KEPT.names]):
            found = index.filter(pc.is_valid(index["kept_offset"])).join(wanted, KEY, join_type="inner")
            for place in found.select([*KEPT.names, "row"]).sort_by("kept_offset").to_pylist():
                with contextlib.suppress(DamagedError):
                    if place["kept_reason"] not in redo and read(place):
                        intact.append(place)
    places = pa.Table.from_pylist(intact, KEPT.append(pa.field("row", pa.int64())))
    # Two signed URLs of one file are spelled alike in the index, and may both match a row.
    numbers, firsts = np.unique(places["row"].to_numpy(), return_index=True)
    kept = rows.take(numbers)
    for field in KEPT:
        kept = kept.append_column(field, places[field.name].take(firsts))
    return kept, rows.filter(~np.isin(np.arange(len(rows)), numbers))


@dataclass(frozen=True)
class KeptChunk:
    """As `Chunk`, for locations that have the columns `KEPT`. It makes no request."""

    folder: Folder
    locations: pa.Table

    def stored(self, archive: Archive, on_wait: Callable[[], None]) -> Generator[tuple[Location, Fetched]]:
        with _reader(self.folder) as read:
            for location in self.locations.to_pylist():
                yield location, read(location)


@dataclass(frozen=True, kw_only=True)
class KeptFile(StreamedFile):
    """The kept records of one part, in their order. `start` counts the rows of its index."""

    folder: Folder
    number: int
    warc_bytes: int

    def stored(self, archive: Archive, on_wait: Callable[[], None]) -> Generator[tuple[Location, Fetched]]:
        tables = self.folder.read_batches(index_name(self.number))
        rows = enumerate((row for table in tables for row in table.to_pylist()), 1)
        with _reader(self.folder) as read:
            for after, row in itertools.islice(rows, self.start, None):
                for left in reversed(range(row["times"])):
                    is_first = left == row["times"] - 1
                    record = read(row) if is_first else UnreadableError(REPEATED, "it is in the input again")
                    yield {**row, "next_offset": None if left else after}, self.unless_known(row, record)


@contextlib.contextmanager
def _reader(folder: Folder) -> Iterator[Callable[[Location], Fetched]]:
    """A function from a row of an index to its record. It is fastest for rows in their order."""
    opened: dict[str, IO[bytes]] = {}

    def read(row: Location) -> Fetched:
        stop_if_cancelled()
        if row["kept_offset"] is None:
            return UnreadableError(row["kept_reason"], row["kept_detail"] or "")
        name = warc_name(row["kept_part"])
        try:
            if name not in opened:
                files.close()
                opened.clear()
                opened[name] = files.enter_context(folder.system.open(folder.path(name), block_size=8 << 20))
        except FileNotFoundError:
            raise folder.damaged(name, "the file is missing") from None
        opened[name].seek(row["kept_offset"])
        member = opened[name].read(row["kept_length"])
        with contextlib.suppress(OSError, EOFError, InflateError):
            if member.startswith(GZIP_MAGIC) and igzip.decompress(member):
                return with_arc_header(row["arc_header"], member) if row["arc_header"] else member
        raise folder.damaged(name, f"the record at offset {row['kept_offset']:,} cannot be read")

    with contextlib.ExitStack() as files:
        yield read
