"""The first stage: keep the records that are pages, and note where each came from."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from ccrawl_dask.media_types import PDF
from ccrawl_dask.schema import document_fields
from ccrawl_dask.stages.stage import Row, Stage
from ccrawl_dask.warc.record import Record

_CRAWL = re.compile(r"(?:^|/)(CC-MAIN-\d{4}(?:-\d{2}|-\d{4})?)/")


@dataclass(frozen=True)
class SelectPages(Stage):
    """Keeps HTML pages with status 200, and with `pdf` PDFs too. With `wet`, the text records of WET files."""

    wet: bool = False
    pdf: bool = False

    fields = document_fields(
        "doc_id url host crawl_date warc_record_id html_length crawl fetch_time content_digest truncated "
        "warc_filename warc_record_offset warc_record_length"
    )

    def apply(self, row: Row) -> None:
        record, url = row.record, row.columns["url"]
        if why_not := self._why_not_a_page(record):
            row.drop(*why_not)
            return
        crawl = _CRAWL.search(row.location["filename"])
        row.columns.update(
            doc_id=hashlib.sha256(url.encode()).hexdigest()[:32],
            host=_host(url),
            crawl_date=record.fetch_time.date().isoformat() if record.fetch_time else "",
            warc_record_id=record.record_id,
            html_length=len(record.body),
            crawl=crawl[1] if crawl else row.location.get("crawl") or "",
            fetch_time=record.fetch_time,
            content_digest=record.digest,
            truncated=record.truncated,
        )

    def _why_not_a_page(self, record: Record) -> tuple[str, str] | None:
        if self.wet:
            if record.type == "conversion":
                return None
            return "not_response", f"a {record.type} record; the wet extractor reads WET files"
        if record.type == "revisit":
            return "revisit", "the page had not changed, so the crawler stored no body"
        if record.type == "conversion":
            return "not_response", "a WET record, which needs the wet extractor"
        # A `resource` record holds a payload without its HTTP response, so it has no status.
        if not (record.type == "resource" and record.is_web_resource):
            if record.type != "response":
                return "not_response", f"a {record.type} record"
            if record.status is None:
                return "not_response", "the record holds no HTTP response"
            if record.status != 200:
                return "status", str(record.status)
        if not (record.is_html or (self.pdf and record.media_type == PDF)):
            return "not_html", record.content_type[:200] or "no content type"
        return None


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
