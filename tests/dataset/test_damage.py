"""A damaged dataset never passes for a whole one, and the same export again repairs it."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

import ccrawl_dask as cc
from tests import commands
from tests.archives import lines, numbered, page, parts, requested, rows, save, write_files
from tests.faults import Status, matching

pytestmark = pytest.mark.usefixtures("client")

HARMS = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "half": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "zeros": lambda path: path.write_bytes(bytes(path.stat().st_size)),
}


@pytest.fixture
def locations(server):
    """Two files of four records, in each of which one is no page."""
    files = {
        f"{f}.warc.gz": [page(4 * f + n, status=404 if n == 1 else 200) for n in range(4)] for f in (0, 1)
    }
    return write_files(server.root, files)


def contents(out):
    return parts(out), parts(out, "skipped"), json.loads((out / "report.json").read_text())["complete"]


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        ("data/part-00001.parquet", [4, 6, 7]),
        ("skipped/part-00001.parquet", [5]),
        (".state/done/part-00001.json", []),
        ("report.json", []),
    ],
)
@pytest.mark.slow_cases
def test_a_resume_rebuilds_a_damaged_file_and_fetches_only_what_was_in_it(
    server, out, export, locations, name, lost
):
    export(locations, part_size=4)
    whole = contents(out)
    for harm in HARMS.values():
        harm(out / name)
        assert commands.run("status", out).rows[0]["state"] == "incomplete"
        if not name.startswith(".state"):
            with pytest.raises(cc.CcrawlError, match=name):
                cc.read_dataset(out, skipped=name.startswith("skipped"))
        server.reset()
        assert export(locations, part_size=4, gap=0, dry_run=True).requests == len(lost)
        assert export(locations, part_size=4, gap=0).complete
        assert requested(server, locations) == [locations[number] for number in lost]
        assert contents(out) == whole


@pytest.mark.parametrize("pattern", ["fragments/part-00000/*", "done/*", "plan/*", "../data/*"])
@pytest.mark.slow
def test_damage_to_an_unfinished_export_is_repaired(server, out, export, locations, pattern, tmp_path):
    export(locations, out=tmp_path / "calm", part_size=6)
    server.fault = matching("/1", Status(500))
    with pytest.raises(cc.IncompleteError):
        export(locations, part_size=6)
    server.reset()
    for name, harm in HARMS.items():
        copy = shutil.copytree(out, tmp_path / name)
        assert [harm(path) for path in (copy / ".state").glob(pattern)]
        export(locations, out=copy, part_size=6)
        assert contents(copy) == contents(tmp_path / "calm")
    assert requested(server, locations) == locations[4:]


@pytest.mark.parametrize("text", [None, "", "[]", '{"format": 2}', '{"format": 1, "parts": "x"}'])
def test_a_damaged_manifest_is_named_and_nothing_is_deleted(out, export, locations, text):
    export(locations)
    whole, manifest = contents(out), out / ".state/manifest.json"
    manifest.unlink() if text is None else manifest.write_text(text)
    with pytest.raises(cc.CcrawlError, match=r"manifest\.json is damaged.*Restore it"):
        export(locations)
    assert "manifest.json is damaged" in commands.run("status", out).errors
    assert contents(out) == whole and len(cc.read_dataset(out)) == 6


def test_counts_that_do_not_add_up_to_the_plan_are_never_reported(server, out, export, locations):
    report = export(locations, part_size=4)
    done = out / ".state/done/part-00000.json"
    done.write_text(done.read_text().replace('"documents": 3', '"documents": 2'))
    status = commands.run("status", out).rows[0]
    assert status["state"] == "incomplete" and "the plan has 4" in status["damaged"][0]
    assert export(locations, part_size=4).skipped == report.skipped


def test_a_part_that_disagrees_with_its_plan_is_an_error(server, out, export, locations):
    server.fault = matching("/1", Status(500))
    with pytest.raises(cc.IncompleteError):
        export(locations)
    server.reset()
    plan = out / ".state/plan/part-00000.parquet"
    pq.write_table(pq.read_table(plan)[:-1], plan)
    with pytest.raises(cc.CcrawlError, match="7 rows for 8 locations"):
        export(locations)
    assert not json.loads((out / "report.json").read_text())["complete"]


def test_a_published_copy_is_checked_against_its_report(out, export, locations):
    export(locations, part_size=4)
    shutil.rmtree(out / ".state")
    shutil.copy(out / "data/part-00000.parquet", out / "data/mine.parquet")
    assert len(cc.read_dataset(out)) == 6
    (out / "data/part-00000.parquet").unlink()
    with pytest.raises(cc.CcrawlError, match="holds 3 rows"):
        cc.read_dataset(out)
    (out / "report.json").unlink()
    with pytest.raises(cc.IncompleteError, match=r"report\.json is missing"):
        cc.read_dataset(out)
    assert len(cc.read_dataset(out, partial=True)) == 3


def test_a_changed_byte_is_found_when_its_column_is_read_and_other_columns_are_not_read(
    out, export, locations
):
    export(locations)
    path = out / "data/part-00000.parquet"
    column = pq.read_metadata(path).row_group(0).column(7)
    data = bytearray(path.read_bytes())
    data[column.data_page_offset + column.total_compressed_size - 9] ^= 1
    path.write_bytes(data)
    documents = cc.read_dataset(out)
    assert len(documents) == 6 and list(documents[["url", "title"]].head(2)["title"]) == ["Page 0", "Page 2"]
    with pytest.raises(cc.CcrawlError, match=r"part-00000\.parquet is damaged"):
        documents.compute()


def test_a_line_that_was_cut_off_is_in_the_report_and_the_card_and_fails_strict(server, out, tmp_path):
    first, second, third = numbered(server.root, 1, 3)
    path = tmp_path / "l.jsonl"
    command = ["markdown", "export", "--locations", path, "--out", out, *commands.flags(server)]
    path.write_bytes(lines([first]) + lines([second])[:30] + b"\n# a note\n" + lines([third]))
    assert commands.run(*command).code == 0
    assert json.loads((out / "report.json").read_text())["damaged_lines"] == 1
    assert "1 line of the input was cut off" in (out / "README.md").read_text()
    strict = commands.run(*command, "--strict")
    assert strict.code == 1 and "l.jsonl line 2" in strict.errors
    path.write_bytes(lines([first]) + b"# a note\n" + lines([third]))
    assert commands.run(*command, "--strict").code == 0
    assert "cut off" not in (out / "README.md").read_text()


@pytest.mark.parametrize(
    "step", [lambda frame: frame[frame["length"] > 0], cc.dedup], ids=["lazy", "reduced"]
)
def test_a_cut_line_is_still_counted_after_other_steps_in_python(server, out, tmp_path, step):
    first, second, third = ({**row, "timestamp": "20240101000000"} for row in numbered(server.root, 1, 3))
    (tmp_path / "l.jsonl").write_bytes(lines([first]) + lines([second])[:30] + b"\n" + lines([third]))
    frame = step(cc.read_locations(tmp_path / "l.jsonl"))
    with pytest.raises(cc.CcrawlError, match="strict: 1 line"):
        cc.export_markdown(frame, out, strict=True, archive=cc.Archive(server.data_url))


@pytest.mark.parametrize(
    "options", [{}, {"limit": 10}, {"sort": "newest"}, {"latest_only": True, "drop_gone": True}], ids=str
)
def test_a_cut_line_is_still_counted_after_a_search_of_the_file(server, out, tmp_path, options):
    first, second, third = (
        {**row, "timestamp": "20240101000000", "status": 200} for row in numbered(server.root, 1, 3)
    )
    (tmp_path / "l.jsonl").write_bytes(lines([first]) + lines([second])[:30] + b"\n" + lines([third]))
    archive = cc.Archive(server.data_url, server.index_url)
    frame = cc.search(input=[tmp_path / "l.jsonl"], archive=archive, **options)
    with pytest.raises(cc.CcrawlError, match="strict: 1 line"):
        cc.export_markdown(frame, out, strict=True, archive=archive)


def test_the_report_cannot_overwrite_an_input_or_the_dataset(server, out, tmp_path):
    path = save(tmp_path / "l.jsonl", numbered(server.root, 1, 1))
    before, job = path.read_bytes(), tmp_path / "job.yaml"
    job.write_text(json.dumps({"locations": str(path), "out": str(out)}))
    for target in (path, job, out / "data/part-00000.parquet", out / "README.md"):
        assert commands.run("run", job, "--report", target, *commands.flags(server)).code == 2
    assert path.read_bytes() == before and not out.exists()


def test_repeats_of_one_location_are_each_listed(server, out, export):
    first, second = numbered(server.root, 1, 2)
    report = export([second] * 70_001 + [first] * 3)
    assert (report.documents, report.skipped) == (2, {"repeated_location": 70_002})
    assert [row["url"] for row in rows(out, "skipped")] == [first["url"]] * 2 + [second["url"]] * 70_000
    # Memory is bounded because neither the plan nor a row group holds them all.
    assert pq.read_metadata(out / ".state/plan/part-00000.parquet").num_rows < 10
    assert pq.read_metadata(out / "skipped/part-00000.parquet").num_row_groups == 2


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("retry_failed", [False, True])
@pytest.mark.slow_cases
def test_a_finished_part_s_damaged_plan_does_not_stop_the_repair_of_another_part(
    server, out, export, locations, harm, retry_failed
):
    """The only file left to fetch is gone, so the run asks for a record of the finished part again."""
    (server.root / "1.warc.gz").unlink()
    export(locations, part_size=4)
    whole = contents(out)
    HARMS[harm](out / ".state/plan/part-00000.parquet")
    (out / "skipped/part-00001.parquet").unlink()
    assert export(locations, part_size=4, retry_failed=retry_failed).complete
    assert contents(out) == whole
