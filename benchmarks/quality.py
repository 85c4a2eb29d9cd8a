"""Extraction quality, speed and language accuracy, beside trafilatura and resiliparse.

Every quality figure of `main` comes from a model that was trained without any page of that page's site.
"""

from __future__ import annotations

import argparse
import gzip
import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

# Before numpy loads. One thread makes training repeatable, and no contestant uses more.
os.environ.update(OPENBLAS_NUM_THREADS="1", VECLIB_MAXIMUM_THREADS="1")

import trafilatura
from resiliparse.extract.html2text import extract_plain_text

from benchmarks.measure import show
from ccrawl_dask.errors import UsageError
from ccrawl_dask.extract.convert import html_to_markdown
from ccrawl_dask.extract.language import identifier, identify, language_code
from ccrawl_dask.extract.model.content import extract
from ccrawl_dask.extract.model.weights import Model
from training.examples import examples_of
from training.fit import Recipe, fit
from training.pages import SNIPPETS, LabelledPage, read_pages
from training.scores import reduce, score, word_f1
from training.unspaced import SCRIPTS, rewrite

MARGIN = 0.04
SPEED_UP = 5
LANGUAGE_ACCURACY = 0.97
UNSPACED_LOSS = 0.02
_TURN = 20  # pages that one contestant converts before the next, so that all meet the same load

CONTESTANTS: dict[str, Callable[[LabelledPage], str | None]] = {
    "main": lambda page: html_to_markdown(page.html, page.url),
    "trafilatura": lambda page: trafilatura.extract(
        page.html, url=page.url or None, output_format="markdown", include_links=True
    ),
    "resiliparse": lambda page: extract_plain_text(
        page.html, main_content=True, alt_texts=False, list_bullets=False
    ),
}


def race(pages: Sequence[LabelledPage]) -> tuple[dict[str, list[str]], dict[str, list[float]]]:
    """Each contestant's output and CPU seconds, page by page."""
    outputs: dict[str, list[str]] = {name: [] for name in CONTESTANTS}
    seconds: dict[str, list[float]] = {name: [] for name in CONTESTANTS}
    for contestant in CONTESTANTS.values():
        contestant(pages[0])
    for start in range(0, len(pages), _TURN):
        for name, contestant in CONTESTANTS.items():
            for page in pages[start : start + _TURN]:
                began = time.process_time()
                outputs[name].append(contestant(page) or "")
                seconds[name].append(time.process_time() - began)
    return outputs, seconds


def held_out_models(pages: Sequence[LabelledPage], folds: int) -> list[Model]:
    """For each fold, a model that has learned nothing from it."""
    examples = [(page.fold(folds), example) for page in pages for example in examples_of(page)]
    return [fit([example for own, example in examples if own != fold], Recipe()) for fold in range(folds)]


def held_out(page: LabelledPage, html: str, models: Sequence[Model]) -> str:
    """This markup's main content, by the model that never saw the page's site."""
    return extract(html.encode(errors="replace"), page.url, True, False, models[page.fold(len(models))])[0]


def show_quality(pages: Sequence[LabelledPage], outputs: dict[str, list[str]]) -> None:
    scores = {name: score(pages, texts) for name, texts in outputs.items()}
    for figure, ours in scores["main"].items():
        target = scores["trafilatura"][figure] + (MARGIN if figure == "word F1" else 0)
        peers = f"trafilatura {scores['trafilatura'][figure]:.3f}, resiliparse {scores['resiliparse'][figure]:.3f}"
        show(f"{figure} ({peers})", f"{ours:.3f}", f">= {target:.3f}", ours >= target)


def show_speed(pages: Sequence[LabelledPage], seconds: dict[str, list[float]]) -> None:
    for name, each in seconds.items():
        show(f"pages a CPU-second, {name}", f"{len(each) / sum(each):.0f}")
    ratio = sum(seconds["trafilatura"]) / sum(seconds["main"])
    show("main against trafilatura, all pages", f"{ratio:.1f}x", f">= {SPEED_UP}x", ratio >= SPEED_UP)
    for label, snippets in (("pages with a reference text", False), ("snippet pages", True)):
        chosen = [number for number, page in enumerate(pages) if (page.kind == SNIPPETS) == snippets]
        theirs, ours = (sum(seconds[name][number] for number in chosen) for name in ("trafilatura", "main"))
        show(f"  on the {label}", f"{theirs / ours:.1f}x")


def show_unspaced(pages: Sequence[LabelledPage], models: Sequence[Model]) -> None:
    """The yardstick is the text chosen from the original page, rewritten afterwards and scored alike."""
    originals = [reduce(held_out(page, page.html, models)) for page in pages]
    for name, script in SCRIPTS.items():
        references = [script(page.text) for page in pages]
        before, after = (
            fmean(word_f1(*pair, _trigrams) for pair in zip(outputs, references, strict=True))
            for outputs in (
                map(script, originals),
                (held_out(page, rewrite(page.html, script), models) for page in pages),
            )
        )
        target = before - UNSPACED_LOSS
        figure = f"trigram F1, rewritten as {name} (before: {before:.3f})"
        show(figure, f"{after:.3f}", f">= {target:.3f}", after >= target)


def _trigrams(text: str) -> list[str]:
    """Unspaced text has no words to count."""
    letters = "".join(filter(str.isalpha, text))
    return [letters[start : start + 3] for start in range(len(letters) - 2)]


def show_language(data: Path) -> None:
    with gzip.open(data / "language" / "web-documents.jsonl.gz", "rb") as lines:
        documents = [json.loads(line) for line in lines]
    accuracy = fmean(
        identify(document["text"])[0] == language_code(document["lang"]) for document in documents
    )
    name = f"language accuracy on web-documents, {identifier()}"
    show(name, f"{accuracy:.3f}", f">= {LANGUAGE_ACCURACY}", accuracy >= LANGUAGE_ACCURACY)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("CCRAWL_DASK_TEST_DATA"))
    parser.add_argument("--every", type=int, default=1, help="use every Nth page")
    parser.add_argument("--folds", type=int, default=5, choices=range(2, 11))
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("give --data, or set CCRAWL_DASK_TEST_DATA")
    try:
        pages = read_pages(arguments.data, max(1, arguments.every))
    except UsageError as error:
        sys.exit(str(error))

    print(f"{len(pages):,} pages of {len({page.site for page in pages}):,} sites, {arguments.folds} folds")
    outputs, seconds = race(pages)
    show_speed(pages, seconds)
    models = held_out_models(pages, arguments.folds)
    # The shipped model has seen these pages, so it is timed but never scored.
    outputs["main"] = [held_out(page, page.html, models) for page in pages]
    show_quality(pages, outputs)
    show_unspaced([page for page in pages if page.kind != SNIPPETS][::6], models)
    show_language(arguments.data)


if __name__ == "__main__":
    main()
