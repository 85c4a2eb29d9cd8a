"""One part of an export by location: what is left of it to fetch, and its rows once they are all there."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import compress, decompress
from ccrawl_dask.dataset.folder import DATA, SKIPPED, UNFINISHED, Folder, part_name
from ccrawl_dask.errors import DamagedError
from ccrawl_dask.reasons import DUPLICATE, REPEATED, UNAVAILABLE
from ccrawl_dask.records.iterator import Chunk as Requests
from ccrawl_dask.runner.fragments import SAVED, Fragments, SavedPart, without_reasons
from ccrawl_dask.runner.source import Part, Replacements
from ccrawl_dask.runner.steps import RANK
from ccrawl_dask.runner.work import Chunk, Output, TaskResult, Work
from ccrawl_dask.schema import conformed, with_columns
from ccrawl_dask.sources.copies import replace_survivors, with_duplicates_marked
from ccrawl_dask.sources.earlier import RECORD_PLACE
from ccrawl_dask.sources.kept import KEPT, KeptChunk, with_kept_places, write_records
from ccrawl_dask.sources.pages import FRAGMENT_ROWS, PageReader, Pages
from ccrawl_dask.sources.plan import LOCATION_COLUMNS, cited, needing_a_request, occurrences, read_plan
from ccrawl_dask.warc.plan import KEY, ChunkSize, Coalescing, chunks

# A chunk is a few seconds' work. Chunks shrink towards the end of a job, so that workers finish together.
_MOST_ROWS, _FEWEST_ROWS = 500, 32
_SKIPPED_AT_ONCE = 50_000


@dataclass(frozen=True)
class LocationPart(Part):
    folder: Folder
    pages: Pages
    coalescing: Coalescing
    dedup_digest: bool = False
    # Saved rows with these reasons are fetched again.
    redo: frozenset[str] = frozenset()
    # The dataset whose kept records are read in place of the archive.
    records_from: Folder | None = None
    # The dataset whose kept records serve the locations in the file `reused_records_name`.
    reuses: Folder | None = None

    def chunks(self, work: Work, later: int, threads: int) -> tuple[list[Chunk], int]:
        tables, found = self.left_to_fetch(work), []
        count = sum(map(len, tables))
        left = later + count

        def size() -> ChunkSize:
            return ChunkSize(max(_FEWEST_ROWS, min(_MOST_ROWS, left // (4 * threads))))

        for rows in filter(len, tables):
            for chunk in chunks(rows, self.coalescing, size):
                left -= len(chunk)
                found.append(Chunk("fetch-and-convert", partial(self._convert_packed, compress(chunk))))
        return found, count

    def left_to_fetch(self, work: Work | None = None) -> list[pa.Table]:
        """The locations that no earlier run has dealt with: tables of those with a kept record, and last the others.

        With `work`, the part's fragments are also mended.
        """
        # A row needs its record beside it, so one that is only in `data/` is made again from that record. And the
        # rows in `data/` have been through all phases, which the first must not start from.
        if self.pages.keep_records or (work and len(work.pipeline.phases) > 1):
            saved = Fragments(self.folder, self.number).saved(redo=self.redo, repair=work is not None)
        else:
            saved = saved_rows(self.folder, self.number, self.redo, work)
        done = saved["rank"].combine_chunks()
        left = pa.concat_tables(
            needing_a_request(rows.filter(pc.invert(pc.is_in(rows["rank"], done))))
            for rows in read_plan(self.folder, self.number)
        )
        if self.records_from:
            return [left, left[:0]]
        found = []
        if self.reuses and self.folder.exists(name := reused_records_name(self.number)):
            places = self.folder.read_table(name)
            at = pc.index_in(left["rank"], places["rank"].combine_chunks())
            served = {name: places[name].take(at.drop_null()) for name in RECORD_PLACE.names}
            found.append(with_columns(left.filter(at.is_valid()), **served))
            left = left.filter(at.is_null())
        if self.pages.keep_records and len(left):
            return [*found, *with_kept_places(self.folder, self.number, left, self.redo)]
        return [*found, left]

    def convert(self, work: Work, locations: pa.Table) -> TaskResult:
        """Fetch and convert some of the part's locations, saving as it goes."""
        is_kept, kept_in = KEPT.names[0] in locations.column_names, self.records_from or self.folder
        if self.reuses and "#filename" in locations.column_names:
            # The rows cite the captures that were read.
            locations = with_columns(locations, **{name: locations[f"#{name}"] for name in KEY})
            kept_in = self.reuses
        with Output(work, self.number, FRAGMENT_ROWS) as output:
            if is_kept:
                PageReader(self.pages, output).read(KeptChunk(kept_in, locations))
            else:
                PageReader(self.pages, output).read(Requests(locations, self.coalescing, in_order=False))
        # Kept records do not show that this run can read the archive.
        return TaskResult() if is_kept and not self.records_from else output.result

    def replace_survivors(self, work: Work, open_digests: frozenset[str]) -> Replacements:
        return replace_survivors(work.fragments(self.number), partial(self.convert, work), open_digests)

    def rows(self, saved: SavedPart, columns: pa.Schema, replacements: Replacements) -> Iterator[pa.Table]:
        index = saved.index
        index = index.filter(pc.invert(pc.is_in(index["rank"], self._unneeded_copies(replacements))))
        ranks = index["rank"].to_numpy()
        duplicates = with_duplicates_marked(index) if self.dedup_digest else lambda rows: rows
        for plan in read_plan(self.folder, self.number):
            start, stop = np.searchsorted(ranks, [plan["rank"][0].as_py(), plan["rank"][-1].as_py() + 1])
            unfetched = plan.filter(~np.isin(plan["rank"].to_numpy(), ranks[start:stop]))
            skipped = [_unfetched(unfetched, columns, replacements)]
            for rows in map(duplicates, saved.batches(index[start:stop], columns)):
                if rows["reason"].null_count < len(rows):
                    skipped.append(
                        conformed(rows.filter(pc.is_valid(rows["reason"])).drop_columns("markdown"), columns)
                    )
                    rows = rows.filter(pc.is_null(rows["reason"]))
                yield rows
            yield from _with_repeats(pa.concat_tables(skipped), plan, replacements)

    def write_records(self, saved: SavedPart, replacements: Replacements) -> dict[str, int]:
        if not self.pages.keep_records:
            return {}
        return write_records(self.folder, self.number, saved, self._unneeded_copies(replacements))

    def _convert_packed(self, packed: bytes, work: Work) -> TaskResult:
        return self.convert(work, decompress([packed]))

    def _unneeded_copies(self, replacements: Replacements) -> pa.Array:
        """The ranks of the copies that replace nothing. They are duplicates, even if one was fetched."""
        plan = pa.concat_tables(read_plan(self.folder, self.number, ["copy"]))
        return plan["rank"].filter(_is_unneeded(plan, replacements)).combine_chunks()


