"""How well `curate --dedup near` agrees with brute-force Jaccard on real texts with seeded edits, and its cost."""

from __future__ import annotations

import argparse
import gzip
import itertools
import json
import random
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from ccrawl_dask.compute import engine
from ccrawl_dask.passes.duplicates import INPUT_SCHEMA, find_duplicates, keys_of

MIN_RECALL, MAX_FALSE_JOINS = 0.98, 0.01
MAX_MILLISECONDS = 1.0
# Each text gets one edited copy for each of these shares of its words or characters.
EDITED_SHARES = (0.003, 0.006, 0.01, 0.025, 0.05, 0.08, 0.11, 0.15)
RANGES = ((0.9, 1.01), (0.8, 0.9), (0.7, 0.8), (0.5, 0.7), (0.4, 0.5), (0.0, 0.5))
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


def shingles(text: str, spaced: bool) -> set[tuple[str, ...]]:
    """The reference: 5-grams of the lower-cased text's words, or of its characters other than white space."""
    units = re.findall(r"\S+" if spaced else r"\S", text.lower())
    return {tuple(units[n : n + 5]) for n in range(len(units) - 4)}


def survivors_of(texts: Sequence[str]) -> list[int]:
    """For each text, the number of the text that is kept in its place."""
    keys = keys_of(texts, "near").to_pylist()
    rows = [{**key, "part": 0, "rank": n, "url": str(n), "against": False} for n, key in enumerate(keys)]
    stored = engine.store(
        [engine.task("keys", pa.table, pa.Table.from_pylist(rows, INPUT_SCHEMA))], INPUT_SCHEMA
    )
    survivors = list(range(len(texts)))
    for table in find_duplicates(stored, "near").tables():
        for row in table.to_pylist():
            survivors[row["rank"]] = int(row["duplicate_of"] or row["rank"])
    return survivors


def compare(name: str, originals: Sequence[str], spaced: bool, seeds: int = 1) -> bool:
    """Print the share of pairs that end in one cluster, by similarity. Pairs are among a text and its copies."""
    pairs = []
    for seed in range(seeds):
        rng, texts = random.Random(seed), []
        for text in originals:
            units, space = (text.split(), " ") if spaced else (list(text), "")
            texts += [text, *(space.join(edited(units, share, rng)) for share in EDITED_SHARES)]
        survivors, family_size = survivors_of(texts), 1 + len(EDITED_SHARES)
        for first in range(0, len(texts), family_size):
            family = {n: shingles(texts[n], spaced) for n in range(first, first + family_size)}
            for a, b in itertools.combinations(family, 2):
                shared = len(family[a] & family[b])
                pairs.append(
                    (shared / (len(family[a]) + len(family[b]) - shared), survivors[a] == survivors[b])
                )
    print(f"{name}: {len(originals)} texts")
    shares = []
    for low, high in RANGES:
        joined = [is_joined for similarity, is_joined in pairs if low <= similarity < high]
        shares.append(sum(joined) / len(joined))
        print(f"  Jaccard {low:.1f} to {high:.1f}: {shares[-1]:7.2%} of {len(joined):,} pairs joined")
    return shares[0] >= MIN_RECALL and shares[-1] < MAX_FALSE_JOINS


def cost(name: str, texts: Sequence[str]) -> bool:
    started = time.process_time()
    keys_of(texts, "near")
    milliseconds = (time.process_time() - started) * 1000 / len(texts)
    print(
        f"keys of {name} (mean {sum(map(len, texts)) // len(texts):,} characters): {milliseconds:.3f} ms of CPU"
    )
    return milliseconds <= MAX_MILLISECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of labelled pages")
    data = parser.parse_args().data
    pages = [record["text"] for record in read_records(data / "extraction/wcxb-dev-0.jsonl.gz")]
    documents = read_records(data / "language/web-documents.jsonl.gz")
    unspaced = [record["text"] for record in documents if record["lang"] in UNSPACED_LANGUAGES]
    spaced = [record["text"] for record in documents if record["lang"] not in UNSPACED_LANGUAGES]
    passed = [
        compare("English pages", [text for text in pages if len(text.split()) >= 100], spaced=True),
        compare("Other spaced languages", spaced[::2], spaced=True),
        compare("Chinese, Japanese and Thai", unspaced, spaced=False, seeds=10),
        cost("English pages", pages),
        cost("unspaced texts", unspaced),
        cost("50 words", [" ".join(text.split()[:50]) for text in pages] * 20),
    ]
    print(
        f"Targets: {MIN_RECALL:.0%} above 0.9, under {MAX_FALSE_JOINS:.0%} below 0.5, {MAX_MILLISECONDS} ms"
    )
    if not all(passed):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
