import gzip
import io
import json
import signal
import subprocess
import sys

import pytest
from warcio.archiveiterator import ArchiveIterator

from ccrawl_dask.records.outputs import file_name
from tests import commands
from tests.archives import lines, numbered, page, requested, save, shuffled, write_files
from tests.faults import FlippedByte, ShortBody, Stall, Status, first, matching

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture
def locations(tmp_path):
    return numbered(tmp_path / "archive", 4, 10)


@pytest.fixture
def server(tmp_path, served, locations):
    return served(tmp_path / "archive")


@pytest.fixture
def fetch(server, tmp_path):
    def fetch(rows, *flags):
        report = tmp_path / "report.json"
        result = commands.run(
            "fetch", "-", *flags, "--report", report, *commands.flags(server), stdin=lines(rows)
        )
        return result, json.loads(report.read_text()) if result.code != 2 else None

    return fetch


def urls(rows):
    return [row["url"] for row in rows]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("content", ["--body", "--text", "--markdown", "--headers", "--meta"])
def test_batch_and_single_are_byte_identical(fetch, locations, content):
    rows = shuffled(locations[::2] + locations[:1])
    single, single_report = fetch(rows, content)
    batch, batch_report = fetch(rows, content, "--batch", "--order", "input")
    assert single.output == batch.output != b""
    assert (single_report["requests"], batch_report["requests"]) == (21, 4)
    assert single_report["warc_bytes"] == single_report["record_bytes"] == batch_report["record_bytes"]


@pytest.mark.parametrize("on_cluster", [False, True])
def test_both_orders_with_repeats_and_overlaps(fetch, locations, on_cluster, request):
    if on_cluster:
        request.getfixturevalue("client")
    rows = shuffled([*locations, locations[3], {**locations[5], "length": locations[5]["length"] + 2000}])
    by_file = sorted(rows, key=lambda row: (row["filename"], row["offset"]))
    assert urls(fetch(rows, "--meta", "--batch", "--max-span", "5kB")[0].rows) == urls(by_file)
    assert urls(fetch(rows, "--meta", "--batch", "--order", "input")[0].rows) == urls(rows)
    assert urls(fetch(rows, "--meta")[0].rows) == urls(rows)


def test_one_record_by_flags(server, locations):
    place = [
        "--file",
        locations[7]["filename"],
        "--offset",
        locations[7]["offset"],
        "--length",
        locations[7]["length"],
    ]
    assert commands.run("fetch", *place, *commands.flags(server)).output == page(7).body
    assert commands.run("fetch", *place[:4], *commands.flags(server)).code == 2


@pytest.mark.parametrize(
    "flags", [[], ["--batch"], ["--batch", "--gap", "0"], ["--batch", "--max-span", "3000"]]
)
def test_a_dry_run_makes_no_request_and_matches_the_real_run(fetch, server, locations, flags):
    rows = [*shuffled(locations), locations[0], {**locations[0], "filename": "../x"}]
    _, forecast = fetch(rows, "--dry-run", "--rate", "1000", *flags)
    assert not server.log
    _, real = fetch(rows, *flags)
    for figure in ("locations", "requests", "warc_bytes", "record_bytes"):
        assert forecast[figure] == real[figure]
    assert (real["requests"], real["warc_bytes"]) == (
        len(server.log),
        sum(request.sent for request in server.log),
    )


def test_the_fastest_gap_depends_on_the_bandwidth(fetch, locations):
    def fastest(bandwidth):
        result, _ = fetch(locations, "--dry-run", "--gap", "0,1MiB", "--rate", "10", "--bandwidth", bandwidth)
        assert result.errors.count("fastest") == 1
        return [row["gap"] for row in result.rows if row["fastest"]]

    assert (fastest("1kB/s"), fastest("100Mbit")) == ([0], [1 << 20])


@pytest.mark.parametrize("on_cluster", [False, True])
def test_no_more_than_lookahead_requests_run_ahead_of_the_writer(
    fetch, server, locations, on_cluster, request
):
    if on_cluster:
        request.getfixturevalue("client")
    slow = f"bytes={locations[0]['offset']}-"
    server.fault = matching("000", lambda r: Stall(0.7) if r.range.startswith(slow) else None)
    assert urls(fetch(locations, "--meta", "--batch", "--gap", "0", "--lookahead", "5")[0].rows) == urls(
        locations
    )
    [stalled] = [r for r in server.log if r.range.startswith(slow) and "000" in r.path]
    assert sum(r.time < stalled.time + 0.6 for r in server.log) <= 5


