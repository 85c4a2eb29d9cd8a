"""Convert one payload to Markdown, in the calling process.

Parsers and numpy are imported on first use, so importing this module is cheap.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import NamedTuple

from ccrawl_dask.errors import CcrawlError, UnreadableError, UsageError
from ccrawl_dask.extract.decoding import to_utf8
from ccrawl_dask.extract.extractors import EXTRACTORS, DecodedPage, Extractor, custom, pdf_extractor_label
from ccrawl_dask.extract.language import identify
from ccrawl_dask.extract.limits import check_size
from ccrawl_dask.extract.metadata import Metadata
from ccrawl_dask.extract.steps import Steps, finish, steps_of
from ccrawl_dask.media_types import HTML, PDF, PLAIN_TEXT, is_pdf

MAX_TITLE = 1000  # characters; an unclosed <title> would otherwise contain the whole page


@dataclass(frozen=True)
class Conversion:
    """How pages become Markdown: a named extractor, or your own `(html, url) -> Markdown`."""

    extractor: str | Callable[[str, str], str] = "main"
    links: bool = True
    images: bool = False
    # Also convert PDFs. The other fields apply only to HTML.
    pdf: bool = False
    # If given, a page that cannot be in any of these languages is not converted.
    languages: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.pdf and not find_spec("pypdfium2"):
            raise UsageError("converting PDFs needs the `pdf` extra of ccrawl-dask")
        if callable(self.extractor):
            return
        if not isinstance(self.extractor, str) or self.extractor not in EXTRACTORS:
            names = ", ".join(name for name, extractor in EXTRACTORS.items() if extractor.reads_html)
            if str(self.extractor) in ("h2m", "readability"):
                raise UsageError(f"{self.extractor} is an extractor of ccrawl; the equivalent here is main")
            raise UsageError(f"unknown extractor {self.extractor!r}: choose one of {names}")
        if (extra := EXTRACTORS[self.extractor].extra) and not find_spec(extra):
            raise UsageError(f"the {self.extractor} extractor needs the `{extra}` extra of ccrawl-dask")

    @property
    def label(self) -> str:
        """`name@version`, for the dataset's `extractor` column."""
        given = getattr(self.extractor, "func", self.extractor)  # a partial is named after its function
        name = given if isinstance(given, str) else getattr(given, "__name__", type(given).__name__)
        return f"{name}@{_extractor(self).version()}"

    @property
    def pdf_label(self) -> str:
        """`name@version` for the rows made from PDFs. Empty if PDFs are not converted."""
        return pdf_extractor_label() if self.pdf else ""


@dataclass(frozen=True)
class Converted:
    """The result of converting a payload. `language` is an ISO 639-3 code, or empty with confidence 0."""

    markdown: str
    title: str
    language: str
    language_confidence: float
    simhash: int
    metadata: Metadata
    # `name@version` of the extractor that made the Markdown.
    extractor: str


class _Extracted(NamedTuple):
    markdown: str
    title: str
    metadata: Metadata
    extractor: str


def convert(body: bytes, url: str, content_type: str, conversion: Conversion) -> Converted:
    """Convert a payload whose transfer and content encodings are already undone.

    Raises `UnreadableError` with the reason `binary`, `empty`, `too_large`, `too_complex`, `language` or
    `conversion_failed`, and for a PDF also `pdf_truncated`, `pdf_encrypted`, `pdf_damaged` or `pdf_no_text`.
    """
    return finish(convert_in_steps(body, url, content_type, conversion))


def convert_in_steps(body: bytes, url: str, content_type: str, conversion: Conversion) -> Steps[Converted]:
    """`convert`, with a pause after each step, for converting several payloads together."""
    from ccrawl_dask.extract.html.inline import one_line
    from ccrawl_dask.extract.simhash import simhash

    with _errors_as_unreadable():
        extract = _BY_MEDIA_TYPE[_media_type(body, content_type, conversion)]
        markdown, title, metadata, label = yield from steps_of(extract(body, url, content_type, conversion))
        if not markdown or markdown.isspace():
            raise UnreadableError("empty", "the extractor found no text")
        title = one_line(title[:MAX_TITLE])
        yield
        language = identify(markdown)
        yield
        return Converted(markdown, title, *language, simhash(markdown), metadata, label)


def html_to_markdown(
    html: str | bytes,
    url: str = "",
    extractor: str | Callable[[str, str], str] = "main",
    links: bool = True,
    images: bool = False,
) -> str:
    """Convert one page to Markdown. Returns an empty string if it has no text.

    `url` makes links absolute. Bytes are decoded as a crawled page would be. A page that is binary, or
    over the limits on size or nesting, raises `UnreadableError`.

    >>> html_to_markdown("<h1>Hello</h1><p>A <a href='/b'>link</a>.</p>", "https://a.example/", "raw")
    '# Hello\\n\\nA [link](https://a.example/b).'
    """
    if not isinstance(html, str | bytes):
        raise UsageError(f"html must be str or bytes, not {type(html).__name__}")
    conversion = Conversion(extractor, links, images)
    with _errors_as_unreadable():
        decoded, chosen = _decoded(html, url or "", "", conversion), _extractor(conversion)
        if not chosen.reads_html:
            return finish(steps_of(chosen.extract(decoded)))[0]
        return finish(_extract_html(decoded, conversion))[0]


