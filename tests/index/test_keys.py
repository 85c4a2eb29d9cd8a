"""URLs whose keys are not what they seem: older spellings, and hosts that are named www123."""

import json

import pyarrow as pa
import pytest

from ccrawl_dask.index.query import www_names
from ccrawl_dask.sample.build import build_archive
from ccrawl_dask.sample.indexes import index_line
from ccrawl_dask.sample.records import Page
from ccrawl_dask.urlkey import older_key, urlkey
from tests.commands import flags, run

OLD, NEW = "CC-MAIN-2024-10", "CC-MAIN-2026-30"
PAGES = {
    "tag": "http://old.example/n?tag=%E4%EE",
    "other tag": "http://old.example/n?tag=%E4%EF",
    "utf-8": "http://old.example/n?tag=%C3%A9",
    "reordered": "http://old.example/s?q=%E4&q=%C3%A9",
    "gbk": "http://old.example/w/%CD%F8%D5%BE",  # its last two bytes happen to be valid UTF-8
    "gbk 2": "http://old.example/w/%CD%F8%D5%D5",
    "123": "http://www123.example/",
    "www.123": "http://www.www123.example/z",
    "sub.123": "http://blog.www123.example/",
    "456": "http://www456.example/",
    "456 z": "http://www456.example/z",
    "uk 1": "http://www1.co.uk/",
    "uk 2": "http://www2.co.uk/",
    "gov": "http://www.gov.uk/",
    "mirror": "http://www2.a.test/",
    "a": "http://a.test/",
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    root = tmp_path_factory.mktemp("keys")
    pages = [Page(url, timestamp=f"202402101200{n:02d}") for n, url in enumerate(PAGES.values())]
    captures = build_archive(root, {OLD: pages, NEW: pages}, block_lines=2, row_group_rows=2, wet=False)
    (root / "saved.cdxj").write_bytes(b"".join(index_line(row) + b"\n" for row in captures))
    return root


def urls(*names):
    return sorted(PAGES[name] for name in names * 2)


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        (PAGES["tag"], urls("tag")),
        (PAGES["reordered"], urls("reordered")),
        (PAGES["utf-8"], urls("utf-8")),
        ("old.example/n?tag=%E4*", urls("tag", "other tag")),
        ("old.example/w/%CD%F8%D5*", urls("gbk", "gbk 2")),
        ("www123.example", urls("123")),
        ("www123.example/*", urls("123", "www.123")),
        ("WWW456.example --match host", urls("456", "456 z")),
        ("*.www123.example", urls("123", "www.123", "sub.123")),
        ("*.example --url-contains www", urls("123", "www.123", "sub.123", "456", "456 z")),
        ("www1.co.uk/*", urls("uk 1")),
        ("gov.uk/*", urls("gov")),
        ("www2.a.test/*", urls("mirror", "a")),
    ],
)
def test_every_route_finds_the_named_pages_and_no_others(index, served, question, expected):
    search = ["search", *question.split(), "-o", "url", *flags(served(index))]
    sources = [["--via", via, "-c", f"{OLD},{NEW}"] for via in ("zipnum", "cdx", "columnar")]
    for source in (*sources, ["--input", index / "saved.cdxj"]):
        assert sorted(run(*search, *source).text.split()) == expected, source


def test_a_domain_filter_finds_a_host_named_www123(index):
    found = run(
        "search", "--domain", "www123.example", "-c", f"{OLD},{NEW}", "-o", "url", "--data-url", index
    )
    assert sorted(found.text.split()) == urls("123", "www.123", "sub.123")


@pytest.mark.parametrize("crawls", [[OLD], [NEW], [OLD, NEW]])
def test_a_url_list_counts_each_line_once(index, tmp_path, crawls):
    present = [PAGES[name] for name in ("tag", "reordered", "gbk", "456", "uk 2")]
    absent = ["http://old.example/n?tag=%E4%E4", "www789.example", "www123.example/none"]
    lines = "".join(f"{url}\n" for url in [*present, *absent, PAGES["tag"]]).encode()
    outputs = ["--unmatched", tmp_path / "rest.jsonl", "--report", tmp_path / "report.json"]
    result = run("search", "--urls", "-", "-c", ",".join(crawls), "--data-url", index, *outputs, stdin=lines)
    pairs = sorted((row["input_url"], row["url"]) for row in result.rows)
    assert pairs == sorted((url, url) for url in present * len(crawls))
    rest = [json.loads(line)["input_url"] for line in (tmp_path / "rest.jsonl").read_text().splitlines()]
    assert sorted(rest) == sorted(absent)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["found"], report["absent"]) == (6, 3)


def test_another_site_s_captures_do_not_use_up_the_limit(index):
    lines = b"www789.example\nwww2.co.uk\n"
    result = run("search", "--urls", "-", "-c", NEW, "-n", 1, "--data-url", index, stdin=lines)
    assert [row["url"] for row in result.rows] == [PAGES["uk 2"]]


def test_a_number_is_a_name_only_directly_below_a_suffix():
    hosts = [
        "https://u@WWW7.com.:8080/x",
        "www.www7.com",
        "www7.com.vn?q",
        "www7.a.com",
        "a.com/www7.com",
        None,
    ]
    assert www_names(pa.array(hosts)).to_pylist() == ["7", "7", "7", "", "", ""]


def test_real_keys_of_2017_have_the_older_spelling(real_data):
    lines = (real_data / "cdx/cluster-2017-08-head.idx").read_text().splitlines()
    for key in (lines[8].split()[0], lines[34].split()[0]):
        today = urlkey("http://a.test" + key.partition(")")[2])
        assert today != older_key(today) == "test,a)" + key.partition(")")[2]
