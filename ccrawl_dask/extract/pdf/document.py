"""Open a PDF, say why if it has no text to give, and read its text, title and metadata."""

from __future__ import annotations

import re
import unicodedata
from contextlib import closing

import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_api

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.limits import MAX_PDF_BYTES, MAX_PDF_PAGES
from ccrawl_dask.extract.metadata import Metadata
from ccrawl_dask.extract.metadata.dates import parse_date
from ccrawl_dask.extract.metadata.names import join_names, names_in
from ccrawl_dask.extract.metadata.values import MAX_DESCRIPTION, plain_text
from ccrawl_dask.extract.pdf.clutter import without_gibberish, without_line_numbers, without_watermarks
from ccrawl_dask.extract.pdf.lines import Line, joined_lines, read_pieces
from ccrawl_dask.extract.pdf.order import in_reading_order, with_initials_joined, without_running_heads
from ccrawl_dask.extract.pdf.paragraphs import to_markdown
from ccrawl_dask.media_types import PDF

_HEADER_REACH = 2048  # bytes at the start of a file in which its header must lie
_LENGTH_SLACK = 16  # a final line end may be missing
_STATED_LENGTH = re.compile(rb"/Linearized\b[^>]{0,200}?/L\s+(\d{1,15})")
_OBJECT_START = re.compile(rb"\d \d{1,5} obj\b")
# What programs write when the author gave no title.
_NOT_A_TITLE = re.compile(
    r"\(?(?:untitled|unbenannt|anonymous|unspecified)(?: document)?\)?[ -]?\d*|microsoft \w+ - .*|powerpoint.pr\w+"
    r"|.*\.(?:docx?|odt|rtf|pdf|dvi|tex|indd|qx[dp]|pptx?|xlsx?|cdr|ps)",
    re.I,
)


def read_pdf(body: bytes) -> tuple[str, str, Metadata]:
    """A PDF's Markdown, title and metadata. Raises `UnreadableError` with the reason if it gives no text."""
    _check_whole(body)
    try:
        with closing(pdfium.PdfDocument(body)) as document:
            pages = _read_pages(document)
            title, metadata = _properties(document)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium_api.FPDF_ERR_PASSWORD, pdfium_api.FPDF_ERR_SECURITY):
            raise UnreadableError("pdf_encrypted", "the PDF cannot be opened without a password") from None
        raise UnreadableError("pdf_damaged", f"the PDF cannot be read: {error}") from None
    pages = without_watermarks(without_gibberish(pages))
    pages = [joined_lines(with_initials_joined(without_line_numbers(pieces))) for pieces in pages]
    markdown, heading = to_markdown([in_reading_order(lines) for lines in without_running_heads(pages)])
    if not any(character.isalnum() for character in markdown):
        raise UnreadableError(
            "pdf_no_text", "the PDF has no text layer; it may be a scan or hold only images"
        )
    return unicodedata.normalize("NFC", markdown), title or heading, metadata


def _check_whole(body: bytes) -> None:
    """PDFium repairs a truncated file silently, and the pages that it finds would pass for the whole text."""
    if len(body) > MAX_PDF_BYTES:
        raise UnreadableError("too_large", f"the PDF has {len(body):,} bytes; the limit is {MAX_PDF_BYTES:,}")
    if b"%PDF-" not in body[:_HEADER_REACH]:
        raise UnreadableError("pdf_damaged", f"labelled as a PDF, but starts with {body[:12]!r}")
    end = body.rfind(b"%%EOF")
    stated = _STATED_LENGTH.search(body, 0, _HEADER_REACH)
    # A linearized or edited file has more than one end marker. Objects after the last one were cut off.
    if end < 0 or _OBJECT_START.search(body, end) or (stated and int(stated[1]) > len(body) + _LENGTH_SLACK):
        raise UnreadableError("pdf_truncated", f"the PDF is cut off after {len(body):,} bytes")


def _read_pages(document: pdfium.PdfDocument) -> list[list[Line]]:
    if len(document) > MAX_PDF_PAGES:
        raise UnreadableError(
            "too_large", f"the PDF has {len(document):,} pages; the limit is {MAX_PDF_PAGES:,}"
        )
    pages = []
    for number in range(len(document)):
        with closing(document[number]) as page:
            pages.append(read_pieces(page))
    return pages


def _properties(document: pdfium.PdfDocument) -> tuple[str, Metadata]:
    """The title and the metadata in the file's information dictionary."""

    def value(key: str) -> str:
        try:
            return plain_text(document.get_metadata_value(key), MAX_DESCRIPTION)
        except UnicodeDecodeError:
            return ""

    title, subject = (
        "" if _NOT_A_TITLE.fullmatch(text) else text for text in map(value, ("Title", "Subject"))
    )
    return title, Metadata(
        PDF, parse_date(value("CreationDate")), join_names(names_in(value("Author"), is_field=True)), subject
    )
