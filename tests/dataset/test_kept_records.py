import gzip
import json
import shutil
import time

import pytest
from warcio import ArchiveIterator

import ccrawl_dask as cc
from ccrawl_dask.errors import DamagedError
from tests import commands
from tests.archives import VIETNAMESE, numbered, page, parts, requested, rows, save, write_files
from tests.faults import Status, matching

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture
def mixed(server):
    """Documents, a redirect, an image, copies, a repeat, a missing file and a place with no record."""
    same = page(1).body
    locations = write_files(
        server.root,
        {
            "crawl-data/CC-MAIN-2024-10/a.warc.gz": [page(1), page(2, VIETNAMESE), page(3, status=301)],
            "b.warc.gz": [page(4, body=same), page(5, content_type="image/png"), page(6), page(7, body=same)],
        },
    )
    lost = {**locations[0], "filename": "a-lost.warc.gz"}
    return [*locations, locations[2], lost, {**locations[0], "offset": 3, "digest": None}]


def kept_urls(out):
    found = []
    for path in sorted(out.glob("records/*.warc.gz")):
        with path.open("rb") as file:
            found += [
                one.rec_headers["WARC-Target-URI"] for one in ArchiveIterator(file, check_digests="raise")
            ]
    return found


def assert_same(one, other):
    assert parts(one) == parts(other) and parts(one, "skipped") == parts(other, "skipped")


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.slow
def test_kept_records_give_the_rows_of_a_direct_export(server, export, mixed, out, tmp_path, first):
    forecast = export(mixed, keep_records=True, dry_run=True, dedup_digest=first)
    report = export(mixed, keep_records=True, lang="vie", part_size=3, dedup_digest=first)
    assert len(kept_urls(out)) == (5 if first else 7) and "https://site.example/3" in kept_urls(out)
    assert report.kept_bytes == sum(path.stat().st_size for path in out.glob("records/*.gz"))
    assert 0.6 < report.kept_bytes / forecast.kept_bytes <= 1 and "kept records" in str(forecast)
    shutil.rmtree(out / ".state")
    for number, options in enumerate(
        [{"extractor": "raw", "part_size": 4, "dedup_digest": first}, {"dedup_digest": True}]
    ):
        export(mixed, tmp_path / f"direct{number}", **options)
        server.reset()
        archive = cc.Archive(server.data_url)
        again = cc.export_markdown(
            records_from=out, out=tmp_path / f"again{number}", archive=archive, **options
        )
        assert again.complete and not again.requests and not server.log
        assert_same(tmp_path / f"again{number}", tmp_path / f"direct{number}")


def test_whole_files_with_arc_and_shared_members_come_back_the_same(server, tmp_path, out):
    numbered(server.root, 1, 3)
    plain = gzip.decompress((server.root / "w/000.warc.gz").read_bytes())
    (server.root / "w/shared.warc.gz").write_bytes(gzip.compress(plain) + b"damage")
    block = b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n" + page(9).body
    (server.root / "w/old.arc").write_bytes(
        b"http://old.example/ 1.2.3.4 20080102030405 text/html %d\n%s\n" % (len(block), block)
    )
    cc.export_markdown(warc=server.root / "w", out=out, keep_records=True, lang="vie")
    cc.export_markdown(warc=server.root / "w", out=tmp_path / "direct")
    shutil.rmtree(server.root / "w")
    assert cc.export_markdown(records_from=out, out=tmp_path / "again", keep_records=True).documents == 7
    assert_same(tmp_path / "again", tmp_path / "direct")
    assert kept_urls(tmp_path / "again") == kept_urls(out) and len(kept_urls(out)) == 7


def test_records_survive_an_outage_without_the_option_being_repeated(server, export, out):
    locations = numbered(server.root, 3, 4)
    server.fault = matching("001", Status(500))
    with pytest.raises(cc.IncompleteError):
        export(locations, keep_records=True)
    with pytest.raises(cc.UsageError, match="incomplete"):
        cc.export_markdown(records_from=out, out=out.parent / "again")
    server.reset()
    export(locations)
    assert requested(server, locations) == locations[4:8]
    assert kept_urls(out) == [one["url"] for one in locations]


