"""The media types that can be converted, and how a payload's type is recognised."""

import re

HTML = "text/html"
PDF = "application/pdf"
PLAIN_TEXT = "text/plain"

_PDF_ALIASES = (PDF, "application/x-pdf")
_PDF_START = re.compile(rb"(?:\xef\xbb\xbf)?[\s\0]{0,1024}%PDF-\d")


def declared_type(content_type: str) -> str:
    """The media type in a Content-Type header, in lower case and without parameters.

    >>> declared_type("Text/HTML; charset=utf-8")
    'text/html'
    """
    return re.split(r"[;,\s]", content_type.strip(" \"'").lower(), maxsplit=1)[0]


def is_pdf(body: bytes, content_type: str) -> bool:
    """Whether a payload starts like a PDF or is declared as one."""
    return _PDF_START.match(body) is not None or declared_type(content_type) in _PDF_ALIASES
