"""The tasks that pass a part's documents through the stages and save them as fragments."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.reads import count_records
from ccrawl_dask.compute.tasks import stop_if_cancelled
from ccrawl_dask.curation.duplicates import KEY_FIELDS, keys_of
from ccrawl_dask.curation.inputs import RowRange
from ccrawl_dask.curation.robots import forbidden_in_part
from ccrawl_dask.curation.stages import MASKED, READ, EditText, RespectRobots, text_to_compare
from ccrawl_dask.dataset.evidence import in_doubt
from ccrawl_dask.dataset.fragments import RANK, write_fragment
from ccrawl_dask.dataset.saved import saved_in_fragments
from ccrawl_dask.dataset.work import Export, TaskResult
from ccrawl_dask.reasons import DOCUMENT
from ccrawl_dask.schema import DOCUMENTS, METADATA
from ccrawl_dask.stages.filter import UserFilter
from ccrawl_dask.stages.pipeline import Pipeline
from ccrawl_dask.stages.stage import Row
from ccrawl_dask.warc.record import Record

_FRAGMENT_BYTES = 16 << 20
# A document that is curated comes from a dataset, and its WARC record is not read.
_NO_RECORD = Record("", "", "", None, "", "", None, "", False, b"", b"")
# Assembly and the choice among duplicates read these, even if the input has no such columns.
_ALWAYS = ("content_digest", "language", "crawl", "crawl_date", "fetch_time", "canonical_url")
# The columns that curate needs for its own purposes, so an input may not have them.
RESERVED = ("reason", "detail", "duplicate_of", RANK.name, *(field.name for field in KEY_FIELDS))


def input_schema(pipeline: Pipeline) -> pa.Schema:
    """The columns to read from the input."""
    always = pa.schema(field for field in (*DOCUMENTS, *METADATA) if field.name in _ALWAYS)
    return pa.unify_schemas([pipeline.outcomes, always])


def through_stages(
    pipeline: Pipeline, rows: RowRange, first_rank: int, forbidden: Mapping[int, str]
) -> Iterator[pa.Table]:
    """Each document with its `rank`, its `reason` if it is removed, and otherwise its keys for duplicates."""
    schema = input_schema(pipeline)
    for table in rows.read(schema):
        stop_if_cancelled()
        yield _judged(pipeline, table, range(first_rank, first_rank + len(table)), forbidden)
        first_rank += len(table)


def _judged(pipeline: Pipeline, table: pa.Table, ranks: range, forbidden: Mapping[int, str]) -> pa.Table:
    kinds, names = set(map(type, pipeline.stages)), table.column_names
    table = _replaced(
        table,
        markdown_length=pc.binary_length(table["markdown"]),
        cluster_size=pc.fill_null(table["cluster_size"], 1),
    )
    made = [field.name for stage in pipeline.stages[1:-1] for field in stage.fields]
    edited = ["markdown", "markdown_length", "simhash", *MASKED] if EditText in kinds else []
    # Only the columns that a stage reads become Python objects, since that is slow for small documents.
    read = pipeline.documents.names if UserFilter in kinds else dict.fromkeys([*READ, *edited])
    values = table.select([name for name in read if name in names]).to_pylist()
    rows = [
        Row({"forbidden": forbidden.get(n)}, one, _NO_RECORD) for n, one in zip(ranks, values, strict=True)
    ]
    kept = rows
    for stage in pipeline.stages:
        stage.run(kept)
        kept = [row for row in kept if row.reason is None]
    changed = {name: [row.columns.get(name) for row in rows] for name in (*made, *edited) if name in names}
    table = _replaced(
        table, **changed, reason=[row.reason for row in rows], detail=[row.detail for row in rows]
    )
    if (mode := pipeline.settings()["dedup"]) != "off":
        keys = keys_of(["" if row.reason else text_to_compare(row) for row in rows], mode)
        for field in KEY_FIELDS:
            table = table.append_column(field, keys[field.name])
    return table.append_column(RANK, [np.arange(ranks.start, ranks.stop)])


def _replaced(table: pa.Table, **columns: Sequence[object] | pa.ChunkedArray) -> pa.Table:
    for name, values in columns.items():
        field = table.schema.field(name)
        column = pa.array(values, field.type) if isinstance(values, list) else pc.cast(values, field.type)
        table = table.set_column(table.schema.get_field_index(name), field, column)
    return table


def fetch_times(table: pa.Table) -> pa.ChunkedArray:
    """When each page was crawled. The Go tool's datasets give only the day."""
    days = pc.strptime(
        pc.utf8_slice_codeunits(table["crawl_date"], 0, 10), "%Y-%m-%d", "us", error_is_null=True
    )
    return pc.coalesce(table["fetch_time"], days.cast(pa.timestamp("us", UTC)))


def chunks_left(export: Export, number: int, rows: RowRange) -> list[tuple[int, RowRange]]:
    """The first rank and the rows of each chunk of a part that earlier runs have not saved."""
    left = np.ones(len(rows), np.int8)
    left[saved_in_fragments(export.folder, number, repair=True)["rank"].to_numpy()] = 0
    edges = np.flatnonzero(np.diff(left, prepend=0, append=0)).reshape(-1, 2).tolist()
    chunks = [chunk for edge in edges for chunk in rows.within(*edge).split(rows.chunk_rows)]
    return [(chunk.start - rows.start, chunk) for chunk in chunks]


def curate_chunk(export: Export, number: int, first_rank: int, rows: RowRange) -> TaskResult:
    """Pass some rows of part `number` through the stages, saving as it goes."""
    folder, result, waiting = export.folder, TaskResult(), list[pa.Table]()
    has_robots = any(isinstance(stage, RespectRobots) for stage in export.pipeline.stages)
    forbidden = forbidden_in_part(folder, number) if has_robots else {}
    for table in through_stages(export.pipeline, rows, first_rank, forbidden):
        reasons = table["reason"].to_pylist()
        result.outcomes += Counter(reason or DOCUMENT for reason in reasons)
        for reason in set(filter(None, reasons)) - result.examples.keys():
            result.examples[reason] = table["detail"][reasons.index(reason)].as_py()
        count_records(export.archive, len(table))
        waiting.append(table)
        if result.outcomes.total() == len(rows) or sum(one.nbytes for one in waiting) > _FRAGMENT_BYTES:
            confirmed = not in_doubt(export.unproven, result.outcomes)
            write_fragment(folder, number, pa.concat_tables(waiting), confirmed=confirmed)
            waiting.clear()
    return result
