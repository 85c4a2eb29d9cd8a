"""`curate --decontaminate`: GSM8K's problems planted in C4's documents, decoys, and the CPU with 100,000 items."""

from __future__ import annotations

import argparse
import html
import json
import random
import re
import tempfile
import textwrap
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import ccrawl_dask as cc
from benchmarks.curate_duplicates import read_records
from benchmarks.measure import CACHE, show
from ccrawl_dask.stages.decontaminate.files import read_benchmarks
from ccrawl_dask.stages.decontaminate.stage import DropContaminated


def _sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.?!]) +", text)


def _every(step: int, change: Callable[[str], str]) -> Callable[[str], str]:
    return lambda text: " ".join(
        change(word) if number % step == step - 1 else word for number, word in enumerate(text.split())
    )


FORMATTINGS: dict[str, Callable[[str], str]] = {
    "as published": str,
    "in capitals": str.upper,
    "without punctuation": lambda text: re.sub(r"[^\w\s]", "", text),
    "with spaces around punctuation": lambda text: re.sub(r"[^\w\s]", r" \g<0> ", text),
    "wrapped, in a quote": lambda text: textwrap.indent(textwrap.fill(text, 40), "> "),
    "with emphasis and escapes": _every(3, lambda word: "**" + re.sub(r"[$*_]", r"\\\g<0>", word) + "**"),
    "with links": _every(4, lambda word: f"[{word}](https://example.org/wiki/{len(word)})"),
    "with numbers as formulas": lambda text: re.sub(r"(\d+)/(\d+)", r"$\\frac{\1}{\2}$", text),
    "as a numbered list": lambda text: "\n".join(f"{n}. {one}" for n, one in enumerate(_sentences(text), 1)),
    "in a table": lambda text: "| Problem |\n| --- |\n| " + "<br>".join(_sentences(text)) + " |",
    "as JSON in code": lambda text: f"```json\n{json.dumps({'question': text})}\n```",
    "with HTML entities": lambda text: html.escape(text).replace(". ", ".&nbsp;"),
}
# The target is not about these, since the item's words have changed.
EDITS: dict[str, Callable[[str], str]] = {
    "with every 25th word replaced": _every(25, lambda word: "thing"),
    "without its last sentence": lambda text: " ".join(_sentences(text)[:-1]),
}


def planted(text: str, document: str, dice: random.Random) -> str:
    lines = document.split("\n")
    lines.insert(dice.randrange(len(lines) + 1), f"\n{text}\n")
    return "\n".join(lines)


def made_up_items(path: Path, problems: Sequence[str], count: int) -> Path:
    """Items as long as the problems, and of their words."""
    dice, words = random.Random(0), " ".join(problems).split()
    texts = (" ".join(dice.choices(words, k=len(dice.choice(problems).split()))) for _ in range(count))
    path.write_text("".join(json.dumps({"question": text}) + "\n" for text in texts))
    return path


def removed(groups: dict[str, list[str]], files: list[Path], folder: Path) -> dict[str, int]:
    """How many documents of each group `curate` removes."""
    rows = [
        {"url": f"https://{number}.example/{place}", "markdown": text, "opt_out": ""}
        for number, texts in enumerate(groups.values())
        for place, text in enumerate(texts)
    ]
    pq.write_table(pa.Table.from_pylist(rows), folder / "documents.parquet")
    cc.curate(folder / "documents.parquet", folder / "out", quality="off", dedup="off", decontaminate=files)
    urls = pq.read_table(folder / "out/skipped")["url"].to_pylist()
    return {name: sum(f"//{number}." in url for url in urls) for number, name in enumerate(groups)}


def measure_cpu(files: list[Path], groups: dict[str, list[str]]) -> None:
    started = time.process_time()
    stage = DropContaminated(read_benchmarks(list(map(str, files)), None))
    show(f"CPU to read and index {sum(stage.sizes):,} items, once", f"{time.process_time() - started:.1f} s")
    stage.setup()
    for name, texts in groups.items():
        table, started = pa.table({"markdown": texts}), time.process_time()
        for batch in table.to_batches(256):
            stage.run(pa.table(batch))
        each = 1000 * (time.process_time() - started) / len(texts)
        size = sum(map(len, texts)) / len(texts)
        show(
            f"CPU for a document, {name} ({size:,.0f} characters)",
            f"{each:.2f} ms",
            "at most 1 ms",
            each <= 1,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of labelled pages")
    parser.add_argument("--items", type=int, default=100_000, help="in all, with made-up ones")
    arguments, dice = parser.parse_args(), random.Random(0)
    labelled = arguments.data / "labelled"
    documents = [record["text"] for record in read_records(labelled / "c4.jsonl.gz")]
    problems, decoys = (
        [record["question"] for record in read_records(labelled / f"{name}.jsonl.gz")]
        for name in ("benchmarks", "benchmark-decoys")
    )
    groups = {
        name: [planted(change(problem), dice.choice(documents), dice) for problem in problems]
        for name, change in (FORMATTINGS | EDITS).items()
    }
    harmless = {
        "untouched documents": documents,
        "documents with a decoy": [planted(decoy, dice.choice(documents), dice) for decoy in decoys],
    }
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        more = made_up_items(Path(folder, "made-up.jsonl"), problems, arguments.items - len(problems))
        files = [labelled / "benchmarks.jsonl.gz", more]
        counts = removed(groups | harmless, files, Path(folder))
        for name in groups:
            share = counts[name] / len(problems)
            target = ("at least 98%", share >= 0.98) if name in FORMATTINGS else ()
            show(f"found of {len(problems):,}, {name}", f"{share:.1%}", *target)
        for name, texts in harmless.items():
            share = counts[name] / len(texts)
            show(f"removed of {len(texts):,} {name}", f"{share:.2%}", "under 0.5%", share < 0.005)
        measure_cpu(files, {"untouched": documents, "with an item": groups["as published"]})


if __name__ == "__main__":
    main()
