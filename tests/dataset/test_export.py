import gc
import hashlib
import json

import pandas as pd
import pyarrow.parquet as pq
import pytest

import ccrawl_dask as cc
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.runner import drive
from ccrawl_dask.runner.lock import locked
from ccrawl_dask.warc import plan
from tests import commands
from tests.archives import (
    VIETNAMESE,
    lines,
    numbered,
    page,
    parts,
    requested,
    rows,
    save,
    shuffled,
    write_files,
)
from tests.faults import Status, matching

pytestmark = pytest.mark.usefixtures("client")


def test_only_the_wanted_records_come_out_in_order_in_fewer_requests(server, out, export):
    wanted = numbered(server.root, 3, 20)[::2]
    report = export(shuffled(wanted), part_size=12)
    assert [row["url"] for row in rows(out)] == [row["url"] for row in wanted]
    assert [len(part) for part in parts(out).values()] == [12, 12, 6]
    assert report.requests == len(server.log) == 5
    assert report.record_bytes == sum(row["length"] for row in wanted)
    files = sum(path.stat().st_size for path in server.root.glob("w/*"))
    assert report.record_bytes < report.warc_bytes == sum(request.sent for request in server.log) < files
    assert json.loads((out / "report.json").read_text()) == report.figures()


def test_a_row_has_the_go_tools_columns_and_can_be_cited(server, out, export):
    one = page(7, url="https://WWW.Site.example:8080/a?b", timestamp="20240301101112", truncated="length")
    [location] = write_files(server.root, {"crawl-data/CC-MAIN-2024-10/x.warc.gz": [one]})
    export([location], extractor="raw")
    [row] = rows(out)
    assert list(row)[:12] == [
        *(
            "doc_id",
            "url",
            "host",
            "crawl_date",
            "warc_record_id",
            "html_length",
            "markdown_length",
            "markdown",
        ),
        *("language", "language_confidence", "extractor", "simhash"),
    ]
    assert (
        row.items()
        >= {
            "doc_id": hashlib.sha256(one.url.encode()).digest()[:16].hex(),
            "host": "www.site.example",
            "crawl_date": "2024-03-01",
            "warc_record_id": one.record_id(),
            "html_length": len(one.body),
            "markdown_length": len(row["markdown"].encode()),
            "language": "eng",
            "title": "Page 7",
            "crawl": "CC-MAIN-2024-10",
            "fetch_time": one.time,
            "content_digest": one.digest,
            "truncated": "length",
        }.items()
    )
    assert row["markdown"].startswith("# Page 7\n\nThe river") and row["extractor"].startswith("raw@")
    assert pq.read_metadata(out / "data/part-00000.parquet").row_group(0).column(7).compression == "ZSTD"
    again = cc.read_locations(out / "data").compute()
    assert again[["filename", "offset", "length"]].values.tolist() == [list(location.values())[:3]]


def test_every_location_that_gives_no_document_is_listed_with_its_reason(server, out, export):
    pages = [
        page(0, VIETNAMESE),
        page(1),
        page(2, status=301),
        page(3, content_type="application/pdf"),
        page(4, body=bytes(range(256)) * 9),
        page(5, body=b"<html></html>"),
        page(6, status=304, body=b""),
    ]
    good = write_files(server.root, {"a.warc.gz": pages})
    wrong = [{"filename": "gone.warc.gz"}, {"filename": "../a.warc.gz"}, {"offset": 10**7}, {"offset": 3}, {}]
    report = export(good + [{**good[0], **change} for change in wrong], lang="vi")
    reasons = "language status not_html binary empty revisit not_found bad_location past_end bad_record"
    assert report.skipped == dict.fromkeys([*reasons.split(), "repeated_location"], 1)
    assert sorted(row["reason"] for row in rows(out, "skipped")) == sorted(report.skipped)
    assert [row["language"] for row in rows(out)] == ["vie"]
    assert len(cc.read_locations(out / "skipped")) == len(cc.read_dataset(out, skipped=True)) == 11
    with pytest.raises(cc.CcrawlError, match="strict: 4 locations"):
        export(good + [{**good[0], **change} for change in wrong], lang="vi", strict=True)