def reused_records_name(number: int) -> str:
    return part_name(f"{UNFINISHED}/reused", number)


def saved_rows(folder: Folder, number: int, redo: Collection[str] = (), work: Work | None = None) -> pa.Table:
    """The `rank` and `reason` of the rows that need no request: those in fragments, and those that are only in the
    part's files in `data/` and `skipped/`, as when a finished part has to be made again.

    With `work`, the fragments are mended, and those rows are copied into them.
    """
    saved = Fragments(folder, number).saved(redo=redo, repair=work is not None)
    for name in filter(folder.exists, (part_name(kind, number) for kind in (DATA, SKIPPED))):
        planned = _distinct_locations(folder, number)
        planned = planned.filter(pc.invert(pc.is_in(planned["rank"], saved["rank"].combine_chunks())))
        # What cannot be read from a damaged file is fetched again.
        with contextlib.suppress(DamagedError):
            wanted = _worth_keeping(folder, name, planned, redo)
            if work and len(wanted):
                _copy_to_fragments(work, number, name, wanted)
            saved = pa.concat_tables([saved, wanted.select(SAVED.names)])
    return saved


def _distinct_locations(folder: Folder, number: int) -> pa.Table:
    """Each distinct location of the plan with its rank, spelled as the dataset spells it."""
    tables = []
    for rows in read_plan(folder, number, ["filename", "offset", "length", "repeat"]):
        rows = rows.filter(pc.invert(rows["repeat"]))
        tables.append(pa.table({**cited(rows), "rank": rows["rank"]}))
    return pa.concat_tables(tables)


