import json
import random

import dask.dataframe as dd
import pandas as pd
import pytest

from ccrawl_dask.index.routes import url_list
from ccrawl_dask.index.search import search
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
