"""From WARC files to a curated corpus, beside datatrove doing the same in two processes.

datatrove stops at the MinHash signatures. Our side also finds the duplicates and removes them.
"""

from __future__ import annotations

import argparse
import json
import shlex
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.curate_quality import datatrove_python
from benchmarks.export import pack
from benchmarks.measure import CACHE, PROGRAM, Measured, measure
from benchmarks.race import add_race_options, race

SPEED_UP = 6
_WARM_UP_PAGES = 20


def ours(warcs: Path) -> Measured:
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        pages, corpus = Path(folder, "pages"), Path(folder, "corpus")
        common = ["--workers", 2, "--data-url", warcs, "--index-url", "http://127.0.0.1:9"]
        export = [*PROGRAM, "markdown", "export", "--warc", warcs, "--out", pages, *common]
        curate = [*PROGRAM, "curate", pages, "--out", corpus, "--quality", "fineweb", *common]
        run = measure(["sh", "-c", " && ".join(shlex.join(map(str, one)) for one in (export, curate))])
        exported, kept = (
            json.loads((out / "report.json").read_text())["documents"] for out in (pages, corpus)
        )
    print(f"  exported {exported:,} documents, and kept {kept:,}")
    return run


def datatrove(python: Path, warcs: Path) -> Measured:
    script = Path(__file__).with_name("datatrove_corpus.py")
    with tempfile.TemporaryDirectory(dir=CACHE) as out:
        run = measure([python, "-I", script, warcs, out], env={"HF_HUB_OFFLINE": "1"})
        kept = sum(file.read_bytes().count(b"\n") for file in Path(out, "corpus").glob("*.jsonl"))
    print(f"  datatrove kept {kept:,} documents")
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_race_options(parser, count=5_000)
    parser.add_argument("--datatrove-python", type=Path, help="an interpreter that already has datatrove")
    parser.add_argument("--largest", type=int, metavar="BYTES", help="take only pages up to this size")
    arguments = parser.parse_args()
    python = arguments.datatrove_python or datatrove_python()
    root = pack(arguments.pages, arguments.count, arguments.largest)
    if not arguments.resume:
        print("Warming up, to compile bytecode and fill the disk cache:")
        few = pack(arguments.pages, _WARM_UP_PAGES) / "warc"
        ours(few)
        datatrove(python, few)
    sides = {
        "export and curate": partial(ours, root / "warc"),
        "datatrove": partial(datatrove, python, root / "warc"),
    }
    race(sides, root / "corpus-runs.json", SPEED_UP, arguments)


if __name__ == "__main__":
    main()