def _worth_keeping(folder: Folder, name: str, planned: pa.Table, redo: Collection[str]) -> pa.Table:
    """The rows of an assembled file that need no request: their `row` in it, `rank` and `reason`."""
    is_data = name.startswith(DATA)
    with folder.parquet(name) as file:
        if not set(LOCATION_COLUMNS) <= set(file.schema_arrow.names):
            raise folder.damaged(name, "it has other columns than were written")
        rows = file.read(LOCATION_COLUMNS if is_data else [*LOCATION_COLUMNS, "reason"], use_threads=False)
    if is_data:
        rows = rows.append_column("reason", pa.nulls(len(rows), pa.string()))
    rows = rows.append_column("row", [np.arange(len(rows))])
    # Assembly works the repeats and duplicates out again.
    rows = without_reasons(rows, [*redo, UNAVAILABLE, REPEATED, DUPLICATE])
    wanted = rows.join(planned, LOCATION_COLUMNS, join_type="inner", use_threads=False).sort_by("row")
    # Two signed URLs of one file are spelled alike, so neither row can be matched to its rank.
    places, counts = np.unique(wanted["row"].to_numpy(), return_counts=True)
    return wanted.filter(np.isin(wanted["row"].to_numpy(), places[counts == 1])).select(["row", *SAVED.names])


def _copy_to_fragments(work: Work, number: int, name: str, wanted: pa.Table) -> None:
    places, first, pipeline = wanted["row"].to_numpy(), 0, work.pipeline
    for rows in work.folder.read_batches(name):
        inside = (places >= first) & (places < first + len(rows))
        taken = rows.take(places[inside] - first).append_column(RANK, wanted["rank"].filter(inside))
        first += len(rows)
        if len(taken):
            schema = pa.schema([*pipeline.outcomes, *pipeline.added_columns(rows.schema)])
            work.fragments(number).write(conformed(taken, schema))


def _is_unneeded(plan: pa.Table, replacements: Replacements) -> pa.ChunkedArray:
    return pc.and_not(plan["copy"], pc.is_in(plan["rank"], pa.array(replacements.promoted, pa.int64())))


def _with_repeats(skipped: pa.Table, plan: pa.Table, replacements: Replacements) -> Iterator[pa.Table]:
    """The skipped rows in order, with one more for each further time that the input has a location."""
    again = plan.filter(occurrences(plan) > 1)
    repeats = _unfetched(with_columns(again, repeat=np.ones(len(again), bool)), skipped.schema, replacements)
    table = pa.concat_tables([skipped, repeats])
    times = np.concatenate([np.ones(len(skipped), np.int64), occurrences(again) - 1])
    order = np.argsort(table["rank"].to_numpy(), kind="stable")
    ends = times[order].cumsum()
    for first in range(0, int(times.sum()), _SKIPPED_AT_ONCE):
        rows = np.arange(first, min(first + _SKIPPED_AT_ONCE, ends[-1]))
        yield table.take(order[np.searchsorted(ends, rows, side="right")])


def _unfetched(plan: pa.Table, columns: pa.Schema, replacements: Replacements) -> pa.Table:
    """Skipped rows for locations of the plan that have no outcome."""
    cases = pc.make_struct(plan["repeat"], _is_unneeded(plan, replacements), field_names=["repeat", "copy"])
    details = (
        "the location is in the input more than once",
        plan["digest"].cast(pa.string()),
        "the run stopped before it came to this location",
    )
    rows = with_columns(
        plan,
        **cited(plan),
        url=pc.fill_null(plan["url"], ""),
        reason=pc.case_when(cases, REPEATED, DUPLICATE, UNAVAILABLE),
        detail=pc.case_when(cases, *details),
    )
    return conformed(rows, columns)
