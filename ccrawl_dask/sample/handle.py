"""Build the sample, with inputs to try on it, and keep it served."""

from __future__ import annotations

import hashlib
import json
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.compute.scratch import scratch_folder
from ccrawl_dask.sample.build import Capture, build_archive
from ccrawl_dask.sample.records import Page, page_text
from ccrawl_dask.sample.server import Server, serve
from ccrawl_dask.sample.sites import CRAWLS, sample_pages
from ccrawl_dask.schema import DOCUMENTS

_GO_COLUMNS = pa.schema(list(DOCUMENTS)[:12])
_URLS = (
    # Found, the last two under another spelling.
    "https://news.example/thoi-su/mua-nuoc-noi",
    "https://news.example/kinh-te/gia-gao",
    "https://en.news.example/science/mangroves",
    "https://amthuc.news.example/cong-thuc/phở-bò",
    "http://WWW.example.com/blog/ranges/#top",
    # Absent.
    "https://news.example/chua-tung-co",
    "https://nowhere.example/",
    # Invalid.
    "not a url",
    "http://",
)


class Sample:
    """The sample, served until `close`, the end of a `with` block, or the interpreter's exit.

    Attributes:
        archive: Its endpoints, to pass as `archive=`.
        root: Its folder.
        server: Its server, with the request log and the fault switch.
        captures: Every row of its indexes.
    """

    def __init__(self, server: Server, captures: list[Capture], resources: ExitStack) -> None:
        self.archive = Archive(data_url=server.data_url, index_url=server.index_url)
        self.root = server.root
        self.server = server
        self.captures = captures
        # Tied to the server, which its thread keeps alive, so that `open_sample().archive` stays served.
        self._release = weakref.finalize(server, resources.close)

    def close(self) -> None:
        """Stop the server and remove the folder."""
        self._release()

    def __enter__(self) -> Sample:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Sample: {len(self.captures)} captures in {len(CRAWLS)} crawls at {self.server.data_url}>"


def open_sample(*, port: int = 0) -> Sample:
    """Build the sample in a scratch folder and serve it on 127.0.0.1.

    >>> with open_sample() as sample:
    ...     sample.captures[0]["crawl"]
    'CC-MAIN-2026-30'
    """
    with ExitStack() as stack:
        root = stack.enter_context(scratch_folder()) / "sample"
        captures = build_sample(root)
        server = stack.enter_context(serve(root, port=port))
        return Sample(server, captures, stack.pop_all())


def build_sample(root: Path | str) -> list[Capture]:
    """Write the sample under `root` and return its captures, as `build_archive` does.

    Three inputs are written beside it: `locations.jsonl` (the newest crawl's captures, but for robots.txt),
    `urls.txt` (five URLs that are found, two absent and two invalid) and `existing/` (a dataset in the Go
    tool's columns, with a third of the pages under news.example).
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
    (root / "urls.txt").write_text("".join(f"{url}\n" for url in _URLS), "utf-8")
    _write_existing(root / "existing" / "data" / "part-00000.parquet", pages[CRAWLS[1]])
    return captures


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
