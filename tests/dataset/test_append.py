import json
import random
import shutil

import pandas as pd
import pytest

import ccrawl_dask as cc
from ccrawl_dask.errors import DamagedError
from ccrawl_dask.sample.build import build_archive
from tests.archives import numbered, page, requested, rows, write_files
from tests.faults import Status, matching

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture
def add(server, out):
    def add(locations, data_url=None, **options):
        archive = cc.Archive(data_url or server.data_url, retries=0)
        return cc.export_markdown(
            pd.DataFrame(locations), out, archive=archive, append=True, gap=0, **options
        )

    return add


def files_of(out):
    return {path: path.read_bytes() for path in out.glob("*/part-*")}


def urls(out):
    return [row["url"] for row in rows(out)]


@pytest.mark.slow
def test_an_append_adds_only_what_is_new_and_only_once(server, export, add, out):
    locations = numbered(server.root, 3, 4)
    export(locations[:6], part_size=4)
    with pytest.raises(cc.UsageError, match="--append"):
        export(locations[3:], part_size=4)
    before = files_of(out)
    server.reset()
    assert add(locations[3:], dry_run=True).locations == 6
    report = add(locations[3:], part_size=5)
    assert requested(server, locations) == locations[6:] and before.items() < files_of(out).items()
    assert (report.locations, report.documents, report.parts) == (12, 12, 4)
    assert urls(out) == [one["url"] for one in locations] and len(cc.read_dataset(out)) == 12
    (addition,) = json.loads((out / "report.json").read_text())["additions"]
    assert (addition["locations"], addition["already_held"], addition["first_part"]) == (6, 3, 2)
    assert "| Addition 1 |" in (out / "README.md").read_text()
    before = files_of(out)
    server.reset()
    for again in (add(locations[3:], part_size=5), add(locations[1:]), add(pd.DataFrame(locations)[:0])):
        assert again.complete and again.additions == report.additions
    assert files_of(out) == before and not server.log
    with pytest.raises(cc.UsageError, match=r"an append must have the options .* lang was null"):
        add(locations, lang="vie")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow_cases
def test_appends_keep_one_document_for_each_payload(server, add, out, tmp_path, seed):
    dice = random.Random(seed)
    bodies = [page(n).body for n in range(12)]
    files = {
        f"{f}.warc.gz": [page(f * 10 + n, body=dice.choice(bodies)) for n in range(10)] for f in range(3)
    }
    locations, seen, digests = write_files(server.root, files), [], set()
    for _ in range(3):
        given = dice.choices(locations, k=12)
        new = [one for one in locations if one in given and one not in seen]
        firsts = {one["digest"]: one for one in reversed(new) if one["digest"] not in digests}
        server.reset()
        report = add(given, dedup_digest=True, part_size=3, keep_records=True)
        assert requested(server, locations) == [one for one in new if one in firsts.values()]
        seen, digests = seen + new, digests | firsts.keys()
        assert report.documents == len(digests) == len(seen) - report.skipped.get("duplicate_digest", 0)
    cc.export_markdown(records_from=out, out=tmp_path / "again", dedup_digest=True)
    assert sorted(urls(tmp_path / "again")) == sorted(urls(out))


def test_an_interrupted_append_resumes_and_holds_up_any_other(server, add, out):
    locations = numbered(server.root, 4, 2)
    add(locations[:2])
    server.fault = matching("002", Status(500))
    with pytest.raises(cc.IncompleteError):
        add(locations[2:6], part_size=2)
    with pytest.raises(cc.IncompleteError):
        cc.read_dataset(out)
    with pytest.raises(cc.UsageError, match="nothing can be appended yet"):
        add(locations[6:])
    server.reset()
    # As a search with missing_from would give it now.
    assert len(add(locations[4:6]).additions) == 1
    assert requested(server, locations) == locations[4:6] and len(cc.read_dataset(out)) == 6


def test_an_append_from_a_wrong_address_leaves_the_dataset_as_it_was(server, add, out):
    locations = numbered(server.root, 2, 3)
    add(locations[:3])
    before = files_of(out), (out / "README.md").read_text()
    with pytest.raises(cc.CcrawlError, match="nothing was appended: every location failed"):
        add(locations[3:], data_url=server.data_url + "mistyped/")
    assert (files_of(out), (out / "README.md").read_text()) == before and len(cc.read_dataset(out)) == 3
    assert add(locations[3:]).documents == 6


def test_an_append_repairs_earlier_parts_or_names_the_command_that_can(server, add, out):
    locations = numbered(server.root, 3, 2)
    add(locations[:2])
    (out / "data/part-00000.parquet").unlink()
    assert add(locations[:4]).documents == 4
    for name in ("data/part-00001.parquet", ".state/plan/part-00001.parquet"):
        (out / name).unlink()
    with pytest.raises(DamagedError, match="part 1 of"):
        add(locations)
    add(locations[:4])
    assert add(locations).complete and urls(out) == [one["url"] for one in locations]


def test_a_file_of_the_user_is_not_replaced(server, add, out):
    add((locations := numbered(server.root, 2, 1))[:1])
    (out / "data/part-00001.parquet").write_text("mine")
    with pytest.raises(cc.UsageError, match="would replace"):
        add(locations)


