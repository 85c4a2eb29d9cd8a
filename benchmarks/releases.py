"""An export, a curation, a fetch and two reductions, run alternately from two checkouts of this package."""

from __future__ import annotations

import argparse
import statistics
import tempfile
from pathlib import Path

from benchmarks.curate import exported
from benchmarks.export import pack
from benchmarks.measure import CACHE, PROGRAM, Measured, measure, served, show
from benchmarks.reduce import MAX_BUFFER, REDUCTIONS
from benchmarks.reduce_rows import generated


def run(checkout: Path, command: list[object], url: str) -> Measured:
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        words = [str(word).replace("OUT", f"{folder}/out") for word in command]
        environment = {"PYTHONPATH": str(checkout.resolve()), "PYTHONSAFEPATH": "1"}
        return measure([*PROGRAM, *words, "--data-url", url, "--index-url", url], env=environment)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("pages", type=Path, help="a folder of WARC files, or of JSON Lines with url and html")
    parser.add_argument("--only", nargs="+", help="the names of the cases to run")
    parser.add_argument("--count", type=int, default=5_000, help="pages to export and fetch")
    parser.add_argument("--records", type=int, default=5_000_000, help="records to reduce")
    arguments = parser.parse_args()
    is_reducing = not set(arguments.only or ["at"]) <= {"export", "curate", "fetch"}
    root, rows = pack(arguments.pages, arguments.count), generated(arguments.records) if is_reducing else None
    locations, reducing = root / "locations.jsonl", ["--workers", 2, "--max-buffer", MAX_BUFFER]
    cases: dict[str, list[object]] = {
        "export": ["markdown", "export", "--locations", locations, "--out", "OUT", "--workers", 2],
        "curate": ["curate", exported(arguments.pages, arguments.count), "--out", "OUT", "--workers", 2],
        "fetch": ["fetch", locations, "--batch", "--gap", 0],
        **{
            flags.split()[0][2:]: [
                "search",
                "--input",
                rows,
                *flags.split(),
                *reducing,
                "--out",
                "OUT.parquet",
            ]
            for flags in REDUCTIONS
        },
    }
    with served(root) as url:
        for name in arguments.only or cases:
            pairs = [[run(one, cases[name], url) for one in (arguments.old, arguments.new)] for _ in range(3)]
            for side, runs in zip(("old", "new"), zip(*pairs, strict=True), strict=True):
                seconds = ", ".join(f"{one.seconds:.1f}" for one in runs)
                memory, scratch = max(one.peak_memory for one in runs), max(one.peak_scratch for one in runs)
                show(f"{name}, {side}: {seconds} s", f"{memory / 1e6:.0f} MB, scratch {scratch / 1e6:.0f} MB")
            ratio = statistics.median(new.seconds / old.seconds for old, new in pairs)
            show(f"{name}: median of new over old", f"{ratio:.2f}x", "at most 1.1x", ratio <= 1.1)


if __name__ == "__main__":
    main()
