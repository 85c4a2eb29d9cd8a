"""Pages as WARC and WET records, laid out as Common Crawl lays them out."""

from __future__ import annotations

import base64
import gzip
import hashlib
import html
import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from http.client import responses
from pathlib import Path
from urllib.parse import urlsplit

Headers = Iterable[tuple[str, str | None]]

HTML_TYPES = ("text/html", "application/xhtml+xml")
_TAG = re.compile(r"(<[^<>]*>)")
_LINE_BREAK = re.compile(r"</?(p|div|h\d|li|tr|td|th|br|title|pre|nav|footer)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Page:
    """What the crawler got for one URL at one time. Status 304 makes it a revisit."""

    url: str
    body: bytes = b""
    timestamp: str = "20260710120000"
    status: int = 200
    content_type: str = "text/html"  # the HTTP header, with or without a charset
    languages: str | None = None  # for the index: "vie" or "vie,eng"
    encoding: str | None = None  # for the index and the WET text
    detected: str | None = None  # `mime-detected`, where it differs from the header
    redirect: str | None = None
    truncated: str | None = None
    headers: tuple[tuple[str, str], ...] = ()  # further HTTP headers
    lost: bool = False  # indexed, but in a file that does not exist

    @property
    def time(self) -> datetime:
        """The timestamp as a datetime in UTC."""
        return parse_timestamp(self.timestamp)

    @property
    def is_revisit(self) -> bool:
        """Whether the site answered "not modified", so that the record has no body."""
        return self.status == 304

    @property
    def mime(self) -> str:
        """The index's `mime`."""
        return "warc/revisit" if self.is_revisit else self.content_type.partition(";")[0].strip().lower()

    @property
    def mime_detected(self) -> str | None:
        """The index's `mime-detected`."""
        return None if self.is_revisit else self.detected or self.mime or None

    @property
    def digest(self) -> str | None:
        """The payload's digest as the indexes spell it."""
        return None if self.is_revisit else _digest(self.body)

    @property
    def subset(self) -> str:
        """The kind of WARC file that the page is kept in."""
        if urlsplit(self.url).path == "/robots.txt":
            return "robotstxt"
        return "warc" if self.status == 200 else "crawldiagnostics"

    def record_id(self, kind: str = "response") -> str:
        """The `WARC-Record-ID` of one of the page's records."""
        return _record_id(f"{kind} {self.timestamp} {self.url} {self.digest}")


def parse_timestamp(timestamp: str) -> datetime:
    """Fourteen digits as a datetime in UTC."""
    return datetime.fromisoformat(f"{timestamp[:8]}T{timestamp[8:]}").replace(tzinfo=UTC)


def gzip_member(data: bytes) -> bytes:
    """One gzip member, with no time in its header so that a build can be repeated byte for byte."""
    return gzip.compress(data, compresslevel=6, mtime=0)


def response_record(page: Page) -> bytes:
    """The record that an index points at, as one gzip member."""
    head = f"HTTP/1.1 {page.status} {responses.get(page.status, '')}\r\n".encode() + _header_lines(
        [
            ("Content-Type", page.content_type),
            ("Location", page.redirect),
            *page.headers,
            ("Content-Length", str(len(page.body))),
        ]
    )
    block = head + b"\r\n" + page.body
    return _page_record(
        page,
        "revisit" if page.is_revisit else "response",
        "application/http; msgtype=response",
        block,
        [
            ("WARC-Concurrent-To", page.record_id("request")),
            ("WARC-Profile", _NOT_MODIFIED if page.is_revisit else None),
            ("WARC-Payload-Digest", page.digest and f"sha1:{page.digest}"),
            ("WARC-Block-Digest", f"sha1:{_digest(block)}"),
            ("WARC-Truncated", page.truncated),
            ("WARC-Identified-Payload-Type", page.mime_detected),
        ],
    )


def write_warc(path: Path, pages: Iterable[Page], *, crawl: str = "") -> list[tuple[int, int]]:
    """Write a request, response and metadata record for each page. Returns each response's offset and length."""
    places = []
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(_warcinfo(path.name, crawl))
        for page in pages:
            file.write(_request_record(page))
            places.append((file.tell(), file.write(response_record(page))))
            file.write(_metadata_record(page))
    return places


def write_wet(path: Path, pages: Iterable[Page], *, crawl: str = "") -> None:
    """Write the text of the pages that are HTML, navigation included, as conversion records."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(_warcinfo(path.name, crawl))
        for page in pages:
            if page.status == 200 and page.mime_detected in HTML_TYPES:
                text = page_text(page).encode()
                headers = [
                    ("WARC-Refers-To", page.record_id()),
                    ("WARC-Block-Digest", f"sha1:{_digest(text)}"),
                    ("WARC-Identified-Content-Language", page.languages),
                    ("WARC-Payload-Digest", f"sha1:{_digest(text)}"),
                ]
                file.write(_page_record(page, "conversion", "text/plain", text, headers))


def page_text(page: Page) -> str:
    """All the visible text, one line for each block. It builds no tree, so that no page can stall a build."""
    pieces = []
    hidden = False
    for number, piece in enumerate(_TAG.split(page.body.decode(page.encoding or "utf-8", "replace"))):
        if number % 2:
            hidden = piece.lower().startswith(("<script", "<style"))
            pieces.append("\n" if _LINE_BREAK.match(piece) else "")
        elif not hidden:
            pieces.append(html.unescape(piece))
    lines = (" ".join(line.split()) for line in "".join(pieces).split("\n"))
    return "".join(f"{line}\n" for line in lines if line)


_NOT_MODIFIED = "http://netpreserve.org/warc/1.0/revisit/server-not-modified"


def _warcinfo(filename: str, crawl: str) -> bytes:
    headers = [
        ("WARC-Type", "warcinfo"),
        ("WARC-Date", "2026-01-01T00:00:00Z"),
        ("WARC-Record-ID", _record_id(filename)),
        ("Content-Type", "application/warc-fields"),
        ("WARC-Filename", filename),
    ]
    fields = [("isPartOf", crawl or None), ("description", "Made-up pages, written by ccrawl_dask.sample")]
    return _record(headers, _header_lines(fields))


def _request_record(page: Page) -> bytes:
    url = urlsplit(page.url)
    target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    block = f"GET {target} HTTP/1.1\r\nUser-Agent: CCBot/2.0\r\nHost: {url.netloc}\r\n\r\n".encode()
    return _page_record(page, "request", "application/http; msgtype=request", block, [])


def _metadata_record(page: Page) -> bytes:
    block = _header_lines([("fetchTimeMs", "258"), ("charset-detected", page.encoding)])
    about = page.record_id("revisit" if page.is_revisit else "response")
    return _page_record(page, "metadata", "application/warc-fields", block, [("WARC-Concurrent-To", about)])


def _page_record(page: Page, kind: str, content_type: str, block: bytes, headers: Headers) -> bytes:
    shared = [
        ("WARC-Type", kind),
        ("WARC-Date", f"{page.time:%Y-%m-%dT%H:%M:%SZ}"),
        ("WARC-Record-ID", page.record_id(kind)),
        ("Content-Type", content_type),
        ("WARC-Target-URI", page.url),
    ]
    return _record([*shared, *headers], block)


def _record(headers: Headers, block: bytes) -> bytes:
    head = _header_lines([*headers, ("Content-Length", str(len(block)))])
    return gzip_member(b"WARC/1.0\r\n" + head + b"\r\n" + block + b"\r\n\r\n")


def _header_lines(headers: Headers) -> bytes:
    return "".join(f"{name}: {value}\r\n" for name, value in headers if value).encode()


def _record_id(seed: str) -> str:
    return f"<{uuid.uuid5(uuid.NAMESPACE_URL, seed).urn}>"


def _digest(data: bytes) -> str:
    return base64.b32encode(hashlib.sha1(data, usedforsecurity=False).digest()).decode()