def test_whole_files_and_locations_can_be_mixed(server, add, out, tmp_path):
    locations = numbered(server.root, 4, 3)
    locations = [{**one, "filename": server.data_url + one["filename"]} for one in locations]
    names = sorted({one["filename"] for one in locations})
    add(locations[:4], keep_records=True)
    assert cc.export_markdown(warc=names[1:2], out=out, append=True).skipped == {"repeated_location": 1}
    server.reset()
    assert cc.export_markdown(warc=names[1:3], out=out, append=True).additions[1]["already_held"] == 1
    assert {request.path for request in server.log} == {"/w/002.warc.gz"}
    assert add(locations).documents == 12 and urls(out) == [one["url"] for one in locations]
    cc.export_markdown(records_from=out, out=tmp_path / "again")
    assert rows(tmp_path / "again") == rows(out)


@pytest.mark.parametrize("keep_records", [False, True])
def test_whole_files_are_appended_to_whole_files(server, out, keep_records):
    locations = numbered(server.root, 3, 2)
    names = sorted({server.root / one["filename"] for one in locations})
    for count in (1, 3, 3):
        cc.export_markdown(warc=names[:count], out=out, append=True, keep_records=keep_records)
        assert urls(out) == [one["url"] for one in locations[: 2 * count]]


def test_a_file_that_was_replaced_is_not_taken_for_the_one_that_was_read(server, out):
    first, second = sorted({server.root / one["filename"] for one in numbered(server.root, 2, 1)})
    cc.export_markdown(warc=first, out=out)
    first.write_bytes(first.read_bytes() + second.read_bytes())
    with pytest.raises(cc.UsageError, match="give the new file another name"):
        cc.export_markdown(warc=first, out=out, append=True)


def test_a_dry_run_prices_the_retries_of_earlier_additions(server, add, out):
    locations = numbered(server.root, 3, 1)
    server.fault = matching("001", Status(404))
    add(locations[:2])
    server.reset()
    assert str(add(locations, dry_run=True)).startswith("dry run: 1 location in 1 part\n1 request, ")
    assert add(locations, dry_run=True, retry_failed=True).requests == 2
    assert add(locations, retry_failed=True).documents == 3
    (out / "data/part-00001.parquet").unlink()
    assert add(locations[1:], dry_run=True).requests == 1


def test_a_curated_dataset_does_not_grow_and_the_job_says_what_to_do(server, add, out, tmp_path):
    locations, curated = numbered(server.root, 2, 1), tmp_path / "curated"
    section = {"out": str(curated), "quality": "off", "dedup": "off"}
    (job := tmp_path / "job.yaml").write_text(
        json.dumps({"out": str(out), "append": True, "data_url": server.data_url, "curate": section})
    )
    for number, one in enumerate(locations):
        (tmp_path / f"{number}.jsonl").write_text(json.dumps(one) + "\n")
    cc.run(job, locations=str(tmp_path / "0.jsonl"))
    with pytest.raises(cc.UsageError, match=r"is complete, but .* a new curate\.out"):
        cc.run(job, locations=str(tmp_path / "1.jsonl"))
    with pytest.raises(cc.UsageError, match="was written by curate"):
        cc.export_markdown(pd.DataFrame(locations), curated, append=True, archive=cc.Archive(server.data_url))
    server.reset()
    report = cc.run(job, locations=str(tmp_path / "1.jsonl"), set={"curate.out": str(tmp_path / "new")})
    assert report.documents == 2 and not server.log


def test_a_search_may_leave_out_what_its_own_output_has(server, out, tmp_path):
    crawls = {
        "CC-MAIN-2024-10": [page(n) for n in range(3)],
        "CC-MAIN-2025-33": [page(n) for n in range(1, 6)],
    }
    build_archive(server.root, crawls, wet=False)
    search = {"pattern": "site.example/*", "missing_from": str(out), "via": "zipnum"}
    urls_of_server = {"data_url": server.data_url, "index_url": server.index_url}
    (job := tmp_path / "job.yaml").write_text(
        json.dumps({"search": search, "out": str(out), "append": True, **urls_of_server})
    )
    counts = [cc.run(job, set={"search.crawls": crawl}).locations for crawl in (*crawls, *crawls, "all")]
    assert counts == [3, 6, 6, 6, 6] and sorted(urls(out)) == [page(n).url for n in range(6)]


def test_the_same_file_from_another_place_adds_nothing_and_no_row_has_a_local_path(server, out, tmp_path):
    write_files(server.root, {"a.warc.gz": [page(0), page(1, status=404)]})
    write_files(tmp_path / "other", {"a.warc.gz": [page(2)]})
    copy = shutil.copy(server.root / "a.warc.gz", tmp_path / "copy.warc.gz")
    for source, documents in (
        (server.root, 1),
        (copy, 1),
        (f"{server.data_url}a.warc.gz", 1),
        (tmp_path / "other", 2),
    ):
        report = cc.export_markdown(warc=source, out=out, append=True, archive=cc.Archive(server.data_url))
        assert report.documents == documents
    assert report.skipped == {"status": 2, "repeated_location": 1}
    assert [row["warc_filename"] for row in rows(out)] == ["a.warc.gz", "addition-2/a.warc.gz"]
    assert str(tmp_path) not in str([rows(out), rows(out, "skipped"), (out / "report.json").read_text()])


def test_an_append_finds_copies_whose_input_has_no_digests(server, out):
    files = {"a.warc.gz": [page(0)], "b.warc.gz": [page(0, url="https://mirror.example/"), page(1)]}
    first, *more = ({**row, "digest": None} for row in write_files(server.root, files))
    options = {"dedup_digest": True, "append": True, "archive": cc.Archive(server.data_url)}
    cc.export_markdown(pd.DataFrame([first]), out, **options)
    report = cc.export_markdown(pd.DataFrame(more), out, **options)
    assert (report.documents, report.skipped) == (2, {"duplicate_digest": 1})
