"""Command lines as users of the Go tool `ccrawl` type them."""

import json
import re
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ccrawl_dask as cc
from ccrawl_dask.job.connection import Connection, ConnectionOptions
from tests import commands
from tests.archives import numbered, rows, save, shuffled


@pytest.fixture
def export(tmp_path, served, client):
    locations, server = numbered(tmp_path / "archive", 3, 10), served(tmp_path / "archive")
    path = save(tmp_path / "l.jsonl", shuffled(locations[::2]))

    def export(*flags, source=("--locations", path)):
        server.reset()
        return commands.run(
            "markdown", "export", *source, "--out", tmp_path / "out", *commands.flags(server), *flags
        )

    export.server, export.locations = server, shuffled(locations[::2])
    return export


@pytest.mark.parametrize(("given", "rate"), [("200ms", 5), ("1m40s", 0.01), ("0s", 0), ("7", 7), ("3/s", 3)])
def test_a_rate_may_be_a_delay(given, rate):
    assert ConnectionOptions(rate=given).archive().rate == rate


def test_source_s3_is_common_crawls_bucket_unless_a_data_url_is_given():
    assert ConnectionOptions(source="s3").archive().data_url == "s3://commoncrawl/"
    assert ConnectionOptions(source="s3", data_url="s3://mine").archive().data_url == "s3://mine/"


def test_rate_0_warns_only_for_common_crawls_own_host(caplog):
    Connection(ConnectionOptions(rate=0, data_url="http://127.0.0.1:1/").archive())
    assert not caplog.messages
    Connection(ConnectionOptions(rate=0).archive())
    assert "removes every limit" in caplog.text


def test_quiet_and_other_flags_may_come_before_the_command(sample):
    result = commands.run(
        "-q", "--rate", "1ms", "search", "example.com/blog/*", *commands.flags(sample.server)
    )
    assert result.code == 0 and result.rows and not result.errors


@pytest.mark.parametrize(
    ("flags", "named"),
    [(["--parallel", "3"], "--workers"), (["--global-rate=1s"], "--rate"), (["--extractor", "h2m"], "main")],
)
def test_a_flag_that_we_lack_names_the_equivalent(export, flags, named):
    result = export(*flags)
    assert result.code == 2 and "ccrawl" in result.errors and named in result.errors


@pytest.mark.parametrize(
    ("flag", "is_wanted"),
    [
        ("--not-lang", lambda row: "eng" not in (row["languages"] or "")),
        ("--not-mime", lambda row: row["mime-detected"] != "text/html"),
        ("--not-status", lambda row: row["status"] != 404),
        ("--not-tld", lambda row: not row["url"].split("/")[2].endswith(".com")),
        ("--path-prefix", lambda row: urlsplit(row["url"]).path.startswith("/blog/")),
    ],
)
def test_the_filter_that_we_advise_does_what_the_flag_did(sample, flag, is_wanted):
    command = ["columnar", "locations", "--fields", "url,languages,mime-detected,status"]
    command += commands.flags(sample.server)
    advised = re.search("--filter '(.*?)'", commands.run(*command, flag, "x").errors)[1]
    everything, filtered = commands.run(*command).rows, commands.run(*command, "--filter", advised).rows
    assert 0 < len(filtered) < len(everything)
    assert filtered == list(filter(is_wanted, everything))


def test_closest_and_output_dir_name_their_equivalents():
    assert "--at DATE" in commands.run("search", "example.com", "--closest", "2024").errors
    assert "--out-dir" in commands.run("fetch", "-", "--output", "dir").errors


@pytest.mark.parametrize("lang", ["cmn,pes", "zh,fa"])
def test_the_go_tools_language_codes_are_understood_in_its_datasets(tmp_path, client, lang):
    pages = [
        {"url": f"https://a.example/{code}", "markdown": code, "language": code, "language_confidence": 1.0}
        for code in ("cmn", "zho", "pes", "eng")
    ]
    pq.write_table(pa.Table.from_pylist(pages), tmp_path / "go.parquet")
    cc.curate(tmp_path / "go.parquet", tmp_path / "out", lang=lang, quality="off", dedup="off")
    assert [row["markdown"] for row in rows(tmp_path / "out")] == ["cmn", "zho", "pes"]


def test_limit_takes_the_first_locations_of_the_input(export, tmp_path):
    result = export("--limit", "4", "-q")
    assert (result.code, result.errors) == (0, "")
    assert {row["url"] for row in rows(tmp_path / "out")} == {row["url"] for row in export.locations[:4]}
    assert "limit was 4" in export("--limit", "5").errors


def test_limit_counts_whole_files(export, tmp_path):
    assert export("-n", "2", source=("--warc", export.server.root / "w")).code == 0
    assert len(rows(tmp_path / "out")) == 20


@pytest.mark.parametrize(("flags", "requests"), [(["--rate", "50"], 3), (["--bandwidth", "1kB"], 15)])
def test_gap_auto_follows_the_rate_and_the_bandwidth(export, flags, requests, tmp_path):
    forecast = export("--gap", "auto", "--dry-run", *flags)
    assert "gap auto: " in forecast.errors and forecast.rows[0]["requests"] == requests
    assert export("--gap", "auto", *flags).errors.count("gap auto: ") == 1
    assert (
        len(export.server.log)
        == json.loads((tmp_path / "out/report.json").read_text())["requests"]
        == requests
    )
