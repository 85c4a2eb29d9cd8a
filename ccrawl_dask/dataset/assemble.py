"""Writing one part's `data/` and `skipped/` files from its fragments, in order and in bounded memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ccrawl_dask.compute.tasks import stop_if_cancelled
from ccrawl_dask.dataset.copies import Settlement
from ccrawl_dask.dataset.folder import DATA, FRAGMENTS, PLAN, SKIPPED, Folder, part_name
from ccrawl_dask.dataset.fragments import fragments_of, read_outcomes
from ccrawl_dask.dataset.manifest import PartResult
from ccrawl_dask.dataset.parts import ranked
from ccrawl_dask.dataset.rows import Row, document_schema, skip, with_input
from ccrawl_dask.dataset.work import Export
from ccrawl_dask.reasons import DUPLICATE, REPEATED, UNAVAILABLE
from ccrawl_dask.schema import SKIPPED as SKIPPED_SCHEMA

_ROW_GROUP_BYTES = 32 << 20
# What a row takes beside its Markdown.
_ROW_BYTES = 500
# Few values repeat in these, or they are too long for a dictionary or statistics to help.
_PLAIN = ("markdown", "title", "url", "doc_id", "warc_record_id", "content_digest", "simhash")


def assemble_locations(export: Export, number: int, settlement: Settlement, may_be_final: bool) -> PartResult:
    """Assemble a part of a plan: every one of its rows ends in `data/` or in `skipped/`."""
    names, outcomes = _outcomes(export, number)
    plan = ranked(export.folder.read_table(part_name(PLAN, number)))
    unneeded = pc.and_not(plan["copy"], pc.is_in(plan["rank"], pa.array(settlement.promoted, pa.int64())))
    outcomes = outcomes.filter(
        pc.invert(pc.is_in(outcomes["rank"], plan["rank"].filter(unneeded).combine_chunks()))
    )
    rest = plan.append_column("unneeded", unneeded)
    rest = rest.filter(pc.invert(pc.is_in(plan["rank"], outcomes["rank"].combine_chunks())))
    unfetched = [{**skip(row, *_why_unfetched(row)), "rank": row["rank"]} for row in rest.to_pylist()]
    return _write(export, number, names, outcomes, unfetched, may_be_final, settlement)


def assemble_file(export: Export, number: int, unread: Row | None) -> PartResult:
    """Assemble the part of a whole file. `unread` stands for the rest of it, if that could not be had."""
    names, outcomes = _outcomes(export, number)
    extra = [{**unread, "rank": len(outcomes)}] if unread else []
    return _write(export, number, names, outcomes, extra, True, Settlement())


def _why_unfetched(row: Row) -> tuple[str, str]:
    if row["repeat"]:
        return REPEATED, "the location is in the input more than once"
    if row["unneeded"]:
        return DUPLICATE, row["digest"]
    return UNAVAILABLE, "the run stopped before it came to this location"


def _outcomes(export: Export, number: int) -> tuple[list[str], pa.Table]:
    names = fragments_of(export.folder, number)
    columns = [*_skipped_schema(export).names, "content_digest", "markdown_length", "language", "crawl"]
    return names, read_outcomes(export.folder, names, columns)


def _skipped_schema(export: Export) -> pa.Schema:
    return with_input(SKIPPED_SCHEMA, export.with_input_url)


def _write(
    export: Export,
    number: int,
    names: Sequence[str],
    outcomes: pa.Table,
    unfetched: list[Row],
    may_be_final: bool,
    settlement: Settlement,
) -> PartResult:
    folder = export.folder
    if export.dedup_digest:
        outcomes = _without_duplicates(outcomes)
    documents = outcomes.filter(pc.is_null(outcomes["reason"]))
    schema = _skipped_schema(export).append(pa.field("rank", pa.int64()))
    fetched = outcomes.filter(pc.is_valid(outcomes["reason"])).select(schema.names)
    skipped = pa.concat_tables([fetched, pa.Table.from_pylist(unfetched, schema)]).sort_by("rank")
    reasons = skipped["reason"].to_pylist()
    # A file with no rows would make `datasets` refuse the whole dataset.
    if len(documents):
        _write_documents(folder, number, names, documents, document_schema(export.with_input_url))
    else:
        folder.remove(part_name(DATA, number))
    if len(skipped):
        folder.write_table(part_name(SKIPPED, number), skipped.drop_columns("rank"))
    else:
        folder.remove(part_name(SKIPPED, number))
    return PartResult(
        number,
        final=may_be_final and not settlement.undecided and UNAVAILABLE not in reasons,
        documents=len(documents),
        skipped=dict(Counter(reasons)),
        languages=dict(Counter(documents["language"].to_pylist())),
        crawls=sorted(filter(None, pc.unique(documents["crawl"]).to_pylist())),
        examples=dict(zip(reasons[::-1], skipped["detail"].to_pylist()[::-1], strict=True)),
        opened=settlement.opened,
        closed=settlement.closed,
    )


def record_part(folder: Folder, result: PartResult) -> None:
    """Book a part, and drop what it was made from once that cannot be needed again.

    Only the client does this: a task can run twice, and the second run would find no fragments.
    """
    result.write(folder)
    if result.final:
        folder.remove(part_name(FRAGMENTS, result.number, ""))


def _without_duplicates(outcomes: pa.Table) -> pa.Table:
    """Keep the first document of each digest that the records themselves state."""
    reasons, details = outcomes["reason"].to_pylist(), outcomes["detail"].to_pylist()
    seen = set()
    for index, digest in enumerate(outcomes["content_digest"].to_pylist()):
        if digest and reasons[index] is None:
            if digest in seen:
                reasons[index], details[index] = DUPLICATE, digest
            seen.add(digest)
    outcomes = outcomes.drop_columns(["reason", "detail"]).append_column(
        "reason", pa.array(reasons, pa.string())
    )
    return outcomes.append_column("detail", pa.array(details, pa.string()))


def _write_documents(
    folder: Folder, number: int, names: Sequence[str], documents: pa.Table, schema: pa.Schema
) -> None:
    repetitive = [name for name in schema.names if name not in _PLAIN]
    with (
        folder.writing(part_name(DATA, number)) as file,
        pq.ParquetWriter(
            file,
            schema,
            compression="zstd",
            use_dictionary=repetitive,
            write_statistics=[name for name in schema.names if name != "markdown"],
        ) as writer,
    ):
        for group in _row_groups(folder, names, documents, schema):
            stop_if_cancelled()
            writer.write_table(group)


def _row_groups(
    folder: Folder, names: Sequence[str], documents: pa.Table, schema: pa.Schema
) -> Iterator[pa.Table]:
    groups = np.cumsum(documents["markdown_length"].to_numpy() + _ROW_BYTES) // _ROW_GROUP_BYTES
    fragments, rows = documents["fragment"].to_numpy(), documents["row"].to_numpy()
    for group in np.unique(groups):
        members = groups == group
        pieces = [
            folder.read_table(names[fragment]).take(rows[members & (fragments == fragment)])
            for fragment in np.unique(fragments[members])
        ]
        table = pa.concat_tables(sorted(pieces, key=lambda piece: piece["rank"][0].as_py()))
        # Only fragments of different runs interleave.
        in_order = (np.diff(table["rank"].to_numpy()) > 0).all()
        yield (table if in_order else table.sort_by("rank")).select(schema.names)
