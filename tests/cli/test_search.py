import csv
import io
import json
import os
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ccrawl_dask.cli import search as cli
from ccrawl_dask.errors import CcrawlError, IncompleteError, UsageError
from ccrawl_dask.formats.outputs import open_rows
from ccrawl_dask.formats.read import read_locations
from ccrawl_dask.formats.writers import WRITERS
from ccrawl_dask.index.options import Selection
from ccrawl_dask.index.routes import zipnum
from ccrawl_dask.sample.sites import CRAWLS
from ccrawl_dask.schema import CAPTURES
from tests.commands import flags, run, start
from tests.faults import Status, matching
from tests.indexes import CRAWL, cached_files, places, write_index

AWKWARD = ['=HYPERLINK("x")', "-1", "@a", "a\\b\n\x1b[2J", "phở\u2028", "", None]


@pytest.fixture
def indexed(tmp_path, served):
    rows = [row for row in write_index(tmp_path / "index") if ".test" in row["url"]]
    server = served(tmp_path / "index")
    return rows, server, ["search", "*.test", "-c", CRAWL, "--retries", 0, *flags(server)]


def written(format):
    stream = io.BytesIO()
    writer = WRITERS[format](stream, CAPTURES)
    for url in AWKWARD[:2], AWKWARD[2:]:
        writer.write(pa.Table.from_pylist([{"url": text, "status": 200} for text in url], CAPTURES))
    writer.finish()
    return stream.getvalue()


def test_awkward_text_stays_text_in_every_format():
    assert [json.loads(line)["url"] for line in written("jsonl").decode().splitlines()] == AWKWARD
    assert pq.read_table(io.BytesIO(written("parquet")))["url"].to_pylist() == AWKWARD
    cells = [row["url"] for row in csv.DictReader(io.StringIO(written("csv").decode()))]
    assert cells == [*(f"'{text}" for text in AWKWARD[:3]), *AWKWARD[3:6], ""]
    assert written("url").count(b"\n") == written("table").count(b"\n") - 1 == len(AWKWARD)
    assert b"\x1b" not in written("url") + written("table")


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet", "new folder/a.jsonl.gz"])
def test_a_saved_answer_reads_back_with_no_request(indexed, tmp_path, name):
    _, server, command = indexed
    direct = run(*command).rows
    saved = run(*command, "--out", tmp_path / name)
    assert saved.code == 0 and f"captures in {tmp_path / name}" in saved.errors
    server.reset()
    assert run("search", "--input", tmp_path / name, tmp_path / name, *flags(server)).rows == direct * 2
    assert server.log == []


def test_no_match_is_3_and_an_outage_is_not(sample):
    command = ["search", "nowhere.example", "-c", CRAWLS[0], "--retries", 0, *flags(sample.server)]
    for via in ("zipnum", "cdx"):
        sample.server.fault = None
        assert run(*command, "--via", via).code == 3
        sample.server.fault = Status(504)
        assert run(*command, "--via", via).code == 75


@pytest.mark.parametrize("extra", [[], ["--latest-only"]])
@pytest.mark.parametrize(("via", "lost"), [("zipnum", "cdx-00002.gz"), ("cdx", "page 2")])
def test_the_rest_comes_out_and_a_rerun_requests_only_what_is_missing(
    indexed, private_cache, via, lost, extra
):
    _, server, command = indexed
    command += ["--via", via, *extra]
    whole = run(*command).rows
    server.fault = matching("cdx-00002|page=2$", Status(504))
    result = run(*command)
    assert result.code == 75
    assert CRAWL in result.errors and lost in result.errors
    assert len(whole) - 28 <= len(result.rows) < len(whole)
    server.reset()
    assert run(*command).rows == whole
    assert [bool(re.search("cdx-00002|page=2$", one.path + one.query)) for one in server.log] == [True]
    assert cached_files(private_cache) == []


