"""What a page's `<head>` says about it. An article and a list of articles can look alike in the body."""

from __future__ import annotations

import re
from dataclasses import dataclass

from selectolax.lexbor import LexborHTMLParser

from ccrawl_dask.extract.html.tree import title_of

_FIELDS = frozenset({"description", "og:description", "og:type", "og:url", "article:published_time"})
# The path of the canonical URL. That of the request is not used, so the same HTML gives the same text.
_PATH_PATTERNS = tuple(
    re.compile(pattern)
    for pattern in (
        r"^/?$",
        r"^/[^/]{1,20}/?$",
        r"\d{5}|/20\d\d/",
        r"-[^/-]+-[^/-]+-[^/-]+-",
        r"forum|thread|/t/|/d/|topic\b|question|discuss|comments",
        r"/products?/.|/p/|/dp/|/item|/itm/",
        r"categor|collections?/[^/]*/?$|/tags?/|/topics/|/c/|/(?:blog|news|articles|recipes|jobs|events|latest)/?$",
    )
)
DATED = 0  # the sign that the page gives a time of publication
_HOST = re.compile(r"^(?:\w+:)?//[^/]*")


@dataclass(frozen=True)
class Head:
    """The title, the summary (often the first paragraph), the Open Graph type and the canonical URL."""

    title: str = ""
    description: str = ""
    kind: str = ""
    url: str = ""
    dated: bool = False

    def signs(self) -> list[bool]:
        """Evidence of the page's type, as features."""
        path = _HOST.sub("", self.url[:300].lower())
        return [
            self.dated,
            "article" in self.kind,
            "website" in self.kind,
            "product" in self.kind,
            bool(self.url),
            *(bool(self.url and pattern.search(path)) for pattern in _PATH_PATTERNS),
        ]


def read_head(tree: LexborHTMLParser) -> Head:
    """The first value that the page gives for each field."""
    found: dict[str, str] = {}
    for node in tree.head.css("meta,link[rel=canonical]") if tree.head else ():
        get = node.attributes.get
        name = (get("property") or get("name") or "").lower()
        if name in _FIELDS:
            found.setdefault(name.removeprefix("og:"), get("content") or "")
        elif href := get("href"):
            found.setdefault("url", href)
    description, kind, url = (found.get(name, "") for name in ("description", "type", "url"))
    return Head(title_of(tree), description, kind.lower(), url.strip(), "article:published_time" in found)
