import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ccrawl_dask.urlkey import MAX_URL_LENGTH, general_urlkey, urlkey


def real_keys(folder):
    for line in (folder / "urlkeys.tsv").read_text().splitlines()[1:]:
        yield line.split("\t")
    for path in folder.rglob("*.cdx*"):
        raw = path.read_bytes()
        for line in (gzip.decompress(raw) if path.suffix == ".gz" else raw).decode().splitlines():
            if not line.startswith(" CDX"):
                key, _, rest = line.split(" ", 2)
                yield json.loads(rest)["url"] if rest.startswith("{") else rest.split(" ")[0], key
    for path in folder.glob("api-*.jsonl"):
        for row in map(json.loads, path.read_text().splitlines()):
            yield row["url"], row["urlkey"]


def test_every_real_key_is_reproduced(real_data):
    pairs = list(real_keys(real_data / "cdx"))
    assert len(pairs) > 1700
    assert [(url, key) for url, key in pairs if not urlkey(url) == general_urlkey(url) == key] == []


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("example.com", "com,example)/"),
        ("  Example.com:8080/a/ ", "com,example:8080)/a"),
        ("//example.com/a?", "com,example)/a"),
        ("http://example.com?b=1&a=2", "com,example)/?a=2&b=1"),
        ("https://example.com:80/", "com,example:80)/"),
        ("http://example.com/?a-b=1&a=1", "com,example)/?a=1&a-b=1"),
        ("http://example.com/100%", "com,example)/100%25"),
        ("http://example.com/%%34%31", "com,example)/a"),
        ("http://example.com/a%23b#c", "com,example)/a%23b"),
        ("http://example.com/(S(" + "a" * 24 + "))/x.aspx", "com,example)/x.aspx"),
        ("http://example.com/?cfid=1&cftoken=2", "com,example)/"),
        ("http://www.com/", "com)/"),
        ("http://example.com/%" + "25" * 30_000 + "41", "com,example)/a"),
    ],
    ids=lambda value: value[:40],
)
def test_awkward_urls(url, key):
    assert urlkey(url) == key


@pytest.mark.parametrize(
    "text",
    [
        *("", "url", "not a url", "http://", "http://.../", "http://a b.com/", "/a/b.html", "http://[::1"),
        *("mailto:a@example.com", "a@example.com", "javascript:void(0)", "file:///etc/a.b", "a.com:99999"),
        *("http://a.com:x/", "http://a,b.com/", "http://%ff.com/", "http://a.com/\ud800"),
        pytest.param("http://a.com/" + "a" * MAX_URL_LENGTH, id="too long"),
    ],
)
def test_what_is_no_url_is_refused(text):
    with pytest.raises(ValueError):
        urlkey(text)


PIECES = [*"/.?&=#%:@()\\ \tAz1-é", "www.", "www2.", "..", "%2e", "%25", ".com", "sid=" + "a" * 32, ".aspx"]


@settings(max_examples=500)
@given(
    st.sampled_from(["http://", "https://www.a.com", "http://a.b/", ""]), st.lists(st.sampled_from(PIECES))
)
def test_the_short_cut_changes_nothing_and_keys_fit_an_index_line(start, pieces):
    def outcome(function):
        try:
            return function(start + "".join(pieces))
        except ValueError:
            return None

    key = outcome(urlkey)
    assert key == outcome(general_urlkey)
    assert key is None or (key.isascii() and key == key.lower() and min(key) > " " and ")/" in key)
