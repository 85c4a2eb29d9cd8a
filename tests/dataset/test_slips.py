"""Repairs, reports and retries that could harm a dataset which is already there."""

import json
import shutil
import socket
import threading

import pytest

import ccrawl_dask as cc
from tests import commands
from tests.archives import numbered, page, parts, save, write_files
from tests.faults import Status, matching

pytestmark = pytest.mark.usefixtures("client")


def test_repairing_whole_files_needs_no_download_for_lost_records_and_never_loses_documents(server, out):
    write_files(server.root, {f"{n}.warc.gz": [page(0), page(1, status=404)] for n in range(2)})

    def export():
        urls = [f"{server.data_url}{n}.warc.gz" for n in range(2)]
        return cc.export_markdown(out=out, warc=urls, archive=cc.Archive(server.data_url))

    report, before = export(), parts(out)
    server.reset()
    shutil.rmtree(out / ".state/done")
    assert export().skipped == report.skipped and not server.log
    (out / "skipped/part-00000.parquet").unlink()
    server.fault = matching("/0", Status(404))
    with pytest.raises(cc.CcrawlError, match="was left as it is"):
        export()
    assert parts(out) == before
    server.reset()
    assert export().skipped == report.skipped


def test_a_report_replaces_no_archive_and_no_datasets_report(server, out, export, tmp_path):
    locations = numbered(server.root, 1, 2)
    export(locations)
    path = save(tmp_path / "l.jsonl", locations)
    for target in (server.root / "w/000.warc.gz", out / "report.json"):
        before, flags = target.read_bytes(), ["--dry-run", "--report", target, *commands.flags(server)]
        assert commands.run("markdown", "export", "--locations", path, "--out", out, *flags).code == 2
        assert commands.run("fetch", path, *flags).code == 2
        assert target.read_bytes() == before


def test_a_repair_keeps_an_edited_card_and_ignores_files_that_are_not_ours(server, out, export):
    locations = numbered(server.root, 1, 4)
    export(locations, part_size=2)
    (out / "README.md").write_text(card := (out / "README.md").read_text() + "Licence: mine\n")
    (out / "data/part-00000.json").write_text("{}")
    (out / "data/part-00001.parquet").rename(out / "data/part-00009.parquet")
    export(locations, part_size=2)
    assert (out / "README.md").read_text() == card and len(cc.read_dataset(out)) == 4
    assert commands.run("status", out).rows[0]["state"] == "complete"


def test_a_damaged_dataset_is_refused_as_an_input(server, out, export, tmp_path):
    export(numbered(server.root, 1, 4), out=tmp_path / "source", part_size=2)
    assert len(cc.read_locations(tmp_path / "source")) == 4
    (tmp_path / "source/data/part-00001.parquet").unlink()
    for path in (tmp_path / "source", tmp_path / "source/data"):
        with pytest.raises(cc.UsageError, match="holds 2 rows"):
            cc.read_locations(path)


def test_a_retry_at_a_wrong_address_leaves_the_dataset_complete(server, out, export):
    locations = numbered(server.root, 2, 2)
    (server.root / "w/001.warc.gz").unlink()
    export(locations)
    with pytest.raises(cc.CcrawlError, match="address"):
        export(locations, retry_failed=True, data_url=f"{server.data_url}typo/")
    assert len(cc.read_dataset(out)) == 2


def test_a_filter_that_drops_one_page_and_breaks_on_the_rest_fails_too(server, out, export):
    locations = numbered(server.root, 1, 4)
    with pytest.raises(cc.CcrawlError, match=r"the filter failed on 3 pages.*KeyError: 'lang'"):
        export(locations, filter=lambda row: row["title"] != "Page 0" and row["lang"])
    assert not json.loads((out / "report.json").read_text())["complete"]
    assert export(locations, filter=lambda row: row["title"] != "Page 0" and row["language"]).documents == 3


def test_a_filter_that_cannot_be_pickled_is_a_usage_error(server, export):
    lock = threading.Lock()
    with pytest.raises(cc.UsageError, match="cannot be sent"):
        export(numbered(server.root, 1, 1), filter=lambda row: lock)


def test_storage_options_reach_locations_on_s3(server, out, export, s3):
    locations = [{**row, "filename": f"s3://{s3.bucket}/a.warc.gz"} for row in numbered(server.root, 1, 2)]
    s3.system.put_file(str(server.root / "w/000.warc.gz"), f"{s3.bucket}/a.warc.gz")
    assert export(locations, storage_options=s3.options).documents == 2


def test_an_object_store_that_is_down_is_a_temporary_failure():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        options = {"endpoint_url": f"http://127.0.0.1:{unused.getsockname()[1]}"}
        options["config_kwargs"] = {"retries": {"total_max_attempts": 1}}
        with pytest.raises(cc.IncompleteError, match="storage of s3://b/out failed"):
            cc.read_dataset("s3://b/out", storage_options=options)
