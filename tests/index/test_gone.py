"""`drop_gone` and `missing_by`, on every route, against answers worked out one page at a time."""

import json
import random
from collections import defaultdict
from urllib.parse import urljoin

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ccrawl_dask as cc
from ccrawl_dask.sample.build import build_archive
from ccrawl_dask.sample.records import Page, parse_timestamp
from ccrawl_dask.sample.sites import REMOVED_URL
from ccrawl_dask.urlkey import urlkey
from tests.commands import flags, run
from tests.indexes import archive_of, places

# The first one's index names no redirect targets.
MONTHS = {"CC-MAIN-2019-04": "201901", "CC-MAIN-2023-06": "202302", "CC-MAIN-2024-10": "202402"}
OLD, MIDDLE, NEW = MONTHS
# The captures of a page, as (crawl, day, start of the URL, status, target), and whether it has gone in the end.
STORIES = {
    "removed": ([(OLD, 1, "https://", 200, None), (NEW, 1, "https://", 410, None)], True),
    "removed-soon": ([(NEW, 1, "https://", 200, None), (NEW, 2, "https://", 404, None)], True),
    "moved": ([(NEW, 1, "https://", 200, None), (NEW, 2, "https://", 308, "/elsewhere")], True),
    "back": ([(OLD, 1, "https://", 404, None), (NEW, 1, "https://", 200, None)], False),
    "unchanged": ([(OLD, 1, "https://", 200, None), (NEW, 1, "https://", 304, None)], False),
    "down": ([(OLD, 1, "https://", 200, None), (NEW, 1, "https://", 503, None)], False),
    "old-https": (
        [(OLD, 1, "https://", 200, None), (OLD, 2, "http://", 301, "https://a.test/old-https")],
        False,
    ),
    "www": ([(OLD, 1, "https://", 200, None), (NEW, 1, "https://www.", 301, "//a.test/www/")], False),
}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    root, pick, crawls = tmp_path_factory.mktemp("history"), random.Random(0), defaultdict(list)
    stories = {path: captures for path, (captures, _) in STORIES.items()}
    for number in range(40):
        stories[f"p{number}"] = [
            (
                pick.choice(list(MONTHS)),
                day,
                pick.choice(["https://", "https://", "http://", "https://www."]),
                status := pick.choice([200, 200, 200, 200, 301, 302, 304, 404, 410, 503]),
                pick.choice([f"https://a.test/p{number}", "/"]) if status in (301, 302) else None,
            )
            for day in pick.sample(range(1, 28), 5)
        ]
    for path, captures in stories.items():
        for crawl, day, start, status, target in captures:
            body, language = f"{path} {pick.randrange(2)}".encode(), pick.choice(["eng", "deu"])
            page = Page(
                f"{start}a.test/{path}",
                body,
                f"{MONTHS[crawl]}{day:02}{pick.randrange(24):02}0000",
                status,
                languages=language if status == 200 else None,
                redirect=target,
            )
            crawls[crawl].append(page)
    rows = build_archive(root, crawls, block_lines=40, row_group_rows=30, wet=False)
    (root / "saved.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return root, rows


def is_redirect(row):
    return row["status"] in (301, 302, 308)


def is_gone(row):
    return is_redirect(row) or row["status"] in (404, 410)


def expected(rows, passes, per="url", at="99990101000000", not_after=False):
    def choose(captures):
        def distance(row):
            return abs(parse_timestamp(row["timestamp"]) - parse_timestamp(at)), -int(row["timestamp"])

        return min(
            (row for row in captures if not not_after or row["timestamp"] <= at), key=distance, default=None
        )

    def is_harmless(row, captures):
        target = row["redirect"] and urljoin(row["url"], row["redirect"])
        to_itself = target and (urlkey(target) if per == "urlkey" else target) == row[per]
        beside_live = any(
            other["status"] in (200, 304) and other["crawl"] == row["crawl"] and other["url"] != row["url"]
            for other in captures
        )
        return is_redirect(row) and (to_itself or beside_live)

    pages, kept = defaultdict(list), []
    for row in rows:
        pages[row[per]].append(row)
    for captures in pages.values():
        then = choose([row for row in captures if not is_harmless(row, captures)])
        if then and not is_gone(then):
            kept.append(choose([row for row in captures if passes(row) and not is_gone(row)]))
    return list(filter(None, kept))


def search(history, served, route, **options):
    root, rows = history
    sources = {
        "input": {"input": root / "saved.jsonl"},
        "urls": {"urls": sorted({row["url"] for row in rows}), "crawls": list(MONTHS)},
    }
    source = sources.get(route, {"pattern": "a.test/*", "via": route, "crawls": list(MONTHS)})
    return cc.search(archive=archive_of(served(root)), **source, **options)


AT = "20240214000000"
QUESTIONS = [
    (
        {"at": AT, "not_after": True, "status": 200},
        {"at": AT, "not_after": True},
        lambda row: row["status"] == 200,
    ),
    (
        {"at": AT, "lang": "deu", "per": "urlkey", "subset": "warc"},
        {"at": AT, "per": "urlkey"},
        lambda row: row["languages"] == "deu",
    ),
    (
        {"latest_only": True, "to": "2023-02-14", "per": "urlkey", "filter": ["status:^[23]", "!url:p1"]},
        {"at": "20230214235959", "not_after": True, "per": "urlkey"},
        lambda row: row["status"] < 400 and row["timestamp"] < "20230215" and "p1" not in row["url"],
    ),
]


@pytest.mark.parametrize("route", ["zipnum", "cdx", "columnar", "input", "urls"])
@pytest.mark.parametrize(("options", "rule", "passes"), QUESTIONS)
def test_every_route_leaves_out_the_pages_that_had_gone(history, served, route, options, rule, passes):
    wanted = expected(history[1], passes, **rule)
    assert len(wanted) > 5
    assert places(search(history, served, route, drop_gone=True, **options)) == places(wanted)


def test_what_counts_as_gone(history, served):
    def paths(**options):
        found = search(history, served, "input", latest_only=True, status=200, per="urlkey", **options)
        return {url.rpartition("/")[2] for url in found["url"].compute()} & STORIES.keys()

    assert paths() == STORIES.keys()
    assert paths(drop_gone=True) == {path for path, (_, gone) in STORIES.items() if not gone}


@pytest.mark.parametrize("on_cluster", [False, True])
def test_the_functions_agree_whatever_the_partitions_and_the_budget(history, on_cluster, request):
    if on_cluster:
        request.getfixturevalue("client")
    rows = history[1]
    shuffled = pd.DataFrame(rows).sample(frac=1, random_state=0, ignore_index=True)
    found = cc.latest(dd.from_pandas(shuffled, npartitions=3), per="urlkey", drop_gone=True, max_buffer=10)
    assert places(found) == places(expected(rows, bool, "urlkey"))


def test_captures_without_crawls_are_grouped_by_month():
    captures = pd.DataFrame(
        [
            ("http://a.test/moved", "20150101000000", "200"),
            ("https://a.test/moved", "20200101000000", "301"),
            ("https://a.test/stays", "20200101000000", "200"),
            ("http://a.test/stays", "20200102000000", "301"),
            ("https://a.test/unknown", "20200101000000", None),
        ],
        columns=["url", "timestamp", "status"],
    ).assign(urlkey=None)
    found = cc.nearest(captures, "2021", per="urlkey", drop_gone=True)
    assert found["url"].compute().tolist() == ["https://a.test/stays", "https://a.test/unknown"]
    with pytest.raises(cc.UsageError, match="drop_gone needs the column status"):
        cc.latest(captures.drop(columns="status"), drop_gone=True)


def test_a_listed_url_with_only_a_404_is_still_absent(sample, tmp_path):
    listed = b"https://example.com/blog/draft\nhttps://example.com/blog/ranges\n"
    query = ["search", "--urls", "-", "--status", 200, "--latest-only", "--drop-gone", *flags(sample.server)]
    assert "1 found, 1 absent" in run(*query, stdin=listed).errors


@pytest.mark.parametrize("command", ["search *.news.example", "columnar locations --domain news.example"])
def test_the_sample_has_a_page_that_had_gone(sample, command, client):
    query = [*command.split(), "--at", "2024-06-01", "--not-after", "--status", 200, "--per", "urlkey"]
    before, after = (
        {row["url"] for row in run(*query, *more, *flags(sample.server)).rows}
        for more in ([], ["--drop-gone"])
    )
    assert before == after | {REMOVED_URL} != after


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--drop-gone", "needs at or latest_only"), ("--missing-by=digest", "needs missing_from")],
)
def test_a_flag_that_would_do_nothing_is_refused(sample, flag, message):
    result = run("search", "a.test", flag, *flags(sample.server))
    assert (result.code, message in result.errors) == (2, True)


@pytest.mark.parametrize("route", ["zipnum", "cdx", "columnar", "input", "urls"])
def test_by_digest_only_the_pages_whose_newest_payload_is_new_are_missing(history, served, route, tmp_path):
    live = [row for row in history[1] if row["status"] == 200]
    held = {row["digest"] for row in live if row["crawl"] == MIDDLE}
    pq.write_table(
        pa.table({"url": ["x"] * len(held), "content_digest": sorted(held)}), tmp_path / "d.parquet"
    )
    newest = {row["url"]: row for row in sorted(live, key=lambda row: row["timestamp"])}
    options = {"missing_from": tmp_path / "d.parquet", "missing_by": "digest"}
    found = search(history, served, route, status=200, latest_only=True, **options)
    assert places(found) == places(row for row in newest.values() if row["digest"] not in held)
