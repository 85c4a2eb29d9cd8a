import gzip
import json
import os
import re
import time
from urllib.parse import urlsplit

import pytest

from ccrawl_dask.errors import IncompleteError, UsageError
from ccrawl_dask.index.cache import EXPIRY_SECONDS, cache_root
from ccrawl_dask.index.search import search
from ccrawl_dask.sample.indexes import index_line, write_zipnum
from tests.faults import CutPage, FlippedByte, Status, first, matching
from tests.indexes import CRAWL, archive_of, cached_files, places, shard_bytes, write_index


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    root = tmp_path_factory.mktemp("index")
    rows = write_index(root)
    (root / "saved.cdxj").write_bytes(b"".join(index_line(row) + b"\n" for row in rows))
    return root, rows


@pytest.fixture
def server(index, served):
    return served(index[0])


def find(server, pattern="*.test", retries=0, **options):
    return search(pattern, crawls=CRAWL, archive=archive_of(server, retries), **options)


def in_tld(rows):
    return [row for row in rows if ".test" in row["url"]]


def url_is(expression):
    return lambda row: re.fullmatch(f"https?://{expression}", row["url"], re.IGNORECASE)


QUESTIONS = [
    ("https://www.a.test/hot/", {}, url_is(r"(www\.)?a\.test/hot")),
    ("a.test/blog/*", {}, url_is(r"(www\.)?a\.test/blog/.+")),
    ("a.test/blog", {"match": "prefix"}, url_is(r"(www\.)?a\.test/blog.*")),
    ("a.test", {"match": "host"}, url_is(r"(www\.)?a\.test/.*")),
    ("*.a.test", {}, url_is(r"(\w+\.)?a\.test/.*")),
    ("*.www.a.test", {}, url_is(r"www\.a\.test/.*")),
    ("*.b.test", {"status": "200,3xx"}, lambda row: "//b." in row["url"] and row["status"] in (200, 301)),
    (
        "*.test",
        {"lang": "vie", "status": 200},
        lambda row: "vie" in (row["languages"] or "") and row["status"] == 200,
    ),
    ("*.test", {"lang": ["vie", "fra"], "main_lang": True}, lambda row: row["languages"] == "vie"),
    ("*.test", {"mime": "Text/HTML"}, lambda row: "text/html" in (row["mime"], row["mime-detected"])),
    (
        "*.test",
        {"from_": "2024-02-12", "to": "2024-02-13"},
        lambda row: row["timestamp"][6:8] in ("12", "13"),
    ),
    (
        "*.test",
        {"url_contains": "?x=", "url_not_contains": "s:"},
        lambda row: re.match(r"http:.*\?x=", row["url"]),
    ),
    ("*.test", {"host": "a.test"}, lambda row: urlsplit(row["url"]).hostname == "a.test"),
    (
        "*.test",
        {"domain": "a.test", "subset": "warc"},
        lambda row: re.search(r"[/.]a\.test.*/warc/", row["url"] + row["filename"]),
    ),
]


@pytest.mark.parametrize(("pattern", "options", "wanted"), QUESTIONS)
def test_every_route_gives_the_rows_that_brute_force_does(
    index, server, private_cache, pattern, options, wanted
):
    server.page_size = 16
    expected = places(filter(wanted, in_tld(index[1])))
    assert expected
    zipnum = find(server, pattern, **options).compute()
    assert places(zipnum.to_dict("records")) == expected
    assert find(server, pattern, via="cdx", **options).compute().to_dict("list") == zipnum.to_dict("list")
    assert places(search(pattern, input=index[0] / "saved.cdxj", **options)) == expected
    assert max(shard_bytes(server).values()) == 1
    asked = [(request.path, request.query, request.range) for request in server.log]
    assert len(asked) == len(set(asked))
    assert not any("collinfo" in request.path for request in server.log)
    assert cached_files(private_cache) == []


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"pattern": text}
            for text in ("*.a.test/blog/*", "a.test/*/x", "a.*.test", "*", "a.test/?b=1&a*", "")
        ),
        {"pattern": "a.test/blog", "match": "host"},
        {"pattern": "*.a.test", "match": "exact"},
        {"from_": "2024-03", "to": "2024-02"},
        {"url_contains": "\udcff"},
        *(
            {"lang": "german"},
            {"lang": []},
            {"status": "ok"},
            {"mime": "html"},
            {"sample": 2},
            {"host": "*.a.test"},
        ),
        *(
            {"not_after": True},
            {"at": "2024", "latest_only": True},
            {"at": "soon"},
            {"urls": []},
            {"langs": "vie"},
        ),
    ],
    ids=str,
)
def test_what_cannot_be_honoured_is_refused_before_any_request(server, options):
    with pytest.raises(UsageError):
        find(server, **options)
    assert server.log == []


def test_a_sample_is_repeatable_and_takes_whole_pages(index, server):
    taken = find(server, sample=0.5).compute()
    keys = set(taken["urlkey"])
    assert 0.3 < len(keys) / len({row["urlkey"] for row in in_tld(index[1])}) < 0.7
    assert places(find(server, sample=0.5, via="cdx")) == places(
        row for row in index[1] if row["urlkey"] in keys
    )


