"""A labelled page as the network trains on it."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace

import numpy as np

from ccrawl_dask.markdown.main.extract import describe
from ccrawl_dask.markdown.main.features import Regions, numbers_of
from ccrawl_dask.markdown.main.measures import Floats, measure
from ccrawl_dask.markdown.main.visible import read_visible
from ccrawl_dask.markdown.page import parse, title_of
from training import labels
from training.pages import SNIPPETS, LabelledPage
from training.unspaced import SCRIPTS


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
    reference_words: int


def example_of(labelled: LabelledPage) -> Example | None:
    """None for a page with no text."""
    tree = parse(labelled.html.encode(errors="replace"))
    visible = read_visible(tree)
    page = visible.page
    if not page.blocks:
        return None
    regions, measures = describe(tree, visible)
    script = list(SCRIPTS.values())[zlib.crc32(title_of(tree).encode()) % len(SCRIPTS)]
    rewritten = replace(page, texts=[script(text).strip() or text for text in page.texts])
    unspaced = measure(rewritten, "", "")
    # The title and the description were not rewritten with the text.
    unspaced.counts[:, 4:6] = measures.counts[:, 4:6]
    unspaced = replace(unspaced, titled=measures.titled)

    blocks = [labels.words(page.text(block)) for block in range(len(page.blocks))]
    if labelled.kind == SNIPPETS:
        targets, votes = labels.from_passages(blocks, labelled.wanted, labelled.unwanted)
    else:
        targets, votes = labels.from_text(blocks, labelled.text), np.array(list(map(len, blocks)), np.float32)
    numbers = numbers_of(regions, measures), numbers_of(regions, unspaced)
    words = len(labels.words(labelled.text))
    return Example(labelled.site, labelled.kind, regions, measures.size, numbers, targets, votes, words)
