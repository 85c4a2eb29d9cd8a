"""Writing one part's files in `data/` and `skipped/` from its fragments, in order and in bounded memory."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ccrawl_dask.compute.tasks import stop_if_cancelled
from ccrawl_dask.dataset.copies import Settlement
from ccrawl_dask.dataset.folder import DATA, SKIPPED, Folder, part_name
from ccrawl_dask.dataset.fragments import RANK, UNCONFIRMED, fragment_folder, fragments_of, read_outcomes
from ccrawl_dask.dataset.kept import FROM_FRAGMENTS, RECORD_SIZE, write_records
from ccrawl_dask.dataset.plan import cited, occurrences, read_plan
from ccrawl_dask.dataset.results import PartResult, read_result
from ccrawl_dask.dataset.totals import Totals
from ccrawl_dask.dataset.work import Export
from ccrawl_dask.errors import CcrawlError, DamagedError, IncompleteError
from ccrawl_dask.reasons import DUPLICATE, REPEATED, UNAVAILABLE
from ccrawl_dask.schema import document_fields
from ccrawl_dask.spellings import counted

_ROW_GROUP_BYTES = 32 << 20
# What a document takes beside its Markdown.
_ROW_BYTES = 500
_SKIPPED_GROUP_ROWS = 50_000
# Few values repeat in these columns, or they are too long for a dictionary to help.
_PLAIN = ("markdown", "title", "url", "doc_id", "warc_record_id", "content_digest", "simhash")
_SUMMARY = document_fields("content_digest markdown_length language crawl")
# A step over the whole dataset decides these after the fragments are written.
_DECIDED_LATER = ("detail", "duplicate_of", "cluster_size")


def assemble(
    export: Export,
    number: int,
    settlement: Settlement,
    planned: int | None,
    read: Callable[[Folder, Sequence[str], Sequence[pa.Field]], pa.Table] = read_outcomes,
) -> PartResult:
    """Write a part, in which every location is either a document or a skipped row.

    `planned` is the number of its locations, if that is known. `settlement.undecided` keeps it from being final.
    `read` may give other reasons than the fragments have, and add any of the columns `_DECIDED_LATER`.
    """
    folder, pipeline = export.folder, export.pipeline
    names = fragments_of(folder, number)
    outcomes = read(folder, names, [*_SUMMARY, RECORD_SIZE] if export.keep_records else _SUMMARY)
    # Dask may run a task twice. By then the first result may be recorded, and the fragments gone.
    if (recorded := read_result(folder, number)) and recorded.final:
        return recorded
    unneeded = pa.array([], pa.int64())
    if not export.whole_files:
        unneeded = _unneeded_copies(folder, number, settlement)
        outcomes = outcomes.filter(pc.invert(pc.is_in(outcomes["rank"], unneeded)))
    if export.dedup_digest:
        outcomes = _mark_duplicates(outcomes)
    documents = outcomes.filter(pc.is_null(outcomes["reason"]))
    if export.whole_files:
        _keep_earlier_documents(folder, number, outcomes, len(documents))
    reasons: Counter[str] = Counter()
    examples: dict[str, str] = {}
    totals = Totals()

    def tallied(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for table in totals.counting(tables):
            reasons.update(counts := _counts(table["reason"]))
            for reason in counts.keys() - examples.keys():
                examples[reason] = table["detail"][pc.index(table["reason"], reason).as_py()].as_py()
            yield table

    def in_groups(rows: pa.Table, size: str, schema: pa.Schema) -> Iterator[pa.Table]:
        numbers = np.cumsum(rows[size].to_numpy() + _ROW_BYTES) // _ROW_GROUP_BYTES
        return (_stored(folder, names, rows.filter(numbers == n), schema) for n in np.unique(numbers))

    groups = in_groups(documents, "markdown_length", pipeline.documents)
    written = {
        DATA: _write(folder, part_name(DATA, number), pipeline.documents, totals.counting(groups)),
        SKIPPED: _write(
            folder,
            part_name(SKIPPED, number),
            pipeline.skipped,
            tallied(_skipped(export, number, names, outcomes, settlement)),
        ),
    }
    if (total := len(documents) + reasons.total()) != (planned or total):
        raise DamagedError(
            f"part {number} of {folder.name} has {counted(total, 'row')} for {counted(planned or 0, 'location')}, "
            "so a file under .state/ was changed or lost. Run the same command again"
        )
    if export.keep_records:
        saved = in_groups(outcomes, RECORD_SIZE.name, FROM_FRAGMENTS)
        written |= write_records(folder, number, saved, export.whole_files, unneeded)
    return PartResult(
        number,
        final=not settlement.undecided and UNAVAILABLE not in reasons,
        documents=len(documents),
        skipped=dict(reasons),
        languages=_counts(documents["language"]),
        crawls=sorted(filter(None, _counts(documents["crawl"]))),
        examples=examples,
        opened=settlement.opened,
        closed=settlement.closed,
        sizes=written,
        totals=totals,
    )


def record_part(folder: Folder, result: PartResult) -> None:
    """Record that a part is written. Its fragments go if it is final, and are otherwise kept for the next run.

    This is a task of its own, started once the client has the result, so that `assemble` can be repeated.
    """
    result.write(folder)
    if result.final:
        folder.remove(fragment_folder(result.number))
        return
    for name in fragments_of(folder, result.number):
        if name.endswith(UNCONFIRMED):
            folder.write_table(f"{name.removesuffix(UNCONFIRMED)}.parquet", folder.read_table(name), "lz4")
            folder.remove(name)


def _keep_earlier_documents(folder: Folder, number: int, outcomes: pa.Table, documents: int) -> None:
    """Refuse to replace a whole file's part with what a failed download of that file gave."""
    name, last = part_name(DATA, number), outcomes["reason"][-1:].to_pylist()
    if set(last) & {UNAVAILABLE, "not_found", "refused"} and (folder.row_count(name) or 0) > documents:
        raise (IncompleteError if last == [UNAVAILABLE] else CcrawlError)(
            f"part {number} has to be made again, and its source file cannot be read now ({last[0]}). "
            f"{folder.name}/{name} was left as it is. Run again when the source is back, or delete that part "
            "to go on without it"
        )


