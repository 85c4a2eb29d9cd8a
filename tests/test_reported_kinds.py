"""Inputs of kinds that people have reported against other tools, from the archive to the dataset."""

import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ccrawl_dask as cc
from ccrawl_dask.warc.zstandard import zstd
from tests.archives import ENGLISH, page, raw_record, rows, write_files

pytestmark = pytest.mark.usefixtures("client")


def cases_named(folder, *prefixes):
    cases = map(json.loads, (folder / "cases.jsonl").read_text().splitlines())
    return [case for case in cases if case["file"].startswith(prefixes)]


def failures(case, text):
    missing = [pattern for pattern in case["must_contain"] if not re.search(pattern, text)]
    return missing + [pattern for pattern in case["must_not_contain"] if re.search(pattern, text)]


def export(tmp_path, pages):
    write_files(tmp_path, {"a.warc.gz": pages})
    cc.export_markdown(
        out=tmp_path / "out", warc=tmp_path / "a.warc.gz", pdf=True, archive=cc.Archive(str(tmp_path))
    )
    return rows(tmp_path / "out")


def test_the_reported_pdfs_dates_authors_and_languages(real_data, tmp_path):
    folder = real_data / "reported-2"
    cases = cases_named(folder, "pdf-", "date-", "author-", "lang-")
    pages = [
        page(
            number,
            body=(folder / case["file"]).read_bytes(),
            content_type="application/pdf" if case["file"].endswith(".pdf") else "text/html",
        )
        for number, case in enumerate(cases)
    ]
    exported = {row["url"]: row for row in export(tmp_path, pages)}
    assert len(cases) == 16 and [row["reason"] for row in rows(tmp_path / "out", "skipped")] == [
        "pdf_no_text"
    ]
    for case, one in zip(cases, pages, strict=True):
        value = exported.get(one.url, {}).get(case.get("column", "markdown"), "")
        assert failures(case, value) == [], case["file"]


@pytest.mark.parametrize(("prefix", "count"), [("junk-", 3), ("pii-", 4)])
def test_the_reported_junk_and_private_data(real_data, tmp_path, prefix, count):
    folder = real_data / "reported-2"
    cases = cases_named(folder, prefix)
    documents = [
        {**document, "url": f"{document['url']}?{case['file']}"}
        for case in cases
        for document in map(json.loads, (folder / case["file"]).read_text().splitlines())
    ]
    pq.write_table(pa.Table.from_pylist(documents), tmp_path / "in.parquet")
    cc.curate(tmp_path / "in.parquet", tmp_path / "out", dedup="off", mask_pii=prefix == "pii-")
    assert len(cases) == count
    for case in cases:
        kept = [row for row in rows(tmp_path / "out") if row["url"].endswith(case["file"])]
        assert [row["url"].partition("?")[0] for row in kept] == case["kept"]
        assert failures(case, "\n".join(row["markdown"] for row in kept)) == [], case["file"]


def test_a_date_after_the_crawl_is_not_the_publication(tmp_path):
    pages = [
        page(number, body=f"<h1>Flood</h1><p><time>{day}</time><p>{ENGLISH}".encode())
        for number, day in enumerate(["5 March 2004", "5 March 2094"])
    ]
    assert [row["published"] for row in export(tmp_path, pages)] == ["2004-03-05", ""]


def test_a_page_that_refuses_training_in_a_header_is_removed_by_default(tmp_path):
    headers = [
        ("Content-Usage", "train-ai=n"),
        ("Content-Signal", "ai-train=no"),
        ("Content-Signal", "ai-train=yes"),
    ]
    export(tmp_path, [page(number, headers=(header,)) for number, header in enumerate(headers)])
    report = cc.curate(tmp_path / "out", tmp_path / "curated", quality="off", dedup="off")
    assert (report.documents, report.skipped) == (1, {"opt_out": 2})


def test_a_zstandard_warc_gives_its_pages(tmp_path):
    response = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n" + page(0).body
    record = raw_record(response, "Content-Type: application/http; msgtype=response", zipped=False)
    (tmp_path / "a.warc.zst").write_bytes(zstd.compress(record) * 2)
    cc.export_markdown(out=tmp_path / "out", warc=tmp_path / "a.warc.zst", archive=cc.Archive(str(tmp_path)))
    assert [ENGLISH in row["markdown"] for row in rows(tmp_path / "out")] == [True, True]
