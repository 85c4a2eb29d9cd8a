"""The registry of extractors. Each takes a page's UTF-8 and gives its Markdown and its title."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.model import MODEL_FILE

# Raise it with any change to decoding, block cutting or rendering that changes the output.
REVISION = 1


@dataclass(frozen=True)
class Source:
    """A page to convert, and what to keep of it."""

    utf8: bytes
    url: str
    links: bool
    images: bool


@dataclass(frozen=True)
class Extractor:
    """`extract` gives (Markdown, title); `version` changes whenever they would."""

    extract: Callable[[Source], tuple[str, str]]
    version: Callable[[], str]
    extra: str = ""  # the package, and the extra of the same name, that it needs
    reads_html: bool = True


def _main(source: Source) -> tuple[str, str]:
    from ccrawl_dask.extract.model.content import extract
    from ccrawl_dask.extract.model.weights import load_model

    return extract(source.utf8, source.url, source.links, source.images, load_model())


@cache
def _main_version() -> str:
    return f"{REVISION}+{hashlib.sha256(MODEL_FILE.read_bytes()).hexdigest()[:8]}"


def _raw(source: Source) -> tuple[str, str]:
    from ccrawl_dask.extract.html.links import Targets
    from ccrawl_dask.extract.html.page import base_of, parse, read_page, title_of
    from ccrawl_dask.extract.html.render import render

    tree = parse(source.utf8)
    page = read_page(tree, source.images)
    return render(page, None, Targets(source.url, base_of(tree, page)), source.links), title_of(tree)


def _resiliparse(source: Source) -> tuple[str, str]:
    from resiliparse.extract.html2text import extract_plain_text
    from resiliparse.parse.html import HTMLTree

    from ccrawl_dask.extract.html.links import Targets
    from ccrawl_dask.extract.html.minimal import from_minimal_html

    tree = HTMLTree.parse_from_bytes(source.utf8, "utf-8")
    base = tree.head.query_selector("base[href]") if tree.head else None
    targets = Targets(source.url, (base.getattr("href") or "") if base else "")
    minimal = extract_plain_text(
        tree, preserve_formatting="minimal_html", main_content=True, links=source.links, alt_texts=False
    )
    return from_minimal_html(minimal, targets), tree.title or ""


def _trafilatura(source: Source) -> tuple[str, str]:
    import trafilatura

    markdown = trafilatura.extract(
        source.utf8.decode(),
        url=source.url or None,
        output_format="markdown",
        include_links=source.links,
        include_images=source.images,
    )
    return markdown or "", _title(source)


def _wet(source: Source) -> tuple[str, str]:
    return source.utf8.decode(), ""


def _title(source: Source) -> str:
    from ccrawl_dask.extract.html.page import parse, title_of

    return title_of(parse(source.utf8))


@cache
def _version_of(package: str) -> str:
    from importlib.metadata import version

    return f"{version(package)}+{REVISION}"


def custom(function: Callable[[str, str], str]) -> Extractor:
    """The user's own `(html, url) -> Markdown`."""

    def extract(source: Source) -> tuple[str, str]:
        try:
            markdown = function(source.utf8.decode(), source.url)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise UnreadableError("conversion_failed", f"{type(error).__name__}: {error}"[:500]) from error
        if markdown is not None and not isinstance(markdown, str):
            raise UnreadableError(
                "conversion_failed", f"the extractor gave {type(markdown).__name__}, not str"
            )
        return (markdown or "").encode(errors="replace").decode(), _title(source)

    return Extractor(extract, lambda: "custom")


EXTRACTORS = {
    "main": Extractor(_main, _main_version),
    "resiliparse": Extractor(_resiliparse, lambda: _version_of("resiliparse")),
    "raw": Extractor(_raw, lambda: str(REVISION)),
    "trafilatura": Extractor(_trafilatura, lambda: _version_of("trafilatura"), extra="trafilatura"),
    "wet": Extractor(_wet, lambda: str(REVISION), reads_html=False),
}
