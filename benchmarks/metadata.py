"""How often `published` and `author` are right on labelled pages, and what reading the metadata costs.

The rules were tuned on two thirds of the sites. The other third is scored separately.
"""

from __future__ import annotations

import argparse
import gzip
import json
import os
import re
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.measure import show
from ccrawl_dask.extract.html.tree import parse, title_of
from ccrawl_dask.extract.metadata.read import read_metadata

TARGETS = {"published": 0.83, "author": 0.65}


def same_author(found: str, label: str) -> bool:
    """Whether more than half of the words of each are in the other."""
    ours, theirs = (set(re.findall(r"\w+", text.lower())) for text in (found, label))
    return len(ours & theirs) > max(len(ours), len(theirs)) / 2


IS_RIGHT: dict[str, Callable[[str, str], bool]] = {"published": str.__eq__, "author": same_author}


def labelled_pages(data: Path) -> Iterator[tuple[dict[str, str], dict[str, str]]]:
    """Each page with its labels. An empty label means that the page was not labelled."""
    with gzip.open(data / "metadata" / "snippets.jsonl.gz", "rb") as lines:
        labels = {row["id"]: row for row in map(json.loads, lines)}
    for file in sorted(data.glob("extraction/snippets-*.jsonl.gz")):
        with gzip.open(file, "rb") as lines:
            for page in map(json.loads, lines):
                if row := labels.get(page["id"]):
                    author = "; ".join(row["author"]) if isinstance(row["author"], list) else row["author"]
                    yield page, {"published": row["date"], "author": author}


def is_set_aside(page: dict[str, str]) -> bool:
    site = (urlsplit(page["url"]).hostname or page["id"]).removeprefix("www.")
    return zlib.crc32(site.encode()) % 3 == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("CCRAWL_DASK_TEST_DATA"))
    data = parser.parse_args().data
    if data is None:
        parser.error("give --data, or set CCRAWL_DASK_TEST_DATA")

    results = []
    parsing = reading = 0.0
    for page, labels in labelled_pages(data):
        html = page["html"].encode(errors="replace")
        began = time.process_time()
        tree = parse(html)
        title = title_of(tree)
        parsed = time.process_time()
        metadata = read_metadata(tree, page["url"], title)
        parsing, reading = parsing + parsed - began, reading + time.process_time() - parsed
        results.append((is_set_aside(page), labels, metadata))

    for column, target in TARGETS.items():
        for name, groups in (("all sites", (False, True)), ("tuned on", (False,)), ("set aside", (True,))):
            pairs = [
                (getattr(metadata, column), labels[column])
                for aside, labels, metadata in results
                if aside in groups and labels[column]
            ]
            right = sum(IS_RIGHT[column](*pair) for pair in pairs)
            precision = right / sum(bool(found) for found, _ in pairs)
            figure = f"{column} right, {name} ({len(pairs)} pages, precision {precision:.3f})"
            show(figure, f"{right / len(pairs):.3f}", f">= {target}", right / len(pairs) >= target)
    show("CPU time of metadata per page", f"{reading / len(results) * 1000:.2f} ms")
    show("  as a multiple of parsing the page", f"{reading / parsing:.2f}x")


if __name__ == "__main__":
    main()