def _counts(column: pa.ChunkedArray) -> dict[str, int]:
    return {count["values"]: count["counts"] for count in pc.value_counts(column).to_pylist()}


def _is_unneeded(plan: pa.Table, settlement: Settlement) -> pa.ChunkedArray:
    return pc.and_not(plan["copy"], pc.is_in(plan["rank"], pa.array(settlement.promoted, pa.int64())))


def _unneeded_copies(folder: Folder, number: int, settlement: Settlement) -> pa.Array:
    """The ranks of the copies that replace nothing. They are duplicates, even if one was fetched."""
    plan = pa.concat_tables(read_plan(folder, number, ["copy"]))
    return plan["rank"].filter(_is_unneeded(plan, settlement)).combine_chunks()


def _mark_duplicates(outcomes: pa.Table) -> pa.Table:
    """Keep only the first document of each digest that the records themselves state."""
    digests = outcomes["content_digest"].to_pandas()
    duplicate = digests.duplicated() & digests.fillna("").ne("") & pc.is_null(outcomes["reason"]).to_numpy()
    reasons = pc.if_else(pa.array(duplicate, pa.bool_()), DUPLICATE, outcomes["reason"])
    return _with(outcomes, reason=reasons)


def _with(table: pa.Table, **columns: pa.Array | pa.ChunkedArray) -> pa.Table:
    return pa.table({**dict(zip(table.column_names, table.columns, strict=True)), **columns})


def _stored(folder: Folder, names: Sequence[str], outcomes: pa.Table, schema: pa.Schema) -> pa.Table:
    """These outcomes' columns, read from their fragments, in the order of the outcomes."""
    fragments, rows = outcomes["fragment"].to_numpy(), outcomes["row"].to_numpy()
    tables = [
        folder.read_table(names[fragment], schema.names)
        .select(schema.names)
        .take(rows[fragments == fragment])
        for fragment in dict.fromkeys(fragments.tolist())
    ]
    table = pa.concat_tables([schema.empty_table(), *tables])
    if np.count_nonzero(np.diff(fragments)) >= max(1, len(tables)):
        # The fragments interleave, as when they come from different runs.
        first_seen = pa.array(fragments).dictionary_encode().indices.to_numpy()
        table = table.take(first_seen.argsort(kind="stable").argsort())
    later = [name for name in _DECIDED_LATER if name in outcomes.column_names and name in schema.names]
    return _with(table, **{name: pc.coalesce(outcomes[name], table[name]) for name in later})


