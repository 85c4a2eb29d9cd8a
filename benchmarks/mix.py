"""`mix`: how its time and memory grow with the number of documents."""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.curate import small_documents
from benchmarks.measure import PROGRAM, measure, show
from ccrawl_dask.sample import open_sample


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=5_000_000)
    parser.add_argument("--tokenizer", help="by default the sample archive's")
    arguments, runs = parser.parse_args(), []
    with open_sample() as sample:
        for count in (arguments.documents // 10, arguments.documents):
            options = ["--tokenizer", arguments.tokenizer or sample.root / "tokenizer.json", "--workers", 2]
            options += ["--tokens", budget := 50 * count, "--validation", "1%", "--shard-size", "100MB"]
            with tempfile.TemporaryDirectory(dir=small_documents(count).parent) as out:
                runs.append(run := measure([*PROGRAM, "mix", small_documents(count), "--out", out, *options]))
                report = json.loads(Path(out, "report.json").read_text())
            show(f"{count:,} documents, of which {report['documents']:,} are taken", f"{run.seconds:.0f} s")
            filled = report["tokens"] / budget
            show("  tokens, as a share of the budget", f"{filled:.4%}", "within 1%", 0.99 <= filled <= 1)
    ratio, memory = runs[1].seconds / runs[0].seconds, runs[1].peak_memory
    show("time for ten times the documents", f"{ratio:.1f}x", "at most 12x", ratio <= 12)
    show("largest process", f"{memory / 1e6:.0f} MB", "under 1 GB", memory < 1e9)


if __name__ == "__main__":
    main()
