"""A wrong address or a broken function fails the run, and the corrected job then finishes in the same folder."""

import json

import pytest

import ccrawl_dask as cc
from tests import commands
from tests.archives import VIETNAMESE, numbered, page, parts, raw_record, requested, rows, save, write_files
from tests.extract.test_pdf import pdf, text
from tests.faults import Redirect, ShortBody, Status, matching

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture
def interrupted(server, export):
    """100 locations, of which an outage has left all but the first 10 undone."""
    locations = numbered(server.root, 10, 10)
    server.fault = lambda request: None if "000" in request.path else Status(500)
    with pytest.raises(cc.IncompleteError):
        export(locations, part_size=30)
    server.reset()
    return locations


@pytest.mark.parametrize("mirror", ["mistyped", "other bytes"])
def test_a_resume_at_a_wrong_address_fails_and_changes_nothing(server, out, export, interrupted, mirror):
    if mirror == "other bytes":
        (server.root / "x/w").mkdir(parents=True)
        for path in server.root.glob("w/*"):
            (server.root / "x/w" / path.name).write_bytes(bytes(path.stat().st_size))
    with pytest.raises(cc.CcrawlError, match="check the archive's address") as caught:
        export(interrupted, part_size=30, data_url=f"{server.data_url}x/")
    assert caught.value.exit_code == 1
    assert json.loads((out / "report.json").read_text())["skipped"] == {"unavailable": 90}
    server.reset()
    assert export(interrupted, part_size=30).documents == 100
    assert requested(server, interrupted) == interrupted[10:]


@pytest.mark.slow
def test_a_wrong_address_stops_a_large_resume_early(server, export):
    locations = numbered(server.root, 1, 1) + [
        {"filename": f"x/{n}.warc.gz", "offset": 0, "length": 9} for n in range(5_000)
    ]
    server.fault = matching("x/", Status(500))
    with pytest.raises(cc.IncompleteError):
        export(locations, part_size=1_000)
    server.reset()
    with pytest.raises(cc.CcrawlError, match="address"):
        export(locations, part_size=1_000, data_url=f"{server.data_url}typo/")
    assert len(server.log) < 2_500


def test_files_that_are_gone_let_a_resume_finish_and_can_be_tried_again(
    server, out, export, interrupted, tmp_path
):
    server.fault = lambda request: (
        None if "000" in request.path else Status(404 if "1" in request.path else 400)
    )
    assert export(interrupted, part_size=30).skipped == {"refused": 80, "not_found": 10}
    server.reset()
    assert export(interrupted, part_size=30).documents == 10 and not server.log
    assert export(interrupted, part_size=30, retry_failed=True).documents == 100
    assert requested(server, interrupted) == interrupted[10:]
    export(interrupted, part_size=30, out=tmp_path / "calm")
    assert parts(out) == parts(tmp_path / "calm") and not parts(out, "skipped")


def test_a_retried_survivor_takes_its_place_back_from_a_copy(server, out, export, tmp_path):
    files = {
        f"{f}.warc.gz": [page(n, url=f"https://site.example/{f}/{n}") for n in range(2)] for f in range(3)
    }
    locations, options = write_files(server.root, files), {"dedup_digest": True, "part_size": 2}
    export(locations, out=tmp_path / "calm", **options)
    server.fault = matching("/0", Status(404))
    assert export(locations, **options).skipped == {"not_found": 2, "duplicate_digest": 2}
    server.reset()
    export(locations, retry_failed=True, **options)
    assert (parts(out), parts(out, "skipped")) == (
        parts(tmp_path / "calm"),
        parts(tmp_path / "calm", "skipped"),
    )


def test_a_wrong_address_for_shards_changes_nothing(server, out):
    numbered(server.root, 2, 3)
    urls, archive = (
        [f"{server.data_url}w/00{n}.warc.gz" for n in range(2)],
        cc.Archive(server.data_url, retries=0),
    )
    for fault, error in ((matching("001", Status(500)), "incomplete"), (Status(404), "address")):
        server.fault = fault
        with pytest.raises(cc.CcrawlError, match=error):
            cc.export_markdown(out=out, warc=urls, archive=archive)
    server.reset()
    assert cc.export_markdown(out=out, warc=urls, archive=archive).documents == 6


def test_the_next_job_deletes_no_file_of_the_users(server, out, export, tmp_path):
    with pytest.raises(cc.CcrawlError, match="every location failed") as caught:
        export(numbered(tmp_path / "elsewhere", 1, 3))
    assert caught.value.report.skipped == {"not_found": 3}
    mine = [out / "data/mine.csv", out / "skipped/notes.txt", out / "data/part-00000.parquet"]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    locations = numbered(server.root, 1, 2)
    with pytest.raises(cc.UsageError, match=r"holds data/part-00000\.parquet"):
        export(locations)
    mine.pop().unlink()
    assert export(locations).documents == 2 and [path.read_text() for path in mine] == ["mine", "mine"]


def broken(*arguments):
    raise KeyError("no such column")


@pytest.mark.parametrize(
    ("option", "corrected"), [("filter", lambda row: True), ("extractor", lambda html, url: "text")]
)
def test_a_function_that_raises_on_every_page_fails_and_its_correction_is_accepted(
    server, out, export, option, corrected
):
    pages = [page(0, content_type="application/pdf"), page(1, body=b"\0\1" * 999), page(2), page(3)]
    locations = write_files(server.root, {"a.warc.gz": pages})
    with pytest.raises(cc.CcrawlError, match=f"the {option} failed on 2 pages.*KeyError: 'no such column'"):
        export(locations, part_size=1, **{option: broken})
    with pytest.raises(cc.IncompleteError):
        cc.read_dataset(out)
    assert export(locations, part_size=1, **{option: corrected}).documents == 2


