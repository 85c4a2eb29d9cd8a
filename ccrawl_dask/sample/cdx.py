"""The CDX server's replies, paged from ZipNum files as pywb does it, with the same pitfalls.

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
from urllib.parse import parse_qsl, urljoin

from ccrawl_dask.sample.replies import Reply, error_page
from ccrawl_dask.sample.zipnum import index_folder
from ccrawl_dask.urlkey import urlkey

ROWS_TYPE = "text/x-ndjson"

Row = dict[str, str]


def collinfo_reply(root: Path, base_url: str) -> Reply:
    """`collinfo.json`, with its relative links pointed at this server."""
    try:
        text = (root / "collinfo.json").read_bytes()
    except OSError:
        return error_page(404)
    link = re.compile(rb'("(?:timegate|cdx-api)": ")([^"]*)')
    text = link.sub(lambda match: match[1] + urljoin(base_url.encode(), match[2]), text)
    return Reply(200, {"Content-Type": "application/json"}, text)


def cdx_reply(root: Path, crawl: str, query: str, page_size: int) -> Reply:
    """The answer to `/CRAWL-index?query`."""
    cluster = index_folder(root, crawl) / "cluster.idx"
    if not cluster.is_file():
        return _message(404, f"No index found for collection {crawl}")
    try:
        return _answer(cluster, parse_qsl(query), page_size)
    except (ValueError, re.error) as error:
        return _message(400, str(error))


def cut_page(reply: Reply, at_line_end: bool) -> Reply:
    """The first half of a page of rows, ending at a line's end or inside a line."""
    if reply.headers.get("Content-Type") != ROWS_TYPE or not isinstance(reply.body, bytes):
        return reply
    lines = reply.body.splitlines(keepends=True)
    half = len(lines) // 2
    torn = b"" if at_line_end else lines[half][: len(lines[half]) // 2]
    return Reply(200, reply.headers, b"".join(lines[:half]) + torn, chunked=True)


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
        return Reply(200, {"Content-Type": "text/x-cdxj"}, count.encode(), chunked=True)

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
    return _rows_reply(rows, params)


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


def _rows_reply(rows: list[Row], params: dict[str, str]) -> Reply:
    if "fl" in params:
        rows = [{name: row[name] for name in params["fl"].split(",") if name in row} for row in rows]
    if params.get("output") == "json":
        content_type, lines = ROWS_TYPE, [json.dumps(row) for row in rows]
    else:
        content_type = "text/x-cdxj"
        lines = [f"{row.pop('urlkey', '-')} {row.pop('timestamp', '-')} {json.dumps(row)}" for row in rows]
    body = "".join(f"{line}\n" for line in lines).encode()
    return Reply(200, {"Content-Type": content_type}, body, chunked=True)


def _message(status: int, message: str) -> Reply:
    body = json.dumps({"message": message}).encode()
    return Reply(status, {"Content-Type": "application/json; charset=utf-8"}, body, chunked=True)
