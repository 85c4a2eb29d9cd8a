"""--filter, --sort, --fields, --estimate and the output formats."""

import csv
import io
import json
import re

import pyarrow as pa
import pytest

import ccrawl_dask as cc
from ccrawl_dask.formats.writers import WRITERS
from ccrawl_dask.sample.indexes import index_line
from ccrawl_dask.sample.sites import CRAWLS
from ccrawl_dask.schema import CAPTURES
from tests.commands import flags, run
from tests.faults import Status, matching
from tests.indexes import places

CHOSEN = [CRAWLS[0], CRAWLS[-1]]


@pytest.fixture
def news(sample):
    """A search, and the captures that it finds. The older of its two crawls lacks some columns."""
    rows = [row for row in sample.captures if row["crawl"] in CHOSEN and "news.example" in row["url"]]
    return ["search", "*.news.example", "-c", ",".join(CHOSEN), *flags(sample.server)], rows


@pytest.mark.parametrize(
    ("filters", "wanted"),
    [
        (["status:^[34]"], lambda row: 300 <= row["status"] < 500),
        (
            ["mime:html", r"!url:^https://(www|m)\."],
            lambda row: "html" in row["mime"] and not re.match(r"https://(www|m)\.", row["url"]),
        ),
        (["!languages:vie"], lambda row: "vie" not in (row["languages"] or "")),
        (["redirect:^$"], lambda row: row["redirect"] is None),
        (["Mime_Detected:p.{1,2}f"], lambda row: row["mime-detected"] == "application/pdf"),
        (["=mime:text/plain"], lambda row: row["mime"] == "text/plain"),
        (["~timestamp:2017"], lambda row: row["crawl"] == CRAWLS[-1]),
    ],
)
def test_a_field_filter_gives_the_same_rows_by_every_route(sample, news, tmp_path, filters, wanted):
    search, rows = news
    expected = places(filter(wanted, rows))
    assert 0 < len(expected) < len(rows)
    given = [word for text in filters for word in ("--filter", text)]
    for via in ("zipnum", "cdx", "columnar"):
        assert places(run(*search, *given, "--via", via).rows) == expected, via
    (tmp_path / "saved.cdxj").write_bytes(b"".join(index_line(row) + b"\n" for row in rows))
    assert places(cc.search(input=tmp_path / "saved.cdxj", filter=filters)) == expected


def test_filter_and_sort_are_job_keys(sample, tmp_path):
    search = {"pattern": "*.news.example", "filter": ["status:404|503"], "sort": "oldest", "limit": 1}
    (tmp_path / "job.yaml").write_text(json.dumps({"sample": True, "search": search}))
    assert cc.run(tmp_path / "job.yaml", out=tmp_path / "out", dry_run=True).locations == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--filter html", "field:regex"),
        ("--filter size:1", "not one of the fields"),
        ("--filter url:(?!a)", "RE2"),
        ("--fields url,size", "not one of the fields"),
        ("--fields status -o url", "must include url"),
        ("--fields url --locations", "only one"),
    ],
)
def test_a_wrong_filter_or_field_is_refused_before_any_request(sample, news, arguments, message):
    result = run(*news[0], *arguments.split())
    assert (result.code, message in result.errors, sample.server.log) == (2, True, [])


@pytest.mark.parametrize("order", ["newest", "oldest"])
def test_sort_orders_everything_before_the_limit_applies(news, order):
    search, rows = news
    expected = sorted((row["timestamp"] for row in rows), reverse=order == "newest")
    whole = run(*search, "--sort", order, "--max-buffer", 20)
    assert [row["timestamp"] for row in whole.rows] == expected
    assert "scratch files" in whole.errors
    assert run(*search, "--sort", order, "-n", 3, "--via", "columnar").rows == whole.rows[:3]


def test_fields_choose_and_order_the_columns(news):
    search, rows = news
    for via in ("zipnum", "columnar"):
        text = run(*search, "--via", via, "--fields", "status,url", "--fields", "charset", "-o", "tsv").text
        header, *lines = text.splitlines()
        assert header == "status\turl\tencoding"
        assert sorted(lines) == sorted(
            f"{row['status']}\t{row['url']}\t{row['encoding'] or ''}" for row in rows
        )
    assert run(*search, "--fields", "timestamp,digest", "-o", "table").text.split()[:2] == [
        "TIMESTAMP",
        "DIGEST",
    ]


def test_json_and_tsv_are_chosen_by_suffix_and_read_back(news, tmp_path):
    search, rows = news
    direct = run(*search, "-n", 0).rows
    assert len(direct) == len(rows)
    for name in ("a.json", "a.tsv"):
        assert run(*search, "--out", tmp_path / name).code == 0
        assert run("search", "--input", tmp_path / name).rows == direct
    assert json.loads((tmp_path / "a.json").read_text()) == direct
    assert (tmp_path / "a.tsv").read_text().startswith("crawl\turlkey\t")
    assert json.loads(run(*search, "--status", 418, "-o", "json").text) == []


def test_an_incomplete_json_file_is_not_valid_json(sample, news, tmp_path):
    sample.server.fault = matching(CRAWLS[-1], Status(504))
    assert run(*news[0], "--retries", 0, "--out", tmp_path / "a.json").code == 75
    with pytest.raises(json.JSONDecodeError):
        json.loads((tmp_path / "a.json.partial").read_text())
    assert run("search", "--input", tmp_path / "a.json.partial").code == 2


def test_awkward_text_stays_one_cell_of_a_tsv():
    texts = ["a\tb", 'a"b\nc', "=1+1"]
    writer = WRITERS["tsv"](stream := io.BytesIO(), CAPTURES)
    writer.write(pa.Table.from_pylist([{"url": text} for text in texts], CAPTURES))
    rows = csv.DictReader(io.StringIO(stream.getvalue().decode()), delimiter="\t")
    assert [row["url"] for row in rows] == [*texts[:2], "'=1+1"]


@pytest.mark.parametrize("source", ["*.news.example", "*.news.example --via cdx", "--urls urls.txt"])
def test_an_estimate_reads_no_captures_and_counts_the_requests(sample, tmp_path, private_cache, source):
    def reads():
        return [one for one in sample.server.log if one.path.endswith(".gz") or "page" in one.params]

    source = [sample.root / word if word == "urls.txt" else word for word in source.split()]
    search = ["search", *source, "-c", ",".join(CHOSEN), "--out", tmp_path / "a", *flags(sample.server)]
    estimate = run(*search, "--estimate")
    assert (estimate.code, [row["crawl"] for row in estimate.rows]) == (0, CHOSEN)
    assert (reads(), list(tmp_path.iterdir()), list(private_cache.glob("*/*/*"))) == ([], [], [])
    assert run(*search).code == 0
    assert sum(row["requests"] for row in estimate.rows) == len(reads())
    if "cdx" not in source:
        assert sum(row["bytes"] for row in estimate.rows) == sum(one.sent for one in reads())