def test_a_broken_filter_fails_before_most_pages_are_fetched(server, out, export):
    [location] = numbered(server.root, 1, 1)
    many = [{**location, "filename": f"{server.data_url}{location['filename']}?{n}"} for n in range(1_500)]
    with pytest.raises(cc.CcrawlError, match="no such column"):
        export(many, filter=broken, extractor="raw", part_size=50)
    assert len(server.log) < 750


def test_a_filter_that_raises_only_on_the_remaining_pages_lets_a_resume_finish(server, export):
    locations = numbered(server.root, 2, 3)

    def first_file_only(row):
        return 1 / ("000" in row["warc_filename"])

    server.fault = matching("001", Status(500))
    with pytest.raises(cc.IncompleteError):
        export(locations, filter=first_file_only)
    server.reset()
    with pytest.raises(cc.UsageError, match="filter was"):
        export(locations, filter=lambda row: True)
    assert export(locations, filter=first_file_only).skipped == {"filter_failed": 3}


@pytest.mark.parametrize("same_size", [False, True])
def test_a_file_that_was_replaced_between_runs_is_read_from_its_start(server, out, same_size):
    def publish(word):
        records = b"".join(
            raw_record(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n" + word * 900, zipped=False)
            for _ in range(40)
        )
        (server.root / "a.warc").write_bytes(records)

    url, archive = f"{server.data_url}a.warc", cc.Archive(server.data_url, retries=0)
    publish(b"old ")
    server.fault = lambda request: Status(500) if request.range else ShortBody(70_000)
    with pytest.raises(cc.IncompleteError):
        cc.export_markdown(out=out, warc=url, archive=archive, extractor="raw")
    assert rows(out)
    publish(b"new " if same_size else b"newer ")
    server.reset()
    report = cc.export_markdown(out=out, warc=url, archive=archive, extractor="raw")
    assert (report.documents, report.skipped) == (40, {})
    assert {row["markdown"][:3] for row in rows(out)} == {"new"}


def test_several_languages_are_all_kept(server, out, export, tmp_path):
    german = (
        "Der Fluss stieg in der Nacht, und die Leute aus dem Dorf trugen ihre Boote auf die höhere Straße."
    )
    locations = write_files(server.root, {"a.warc.gz": [page(0), page(1, german), page(2, VIETNAMESE)]})
    path = save(tmp_path / "l.jsonl", locations)
    flags = ["--locations", path, "--out", out, *commands.flags(server)]
    assert commands.run("markdown", "export", *flags, "--lang", "deu", "--lang", "eng").code == 0
    assert [row["language"] for row in rows(out)] == ["eng", "deu"]
    assert export(locations, lang=["en", "de"]).requests == export(locations, lang="de,eng").requests == 0


def test_a_datasets_own_rows_are_locations(server, out, export, tmp_path):
    export(numbered(server.root, 1, 3))
    archive, documents = cc.Archive(server.data_url), cc.read_dataset(out)
    cc.export_markdown(documents, tmp_path / "again", archive=archive)
    assert rows(tmp_path / "again") == rows(out)
    assert len(cc.fetch(documents, archive=archive)) == cc.estimate(documents)["locations"][0] == 3


def test_storage_options_reach_whole_files(server, out, s3):
    numbered(server.root, 1, 3)
    s3.system.put_file(str(server.root / "w/000.warc.gz"), f"{s3.bucket}/in/a.warc.gz")
    report = cc.export_markdown(
        out=out, warc=f"s3://{s3.bucket}/in", storage_options=s3.options, archive=cc.Archive(server.data_url)
    )
    assert report.documents == 3


def test_http_headers_reach_the_host_of_a_whole_file_and_no_other(server, served, out):
    numbered(server.root, 1, 3)
    elsewhere = served(server.root)
    server.fault = Redirect(f"{elsewhere.data_url}w/000.warc.gz")
    options = {"headers": {"X-Api-Key": "SECRET"}}
    archive, url = cc.Archive(server.data_url), f"{server.data_url}w/000.warc.gz"
    assert cc.export_markdown(out=out, warc=url, storage_options=options, archive=archive).documents == 3
    assert "SECRET" in str(server.log[0].headers) and "SECRET" not in str([r.headers for r in elsewhere.log])


def test_the_card_gives_the_language_of_the_search_and_of_the_export(sample, tmp_path):
    job = {"search": {"pattern": "*.news.example", "lang": "vie"}, "out": str(tmp_path / "out")}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    assert commands.run("run", tmp_path / "job.yaml", *commands.flags(sample.server)).code == 0
    assert '| lang | `["vie"]` |' in (tmp_path / "out/README.md").read_text()


def test_a_record_at_an_absolute_url_does_not_hide_a_wrong_address(server, out, export):
    locations = numbered(server.root, 2, 10)
    locations[0]["filename"] = server.data_url + locations[0]["filename"]
    with pytest.raises(cc.CcrawlError, match=r"archive's address \(.*typo"):
        export(locations, data_url=f"{server.data_url}typo/", part_size=5)
    assert export(locations, part_size=5).documents == 20


def test_a_pdf_does_not_hide_a_broken_extractor(server, out, export):
    document = page(
        0, body=pdf(text(72, 700, "The river rose in the night.")), content_type="application/pdf"
    )
    locations = write_files(server.root, {"a.warc.gz": [document, page(1), page(2)]})
    with pytest.raises(cc.CcrawlError, match="the extractor failed on 2 pages"):
        export(locations, pdf=True, extractor=broken)
    assert export(locations, pdf=True, extractor=lambda html, url: "text").documents == 3
