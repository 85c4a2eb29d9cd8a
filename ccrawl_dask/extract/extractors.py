"""The named extractors. Each takes a decoded page and returns its Markdown and its title."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.model import MODEL_FILE
from ccrawl_dask.extract.steps import Steps

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser

# Part of every extractor's version. Increase it when a change to decoding or rendering changes the output.
REVISION = 3


@dataclass(frozen=True)
class DecodedPage:
    """A page as valid UTF-8, with its URL and whether to keep its links and images."""

    utf8: bytes
    url: str
    links: bool
    images: bool

    @cached_property
    def tree(self) -> LexborHTMLParser:
        """The parsed page, for the metadata reader and then the extractor. Only the last may change it."""
        from ccrawl_dask.extract.html.tree import parse

        return parse(self.utf8)


@dataclass(frozen=True)
class Extractor:
    """`extract` gives (Markdown, title), at once or in steps. `version` changes whenever that output could change."""

    extract: Callable[[DecodedPage], Steps[tuple[str, str]] | tuple[str, str]]
    version: Callable[[], str]
    extra: str = ""  # an optional package that it needs, installed by the extra of the same name
    reads_html: bool = True
    # Whether all that it writes is in the page's text or embedded article, where `early_language` looks.
    is_predictable: bool = False


def _main(decoded: DecodedPage) -> Steps[tuple[str, str]]:
    from ccrawl_dask.extract.model.content import extract_in_steps
    from ccrawl_dask.extract.model.weights import load_model

    return extract_in_steps(decoded.tree, decoded.url, decoded.links, decoded.images, load_model())


@cache
def _main_version() -> str:
    return f"{REVISION}+{hashlib.sha256(MODEL_FILE.read_bytes()).hexdigest()[:8]}"


def _raw(decoded: DecodedPage) -> tuple[str, str]:
    from ccrawl_dask.extract.html.links import Targets
    from ccrawl_dask.extract.html.page import read_page
    from ccrawl_dask.extract.html.render import render
    from ccrawl_dask.extract.html.tree import base_of, title_of

    tree = decoded.tree
    page = read_page(tree, decoded.images)
    return render(page, None, Targets(decoded.url, base_of(tree, page)), decoded.links), title_of(tree)


def _resiliparse(decoded: DecodedPage) -> tuple[str, str]:
    from ccrawl_dask.extract.html.with_resiliparse import extract

    return extract(decoded.utf8, decoded.tree, decoded.url, decoded.links)


def _trafilatura(decoded: DecodedPage) -> tuple[str, str]:
    import trafilatura

    markdown = trafilatura.extract(
        decoded.utf8.decode(),
        url=decoded.url or None,
        output_format="markdown",
        include_links=decoded.links,
        include_images=decoded.images,
    )
    return markdown or "", _title(decoded)


def _wet(decoded: DecodedPage) -> tuple[str, str]:
    return decoded.utf8.decode(), ""


def _title(decoded: DecodedPage) -> str:
    from ccrawl_dask.extract.html.tree import title_of

    return title_of(decoded.tree)


@cache
def _version_of(package: str) -> str:
    from importlib.metadata import version

    return f"{version(package)}+{REVISION}"


def pdf_extractor_label() -> str:
    """`name@version` of the PDF extractor."""
    return f"pdf@{_version_of('pypdfium2')}"


def custom(function: Callable[[str, str], str]) -> Extractor:
    """Wrap a user's function `(html, url) -> Markdown` as an extractor."""

    def extract(decoded: DecodedPage) -> tuple[str, str]:
        try:
            markdown = function(decoded.utf8.decode(), decoded.url)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise UnreadableError("conversion_failed", f"{type(error).__name__}: {error}"[:500]) from error
        if markdown is not None and not isinstance(markdown, str):
            raise UnreadableError(
                "conversion_failed", f"the extractor gave {type(markdown).__name__}, not str"
            )
        return (markdown or "").encode(errors="replace").decode(), _title(decoded)

    return Extractor(extract, lambda: "custom")


EXTRACTORS = {
    "main": Extractor(_main, _main_version, is_predictable=True),
    "resiliparse": Extractor(_resiliparse, lambda: _version_of("resiliparse"), is_predictable=True),
    "raw": Extractor(_raw, lambda: str(REVISION), is_predictable=True),
    "trafilatura": Extractor(_trafilatura, lambda: _version_of("trafilatura"), extra="trafilatura"),
    "wet": Extractor(_wet, lambda: str(REVISION), reads_html=False),
}
