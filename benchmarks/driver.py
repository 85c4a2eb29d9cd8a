"""How many locations per second an export's driver hands out when its storage is slow and the work is free.

The dataset's folder answers every call after a delay, as an object store would. The stub for a chunk's work
saves a fragment without fetching anything, and the stub for assembly only counts. Cutting parts, recording
them and removing their fragments are real. The peer is the same run with no delay.
"""

from __future__ import annotations

import argparse
import dataclasses
import functools
import statistics
import time
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa
from distributed import Client, LocalCluster
from fsspec.implementations.memory import MemoryFileSystem

from benchmarks.measure import show
from ccrawl_dask.archive.config import Archive
from ccrawl_dask.dataset.folder import FRAGMENTS, Folder
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.results import PartResult
from ccrawl_dask.runner import drive
from ccrawl_dask.runner.pipeline import Pipeline
from ccrawl_dask.runner.source import Source
from ccrawl_dask.runner.work import TaskResult, Work
from ccrawl_dask.sources.location_part import LocationPart
from ccrawl_dask.sources.pages import Pages
from ccrawl_dask.sources.plan import write_plan
from ccrawl_dask.warc.plan import Coalescing

_PART = 50_000


class SlowStore:
    """A file system in memory on which each call waits. Removing up to 1,000 files is one call, as on S3."""

    async_impl = True

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return functools.partial(self.call, name)

    def call(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        time.sleep(self.seconds)
        return getattr(MemoryFileSystem(), name)(*arguments, **keywords)


def save_fragments(part: LocationPart, work: Work, chunk: pa.Table) -> TaskResult:
    for rank in chunk["rank"].to_numpy()[::250]:
        work.folder.system.pipe_file(
            work.folder.path(f"{work.fragments(part.number).path}/{rank}.parquet"), b""
        )
    return TaskResult()


def count(work: Work, part: LocationPart, replacements: object, planned: int, checks: object) -> PartResult:
    return PartResult(part.number, True, planned, {}, {}, [], {})


def rate(client: Client, parts: int, latency: float) -> float:
    MemoryFileSystem.store.clear()
    folder, rows = Folder(SlowStore(0), "/out", "out"), np.arange(_PART)
    marks = dict.fromkeys(("repeat", "copy", "later"), np.zeros(_PART, bool))
    for number in range(parts):
        names = [f"crawl-data/CC-MAIN-2026-30/warc/{number}-{row // 20}.warc.gz" for row in rows]
        write_plan(
            folder,
            number,
            pa.table({"filename": names, "offset": rows << 21, "length": rows * 0 + 999, **marks}),
        )
    folder = dataclasses.replace(folder, system=SlowStore(latency))
    manifest = Manifest({}, {}, parts, parts * _PART, [], [], part_locations=[_PART] * parts)
    work = Work(Archive("http://127.0.0.1:1/").for_run(), folder, Pipeline(()), {})
    driver, started = drive.Driver(client, work, Source(), manifest, {}), time.monotonic()
    with (
        mock.patch.object(drive, "assemble", count),
        mock.patch.object(LocationPart, "convert", save_fragments),
    ):
        driver.run({n: LocationPart(n, folder, Pages(), Coalescing()) for n in range(parts)}, lambda: None)
    seconds = time.monotonic() - started
    assert len(driver.results) == parts and not any(FRAGMENTS in name for name in MemoryFileSystem.store)
    return parts * _PART / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", type=int, default=10)
    parser.add_argument("--threads", type=int, default=64)
    arguments = parser.parse_args()
    local = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": "127.0.0.1:0",
        "memory_limit": None,
    }
    with (
        LocalCluster(n_workers=1, threads_per_worker=arguments.threads, processes=False, **local) as cluster,
        Client(cluster) as client,
    ):
        runs = [[rate(client, arguments.parts, latency) for latency in (0.05, 0)] for _ in range(3)]
    slow, quick = (statistics.median(column) for column in zip(*runs, strict=True))
    show(
        "locations per second at 50 ms",
        f"{slow:,.0f}, against {quick:,.0f} with none",
        "20,000",
        slow >= 20_000,
    )


if __name__ == "__main__":
    main()