def test_a_damaged_record_fails_alone_and_a_cut_span_loses_nothing(fetch, server, locations):
    server.fault = first(3, ShortBody())
    assert urls(fetch(locations, "--meta", "--batch")[0].rows) == urls(locations)
    server.fault = matching("000", FlippedByte(locations[4]["offset"] - locations[0]["offset"] + 99))
    result, report = fetch(locations, "--meta", "--batch")
    assert urls(result.rows) == urls(locations[:4] + locations[5:])
    assert (result.code, report["skipped"]) == (0, {"bad_record": 1})
    assert f"w/000.warc.gz@{locations[4]['offset']}" in result.errors
    assert fetch(locations, "--batch", "--strict")[0].code == 1
    assert fetch([{**locations[0], "offset": 1}])[0].code == 1


def test_a_rerun_with_a_ledger_tries_only_what_is_not_out(fetch, server, locations, tmp_path):
    ledger = tmp_path / "ledger"
    listed = "".join(f"{row['filename']}@{row['offset']}\n" for row in locations[:4])
    ledger.write_text(listed[:-1])
    server.fault = matching("002", Status(500))
    flags = ["--meta", "--batch", "--gap", "0", "--ledger", ledger, "--retries", "1"]
    result, report = fetch(locations, *flags)
    assert (result.code, report["already_done"], report["skipped"]) == (75, 3, {"unavailable": 10})
    assert urls(result.rows) == urls(locations[3:20] + locations[30:])
    server.reset()
    result, _ = fetch(locations, *flags)
    assert result.code == 0 and requested(server, locations) == locations[20:30]
    assert sorted(ledger.read_text().split()) == sorted(
        f"{row['filename']}@{row['offset']}" for row in locations
    )


def test_another_kind_of_file_is_not_taken_for_a_ledger(fetch, locations, tmp_path):
    (tmp_path / "notes").write_text("my notes\nunfinished")
    assert fetch(locations, "--ledger", tmp_path / "notes")[0].code == 2
    assert (tmp_path / "notes").read_text() == "my notes\nunfinished"


def test_a_file_that_keeps_answering_403_does_not_keep_the_run_from_finishing(fetch, server, locations):
    server.fault = matching("000", Status(403))
    result, report = fetch(locations, "--meta", "--lookahead", "2")
    assert (result.code, report["skipped"], len(result.rows)) == (0, {"not_found": 10}, 30)


@pytest.mark.slow
def test_an_outage_stops_early(fetch, server):
    server.fault = Status(503)
    result, report = fetch(
        [{"filename": f"{n}", "offset": 0, "length": 9} for n in range(3000)], "--retries", "1"
    )
    assert (result.code, report["skipped"]) == (75, {"unavailable": 3000}) and len(server.log) < 300


def test_to_warc_writes_the_original_members(fetch, server, locations, tmp_path):
    assert fetch(locations[::3], "--batch", "--to-warc", tmp_path / "o.warc.gz")[0].code == 0
    stored = [
        (server.root / r["filename"]).read_bytes()[r["offset"] :][: r["length"]] for r in locations[::3]
    ]
    assert (tmp_path / "o.warc.gz").read_bytes() == b"".join(stored)


def test_warcio_accepts_what_to_warc_makes_of_arc_and_plain_records(real_data, tmp_path):
    rows = []
    for name in ("format/warcio-example.arc.gz", "format/warcio-example.arc", "cc/whirlwind.warc"):
        records = ArchiveIterator(io.BytesIO((real_data / "warc" / name).read_bytes()))
        rows += [
            {"filename": name, "offset": records.get_record_offset(), "length": records.get_record_length()}
            for _ in records
        ]
    out = tmp_path / "o.warc.gz"
    flags = ["--data-url", real_data / "warc", "--index-url", "http://127.0.0.1:1/"]
    assert commands.run("fetch", "-", "--to-warc", out, *flags, stdin=lines(rows)).code == 0
    subprocess.run([sys.executable, "-c", "from warcio.cli import main; main()", "check", out], check=True)
    assert gzip.decompress(out.read_bytes()).count(b"WARC/1.0\r\n") == len(rows) == 8


@pytest.mark.parametrize("output", ["--out-dir", "--to-warc"])
@pytest.mark.slow_cases
def test_after_sigkill_the_same_command_gives_what_an_unbroken_run_does(
    fetch, server, locations, tmp_path, output
):
    def flags(name):
        (tmp_path / name).mkdir(exist_ok=True)
        target = tmp_path / name / ("" if output == "--out-dir" else "o.warc.gz")
        return ["--batch", output, target, "--ledger", tmp_path / f"{name}.ledger"]

    fetch(locations, *flags("calm"))
    server.fault, ledger = matching("002", Stall()), tmp_path / "killed.ledger"
    process = commands.start(
        "fetch", save(tmp_path / "l.jsonl", locations), *flags("killed"), *commands.flags(server)
    )
    commands.wait_until(lambda: ledger.exists() and ledger.read_text().count("\n") == 20, process)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    # As if the kill had come between a record and its line.
    ledger.write_text(ledger.read_text()[:-3])
    server.reset()
    assert fetch(locations, *flags("killed"))[0].code == 0
    assert files(tmp_path / "killed") == files(tmp_path / "calm")
    assert requested(server, locations) == locations[19:]


