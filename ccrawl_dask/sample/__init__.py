"""A small Common Crawl, built on disk and served on loopback.

The ready-made sample, whose pages are all on reserved example hosts, most of them under ``news.example``::

    with open_sample() as sample:      # or without `with`: it is closed when Python exits
        sample.archive                 # pass as `archive=`
        sample.captures                # every index row, as dicts with all the columns of CAPTURES
        sample.root                    # also holds locations.jsonl, urls.txt and existing/
        sample.server                  # as `serve` gives it

Its crawls are `CRAWLS`, newest first. The last, CC-MAIN-2017-34, has no languages or encodings, and its
columnar files are unsorted and lack statistics. The capture of `LOST_URL` names a file that does not exist.

An archive of your own pages::

    page = Page("https://a.example/", b"<p>Hello</p>", "20260710120000", languages="eng")
    captures = build_archive(root, {"CC-MAIN-2026-30": [page]}, files=1, block_lines=4)

Its pieces are `response_record`, `write_warc`, `write_wet`, `index_line`, `write_zipnum`, `columnar_table`,
`write_columnar`, `columnar_name`, `write_manifest` and `write_collinfo`.

Any folder can be served, with faults switched on::

    with serve(root) as server:
        server.data_url, server.index_url
        server.log                     # a `Request` each: time, path, query, range, headers, status, sent
        server.peak                    # the most requests that were open at once
        server.latency = 0.05          # seconds before each reply
        server.page_size = 2           # blocks in a CDX page
        server.fault = Status(503, retry_after=1)                          # every request
        server.fault = matching(r"\\.warc\\.gz", first(2, Reset()))          # a regex on the path and query
        server.fault = lambda request: Stall() if request.range else None  # or any function
        server.reset()                 # an empty log, no fault, no latency

The faults are `Status`, `Redirect`, `WholeFile`, `WrongRange`, `ShortBody`, `Reset`, `Stall`, `FlippedByte`
and `CutPage`. `ACCESS_DENIED` and `SLOW_DOWN` are S3's errors, and the rules `hub_mirror` and `signed_only`
make two servers into the Hugging Face mirror.

``python -m ccrawl_dask.sample`` serves the sample, or a folder, until it is stopped.
"""

from ccrawl_dask.sample.build import build_archive, write_collinfo, write_manifest
from ccrawl_dask.sample.columnar import COLUMNAR, columnar_name, columnar_table, write_columnar
from ccrawl_dask.sample.faults import (
    ACCESS_DENIED,
    SLOW_DOWN,
    CutPage,
    Fault,
    FlippedByte,
    Redirect,
    Request,
    Reset,
    ShortBody,
    Stall,
    Status,
    WholeFile,
    WrongRange,
    every,
    first,
    hub_mirror,
    matching,
    signed_only,
)
from ccrawl_dask.sample.handle import Sample, build_sample, open_sample
from ccrawl_dask.sample.records import Page, response_record, write_warc, write_wet
from ccrawl_dask.sample.server import Server, serve
from ccrawl_dask.sample.sites import CRAWLS, LOST_URL
from ccrawl_dask.sample.zipnum import index_line, write_zipnum

__all__ = [
    "ACCESS_DENIED",
    "COLUMNAR",
    "CRAWLS",
    "LOST_URL",
    "SLOW_DOWN",
    "CutPage",
    "Fault",
    "FlippedByte",
    "Page",
    "Redirect",
    "Request",
    "Reset",
    "Sample",
    "Server",
    "ShortBody",
    "Stall",
    "Status",
    "WholeFile",
    "WrongRange",
    "build_archive",
    "build_sample",
    "columnar_name",
    "columnar_table",
    "every",
    "first",
    "hub_mirror",
    "index_line",
    "matching",
    "open_sample",
    "response_record",
    "serve",
    "signed_only",
    "write_collinfo",
    "write_columnar",
    "write_manifest",
    "write_warc",
    "write_wet",
    "write_zipnum",
]