def copies(server):
    """Five payloads in each of four files."""
    files = {
        f"{f}.warc.gz": [page(n, url=f"https://site.example/{f}/{n}") for n in range(5)] for f in range(4)
    }
    return write_files(server.root, files)


def test_digests_in_the_input_are_dropped_across_parts_before_fetching(server, out, export):
    locations = copies(server)
    forecast = export(shuffled(locations), dedup_digest=True, part_size=3, gap=0, dry_run=True)
    assert not server.log and not out.exists()
    report = export(shuffled(locations), dedup_digest=True, part_size=3, gap=0)
    assert report.skipped == {"duplicate_digest": 15}
    assert [row["url"] for row in rows(out)] == [row["url"] for row in requested(server, locations)]
    assert requested(server, locations) == locations[:5]
    for figure in ("requests", "warc_bytes", "record_bytes", "parts"):
        assert getattr(forecast, figure) == getattr(report, figure)


def test_without_input_digests_copies_are_dropped_within_a_part(server, out, export):
    report = export([{**row, "digest": None} for row in copies(server)], dedup_digest=True, part_size=10)
    assert report.skipped == {"duplicate_digest": 10}
    assert [row["warc_filename"] for row in rows(out)] == ["0.warc.gz"] * 5 + ["2.warc.gz"] * 5


@pytest.mark.parametrize("part_size", [4, 100])
@pytest.mark.slow
def test_the_next_copy_replaces_a_survivor_that_can_never_be_fetched(
    server, out, export, part_size, monkeypatch
):
    monkeypatch.setattr(plan, "_SORT_BUFFER", 8)
    locations = copies(server)
    for name in "01":
        (server.root / f"{name}.warc.gz").unlink()
    report = export(shuffled(locations), dedup_digest=True, part_size=part_size)
    assert report.skipped == {"not_found": 10, "duplicate_digest": 5}
    assert [row["url"] for row in rows(out)] == [row["url"] for row in locations[10:15]]


def test_a_survivor_that_is_only_unavailable_keeps_its_place_open(server, out, export):
    locations = copies(server)
    server.fault = matching("/0", Status(500))
    with pytest.raises(cc.IncompleteError):
        export(locations, dedup_digest=True, part_size=5)
    assert not rows(out)
    server.fault = matching("/0", Status(404))
    assert export(locations, dedup_digest=True, part_size=5).skipped == {
        "duplicate_digest": 10,
        "not_found": 5,
    }
    assert [row["url"] for row in rows(out)] == [row["url"] for row in locations[5:10]]


def test_a_temporary_failure_leaves_the_rest_written_and_is_all_that_a_rerun_fetches(
    server, out, export, tmp_path
):
    locations = numbered(server.root, 4, 10)
    export(locations, out=tmp_path / "calm", part_size=25)
    server.fault = matching("001", Status(500))
    with pytest.raises(cc.IncompleteError, match="10 locations") as caught:
        export(locations, part_size=25)
    assert (caught.value.report.documents, caught.value.report.skipped) == (30, {"unavailable": 10})
    assert len(rows(out)) == 30 and "Incomplete" in (out / "README.md").read_text()
    assert commands.run("status", out).rows[0].items() >= {"state": "incomplete", "final_parts": 1}.items()
    with pytest.raises(cc.IncompleteError):
        cc.read_dataset(out)
    server.reset()
    assert export(locations, part_size=25, gap=0, dry_run=True).requests == 10
    export(shuffled(locations), part_size=25, gap=0)
    assert requested(server, locations) == locations[10:20]
    assert parts(out) == parts(tmp_path / "calm") and not parts(out, "skipped")
    server.reset()
    assert export(locations, part_size=25).complete and not server.log


def test_a_part_that_was_deleted_is_made_again(server, out, export):
    locations = numbered(server.root, 1, 6)
    export(locations, part_size=2)
    before = parts(out)
    (out / "data/part-00001.parquet").unlink()
    export(locations, part_size=2)
    assert parts(out) == before


