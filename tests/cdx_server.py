"""The CDX server's JSON replies, paged from ZipNum files as pywb does it, with the same pitfalls.

It shares only `urlkey` with the client, so that the two cannot agree on a wrong range or filter.
"""

from __future__ import annotations

import gzip
import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urljoin

from ccrawl_dask.sample.indexes import index_folder
from ccrawl_dask.urlkey import urlkey

ROWS_TYPE = "text/x-ndjson"
PAGE_SIZE = 5  # blocks, as on Common Crawl's server

Row = dict[str, str]


class Reply(NamedTuple):
    status: int
    content_type: str
    body: bytes


def index_reply(root: Path, base_url: str, path: str, query: str, page_size: int = PAGE_SIZE) -> Reply | None:
    """The answer to `/collinfo.json` or `/CRAWL-index?query`. None for any other path."""
    if path == "/collinfo.json" and (listing := root / "collinfo.json").is_file():
        link = re.compile(rb'("(?:timegate|cdx-api)": ")([^"]*)')
        text = link.sub(lambda match: match[1] + urljoin(base_url.encode(), match[2]), listing.read_bytes())
        return Reply(200, "application/json", text)
    if not (crawl := re.fullmatch(r"/(CC-MAIN-[\w-]+)-index", path)):
        return None
    if not (cluster := index_folder(root, crawl[1]) / "cluster.idx").is_file():
        return _message(404, f"No index found for collection {crawl[1]}")
    try:
        return _answer(cluster, parse_qsl(query), page_size)
    except (ValueError, re.error) as error:
        return _message(400, str(error))


def _answer(cluster: Path, pairs: Sequence[tuple[str, str]], page_size: int) -> Reply:
    params = dict(pairs)
    if "url" not in params:
        raise ValueError('The "url" param is required')
    url, match = _match_type(params["url"], params.get("matchType"))
    start, end = _key_range(url, match)
    size = int(params.get("pageSize", page_size))
    if size < 1:
        raise ValueError(f"Invalid pageSize: {size}")

    # The block before the first one that starts in the range may end in it.
    index = _read_cluster(cluster, cluster.stat().st_mtime_ns)
    blocks = index[max(bisect_left(index, start) - 1, 0) : bisect_left(index, end)]
    pages = -(-len(blocks) // size)
    if params.get("showNumPages") == "true":
        if len(blocks) == 1 and not any(_rows(cluster.parent, blocks, start, end)):
            pages, blocks = 0, []
        count = json.dumps({"pages": pages, "pageSize": size, "blocks": len(blocks)})
        return Reply(200, "text/x-cdxj", count.encode())

    page = int(params.get("page", 0))
    if pages and not 0 <= page < pages:
        raise ValueError(f"Page {page} invalid: First Page is 0, Last Page is {pages - 1}")
    found = list(_rows(cluster.parent, blocks[page * size : (page + 1) * size], start, end))
    rows = _filtered(found, pairs)
    if not rows and match == "exact" and params.get("allowFuzzy") != "false":
        rows = found  # pywb retries with fuzzy matching, and without the filters
    if "limit" in params:
        rows = rows[: int(params["limit"])]
    if not rows:
        return _message(404, f"No Captures found for: {url}")
    return Reply(200, ROWS_TYPE, "".join(f"{json.dumps(row)}\n" for row in rows).encode())


def _match_type(url: str, match: str | None) -> tuple[str, str]:
    if match:
        return url, match
    if url.startswith("*."):
        return url[2:], "domain"
    return (url[:-1], "prefix") if url.endswith("*") else (url, "exact")


def _key_range(url: str, match: str) -> tuple[bytes, bytes]:
    key = urlkey(url if "://" in url.partition("?")[0] else f"http://{url}").encode()
    host = key.partition(b")/")[0]
    if match == "exact":
        return key, key + b"!"
    if match == "prefix":
        for typed in (b"/", b"?"):
            if url.encode().endswith(typed) and not key.endswith(typed):
                key += typed
        return key, key[:-1] + bytes([key[-1] + 1])
    if match == "host":
        return host + b")/", host + b"*"
    if match == "domain":
        return host + (b")/" if b"," in host else b","), host + b"-"
    raise ValueError(f"Invalid match_type: {match}")


@lru_cache(maxsize=16)
def _read_cluster(path: Path, modified: int) -> list[bytes]:
    return path.read_bytes().split(b"\n")[:-1]


def _rows(folder: Path, blocks: Sequence[bytes], start: bytes, end: bytes) -> Iterator[Row]:
    for block in blocks:
        _, shard, offset, length, _ = block.decode().split("\t")
        with (folder / shard).open("rb") as file:
            file.seek(int(offset))
            lines = gzip.decompress(file.read(int(length))).split(b"\n")[:-1]
        for line in lines:
            if start <= line < end:
                key, timestamp, fields = line.decode().split(" ", 2)
                row = {"urlkey": key, "timestamp": timestamp, **json.loads(fields)}
                if "charset" in row:
                    row["encoding"] = row.pop("charset")
                yield row


def _filtered(rows: list[Row], pairs: Sequence[tuple[str, str]]) -> list[Row]:
    params = dict(pairs)
    tests = [_filter(value) for name, value in pairs if name == "filter"]
    # Padded and compared as strings, never checked: "2024-01-05" sorts before all of 2024.
    earliest, latest = params.get("from", ""), params.get("to", "").ljust(14, "9")
    return [
        row for row in rows if earliest <= row["timestamp"] <= latest and all(test(row) for test in tests)
    ]


def _filter(text: str) -> Callable[[Row], bool]:
    negated = text.startswith("!")
    text = text.removeprefix("!")
    kind = text[:1] if text[:1] in ("=", "~") else ""
    text = text.removeprefix(kind)
    field, wanted = text.split(":", 1) if ":" in text else ("", text)
    literal = re.escape(wanted)
    pattern = re.compile({"=": rf"{literal}\Z", "~": wanted, "": rf"(?s).*{literal}"}[kind])
    return lambda row: bool(pattern.match(row.get(field, "") if field else json.dumps(row))) != negated


def _message(status: int, message: str) -> Reply:
    return Reply(status, "application/json; charset=utf-8", json.dumps({"message": message}).encode())
