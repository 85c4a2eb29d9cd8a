"""Command lines as users of the Go tool `ccrawl` type them."""

import json

import pytest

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
