import pytest

import ccrawl_dask as cc
from ccrawl_dask.errors import UsageError
from ccrawl_dask.stages.blocklist import Blocklist

SITES = ["spam.example", "junk.example", "wiki.example"]


@pytest.fixture
def blocked(tmp_path):
    def blocked(content, name="list.txt", hosts=SITES):
        (tmp_path / name).write_text(content)
        blocklist = Blocklist.read([str(tmp_path / name)], None)
        return [host for host in hosts if blocklist.match(f"https://{host}/page")]

    return blocked


@pytest.mark.parametrize(
    "content",
    [
        "spam.example  - scraper of wiki.example\njunk.example (copies wiki.example)",
        "spam.example\twiki.example\njunk.example | wiki.example",
        "spam.example // wiki.example\n  junk.example ; wiki.example\n  # wiki.example",
        "spam.example, junk.example",
        "0.0.0.0\tspam.example  junk.example # wiki.example",
        "Copies of:,wiki.example\n\nDomain,Copies\nspam.example,wiki.example\njunk.example,",
        "copies;site\nwiki.example;spam.example\n;junk.example (old)",
        "Domains\nspam.example\njunk.example - like wiki.example",
    ],
)
def test_a_site_that_a_note_mentions_is_not_blocked(blocked, content, caplog):
    assert blocked(content) == ["spam.example", "junk.example"]
    assert all("names a second site" in message for message in caplog.messages)


@pytest.mark.parametrize("name", ["list.txt", "list.csv"])
@pytest.mark.parametrize(
    "line",
    [
        "Sites that copy wiki.example",
        "Wiki.example mirrors and scrapers",
        "Source: https://wiki.example/",
        "@@||wiki.example^",
        "||wiki.example^$third-party",
        "wiki.example##.banner",
    ],
)
def test_a_line_that_is_not_plain_blocks_nothing_and_is_named(blocked, line, name, caplog):
    assert blocked(f"{line}\nspam.example\n", name) == ["spam.example"]
    assert f"line 1: {line!r}" in caplog.text
    with pytest.raises(UsageError, match="line 2"):
        blocked(f"\n{line}", name)


def test_a_table_without_a_header_gives_its_first_entry(blocked):
    assert blocked("1,spam.example,wiki.example\n", "list.csv") == ["spam.example"]


@pytest.mark.parametrize(
    "entry", ["https://www.spam.example/", "www.spam.example", "0.0.0.0 WWW.spam.example"]
)
def test_www_stands_for_the_site_but_not_for_its_neighbours(blocked, entry):
    hosts = ["spam.example", "www.spam.example", "tenant.spam.example"]
    assert blocked(entry, hosts=hosts) == hosts[:2]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.txt", '["a.example","b.example"]'),
        ("list.txt", "a.example/*.html"),
        ("list.csv", "source,target\nwikipedia.org,spam.com"),
    ],
)
def test_a_line_that_could_mean_several_things_is_named(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(cc.UsageError, match="lists no domain or URL prefix; line"):
        Blocklist.read([str(tmp_path / name)], None)


def test_a_second_site_on_a_line_is_named(tmp_path, caplog):
    (tmp_path / "list").write_text("a.example\nb.example  c.example")
    assert (
        Blocklist.read([str(tmp_path / "list")], None).match("https://b.example/") and "line 2" in caplog.text
    )
