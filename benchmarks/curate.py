"""`curate`: CPU for each real document, and how time and memory grow with the number of small documents."""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.export import pack
from benchmarks.measure import CACHE, PROGRAM, Measured, measure, show

_ROWS_A_FILE, _WORDS = 50_000, 40


def exported(pages: Path, count: int) -> Path:
    """A dataset of real pages. They repeat under other URLs if the folder has fewer."""
    root = pack(pages, count)
    source = [
        "--locations",
        root / "locations.jsonl",
        "--data-url",
        root,
        "--index-url",
        "http://127.0.0.1:9",
    ]
    measure([*PROGRAM, "markdown", "export", *source, "--out", root / "dataset"])
    return root / "dataset"


def small_documents(count: int) -> Path:
    """A dataset of random sentences, in which every tenth document is a copy of the one before."""
    root, dice = CACHE / f"small-documents-{count}", np.random.default_rng(0)
    if (root / "finished").exists():
        return root
    (root / "data").mkdir(parents=True, exist_ok=True)
    words = np.array(["".join(one) for one in dice.choice(list("abcdefghilmnoprstu"), (20_000, 6))], object)
    for first in range(0, count, _ROWS_A_FILE):
        numbers = range(first, min(count, first + _ROWS_A_FILE))
        chosen = dice.choice(words, (len(numbers), _WORDS))
        chosen[9::10] = chosen[8:-1:10]
        columns = {
            "url": [f"https://site{n % 9_973}.example/{n}" for n in numbers],
            "markdown": [f"{' '.join(one[:20])}. {' '.join(one[20:])}." for one in chosen],
            "language": ["eng"] * len(numbers),
            "opt_out": [""] * len(numbers),
        }
        pq.write_table(pa.table(columns), root / "data" / f"part-{first // _ROWS_A_FILE:05d}.parquet")
    (root / "finished").touch()
    return root


def curate(dataset: Path, *flags: str) -> tuple[Measured, dict]:
    with tempfile.TemporaryDirectory(dir=CACHE) as out:
        run = measure([*PROGRAM, "curate", dataset, "--out", out, *flags])
        return run, json.loads(Path(out, "report.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", type=Path, nargs="?", help="a folder of labelled pages or WARC files")
    parser.add_argument("--real", type=int, default=10_000, help="how many real pages; 0 leaves them out")
    parser.add_argument(
        "--small", type=int, default=500_000, help="the smaller count of small documents, or 0"
    )
    arguments = parser.parse_args()
    if arguments.real and not arguments.pages:
        parser.error("name a folder of pages, or give --real 0")
    if arguments.real:
        (few, few_report), (many, report) = (
            curate(exported(arguments.pages, count), "--quality", "fineweb", "--dedup", "near")
            for count in (max(1, arguments.real // 100), arguments.real)
        )
        each = 1000 * (many.cpu_seconds - few.cpu_seconds) / (report["locations"] - few_report["locations"])
        show("CPU for each further real document", f"{each:.2f} ms", "at most 4 ms", each <= 4)
        show("the same with start-up included", f"{1000 * many.cpu_seconds / report['locations']:.2f} ms")
    if arguments.small:
        runs = []
        for count in (arguments.small, 10 * arguments.small):
            run, report = curate(small_documents(count))
            runs.append(run)
            show(f"{count:,} small documents, {report['documents']:,} kept", f"{run.seconds:.1f} s")
            show("  CPU for each document", f"{1000 * run.cpu_seconds / count:.3f} ms")
            show(
                "  largest process", f"{run.peak_memory / 1e6:.0f} MB", "at most 1 GB", run.peak_memory <= 1e9
            )
        ratio = runs[1].seconds / runs[0].seconds
        show("time for ten times the documents", f"{ratio:.1f}x", "at most 12x", ratio <= 12)


if __name__ == "__main__":
    main()
