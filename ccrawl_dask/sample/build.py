"""Lay pages out as a whole archive: WARC and WET files, manifests, both indexes and the list of crawls."""

from __future__ import annotations

import hashlib
import json
import random
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

from ccrawl_dask.sample.indexes import columnar_name, columnar_table, index_line, write_columnar, write_zipnum
from ccrawl_dask.sample.records import (
    Page,
    gzip_member,
    page_text,
    parse_timestamp,
    response_record,
    write_warc,
    write_wet,
)
from ccrawl_dask.sample.sites import CRAWLS, LISTED_URLS, sample_pages
from ccrawl_dask.sample.topics import write_topics
from ccrawl_dask.schema import DOCUMENTS
from ccrawl_dask.urlkey import older_key, urlkey

Capture = dict[str, Any]

_GO_COLUMNS = pa.schema(list(DOCUMENTS)[:12])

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
    row_group_rows: int = 6,
    wet: bool = True,
) -> list[Capture]:
    """Write an archive of `{crawl id: pages}` under `root`. The same arguments give the same bytes.

    Args:
        files: WARC files for a crawl's status-200 pages, which are assigned to them in turn. The other
            subsets get one each.
        block_lines: Lines in a ZipNum block. The default is tiny so that one urlkey spans blocks.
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
        write_zipnum(root, crawl, lines, block_lines=block_lines, shard_blocks=7)
        if crawl >= _COLUMNAR_SINCE:
            _write_table(root, crawl, captures, row_group_rows)
        everything += captures
    write_collinfo(root, periods)
    return everything


def write_manifest(root: Path, crawl: str, kind: str, names: Iterable[str]) -> None:
    """Write `crawl-data/CRAWL/KIND.paths.gz`, where the kind is `warc`, `wet` or `cc-index-table`."""
    path = root / "crawl-data" / crawl / f"{kind}.paths.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip_member("".join(f"{name}\n" for name in names).encode()))


def write_collinfo(root: Path, periods: Mapping[str, tuple[str, str]]) -> None:
    """Write `collinfo.json` from each crawl's first and last timestamp."""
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


def _write_table(root: Path, crawl: str, captures: Sequence[Capture], group_rows: int) -> None:
    names = []
    for subset in sorted(SUBSETS):
        rows = [capture for capture in captures if capture["filename"].split("/")[-2] == subset]
        if crawl < _SORTED_SINCE:
            random.Random(crawl).shuffle(rows)
        table = columnar_table(rows, crawl)
        count = min(2 if subset == "warc" else 1, len(rows))
        for number in range(count):
            names.append(columnar_name(crawl, subset, number))
            share = table[len(rows) * number // count : len(rows) * (number + 1) // count]
            write_columnar(root / names[-1], share, row_group_rows=group_rows, old=crawl < _STATISTICS_SINCE)
    write_manifest(root, crawl, "cc-index-table", names)


def build_sample(root: Path | str) -> list[Capture]:
    """Write the sample under `root` and return its captures, as `build_archive` does.

    Inputs are written beside it: `locations.jsonl` (the newest crawl's captures, but for robots.txt),
    `urls.txt` (five URLs that are found, two absent and two invalid), `existing/` (a dataset in the Go
    tool's columns, with a third of the pages under news.example), `tokenizer.json` (a token for each byte),
    `published.csv` (three URLs, each with its crawl and a score) and `topics/`.
    """
    root = Path(root)
    pages = sample_pages()
    captures = build_archive(root, pages)
    locations = [
        {name: capture[name] for name in ("url", "filename", "offset", "length", "digest")}
        for capture in captures
        if capture["crawl"] == CRAWLS[0] and "/robotstxt/" not in capture["filename"]
    ]
    (root / "locations.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in locations), "utf-8")
    (root / "urls.txt").write_text("".join(f"{url}\n" for url in LISTED_URLS), "utf-8")
    scored = (f"{url},{CRAWLS[n % 2]},0.{9 - n}\n" for n, url in enumerate(LISTED_URLS[:3]))
    (root / "published.csv").write_text("".join(["url,dump,score\n", *scored]), "utf-8")
    write_topics(root)
    (root / "tokenizer.json").write_text(json.dumps(_byte_tokenizer()), "utf-8")
    _write_existing(root / "existing" / "data" / "part-00000.parquet", pages[CRAWLS[1]])
    return captures


def _byte_tokenizer() -> dict[str, Any]:
    # A byte-level vocabulary spells a byte as its own character if that is visible, and else as one from U+0100 on.
    unseen = [byte for byte in range(256) if not chr(byte).isprintable() or byte == ord(" ")]
    vocabulary = {chr(256 + unseen.index(byte) if byte in unseen else byte): byte for byte in range(256)}
    as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    matching = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "version": "1.0",
        "added_tokens": [{"id": 256, "content": "<|endoftext|>", "special": True, **matching}],
        "pre_tokenizer": as_bytes,
        "decoder": as_bytes,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }


def _write_existing(path: Path, pages: Sequence[Page]) -> None:
    news = {
        page.url: page
        for page in pages
        if page.languages and f".{urlsplit(page.url).hostname}".endswith(".news.example")
    }
    rows = []
    for url in sorted(news)[::3]:
        page, text = news[url], page_text(news[url])
        rows.append(
            {
                "doc_id": hashlib.sha256(url.encode()).hexdigest()[:32],
                "url": url,
                "host": urlsplit(url).hostname,
                "crawl_date": f"{page.time:%Y-%m-%d}",
                "warc_record_id": page.record_id(),
                "html_length": len(page.body),
                "markdown_length": len(text.encode()),
                "markdown": text,
                "language": (page.languages or "").partition(",")[0],
                "language_confidence": 1.0,
                "extractor": "sample@1",
                "simhash": 0,
            }
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows, schema=_GO_COLUMNS), path, compression="zstd")
