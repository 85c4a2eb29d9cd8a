"""The licence that a page declares for itself, as opposed to that of a picture in it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborNode

from ccrawl_dask.extract.metadata.declared import Declared
from ccrawl_dask.extract.metadata.headline import text_of
from ccrawl_dask.extract.metadata.values import web_url

_LICENSE_META = ("dcterms.license", "dc.license", "license", "dc.rights", "dcterms.rights", "dc.rights.uri")
_CREATIVE_COMMONS = re.compile(r"//(?:www\.)?creativecommons\.org/(?:licenses|publicdomain)/\w")
_PICTURE_WORDS = re.compile(
    r"photo|foto|bild(?!ung)|image|imagen|immagin|picture|illustra|grafik|\bicons?\b|musi[ck]|flickr|wikimedia commons"
    r"|фото|图片|画像|写真",
    re.I,
)
_PAGE_WORDS = re.compile(
    r"\b(?:this (?:work|article|post|page|site|website|blog|story)|contents?|texte?s?|textos?|inhalte?|beitrag|artikel"
    r"|dieses werk|contenus?|cette œuvre|cet article|contenidos?|esta obra|conteúdo|quest'opera|материалы|текст)\b"
    r"|本文|本作品|本站",
    re.I,
)
_CREDIT_NAME = re.compile(r"caption|credit|photo|image|gallery|comment", re.I)
# Some templates mark the site's legal notice as its licence.
_LEGAL_NOTICE = re.compile(r"impressum|imprint|privacy|datenschutz", re.I)
_MAX_LINKS = 40
_MAX_CLIMB = 5


def license_of(declared: Declared, base: str) -> str:
    """The licence's absolute URL, or an empty string."""
    stated = map(web_url, (*declared.values("license"), *declared.contents(*_LICENSE_META)))
    linked = (web_url(target, base) for target in _license_links(declared))
    return next(filter(None, stated), "") or next(filter(None, linked), "")


def _license_links(declared: Declared) -> Iterator[str]:
    """Yield the targets of the links that are marked as the licence, then of other links to Creative Commons."""
    unmarked = []
    for link in declared.licenses[:_MAX_LINKS]:
        target = link.attributes["href"] or ""
        if "license" not in (link.attributes.get("rel") or "").lower():
            if _CREATIVE_COMMONS.search(target):
                unmarked.append((link, target))
        elif not _LEGAL_NOTICE.search(target) and (link.tag == "link" or _is_about_page(link, marked=True)):
            yield target
    yield from (target for link, target in unmarked if _is_about_page(link, marked=False))


def _is_about_page(link: LexborNode, marked: bool) -> bool:
    """A link that is not marked rel="license" needs a sentence about the page, or a place in the footer."""
    node, text, in_footer = link.parent, "", False
    for _ in range(_MAX_CLIMB):
        if node is None or node.tag in ("body", "article", "main"):
            break
        name = f"{node.tag} {node.attributes.get('class')} {node.attributes.get('id')}"
        if node.tag == "figure" or (_CREDIT_NAME.search(name) and "footer" not in name):
            return False
        in_footer = in_footer or "footer" in name
        if not text and node.tag not in ("span", "em", "i", "b", "strong", "small"):
            text = text_of(node) or " "
        node = node.parent
    about_picture, about_page = _PICTURE_WORDS.search(text), _PAGE_WORDS.search(text)
    if about_picture and not (about_page and about_page.start() < about_picture.start()):
        return False
    return marked or in_footer or about_page is not None
