"""The benchmark's three measures of extracted text."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import fmean, harmonic_mean

from training.pages import LabelledPage

_TARGET = r"\((?:[^()\s]|\([^()\s]*\))*(?: \"[^\"]*\")?\)"
_IMAGE = re.compile(rf"(?<!\\)!\[(?:\\.|[^\]\\])*\]{_TARGET}")
_LINK_END = re.compile(rf"\]{_TARGET}")
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
_WORD = re.compile(r"\w+")
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # kana and Chinese characters
_TOKEN = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")


def reduce(markdown: str) -> str:
    """Markdown without its images, link targets and escapes."""
    return _ESCAPE.sub(r"\1", _LINK_END.sub("]", _IMAGE.sub("", markdown)))


def words(text: str) -> list[str]:
    """Lower-case words. Each Chinese or Japanese character counts as one."""
    return _TOKEN.findall(text.lower())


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


def mean_word_f1(pages: Sequence[LabelledPage], outputs: Sequence[str]) -> float:
    """The mean of the pages' word F1."""
    return fmean(word_f1(markdown, page.text) for page, markdown in zip(pages, outputs, strict=True))


def shingle_f1(pages: Sequence[LabelledPage], outputs: Sequence[str]) -> float:
    """F1 of the mean precision and the mean recall of four-word shingles."""
    pairs = [
        _precision_recall(_shingles(reduce(markdown)), _shingles(page.text))
        for page, markdown in zip(pages, outputs, strict=True)
    ]
    return harmonic_mean([fmean(column) for column in zip(*pairs, strict=True)])


def snippet_f1(pages: Sequence[LabelledPage], outputs: Sequence[str]) -> float:
    """F1 over all the passages that should be in the output, and those that should not."""
    found = missed = intruding = 0
    for page, markdown in zip(pages, outputs, strict=True):
        text = _spaced(reduce(markdown))
        hits = sum(_spaced(passage) in text for passage in page.wanted)
        found, missed = found + hits, missed + len(page.wanted) - hits
        intruding += sum(_spaced(passage) in text for passage in page.unwanted)
    return 2 * found / max(1, 2 * found + missed + intruding)
