"""Each main path at its usual size and at ten times that; and the task graph of a very large export."""

from __future__ import annotations

import _thread
import argparse
import contextlib
import random
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.locations import file_name, scattered
from benchmarks.measure import CACHE, PROGRAM, measure, served, show
from benchmarks.reduce_rows import generated
from ccrawl_dask.sample.records import Page, write_warc

_RECORDS_A_FILE = 1_000
_FETCH_SECONDS = 120  # how long the large export goes on after its plan
_WORDS = "the river rose in the night and people of a village carried their boats up to one higher road"
Command = Callable[[int, Path], list[object]]


def small_pages(count: int) -> Path:
    """Locations of pages of 2 kB, so that the cost of a record is not hidden by its conversion."""
    root = CACHE / "small-pages"
    listed = root / f"{count}.parquet"
    if listed.exists():
        return listed
    noise = random.Random(0)
    bodies = (
        f"<p>{' '.join(noise.choices(_WORDS.split(), k=400))}</p>".encode() for _ in range(_RECORDS_A_FILE)
    )
    pages = [Page(f"https://site.example/{number}", body) for number, body in enumerate(bodies)]
    places, rows = write_warc(root / "shared", pages), []
    for number in range(count // _RECORDS_A_FILE):
        for link in (root / file_name(number), root / str(count) / f"{number}.warc.gz"):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.hardlink_to(root / "shared")
        rows += [
            {"filename": file_name(number), "offset": offset, "length": length} for offset, length in places
        ]
    noise.shuffle(rows)
    pq.write_table(pa.Table.from_pylist(rows), listed, row_group_size=100_000)
    return listed


def _search(*flags: str) -> Command:
    return lambda n, out: [
        "search",
        "--input",
        generated(n),
        *flags,
        "--max-buffer",
        1_000_000,
        "--out",
        out / "o.parquet",
    ]


# The usual size of each, and its command.
PATHS: dict[str, tuple[int, Command]] = {
    "export by location": (
        10_000,
        lambda n, out: ["markdown", "export", "--locations", small_pages(n), "--out", out],
    ),
    "export of whole files": (
        4_000,
        lambda n, out: ["markdown", "export", "--warc", small_pages(n).with_suffix(""), "--out", out],
    ),
    "fetch --batch": (20_000, lambda n, out: ["fetch", small_pages(n), "--batch"]),
    "planning an export": (
        1_000_000,
        lambda n, out: ["markdown", "export", "--locations", scattered(n), "--out", out, "--dry-run"],
    ),
    "search with a filter": (500_000, _search("--status", "200")),
    "search --latest-only": (2_000_000, _search("--latest-only")),
}


def table(url: str) -> None:
    for name, (usual, command) in PATHS.items():
        runs = []
        for size in (usual, 10 * usual):
            with tempfile.TemporaryDirectory(dir=CACHE) as out:
                flags = ["--workers", 2, "--data-url", url, "--index-url", url]
                runs.append(measure([*PROGRAM, *command(size, Path(out)), *flags]))
        small, large = runs
        ratio = large.seconds / small.seconds
        times = f"{name}, {usual:,}: {small.seconds:.1f} s to {large.seconds:.1f} s"
        show(times, f"{ratio:.1f}x", "about 10x", ratio <= 12)
        for part, field in (("client and scheduler", "client_memory"), ("largest process", "peak_memory")):
            before, after = getattr(small, field), getattr(large, field)
            show(
                f"  {part}: {before / 1e6:.0f} MB to {after / 1e6:.0f} MB",
                f"{after / before:.2f}x",
                "at most 1.5x",
                after <= 1.5 * before,
            )


def graph(count: int, url: str) -> None:
    """Plan `count` locations, none of whose files exist, and watch the scheduler until it has fetched for a while."""
    import ccrawl_dask as cc
    from ccrawl_dask.job.cluster import open_cluster

    most, memory, stop = {False: 0, True: 0}, [0], threading.Event()
    locations = scattered(count)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    with tempfile.TemporaryDirectory(dir=CACHE) as out, open_cluster(None, 2, {}) as client:
        started, manifest = time.time(), Path(out, ".state/manifest.json")

        def watch() -> None:
            since_plan = 0.0
            while not stop.wait(0.1) and since_plan < _FETCH_SECONDS:
                since_plan = time.time() - manifest.stat().st_mtime if manifest.exists() else 0.0
                fetching = (
                    since_plan > 3
                )  # the sort's last tasks are forgotten a moment after the plan is frozen
                most[fetching] = max(most[fetching], len(client.cluster.scheduler.tasks))
                family = [psutil.Process(), *psutil.Process().children()]
                with contextlib.suppress(psutil.Error):
                    memory[0] = max(memory[0], *(process.memory_info().rss for process in family))
            if not stop.is_set():
                _thread.interrupt_main()

        threading.Thread(target=watch, daemon=True).start()
        try:
            with contextlib.suppress(KeyboardInterrupt):
                cc.export_markdown(locations, out, archive=cc.Archive(url, url), progress=False)
        finally:
            stop.set()
        planning = manifest.stat().st_mtime - started
    show(f"{count:,} locations: most tasks while planning ({planning:.0f} s)", f"{most[False]:,}")
    show("  most tasks while fetching", f"{most[True]:,}", "a few a thread", 0 < most[True] <= 16)
    show("  largest process", f"{memory[0] / 1e6:.0f} MB", "under 1 GB", memory[0] < 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["table", "graph"])
    parser.add_argument("--locations", type=int, default=100_000_000)
    arguments = parser.parse_args()
    if "table" in arguments.parts:
        with served(small_pages(_RECORDS_A_FILE).parent) as url:
            table(url)
    if "graph" in arguments.parts:
        with tempfile.TemporaryDirectory() as empty, served(Path(empty)) as url:
            graph(arguments.locations, url)


if __name__ == "__main__":
    main()
