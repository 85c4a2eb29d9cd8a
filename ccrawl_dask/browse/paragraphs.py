"""What `inspect` shows of the paragraphs that `--dedup-paragraphs` removed."""

from __future__ import annotations

from collections.abc import Sequence

from ccrawl_dask.browse.survey import Sample
from ccrawl_dask.dataset.common_paragraphs import CommonParagraph, read_common_paragraphs
from ccrawl_dask.dataset.open import Dataset

PARAGRAPHS_TITLE = "The commonest repeated paragraphs, with the copies removed"
_MOST_LINES, _CHARACTERS = 10, 100


def repeated_paragraphs(dataset: Dataset) -> list[CommonParagraph]:
    return read_common_paragraphs(dataset.folder) if "repeated_paragraphs" in dataset.report else []


def paragraph_lines(paragraphs: Sequence[CommonParagraph]) -> list[str]:
    if not paragraphs:
        return []
    digits = len(f"{paragraphs[0]['copies']:,}")
    lines = (f"  {one['copies']:>{digits},} {one['text'][:_CHARACTERS]}…" for one in paragraphs[:_MOST_LINES])
    return ["", PARAGRAPHS_TITLE, *lines]


def paragraph_samples(paragraphs: Sequence[CommonParagraph]) -> list[Sample]:
    return [Sample("", f"{one['copies']:,} removed", one["text"]) for one in paragraphs]