def to_text(body: bytes, url: str, content_type: str) -> str:
    """All the text of an HTML page, one block per line. Any other text payload is decoded and returned as is."""
    from ccrawl_dask.extract.html.page import read_page
    from ccrawl_dask.extract.html.render import plain_text
    from ccrawl_dask.extract.html.tree import as_shown, parse

    with _errors_as_unreadable():
        utf8 = _utf8(body, content_type)
        kind = content_type.partition(";")[0].strip().lower()
        if kind and "html" not in kind:
            return utf8.decode()
        return plain_text(read_page(parse(as_shown(utf8))))


def _extractor(conversion: Conversion) -> Extractor:
    given = conversion.extractor
    return EXTRACTORS[given] if isinstance(given, str) else custom(given)


def _utf8(page: str | bytes, content_type: str) -> bytes:
    check_size(len(page))
    if isinstance(page, bytes):
        return to_utf8(page, content_type)
    utf8 = page.removeprefix("\ufeff").encode(errors="replace")
    check_size(len(utf8))
    return utf8


def _decoded(page: str | bytes, url: str, content_type: str, conversion: Conversion) -> DecodedPage:
    from ccrawl_dask.extract.html.tree import as_shown
    from ccrawl_dask.extract.mojibake import repair_page

    url, utf8 = url.encode(errors="replace").decode(), _utf8(page, content_type)
    utf8 = as_shown(utf8) if _extractor(conversion).reads_html else repair_page(utf8)
    return DecodedPage(utf8, url, conversion.links, conversion.images)


def _extract_html(decoded: DecodedPage, conversion: Conversion) -> Steps[tuple[str, str]]:
    markdown, title = yield from steps_of(_extractor(conversion).extract(decoded))
    return unicodedata.normalize("NFC", markdown), title


def _from_html(body: bytes, url: str, content_type: str, conversion: Conversion) -> Steps[_Extracted]:
    from ccrawl_dask.extract.early_language import may_be_in
    from ccrawl_dask.extract.html.tree import title_of
    from ccrawl_dask.extract.metadata.read import read_metadata

    decoded = _decoded(body, url, content_type, conversion)
    yield
    if conversion.languages and _extractor(conversion).is_predictable:
        if not may_be_in(conversion.languages, decoded.utf8, conversion.images):
            raise UnreadableError("language", f"no text in {', '.join(conversion.languages)}")
        yield
    # The metadata is read in the same step as the parsing, while the tree is in the processor's cache.
    metadata = read_metadata(decoded.tree, decoded.url, title_of(decoded.tree))
    yield
    markdown, title = yield from _extract_html(decoded, conversion)
    return _Extracted(markdown, title, metadata, conversion.label)


def _from_text(body: bytes, url: str, content_type: str, conversion: Conversion) -> Steps[_Extracted]:
    decoded = _decoded(body, url, content_type, conversion)
    text, title = yield from steps_of(_extractor(conversion).extract(decoded))
    return _Extracted(text, title, Metadata(PLAIN_TEXT), conversion.label)


def _from_pdf(body: bytes, url: str, content_type: str, conversion: Conversion) -> _Extracted:
    from ccrawl_dask.extract.pdf.document import read_pdf

    return _Extracted(*read_pdf(body), conversion.pdf_label)


_BY_MEDIA_TYPE: dict[str, Callable[[bytes, str, str, Conversion], Steps[_Extracted] | _Extracted]] = {
    HTML: _from_html,
    PLAIN_TEXT: _from_text,
    PDF: _from_pdf,
}


def _media_type(body: bytes, content_type: str, conversion: Conversion) -> str:
    if not _extractor(conversion).reads_html:
        return PLAIN_TEXT
    return PDF if conversion.pdf and is_pdf(body, content_type) else HTML


@contextmanager
def _errors_as_unreadable() -> Iterator[None]:
    """Report an unexpected exception as `conversion_failed`, so that only this page is skipped.

    A missing package would fail every page, so it stops the run instead.
    """
    try:
        yield
    except (CcrawlError, MemoryError):
        raise
    except ImportError as error:
        raise CcrawlError(f"the extractor needs a package that cannot be imported: {error}") from error
    except Exception as error:
        raise UnreadableError("conversion_failed", f"{type(error).__name__}: {error}"[:500]) from error
