"""Measure curate's quality rules on labelled pages: what they keep, agreement with datatrove, and CPU time.

    python -m benchmarks.curate_quality --data DATA [--every N]

datatrove pins other versions of our libraries, so it gets an environment of its own under .bench/.
"""

from __future__ import annotations

import argparse
import gzip
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import ccrawl_dask as cc
from benchmarks.measure import CACHE, show
from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.language import identify
from ccrawl_dask.stages.quality import Rules, judge, load_rules
from ccrawl_dask.text.edits import mask_pii, without_links
from ccrawl_dask.text.prose import prose_of

REQUIREMENTS = (
    "datatrove[processing]==0.10.*",
    "spacy",
    "xxhash<4",
    "warcio",
    "faust-cchardet",
    "python-magic",
    "orjson",
    "lxml-html-clean",
)
COMPARED_TEXTS = 600
SHORTEST_ARTICLE = 1500  # bytes
BASIC, FINEWEB = load_rules("basic"), load_rules("fineweb")


@dataclass(frozen=True)
class Page:
    markdown: str
    reference: str
    title: str
    language: str
    is_article: bool


def labelled_pages(data: Path, every: int) -> Iterator[Page]:
    """The pages that have a reference text, converted by the default extractor."""
    for path in sorted(data.glob("extraction*/*.jsonl.gz")):
        with gzip.open(path) as lines:
            for number, line in enumerate(lines):
                if number % every or not (row := json.loads(line)).get("text"):
                    continue
                try:
                    markdown = cc.html_to_markdown(row["html"], url=row.get("url") or "")
                except UnreadableError:
                    continue
                is_article = row.get("page_type", "article") == "article"
                yield Page(markdown, row["text"], row.get("title") or "", identify(markdown)[0], is_article)


def datatrove_python() -> Path:
    """The interpreter of datatrove's environment, which is made on first use."""
    folder = CACHE / "datatrove"
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    wanted = "\n".join(REQUIREMENTS)
    if not stamp.is_file() or stamp.read_text() != wanted:
        made = subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=False)
        if made.returncode or subprocess.call([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS]):
            sys.exit("Cannot install datatrove. Name an interpreter that has it with --datatrove-python.")
        stamp.write_text(wanted)
    return python


def is_kept(rules: Rules, text: str, language: str, title: str = "") -> bool:
    return judge(rules, text, title, language)[1] is None


def show_share(name: str, results: Sequence[bool], target: float | None = None) -> None:
    share = sum(results) / len(results)
    figure = f"{sum(results)}/{len(results)} {share:.1%}"
    if target is None:
        show(name, figure)
    else:
        show(name, figure, f">= {target:.0%}", share >= target)


def cpu_ms(function: Callable[[Page], object], pages: Sequence[Page]) -> float:
    started = time.process_time()
    for page in pages:
        function(page)
    return (time.process_time() - started) * 1000 / len(pages)


def measure_basic(pages: Sequence[Page]) -> None:
    kept = defaultdict(list)
    for page in pages:
        if page.is_article and len(page.markdown.encode()) > SHORTEST_ARTICLE:
            kept[page.language].append(is_kept(BASIC, page.markdown, page.language, page.title))
    for language, results in sorted(kept.items(), key=lambda item: -len(item[1])):
        show_share(f"basic keeps articles: {language or 'unknown'}", results, 0.97)


def measure_fineweb(pages: Sequence[Page], python: Path) -> None:
    english = [page for page in pages if page.language == "eng"]
    compared = english[:: max(1, len(english) // COMPARED_TEXTS)]
    script = Path(__file__).with_name("datatrove_verdicts.py")
    texts = json.dumps([page.reference for page in compared])
    output = subprocess.run(
        [python, "-I", script], input=texts, stdout=subprocess.PIPE, text=True, check=True
    )
    answer = json.loads(output.stdout)
    theirs = [verdict is None for verdict in answer["verdicts"]]
    ours = [is_kept(FINEWEB, page.reference, "eng") for page in compared]
    on_markdown = [is_kept(FINEWEB, page.markdown, "eng") for page in compared]
    on_prose = [is_kept(FINEWEB, str(prose_of(page.markdown)), "eng") for page in compared]
    show_share("datatrove keeps English reference texts", theirs)
    show_share("fineweb keeps the same texts", ours)
    show_share("fineweb keeps the same pages' Markdown", on_markdown)
    show_share("fineweb agrees with datatrove", [a == b for a, b in zip(ours, theirs, strict=True)], 0.9)
    show_share(
        "same verdict on Markdown and prose", [a == b for a, b in zip(on_markdown, on_prose, strict=True)]
    )
    their_ms = answer["cpu_seconds"] * 1000 / len(compared)
    our_ms = cpu_ms(lambda page: judge(FINEWEB, page.reference, "", "eng"), compared)
    show("CPU a reference text: datatrove, ours", f"{their_ms:.1f}, {our_ms:.2f} ms")
    show("datatrove's CPU over ours", f"{their_ms / our_ms:.0f}x")


def measure_speed(pages: Sequence[Page]) -> None:
    def fineweb(page: Page) -> object:
        return judge(FINEWEB, page.markdown, page.title, page.language)

    real = cpu_ms(fineweb, pages)
    show("CPU a page: prose, signals and fineweb", f"{real:.2f} ms")
    english = (page for page in pages if page.language == "eng")
    short = [Page(" ".join(page.reference.split()[:50]), "", page.title, "eng", True) for page in english]
    show("CPU a document of 50 words", f"{cpu_ms(fineweb, short):.2f} ms")
    show("CPU a page: --mask-pii", f"{cpu_ms(lambda page: mask_pii(page.markdown), pages):.2f} ms")
    show("CPU a page: --no-links", f"{cpu_ms(lambda page: without_links(page.markdown), pages):.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    folder = os.environ.get("CCRAWL_DASK_TEST_DATA")
    parser.add_argument("--data", type=Path, default=folder, required=not folder, help="The data folder")
    parser.add_argument("--every", type=int, default=1, help="Use every Nth page")
    parser.add_argument("--datatrove-python", type=Path, help="An interpreter that already has datatrove")
    arguments = parser.parse_args()
    pages = list(labelled_pages(arguments.data, arguments.every))
    if not pages:
        sys.exit(f"{arguments.data} holds no labelled pages")
    measure_basic(pages)
    measure_speed(pages)
    measure_fineweb(pages, arguments.datatrove_python or datatrove_python())


if __name__ == "__main__":
    main()