def test_one_lost_block_costs_only_its_own_rows_even_on_a_cluster(indexed, client):
    rows, server, command = indexed
    server.fault = matching(
        "cdx-00002", lambda one: Status(504) if one.range.startswith("bytes=0-") else None
    )
    result = run(*command)
    assert (result.code, len(result.rows)) == (75, len(rows) - 4)
    assert "byte 0 of cdx-00002.gz" in result.errors


def test_strict_stops_at_once_and_a_partial_file_keeps_another_name(indexed, tmp_path):
    rows, server, command = indexed
    command += ["--via", "cdx", "--out", tmp_path / "rows.parquet"]
    server.fault = matching("page=2$", Status(504))
    assert run(*command, "--strict").code == 75
    assert server.log[-1].params["page"] == "2"
    assert run(*command).code == 75
    assert [path.name for path in tmp_path.glob("rows*")] == ["rows.parquet.partial"]
    server.reset()
    assert run(*command).code == 0
    assert [path.name for path in tmp_path.glob("rows*")] == ["rows.parquet"]
    assert places(pq.read_table(tmp_path / "rows.parquet").to_pylist()) == places(rows)


@pytest.mark.parametrize(
    ("format", "error"),
    [
        ("jsonl", IncompleteError),
        ("jsonl", KeyboardInterrupt),
        ("csv", IncompleteError),
        ("parquet", CcrawlError),
    ],
)
def test_the_other_end_of_a_pipe_refuses_the_rows_of_a_failed_search(tmp_path, format, error):
    reading, writing = os.pipe()
    row = {"url": "http://a.test/", "filename": "a.warc.gz", "offset": 0, "length": 100}
    with pytest.raises(error), open_rows(format, f"/dev/fd/{writing}", CAPTURES) as rows:
        rows.write(pa.Table.from_pylist([row], CAPTURES))
        raise error
    os.close(writing)
    with open(reading, "rb") as pipe:
        (tmp_path / "piped").write_bytes(data := pipe.read())
    if (format, error) == ("jsonl", IncompleteError):
        assert [json.loads(line)["url"] for line in data.splitlines()] == [row["url"]]
    with pytest.raises(UsageError):
        read_locations(tmp_path / "piped").compute()


def test_one_url_is_answered_without_dask(sample):
    url = "https://news.example/kinh-te/gia-gao"
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    output, imports = start("search", url, *flags(sample.server), env=environment).communicate()
    assert output.endswith(b"}\n") and json.loads(output.splitlines()[0])["crawl"] == CRAWLS[0]
    assert b"pyarrow" in imports and not re.search(rb"\| +(dask|distributed)\n", imports)
    assert len(sample.server.log) == 3


def test_a_large_search_gets_a_cluster_and_reports_all_its_requests(
    indexed, tmp_path, monkeypatch, shared_cluster
):
    from distributed import Client

    rows, server, command = indexed
    opened = []
    monkeypatch.setattr(zipnum, "_FEW_BLOCKS", 10)
    monkeypatch.setattr(
        "ccrawl_dask.job.cluster.open_cluster", lambda *_: opened.append(1) or Client(shared_cluster)
    )
    assert places(run(*command, "--report", tmp_path / "report.json").rows) == places(rows)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (opened, report["requests"], report["captures"]) == ([1], len(server.log), len(rows))


def test_reductions_follow_the_filters_and_what_a_dataset_lacks(sample):
    held = set(pq.read_table(sample.root / "existing" / "data")["url"].to_pylist())
    command = ["search", "*.news.example", "-c", "all", "--status", 200, *flags(sample.server)]
    newest = {}
    for row in sorted(run(*command).rows, key=lambda row: row["timestamp"]):
        newest[row["url"]] = row["timestamp"]
    rows = run(*command, "--latest-only", "--missing-from", sample.root / "existing").rows
    assert rows and not held & {row["url"] for row in rows}
    assert all(row["timestamp"] == newest[row["url"]] for row in rows)
    assert len(run(*command, "--at", "2030", "-n", 2).rows) == 2