@pytest.mark.parametrize(
    ("name", "kept", "fetched"),
    [
        ("data/part-00000.parquet", 0.5, 0),
        ("records/part-00000.warc.gz", 0.6, 2),
        ("records/part-00000.parquet", 0.5, 4),
    ],
)
def test_a_repair_fetches_only_records_that_are_not_kept(server, export, out, name, kept, fetched):
    locations = numbered(server.root, 2, 4)
    export(locations, keep_records=True, part_size=4, gap=0)
    before, data = {path: path.read_bytes() for path in out.glob("*/part-*")}, (out / name).read_bytes()
    (out / name).write_bytes(data[: int(len(data) * kept)])
    if name.startswith("records"):
        with pytest.raises(DamagedError, match="records/part-00000"):
            cc.export_markdown(records_from=out, out=out.parent / "again")
        with pytest.raises(cc.CcrawlError, match="nothing was marked as failed"):
            export(locations, part_size=4, data_url=server.data_url + "mistyped/")
    server.reset()
    export(locations, part_size=4)
    assert len(requested(server, locations)) == fetched
    assert {path: path.read_bytes() for path in out.glob("*/part-*")} == before


def test_a_changed_byte_in_a_kept_record_is_an_error_and_not_a_skipped_row(server, export, out):
    export(numbered(server.root, 1, 3), keep_records=True)
    data = bytearray((path := out / "records/part-00000.warc.gz").read_bytes())
    data[100] ^= 1
    path.write_bytes(data)
    with pytest.raises(DamagedError, match="offset 0"):
        cc.export_markdown(records_from=out, out=out.parent / "again")


def test_mistakes_are_named(server, export, out, tmp_path):
    export(locations := numbered(server.root, 1, 2))
    with pytest.raises(cc.UsageError, match="without keep_records"):
        export(locations, keep_records=True)
    with pytest.raises(cc.UsageError, match="no kept records"):
        cc.export_markdown(records_from=out, out=tmp_path / "again")
    with pytest.raises(cc.UsageError, match="choose another folder"):
        cc.export_markdown(records_from=out, out=out)
    with pytest.raises(cc.UsageError, match="is a file"):
        cc.export_markdown(records_from=out / "report.json", out=tmp_path / "again")
    export(locations, out=tmp_path / "kept", keep_records=True)
    with pytest.raises(cc.UsageError, match="no WET records"):
        cc.export_markdown(records_from=tmp_path / "kept", out=tmp_path / "again", extractor="wet")


def test_deleting_the_records_does_not_fetch_them_again(server, export, out):
    export(locations := numbered(server.root, 2, 2)[:2], keep_records=True)
    shutil.rmtree(out / "records")
    server.reset()
    assert export(locations).complete and not server.log


def test_the_flags_and_readers_of_a_dataset(server, tmp_path, out):
    listed = save(tmp_path / "list.jsonl", numbered(server.root, 2, 2))
    export = ("markdown", "export", *commands.flags(server), "--out")
    assert commands.run(*export, out, "--locations", listed, "--keep-records").code == 0
    assert commands.run(*export, tmp_path / "b", "--records-from", out, "--dry-run").rows[0]["requests"] == 0
    assert commands.run(*export, tmp_path / "b", "--records-from", out, "--limit", "3").code == 0
    assert (
        rows(tmp_path / "b") == rows(out)[:3]
        and "a list of locations" in (tmp_path / "b/README.md").read_text()
    )
    assert len(cc.read_locations(out).compute()) == len(cc.read_dataset(out)) == 4
    assert json.loads((out / "report.json").read_text())["kept_bytes"] > 0


def test_records_are_kept_on_an_object_store(server, export, s3, tmp_path):
    url, options = f"s3://{s3.bucket}/kept-{time.time_ns()}", s3.options
    export(locations := numbered(server.root, 2, 3), url, keep_records=True, storage_options=options)
    cc.export_markdown(records_from=url, out=tmp_path / "again", storage_options=options)
    export(locations, tmp_path / "direct")
    assert_same(tmp_path / "again", tmp_path / "direct")


def test_kept_records_need_no_manifest(server, out, export, tmp_path):
    export(numbered(server.root, 1, 3), keep_records=True)
    (out / ".state/manifest.json").write_text("{")
    assert cc.export_markdown(records_from=out, out=tmp_path / "again").documents == 3
