"""The labelled pages, and their division by site."""

from __future__ import annotations

import gzip
import hashlib
import json
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from selectolax.lexbor import LexborHTMLParser

from ccrawl_dask.errors import UsageError

SNIPPETS = "snippets"
TRAINING_FOLDERS = ("extraction", "extraction-2")
SCORING_FOLDERS = ("extraction-scoring",)  # their licence does not allow training the shipped model
_SHARED_SUFFIXES = frozenset({"co", "com", "org", "net", "gov", "edu", "ac", "gv", "or", "ne", "go"})
_FILE_ENDING = re.compile(r"(-\d)?\.jsonl\.gz$")
_ARCHIVE_PREFIX = re.compile(r"^https?://web\.archive\.org/web/\w+/")


@dataclass(frozen=True)
class LabelledPage:
    """A page with either its whole main text, or passages that belong to it and passages that do not."""

    url: str
    site: str
    kind: str  # the page type, or SNIPPETS
    html: str
    text: str
    wanted: tuple[str, ...] = ()
    unwanted: tuple[str, ...] = ()
    title: str = ""  # given only by the sets that leave the title out of `text`
    source: str = ""  # the name of the set
    language: str = ""

    def fold(self, folds: int) -> int:
        """The same for every page of a site, subdomains included."""
        return zlib.crc32(self.site.encode()) % folds

    @property
    def set_aside(self) -> bool:
        """True for one site in eight. Leave these out whenever you choose features or settings."""
        return hashlib.sha256(self.site.encode()).digest()[0] % 8 == 0


def read_pages(data: Path, folders: Sequence[str] = TRAINING_FOLDERS, every: int = 1) -> list[LabelledPage]:
    """Every `every`th page of the `*.jsonl.gz` files in these folders of `data`."""
    pages = []
    for folder in folders:
        files = sorted(data.glob(f"{folder}/*.jsonl.gz"))
        if not files:
            raise UsageError(f"{data} has no {folder}/*.jsonl.gz; docs/extraction.md describes the data")
        for file in files:
            source = _FILE_ENDING.sub("", file.name)
            with gzip.open(file, "rb") as lines:
                pages += [_page(json.loads(line), source) for n, line in enumerate(lines) if n % every == 0]
    return join_sites(pages)


def _page(record: dict, source: str) -> LabelledPage:
    return LabelledPage(
        url=record["url"],
        site=site_of(_canonical_url(record["html"])) or site_of(record["url"]) or str(record["id"]),
        kind=record.get("page_type", SNIPPETS),
        html=record["html"],
        text=record.get("text", ""),
        wanted=tuple(record.get("with", ())),
        unwanted=tuple(record.get("without", ())),
        title=record.get("title") or "",
        source=source,
        language=record.get("lang", ""),
    )


def _canonical_url(html: str) -> str:
    node = LexborHTMLParser(html).css_first('link[rel="canonical"],meta[property="og:url"]')
    return (node.attrs.get("href") or node.attrs.get("content") or "") if node else ""


def join_sites(pages: Sequence[LabelledPage]) -> list[LabelledPage]:
    """Treat two sites as one if a page that was fetched from one names the other as canonical."""
    groups: dict[str, set[str]] = {}
    for page in pages:
        names = {page.site, site_of(page.url) or page.site}
        group = names.union(*(groups.get(name, ()) for name in names))
        groups.update(dict.fromkeys(group, group))
    return [replace(page, site=min(groups[page.site])) for page in pages]


def site_of(url: str) -> str:
    """An approximation of the registered domain. For a Wayback Machine URL, that of the archived page."""
    labels = (urlsplit(_ARCHIVE_PREFIX.sub("", url)).hostname or "").split(".")
    return ".".join(labels[-3:] if len(labels) > 2 and labels[-2] in _SHARED_SUFFIXES else labels[-2:])
