"""From WARC records to batches: which records are pages, and the columns that say where each came from."""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa

from ccrawl_dask.archive.config import citable
from ccrawl_dask.archive.retry import HostDownError
from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.media_types import PDF
from ccrawl_dask.reasons import UNAVAILABLE
from ccrawl_dask.records.iterator import Failure, Location, Wanted, as_record, read_records
from ccrawl_dask.runner.steps import RANK, RECORD, RECORD_SIZE, standard_columns
from ccrawl_dask.runner.work import Output
from ccrawl_dask.stages.markdown import PAGE_FIELDS
from ccrawl_dask.warc.record import Record

COLUMNS = standard_columns(
    doc_id="A hash of the URL. Captures of one URL share it",
    url="The page's URL",
    host="The URL's host",
    crawl_date="The day of the capture, YYYY-MM-DD",
    warc_record_id="The id of the WARC record",
    html_length="Bytes of the original page",
    crawl="The crawl that has the capture",
    fetch_time="The time of the capture, in UTC",
    content_digest="The digest of the original page",
    truncated="Why the crawler cut the page short, if it did",
    warc_filename="The archive file that holds the original",
    warc_record_offset="Where its record starts in that file",
    warc_record_length="The length of that record",
)
REASONS = {
    "unavailable": "Not fetched yet",
    "not_found": "The archive has no such file",
    "past_end": "The archive's file is too short",
    "refused": "The archive refused the request",
    "bad_location": "The location is outside the archive",
    "bad_record": "The record is damaged",
    "repeated_location": "The record is in the input more than once",
    "duplicate_digest": "The page has the same bytes as another",
    "not_response": "The record is not an HTTP response",
    "revisit": "The record has no body",
    "status": "The HTTP status is not 200",
    "not_html": "The page is not HTML",
    "no_pages": "The file has no page in it",
}
CRAWL_IN_PATH = re.compile(r"(?:^|/)(CC-MAIN-\d{4}(?:-\d{2}|-\d{4})?)/")
# At a polite rate a fragment of this many rows takes half a minute to download.
FRAGMENT_ROWS = 250
_BATCH_PAGES, _BATCH_BYTES = 16, 16 << 20


@dataclass(frozen=True)
class Pages:
    """Takes HTML pages with status 200, and with `pdf` PDFs too. With `wet`, the text records of WET files."""

    wet: bool = False
    pdf: bool = False
    keep_records: bool = False
    # The input's own columns, which each location has and each row gets.
    carried: Sequence[pa.Field] = ()
    # Local folders, which are taken out of the details. Those may be published.
    private_paths: Sequence[str] = ()

    def batch(self, rows: list[dict[str, Any]]) -> pa.Table:
        fields = [*(column[:2] for column in COLUMNS), *self.carried, *PAGE_FIELDS, RANK]
        fields += [("reason", pa.string()), ("detail", pa.string())]
        return pa.Table.from_pylist(
            rows, pa.schema([*fields, RECORD, RECORD_SIZE] if self.keep_records else fields)
        )

    def row(self, location: Location, record: Record | Failure) -> dict[str, Any]:
        """A page's columns, or the reason why the location gives none."""
        stored = location.get(RECORD.name)
        row = {
            "url": getattr(record, "url", "") or location.get("url") or "",
            "warc_filename": citable(location["filename"]),
            "warc_record_offset": location["offset"],
            "warc_record_length": location["length"],
            **{field.name: location.get(field.name) for field in (*self.carried, RANK)},
            RECORD.name: stored,
            RECORD_SIZE.name: len(stored or b""),
        }
        if not isinstance(record, Record):
            detail = str(record)
            for path in self.private_paths:
                detail = detail.replace(f"file://{path}/", "").replace(f"{path}/", "")
            reason = record.reason if isinstance(record, UnreadableError) else UNAVAILABLE
            return {**row, "reason": reason, "detail": detail}
        if why_not := self._why_not_a_page(record):
            return {**row, "reason": why_not[0], "detail": why_not[1]}
        crawl = CRAWL_IN_PATH.search(location["filename"])
        return {
            **row,
            "doc_id": hashlib.sha256(row["url"].encode()).hexdigest()[:32],
            "host": host_of(row["url"]),
            "crawl_date": record.fetch_time.date().isoformat() if record.fetch_time else "",
            "warc_record_id": record.record_id,
            "html_length": len(record.body),
            "crawl": crawl[1] if crawl else location.get("crawl") or "",
            "fetch_time": record.fetch_time,
            "content_digest": record.digest,
            "truncated": record.truncated,
            **dict(zip(PAGE_FIELDS.names, (record.body, record.content_type, record.headers), strict=True)),
        }

    def parse(self, location: Location, stored: bytes) -> Record:
        if self.keep_records:
            location[RECORD.name] = stored
        return as_record(location, stored)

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


@dataclass
class PageReader:
    """Collects one task's records into batches for its output."""

    pages: Pages
    output: Output
    batch_pages: int = _BATCH_PAGES
    _rows: list[dict[str, Any]] = field(default_factory=list)
    _bytes: int = 0

    def read(self, wanted: Wanted, stop: Callable[[], bool] = lambda: False) -> None:
        """What was downloaded is converted even if the task is cancelled, as by Ctrl-C."""
        records = read_records(self.output.work.archive, wanted, self.pages.parse, self._on_wait)
        try:
            with contextlib.closing(records):
                for location, record in records:
                    if isinstance(record, HostDownError):
                        self.output.result.host_down = record
                    self.add(location, record)
                    if stop():
                        self.output.result.gave_up = True
                        return
        finally:
            self.flush()

    def add(self, location: Location, record: Record | Failure) -> None:
        self._rows.append(row := self.pages.row(location, record))
        location.pop(RECORD.name, None)
        self._bytes += row.get("html_length", 0) + row[RECORD_SIZE.name]
        self.output.result.record_bytes += location["length"] or 0
        if (
            len(self._rows) >= max(self.batch_pages, self.output.work.pipeline.batch_size)
            or self._bytes > _BATCH_BYTES
        ):
            self._end_batch()

    def flush(self) -> None:
        """Give the output all that has been read."""
        self._end_batch()

    def _end_batch(self) -> None:
        rows, self._rows, self._bytes = self._rows, [], 0
        if rows:
            self.emit(self.pages.batch(rows))

    def emit(self, batch: pa.Table) -> None:
        self.output.add(batch)

    def _on_wait(self) -> None:
        self.flush()
        self.output.save_if_idle()


def host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
