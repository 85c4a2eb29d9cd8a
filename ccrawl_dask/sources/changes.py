"""Which pages a dataset has added, changed and removed since an earlier one. A page is a URL that has a document."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from dask.delayed import Delayed

from ccrawl_dask.compute.engine import StoredTable, sort, store, task
from ccrawl_dask.dataset.folder import CHANGES, Folder
from ccrawl_dask.dataset.open import Dataset, RowRange
from ccrawl_dask.runner.passes import counts_in
from ccrawl_dask.schema import TEXT, document_fields
from ccrawl_dask.warc.plan import equals_previous

CHANGE_KINDS = ("added", "changed", "removed", "unchanged")
_PAGES = pa.schema({"url": TEXT, "digest": TEXT, "is_new": pa.bool_()})
_CHANGES = pa.schema({"url": pa.string(), "change": pa.string()})


def pages_of(dataset: Dataset, is_new: bool) -> list[Delayed]:
    return [task("read-pages", partial(_read, part, is_new)) for part in dataset.parts if len(part)]


def as_pages(urls: pa.ChunkedArray, digests: pa.ChunkedArray, is_new: bool) -> pa.Table:
    return pa.table(
        [pc.fill_null(urls, ""), pc.fill_null(digests, ""), np.full(len(urls), is_new)], _PAGES.names
    ).cast(_PAGES)


def compared(pages: Sequence[Delayed]) -> StoredTable:
    """Each `url` with its `change`, in order. It is unchanged if its captures have the same digests on both sides."""
    return sort(
        store(pages, _PAGES), _PAGES.names, together=1, finish=_changes, consume=True, max_buffer=1_000_000
    )


def counted_changes(changes: StoredTable) -> dict[str, int]:
    counts: Counter[str] = counts_in(changes, "change")
    return {kind: counts[kind] for kind in CHANGE_KINDS}


def write_changes(folder: Folder, changes: StoredTable) -> None:
    with folder.writing(CHANGES) as file, pq.ParquetWriter(file, _CHANGES, compression="zstd") as writer:
        for table in changes.tables():
            writer.write_table(table)


def _read(part: RowRange, is_new: bool) -> pa.Table:
    rows = pa.concat_tables(part.read(pa.schema(document_fields("url content_digest"))))
    return as_pages(rows["url"], rows["content_digest"], is_new)


def _changes(pages: pa.Table) -> pa.Table:
    if not len(pages):
        return _CHANGES.empty_table()
    pages = pages.filter(~equals_previous(pages, _PAGES.names))
    is_new, starts = pages["is_new"].to_numpy(), np.flatnonzero(~equals_previous(pages, ["url"]))
    new, old, common = (
        np.add.reduceat(one.astype(np.int64), starts)
        for one in (is_new, ~is_new, equals_previous(pages, ["url", "digest"]))
    )
    kinds = np.select(
        [old == 0, new == 0, old + new == 2 * common], ["added", "removed", "unchanged"], "changed"
    )
    return pa.table([pages["url"].take(starts).cast(pa.string()), kinds], schema=_CHANGES)
