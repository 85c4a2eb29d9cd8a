"""The opt-outs of pages that a dataset no longer has: in its skipped rows, or in the datasets before it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ccrawl_dask.compute.engine import task
from ccrawl_dask.compute.tasks import computed
from ccrawl_dask.dataset.folder import OPT_OUTS, SKIPPED, Folder
from ccrawl_dask.dataset.open import Dataset, RowRange, fetch_times, with_files
from ccrawl_dask.reasons import OPTS_OUT
from ccrawl_dask.schema import conformed, document_fields, text_hashes

# `page` is from `page_hashes`, and `names` is like "noai,tdm". A skipped row has no time, but may name its crawl.
_COLUMNS = pa.schema(
    {"page": pa.int64(), "time": pa.int64(), "crawl": pa.string(), "names": pa.string()}, {"format": "1"}
)
_OF_SKIPPED = pa.schema(
    [*document_fields("url warc_filename"), ("reason", pa.string()), ("detail", pa.string())]
)
_OF_DOCUMENTS = pa.schema(document_fields("url opt_out fetch_time crawl_date crawl"))


def page_hashes(urls: pa.ChunkedArray) -> np.ndarray:
    """The same for URLs that differ only in their scheme, `www.`, the case of the host, or a final slash."""
    parts = pc.extract_regex(urls, r"(?is)^(?:https?://)?(?:www\.)?(?P<host>[^/?#]*)(?P<rest>[^#]*)")
    host, rest = (pc.struct_field(parts, name) for name in ("host", "rest"))
    pages = pc.binary_join_element_wise(pc.utf8_lower(host), pc.utf8_rtrim(rest, "/"), "")
    return text_hashes(pages).view(np.int64)


def rows_with_opt_outs(datasets: Sequence[Dataset]) -> list[RowRange]:
    """Where these datasets may record an opt-out, apart from their documents. Each is for `read_opt_outs`."""
    found: list[RowRange] = []
    for dataset in datasets:
        if dataset.report.get("skipped") and dataset.folder.sizes(SKIPPED):
            found += dataset.skipped().parts
        if dataset.report and dataset.folder.exists(OPT_OUTS):
            found += with_files(dataset.folder, [OPT_OUTS]).parts
    return found


def read_opt_outs(rows: RowRange) -> pa.Table:
    if rows.file.name == OPT_OUTS:
        return pa.concat_tables(rows.read(_COLUMNS))
    return pa.concat_tables(map(_among_skipped, rows.read(_OF_SKIPPED)))


def inherit_opt_outs(folder: Folder, parents: Sequence[Dataset]) -> None:
    """Save the opt-outs that the parents know of, unless that is done. The new dataset may lack any of those pages."""
    if folder.row_count(OPT_OUTS) is not None:
        return
    reads = [partial(read_opt_outs, rows) for rows in rows_with_opt_outs(parents)]
    reads += [
        partial(_among_documents, rows)
        for parent in parents
        for rows in parent.parts
        if "opt_out" in rows.file.schema.names
    ]
    with (
        folder.writing(OPT_OUTS) as file,
        pq.ParquetWriter(file, _COLUMNS, compression="zstd", write_page_checksum=True) as writer,
    ):
        for table in filter(len, computed(task("read-opt-outs", read) for read in reads)):
            writer.write_table(table)


def _among_skipped(skipped: pa.Table) -> pa.Table:
    """Of the rows that were removed for an opt-out, or that had one too."""
    noted = pc.struct_field(pc.extract_regex(skipped["detail"], rf"{OPTS_OUT}(?P<names>[a-z,]+)$"), "names")
    names = pc.if_else(pc.equal(skipped["reason"], "opt_out"), skipped["detail"], noted)
    opted = skipped.filter(pc.is_valid(names))
    crawls = pc.extract_regex(opted["warc_filename"], r"(?:^|/)(?P<crawl>CC-MAIN-\d{4}-\d\d)/")
    columns = {
        "page": page_hashes(opted["url"]),
        "crawl": pc.struct_field(crawls, "crawl"),
        "names": names.drop_null(),
    }
    return conformed(pa.table(columns), _COLUMNS)


def _among_documents(rows: RowRange) -> pa.Table:
    tables = rows.read(_OF_DOCUMENTS)
    opted = pa.concat_tables(
        one.filter(pc.match_substring_regex(one["opt_out"], "noai|tdm")) for one in tables
    )
    columns = [
        page_hashes(opted["url"]),
        fetch_times(opted).cast(pa.int64()),
        opted["crawl"],
        opted["opt_out"],
    ]
    return pa.table(columns, schema=_COLUMNS)
