"""Parsing one WARC or ARC record from its own bytes, wherever they came from."""

from __future__ import annotations

import io
import logging
import re
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

from isal import igzip, isal_zlib
from warcio.exceptions import ArchiveLoadFailed
from warcio.recordloader import ArcWarcRecord, ArcWarcRecordLoader
from warcio.statusandheaders import StatusAndHeaders, StatusAndHeadersParser

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.warc.payload import GZIP_MAGIC, LARGEST, InflateError, decode_payload, too_large

LONGEST_HEADERS = 1 << 20
# Early crawls cut payloads at exactly this length without saying so.
_SILENT_CUT = 1 << 20
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_VAGUE_TYPES = ("", "unk", "unknown", "*/*", "application/octet-stream", "application/unknown")
_HTML_START = re.compile(rb"\s*(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head|body)", re.IGNORECASE)
_BLANK_LINE = re.compile(rb"\n\r?\n")
RECORD_START = re.compile(rb"WARC/\d\.\d+\r?\n|[\w+.-]+:[^\n]{0,8000}? \S+ \d{8,} \S* \d+\r?\n")

_loader = ArcWarcRecordLoader(arc2warc=False)
_http_parser = StatusAndHeadersParser([], verify=False)
# It warns of every space that it replaces in a URL, which nobody can act on.
logging.getLogger("warcio.recordloader").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Record:
    """One record. Text that it lacks, or that cannot be read, is empty."""

    type: str
    url: str
    record_id: str
    fetch_time: datetime | None
    digest: str
    truncated: str
    # None when there is no HTTP message.
    status: int | None
    content_type: str
    is_html: bool
    # The HTTP status line and headers, as stored.
    headers: bytes
    # De-chunked and decompressed.
    body: bytes


def parse_record(stored: bytes) -> Record:
    """The record that `stored` begins with, gzipped or not. Raises `UnreadableError` if there is none."""
    head, block = _split(_inflate(stored)[0])
    fields = _fields(head.rec_headers)
    status, http, headers, body = None, {}, b"", block
    if head.rec_type in ("response", "revisit") and block[:5].upper() == b"HTTP/":
        end = _BLANK_LINE.search(block, 0, LONGEST_HEADERS)
        if end is None and len(block) > LONGEST_HEADERS:
            raise UnreadableError("too_large", "the HTTP headers are over the limit of 1 MiB")
        headers, body = (block[: end.end()], block[end.end() :]) if end else (block, b"")
        message = _http_parser.parse(io.BytesIO(headers))
        code, http = message.get_statuscode(), _fields(message)
        status = int(code) if code.isascii() and code.isdigit() and len(code) <= 3 else None
        # CC-MAIN-2018-34 has one line end too many here.
        if body.startswith(b"\r\n") and http.get("content-length") == str(len(body) - 2):
            body = body[2:]
    content_type = http.get("content-type", "") if headers else fields.get("content-type", "")
    declared = re.split(r"[;,\s]", content_type.strip(" \"'").lower(), maxsplit=1)[0]
    cut = fields.get("warc-truncated") or ("length" if len(body) == _SILENT_CUT else "")
    is_html = declared in _HTML_TYPES
    url = fields.get("warc-target-uri") or fields.get("uri", "")
    try:
        body = decode_payload(
            body, http.get("transfer-encoding", ""), http.get("content-encoding", ""), is_html
        )
    except UnreadableError as error:
        raise UnreadableError(error.reason, error.detail, url) from None
    if declared in _VAGUE_TYPES:
        identified = fields.get("warc-identified-payload-type")
        is_html = identified in _HTML_TYPES or _HTML_START.match(body[:512]) is not None
    return Record(
        type=head.rec_type or "",
        url=url,
        record_id=fields.get("warc-record-id", ""),
        fetch_time=_moment(fields.get("warc-date") or fields.get("archive-date", "")),
        digest=re.sub(r"(?i)^sha1:", "", fields.get("warc-payload-digest", "")),
        truncated=cut,
        status=status,
        content_type=content_type,
        is_html=is_html,
        headers=headers,
        body=body,
    )


