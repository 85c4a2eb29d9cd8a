"""Extraction quality, speed and language accuracy, beside trafilatura and the last release.

Pages of the training sets are scored by cross-validation, with a model that saw no page of their site.
DAnIEL is never trained on, and is scored with the model that ships.
"""

from __future__ import annotations

import argparse
import gzip
import json
import os
import sys
import time
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean

# Before numpy loads. One thread makes training repeatable, and no extractor uses more.
os.environ.update(OPENBLAS_NUM_THREADS="1", VECLIB_MAXIMUM_THREADS="1")

import trafilatura
from resiliparse.extract.html2text import extract_plain_text

from benchmarks.flaws import show_leftovers, show_sites
from benchmarks.measure import show
from ccrawl_dask.errors import UsageError
from ccrawl_dask.extract.convert import Conversion, convert_in_steps, html_to_markdown
from ccrawl_dask.extract.html.tree import as_shown, parse, title_of
from ccrawl_dask.extract.language import identifier, identify, language_code
from ccrawl_dask.extract.metadata.read import read_metadata
from ccrawl_dask.extract.model.content import extract, extract_in_steps
from ccrawl_dask.extract.model.weights import Model, load_model
from ccrawl_dask.extract.steps import Steps, finish, finish_together
from training.examples import examples_of
from training.fit import Settings, fit
from training.pages import SCORING_FOLDERS, SNIPPETS, LabelledPage, read_pages
from training.scores import mean_word_f1, reduce, shingle_f1, snippet_f1, word_f1
from training.sites import read_sites
from training.unspaced import SCRIPTS, rewrite

SPEED_UP = 5
LANGUAGE_ACCURACY = 0.97
UNSPACED_LOSS = 0.02
ALLOWED_LOSS = 0.003  # against the last release
DANIEL = "daniel"
NEWS = ("fundus", "fundus-eval", "news-2023")
# The scores of release 2ab89ac on all the pages, measured in the same way.
RELEASED = {
    "daniel": 0.9061,
    "daniel, ell": 0.8796,
    "daniel, eng": 0.9370,
    "daniel, pol": 0.8842,
    "daniel, rus": 0.8650,
    "daniel, zho": 0.9449,
    "fundus": 0.9558,
    "fundus-eval": 0.9903,
    "harvest-forums": 0.9453,
    "magic-html": 0.8940,
    "magic-html, article": 0.9165,
    "magic-html, forum": 0.8621,
    "news, shingle F1": 0.9379,
    "news-2023": 0.9245,
    "postlight": 0.8985,
    "readability": 0.9655,
    "set-aside sites, daniel": 0.9482,
    "set-aside sites, extraction-2": 0.9280,
    "set-aside sites, snippets, snippet F1": 0.9465,
    "set-aside sites, wcxb-dev": 0.9288,
    "snippets, snippet F1": 0.9461,
    "table layouts": 0.9156,
    "wcxb-dev": 0.8910,
    "wcxb-dev, article": 0.9576,
    "wcxb-dev, article, shingle F1": 0.9541,
    "wcxb-dev, collection": 0.7585,
    "wcxb-dev, documentation": 0.9380,
    "wcxb-dev, forum": 0.7991,
    "wcxb-dev, listing": 0.7386,
    "wcxb-dev, product": 0.6703,
    "wcxb-dev, service": 0.8621,
}
_FIRST_SETS = ("wcxb-dev", SNIPPETS)
_TURN = 12  # pages that one extractor converts before the next, so that all run under the same load
_TIMED_EVERY = 3
_BATCHED, _SINGLY = "main with metadata, in batches", "main with metadata, page by page"

Metric = Callable[[Sequence[LabelledPage], Sequence[str]], float]


def with_metadata(page: LabelledPage) -> Steps[None]:
    """The work that trafilatura does too: from HTML to Markdown. Also our limits and our metadata."""
    html = as_shown(page.html.encode(errors="replace"))
    yield
    tree = parse(html)
    read_metadata(tree, page.url, title_of(tree))
    yield
    markdown, _ = yield from extract_in_steps(tree, page.url, True, False, load_model())
    unicodedata.normalize("NFC", markdown)


def whole_conversion(page: LabelledPage) -> Steps[object]:
    """Decoding, the language and the simhash as well."""
    return convert_in_steps(
        page.html.encode(errors="replace"), page.url, "text/html; charset=utf-8", Conversion()
    )


def by_trafilatura(page: LabelledPage) -> str:
    url = page.url or None
    return trafilatura.extract(page.html, url=url, output_format="markdown", include_links=True) or ""


def by_resiliparse(page: LabelledPage) -> str:
    return extract_plain_text(page.html, main_content=True, alt_texts=False, list_bullets=False)


def show_speed(pages: Sequence[LabelledPage]) -> None:
    extractors: dict[str, Callable[[Sequence[LabelledPage]], object]] = {
        _BATCHED: lambda turn: finish_together(map(with_metadata, turn)),  # as an export does it
        "trafilatura": lambda turn: list(map(by_trafilatura, turn)),
        _SINGLY: lambda turn: list(map(finish, map(with_metadata, turn))),
        "resiliparse": lambda turn: list(map(by_resiliparse, turn)),
        "main in batches, with language and simhash": lambda turn: finish_together(
            map(whole_conversion, turn)
        ),
    }
    seconds = dict.fromkeys(extractors, 0.0)
    for extractor in extractors.values():
        extractor(pages[:1])
    for start in range(0, len(pages), _TURN):
        for name, extractor in extractors.items():
            began = time.process_time()
            extractor(pages[start : start + _TURN])
            seconds[name] += time.process_time() - began
    for name, total in seconds.items():
        show(f"pages/CPU-s, {name}", f"{len(pages) / total:.0f}")
    print(f"Against trafilatura, on {len(pages):,} pages:")
    for name in (_BATCHED, _SINGLY):
        ratio = seconds["trafilatura"] / seconds[name]
        show(name, f"{ratio:.1f}x", f">= {SPEED_UP}x", ratio >= SPEED_UP)


