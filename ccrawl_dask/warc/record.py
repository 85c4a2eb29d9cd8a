"""Parse one WARC or ARC record from its bytes."""

from __future__ import annotations

import io
import re
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

from isal import igzip, isal_zlib
from warcio.recordloader import ARCHeadersParser, ArcWarcRecordLoader
from warcio.statusandheaders import StatusAndHeaders, StatusAndHeadersParser, StatusAndHeadersParserException

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.media_types import HTML, PDF, declared_type, is_pdf
from ccrawl_dask.warc.payload import GZIP_MAGIC, LARGEST, ZSTD_MAGIC, InflateError, decode_payload, too_large
from ccrawl_dask.warc.zstandard import Frames

LONGEST_HEADERS = 1 << 20
# Early crawls truncated payloads at exactly this length, without a WARC-Truncated header.
_SILENT_CUT = 1 << 20
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_VAGUE_TYPES = ("", "unk", "unknown", "*/*", "application/octet-stream", "application/unknown")
_HTML_START = re.compile(rb"\s*(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head|body)", re.IGNORECASE)
_BLANK_LINE = re.compile(rb"\n\r?\n")
RECORD_START = re.compile(rb"WARC/\d\.\d+\r?\n|[\w+.-]+:[^\n]{0,8000}? \S+ \d{8,} \S* \d+\r?\n")

# warcio's header parsers are used directly, because its record loader logs a warning for each URL with a space.
_warc_parser = StatusAndHeadersParser(ArcWarcRecordLoader.WARC_TYPES)
_arc_parser = ARCHeadersParser()
_http_parser = StatusAndHeadersParser([], verify=False)


@dataclass(frozen=True)
class RecordHead:
    """A record's own WARC or ARC headers."""

    is_arc: bool
    type: str
    # The size of the block that follows the headers.
    length: int
    # By lower-cased name.
    fields: dict[str, str]


@dataclass(frozen=True)
class Record:
    """One parsed record. A text field is empty if the record lacks it or it cannot be read."""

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

    @property
    def media_type(self) -> str:
        """`application/pdf` or `text/html` if the payload is recognised as one, and otherwise its declared type."""
        if is_pdf(self.body, self.content_type):
            return PDF
        return HTML if self.is_html else declared_type(self.content_type)

    @property
    def is_web_resource(self) -> bool:
        """Whether this is a `resource` record that holds what a web URL served, without an HTTP message.

        Crawlers also keep their logs, screenshots and page text in `resource` records, under other URL schemes.
        """
        return self.type == "resource" and self.url.lower().startswith(("http://", "https://"))


def parse_record(stored: bytes) -> Record:
    """Parse the record at the start of `stored`, compressed or not. Raises `UnreadableError` if there is none."""
    head, block = _split(_inflate(stored)[0])
    fields = head.fields
    status, http, headers, body = None, {}, b"", block
    if head.type in ("response", "revisit") and block[:5].upper() == b"HTTP/":
        end = _BLANK_LINE.search(block, 0, LONGEST_HEADERS)
        if end is None and len(block) > LONGEST_HEADERS:
            raise UnreadableError("too_large", "the HTTP headers are over the limit of 1 MiB")
        headers, body = (block[: end.end()], block[end.end() :]) if end else (block, b"")
        message = _http_parser.parse(io.BytesIO(headers))
        code, http = message.get_statuscode(), _fields(message)
        status = int(code) if code.isascii() and code.isdigit() and len(code) <= 3 else None
        # CC-MAIN-2018-34 has an extra line end between the headers and the body.
        if body.startswith(b"\r\n") and http.get("content-length") == str(len(body) - 2):
            body = body[2:]
    content_type = http.get("content-type", "") if headers else fields.get("content-type", "")
    declared = declared_type(content_type)
    cut = fields.get("warc-truncated") or ("length" if len(body) == _SILENT_CUT else "")
    is_html = declared in _HTML_TYPES
    url = _target_uri(fields) or fields.get("uri", "")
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
        type=head.type,
        url=url,
        record_id=fields.get("warc-record-id", ""),
        fetch_time=_timestamp(fields.get("warc-date") or fields.get("archive-date", "")),
        digest=re.sub(r"(?i)^sha1:", "", fields.get("warc-payload-digest", "")),
        truncated=cut,
        status=status,
        content_type=content_type,
        is_html=is_html,
        headers=headers,
        body=body,
    )