def as_gzip_member(stored: bytes) -> bytes:
    """The record as one member of a `.warc.gz`: the original bytes, where they were that already."""
    plain, used = _inflate(stored)
    head, block = _split(plain)
    if head.format == "warc":
        end = _BLANK_LINE.search(plain)
        assert end is not None
        record = plain[: end.end() + len(block)] + b"\r\n\r\n"
        if used and record == plain:
            return stored[:used]
    else:
        record = _arc_headers(head, block) + block + b"\r\n\r\n"
    return bytes(igzip.compress(record, mtime=0))


def read_head(stream: object) -> ArcWarcRecord:
    """Read a record's own headers from a stream, leaving it at the start of the block."""
    try:
        head = _loader.parse_record_stream(stream, no_record_parse=True)
    except (ArchiveLoadFailed, EOFError):
        raise not_a_record() from None
    stated = head.rec_headers.get_header("Content-Length" if head.format == "warc" else "length") or ""
    if not (stated.isascii() and stated.isdigit()):
        raise UnreadableError("bad_record", "the record does not state its length")
    return head


def not_a_record() -> UnreadableError:
    return UnreadableError("bad_record", "no WARC or ARC record starts at this offset")


def _inflate(stored: bytes) -> tuple[bytes, int]:
    """The first gzip member's content and stored length; or the bytes themselves and 0."""
    if not stored.startswith(GZIP_MAGIC):
        return stored, 0
    inflater = isal_zlib.decompressobj(31)
    try:
        plain = inflater.decompress(stored, LARGEST + 1)
    except InflateError as error:
        raise UnreadableError("bad_record", f"the record's gzip data is damaged ({error})") from None
    if len(plain) > LARGEST:
        raise too_large("the decompressed record")
    if not inflater.eof:
        raise UnreadableError("bad_record", "the record's gzip data is damaged, or longer than this length")
    return plain, len(stored) - len(inflater.unused_data)


def _split(plain: bytes) -> tuple[ArcWarcRecord, bytes]:
    if not RECORD_START.match(plain):
        raise not_a_record()
    if len(plain) > LARGEST:
        raise too_large("the record")
    if plain.startswith(b"WARC/") and not _BLANK_LINE.search(plain, 0, LONGEST_HEADERS):
        raise UnreadableError("bad_record", "the record's headers do not end within this length or 1 MiB")
    stream = io.BytesIO(plain)
    head = read_head(stream)
    block = plain[stream.tell() : stream.tell() + head.length]
    if len(block) < head.length:
        raise UnreadableError("bad_record", f"the record ends after {len(block):,} of {head.length:,} bytes")
    return head, block


def _fields(headers: StatusAndHeaders) -> dict[str, str]:
    """Lower-cased names, the first of a repeated one winning."""
    return {name.lower(): value for name, value in reversed(headers.headers)}


def _moment(text: str) -> datetime | None:
    try:
        if text.isdigit():
            return datetime.strptime(text[:14].ljust(14, "0"), "%Y%m%d%H%M%S").replace(tzinfo=UTC)
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def _arc_headers(head: ArcWarcRecord, block: bytes) -> bytes:
    """WARC headers for an ARC record, the same on every run."""
    fields = _fields(head.rec_headers)
    is_http = block[:5].upper() == b"HTTP/"
    moment = _moment(fields["archive-date"]) or datetime.fromtimestamp(0, UTC)
    identity = uuid.uuid5(uuid.NAMESPACE_URL, f"{fields['uri']} {fields['archive-date']}")
    headers = [
        ("WARC-Type", "response" if is_http else "resource"),
        ("WARC-Record-ID", f"<{identity.urn}>"),
        ("WARC-Target-URI", fields["uri"].replace(" ", "%20").replace("\r", "%0D")),
        ("WARC-Date", moment.strftime("%Y-%m-%dT%H:%M:%SZ")),
        ("Content-Type", "application/http; msgtype=response" if is_http else fields["content-type"]),
        ("Content-Length", str(len(block))),
    ]
    return bytes(StatusAndHeaders("", headers, protocol="WARC/1.0").to_bytes())
