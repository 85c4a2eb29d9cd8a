"""Write the columnar index: captures as Parquet files in Common Crawl's flat schema."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

from ccrawl_dask.sample.records import parse_timestamp

# `crawl` and `subset` are only in a file's path.
COLUMNAR = pa.schema(
    [
        ("url_surtkey", pa.string()),
        ("url", pa.string()),
        ("url_host_name", pa.string()),
        ("url_host_tld", pa.string()),
        ("url_host_2nd_last_part", pa.string()),
        ("url_host_3rd_last_part", pa.string()),
        ("url_host_4th_last_part", pa.string()),
        ("url_host_5th_last_part", pa.string()),
        ("url_host_registry_suffix", pa.string()),
        ("url_host_registered_domain", pa.string()),
        ("url_host_private_suffix", pa.string()),
        ("url_host_private_domain", pa.string()),
        ("url_host_name_reversed", pa.string()),
        ("url_protocol", pa.string()),
        ("url_port", pa.int32()),
        ("url_path", pa.string()),
        ("url_query", pa.string()),
        ("fetch_time", pa.timestamp("ms", "UTC")),
        ("fetch_status", pa.int16()),
        ("fetch_redirect", pa.string()),
        ("content_digest", pa.string()),
        ("content_mime_type", pa.string()),
        ("content_mime_detected", pa.string()),
        ("content_charset", pa.string()),
        ("content_languages", pa.string()),
        ("content_truncated", pa.string()),
        ("warc_filename", pa.string()),
        ("warc_record_offset", pa.int32()),
        ("warc_record_length", pa.int32()),
        ("warc_segment", pa.string()),
    ]
)

_FIRST_CRAWL_WITH = {
    "content_charset": "CC-MAIN-2018-39",
    "content_languages": "CC-MAIN-2018-39",
    "fetch_redirect": "CC-MAIN-2019-47",
    "content_truncated": "CC-MAIN-2019-47",
}
# Stands in for the public suffix list, which example hosts do not need: co.uk, com.vn and their like.
_SECOND_LEVELS = frozenset({"ac", "co", "com", "edu", "gov", "net", "org"})


def columnar_name(crawl: str, subset: str, part: int) -> str:
    """The name of one Parquet file, relative to the archive's root."""
    job = uuid.uuid5(uuid.NAMESPACE_URL, crawl)
    return f"cc-index/table/cc-main/warc/crawl={crawl}/subset={subset}/part-{part:05d}-{job}.c000.gz.parquet"


def columnar_table(captures: Iterable[Mapping[str, Any]], crawl: str | None = None) -> pa.Table:
    """The captures in the order given, without the columns that `crawl` is too old to have."""
    table = pa.Table.from_pylist([_row(capture) for capture in captures], schema=COLUMNAR)
    return table.drop_columns([name for name, since in _FIRST_CRAWL_WITH.items() if crawl and crawl < since])


def write_columnar(path: Path, table: pa.Table, *, row_group_rows: int = 100_000, old: bool = False) -> None:
    """Write one file. An `old` one has no statistics and holds its times as INT96."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(
        table,
        path,
        row_group_size=row_group_rows,
        compression="gzip",
        compression_level=1,
        write_statistics=not old,
        use_deprecated_int96_timestamps=old,
        store_schema=False,  # the real files come from Spark, and carry no Arrow schema
    )


def _row(capture: Mapping[str, Any]) -> dict[str, Any]:
    url = urlsplit(capture["url"])
    host = (url.hostname or "").rstrip(".")
    if not host.isascii():
        host = host.encode("idna").decode()
    labels = host.split(".")
    backwards = labels[::-1]
    padded = [*backwards, None, None, None, None]
    depth = 2 if len(labels) > 2 and len(labels[-1]) == 2 and labels[-2] in _SECOND_LEVELS else 1
    suffix, domain = ".".join(labels[-depth:]), ".".join(labels[-depth - 1 :])
    return {
        "url_surtkey": capture["urlkey"],
        "url": capture["url"],
        "url_host_name": host,
        "url_host_tld": padded[0],
        "url_host_2nd_last_part": padded[1],
        "url_host_3rd_last_part": padded[2],
        "url_host_4th_last_part": padded[3],
        "url_host_5th_last_part": padded[4],
        "url_host_registry_suffix": suffix,
        "url_host_registered_domain": domain,
        "url_host_private_suffix": suffix,
        "url_host_private_domain": domain,
        "url_host_name_reversed": ".".join(backwards),
        "url_protocol": url.scheme,
        "url_port": url.port,
        "url_path": url.path,
        "url_query": url.query or None,
        "fetch_time": parse_timestamp(capture["timestamp"]),
        "fetch_status": capture.get("status") or -1,
        "fetch_redirect": capture.get("redirect"),
        "content_digest": capture.get("digest"),
        "content_mime_type": capture.get("mime"),
        "content_mime_detected": capture.get("mime-detected"),
        "content_charset": capture.get("encoding"),
        "content_languages": capture.get("languages"),
        "content_truncated": capture.get("truncated"),
        "warc_filename": capture["filename"],
        "warc_record_offset": capture["offset"],
        "warc_record_length": capture["length"],
        "warc_segment": capture["filename"].partition("/segments/")[2].partition("/")[0],
    }