def as_gzip_member(stored: bytes) -> bytes:
    """The record as one gzip member of a `.warc.gz`. If it already is one, its bytes are returned unchanged."""
    plain, used = _inflate(stored)
    head, block = _split(plain)
    if not head.is_arc:
        end = _BLANK_LINE.search(plain)
        assert end is not None
        record = plain[: end.end() + len(block)] + b"\r\n\r\n"
        if used and record == plain:
            return stored[:used]
    else:
        record = _arc_headers(head, block) + block + b"\r\n\r\n"
    return bytes(igzip.compress(record, mtime=0))


def arc_header(stored: bytes) -> str | None:
    """The header line of an ARC record, which `as_gzip_member` replaces. None for a WARC record."""
    start = stored[:4096]
    if start.startswith(GZIP_MAGIC):
        start = isal_zlib.decompressobj(31).decompress(start, 5)
    if start.startswith(b"WARC/") or (plain := _inflate(stored)[0]).startswith(b"WARC/"):
        return None
    stream = io.BytesIO(plain)
    read_head(stream)
    return plain[: stream.tell()].decode("latin-1")


def with_arc_header(header: str, member: bytes) -> bytes:
    """The ARC record from which `as_gzip_member` made this member."""
    return header.encode("latin-1") + _split(_inflate(member)[0])[1]


def read_head(stream: object) -> RecordHead:
    """Read a record's own headers from a stream, leaving it at the start of the block."""
    try:
        try:
            headers, is_arc = _warc_parser.parse(stream), False
        except StatusAndHeadersParserException as not_warc:
            headers, is_arc = _arc_parser.parse(stream, not_warc.statusline), True
    except (StatusAndHeadersParserException, EOFError):
        raise not_a_record() from None
    fields = _fields(headers)
    stated = fields.get("length" if is_arc else "content-length", "")
    if not re.fullmatch(r"[0-9]{1,100}", stated):
        raise UnreadableError("bad_record", "the record does not state its length")
    if not is_arc:
        return RecordHead(False, fields.get("warc-type", ""), int(stated), fields)
    # The length of an ARC file's first record includes two lines that warcio has read as headers.
    kind = "arc_header" if fields["uri"].startswith("filedesc://") else "response"
    return RecordHead(True, kind, max(0, int(stated) - headers.total_len), fields)


def not_a_record() -> UnreadableError:
    return UnreadableError("bad_record", "no WARC or ARC record starts at this offset")


def _inflate(stored: bytes) -> tuple[bytes, int]:
    """The uncompressed bytes, and the size of the gzip member that they came from, or 0 if there was none."""
    if stored.startswith(ZSTD_MAGIC):
        return Frames().decompress_record(stored), 0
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


def _split(plain: bytes) -> tuple[RecordHead, bytes]:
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
    """The headers by lower-cased name. If a header is repeated, the first value is used."""
    return {name.lower(): value for name, value in reversed(headers.headers)}


def _target_uri(fields: dict[str, str]) -> str:
    uri = fields.get("warc-target-uri", "")
    if uri.startswith("<") and uri.endswith(">"):  # as Wget 1.19 writes it
        uri = uri[1:-1]
    return uri.replace(" ", "%20")


def _timestamp(text: str) -> datetime | None:
    try:
        if text.isdigit():
            return datetime.strptime(text[:14].ljust(14, "0"), "%Y%m%d%H%M%S").replace(tzinfo=UTC)
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def _arc_headers(head: RecordHead, block: bytes) -> bytes:
    """WARC headers for an ARC record. They are the same on every run."""
    fields = head.fields
    is_http = block[:5].upper() == b"HTTP/"
    moment = _timestamp(fields["archive-date"]) or datetime.fromtimestamp(0, UTC)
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
