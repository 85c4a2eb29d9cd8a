"""`cc.to_markdown`: an export's stages as a lazy Dask dataframe."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from ccrawl_dask.compute.tasks import stop_if_cancelled
from ccrawl_dask.errors import UnreadableError, UsageError
from ccrawl_dask.extract.convert import Conversion
from ccrawl_dask.formats.keep_columns import marked_as_kept, with_kept
from ccrawl_dask.records.frames import PARTITION_ROWS
from ccrawl_dask.runner.pipeline import Pipeline
from ccrawl_dask.schema import INPUT_URL, RECORDS, TEXT, to_frame, to_table
from ccrawl_dask.sources.carried import carried_columns
from ccrawl_dask.sources.pages import COLUMNS, Pages
from ccrawl_dask.stages.markdown import ExtractMarkdown
from ccrawl_dask.warc.plan import KEY
from ccrawl_dask.warc.record import Record

_BATCH_RECORDS = 64
_RECORD_FIELDS = [field.name for field in dataclasses.fields(Record)]


def to_markdown(
    records: dd.DataFrame,
    *,
    extractor: str | Callable[[str, str], str] = "main",
    links: bool = True,
    images: bool = False,
    pdf: bool = False,
    keep_skipped: bool = False,
) -> dd.DataFrame:
    """The documents of fetched records, lazily, with the columns and values that an export would give.

    Records that give no document are left out. With `keep_skipped` they stay, and two more columns,
    `reason` and `detail`, say why.

    >>> import ccrawl_dask as cc
    >>> from ccrawl_dask.sample import open_sample
    >>> with open_sample() as sample:
    ...     captures = cc.search("example.com/blog/*", status=200, archive=sample.archive)
    ...     documents = cc.to_markdown(cc.fetch(captures, archive=sample.archive)).compute()
    >>> set(documents["language"])
    {'eng'}
    """
    columns = list(getattr(records, "columns", ()))
    if lacking := [
        name for name in ("body", "url", "type", "status", "is_html", *KEY) if name not in columns
    ]:
        raise UsageError(
            f"to_markdown takes the records that `fetch` gives, and these lack {', '.join(lacking)}"
        )
    kept = marked_as_kept(records)
    fields = with_kept(records, dict(zip(kept, kept, strict=True)), "the frame")[1]
    carried = carried_columns([*([INPUT_URL] if INPUT_URL.name in columns else []), *fields])
    pipeline = Pipeline(
        [ExtractMarkdown(Conversion(extractor, links, images, pdf))], [*COLUMNS, *carried], carried
    )
    pages = Pages(extractor == "wet", pdf, carried=[pa.field(*column[:2]) for column in carried])
    convert = partial(_converted, pages=pages, pipeline=pipeline, keep_skipped=keep_skipped)
    if isinstance(records, pd.DataFrame):
        records = dd.from_pandas(records.reset_index(drop=True), chunksize=PARTITION_ROWS)
    return records.map_partitions(convert, meta=convert(pd.DataFrame()), clear_divisions=True)


def _converted(records: pd.DataFrame, pages: Pages, pipeline: Pipeline, keep_skipped: bool) -> pd.DataFrame:
    table = to_table(records, pa.unify_schemas([RECORDS, pa.schema(pages.carried)]))
    found = [pipeline.outcomes.empty_table()]
    for batch in table.to_batches(_BATCH_RECORDS):
        stop_if_cancelled()
        rows = [pages.row({**row, "rank": rank}, _record(row)) for rank, row in enumerate(batch.to_pylist())]
        found.append(pipeline.run(pages.batch(rows), [0]))
    outcomes = pa.concat_tables(found).drop_columns("rank")
    kept = [field.name for field in pages.carried if field.name != INPUT_URL.name]
    if keep_skipped:
        # Skipped rows have no numbers, and the default dtypes would turn every simhash into a float.
        return to_frame(outcomes, nullable=True, kept=kept)
    return to_frame(outcomes.filter(outcomes["reason"].is_null()).select(pipeline.documents.names), kept=kept)


def _record(row: dict[str, Any]) -> Record | UnreadableError:
    if row["reason"] or row["body"] is None:
        return UnreadableError(row["reason"] or "empty", row["detail"] or "")
    texts = {name: row[name] or "" for name in _RECORD_FIELDS if RECORDS.field(name).type == TEXT}
    return Record(**{**{name: row[name] for name in _RECORD_FIELDS}, **texts})
