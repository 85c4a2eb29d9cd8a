"""Choosing a page's main content."""

from __future__ import annotations

import numpy as np
from selectolax.lexbor import LexborHTMLParser

from ccrawl_dask.markdown.links import Targets
from ccrawl_dask.markdown.main.features import Regions, regions_of
from ccrawl_dask.markdown.main.measures import Floats, Measures, measure
from ccrawl_dask.markdown.main.model import Model
from ccrawl_dask.markdown.page import Page, base_of, parse, read_page, title_of
from ccrawl_dask.markdown.render import render

_HIDDEN = '[hidden],[style*="display:none" i],[style*="display: none" i]'
_NOT_FOR_READING = (
    ".sr-only,.screen-reader-text,.visually-hidden,.mw-editsection,.headerlink,.katex-html,.linenos"
)
# Longer hidden text is often a tab or a folded answer, so the network judges it.
_SHORT_HIDDEN = 200


def extract(utf8: bytes, url: str, links: bool, images: bool, model: Model) -> tuple[str, str]:
    """A page's main content as Markdown, and its title."""
    tree = parse(utf8)
    page = visible_page(tree, images)
    keep = None
    if page.blocks:
        regions, measures = describe(tree, page)
        keep = choose(page, model.chances(regions, measures), measures)
    return render(page, keep, Targets(url, base_of(tree)), links), title_of(tree)


def visible_page(tree: LexborHTMLParser, images: bool = False) -> Page:
    """The page without the scraps of text that a reader never sees."""
    if tree.body is not None:
        for node in reversed(tree.body.css(f"{_HIDDEN},{_NOT_FOR_READING}")):
            if node.tag != "body" and len(" ".join(node.text().split()).encode()) < _SHORT_HIDDEN:
                node.decompose(recursive=False)
            else:
                node.attrs["class"] = f"unseen {node.attrs.get('class') or ''}"
    return read_page(tree, images)


def describe(tree: LexborHTMLParser, page: Page) -> tuple[Regions, Measures]:
    """What the network reads."""
    meta = (
        tree.head.css_first('meta[name="description" i],meta[property="og:description"]')
        if tree.head
        else None
    )
    description = (meta.attrs.get("content") or "") if meta else ""
    return regions_of(page), measure(page, title_of(tree)[:500].strip(), description.strip())


def choose(page: Page, chances: Floats, measures: Measures) -> list[bool]:
    """The likeliest blocks, as many as give the best expected F1; so never none."""
    order = np.argsort(-chances, kind="stable")
    sizes = measures.size[order]
    found = np.cumsum(sizes * chances[order])
    best = np.argmax(found / (np.cumsum(sizes) + found[-1]))
    return (chances >= chances[order[best]]).tolist()
