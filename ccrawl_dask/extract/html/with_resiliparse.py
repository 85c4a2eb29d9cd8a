"""The `resiliparse` extractor: resiliparse chooses the main content, and `minimal.py` writes it."""

from __future__ import annotations

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import HTMLTree
from selectolax.lexbor import LexborHTMLParser

from ccrawl_dask.extract.html.links import Targets
from ccrawl_dask.extract.html.minimal import from_minimal_html
from ccrawl_dask.extract.html.prepare import rewrite
from ccrawl_dask.extract.html.tree import title_of


def extract(utf8: bytes, parsed: LexborHTMLParser, url: str, links: bool) -> tuple[str, str]:
    """A page's main content as Markdown, and its title. This changes `parsed`, the page's DOM."""
    title = title_of(parsed)
    base = parsed.head.css_first("base[href]") if parsed.head else None
    targets = Targets(url, (base.attributes["href"] or "") if base else "")
    html, replacements = rewrite(utf8, parsed, targets, links)
    tree = HTMLTree.parse_from_bytes(html, "utf-8")
    minimal = extract_plain_text(
        tree, preserve_formatting="minimal_html", main_content=True, links=links, alt_texts=False
    )
    return from_minimal_html(minimal, targets, replacements), title