def _skipped(
    export: Export, number: int, names: Sequence[str], outcomes: pa.Table, settlement: Settlement
) -> Iterator[pa.Table]:
    """The part's skipped rows in order, in tables of bounded size."""
    schema, ranks = export.pipeline.skipped.append(RANK), outcomes["rank"].to_numpy()

    def fetched(rows: pa.Table) -> pa.Table:
        rows = rows.filter(pc.is_valid(rows["reason"]))
        table = _stored(export.folder, names, rows, schema)
        # A document that turned out to be a duplicate was stored with no reason.
        digests = pc.if_else(pc.is_null(table["reason"]), rows["content_digest"], None)
        detail = pc.coalesce(table["detail"], digests)
        return _with(table, reason=rows["reason"], detail=detail)

    if export.whole_files:
        for first in range(0, len(outcomes), _SKIPPED_GROUP_ROWS):
            yield fetched(outcomes[first : first + _SKIPPED_GROUP_ROWS]).drop_columns("rank")
        return
    for plan in read_plan(export.folder, number):
        start, stop = np.searchsorted(ranks, [plan["rank"][0].as_py(), plan["rank"][-1].as_py() + 1])
        unfetched = plan.filter(~np.isin(plan["rank"].to_numpy(), ranks[start:stop]))
        again = plan.filter(occurrences(plan) > 1)
        table = pa.concat_tables(
            [
                fetched(outcomes[start:stop]),
                _unfetched(unfetched, schema, settlement),
                _unfetched(
                    _with(again, repeat=pa.array([True] * len(again), pa.bool_())), schema, settlement
                ),
            ]
        )
        times = np.concatenate([np.ones(len(table) - len(again), np.int64), occurrences(again) - 1])
        order = np.argsort(table["rank"].to_numpy(), kind="stable")
        ends = times[order].cumsum()
        for first in range(0, int(times.sum()), _SKIPPED_GROUP_ROWS):
            rows = np.arange(first, min(first + _SKIPPED_GROUP_ROWS, ends[-1]))
            yield table.take(order[np.searchsorted(ends, rows, side="right")]).drop_columns("rank")


def _unfetched(plan: pa.Table, schema: pa.Schema, settlement: Settlement) -> pa.Table:
    """Skipped rows for locations of the plan that have no outcome."""
    cases = pc.make_struct(plan["repeat"], _is_unneeded(plan, settlement), field_names=["repeat", "copy"])
    details = (
        "the location is in the input more than once",
        plan["digest"].cast(pa.string()),
        "the run stopped before it came to this location",
    )
    table = _with(
        plan,
        **cited(plan),
        url=pc.fill_null(plan["url"], ""),
        reason=pc.case_when(cases, REPEATED, DUPLICATE, UNAVAILABLE),
        detail=pc.case_when(cases, *details),
    )
    return pa.table(
        [table[name] if name in table.column_names else pa.nulls(len(table)) for name in schema.names],
        schema.names,
    ).cast(schema)


def _write(folder: Folder, name: str, schema: pa.Schema, tables: Iterable[pa.Table]) -> int:
    """Write each table as a row group, and give the file's size."""
    tables = filter(len, tables)
    if (first := next(tables, None)) is None:
        # A file with no rows would make the `datasets` library refuse the whole dataset.
        folder.remove(name)
        return 0
    with folder.writing(name) as file:
        with pq.ParquetWriter(
            file,
            schema,
            compression="zstd",
            use_dictionary=[column for column in schema.names if column not in _PLAIN],
            write_statistics=[column for column in schema.names if column != "markdown"],
            write_page_checksum=True,
        ) as writer:
            for table in itertools.chain([first], tables):
                stop_if_cancelled()
                writer.write_table(table)
        return file.tell()
