"""How well `train` ranks documents that people labelled, what a score costs, and the memory of a large training.

Each model learns from the `train` split and scores the `test` split. Features and settings were chosen by
cross-validation on the `train` split alone.
"""

import argparse
import gzip
import json
import random
import statistics
import tempfile
import time
from pathlib import Path

import pyarrow as pa
from sklearn.metrics import roc_auc_score

import ccrawl_dask as cc
from benchmarks.measure import PROGRAM, measure, show
from ccrawl_dask.stages.score.stage import Score

CHARACTERS = 3_000


def read(path):
    with gzip.open(path) as file:
        return [json.loads(line) for line in file]


def write(path, texts):
    with path.open("w") as file:
        file.writelines(json.dumps({"text": text}) + "\n" for text in texts)
    return path


def trained(folder, rows, is_wanted):
    sides = [
        write(folder / f"{side}.jsonl", (row["text"] for row in rows if is_wanted(row) == side))
        for side in (True, False)
    ]
    cc.train(*sides, folder / "model.npz", progress=False)
    (stage := Score.opened("wanted", str(folder / "model.npz"), 64, None)).setup()
    return stage


def auc(folder, rows, is_wanted, examples=None):
    """With `examples`, the mean over five random samples of that size."""
    train, test = ([row for row in rows if row["split"] == split] for split in ("train", "test"))
    samples = [random.Random(seed).sample(train, examples) for seed in range(5)] if examples else [train]
    batch = pa.table({"markdown": [row["text"] for row in test]})
    return statistics.mean(
        roc_auc_score(list(map(is_wanted, test)), trained(folder, sample, is_wanted).run(batch)["wanted"])
        for sample in samples
    )


def milliseconds(stage, texts):
    """The median of five runs over the start of each text that is long enough."""
    batch = pa.table({"markdown": [text[:CHARACTERS] for text in texts if len(text) >= CHARACTERS]})
    runs = []
    for _ in range(5):
        started = time.process_time()
        stage.run(batch)
        runs.append(1000 * (time.process_time() - started) / len(batch))
    return statistics.median(runs)


def large_input(folder, texts, count):
    """Two files of documents that all differ, each made of lines drawn from real ones."""
    lines, dice = [line for text in texts for line in text.splitlines()], random.Random(0)
    halves = lines[: len(lines) // 2], lines[len(lines) // 2 :]
    return [
        write(folder / f"large-{side}.jsonl", ("\n".join(dice.choices(half, k=15)) for _ in range(count)))
        for side, half in enumerate(halves)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--documents", type=int, default=200_000, help="on each side of the large input")
    arguments = parser.parse_args()
    icelandic, english, swedish, sites, c4 = (
        read(arguments.data / f"labelled/{name}.jsonl.gz")
        for name in ("quality-icelandic", "quality-english", "registers", "sites", "c4")
    )
    groups = {
        "Icelandic quality": (icelandic, [lambda row: row["label"] == 1], 0.99),
        "English quality": (english, [lambda row: row["label"] == 1], 0.91),
        "Swedish NA, IN and IP": (
            swedish,
            [lambda row, label=label: label in row["labels"] for label in ("NA", "IN", "IP")],
            0.93,
        ),
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for title, (rows, questions, target) in groups.items():
            for examples in (None, 200):
                found = [auc(folder, rows, is_wanted, examples) for is_wanted in questions]
                mean, each = statistics.mean(found), ", ".join(f"{one:.3f}" for one in found)
                label = f"AUC, {title}" + (f" ({each})" if len(found) > 1 else "")
                if examples:
                    show(f"  from {examples} examples", f"{mean:.4f}")
                else:
                    show(label, f"{mean:.4f}", f"at least {target}", mean >= target)
        stage = trained(folder, english, groups["English quality"][1][0])
        for title, texts in (
            ("English text", [row["text"] for row in c4]),
            ("Swedish text", [row["text"] for row in swedish]),
            ("our Markdown of manuals", [cc.html_to_markdown(row["html"], row["url"]) for row in sites]),
        ):
            cost = milliseconds(stage, texts)
            show(
                f"CPU for {CHARACTERS:,} characters of {title}", f"{cost:.2f} ms", "at most 0.5", cost <= 0.5
            )
        texts = [row["text"] for row in (*c4, *swedish, *english, *icelandic)]
        positive, negative = large_input(folder, texts, arguments.documents)
        size = positive.stat().st_size + negative.stat().st_size
        run = measure(
            [*PROGRAM, "train", "--positive", positive, "--negative", negative, "--out", folder / "l.npz"]
        )
        show(
            f"Memory for {size / 1e9:.1f} GB of examples ({run.cpu_seconds:.0f} s of CPU)",
            f"{run.peak_memory / 1e6:.0f} MB",
            "under 1,000",
            run.peak_memory < 1e9,
        )


if __name__ == "__main__":
    main()
