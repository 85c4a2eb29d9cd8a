"""Searching the columnar index: as a dataframe, as a stream of tables, or as a count."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.compute.blobs import Blob, unpack
from ccrawl_dask.compute.staging import task
from ccrawl_dask.compute.tasks import computed, current_client
from ccrawl_dask.index.columnar.plan import SCAN_ROWS, plan_scans
from ccrawl_dask.index.columnar.scan import count_matches, read_matches
from ccrawl_dask.index.query import Query
from ccrawl_dask.schema import CAPTURES, empty_frame, to_frame

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd


def search_columnar(query: Query, crawls: Sequence[str], archive: Archive) -> dd.DataFrame:
    """The captures that match, in the index's order. Building the frame reads only manifests and footers.

    The partitions of a large row group share the task that reads it. To go through them one at a time
    without reading it again for each, use `stream_columnar`.
    """
    import dask
    import dask.dataframe as dd

    parts = []
    for scan in plan_scans(query, crawls, archive):
        blobs = task("scan-columnar", partial(read_matches, archive, scan, CAPTURES))
        shares = -(-scan.rows // SCAN_ROWS)
        parts += [task("unpack-captures", partial(_share, share, shares), blobs) for share in range(shares)]
    with dask.config.set({"dataframe.convert-string": False}):
        if not parts:
            return dd.from_pandas(empty_frame(CAPTURES), npartitions=1)
        return dd.from_delayed(parts, meta=empty_frame(CAPTURES), verify_meta=False, prefix="search-columnar")


def stream_columnar(
    query: Query, crawls: Sequence[str], archive: Archive, schema: pa.Schema = CAPTURES
) -> Generator[pa.Table]:
    """The same captures as tables, read a few scans ahead. Only the columns of `schema` are requested."""
    scans = plan_scans(query, crawls, archive)
    tasks = (task("scan-columnar", partial(read_matches, archive, scan, schema)) for scan in scans)
    with closing(computed(tasks, _ahead())) as results:
        for blobs in results:
            for blob in blobs:
                yield unpack([blob], schema)


def count_columnar(query: Query, crawls: Sequence[str], archive: Archive) -> int:
    """How many captures match. Only the columns that the filters need are requested."""
    scans = plan_scans(query, crawls, archive)
    return sum(
        computed((task("count-columnar", partial(count_matches, archive, s)) for s in scans), _ahead())
    )


def _ahead() -> int | None:
    """Without a client every running scan is in this process's memory."""
    return None if current_client() else 4


def _share(share: int, shares: int, blobs: list[Blob]) -> pd.DataFrame:
    return to_frame(
        unpack(blobs[len(blobs) * share // shares : len(blobs) * (share + 1) // shares], CAPTURES)
    )
