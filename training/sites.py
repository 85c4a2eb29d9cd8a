"""Built pages of documentation sites, with the sources that their authors wrote."""

from __future__ import annotations

import gzip
import json
from dataclasses import dataclass
from pathlib import Path

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ccrawl_dask.errors import UsageError
from ccrawl_dask.extract.html.page import read_page
from ccrawl_dask.extract.html.render import plain_text
from training.pages import LabelledPage, site_of

SITES = "sites"
# What generators put into the element that holds the author's text.
_GENERATED = (
    "nav,button,footer,script,style,.headerlink,.gutter,.linenos,.md-content__button,.md-source-file,.metadata,"
    ".bd-header-article,.bd-sidebar-secondary,#jb-print-docs-body,.td-page-meta__lastmod,.feedback--title,"
    ".feedback--question,.feedback--response,.d-print-none,.onlyprint,.sponsor-banner"
)


@dataclass(frozen=True)
class BuiltPage:
    """A page whose `text` is that of its main element, with the selector of that element and the source."""

    page: LabelledPage
    selector: str
    source: str


def read_sites(data: Path) -> list[BuiltPage]:
    """The pages of `labelled/sites.jsonl.gz`."""
    file = data / "labelled" / "sites.jsonl.gz"
    if not file.exists():
        raise UsageError(f"{data} has no labelled/sites.jsonl.gz; docs/extraction.md describes the data")
    with gzip.open(file, "rb") as lines:
        return [_built_page(json.loads(line)) for line in lines]


def main_element(html: str, selector: str) -> LexborNode:
    """The element that holds the author's text, without what the generator added to it."""
    main = LexborHTMLParser(html).css(selector)[0]
    for node in reversed(main.css(_GENERATED)):
        node.decompose()
    return main


def _built_page(record: dict) -> BuiltPage:
    main = main_element(record["html"], record["main_selector"])
    text = plain_text(read_page(LexborHTMLParser(main.html or "")))
    page = LabelledPage(record["url"], site_of(record["url"]), SITES, record["html"], text, source=SITES)
    return BuiltPage(page, record["main_selector"], record["source"])
