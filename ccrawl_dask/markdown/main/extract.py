"""Choosing a page's main content."""

from __future__ import annotations

import numpy as np
from selectolax.lexbor import LexborHTMLParser

from ccrawl_dask.markdown.links import Targets
from ccrawl_dask.markdown.main.features import Regions, regions_of
from ccrawl_dask.markdown.main.measures import Floats, Measures, measure
from ccrawl_dask.markdown.main.model import Model
from ccrawl_dask.markdown.main.visible import Visible, read_visible
from ccrawl_dask.markdown.page import Page, base_of, parse, title_of
from ccrawl_dask.markdown.render import render


def extract(utf8: bytes, url: str, links: bool, images: bool, model: Model) -> tuple[str, str]:
    """A page's main content as Markdown, and its title."""
    tree = parse(utf8)
    visible = read_visible(tree, images)
    page = visible.page
    keep = None
    if page.blocks:
        regions, measures = describe(tree, visible)
        keep = choose(page, model.chances(regions, measures), measures)
    return render(page, keep, Targets(url, base_of(tree, page)), links), title_of(tree)


def describe(tree: LexborHTMLParser, visible: Visible) -> tuple[Regions, Measures]:
    """What the network reads."""
    meta = (
        tree.head.css_first('meta[name="description" i],meta[property="og:description"]')
        if tree.head
        else None
    )
    description = (meta.attrs.get("content") or "") if meta else ""
    return regions_of(visible), measure(visible.page, title_of(tree)[:500].strip(), description.strip())


def choose(page: Page, chances: Floats, measures: Measures) -> list[bool]:
    """The likeliest blocks, as many as give the best expected F1; so never none."""
    order = np.argsort(-chances, kind="stable")
    sizes = measures.size[order]
    found = np.cumsum(sizes * chances[order])
    best = np.argmax(found / (np.cumsum(sizes) + found[-1]))
    return (chances >= chances[order[best]]).tolist()
