import json
import random

import dask.dataframe as dd
import pandas as pd
import pytest

from ccrawl_dask.index.routes import url_list
from ccrawl_dask.index.search import search
from ccrawl_dask.sample.build import build_archive
from ccrawl_dask.sample.records import Page
from ccrawl_dask.urlkey import urlkey
from tests.commands import flags, run
from tests.faults import Status, matching
from tests.indexes import CRAWL, HOSTS, PATHS, archive_of, shard_bytes, write_index

INVALID = ["not a url", "http://", "=1+1"]


def some_urls(count):
    pick = random.Random(count).choice
    urls = [
        pick(["", "https://"]) + pick([*HOSTS, "0.aaa", "z.zzz"]) + pick([*PATHS, "/no"])
        for _ in range(count)
    ]
    return [*urls[:2], *INVALID, *urls, "HTTP://A.test/hot#top"]


def expected(rows, urls):
    keys = {url: urlkey(url) for url in urls if url not in INVALID}
    return sorted((row["offset"], url) for row in rows for url, key in keys.items() if key == row["urlkey"])


def pairs(rows):
    return sorted((row["offset"], row["input_url"]) for row in rows)


@pytest.mark.parametrize(
    ("count", "max_buffer", "clustered"), [(4, 1000, False), (150, 1, False), (60, 1, True)]
)
def test_every_line_is_accounted_for_and_no_block_is_read_twice(
    tmp_path, served, monkeypatch, request, count, max_buffer, clustered
):
    if clustered:
        request.getfixturevalue("client")
    monkeypatch.setattr(url_list, "_BATCH_ROWS", 7)
    rows = [row for row in write_index(tmp_path) if row["status"] == 200]
    server, urls = served(tmp_path), some_urls(count)
    (tmp_path / "urls.txt").write_text("\n".join(urls) + "\n")
    result = run(
        *(
            "search",
            "--urls",
            tmp_path / "urls.txt",
            "-c",
            CRAWL,
            "--status",
            200,
            "--locations",
            *flags(server),
        ),
        *(
            "--unmatched",
            tmp_path / "rest.csv",
            "--report",
            tmp_path / "report.json",
            "--max-buffer",
            max_buffer,
        ),
    )
    assert pairs(result.rows) == expected(rows, urls), result.errors
    assert max(shard_bytes(server).values()) == 1

    found = {url for _, url in expected(rows, urls)}
    rest = [
        [line, url.replace("=1+", "'=1+"), "invalid" if url in INVALID else "absent"]
        for line, url in enumerate(urls, 1)
        if url not in found
    ]
    assert sorted(pd.read_csv(tmp_path / "rest.csv").values.tolist()) == rest
    report = json.loads((tmp_path / "report.json").read_text())
    assert [report[name] for name in ("found", "absent", "invalid")] == [
        len(urls) - len(rest),
        len(rest) - 3,
        3,
    ]


@pytest.mark.parametrize(
    "shape",
    [list, lambda urls: pd.DataFrame({"n": 1, "URL": urls}), lambda urls: dd.from_pandas(pd.Series(urls), 3)],
)
def test_urls_come_as_a_list_or_a_frame_and_span_crawls(tmp_path, served, shape):
    rows = write_index(tmp_path, 60) + write_index(tmp_path, 60, crawl="CC-MAIN-2023-50", seed=1)
    urls = some_urls(20)
    found = search(urls=shape(urls), crawls=[CRAWL, "2023-50"], archive=archive_of(served(tmp_path)))
    assert pairs(found.compute().to_dict("records")) == expected(rows, urls)


@pytest.mark.parametrize("urls", [[], INVALID, [None, "0.aaa"]])
def test_a_list_that_matches_nothing_gives_an_empty_frame(tmp_path, served, urls):
    write_index(tmp_path, 20)
    found = search(urls=urls, crawls=CRAWL, archive=archive_of(served(tmp_path))).compute()
    assert (len(found), found.columns[-1]) == (0, "input_url")


