"""Lay pages out as a whole archive: WARC and WET files, manifests, both indexes and the list of crawls."""

from __future__ import annotations

import json
import random
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ccrawl_dask.sample.columnar import columnar_name, columnar_table, write_columnar
from ccrawl_dask.sample.records import (
    Page,
    gzip_member,
    parse_timestamp,
    response_record,
    write_warc,
    write_wet,
)
from ccrawl_dask.sample.zipnum import index_line, write_zipnum
from ccrawl_dask.urlkey import older_key, urlkey

Capture = dict[str, Any]

SUBSETS = ("warc", "crawldiagnostics", "robotstxt")

# What a crawl's indexes hold depends on its age. Crawl ids compare in time order as strings.
_LANGUAGES_SINCE = "CC-MAIN-2018-39"
_REDIRECTS_SINCE = "CC-MAIN-2019-47"
_STATISTICS_SINCE = "CC-MAIN-2020"
_SORTED_SINCE = "CC-MAIN-2022-27"
_ESCAPED_ONCE_SINCE = "CC-MAIN-2025"
# The crawls before this one are ARC files, and have no columnar index.
_COLUMNAR_SINCE = "CC-MAIN-2013"


def build_archive(
    root: Path | str,
    crawls: Mapping[str, Iterable[Page]],
    *,
    files: int = 3,
    block_lines: int = 4,
    shard_blocks: int = 7,
    parquet_files: int = 2,
    row_group_rows: int = 6,
    wet: bool = True,
) -> list[Capture]:
    """Write an archive of `{crawl id: pages}` under `root`. The same arguments give the same bytes.

    Args:
        files: WARC files for a crawl's status-200 pages, which are assigned to them in turn. The other
            subsets get one each.
        block_lines: Lines in a ZipNum block. The default is tiny so that one urlkey spans blocks.
        shard_blocks: Blocks in a ZipNum shard.
        parquet_files: Columnar files for a crawl's `warc` subset.
        row_group_rows: Rows in a columnar row group.
        wet: Whether to write WET files too.

    Returns:
        Every capture, crawl by crawl in index order, with the columns of `CAPTURES` (None if absent).
    """
    root = Path(root)
    everything: list[Capture] = []
    periods = {}
    for crawl, given in crawls.items():
        pages = list(given)
        times = [page.timestamp for page in pages] or [f"{crawl[8:12]}0101000000"]
        periods[crawl] = (min(times), max(times))
        captures = sorted(_write_records(root, crawl, pages, min(times), files, wet), key=index_line)
        lines = map(index_line, captures)
        write_zipnum(root, crawl, lines, block_lines=block_lines, shard_blocks=shard_blocks)
        if crawl >= _COLUMNAR_SINCE:
            _write_table(root, crawl, captures, parquet_files, row_group_rows)
        everything += captures
    write_collinfo(root, periods)
    return everything


def write_manifest(root: Path, crawl: str, kind: str, names: Iterable[str]) -> None:
    """Write `crawl-data/CRAWL/KIND.paths.gz`, where the kind is `warc`, `wet` or `cc-index-table`."""
    path = root / "crawl-data" / crawl / f"{kind}.paths.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip_member("".join(f"{name}\n" for name in names).encode()))


def write_collinfo(root: Path, periods: Mapping[str, tuple[str, str]]) -> None:
    """Write `collinfo.json` from each crawl's first and last timestamp. The server completes its links."""
    crawls = [
        {
            "id": crawl,
            "name": f"{parse_timestamp(start):%B %Y} Index",
            "timegate": f"{crawl}/",
            "cdx-api": f"{crawl}-index",
            "from": f"{parse_timestamp(start):%Y-%m-%dT%H:%M:%S}",
            "to": f"{parse_timestamp(end):%Y-%m-%dT%H:%M:%S}",
        }
        for crawl, (start, end) in sorted(periods.items(), reverse=True)
    ]
    root.mkdir(parents=True, exist_ok=True)
    (root / "collinfo.json").write_text(json.dumps(crawls, indent=2) + "\n", encoding="utf-8")


def _write_records(
    root: Path, crawl: str, pages: Sequence[Page], start: str, files: int, wet: bool
) -> list[Capture]:
    captures = []
    warcs, wets = [], []
    for subset in SUBSETS:
        chosen = [page for page in pages if page.subset == subset and not page.lost]
        count = min(files if subset == "warc" else 1, len(chosen))
        for number in range(count):
            name, in_file = _warc_name(crawl, start, subset, number), chosen[number::count]
            places = write_warc(root / name, in_file, crawl=crawl)
            captures += [_capture(crawl, page, name, *at) for page, at in zip(in_file, places, strict=True)]
            if subset == "warc":
                warcs.append(name)
                if wet:
                    wets.append(name.replace("/warc/", "/wet/").replace(".warc.gz", ".warc.wet.gz"))
                    write_wet(root / wets[-1], in_file, crawl=crawl)
    write_manifest(root, crawl, "warc", warcs)
    if wet:
        write_manifest(root, crawl, "wet", wets)
    for number, page in enumerate((page for page in pages if page.lost), start=files):
        name = _warc_name(crawl, start, page.subset, number)
        captures.append(_capture(crawl, page, name, 1024, len(response_record(page))))
    return captures


def _warc_name(crawl: str, start: str, subset: str, number: int) -> str:
    segment = f"{int(parse_timestamp(start).timestamp())}000.{number % 2}"
    name = f"CC-MAIN-{start}-{start[:8]}235959-{number:05d}.warc.gz"
    return f"crawl-data/{crawl}/segments/{segment}/{subset}/{name}"


def _key(crawl: str, url: str) -> str:
    return urlkey(url) if crawl >= _ESCAPED_ONCE_SINCE else older_key(urlkey(url))


def _capture(crawl: str, page: Page, filename: str, offset: int, length: int) -> Capture:
    return {
        "crawl": crawl,
        "urlkey": _key(crawl, page.url),
        "timestamp": page.timestamp,
        "url": page.url,
        "mime": page.mime or "unk",
        "mime-detected": page.mime_detected,
        "status": page.status,
        "digest": page.digest,
        "length": length,
        "offset": offset,
        "filename": filename,
        "languages": page.languages if crawl >= _LANGUAGES_SINCE else None,
        "encoding": page.encoding if crawl >= _LANGUAGES_SINCE else None,
        "redirect": page.redirect if crawl >= _REDIRECTS_SINCE else None,
        "truncated": page.truncated if crawl >= _REDIRECTS_SINCE else None,
    }


def _write_table(root: Path, crawl: str, captures: Sequence[Capture], files: int, group_rows: int) -> None:
    names = []
    for subset in sorted(SUBSETS):
        rows = [capture for capture in captures if capture["filename"].split("/")[-2] == subset]
        if crawl < _SORTED_SINCE:
            random.Random(crawl).shuffle(rows)
        table = columnar_table(rows, crawl)
        count = min(files if subset == "warc" else 1, len(rows))
        for number in range(count):
            names.append(columnar_name(crawl, subset, number))
            share = table[len(rows) * number // count : len(rows) * (number + 1) // count]
            write_columnar(root / names[-1], share, row_group_rows=group_rows, old=crawl < _STATISTICS_SINCE)
    write_manifest(root, crawl, "cc-index-table", names)
