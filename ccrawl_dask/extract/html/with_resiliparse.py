"""The `resiliparse` extractor: resiliparse chooses the main content, and `minimal.py` writes it."""

from __future__ import annotations

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import HTMLTree

from ccrawl_dask.extract.html.links import Targets
from ccrawl_dask.extract.html.markup import close_empty_tags
from ccrawl_dask.extract.html.minimal import from_minimal_html
from ccrawl_dask.extract.html.prepare import NEEDS_REWRITING, rewrite, wraps_cjk


def extract(utf8: bytes, url: str, links: bool) -> tuple[str, str]:
    """A page's main content as Markdown, and its title."""
    tree = HTMLTree.parse_from_bytes(close_empty_tags(utf8), "utf-8")
    title = tree.title or ""
    base = tree.head.query_selector("base[href]") if tree.head else None
    targets = Targets(url, (base.getattr("href") or "") if base else "")
    replacements: list[str] = []
    if tree.body and (tree.body.query_selector(NEEDS_REWRITING) or wraps_cjk(utf8)):
        html, replacements = rewrite(utf8, targets, links)
        tree = HTMLTree.parse(html)
    minimal = extract_plain_text(
        tree, preserve_formatting="minimal_html", main_content=True, links=links, alt_texts=False
    )
    return from_minimal_html(minimal, targets, replacements), title