def test_a_closed_pipe_ends_the_run_quietly(server, locations, tmp_path):
    process = commands.start("fetch", save(tmp_path / "l.jsonl", locations * 50), *commands.flags(server))
    process.stdout.read(10)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert len(server.log) < 2000


def test_failing_files_at_the_front_do_not_hide_the_healthy_ones(fetch, server, locations):
    failing = [{"filename": f"a{n}", "offset": offset, "length": 9} for n in range(30) for offset in range(3)]
    server.fault = matching("^/a", Status(500))
    result, _ = fetch(failing + locations[:10], "--meta", "--retries", "1", "--lookahead", "4")
    assert (result.code, urls(result.rows)) == (75, urls(locations[:10]))


def test_the_question_whether_a_file_is_missing_does_not_wait_behind_its_requests(fetch, server, locations):
    missing = [{"filename": "a", "offset": offset, "length": 9} for offset in range(60)]
    server.fault = matching("^/a", Status(403))
    _, report = fetch(missing + locations[:1], "--rate", "20", "--retries", "1")
    assert report["skipped"] == {"not_found": 60} and len(server.log) < 30


def test_a_run_that_got_nothing_leaves_an_earlier_warc_alone(fetch, server, locations, tmp_path):
    (tmp_path / "o.warc.gz").write_bytes(b"earlier")
    server.fault = Status(500)
    assert fetch(locations[:1], "--to-warc", tmp_path / "o.warc.gz", "--retries", "0")[0].code == 75
    assert (tmp_path / "o.warc.gz").read_bytes() == b"earlier"


def test_a_folder_resumes_without_a_ledger_and_loses_what_a_kill_left(fetch, server, locations, tmp_path):
    fetch(locations[:30], "--out-dir", tmp_path / "d")
    half_written = file_name(tuple(locations[30][key] for key in ("filename", "offset", "length")), ".body")
    (tmp_path / f"d/.{half_written}.unfinished").touch()
    server.reset()
    fetch(locations, "--out-dir", tmp_path / "d")
    assert len(files(tmp_path / "d")) == 40 and requested(server, locations) == locations[30:]


@pytest.mark.parametrize(("typed", "gaps"), [("1024,65536", [1024, 65536]), ("65,536", [65536])])
def test_commas_separate_gaps_unless_they_group_thousands(fetch, locations, typed, gaps):
    assert [row["gap"] for row in fetch(locations, "--batch", "--dry-run", "--gap", typed)[0].rows] == gaps


@pytest.mark.parametrize("report", ["", "archive/w/000.warc.gz/r.json"])
def test_a_report_that_cannot_be_written_is_refused_before_the_work(server, locations, tmp_path, report):
    flags = ["--report", tmp_path / report, *commands.flags(server)]
    assert commands.run("fetch", "-", *flags, stdin=lines(locations)).code == 2 and not server.log


@pytest.mark.parametrize(("bandwidth", "requests"), [("1kB", 40), ("10GB", 4)])
def test_gap_auto_follows_the_bandwidth_and_says_why(fetch, locations, bandwidth, requests):
    flags = ["--batch", "--gap", "auto", "--rate", "500", "--bandwidth", bandwidth]
    result, report = fetch(locations, *flags)
    assert "gap auto: " in result.errors and "because" in result.errors
    assert report["requests"] == fetch(locations, *flags, "--dry-run")[1]["requests"] == requests


def test_dir_writes_to_pages_by_default(fetch, locations, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert fetch(locations, "--batch", "--ledger", "fetched.txt", "--dir")[0].code == 0
    assert len(files(tmp_path / "pages")) == 40


def test_raw_is_the_whole_record(fetch, server, locations):
    stored = [(server.root / r["filename"]).read_bytes()[r["offset"] :][: r["length"]] for r in locations[:2]]
    assert fetch(locations[:2], "--raw")[0].output == gzip.decompress(b"".join(stored))


def test_links_are_absolute_and_given_once(fetch, server):
    body = """<base href="/dir/"><nav><a href="a?x=1&amp;y=(2)">a</a></nav><a href="#top">top</a><a href>x</a>
        <a href="mailto:me@site.example">mail</a><a href="javascript:go()">go</a><a href=" //other.example/a b ">b</a>
        <a href="a?x=1&y=(2)">again</a><map><area href="../caf\xe9"></map><img src="i.png">"""
    pages = [page(0, body=body.encode()), page(1)]
    result, _ = fetch(write_files(server.root, {"links.warc.gz": pages}), "--links")
    assert result.text.splitlines() == [
        "https://site.example/dir/a?x=1&y=(2)",
        "https://other.example/a%20b",
        "https://site.example/café",
    ]