def test_crawls_lists_them_newest_first(sample):
    assert [row["id"] for row in run("crawls", *flags(sample.server)).rows] == list(CRAWLS)


def test_an_option_has_one_name_and_is_documented():
    docs = Path(__file__).parents[2] / "docs"
    manual = (docs / "search.md").read_text() + (docs / "reductions.md").read_text()
    options = {option.name: option.opts for option in cli.command.params}
    for name in Selection.model_fields.keys() - {"pattern"}:
        flag = "--" + name.rstrip("_").replace("_", "-")
        assert flag in options[name] and f"`{flag}" in manual


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "saved.csv"
    path.write_text("url,timestamp\nhttp://a.test/,2024\nhttp://m.a.test/,2024\nhttp://b.test/,2024\n")
    return path


def test_input_takes_several_files_after_an_equals_sign(saved):
    assert len(run("search", f"--input={saved}", saved).rows) == 6


@pytest.mark.parametrize("flag", ["--missing-from", "--hosts-file", "--domains-file"])
def test_an_empty_path_is_refused_rather_than_ignored(saved, flag):
    result = run("search", "--input", saved, flag, "")
    assert (result.code, "the path is empty" in result.errors) == (2, True)


def test_counts_take_the_usual_spellings_but_not_bytes(saved):
    for spelling in ("5M", "5e6", "5,000,000"):
        assert Selection.of(pattern="a.test", max_buffer=spelling).max_buffer == 5_000_000
    assert "number of records" in run("search", "--input", saved, "--max-buffer", "1GB").errors
    assert run("search", "--input", saved, "-n", "-1").code == 2


@pytest.mark.parametrize(
    ("flag", "text", "count"),
    [
        ("--hosts-file", "# ours\nm.a.test\n\n# theirs\nb.test\n", 2),
        ("--hosts-file", "url,domain,host\nhttp://m.a.test/x,a.test,m.a.test\n", 1),
        ("--domains-file", "host,domain\nm.a.test,a.test\nlocalhost,\n", 2),
        ("--domains-file", '{"url": "http://m.a.test/", "domain": "a.test"}\n', 2),
    ],
)
def test_a_file_of_names_is_read_by_the_column_that_its_flag_names(saved, tmp_path, flag, text, count):
    (tmp_path / "names").write_text(text)
    assert len(run("search", "--input", saved, flag, tmp_path / "names").rows) == count


def test_a_language_filter_on_a_crawl_without_languages_says_so(tmp_path, served):
    write_index(tmp_path / "index", 5, crawl="CC-MAIN-2017-04")
    result = run("search", "*.test", "-c", "2017-04", "--lang", "deu", *flags(served(tmp_path / "index")))
    assert (result.code, "names no languages" in result.errors) == (3, True)


@pytest.mark.parametrize(("suffix", "magic"), [("zst", b"\x28\xb5"), ("bz2", b"BZh"), ("xz", b"\xfd7z")])
def test_a_file_is_compressed_as_its_name_says(saved, tmp_path, suffix, magic):
    out = tmp_path / f"out.csv.{suffix}"
    assert run("search", "--input", saved, "--out", out).code == 0
    assert out.read_bytes().startswith(magic)
    assert len(run("search", "--input", out).rows) == 3


def test_unmatched_lines_never_replace_a_pipe_or_the_captures(indexed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("urls").write_text("http://nowhere.test/\n")
    search = ["search", "--urls", "urls", "-c", CRAWL, *flags(indexed[1]), "--unmatched"]
    assert run(*search, "-").code == run(*search, "same", "--out", "./same").code == 2
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        assert run(*search, "pipe").code == 3
        assert json.loads(pipe.read())["outcome"] == "absent"
    assert Path("pipe").is_fifo()