def held_out_models(pages: Sequence[LabelledPage], folds: int) -> list[Model]:
    """For each fold, a model that was trained on the other folds."""
    examples = [(page.fold(folds), examples_of(page)) for page in pages]
    return [fit([copies for own, copies in examples if own != fold], Settings()) for fold in range(folds)]


def held_out(page: LabelledPage, html: str, models: Sequence[Model]) -> str:
    """This markup's main content, by the model that never saw the page's site."""
    tree = parse(as_shown(html.encode(errors="replace")))
    return extract(tree, page.url, True, False, models[page.fold(len(models))])[0]


def has_table_layout(page: LabelledPage) -> bool:
    """Whether the page is from before HTML5, and has most of its text in a table that holds tables."""
    tree = parse(page.html.encode(errors="replace"))
    if tree.body is None or tree.css_first("article,main,nav,section") or not tree.css_first("table table"):
        return False
    tree.strip_tags(["script", "style"])
    largest = max(len(table.text(strip=True)) for table in tree.css("table:has(table)"))
    return largest > len(tree.body.text(strip=True)) / 2


def figures_of(page: LabelledPage) -> Iterator[tuple[str, Metric]]:
    """The name and the metric of each figure that the page counts towards."""
    if page.kind == SNIPPETS:
        yield f"{page.source}, snippet F1", snippet_f1
        if page.set_aside:
            yield f"set-aside sites, {page.source}, snippet F1", snippet_f1
        return
    yield page.source, mean_word_f1
    if page.source in ("wcxb-dev", "magic-html"):
        yield f"{page.source}, {page.kind}", mean_word_f1
    if page.source == "wcxb-dev" and page.kind == "article":
        yield f"{page.source}, article, shingle F1", shingle_f1
    if page.source in NEWS:
        yield "news, shingle F1", shingle_f1
    if page.source == DANIEL:
        yield f"{DANIEL}, {page.language}", mean_word_f1
    if page.set_aside:
        group = page.source if page.source in (DANIEL, *_FIRST_SETS) else "extraction-2"
        yield f"set-aside sites, {group}", mean_word_f1
    if page.source not in _FIRST_SETS and has_table_layout(page):
        yield "table layouts", mean_word_f1


def scores_of(pages: Sequence[LabelledPage], *outputs: Sequence[str]) -> dict[str, tuple[int, list[float]]]:
    """For each figure, its number of pages and the score of each extractor's outputs."""
    members: dict[tuple[str, Metric], list[int]] = {}
    for number, page in enumerate(pages):
        for figure in figures_of(page):
            members.setdefault(figure, []).append(number)
    return {
        name: (
            len(chosen),
            [metric([pages[n] for n in chosen], [texts[n] for n in chosen]) for texts in outputs],
        )
        for (name, metric), chosen in members.items()
    }


def show_quality(pages: Sequence[LabelledPage], ours: Sequence[str], all_pages: bool) -> None:
    print(f"{'word F1 unless named (pages)':<50}{'2ab89ac':>8}{'traf.':>10}{'main':>7}")
    scores = scores_of(pages, ours, [by_trafilatura(page) for page in pages])
    for name, (count, (score, peer)) in sorted(scores.items()):
        released = RELEASED.get(name) if all_pages else None
        target = max(peer, (released or 0) - ALLOWED_LOSS)
        before = "-" if released is None else f"{released:.3f}"
        label = f"{f'{name} ({count})':<51}{before:>7}"
        show(label, f"{peer:.3f}  {score:.3f}", f">= {target:.3f}", score >= target)


def show_unspaced(pages: Sequence[LabelledPage], models: Sequence[Model]) -> None:
    """Compare extracting from a rewritten page with rewriting what was extracted from the original."""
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
    parser.add_argument("--speed-only", action="store_true", help="only compare speeds, in about a minute")
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("give --data, or set CCRAWL_DASK_TEST_DATA")
    data, every = arguments.data, max(1, arguments.every)
    try:
        show_speed(read_pages(data, every=every * _TIMED_EVERY))
        if arguments.speed_only:
            return
        pages, unseen = read_pages(data, every=every), read_pages(data, SCORING_FOLDERS, every)
        sites = read_sites(data)[::every]
    except UsageError as error:
        sys.exit(str(error))

    print(f"{len(pages):,} pages of {len({page.site for page in pages}):,} sites, {arguments.folds} folds")
    models = held_out_models([*pages, *(built.page for built in sites)], arguments.folds)
    outputs = [held_out(page, page.html, models) for page in pages]
    outputs += [html_to_markdown(page.html, page.url) for page in unseen]
    show_quality(pages + unseen, outputs, all_pages=every == 1)
    show_leftovers(outputs)
    show_sites(sites, [held_out(built.page, built.page.html, models) for built in sites])
    show_unspaced([page for page in pages if page.source == "wcxb-dev"][::6], models)
    show_language(data)


if __name__ == "__main__":
    main()
