"""How the time and memory of `curate --dedup-paragraphs` and `--decontaminate` grow with the number of documents."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.curate import curate
from benchmarks.measure import CACHE, show

_ROWS_A_FILE, _WORDS, _NOTICES, _ITEMS = 50_000, 40, 10_000, 100_000
_DOCUMENTS_FOR_AN_ITEM = 1_000


def generated(count: int) -> tuple[Path, Path]:
    """A dataset of random paragraphs, and a benchmark of which some documents have an item.

    Every third document ends with a notice, a few of which are very common. Every tenth is a copy of the one before.
    """
    root, dice = CACHE / f"documents-with-notices-{count}", np.random.default_rng(0)
    dataset, benchmark = root / "dataset", root / "benchmark.jsonl"
    if benchmark.exists():
        return dataset, benchmark
    words = np.array(["".join(one) for one in dice.choice(list("abcdefghilmnoprstu"), (20_000, 6))], object)

    def paragraphs(count: int) -> list[str]:
        return [f"{' '.join(one[:20])}. {' '.join(one[20:])}." for one in dice.choice(words, (count, _WORDS))]

    notices, items = paragraphs(_NOTICES), paragraphs(_ITEMS)
    (dataset / "data").mkdir(parents=True, exist_ok=True)
    for first in range(0, count, _ROWS_A_FILE):
        numbers = range(first, min(count, first + _ROWS_A_FILE))
        texts = paragraphs(len(numbers))
        for place, number in enumerate(numbers):
            if number % 10 == 9:
                texts[place] = texts[place - 1]
            elif number % _DOCUMENTS_FOR_AN_ITEM == 0:
                texts[place] += f"\n\n{items[number // _DOCUMENTS_FOR_AN_ITEM % _ITEMS]}"
            elif number % 3 == 0:
                texts[place] += f"\n\n{notices[dice.zipf(1.3) % _NOTICES]}"
        columns = {
            "url": [f"https://site{n % 9_973}.example/{n}" for n in numbers],
            "markdown": texts,
            "language": ["eng"] * len(numbers),
            "opt_out": [""] * len(numbers),
        }
        pq.write_table(pa.table(columns), dataset / "data" / f"part-{first // _ROWS_A_FILE:05d}.parquet")
    benchmark.write_text("".join(json.dumps({"question": item}) + "\n" for item in items))
    return dataset, benchmark


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", choices=["dedup-paragraphs", "decontaminate"], help="by default both in one run"
    )
    parser.add_argument("--small", type=int, default=500_000, help="the smaller count of documents")
    arguments = parser.parse_args()
    seconds = []
    for count in (arguments.small, 10 * arguments.small):
        dataset, benchmark = generated(count)
        options = {
            "dedup-paragraphs": ["--dedup-paragraphs"],
            "decontaminate": ["--decontaminate", str(benchmark)],
        }
        run, report = curate(
            dataset,
            "--quality",
            "off",
            *(flag for name in options if arguments.only in (None, name) for flag in options[name]),
        )
        seconds.append(run.seconds)
        paragraphs, leaks = (
            report.get("repeated_paragraphs", {}).get("paragraphs", 0),
            report["skipped"].get("contaminated", 0),
        )
        show(f"{count:,} documents, {paragraphs:,} paragraphs and {leaks:,} leaks", f"{run.seconds:.1f} s")
        show("  CPU for each document", f"{1000 * run.cpu_seconds / count:.3f} ms")
        show("  largest process", f"{run.peak_memory / 1e6:.0f} MB", "at most 1 GB", run.peak_memory <= 1e9)
    ratio = seconds[1] / seconds[0]
    show("time for ten times the documents", f"{ratio:.1f}x", "at most 12x", ratio <= 12)


if __name__ == "__main__":
    main()
