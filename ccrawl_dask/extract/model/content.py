"""Choosing a page's main content."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from selectolax.lexbor import LexborHTMLParser

from ccrawl_dask.extract.html.links import Targets
from ccrawl_dask.extract.html.page import Page, base_of, parse, title_of
from ccrawl_dask.extract.html.render import render
from ccrawl_dask.extract.model.features import regions_of, title_block
from ccrawl_dask.extract.model.measures import ALL_LINKED, SUBHEADING, TOP_HEADING, Floats, Measures, measure
from ccrawl_dask.extract.model.visible import read_visible
from ccrawl_dask.extract.model.weights import Model

MAX_BLOCKS = 60_000  # the network needs 4 kB a block; a larger page is one long list, and is kept whole
_DESCRIPTION = 'meta[name="description" i],meta[property="og:description"]'
_LEANING = 1.3  # on the odds; in cross-validation, leaning towards keeping scores better
_LEANING_OF_LINKS = 0.4  # old pages do not name their menus, and the training pages are new
_LEAST_CHANCE = 0.2  # below it, a block is kept only if nothing on the page is much likelier
_TITLE_CHANCE = 0.1
_TITLE_REACH = 12  # blocks; bylines and sharing buttons lie between a title and its text


def extract(
    html: LexborHTMLParser | bytes, url: str, links: bool, images: bool, model: Model
) -> tuple[str, str]:
    """A page's main content as Markdown, and its title. A parsed tree is left unchanged."""
    tree = parse(html) if isinstance(html, bytes) else html
    visible = read_visible(tree, images)
    page = visible.page
    title = title_of(tree)
    keep = None
    if 0 < len(page.blocks) <= MAX_BLOCKS:
        measures = measure(page, title, description_of(tree))
        keep = choose(page, model.chances(regions_of(visible), measures), measures)
    return render(page, keep, Targets(url, base_of(tree, page)), links), title


def description_of(tree: LexborHTMLParser) -> str:
    """The page's summary of itself, which is often its first paragraph."""
    meta = tree.head.css_first(_DESCRIPTION) if tree.head else None
    return (meta.attributes.get("content") or "") if meta else ""


def choose(page: Page, chances: Floats, measures: Measures) -> list[bool]:
    """The likeliest blocks, as many as give the best expected F1, so never none; and their headings."""
    headings = measures.counts[:, SUBHEADING] + measures.counts[:, TOP_HEADING] > 0
    only_links = (measures.counts[:, ALL_LINKED] > 0) & ~headings
    leaned = chances * np.where(only_links, _LEANING_OF_LINKS, _LEANING).astype(np.float32)
    chances = _lists_together(leaned / (leaned + (1 - chances)), measures)
    order = (-chances).argsort(kind="stable")
    sizes = measures.size[order]
    found = (sizes * chances[order]).cumsum()
    least = chances[order[(found / (sizes.cumsum() + found[-1])).argmax()]]
    keep = chances >= max(least, min(_LEAST_CHANCE, chances[order[0]] / 2))

    _keep_quotations(page, keep)
    plausible = chances > _LEAST_CHANCE
    keep[:-1] |= headings[:-1] & keep[1:] & plausible[:-1]
    keep[1:-1] |= keep[:-2] & keep[2:] & plausible[1:-1]
    title, _ = title_block(measures)
    if headings[title] and chances[title] > _TITLE_CHANCE and keep[title : title + _TITLE_REACH].any():
        keep[title] = True
    return keep.tolist()


def _keep_quotations(page: Page, keep: NDArray[np.bool_]) -> None:
    """A quotation or a piece of code that follows kept text inside the same element belongs to it."""
    if "blockquote" not in page.tags and "pre" not in page.tags:
        return
    for element, tag in enumerate(page.tags):
        start = page.starts[element]
        if tag in ("blockquote", "pre") and start > page.starts[page.parents[element]] and keep[start - 1]:
            keep[start : page.ends[element]] = True


def _lists_together(chances: Floats, measures: Measures) -> Floats:
    """Raise each list item to the mean of the items that it runs with, so that no list has holes."""
    is_item = measures.is_item
    starts = ~is_item
    starts[1:] |= ~is_item[:-1]
    run = starts.cumsum()
    means = np.bincount(run, chances * measures.size)[run] / np.bincount(run, measures.size)[run]
    return np.maximum(chances, means.astype(np.float32))
