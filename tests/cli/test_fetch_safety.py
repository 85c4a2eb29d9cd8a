"""No slip in a `fetch` destroys a file, or passes a partial result for a whole one."""

import json
import os
import shutil

import pytest

from ccrawl_dask.records import command
from ccrawl_dask.records.ledger import LedgerWriter
from tests import commands
from tests.archives import lines, numbered, save
from tests.faults import Stall, Status, first, matching

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture
def locations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    locations = numbered(tmp_path / "archive", 3, 4)
    save(tmp_path / "l.jsonl", locations)
    return locations


@pytest.fixture
def server(tmp_path, served, locations):
    return served(tmp_path / "archive")


@pytest.fixture
def fetch(server):
    def fetch(*flags, data_url=server.data_url):
        hosts = ["--data-url", data_url, "--index-url", server.index_url]
        return commands.run("fetch", "l.jsonl", "--retries", "0", *hosts, *flags)

    return fetch


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.stat().st_size}


@pytest.mark.parametrize(
    "flags",
    [
        "--report l.jsonl",
        "--report archive/../l.jsonl --dry-run",
        "--to-warc l.jsonl",
        "--to-warc archive/w/001.warc.gz",
        "--to-warc archive/w/001.warc.gz --ledger new",
        "--report archive/w/001.warc.gz",
        "--report archive/w/001.warc.gz --dry-run",
        "--report same --ledger ./same",
        "--report same --to-warc same",
        "--ledger same --to-warc same",
        "--to-warc old.warc.gz --ledger new",
        "--to-warc word --ledger old.ledger",
        "--ledger word",
        "--to-warc s3://bucket/o.warc.gz",
    ],
)
def test_an_output_that_would_destroy_a_file_is_refused(fetch, tmp_path, flags):
    shutil.copy("archive/w/000.warc.gz", "old.warc.gz")
    (tmp_path / "old.ledger").write_text("w/000.warc.gz@0\n")
    (tmp_path / "word").write_text('{"mine":1}')
    before = contents(tmp_path)
    result = fetch(*flags.split(), data_url=tmp_path / "archive")
    assert result.code == 2, result.errors
    assert contents(tmp_path) == before


def test_a_ledger_that_was_cut_off_in_its_first_line_is_used(fetch, tmp_path):
    (tmp_path / "ledger").write_text("w/00")
    assert fetch("--ledger", "ledger").code == 0
    assert [line[:4] for line in (tmp_path / "ledger").read_text().split()] == ["w/00"] * 12


