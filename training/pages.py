"""The labelled pages, and their division by site."""

from __future__ import annotations

import gzip
import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from selectolax.lexbor import LexborHTMLParser

from ccrawl_dask.errors import UsageError

SNIPPETS = "snippets"
_SHARED_SUFFIXES = frozenset({"co", "com", "org", "net", "gov", "edu", "ac", "gv", "or"})


@dataclass(frozen=True)
class LabelledPage:
    """A page with either its whole main text, or passages that belong to it and passages that do not."""

    url: str
    site: str
    kind: str  # the page type, or SNIPPETS
    html: str
    text: str
    wanted: tuple[str, ...]
    unwanted: tuple[str, ...]

    def fold(self, folds: int) -> int:
        """The same for every page of a site, subdomains included."""
        return zlib.crc32(self.site.encode()) % folds


def read_pages(data: Path, every: int = 1) -> list[LabelledPage]:
    """Every `every`th page of `data/extraction/*.jsonl.gz`."""
    files = sorted(data.glob("extraction/*.jsonl.gz"))
    if not files:
        raise UsageError(f"{data} has no extraction/*.jsonl.gz; docs/extraction.md describes the data")
    pages = []
    for file in files:
        with gzip.open(file, "rb") as lines:
            pages += [_page(json.loads(line)) for number, line in enumerate(lines) if number % every == 0]
    return pages


def _page(record: dict) -> LabelledPage:
    return LabelledPage(
        url=record["url"],
        site=site_of(record["url"] or _own_address(record["html"])) or str(record["id"]),
        kind=record.get("page_type", SNIPPETS),
        html=record["html"],
        text=record.get("text", ""),
        wanted=tuple(record.get("with", ())),
        unwanted=tuple(record.get("without", ())),
    )


def _own_address(html: str) -> str:
    node = LexborHTMLParser(html).css_first('link[rel="canonical"],meta[property="og:url"]')
    return (node.attrs.get("href") or node.attrs.get("content") or "") if node else ""


def site_of(url: str) -> str:
    """The domain that was registered, near enough."""
    labels = (urlsplit(url).hostname or "").split(".")
    return ".".join(labels[-3:] if len(labels) > 2 and labels[-2] in _SHARED_SUFFIXES else labels[-2:])
