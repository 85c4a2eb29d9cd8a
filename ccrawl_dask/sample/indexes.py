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

from ccrawl_dask.index.routes.columnar.columns import COLUMN_OF
from ccrawl_dask.sample.records import gzip_member, parse_timestamp

_FIELDS = (
    *("url", "mime", "mime-detected", "status", "digest", "length", "offset", "filename"),
    *("encoding", "languages", "redirect", "truncated"),
)
# The columns of Common Crawl's flat schema that a search reads, and `url_path` as one that it must not read.
_NOT_TEXT = {
    "timestamp": pa.timestamp("ms", "UTC"),
    "status": pa.int16(),
    "offset": pa.int32(),
    "length": pa.int32(),
}
_COLUMNS = {**COLUMN_OF, "path": "url_path"}
COLUMNAR = pa.schema((name, _NOT_TEXT.get(field, pa.string())) for field, name in _COLUMNS.items())
_FIRST_CRAWL_WITH = {
    "content_charset": "CC-MAIN-2018-39",
    "content_languages": "CC-MAIN-2018-39",
    "fetch_redirect": "CC-MAIN-2019-47",
    "content_truncated": "CC-MAIN-2019-47",
}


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
    values = {
        **capture,
        "host": (url.hostname or "").rstrip(".").encode("idna").decode(),
        "path": url.path,
        "timestamp": parse_timestamp(capture["timestamp"]),
        "status": capture.get("status") or -1,
    }
    return {name: values.get(field) for field, name in _COLUMNS.items()}