def test_a_folder_keeps_the_files_of_others(fetch, tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/.mine.body.unfinished").write_text("mine")
    assert fetch("--out-dir", "d").code == 0
    assert (tmp_path / "d/.mine.body.unfinished").read_text() == "mine"


def test_a_partial_warc_does_not_replace_a_whole_one(fetch, server, tmp_path):
    fetch("--to-warc", "o.warc.gz")
    before = contents(tmp_path)
    server.fault = matching("001", Status(500))
    result = fetch("--to-warc", "o.warc.gz")
    assert result.code == 75 and "o.warc.gz was not replaced" in result.errors
    assert contents(tmp_path) == before
    server.fault = matching("001", Status(404))
    assert fetch("--to-warc", "o.warc.gz", "--strict").code == 1 and contents(tmp_path) == before


def test_to_warc_writes_through_a_link_and_into_a_pipe(fetch, tmp_path):
    os.symlink("real.warc.gz", "link")
    assert fetch("--to-warc", "link").code == 0 and os.path.islink("link")
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert fetch("--to-warc", "pipe").code == 0
    assert os.read(reader, 1 << 16) == (tmp_path / "real.warc.gz").read_bytes()
    os.close(reader)


@pytest.fixture
def interrupted(fetch, monkeypatch):
    """A run that was stopped between its third record and that record's line in the ledger."""
    flags, add = ["--to-warc", "run/o.warc.gz", "--ledger", "run/ledger"], LedgerWriter.add

    def add_two(ledger, *location):
        if ledger.path.read_text().count("\n") == 2:
            raise KeyboardInterrupt
        add(ledger, *location)

    with monkeypatch.context() as patch:
        patch.setattr(LedgerWriter, "add", add_two)
        assert fetch(*flags).code == 130
    return flags


@pytest.mark.parametrize("replacement", ["another WARC", "a whole run", "notes"])
def test_a_warc_that_was_replaced_after_an_interruption_is_not_cut(fetch, interrupted, tmp_path, replacement):
    if replacement == "a whole run":
        assert fetch("--to-warc", "run/o.warc.gz").code == 0
    else:
        shutil.copy("l.jsonl" if replacement == "notes" else "archive/w/002.warc.gz", "run/o.warc.gz")
    before = contents(tmp_path)
    result = fetch(*interrupted)
    assert result.code == 2 and "has changed since" in result.errors
    assert contents(tmp_path) == before


@pytest.mark.parametrize("mark_format", [1, 2])
def test_an_interrupted_warc_resumes_where_it_is_now(fetch, interrupted, tmp_path, mark_format):
    shutil.copytree("run", "copy")
    if mark_format == 1:
        mark = {"format": 1, "warc": str(tmp_path / "copy/o.warc.gz"), "bytes": 0, "ledger": 0}
        (tmp_path / "copy/ledger.warc-start").write_text(json.dumps(mark))
    before = contents(tmp_path / "run")
    assert fetch("--to-warc", "copy/o.warc.gz", "--ledger", "copy/ledger").code == 0
    fetch("--to-warc", "calm.warc.gz")
    assert (tmp_path / "copy/o.warc.gz").read_bytes() == (tmp_path / "calm.warc.gz").read_bytes()
    assert contents(tmp_path / "run") == before
    assert sorted(os.listdir("copy")) == ["ledger", "o.warc.gz"]


def test_two_runs_cannot_share_an_output(fetch, server):
    server.fault = first(1, Stall(60))
    process = commands.start(
        "fetch", "l.jsonl", "--timeout", "99", "--ledger", "x", "--to-warc", "y", *commands.flags(server)
    )
    try:
        commands.wait_until(lambda: server.log, process)
        results = [fetch("--ledger", "x"), fetch("--to-warc", "y")]
    finally:
        process.kill()
        process.communicate()
    assert all(result.code == 2 and "in use by another run" in result.errors for result in results)


@pytest.mark.parametrize("output", ["--ledger", "--out-dir"])
def test_a_resume_tells_a_wrong_address_from_files_that_are_gone(fetch, server, output):
    server.fault = matching("00[12]", Status(500))
    assert fetch(output, "done", "--lookahead", "1").code == 75
    server.reset()
    mistyped = fetch(output, "done", data_url=f"{server.data_url}typo/")
    assert mistyped.code == 1 and "Check --data-url" in mistyped.errors
    server.fault = matching("00[12]", Status(404))
    assert fetch(output, "done").code == 0


def test_a_lost_result_is_an_error_and_not_a_temporary_failure(fetch, monkeypatch, tmp_path):
    results = command._results
    monkeypatch.setattr(command, "_results", lambda *given: (one for one in list(results(*given))[1:]))
    result = fetch("--to-warc", "o.warc.gz")
    assert result.code == 1 and "12 locations gave 11 results" in result.errors
    assert not (tmp_path / "o.warc.gz").exists()


def test_a_line_that_was_cut_off_is_reported_and_fails_strict(fetch, locations, tmp_path):
    (tmp_path / "l.jsonl").write_bytes(b"a note\n" + lines(locations))
    assert fetch("--strict").code == 0
    (tmp_path / "l.jsonl").write_bytes(lines(locations[:2])[:-70] + b"\n" + lines(locations[2:]))
    assert fetch("--report", "r.json").code == 0
    assert json.loads((tmp_path / "r.json").read_text())["damaged_lines"] == 1
    result = fetch("--strict")
    assert result.code == 1 and "l.jsonl line 2" in result.errors


def test_flags_without_effect_are_named(fetch):
    errors = fetch("--ledger", "a", "--ledger", "b", "--extractor", "raw").errors
    assert "--ledger takes one value" in errors and "--extractor has no effect" in errors
