import gzip
import io

import pandas as pd
import pytest
from warcio.archiveiterator import ArchiveIterator

import ccrawl_dask as cc
from tests import commands
from tests.archives import numbered, page, parts, rows, write_files
from tests.faults import ShortBody, Status, first, matching

CRAWL = "CC-MAIN-2026-30"
pytestmark = pytest.mark.usefixtures("client")


def test_a_page_gives_the_same_row_by_shard_and_by_location(sample, tmp_path):
    sample.server.fault = matching(r"/warc/", first(2, ShortBody()))
    report = cc.export_markdown(out=tmp_path / "shards", shards="all", crawl=CRAWL, archive=sample.archive)
    names = gzip.decompress((sample.root / f"crawl-data/{CRAWL}/warc.paths.gz").read_bytes()).decode().split()
    captures = pd.DataFrame([row for row in sample.captures if row["filename"] in names])
    cc.export_markdown(captures, tmp_path / "locations", archive=sample.archive)
    assert len(parts(tmp_path / "shards")) == len(names) and report.locations == len(captures)
    assert rows(tmp_path / "shards") == rows(tmp_path / "locations") != []
    assert rows(tmp_path / "shards", "skipped") == rows(tmp_path / "locations", "skipped")


def test_wet_passes_the_archives_own_text_through(sample, tmp_path):
    flags = [
        "--shards",
        "0",
        "-c",
        CRAWL,
        "--source-kind",
        "wet",
        "--out",
        tmp_path,
        *commands.flags(sample.server),
    ]
    assert commands.run("markdown", "export", *flags).code == 0
    with (sample.root / rows(tmp_path)[0]["warc_filename"]).open("rb") as file:
        texts = [
            r.content_stream().read().decode() for r in ArchiveIterator(file) if r.rec_type == "conversion"
        ]
    assert [row["markdown"] for row in rows(tmp_path)] == texts


@pytest.mark.parametrize("shards", ["0-99", "2-1", "x", "", "-1"])
def test_a_shard_that_is_not_there_is_a_usage_error(sample, tmp_path, shards):
    flags = [f"--shards={shards}", "-c", CRAWL, "--out", tmp_path / "o", *commands.flags(sample.server)]
    result = commands.run("markdown", "export", *flags)
    assert result.code == 2 and "shard" in result.errors


def test_a_rerun_takes_up_a_file_where_the_last_run_lost_it(served, tmp_path):
    locations, server = numbered(tmp_path, 1, 40), served(tmp_path)
    url, archive = f"{server.data_url.rstrip('/')}/w/000.warc.gz", cc.Archive(server.data_url, retries=0)
    (tmp_path / "w/000.warc.gz").write_bytes((tmp_path / "w/000.warc.gz").read_bytes() * 2)
    server.fault = lambda request: Status(500) if request.range else ShortBody(70_000)
    with pytest.raises(cc.IncompleteError):
        cc.export_markdown(out=tmp_path / "out", warc=url, archive=archive)
    saved = len(rows(tmp_path / "out"))
    server.reset()
    assert cc.export_markdown(out=tmp_path / "out", warc=url, archive=archive).skipped == {}
    assert [row["url"] for row in rows(tmp_path / "out")] == [row["url"] for row in locations] * 2
    assert saved > 0 and int(server.log[0].range[6:-1]) > 0


@pytest.mark.slow
def test_every_real_record_goes_through_by_location_and_by_file(real_data, served, tmp_path):
    root = real_data / "warc"
    locations = []
    for path in sorted(root.glob("*/*")):
        if "single-gzip-member" not in path.name:
            records = ArchiveIterator(io.BytesIO(path.read_bytes()), no_record_parse=True)
            name = str(path.relative_to(root))
            locations += [(name, records.get_record_offset(), records.get_record_length()) for _ in records]
    frame = pd.DataFrame(locations, columns=["filename", "offset", "length"])
    archive = cc.Archive(served(root).data_url)
    report = cc.export_markdown(frame, tmp_path / "a", extractor="raw", archive=archive)
    assert report.skipped.keys() <= {"not_response", "not_html", "status", "revisit", "empty"}
    by_file = {}
    for row in rows(tmp_path / "a"):
        by_file[row["warc_filename"]] = by_file.get(row["warc_filename"], "") + row["markdown"]
    for name, text in {
        "cc/whirlwind.warc": "Escopete",
        "cc/CC-2019-12-commoncrawl-org.warc.gz": "Common Crawl",
        "format/warcio-example.warc.gz": "Example Domain",
        "format/warcio-example.arc": "Example Domain",
        "format/warcio-iana-chunked.warc": "Internet Assigned Numbers Authority",
    }.items():
        assert text in by_file[name]
    assert len({by_file[f"format/ukwa-{coding}.warc.gz"] for coding in ("brotli", "gzip", "identity")}) == 1
    excerpt = [row for row in rows(tmp_path / "a") if "2020-34" in row["warc_filename"]]
    assert sorted(row["language"] for row in excerpt) == ["deu"] * 2 + ["rus"] + ["zho"] * 6

    whole = cc.export_markdown(out=tmp_path / "b", warc=root, extractor="raw", archive=archive)
    assert whole.parts == len(list(root.glob("*/*"))) and "bad_record" not in whole.skipped
    reachable = [row["markdown"] for row in rows(tmp_path / "b") if row["warc_record_offset"] is not None]
    assert reachable == [row["markdown"] for row in rows(tmp_path / "a")]
    assert whole.documents == report.documents + 1


def test_shards_may_be_of_several_crawls_and_of_the_news(server, out):
    crawls = ["CC-NEWS/2024/02", "CC-MAIN-2024-10", "CC-MAIN-2024-18"]
    for number, crawl in enumerate(crawls):
        write_files(server.root, {(name := f"crawl-data/{crawl}/0.warc.gz"): [page(number)]})
        (server.root / f"crawl-data/{crawl}/warc.paths.gz").write_bytes(gzip.compress(name.encode()))
    archive = cc.Archive(server.data_url, server.index_url)
    cc.export_markdown(shards="all", crawl=",".join(crawls), out=out, archive=archive)
    assert [row["crawl"] for row in rows(out)] == sorted(crawls)
    with pytest.raises(cc.UsageError, match="no month CC-NEWS/2024/03"):
        cc.export_markdown(shards="all", crawl="CC-NEWS/2024/03", out=out, archive=archive)


def with_process(frame):
    import os
    import time

    time.sleep(0.005)
    return frame.assign(process=os.getpid())


def test_one_file_is_converted_by_all_workers_in_order_with_one_request(server, out, client):
    locations = numbered(server.root, 1, 200)
    cc.export_markdown(warc=f"{server.data_url}/w/000.warc.gz", out=out, transform=with_process, batch_size=1)
    assert [row["url"] for row in rows(out)] == [one["url"] for one in locations]
    assert len({row["process"] for row in rows(out)}) == 2 and len(server.log) == 1
