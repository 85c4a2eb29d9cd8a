"""How well `curate --dedup near` agrees with brute-force Jaccard on real texts with seeded edits, and how it grows."""

from __future__ import annotations

import argparse
import gzip
import itertools
import json
import random
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import ccrawl_dask as cc
from benchmarks.measure import CACHE, PROGRAM, measure, show

# Each text gets one edited copy for each of these shares of its words or characters.
EDITED_SHARES = (0.003, 0.006, 0.01, 0.025, 0.05, 0.08, 0.11, 0.15)
# It also starts a chain of this many texts, each with a fortieth of the one before replaced.
CHAIN = 12
UNSPACED_LANGUAGES = ("zho", "jpn", "tha")


def read_records(path: Path) -> list[dict[str, str]]:
    with gzip.open(path, "rb") as file:
        return [json.loads(line) for line in file]


def edited(units: Sequence[str], share: float, rng: random.Random) -> list[str]:
    """A copy with about this share of the units replaced, deleted or inserted, each at a random place."""
    copy = list(units)
    for _ in range(max(1, round(share * len(units)))):
        place = rng.randrange(len(copy))
        removed, added = rng.choice([(1, 1), (1, 0), (0, 1)])
        copy[place : place + removed] = rng.choices(units, k=added)
    return copy


def family_of(text: str, spaced: bool, rng: random.Random) -> list[str]:
    units, space = (text.split(), " ") if spaced else (list(text), "")
    family, step = [units, *(edited(units, share, rng) for share in EDITED_SHARES)], len(units) // 40
    for _ in range(CHAIN):
        place = rng.randrange(len(units) - step)
        family.append(units := [*units[:place], *rng.choices(units, k=step), *units[place + step :]])
    return [space.join(one) for one in family]


def shingles(text: str, spaced: bool) -> set[tuple[str, ...]]:
    """The reference: 5-grams of the lower-cased text's words, or of its letters and digits."""
    units = re.findall(r"[^\W_]+" if spaced else r"[^\s\u3000-\u303f\uff01-\uff0f!-/:-@]", text.lower())
    return {tuple(units[n : n + 5]) for n in range(len(units) - 4)}


def jaccard(one: set[tuple[str, ...]], other: set[tuple[str, ...]]) -> float:
    return len(one & other) / len(one | other)


def save(folder: Path, texts: Sequence[str], first: int = 0) -> None:
    urls = [f"https://site.example/{first + n}" for n in range(len(texts))]
    pq.write_table(
        pa.table({"url": urls, "markdown": texts, "opt_out": [""] * len(texts)}), folder / f"{first}.parquet"
    )


def survivors_of(texts: Sequence[str]) -> dict[int, int]:
    """For each text that `curate` removes, the number of the one that it names in its place."""
    with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as out:
        save(Path(source), texts)
        cc.curate(source, out, quality="off", progress=False)
        removed = cc.read_dataset(out, skipped=True).compute()
    numbers = (removed[name].str.rpartition("/")[2].astype(int) for name in ("url", "duplicate_of"))
    return dict(zip(*numbers, strict=True))


def compare(name: str, originals: Sequence[str], spaced: bool, seeds: int = 1) -> None:
    removed, close_pairs, both_kept = [], 0, 0
    for seed in range(seeds):
        rng = random.Random(seed)
        families = [family_of(text, spaced, rng) for text in originals]
        texts, size = [text for family in families for text in family], len(families[0])
        survivors = survivors_of(texts)
        removed += [
            jaccard(shingles(texts[a], spaced), shingles(texts[b], spaced)) for a, b in survivors.items()
        ]
        for first in range(0, len(texts), size):
            family = {n: shingles(texts[n], spaced) for n in range(first, first + size)}
            close = [
                pair for pair in itertools.combinations(family, 2) if jaccard(*map(family.get, pair)) > 0.9
            ]
            close_pairs += len(close)
            both_kept += sum(survivors.keys().isdisjoint(pair) for pair in close)
    print(f"{name}: {len(originals)} texts, {len(removed):,} removed copies")
    show(
        "  least Jaccard of a removed text with its survivor",
        f"{min(removed):.3f}",
        "at least 0.65",
        min(removed) >= 0.65,
    )
    share = both_kept / close_pairs
    show(f"  both kept, of {close_pairs:,} pairs above 0.9", f"{share:.2%}", "under 2%", share < 0.02)


def growth(template: str, most: int) -> None:
    """Copies of one template that differ in a number."""
    seconds = []
    for count in (most // 10, most):
        with tempfile.TemporaryDirectory(dir=CACHE) as source, tempfile.TemporaryDirectory(dir=CACHE) as out:
            for first in range(0, count, 50_000):
                save(
                    Path(source),
                    [f"{template} {n}." for n in range(first, min(count, first + 50_000))],
                    first,
                )
            run = measure([*PROGRAM, "curate", source, "--out", out, "--quality", "off"])
            kept = json.loads(Path(out, "report.json").read_text())["documents"]
        seconds.append(run.seconds)
        show(
            f"{count:,} copies of one template, {kept} kept",
            f"{run.seconds:.1f} s",
            f"{run.peak_memory / 1e6:.0f} MB",
        )
    show(
        "time for ten times the copies",
        f"{seconds[1] / seconds[0]:.1f}x",
        "at most 12x",
        seconds[1] <= 12 * seconds[0],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of labelled pages")
    parser.add_argument("--copies", type=int, default=1_000_000, help="of one template; 0 leaves that out")
    arguments = parser.parse_args()
    CACHE.mkdir(exist_ok=True)
    pages = [record["text"] for record in read_records(arguments.data / "extraction/wcxb-dev-0.jsonl.gz")]
    pages = [text for text in pages if len(text.split()) >= 100]
    documents = read_records(arguments.data / "language/web-documents.jsonl.gz")
    unspaced = [record["text"] for record in documents if record["lang"] in UNSPACED_LANGUAGES]
    spaced = [record["text"] for record in documents if record["lang"] not in UNSPACED_LANGUAGES]
    compare("English pages", pages, spaced=True)
    compare("Other spaced languages", spaced[::2], spaced=True)
    compare("Chinese, Japanese and Thai", unspaced, spaced=False, seeds=10)
    if arguments.copies:
        growth(" ".join(pages[0].split()[:100]), arguments.copies)


if __name__ == "__main__":
    main()
