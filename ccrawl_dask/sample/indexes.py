"""Write the two indexes: ZipNum's gzip blocks with `cluster.idx`, and Parquet in Common Crawl's flat schema."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

from ccrawl_dask.sample.records import gzip_member, parse_timestamp

_FIELDS = (
    *("url", "mime", "mime-detected", "status", "digest", "length", "offset", "filename"),
    *("encoding", "languages", "redirect", "truncated"),
)


def index_folder(root: Path, crawl: str) -> Path:
    """Where a crawl's `cluster.idx` and shards are."""
    return root / "cc-index" / "collections" / crawl / "indexes"


def index_line(capture: Mapping[str, Any]) -> bytes:
    """`urlkey timestamp {json}`, without the newline. Values are strings; absent ones are left out."""
    fields = {
        "charset" if name == "encoding" else name: str(capture[name])
        for name in _FIELDS
        if capture.get(name) is not None
    }
    return f"{capture['urlkey']} {capture['timestamp']} {json.dumps(fields)}".encode()


def write_zipnum(
    root: Path, crawl: str, lines: Iterable[bytes], *, block_lines: int = 3000, shard_blocks: int = 3000
) -> None:
    """Write sorted index lines, holding one block in memory at a time."""
    folder = index_folder(root, crawl)
    folder.mkdir(parents=True, exist_ok=True)
    blocks = enumerate(_blocks(iter(lines), block_lines))
    with (folder / "cluster.idx").open("wb") as cluster:
        for shard, members in groupby(blocks, key=lambda numbered: numbered[0] // shard_blocks):
            name = f"cdx-{shard:05d}.gz"
            with (folder / name).open("wb") as file:
                for number, block in members:
                    offset = file.tell()
                    length = file.write(gzip_member(b"\n".join(block) + b"\n"))
                    key = b" ".join(block[0].split(b" ", 2)[:2])
                    cluster.write(key + f"\t{name}\t{offset}\t{length}\t{number + 1}\n".encode())


def _blocks(lines: Iterator[bytes], size: int) -> Iterator[list[bytes]]:
    while block := [line.rstrip(b"\n") for line in islice(lines, size)]:
        yield block


# `crawl` and `subset` are only in a file's path.
_NAMES = """
    url_surtkey url url_host_name url_host_tld url_host_2nd_last_part url_host_3rd_last_part url_host_4th_last_part
    url_host_5th_last_part url_host_registry_suffix url_host_registered_domain url_host_private_suffix
    url_host_private_domain url_host_name_reversed url_protocol url_port url_path url_query fetch_time fetch_status
    fetch_redirect content_digest content_mime_type content_mime_detected content_charset content_languages
    content_truncated warc_filename warc_record_offset warc_record_length warc_segment
"""
_NOT_TEXT = {"fetch_time": pa.timestamp("ms", "UTC"), "fetch_status": pa.int16()}
_NOT_TEXT |= dict.fromkeys(["url_port", "warc_record_offset", "warc_record_length"], pa.int32())
COLUMNAR = pa.schema((name, _NOT_TEXT.get(name, pa.string())) for name in _NAMES.split())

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
