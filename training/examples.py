"""Labelled pages as the network trains on them: each as it is, and in a few altered copies."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.extract.html.tree import parse
from ccrawl_dask.extract.model.features import Regions, numbers_of, regions_of
from ccrawl_dask.extract.model.head import Head, read_head
from ccrawl_dask.extract.model.measures import Floats, measure
from ccrawl_dask.extract.model.visible import Visible, read_visible
from ccrawl_dask.extract.mojibake import repair, repair_page
from training import labels
from training.pages import SNIPPETS, LabelledPage
from training.unspaced import SCRIPTS

_HTML5_TAGS = frozenset(
    ["article", "aside", "figcaption", "figure", "footer", "header", "main", "nav", "section"]
)


@dataclass(frozen=True)
class Example:
    """Everything that training needs of one page. None of it depends on any other page."""

    site: str
    source: str
    kind: str
    regions: Regions
    sizes: Floats
    numbers: Floats
    targets: Floats
    votes: Floats  # how much each block counts: its words, or else the labelled passages in it
    reference_words: float


@dataclass(frozen=True)
class _Labelled:
    """A page that has been cut into blocks, with a target for each."""

    visible: Visible
    head: Head
    targets: Floats
    votes: Floats
    reference_words: float


def examples_of(page: LabelledPage) -> list[Example]:
    """The page, then copies that resemble what the crawl has plenty of and the labelled data lacks."""
    html = repair_page(page.html.encode(errors="replace"))
    random = np.random.default_rng(zlib.crc32(html))
    tree = parse(html)
    visible = read_visible(tree)
    if not visible.page.blocks:
        return []
    whole = _label(page, visible, read_head(tree))
    copies = [whole]
    if random.random() < 0.5:
        copies.append(_in_unspaced_script(whole, random))
    # Old pages do not name their menus and sidebars, so the walk cannot skip them.
    old = _label(page, read_visible(tree, skip_menus=False), whole.head)
    if page.kind in ("article", "documentation") and (whole.targets > 0.5).sum() > 5:
        if random.random() < 0.7:
            old = _shortened(old, random)
        if random.random() < 0.4:
            copies.append(_shortened(whole, random))
        if random.random() < 0.3:
            copies.append(_bare_excerpt(whole, random))
    copies.append(_in_old_markup(old, random))
    return [_example(page, copy) for copy in copies]


def _label(page: LabelledPage, visible: Visible, head: Head) -> _Labelled:
    blocks = [labels.words(visible.page.text(block)) for block in range(len(visible.page.blocks))]
    reference = repair(f"{page.title}\n{page.text}")
    if page.kind == SNIPPETS:
        targets, votes = labels.from_passages(blocks, page.wanted, page.unwanted)
    else:
        targets, votes = labels.from_text(blocks, reference), np.array(list(map(len, blocks)), np.float32)
    return _Labelled(visible, head, targets, votes, len(labels.words(reference)))


def _example(page: LabelledPage, copy: _Labelled) -> Example:
    measures = measure(copy.visible.page, copy.head)
    regions = regions_of(copy.visible)
    return Example(
        site=page.site,
        source=page.source,
        kind=page.kind,
        regions=regions,
        sizes=measures.size,
        numbers=numbers_of(regions, measures),
        targets=copy.targets,
        votes=copy.votes,
        reference_words=copy.reference_words,
    )


def _in_unspaced_script(whole: _Labelled, random: np.random.Generator) -> _Labelled:
    script = list(SCRIPTS.values())[random.integers(len(SCRIPTS))]
    page = whole.visible.page
    page = replace(page, texts=[script(text).strip() or text for text in page.texts])
    visible = replace(whole.visible, page=page)
    head = replace(whole.head, title=script(whole.head.title), description=script(whole.head.description))
    return replace(whole, visible=visible, head=head)


def _shortened(whole: _Labelled, random: np.random.Generator) -> _Labelled:
    """The article cut to its first paragraphs, so that what surrounds it has more text than it does."""
    content = whole.targets > 0.5
    words = whole.votes * content
    return _only(whole, ~content | (words.cumsum() - words < random.integers(40, 250)))


def _bare_excerpt(whole: _Labelled, random: np.random.Generator) -> _Labelled:
    """A few blocks of the article with nothing around them, and no attributes."""
    content = whole.targets > 0.5
    rank = content.cumsum()
    start = random.integers(rank[-1] - 4) * random.integers(2)
    excerpt = _only(whole, content & (rank > start) & (rank <= start + random.integers(2, 30)))
    page = replace(excerpt.visible.page, media=[], controls=[], passed=[])
    page = replace(page, classes=[None] * len(page.tags))
    tags: dict[str, int] = {}
    numbers = [tags.setdefault(tag, len(tags)) for tag in page.tags]
    return replace(
        excerpt, visible=Visible(page, tags, numbers, numbers, [], []), head=Head(whole.head.title)
    )


def _in_old_markup(whole: _Labelled, random: np.random.Generator) -> _Labelled:
    """The page without HTML5's tags and Open Graph's fields, and at times with no `<h1>` or no `<p>`."""
    replaced = _HTML5_TAGS | {tag for tag in ("h1", "p") if random.random() < 0.4}
    visible = whole.visible
    tags: dict[str, int] = {}
    numbers = []
    for markup in visible.tags:
        tag, _, names = markup.partition(" ")
        numbers.append(tags.setdefault(f"div {names}" if tag in replaced else markup, len(tags)))
    page = replace(visible.page, tags=["div" if tag in replaced else tag for tag in visible.page.tags])
    visible = replace(visible, page=page, tags=tags, tag_numbers=[numbers[n] for n in visible.tag_numbers])
    title = whole.head.title if random.random() < 0.7 else ""
    return replace(whole, visible=visible, head=Head(title))


def _only(whole: _Labelled, kept: NDArray[np.bool_]) -> _Labelled:
    """The page with only these blocks."""
    page = whole.visible.page
    place = np.append(0, kept.cumsum())
    texts = [""] * len(page.texts)
    for _, first, last in compress(page.blocks, kept):
        texts[first:last] = page.texts[first:last]
    remains = np.append(kept, True)

    def moved(blocks: list[int]) -> list[int]:
        return [int(place[block]) for block in blocks if remains[block]]

    page = replace(
        page,
        starts=place[page.starts].tolist(),
        ends=place[page.ends].tolist(),
        texts=texts,
        blocks=list(compress(page.blocks, kept)),
        openers=list(compress(page.openers, kept)),
        media=moved(page.media),
        controls=moved(page.controls),
        passed=moved(page.passed),
    )
    targets, votes = whole.targets[kept], whole.votes[kept]
    visible = replace(whole.visible, page=page)
    return replace(
        whole, visible=visible, targets=targets, votes=votes, reference_words=float(votes @ targets)
    )
