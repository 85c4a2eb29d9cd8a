"""What `fetch` gives of a record. Batched or not, the same slice comes here."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Generator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import pyarrow as pa
from isal import igzip

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.convert import Conversion, convert, to_text
from ccrawl_dask.extract.guard import guarded
from ccrawl_dask.extract.outbound import outbound_links
from ccrawl_dask.records.iterator import Chunk, read_records
from ccrawl_dask.warc.plan import KEY, Coalescing
from ccrawl_dask.warc.record import Record, as_gzip_member, parse_record
from ccrawl_dask.warc.spans import Fetched

# Each kind of content, and the ending of its files.
SUFFIXES = {
    "body": ".body",
    "text": ".txt",
    "markdown": ".md",
    "headers": ".headers",
    "meta": ".json",
    "raw": ".warc",
    "links": ".links",
}
Location = tuple[str, int, int]


@dataclass(frozen=True)
class Content:
    """One of `SUFFIXES`, or "warc" for the original record."""

    kind: str
    conversion: Conversion

    def of(self, location: Location, stored: bytes) -> bytes:
        if self.kind == "warc":
            return as_gzip_member(stored)
        if self.kind == "raw":
            return bytes(igzip.decompress(as_gzip_member(stored)))
        record = parse_record(stored)
        if self.kind == "body":
            return record.body
        if self.kind == "headers":
            return record.headers
        if self.kind == "meta":
            return json.dumps(_meta(location, record)).encode() + b"\n"
        if self.kind == "text":
            mislabelled = record.is_html and "html" not in record.content_type.lower()
            text = guarded(to_text, record.body, record.url, "" if mislabelled else record.content_type)
        elif record.is_html and self.kind == "links":
            links = guarded(outbound_links, record.body, record.url, record.content_type)
            return "".join(f"{link}\n" for link in links).encode()
        elif record.is_html:
            text = guarded(convert, record.body, record.url, record.content_type, self.conversion).markdown
        else:
            raise UnreadableError("not_html", record.content_type[:200] or "no content type")
        return text.encode() + b"\n" * (not text.endswith("\n"))


def _meta(location: Location, record: Record) -> dict[str, Any]:
    return {
        "url": record.url,
        **dict(zip(("filename", "offset", "length"), location, strict=True)),
        "timestamp": record.fetch_time and f"{record.fetch_time:%Y%m%d%H%M%S}",
        "status": record.status,
        "content_type": record.content_type,
        "digest": record.digest,
        "type": record.type,
        "record_id": record.record_id,
        "truncated": record.truncated,
        "body_length": len(record.body),
    }


def locations_of(table: pa.Table) -> list[Location]:
    return list(zip(*(table[name].to_pylist() for name in ("filename", "offset", "length")), strict=True))


def read_chunk(
    archive: Archive, chunk: pa.Table, coalescing: Coalescing | None, content: Content, lookahead: int
) -> Generator[tuple[Location, Fetched]]:
    """Each location of a chunk with its content, or with the reason that there is none."""
    key = itemgetter(*KEY)
    records = read_records(
        archive,
        Chunk(chunk, coalescing, lookahead),
        lambda location, stored: content.of(key(location), stored),
    )
    with contextlib.closing(records):
        for location, fetched in records:
            yield key(location), fetched
