"""`--reuse` of a large export, after a crawl in which every page has moved and one in a hundred has changed."""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.growth import small_pages
from benchmarks.measure import CACHE, PROGRAM, measure, served, show
from ccrawl_dask.schema import with_columns

_PART_ROWS = 50_000


def enlarged(small: Path, out: Path, count: int) -> None:
    """A dataset of `count` rows with their own URLs, digests and texts, which would take an hour to export."""
    seed, report = pq.read_table(small / "data"), json.loads((small / "report.json").read_text())
    (out / "data").mkdir(parents=True)
    for number, first in enumerate(range(0, count, _PART_ROWS)):
        numbers = np.arange(first, min(first + _PART_ROWS, count))
        rows = seed.take(numbers % len(seed))
        texts = [f"{text} {n}" for text, n in zip(rows["markdown"].to_pylist(), numbers, strict=True)]
        rows = with_columns(rows, url=_urls(numbers), content_digest=_digests(numbers), markdown=texts)
        pq.write_table(
            rows, out / f"data/part-{number:05}.parquet", row_group_size=10_000, compression="zstd"
        )
    counts = {"documents": count, "locations": count, "parts": -(-count // _PART_ROWS)}
    (out / "report.json").write_text(json.dumps({**report, **counts}))


def _urls(numbers: np.ndarray) -> pa.Array:
    return pa.array([f"https://site{n % 977}.example/pages/{n}" for n in numbers])


def _digests(numbers: np.ndarray) -> pa.Array:
    return pa.array([f"{n:032X}" for n in numbers])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    count, runs = parser.parse_args().rows, []
    with served(small_pages(1_000).parent) as url, tempfile.TemporaryDirectory(dir=CACHE) as name:
        export = [*PROGRAM, "markdown", "export", "--data-url", url, "--index-url", url, "--workers", 2]
        measure([*export, "--locations", small_pages(1_000), "--out", (folder := Path(name)) / "small"])
        for size in (count // 10, count):
            enlarged(folder / "small", old := folder / f"old-{size}", size)
            numbers = np.arange(size)
            digests = [None if n % 100 == 0 else one for n, one in enumerate(_digests(numbers).to_pylist())]
            locations = with_columns(pq.read_table(small_pages(size)), url=_urls(numbers), digest=digests)
            pq.write_table(locations, listed := folder / f"{size}.parquet", row_group_size=100_000)
            runs.append(
                measure([*export, "--locations", listed, "--reuse", old, "--out", folder / f"new-{size}"])
            )
            report = json.loads((folder / f"new-{size}/report.json").read_text())
            assert report["unchanged"] == size - size // 100, report
            show(
                f"{size:,} rows, scratch of {runs[-1].peak_scratch / 1e6:.0f} MB", f"{runs[-1].seconds:.0f} s"
            )
    memory = runs[1].peak_memory
    show("largest process", f"{memory / 1e6:.0f} MB", "under 1 GB", memory < 1e9)


if __name__ == "__main__":
    main()
