import functools
import subprocess
import sys

import pytest
from warcio import ArchiveIterator

from ccrawl_dask.errors import UnreadableError, UsageError
from ccrawl_dask.extract import convert as module
from ccrawl_dask.extract.convert import Conversion, convert, html_to_markdown, to_text
from ccrawl_dask.extract.limits import MAX_BYTES, MAX_TAGS
from ccrawl_dask.extract.simhash import simhash

URL = "https://site.example/a/"
SENTENCE = "The river rose through the night, and by morning the lower streets were under water."
PAGE = (
    f"<title> The\n flood </title><base href=/b/><div><div><div><article><h1>The flood</h1><p>{SENTENCE} {SENTENCE} "
    f"See <a href=map>the map</a>.</p><ul><li>Boats are ready</li><li>Schools are shut</li></ul><p>{SENTENCE}"
).encode()


def reason(body, extractor="main"):
    with pytest.raises(UnreadableError) as caught:
        convert(body, URL, "text/html", Conversion(extractor))
    return caught.value.reason


@pytest.mark.parametrize("extractor", ["main", "raw", "resiliparse"])
def test_a_page_gives_its_row(extractor):
    row = convert(PAGE, URL, "text/html", Conversion(extractor))
    assert row.markdown == (
        f"# The flood\n\n{SENTENCE} {SENTENCE} See [the map](https://site.example/b/map).\n\n"
        f"- Boats are ready\n- Schools are shut\n\n{SENTENCE}"
    )
    assert (row.title, row.language, row.simhash) == ("The flood", "eng", simhash(row.markdown))
    assert html_to_markdown(PAGE.decode(), URL, extractor) == row.markdown
    assert Conversion(extractor).label.startswith(f"{extractor}@")


def test_trafilatura_is_an_extra(monkeypatch):
    assert SENTENCE in convert(PAGE, URL, "", Conversion("trafilatura")).markdown
    monkeypatch.setattr(module, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match="the `trafilatura` extra"):
        Conversion("trafilatura")


def test_an_unknown_extractor_names_the_known():
    with pytest.raises(UsageError, match="main, resiliparse, raw"):
        Conversion("mian")


def test_wet_text_passes_through():
    text = f"<b>*{SENTENCE}*\nnext line"
    row = convert(text.encode(), URL, "text/plain", Conversion("wet"))
    assert (row.markdown, row.language) == (text, "eng")


def test_your_own_extractor_costs_only_the_pages_it_fails_on():
    def shout(html, url):
        return f"{url} {1 // html.count('flood')}"

    assert Conversion(shout).label == Conversion(functools.partial(shout)).label == "shout@custom"
    assert convert(PAGE, URL, "", Conversion(shout)).markdown == f"{URL} 0"
    assert reason(b"<p>dry", shout) == "conversion_failed"
    assert reason(PAGE, lambda html, url: 3) == "conversion_failed"
    assert reason(PAGE, lambda html, url: sys.exit()) == "conversion_failed"


@pytest.mark.parametrize("extractor", ["main", "raw", "resiliparse"])
@pytest.mark.parametrize("body", [b"", b" \n", b"<script>a()</script>", b"<p>&nbsp;&#8203;", b"<frameset>"])
def test_a_page_without_text_is_empty(body, extractor):
    assert reason(body, extractor) == "empty"
    assert html_to_markdown(body, extractor=extractor) == ""


@pytest.mark.parametrize(
    "page",
    [
        pytest.param("<div>" * 50_000 + "x" + "</div>" * 50_000, id="nested"),
        pytest.param("<DIV></x>" * 50_000, id="stray end tags"),
        pytest.param("<ul><li>" * 20_000, id="lists"),
        pytest.param("<table><tr><td>" * 20_000, id="tables"),
        pytest.param("".join(f"<p><b id={n}>x" for n in range(3000)), id="reopened"),
        pytest.param(
            "<p>" + "".join(f"<b id={n}>" for n in range(3000)) + "<p>x" * 3000, id="reopened later"
        ),
        pytest.param("".join(f"<div><i id={n}>x</div>" for n in range(3000)), id="reopened after div"),
        pytest.param("<br>" * (MAX_TAGS + 1), id="tags"),
    ],
)
def test_pathological_markup_is_refused(page):
    assert reason(page.encode()) == "too_complex"


def test_a_huge_page_is_refused():
    assert reason(b"a" * (MAX_BYTES + 1)) == "too_large"


@pytest.mark.parametrize(
    ("page", "count"),
    [
        pytest.param("<p>x" * 50_000, 50_000, id="tiny paragraphs"),
        pytest.param("<div>" * 2000 + "x", 1, id="deep"),
        pytest.param("<font size=2>x<br>" * 2000, 2000, id="unclosed fonts"),
        pytest.param(
            "<table>" + "<tr><td><font size=2><b>x<td><font size=1>y" * 3000, 3000, id="unclosed in cells"
        ),
        pytest.param("<script>" + "'<div>'+" * 9000 + "</script><p>x", 1, id="markup in a script"),
    ],
)
def test_sloppy_markup_is_converted(page, count):
    assert html_to_markdown(page, extractor="raw").count("x") == count


def test_plain_text_has_no_marks():
    assert (
        to_text(b"<h1>A *b*</h1><p>c <a href=x>d</a><br>e<script>f</script>", URL, "text/html")
        == "A *b*\nc d\ne"
    )
    assert to_text("<é>".encode("cp1252"), URL, "text/plain; charset=latin1") == "<é>"


def test_choosing_an_extractor_loads_no_parser():
    code = "import sys, ccrawl_dask.extract.convert as c; c.Conversion().label; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_real_crawled_pages_decode(real_data):
    languages = []
    with open(real_data / "warc/cc/CC-MAIN-2020-34-excerpt.warc.gz", "rb") as file:
        for record in ArchiveIterator(file):
            if record.rec_type == "response":
                row = convert(
                    record.raw_stream.read(), URL, record.http_headers["Content-Type"], Conversion("raw")
                )
                assert "\ufffd" not in row.markdown
                languages.append(row.language)
    assert sorted(languages) == ["deu"] * 2 + ["rus"] + ["zho"] * 6
