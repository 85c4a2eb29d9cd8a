"""What the `fetch` command writes for a record: its body, text, Markdown, headers and so on."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from isal import igzip

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.convert import Conversion, convert, to_text
from ccrawl_dask.extract.guard import guarded
from ccrawl_dask.extract.outbound import outbound_links
from ccrawl_dask.records.iterator import Location
from ccrawl_dask.warc.plan import KEY
from ccrawl_dask.warc.record import Record, as_gzip_member, parse_record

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
# The `filename`, `offset` and `length` of a location.
Key = tuple[str, int, int]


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
        return (text if text.endswith("\n") else text + "\n").encode()


def _meta(location: Location, record: Record) -> dict[str, Any]:
    return {
        "url": record.url,
        **{name: location[name] for name in KEY},
        "timestamp": record.fetch_time and f"{record.fetch_time:%Y%m%d%H%M%S}",
        "status": record.status,
        "content_type": record.content_type,
        "digest": record.digest,
        "type": record.type,
        "record_id": record.record_id,
        "truncated": record.truncated,
        "body_length": len(record.body),
    }


def keys_of(table: pa.Table) -> list[Key]:
    return list(zip(*(table[name].to_pylist() for name in KEY), strict=True))
