"""Generated lists of locations, in no order, with file names as long as Common Crawl's."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.measure import CACHE

_BATCH = 1_000_000


def file_name(number: int, subset: str = "warc") -> str:
    return (
        f"crawl-data/CC-MAIN-2026-30/segments/1783663951{number % 100:03}.29/{subset}/"
        f"CC-MAIN-20260710083340-20260710113340-{number // 100:05}.warc.gz"
    )


def scattered(count: int) -> Path:
    """A Parquet file of `count` locations of pages, spread evenly over 100,000 files of 1 GB."""
    path = CACHE / f"locations-{count}.parquet"
    if path.exists():
        return path
    CACHE.mkdir(exist_ok=True)
    random, names = np.random.default_rng(0), pa.array([file_name(number) for number in range(100_000)])
    schema = pa.schema(
        [("url", pa.string()), ("filename", pa.string()), ("offset", pa.int64()), ("length", pa.int64())]
    )
    with pq.ParquetWriter(path.with_suffix(".tmp"), schema, compression="zstd") as writer:
        for first in range(0, count, _BATCH):
            size = min(_BATCH, count - first)
            numbers = pa.array(random.integers(10**12, size=size)).cast(pa.string())
            columns = [
                pc.binary_join_element_wise("https://www.site.example/articles/2026/", numbers, ""),
                names.take(random.integers(len(names), size=size)),
                random.integers(10**9, size=size),
                random.integers(5_000, 50_000, size=size),
            ]
            writer.write_table(pa.table(columns, schema=schema), row_group_size=100_000)
    return path.with_suffix(".tmp").rename(path)
