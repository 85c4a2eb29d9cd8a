"""The check that rules a page out before extraction never costs a row."""

import json
import re

import pyarrow.dataset as ds
import pytest

import ccrawl_dask as cc
from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.convert import Conversion, convert
from ccrawl_dask.extract.language import identifier
from ccrawl_dask.sample.records import Page, write_warc
from ccrawl_dask.stages.language import KeepLanguages

pytestmark = pytest.mark.skipif(not identifier().startswith("pycld2"), reason="only pycld2 checks early")

URL = "https://town.example/news"
ENGLISH = "The council met on Tuesday, and agreed to repair the old bridge over the river before the winter. "
SENTENCES = {
    "pol": "Rada miasta zebrała się we wtorek i postanowiła naprawić stary most nad rzeką jeszcze przed zimą. ",
    "ind": "Dewan kota bertemu pada hari Selasa dan sepakat untuk memperbaiki jembatan tua itu sebelum musim hujan. ",
    "ell": "Το δημοτικό συμβούλιο συνεδρίασε την Τρίτη και αποφάσισε να επισκευάσει την παλιά γέφυρα. ",
    "jpn": "市議会は火曜日に会合を開き、冬が来る前に川に架かる古い橋を修理することで合意しました。",
}
SECTIONS = ("Home", "Local news", "The weather", "About us", "Terms of use", "Write to the editor")
NOTICE = (
    "<p>We use cookies to improve this website, and by using it you agree that we may store them.</p>" * 18
)
MENU = "".join(f"<li><a href='/{n}'>{name}</a>" for n, name in enumerate(SECTIONS))


def page(content, lang="en", head=""):
    banner = f"<div id=cookie-consent>{NOTICE}<button>Accept</button></div>"
    return f"<html lang={lang}><head>{head}</head><body><nav><ul>{MENU}</ul></nav>{content}{banner}".encode()


def article(text):
    return f"<main><article><p>{text}</p></article></main>"


def in_json(text, assigned=False):
    data = json.dumps({"articleBody": text * 6})
    return (
        f"<script>window.state = JSON.parse({json.dumps(data)})</script>"
        if assigned
        else f"<script>{data}</script>"
    )


KINDS = {
    "one sentence beside long boilerplate": lambda text: page(article(text)),
    "entities": lambda text: page(article(text.encode("ascii", "xmlcharrefreplace").decode() * 3)),
    "a tag around each word": lambda text: page(
        article(" ".join(f"<span>{word}</span>" for word in text.split() * 3))
    ),
    "soft hyphens": lambda text: page(article(re.sub(r"(\w\w)(?=\w)", r"\1&shy;", text * 3))),
    "a tag around each letter": lambda text: page(
        article("".join(f"<span>{one}</span>" for one in text * 3))
    ),
    "JSON with escapes": lambda text: page("", head=in_json(text)),
    "entities in JSON": lambda text: page(
        in_json(text.encode("ascii", "xmlcharrefreplace").decode()).replace("&", "\\u0026")
    ),
    "JSON in a string": lambda text: page(in_json(text, assigned=True)),
    "a control character": lambda text: page(article(f"{text}\x02{text}")),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("code", SENTENCES)
def test_a_wanted_page_is_converted_as_without_the_check_though_its_label_and_menus_are_english(code, kind):
    body = KINDS[kind](SENTENCES[code])
    expected = convert(body, URL, "text/html", Conversion())
    assert expected.language == code
    assert convert(body, URL, "text/html", Conversion(languages=(code,))) == expected


@pytest.mark.parametrize("extractor", ["main", "raw", "resiliparse"])
@pytest.mark.parametrize("codes", [("ell",), ("ell", "pol")])
def test_a_page_with_no_wanted_text_is_ruled_out(extractor, codes):
    with pytest.raises(UnreadableError, match="no text in ell") as raised:
        convert(page(article(ENGLISH * 9)), URL, "text/html", Conversion(extractor, languages=codes))
    assert raised.value.reason == "language"


def test_the_text_of_images_counts_when_they_are_kept():
    body = f"<p><img src=a.png alt='{SENTENCES['pol']}'></p>".encode()
    assert convert(body, URL, "", Conversion("raw", images=True, languages=("pol",))).language == "pol"


def test_your_own_extractor_gets_every_page_because_it_may_write_anything():
    conversion = Conversion(lambda html, url: SENTENCES["pol"], languages=("pol",))
    assert convert(page(article(ENGLISH)), URL, "", conversion).language == "pol"


@pytest.mark.parametrize(
    ("codes", "confidence", "checked"),
    [(("pol",), 0.8, True), (("pol",), 0.5, False), (("kur",), 0.8, False)],
)
def test_there_is_no_check_where_a_guess_would_keep_a_page(codes, confidence, checked):
    assert bool(KeepLanguages(codes, confidence).checked_early(Conversion()).languages) == checked


def test_an_export_counts_early_and_late_pages_under_one_reason(tmp_path):
    bodies = {
        "wanted": page(article(SENTENCES["pol"] * 3)),
        "early": page(article(ENGLISH * 9)),
        "late": page(article(ENGLISH * 9), lang="pl"),
    }
    write_warc(tmp_path / "a.warc.gz", [Page(f"{URL}/{name}", body) for name, body in bodies.items()])
    out = tmp_path / "out"
    cc.export_markdown(out=out, warc=tmp_path / "a.warc.gz", lang="pl", archive=cc.Archive(str(tmp_path)))
    assert ds.dataset(out / "data").to_table()["url"].to_pylist() == [f"{URL}/wanted"]
    early, late = ds.dataset(out / "skipped").to_table().to_pylist()
    assert (early["reason"], early["detail"]) == ("language", "no text in pol")
    assert (late["reason"], late["detail"][:6]) == ("language", "eng at")
