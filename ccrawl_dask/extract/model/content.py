"""The `main` extractor's steps, from a parsed page to the Markdown of its main content."""

from __future__ import annotations

from html import escape

from selectolax.lexbor import LexborHTMLParser

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.html.links import Targets
from ccrawl_dask.extract.html.render import render
from ccrawl_dask.extract.html.tree import as_shown, base_of, parse
from ccrawl_dask.extract.model.embedded import embedded_article
from ccrawl_dask.extract.model.features import regions_of
from ccrawl_dask.extract.model.head import Head, read_head
from ccrawl_dask.extract.model.leftovers import tidy
from ccrawl_dask.extract.model.measures import measure
from ccrawl_dask.extract.model.selection import choose
from ccrawl_dask.extract.model.title import settle_top
from ccrawl_dask.extract.model.visible import read_visible
from ccrawl_dask.extract.model.weights import Model
from ccrawl_dask.extract.steps import Steps, finish

MAX_BLOCKS = 60_000  # the network needs 4 kB a block; a larger page is one long list, and is kept whole
_MIN_ARTICLE = 400  # letters of prose; with fewer, the article may be in the page's JSON


def extract(tree: LexborHTMLParser, url: str, links: bool, images: bool, model: Model) -> tuple[str, str]:
    """A page's main content as Markdown, and its title. The tree is left unchanged."""
    return finish(extract_in_steps(tree, url, links, images, model))


def extract_in_steps(
    tree: LexborHTMLParser, url: str, links: bool, images: bool, model: Model
) -> Steps[tuple[str, str]]:
    """`extract`, with a pause after each step."""
    visible = read_visible(tree, images)
    page = visible.page
    head = read_head(tree)
    title = head.title
    targets = Targets(url, base_of(tree, page))
    if len(page.blocks) > MAX_BLOCKS:
        return render(page, None, targets, links), title
    keep, heading, prose, size = None, None, 0.0, 0.0
    if page.blocks:
        yield
        measures = measure(page, head)
        yield
        regions = regions_of(visible)
        yield
        chances = yield from model.chances(regions, measures)
        yield
        chosen = choose(visible, chances, measures)
        heading = settle_top(page, title, chances, measures, chosen)
        kept = [block for block in chosen.nonzero()[0].tolist() if block != heading]
        keep = [False] * len(page.blocks)
        for block in tidy(page, measures, chances, kept if heading is None else [heading, *kept], heading):
            keep[block] = True
        prose, size = float(measures.prose @ chosen), float(measures.size @ chosen)
    yield
    if prose < _MIN_ARTICLE and (article := _article_in_json(tree, title, images, size)):
        page, keep, heading = article, None, None
    return render(page, keep, targets, links, heading), title


def _article_in_json(tree: LexborHTMLParser, title: str, images: bool, body_size: float) -> Page | None:
    """The article in the page's JSON, if it has much more text than the body gave."""
    article = embedded_article(tree, title)
    if article is None:
        return None
    heading = f"<h1>{escape(article.title)}</h1>" if article.title and "<h1" not in article.html else ""
    html = as_shown((heading + article.html).encode(errors="replace"))
    page = read_visible(parse(html), images).page
    if not 0 < len(page.blocks) <= MAX_BLOCKS:
        return None
    return page if measure(page, Head()).size.sum() > 1.5 * body_size else None
