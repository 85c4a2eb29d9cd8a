import http.client
import json
from contextlib import closing
from urllib.parse import urlencode, urlsplit

import pytest

from ccrawl_dask.sample.indexes import index_line, write_zipnum
from ccrawl_dask.sample.sites import CRAWLS
from tests.faults import CutPage


def get(server, path, params=None):
    with closing(http.client.HTTPConnection(urlsplit(server.index_url).netloc, timeout=60)) as connection:
        connection.request("GET", f"{path}?{urlencode(params or {}, doseq=True)}")
        reply = connection.getresponse()
        return reply.status, reply.headers, reply.read().decode()


def ask(sample, url, **params):
    return get(sample.server, f"/{CRAWLS[0]}-index", {"url": url, "output": "json", **params})


def all_rows(sample, url, **params):
    rows = []
    for page in range(json.loads(ask(sample, url, showNumPages="true", **params)[2])["pages"]):
        status, _, text = ask(sample, url, page=page, **params)
        rows += [json.loads(line) for line in text.splitlines() if status == 200]
    return rows


def expected(sample, keep):
    return [
        {name: str(value) for name, value in capture.items() if value is not None and name != "crawl"}
        for capture in sample.captures
        if capture["crawl"] == CRAWLS[0] and keep(capture)
    ]


def host(capture):
    return urlsplit(capture["url"]).hostname


def in_news(capture):
    return f".{host(capture)}".endswith(".news.example")


@pytest.mark.parametrize(
    ("url", "params", "keep"),
    [
        ("news.example", {}, lambda c: c["urlkey"] == "example,news)/"),
        ("news.example/thoi-su/*", {}, lambda c: c["urlkey"].startswith("example,news)/thoi-su/")),
        ("news.example", {"matchType": "host"}, lambda c: host(c) in ("news.example", "www.news.example")),
        ("*.news.example", {}, in_news),
        ("*.example", {}, lambda c: host(c).endswith(".example")),
        ("*.news.example", {"filter": "status:0"}, lambda c: in_news(c) and "0" in str(c["status"])),
        ("*.news.example", {"filter": "=languages:eng"}, lambda c: c["languages"] == "eng" and in_news(c)),
        ("*.news.example", {"filter": "~languages:eng"}, lambda c: c["languages"] == "eng" and in_news(c)),
        ("*.news.example", {"filter": "!=redirect:"}, lambda c: in_news(c) and c["redirect"]),
        ("*.news.example", {"filter": "cong-thuc"}, lambda c: "cong-thuc" in c["url"]),
        (
            "*.news.example",
            {"from": "20260712", "to": "20260715"},
            lambda c: in_news(c) and "20260712" <= c["timestamp"][:8] <= "20260715",
        ),
        # The traps: a path after a domain wildcard is ignored, and a prefix misses its own folder.
        ("*.news.example/thoi-su/*", {}, in_news),
        ("example.com/blog/*", {}, lambda c: host(c) == "example.com" and c["url"].partition("/blog/")[2]),
    ],
)
def test_the_pages_together_hold_the_matching_captures(sample, url, params, keep):
    sample.server.page_size = 2
    assert all_rows(sample, url, **params) == expected(sample, keep) != []


def test_an_empty_page_is_404_though_a_later_one_has_rows(sample):
    status, _, text = ask(sample, "*.news.example", filter="=languages:zho")
    assert (status, json.loads(text)) == (404, {"message": "No Captures found for: news.example"})
    assert len(all_rows(sample, "*.news.example", filter="=languages:zho")) == 1


def test_questions_that_silently_mean_something_else(sample):
    assert ask(sample, "news.example/*", to="2026-12-31")[0] == 404
    assert ask(sample, "news.example/*", matchType="prefix")[0] == 404
    assert ask(sample, "news.example", filter="=status:410")[0] == 200
    assert ask(sample, "news.example", filter="=status:410", allowFuzzy="false")[0] == 404
    assert json.loads(ask(sample, "nowhere.example/x", showNumPages="true")[2])["pages"] == 0


def test_a_cut_page_looks_whole_on_the_wire(sample):
    whole = ask(sample, "*.news.example")[2]
    for at_line_end in (False, True):
        sample.server.fault = CutPage(at_line_end)
        status, headers, text = ask(sample, "*.news.example")
        assert (status, headers["Content-Length"], text.endswith("\n")) == (200, None, at_line_end)
        assert whole.startswith(text) and 0 < len(text) < len(whole)
        assert json.loads(ask(sample, "*.news.example", showNumPages="true")[2])["pages"] > 1


def recorded(real_data, name):
    return [json.loads(line) for line in (real_data / f"cdx/recorded/{name}.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("name", ["query-2025-33", "show-num-pages", "no-captures-404-then-400"])
def test_the_real_rows_give_the_recorded_replies_byte_for_byte(real_data, served, tmp_path, name):
    rows = recorded(real_data, "query-2025-33")[0]["response_text"].splitlines()
    write_zipnum(tmp_path, "CC-MAIN-2025-33", [index_line(json.loads(row)) for row in rows])
    server = served(tmp_path)
    for exchange in recorded(real_data, name):
        status, headers, text = get(server, urlsplit(exchange["url"]).path, exchange["request_params"])
        assert (status, text) == (exchange["response_status_code"], exchange["response_text"])
        for header in ("Content-Type", "Transfer-Encoding"):
            assert headers[header] == exchange["response_headers"][header]


def test_the_list_of_crawls_is_newest_first_and_points_at_this_server(sample):
    crawls = json.loads(get(sample.server, "/collinfo.json")[2])
    assert [crawl["id"] for crawl in crawls] == sorted(CRAWLS, reverse=True)
    for crawl in crawls:
        assert list(crawl) == ["id", "name", "timegate", "cdx-api", "from", "to"]
        assert crawl["cdx-api"] == f"{sample.server.index_url}{crawl['id']}-index"
        times = [capture["timestamp"] for capture in sample.captures if capture["crawl"] == crawl["id"]]
        assert ["".join(filter(str.isdigit, crawl[end])) for end in ("from", "to")] == [
            min(times),
            max(times),
        ]
