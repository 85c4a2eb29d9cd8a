"""Labelled pages as the network trains on them."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.extract.html.page import parse, title_of
from ccrawl_dask.extract.model.content import description_of
from ccrawl_dask.extract.model.features import Regions, numbers_of, regions_of
from ccrawl_dask.extract.model.measures import DESCRIBED, TITLED, Floats, measure
from ccrawl_dask.extract.model.visible import Visible, read_visible
from training import labels
from training.pages import SNIPPETS, LabelledPage
from training.unspaced import SCRIPTS

_EXCERPTED = 0.2  # the share of prose pages that also give an excerpt


@dataclass(frozen=True)
class Example:
    """Everything that training needs of one page; none of it depends on any other page."""

    site: str
    kind: str
    regions: Regions
    sizes: Floats
    numbers: tuple[Floats, Floats]  # as written, and in an unspaced script
    targets: Floats
    votes: Floats  # words for a page with a reference text, passages for the others
    reference_words: float


def examples_of(labelled: LabelledPage) -> Iterator[Example]:
    """The page, and now and then an excerpt: the crawl has short, bare pages, and the data has none."""
    html = labelled.html.encode(errors="replace")
    random = np.random.default_rng(zlib.crc32(html))
    tree = parse(html)
    whole = read_visible(tree)
    if not whole.page.blocks:
        return
    title, description = title_of(tree), description_of(tree)
    blocks = [labels.words(whole.page.text(block)) for block in range(len(whole.page.blocks))]
    if labelled.kind == SNIPPETS:
        targets, votes = labels.from_passages(blocks, labelled.wanted, labelled.unwanted)
    else:
        targets, votes = labels.from_text(blocks, labelled.text), np.array(list(map(len, blocks)), np.float32)

    def example(visible: Visible, targets: Floats, votes: Floats, words: float) -> Example:
        page, regions = visible.page, regions_of(visible)
        script = list(SCRIPTS.values())[random.integers(len(SCRIPTS))]
        measures = measure(page, title, description)
        unspaced = measure(replace(page, texts=[script(text).strip() or text for text in page.texts]), "", "")
        # The title and the description were not rewritten with the text.
        unspaced.counts[:, [TITLED, DESCRIBED]] = measures.counts[:, [TITLED, DESCRIBED]]
        numbers = numbers_of(regions, measures), numbers_of(regions, unspaced)
        return Example(labelled.site, labelled.kind, regions, measures.size, numbers, targets, votes, words)

    yield example(whole, targets, votes, len(labels.words(labelled.text)))
    content = targets > 0.5
    if labelled.kind in ("article", "documentation") and content.sum() > 8 and random.random() < _EXCERPTED:
        rank = content.cumsum()
        start = random.integers(rank[-1] - 4) * random.integers(2)
        kept = content & (rank > start) & (rank <= start + random.integers(2, 30))
        if (words := float(votes[kept] @ targets[kept])) > 15:
            yield example(_excerpt(whole, kept), targets[kept], votes[kept], words)


def _excerpt(visible: Visible, kept: NDArray[np.bool_]) -> Visible:
    """The page with only these blocks, and no attributes."""
    page = visible.page
    place = np.append(0, kept.cumsum())
    texts = [""] * len(page.texts)
    for _, first, last in compress(page.blocks, kept):
        texts[first:last] = page.texts[first:last]
    page = replace(
        page,
        starts=place[page.starts].tolist(),
        ends=place[page.ends].tolist(),
        texts=texts,
        blocks=list(compress(page.blocks, kept)),
        openers=list(compress(page.openers, kept)),
        media=[],
        controls=[],
        passed=[],
    )
    tags: dict[str, int] = {}
    numbers = [tags.setdefault(tag, len(tags)) for tag in page.tags]
    return Visible(page, tags, numbers, numbers)