@pytest.mark.parametrize("via", ["zipnum", "cdx"])
def test_a_limit_stops_early(server, private_cache, via):
    assert len(find(server, via=via, limit=3)) == 3
    assert len(server.log) <= 3
    assert cached_files(private_cache) == []


@pytest.mark.slow
def test_a_cluster_asks_the_server_one_page_at_a_time_and_once_across_reductions(index, server, client):
    server.latency = 0.01
    reduced = find(server, via="cdx", latest_only=True, dedup=True).compute()
    assert 0 < len(reduced) == reduced["digest"].nunique()
    assert server.peak == 1
    assert len(server.log) == len({request.query for request in server.log}) > 10


@pytest.mark.parametrize(
    ("via", "fault"),
    [
        ("zipnum", matching("cdx-00002", FlippedByte())),
        ("cdx", matching("page=2", CutPage())),
        ("cdx", matching("page=2", CutPage(at_line_end=True))),
        ("cdx", matching("page=2", Status(200, body=b""))),
        ("cdx", matching("page=2", Status(200, body=b'{"message": "busy"}\n'))),
    ],
)
def test_what_arrives_damaged_is_asked_for_again(index, server, via, fault):
    server.fault = first(1, fault)
    assert places(find(server, via=via, retries=1)) == places(in_tld(index[1]))


@pytest.mark.parametrize("via", ["zipnum", "cdx"])
@pytest.mark.parametrize("fault", [Status(504), Status(404)])
def test_python_never_gives_a_partial_answer_and_recovers(index, server, private_cache, via, fault):
    server.fault = matching("cdx-00002|page=2", fault)
    with pytest.raises(IncompleteError, match=CRAWL):
        find(server, via=via).compute()
    server.reset()
    assert places(find(server, via=via)) == places(in_tld(index[1]))
    assert not [
        request for request in server.log if re.search("cdx-00001|page=1$", request.path + request.query)
    ]


def test_a_page_cut_at_a_line_end_is_told_by_its_length(tmp_path, served):
    lines = [
        b'test,a)/%05d 20240210000000 {"url": "http://a.test/", "offset": "%d"}' % (n, n)
        for n in range(19_000)
    ]
    write_zipnum(tmp_path, CRAWL, lines)
    server = served(tmp_path)
    server.page_size = 3
    server.fault = first(1, matching("page=1", CutPage(at_line_end=True)))
    assert find(server, via="cdx")["offset"].compute().tolist() == list(range(19_000))


def test_a_server_that_says_no_captures_with_an_empty_page(server):
    server.fault = matching("output=json", Status(200, body=b""))
    assert len(find(server, "b.test/*", via="cdx", status=418)) == 0


@pytest.mark.parametrize(("age", "kept"), [(EXPIRY_SECONDS - 3600, True), (EXPIRY_SECONDS + 1, False)])
def test_only_an_old_cache_expires(server, age, kept):
    server.fault = matching("cdx-00002", Status(504))
    with pytest.raises(IncompleteError):
        # On threads, another part may outlive the error, and its write makes the folder new again.
        find(server).compute(scheduler="sync")
    (folder,) = cache_root().iterdir()
    os.utime(folder, (0, time.time() - age))
    find(server, "x.example")
    assert folder.exists() == kept


@pytest.mark.parametrize("via", ["zipnum", "cdx"])
def test_real_lines_replay(real_data, tmp_path, served, via):
    lines = gzip.decompress(
        (real_data / "cdx/CC-MAIN-2024-30-cdx-00187-filtered.cdxj.gz").read_bytes()
    ).splitlines()
    write_zipnum(tmp_path, CRAWL, sorted(lines), block_lines=50, shard_blocks=9)
    rows = [json.loads(line.split(b" ", 2)[2]) for line in sorted(lines) if line.startswith(b"fr,")]
    found = find(served(tmp_path), "*.fr", via=via).compute().fillna({"encoding": ""})
    assert len(rows) > 1000
    assert found[["url", "offset", "encoding"]].values.tolist() == [
        [row["url"], int(row["offset"]), row.get("charset", "")] for row in rows
    ]


def test_recorded_replies_replay(real_data, server):
    def recorded(name):
        replies = map(json.loads, (real_data / "cdx/recorded" / f"{name}.jsonl").read_text().splitlines())
        return [
            Status(reply["response_status_code"], body=reply["response_text"].encode()) for reply in replies
        ]

    def answered(page):
        (count,) = recorded("show-num-pages")
        server.fault = lambda request: count if "showNumPages" in request.params else page
        return find(server, "commoncrawl.org/*", via="cdx").compute()

    assert answered(*recorded("query-2025-33"))["status"].value_counts().to_dict() == {301: 7, 200: 4}
    no_captures, past_the_end = recorded("no-captures-404-then-400")
    assert len(answered(no_captures)) == 0
    for page in (past_the_end, *(reply for reply in recorded("closest-with-504") if reply.code == 504)):
        with pytest.raises(IncompleteError, match="page 0"):
            answered(page)
