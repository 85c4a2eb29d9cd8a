"""What a page or a PDF says about itself: its date, author, description, URL, licence and opt-outs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import date, timedelta

from ccrawl_dask.extract.metadata.opt_out import header_opt_outs, join_opt_outs


@dataclass(frozen=True)
class Metadata:
    """The metadata columns of a document. A field is empty when the page does not say."""

    # What was converted: text/html, application/pdf, or text/plain for a WET record.
    media_type: str
    # YYYY-MM-DD of first publication, not of the last change.
    published: str = ""
    # Several authors are joined by "; ".
    author: str = ""
    description: str = ""
    canonical_url: str = ""
    # The URL of a licence that the page declares for itself.
    license: str = ""
    # Any of noai, noindex and tdm, joined by commas in that order.
    opt_out: str = ""


def with_header_opt_outs(metadata: Metadata, headers: bytes) -> Metadata:
    """Add the opt-outs in a record's raw HTTP headers to those of the page.

    >>> page = Metadata("text/html", opt_out="tdm")
    >>> with_header_opt_outs(page, b"HTTP/1.1 200 OK\\r\\nX-Robots-Tag: noai\\r\\n\\r\\n").opt_out
    'noai,tdm'
    """
    if not (found := header_opt_outs(headers)):
        return metadata
    return replace(metadata, opt_out=join_opt_outs(found | set(metadata.opt_out.split(","))))


def published_by(published: str, crawl_date: str) -> str:
    """`published`, or nothing if it is later than the crawl, as the date of a coming event is.

    The page's time zone may be a day ahead of the crawler's.

    >>> published_by("2024-03-06", "2024-03-05"), published_by("2024-03-07", "2024-03-05")
    ('2024-03-06', '')
    """
    if (
        published
        and crawl_date
        and date.fromisoformat(published) - date.fromisoformat(crawl_date) > timedelta(1)
    ):
        return ""
    return published