def test_an_outage_stops_the_run_early(server, export):
    locations = [{"filename": f"{n}.warc.gz", "offset": 0, "length": 9} for n in range(20_000)]
    server.fault = Status(500)
    with pytest.raises(cc.IncompleteError) as caught:
        export(locations, part_size=5000)
    assert caught.value.report.skipped == {"unavailable": 20_000} and len(server.log) < 1000


def test_a_changed_job_is_refused_by_name(server, out, export):
    locations = numbered(server.root, 1, 4)
    export(locations)
    moved = [{**locations[0], "offset": 1}, *locations[1:]]
    for given, options, named in [
        (locations[1:], {}, "locations was 4 and is now 3"),
        (moved, {}, "locations_fingerprint"),
        (locations, {"lang": "vi"}, 'lang was null and is now "vie"'),
        (locations, {"part_size": 2}, "part_size"),
        (locations, {"extractor": "raw"}, "extractor"),
    ]:
        with pytest.raises(cc.UsageError, match=named):
            export(given, **options)
    manifest = out / ".state/manifest.json"
    manifest.write_text(
        manifest.read_text().replace('"language_identifier": "', '"language_identifier": "other')
    )
    with pytest.raises(cc.UsageError, match="language_identifier"):
        export(locations)


def test_a_folder_in_use_or_of_someone_else_is_refused(server, out, export, tmp_path):
    locations = numbered(server.root, 1, 1)
    with locked(Folder.at(out)), pytest.raises(cc.UsageError, match="in use"):
        export(locations)
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(cc.UsageError, match=r"README\.md"):
        export(locations, out=tmp_path)
    assert not (tmp_path / ".state").exists() and not server.log


def test_every_location_failing_is_a_failure_that_does_not_stick(server, out, export, tmp_path):
    locations = numbered(tmp_path / "elsewhere", 1, 3)
    result = commands.run(
        "markdown",
        "export",
        "--locations",
        "-",
        "--out",
        out,
        *commands.flags(server),
        stdin=lines(locations),
    )
    assert result.code == 1 and "every location failed" in result.errors and "404" in result.errors
    numbered(server.root, 1, 3)
    assert export(locations).documents == 3


def test_the_users_functions_keep_the_counts_and_the_resume(server, out, export):
    locations = numbered(server.root, 1, 6)

    def shout(html, url):
        assert not url.endswith("/4")
        return html.upper()

    def odd_above(least):
        return lambda row: 1 / int(row["url"][-1]) and int(row["url"][-1]) >= least

    report = export(locations, extractor=shout, filter=odd_above(2))
    assert report.skipped == {"conversion_failed": 1, "filter_failed": 1, "filtered": 1}
    assert {row["markdown"][:6] for row in rows(out)} == {"<HTML>"}
    assert export(locations, extractor=shout, filter=odd_above(2)).requests == 0
    with pytest.raises(cc.UsageError, match="filter was"):
        export(locations, extractor=shout, filter=odd_above(3))


def test_datasets_duckdb_and_pandas_open_a_run_in_which_parts_kept_nothing(server, out, export, tmp_path):
    import datasets
    import duckdb

    out = tmp_path / "plain"
    pages = [page(n, VIETNAMESE) if n in (2, 6) else page(n) for n in range(8)]
    export(write_files(server.root, {"a.warc.gz": pages}), out=out, lang="vie", part_size=2)
    assert list(parts(out)) == ["part-00001.parquet", "part-00003.parquet"]
    urls = [pages[2].url, pages[6].url]
    assert list(datasets.load_dataset(str(out), cache_dir=str(tmp_path / "hf"))["train"]["url"]) == urls
    assert [url for (url,) in duckdb.sql(f"select url from '{out}/data/*.parquet'").fetchall()] == urls
    assert list(pd.read_parquet(out / "data")["url"]) == list(cc.read_dataset(out)["url"].compute()) == urls