def test_a_missing_block_calls_no_url_absent_and_a_rerun_reads_only_it(tmp_path, served):
    rows, server, urls = write_index(tmp_path), served(tmp_path), some_urls(100)
    command = ["search", "--urls", "-", "-c", CRAWL, "--retries", 0, *flags(server)]
    listed = "".join(f"{url}\n" for url in urls).encode()
    server.fault = matching("cdx-00002", Status(504))
    assert run(*command, "--unmatched", tmp_path / "rest.csv", stdin=listed).code == 75
    assert list(tmp_path.glob("rest*")) == []
    server.reset()
    assert pairs(run(*command, stdin=listed).rows) == expected(rows, urls)
    assert {request.path[-12:] for request in server.log} == {"cdx-00002.gz"}
    assert len(run(*command, "-n", 2, stdin=listed).rows) == 2


OLDER = "CC-MAIN-2023-50"


@pytest.mark.parametrize(("max_buffer", "as_frame"), [(1000, False), (1, False), (1000, True)])
def test_each_url_is_looked_up_only_in_the_crawl_of_its_row(tmp_path, served, max_buffer, as_frame):
    rows = {OLDER: write_index(tmp_path, 150, crawl=OLDER, seed=1), CRAWL: write_index(tmp_path, 150)}
    write_index(tmp_path, 20, crawl="CC-MAIN-2022-05", seed=2)
    spellings = {
        CRAWL: CRAWL,
        " 2024-10": CRAWL,
        OLDER.lower(): OLDER,
        "CC-MAIN-2031-01": None,
        "x": None,
        None: None,
    }
    server, pick = served(tmp_path), random.Random(0).choice
    listed = pd.DataFrame([(url, pick(list(spellings))) for url in some_urls(120)], columns=["url", "dump"])
    lines = [(url, spellings.get(dump)) for url, dump in listed.values]
    wanted = {line: expected(rows.get(line[1], []), [line[0]]) for line in lines}
    listed.to_parquet(tmp_path / "list")
    found = search(
        urls=listed if as_frame else tmp_path / "list",
        crawl_column="dump",
        unmatched=tmp_path / "rest.csv",
        max_buffer=max_buffer,
        archive=archive_of(server),
    ).compute()
    assert sorted(found[["crawl", "offset", "input_url"]].itertuples(index=False)) == sorted(
        (crawl, *pair) for (_, crawl), matches in wanted.items() for pair in matches
    )
    assert max(shard_bytes(server).values()) == 1 and not any("2022-05" in one.path for one in server.log)
    assert sorted(pd.read_csv(tmp_path / "rest.csv")[["line", "outcome"]].values.tolist()) == [
        [number, "invalid" if url in INVALID or crawl is None else "absent"]
        for number, (url, crawl) in enumerate(lines, 1)
        if not wanted[url, crawl]
    ]


def test_a_url_with_an_older_key_is_found_in_one_crawl_and_absent_from_another(tmp_path, served):
    url = "https://a.test/caf%E9"
    build_archive(tmp_path, {CRAWL: [Page(url)], OLDER: [Page("https://a.test/")]}, wet=False)
    listed = f"url,crawl\n{url},{CRAWL}\n{url},{OLDER}\n".encode()
    result = run("search", "--urls", "-", "--crawl-column", "crawl", *flags(served(tmp_path)), stdin=listed)
    assert len(result.rows) == 1 and "1 found, 1 absent, 0 invalid" in result.errors


def test_a_wrong_address_does_not_pass_for_unknown_crawls(tmp_path, served):
    write_index(tmp_path, 60)
    server, listed = served(tmp_path), f"url,dump\na.test/hot,{CRAWL}\na.test/hot,2031-01\n".encode()

    def look_up(*options):
        command = [
            "search",
            "--urls",
            "-",
            "--crawl-column",
            "dump",
            "--retries",
            0,
            *flags(server),
            *options,
        ]
        return run(*command, stdin=listed)

    assert (
        "is a listed crawl, but its index was not found"
        in look_up("--data-url", server.data_url + "x").errors
    )
    assert "give only one" in look_up("-c", CRAWL).errors
    server.fault = matching("collinfo", Status(504))
    assert "1 found, 0 absent, 1 invalid" in look_up().errors
    assert "check the id and the archive's address" in look_up("--data-url", server.data_url + "x").errors
