"""The benchmark's three measures of extracted text."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import fmean, harmonic_mean

from training.pages import SNIPPETS, LabelledPage

_TARGET = r"\((?:[^()\s]|\([^()\s]*\))*(?: \"[^\"]*\")?\)"
_IMAGE = re.compile(rf"(?<!\\)!\[(?:\\.|[^\]\\])*\]{_TARGET}")
_LINK_END = re.compile(rf"\]{_TARGET}")
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
_WORD = re.compile(r"\w+")


def reduce(markdown: str) -> str:
    """Markdown without its images, link targets and escapes."""
    return _ESCAPE.sub(r"\1", _LINK_END.sub("]", _IMAGE.sub("", markdown)))


def words(text: str) -> list[str]:
    """Lower-case words."""
    return _WORD.findall(text.lower())


def _precision_recall(found: Iterable[Hashable], wanted: Iterable[Hashable]) -> tuple[float, float]:
    ours, theirs = Counter(found), Counter(wanted)
    overlap = (ours & theirs).total()
    return overlap / max(1, ours.total()), overlap / max(1, theirs.total())


def word_f1(markdown: str, reference: str, tokens: Callable[[str], Iterable[str]] = words) -> float:
    """F1 of one page's tokens, as multisets."""
    return harmonic_mean(_precision_recall(tokens(reduce(markdown)), tokens(reference)))


def _shingles(text: str) -> Iterable[Hashable]:
    tokens = _WORD.findall(text)
    return zip(*(tokens[n:] for n in range(4)), strict=False)


def _spaced(text: str) -> str:
    return " ".join(_WORD.findall(text.replace("_", " ")))


def score(pages: Sequence[LabelledPage], outputs: Sequence[str]) -> dict[str, float]:
    """Word F1 in all and by page type, shingle F1 on articles, and snippet F1."""
    by_kind: dict[str, list[float]] = {}
    shingles = []
    found = missed = intruding = 0
    for page, markdown in zip(pages, outputs, strict=True):
        if page.kind == SNIPPETS:
            text = _spaced(reduce(markdown))
            hits = sum(_spaced(passage) in text for passage in page.wanted)
            found, missed = found + hits, missed + len(page.wanted) - hits
            intruding += sum(_spaced(passage) in text for passage in page.unwanted)
            continue
        by_kind.setdefault(page.kind, []).append(word_f1(markdown, page.text))
        if page.kind == "article":
            shingles.append(_precision_recall(_shingles(reduce(markdown)), _shingles(page.text)))
    return {
        "word F1": fmean(f1 for scores in by_kind.values() for f1 in scores),
        **{f"word F1, {kind}": fmean(by_kind[kind]) for kind in sorted(by_kind)},
        "shingle F1, article": harmonic_mean([fmean(column) for column in zip(*shingles, strict=True)]),
        "snippet F1": 2 * found / max(1, 2 * found + missed + intruding),
    }
