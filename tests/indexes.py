"""Generated index rows, and ways to compare answers with them."""

import random
from collections import Counter

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.sample.build import write_collinfo
from ccrawl_dask.sample.indexes import index_line, write_zipnum
from ccrawl_dask.urlkey import urlkey

CRAWL = "CC-MAIN-2024-10"
HOSTS = ["a.test", "www.a.test", "m.a.test", "a.test:8080", "a-b.test", "ab.test", "b.test", "x.example"]
PATHS = ["/", "/blog", "/blog/", "/blog/1", "/blog/2?x=1", "/blog2", "/Blog/é", "/z", "/hot", "/hot", "/hot"]


def write_index(root, count=300, *, crawl=CRAWL, seed=0, block_lines=4, shard_blocks=7):
    """Rows whose keys span blocks, pages and shards."""
    pick = random.Random(seed).choice
    rows = []
    for number in range(count):
        url = pick(["http://", "https://"]) + pick(HOSTS) + pick(PATHS)
        rows.append(
            {
                "urlkey": urlkey(url),
                "timestamp": f"202402{pick(range(10, 29))}{pick(range(10, 24))}0000",
                "url": url,
                "mime": pick(["text/html", "application/pdf", None]),
                "mime-detected": pick(["text/html", "application/xhtml+xml", None]),
                "status": pick([200, 200, 301, 404, None]),
                "digest": pick("ABCDEFG") * 32,
                "length": 100,
                "offset": number * 100,
                "filename": f"crawl-data/{crawl}/segments/1/{pick(['warc', 'robotstxt'])}/a.warc.gz",
                "languages": pick(["vie", "eng,vie", "eng", None]),
            }
        )
    lines = sorted(map(index_line, rows))
    write_zipnum(root, crawl, lines, block_lines=block_lines, shard_blocks=shard_blocks)
    write_collinfo(root, {crawl: ("20240210000000", "20240229000000")})
    return rows


def archive_of(server, retries=0):
    return Archive(data_url=server.data_url, index_url=server.index_url, retries=retries)


def places(rows):
    """What identifies each capture, from dicts or a Dask frame. Repeats stay."""
    if hasattr(rows, "compute"):
        rows = rows.compute().to_dict("records")
    return sorted((row["filename"], row["offset"]) for row in rows)


def shard_bytes(server):
    """How often each byte of each shard was asked for."""
    asked = Counter()
    for request in server.log:
        if request.path.endswith(".gz"):
            first, last = map(int, request.range.removeprefix("bytes=").split("-"))
            asked.update((request.path, byte) for byte in range(first, last + 1))
    return asked


def cached_files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]
