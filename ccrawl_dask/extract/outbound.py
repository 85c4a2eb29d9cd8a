"""The links of a page, for `fetch --links`."""

from __future__ import annotations

from ccrawl_dask.extract.decoding import to_utf8
from ccrawl_dask.extract.limits import check_size


def outbound_links(body: bytes, url: str, content_type: str) -> list[str]:
    """The absolute http(s) URL of each link to another page, once each, in the order of the page."""
    from ccrawl_dask.extract.html.links import Targets
    from ccrawl_dask.extract.html.nesting import check_markup
    from ccrawl_dask.extract.html.tree import parse

    check_size(len(body))
    html = to_utf8(body, content_type)
    check_markup(html)
    tree = parse(html)
    base = tree.css_first("base[href]")
    targets = Targets(url, (base and base.attributes["href"]) or "")
    hrefs = ((node.attributes.get("href") or "").strip() for node in tree.css("a[href], area[href]"))
    links = dict.fromkeys(targets.absolute(href) for href in hrefs if href and not href.startswith("#"))
    return [link.replace(" ", "%20") for link in links if link.lower().startswith(("http://", "https://"))]
