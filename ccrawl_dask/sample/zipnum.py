"""Write the ZipNum index: sorted lines in gzip blocks, in shards, with `cluster.idx` over them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from ccrawl_dask.sample.records import gzip_member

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
