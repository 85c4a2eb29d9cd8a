"""Read the metadata of an HTML page from its parsed tree."""

from __future__ import annotations

from selectolax.lexbor import LexborHTMLParser

from ccrawl_dask.extract.metadata import Metadata
from ccrawl_dask.extract.metadata.author import author_of
from ccrawl_dask.extract.metadata.declared import read_declared
from ccrawl_dask.extract.metadata.headline import Headline
from ccrawl_dask.extract.metadata.license import license_of
from ccrawl_dask.extract.metadata.opt_out import join_opt_outs, meta_opt_outs
from ccrawl_dask.extract.metadata.published import published_of
from ccrawl_dask.extract.metadata.values import MAX_DESCRIPTION, plain_text, web_url
from ccrawl_dask.media_types import HTML

_DESCRIPTION_META = ("description", "og:description", "twitter:description", "dc.description")


def read_metadata(tree: LexborHTMLParser, url: str, title: str) -> Metadata:
    """The metadata of the page at `url`. The tree is not changed."""
    declared = read_declared(tree)
    headline = Headline(tree, declared, title)
    base = web_url(declared.base, url) or url
    own_urls = (web_url(target, base) for target in (*declared.canonical, *declared.contents("og:url")))
    canonical_url = next(filter(None, own_urls), "")
    descriptions = (*declared.contents(*_DESCRIPTION_META), *declared.values("description"))
    return Metadata(
        media_type=HTML,
        published=published_of(tree, declared, headline, [url, canonical_url]),
        author=author_of(declared, headline, url),
        description=next(filter(None, (plain_text(text, MAX_DESCRIPTION) for text in descriptions)), ""),
        canonical_url=canonical_url,
        license=license_of(declared, base),
        opt_out=join_opt_outs(meta_opt_outs(declared.meta)),
    )