@pytest.mark.slow
def test_output_and_resume_state_work_on_s3(server, export, s3, out):
    locations, url = numbered(server.root, 2, 4), f"s3://{s3.bucket}/out"
    with locked(Folder.at(url, s3.options)), pytest.raises(cc.UsageError, match="in use"):
        export(locations, out=url, storage_options=s3.options)
    server.fault = matching("001", Status(500))
    with pytest.raises(cc.IncompleteError):
        export(locations, out=url, storage_options=s3.options)
    server.reset()
    export(locations, out=url, storage_options=s3.options)
    assert requested(server, locations) == locations[4:]
    export(locations)
    assert cc.read_dataset(url, storage_options=s3.options).compute().equals(cc.read_dataset(out).compute())
    names = {name.removeprefix(f"{s3.bucket}/out/") for name in s3.system.find(url)}
    assert names | {".state/lock"} == {
        str(path.relative_to(out)) for path in out.rglob("*") if path.is_file()
    }


def test_an_output_that_the_workers_cannot_see_is_refused_before_any_work(server, export):
    with pytest.raises(cc.UsageError, match="cannot see the output folder"):
        export(numbered(server.root, 1, 1), out="memory://only-here")
    assert not server.log


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--lang", "klingonish"], "--lang"),
        (["--extractor", "best"], "resiliparse"),
        (["--extractor", "wet"], "wet"),
        (["--source-kind", "wet"], "wet"),
        (["--shards", "0"], "locations and shards"),
        (["--gap", "wide"], "--gap"),
        (["--part-size", "0"], "--part-size"),
        (["--push"], "repo"),
        (["--push=true", "--repo", "a/b"], "token"),
    ],
)
def test_wrong_flags_are_usage_errors(server, out, tmp_path, flags, named, monkeypatch):
    monkeypatch.delenv("HF_TOKEN", raising=False)
    path = save(tmp_path / "l.jsonl", numbered(server.root, 1, 1))
    result = commands.run(
        "markdown", "export", "--locations", path, "--out", out, *flags, *commands.flags(server)
    )
    assert result.code == 2 and named in result.errors
    assert not out.exists() and not server.log


def test_credentials_in_a_location_reach_nothing_that_is_published(server, out, export):
    root = server.data_url.rstrip("/")
    signed = root.replace("://", "://me:SECRET@") + "/{}?X-Amz-Signature=SECRET"
    [location] = numbered(server.root, 1, 1)
    export([{**location, "filename": signed.format(name)} for name in (location["filename"], "gone")])
    assert [row["warc_filename"] for row in rows(out)] == [f"{root}/{location['filename']}"]
    texts = [(out / name).read_text() for name in ("README.md", "report.json", ".state/manifest.json")]
    assert "SECRET" not in str([texts, rows(out, "skipped")])


def test_a_mistyped_bucket_is_refused_and_not_created(server, export, s3):
    with pytest.raises(cc.UsageError, match="mistyped"):
        export(numbered(server.root, 1, 1), out="s3://mistyped/out", storage_options=s3.options)
    assert not s3.system.exists("mistyped")


def test_a_dry_run_of_whole_files_gives_their_size(server, out):
    numbered(server.root, 1, 5)
    url = f"{server.data_url.rstrip('/')}/w/000.warc.gz"
    report = cc.export_markdown(out=out, warc=url, archive=cc.Archive(server.data_url), dry_run=True)
    assert (report.requests, report.warc_bytes) == (1, (server.root / "w/000.warc.gz").stat().st_size)


def test_finished_tasks_leave_the_scheduler_without_a_garbage_collection(server, export, client, monkeypatch):
    held, submit = [], drive.submit

    def counting(*args):
        held.append(sum(str(key).startswith("fetch-and-convert") for key in list(client.futures)))
        return submit(*args)

    monkeypatch.setattr(drive, "submit", counting)
    gc.disable()
    try:
        export(numbered(server.root, 1, 20), part_size=1)
    finally:
        gc.enable()
    assert len(held) == 4 * 20
    # A window of four, and as many whose release is still on its way. Kept futures would add up to 20.
    assert max(held) <= 8
