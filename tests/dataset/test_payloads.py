"""Metadata, PDFs and other kinds of record, from the archive to the dataset."""

import json

import pandas as pd
import pytest

import ccrawl_dask as cc
from tests.archives import ENGLISH, page, raw_record, rows, write_files
from tests.pdfs import pdf, text

pytestmark = pytest.mark.usefixtures("client")

HEAD = (
    '<meta property="article:published_time" content="2021-05-06T10:00:00Z"><meta name="author" content="Ana Ruiz">'
    '<meta name="description" content="A flood."><link rel="canonical" href="/flood">'
    '<link rel="license" href="https://licences.example/by"><meta name="robots" content="noindex">'
)


@pytest.mark.parametrize(
    "extractor", ["main", "resiliparse", lambda html, url: "text"], ids=["main", "other", "own"]
)
def test_every_html_extractor_gives_the_metadata_columns(server, out, export, extractor):
    body = f"<html><head>{HEAD}</head><body><p>{ENGLISH * 3}</p></body></html>".encode()
    pages = [page(0, body=body, headers=(("X-Robots-Tag", "noai"),)), page(1)]
    export(write_files(server.root, {"a.warc.gz": pages}), extractor=extractor)
    described, plain = ({name: row[name] for name in list(row)[20:]} for row in rows(out))
    assert described == {
        "media_type": "text/html",
        "published": "2021-05-06",
        "author": "Ana Ruiz",
        "description": "A flood.",
        "canonical_url": "https://site.example/flood",
        "license": "https://licences.example/by",
        "opt_out": "noai,noindex",
    }
    assert list(plain.values()) == ["text/html"] + [""] * 6
    assert json.loads((out / "report.json").read_text())["format"] == 2


def test_pdfs_are_converted_on_request_and_a_cut_one_has_its_own_reason(server, out, export, tmp_path):
    body = pdf(text(72, 700, ENGLISH))
    pages = [page(n, body=one, content_type="application/pdf") for n, one in enumerate([body, body[:300]])]
    locations = write_files(server.root, {"a.warc.gz": [*pages, page(2)]})
    assert export(locations, out=tmp_path / "without").skipped == {"not_html": 2}
    assert export(locations, pdf=True).skipped == {"pdf_truncated": 1}
    first, second = rows(out)
    assert (first["markdown"], first["media_type"]) == (ENGLISH, "application/pdf")
    assert first["extractor"] != second["extractor"]
    records = cc.fetch(pd.DataFrame(locations), archive=cc.Archive(server.data_url))
    assert list(cc.to_markdown(records, pdf=True).compute()["markdown"]) == [
        row["markdown"] for row in rows(out)
    ]


def test_an_empty_page_that_the_crawler_truncated_says_so(server, out, export):
    pages = [
        page(0, body=b"<html><script>var a", truncated="length"),
        page(1, body=b"<html></html>"),
        page(2),
    ]
    export(write_files(server.root, {"a.warc.gz": pages}))
    assert [("truncated" in row["detail"], row["reason"]) for row in rows(out, "skipped")] == [
        (True, "empty"),
        (False, "empty"),
    ]


def test_html_in_a_resource_record_is_a_page_unless_it_is_the_crawlers_own(server, out):
    records = [
        raw_record(page(0).body, "Content-Type: text/html", kind="resource", url=url)
        for url in ("https://site.example/", "urn:pageinfo:x")
    ]
    (server.root / "a.warc.gz").write_bytes(b"".join(records))
    report = cc.export_markdown(out=out, warc=server.root, archive=cc.Archive(server.data_url))
    assert (report.documents, report.skipped) == (1, {"not_response": 1})


@pytest.mark.parametrize("name", ["zst.warc.zst", "resource.warc.gz"])
def test_the_reported_archives_give_their_pages(real_data, server, out, name):
    cc.export_markdown(out=out, warc=real_data / "reported" / name, archive=cc.Archive(server.data_url))
    assert any("eleven evenings" in row["markdown"] for row in rows(out))
