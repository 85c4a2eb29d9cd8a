import json
import re

import pytest

from ccrawl_dask.sample.build import build_archive
from ccrawl_dask.sample.records import Page
from ccrawl_dask.sample.sites import CRAWLS
from tests.commands import flags, run


def test_locations_and_count_agree_with_the_captures(sample, tmp_path):
    query = ["--crawl", CRAWLS[0], "--lang", "vie", "--status", 200, *flags(sample.server)]
    expected = sorted(
        (row["filename"], row["offset"])
        for row in sample.captures
        if row["crawl"] == CRAWLS[0] and row["status"] == 200 and "vie" in (row["languages"] or "")
    )
    listed = run("columnar", "locations", *query, "-o", "jsonl")
    assert sorted((row["filename"], int(row["offset"])) for row in listed.rows) == expected != []

    sample.server.reset()
    counted = run("columnar", "count", *query, "--report", tmp_path / "report.json")
    assert (counted.code, counted.text) == (0, f"{len(expected)}\n")
    assert json.loads((tmp_path / "report.json").read_text())["requests"] == len(sample.server.log)


def test_no_match_and_a_missing_column_have_their_exit_codes(sample):
    nothing = run("columnar", "count", "-c", CRAWLS[0], "--tld", "zz", "-o", "jsonl", *flags(sample.server))
    assert (nothing.code, nothing.rows) == (3, [{"count": 0}])
    for name in ("count", "locations"):
        refused = run("columnar", name, "-c", CRAWLS[-1], "--lang", "vie", *flags(sample.server))
        assert (refused.code, refused.text) == (2, "")
        assert "content_languages" in refused.errors


def test_the_arc_crawls_are_left_out_with_a_warning(tmp_path, served):
    times = {"CC-MAIN-2012": "20120301000000", CRAWLS[0]: "20260710000000"}
    build_archive(
        tmp_path, {crawl: [Page("http://a.test/", timestamp=time)] for crawl, time in times.items()}
    )
    query = ["columnar", "locations", "--tld", "test", *flags(served(tmp_path))]
    for crawls in (["-c", "all"], ["--from", "2008"]):
        result = run(*query, *crawls)
        assert (result.code, [row["crawl"] for row in result.rows]) == (0, [CRAWLS[0]])
        assert "left out CC-MAIN-2012" in result.errors
    only = run(*query, "-c", "2012")
    assert (only.code, "--via zipnum" in only.errors) == (2, True)


@pytest.mark.parametrize(
    ("filters", "subsets"),
    [
        ("--lang vie", {"warc"}),
        ("--status 200", {"warc", "robotstxt"}),
        ("--status 3xx,404", {"crawldiagnostics", "robotstxt"}),
        ("--status 200,404", {"warc", "crawldiagnostics", "robotstxt"}),
    ],
)
def test_a_subset_that_cannot_match_is_not_requested(sample, filters, subsets):
    query = ["columnar", "locations", "-c", CRAWLS[0], *filters.split(), *flags(sample.server)]
    rows = run(*query).rows
    assert set(re.findall(r"subset=(\w+)", " ".join(one.path for one in sample.server.log))) == subsets
    assert rows == run(*query, "--subset", "warc,crawldiagnostics,robotstxt").rows != []


@pytest.mark.parametrize("command", ["count", "locations --fields url", "locations --latest-only"])
def test_robots_txt_in_the_result_is_pointed_out(sample, command):
    query = ["columnar", *command.split(), "-c", CRAWLS[0], "--status", 200, *flags(sample.server)]
    robots = [row for row in sample.captures if "/robotstxt/" in row["filename"] and row["status"] == 200]
    count = sum(row["crawl"] == CRAWLS[0] for row in robots)
    assert f"robots.txt in the result: {count}." in run(*query).errors
    assert (
        "robots.txt" not in run(*query, "--subset", "warc").errors + run(*query, "--mime", "text/html").errors
    )


@pytest.mark.parametrize("command", ["count", "locations", "locations --dry-run"])
def test_a_crawl_that_was_left_out_is_not_listed_as_searched(sample, command, tmp_path):
    query = ["columnar", *command.split(), "-c", "all", "--lang", "vie", "--report", tmp_path / "report.json"]
    result = run(*query, *flags(sample.server))
    assert json.loads((tmp_path / "report.json").read_text())["crawls"] == list(CRAWLS[:-1])
    assert CRAWLS[-1] not in result.text and f"left out {CRAWLS[-1]}" in result.errors
