"""Small questions are quick: one URL, and `--help`, against the time that importing Dask takes."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.measure import PROGRAM, show
from ccrawl_dask.sample import open_sample

BASELINE = "import dask.dataframe, distributed"


def seconds(command: list[str], cache: str) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env={**os.environ, "XDG_CACHE_HOME": cache})
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats

    with open_sample() as sample, tempfile.TemporaryDirectory() as cache:
        endpoints = ["--data-url", sample.archive.data_url, "--index-url", sample.archive.index_url]
        search = [*PROGRAM, "search", "example.com/blog/ranges", *endpoints]
        cases = {
            BASELINE: ([sys.executable, "-c", BASELINE], None),
            "search URL": (search, 1.5),
            "search URL --via cdx": ([*search, "--via", "cdx"], 1.5),
            "--help": ([*PROGRAM, "--help"], 0.2),
            "search --help": ([*PROGRAM, "search", "--help"], 0.2),
        }
        # In turns, so that a busy moment falls on all alike. The first turn only warms the file cache.
        turns = [[seconds(command, cache) for command, _ in cases.values()] for _ in range(repeats + 1)][1:]

    medians = dict(zip(cases, map(statistics.median, zip(*turns, strict=True)), strict=True))
    for name, (_, target) in cases.items():
        ratio = medians[name] / medians[BASELINE]
        figure = f"{medians[name]:.2f} s, {ratio:.2f}x"
        show(name, figure, *((f"at most {target}x", ratio <= target) if target else ("", None)))


if __name__ == "__main__":
    main()
