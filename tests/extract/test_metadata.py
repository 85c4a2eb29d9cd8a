import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ccrawl_dask.extract.convert import Conversion, convert
from ccrawl_dask.extract.html import tree as tree_module
from ccrawl_dask.extract.metadata import Metadata, with_header_opt_outs
from ccrawl_dask.extract.metadata.dates import date_in_url, parse_date
from ccrawl_dask.extract.metadata.names import MAX_AUTHOR, names_in
from ccrawl_dask.extract.metadata.opt_out import refuses_training
from ccrawl_dask.extract.metadata.values import MAX_DESCRIPTION

URL = "https://site.example/news/flood"
DAY = "2024-03-05"
PROSE = (
    "<p>"
    + "The river rose through the night, and by morning the lower streets were under water. " * 3
    + "</p>"
)
BY_NC = "https://creativecommons.org/licenses/by-nc/4.0/"


def metadata(head="", byline="", after="", url=URL, lang="en", extractor="raw"):
    page = (
        f"<html lang={lang}><head><title>The night of the flood | Valley Post</title>{head}</head><body>"
        f"<div><article><h1>The night of the flood</h1>{byline}{PROSE * 16}</article>{after}</div>"
    )
    return convert(page.encode(), url, "text/html", Conversion(extractor)).metadata


def json_ld(value):
    return f'<script type="application/ld+json">{json.dumps(value)}</script>'


def meta(name, content):
    return f'<meta name="{name}" content="{content}">'


@pytest.mark.parametrize("extractor", ["main", "raw", "resiliparse", lambda html, url: "text"])
def test_every_extractor_gives_the_same_metadata_from_one_parse(extractor, monkeypatch):
    parses, parse = [], tree_module.parse
    monkeypatch.setattr(tree_module, "parse", lambda html: parses.append(html) or parse(html))
    head = (
        meta("Description", " Water &amp;amp; <b>mud</b>\n everywhere")
        + meta("robots", "noindex, noai")
        + f'<base href="/a/"><link rel=canonical href="b c"><link rel=license href="{BY_NC}">'
    )
    assert metadata(head, "<p>By Ada Okafor | 5 March 2024</p>", extractor=extractor) == Metadata(
        "text/html",
        DAY,
        "Ada Okafor",
        "Water & mud everywhere",
        "https://site.example/a/b%20c",
        BY_NC,
        "noai,noindex",
    )
    assert len(parses) == 1


def test_a_page_that_says_nothing_has_empty_metadata():
    assert metadata() == Metadata("text/html")
    assert convert(b"Some text", URL, "", Conversion("wet")).metadata == Metadata("text/plain")


@pytest.mark.parametrize(
    "text",
    [
        *(
            "2024-03-05T23:59:00-08:00",
            "20240305",
            "2024/3/5",
            "Tue, 05 Mar 2024 10:00:00 GMT",
            "March 5th, 2024",
        ),
        *("Tue Mar 05 10:00:00 UTC 2024", "05.03.2024", "5.03.24", "5. März 2024", "mardi 5 mars 2024"),
        *("5 de marzo de 2024", "5 marca 2024", "5 марта 2024 г.", "5 Μαρτίου 2024", "2024. március 5."),
        *(
            "2024年3月5日",
            "2024년 3월 5일",
            "ngày 5 tháng 3 năm 2024",
            "5 مارس 2024",
            "5 मार्च 2024",
            "5 Mart 2024",
        ),
    ],
)
def test_a_date_is_read_in_the_common_spellings(text):
    assert parse_date(text) == DAY


@pytest.mark.parametrize(
    "text",
    [
        "2024-02-31",
        "March 2024",
        "1970-01-01T00:00:00Z",
        "0001-01-01",
        "05/03/2024",
        "10.1.12.20",
        "5 boats 2024",
    ],
)
def test_an_impossible_or_ambiguous_date_is_empty(text):
    assert parse_date(text) == ""


def test_the_language_decides_a_date_with_slashes():
    assert [metadata(byline="<p>05/03/2024</p>", lang=lang).published for lang in ("fr", "en-GB", "en")] == [
        DAY,
        DAY,
        "",
    ]
    assert parse_date("03/25/2024") == parse_date("25/03/2024") == "2024-03-25"


@pytest.mark.parametrize("lang", ["en-US", "en", "es-US", "''"])
@pytest.mark.parametrize(
    "line", ["03.05.2024", "Posted 3.5.2024", "03.05.24", "03-05-2024", "9 am 03/05/2024"]
)
def test_a_date_that_americans_read_the_other_way_is_empty(line, lang):
    assert metadata(byline=f"<p>{line}</p>", lang=lang).published == ""


@pytest.mark.parametrize("lang", ["en-US", "en-GB", "de"])
@pytest.mark.parametrize(
    "line",
    [
        *("Python 3.10.12", "3.10.12", "Docker 19.03.12", "Tested with Node.js 18.12.10", "Engine: 20.10.12"),
        *("PyCharm 2024.1.2", "2024.3.1", "Build 10.11.2019", "Linux 5.10.15 - what is new", "go-1.11.13"),
        *("Home Assistant 2024.10.12", "yt-dlp 2024.11.18"),
    ],
)
def test_a_version_is_no_date(line, lang):
    assert metadata(byline=f"<p>{line}</p>", lang=lang).published == ""
    assert metadata(byline=f"<p>{line}</p><p>5 March 2024</p>", lang=lang).published == DAY


def test_the_text_decides_the_order_where_a_theme_declares_english():
    page = "<html lang=en-US><h1>Hochwasser</h1><p>05.03.2024<p>Der Fluss stieg in der Nacht über die Ufer."
    assert convert(page.encode(), URL, "text/html", Conversion("raw")).metadata.published == DAY


def test_a_date_in_a_url():
    for path in (
        "2024/03/05/flood",
        "flood-2024-03-05.html",
        "2024/mar/05/flood",
        "20240305/7.html",
        "2024/0305/a",
    ):
        assert date_in_url(f"https://site.example/{path}") == DAY
    for path in ("2024/03/flood", "item/120240305", "a?day=2024-03-05", "2024/03/10-ways-to-stay-dry"):
        assert date_in_url(f"https://site.example/{path}") == ""


@pytest.mark.parametrize(
    "parts",
    [
        {
            "head": json_ld(
                {"@graph": [{"@type": "WebSite"}, {"@type": ["NewsArticle"], "datePublished": DAY}]}
            )
        },
        {
            "head": f'<script type="application/ld+json">//<![CDATA[\n'
            f'{{"@type":"Article","datePublished":"{DAY}",}}</script>'
        },
        {
            "head": meta("article:modified_time", "2025-01-01")
            + f'<meta property="article:published_time" content={DAY}>'
        },
        {
            "head": meta("article:published_time", "2024-03-04T23:30Z"),
            "url": "https://site.example/2024/03/05/a",
        },
        {"head": meta("date", "2025-01-01"), "byline": "<p>5 March 2024</p>"},
        {"after": f'<meta itemprop="datePublished" content="{DAY}">'},
        {
            "byline": f"<time class=updated datetime=2025-01-01>lately</time><time datetime={DAY}>last year</time>"
        },
        {"byline": f"<time class=updated>1 January 2025</time> <time class=published>{DAY}</time>"},
        {"byline": "<p>Updated: 1 January 2025. First published 5 March 2024</p>"},
        {"byline": "<p>Leeds, 5 March 2024 - " + "The council met again. " * 20},
        {"after": "<div class=post-date>5. März 2024</div>"},
        {"byline": "<p>Dieser Beitrag wurde veröffentlicht am 05.03.2024.</p>", "lang": "de"},
    ],
)
def test_the_date_of_first_publication_is_found(parts):
    assert metadata(**parts).published == DAY


@pytest.mark.parametrize(
    "parts",
    [
        {"head": json_ld({"@type": "Article", "dateModified": DAY})},
        {
            "head": json_ld(
                [{"@type": "Article", "headline": n, "datePublished": DAY, "author": "Li Wei"} for n in "abc"]
            )
        },
        {"byline": f"<p>Last updated on <time datetime={DAY}>5 March 2024</time></p>"},
        {"byline": "<p>The dam was opened on 5 March 2004.</p>"},
        {"byline": "<p>By morning the water had gone.</p>"},
        {"after": f"<ol class=comments><li><b class=author>Li Wei</b> <time datetime={DAY}>then</time></ol>"},
        {
            "after": f"<ul><li><h3><a href=a>A</a></h3><time>{DAY}</time>"
            "<li><h3><a href=b>B</a></h3><i class=author>Li Wei</i></ul>"
        },
        {"head": meta("article:author", "https://social.example/li") + meta("author", "admin")},
    ],
)
def test_other_dates_and_names_are_not_taken(parts):
    assert metadata(**parts) == Metadata("text/html")


@pytest.mark.parametrize(
    "parts",
    [
        {"head": json_ld({"@type": "Article", "author": [{"name": "Ada Okafor"}, "Li Wei", "ADA OKAFOR"]})},
        {
            "head": json_ld(
                {"@type": "BlogPosting", "author": [{"@id": "#a"}, {"givenName": "Li", "familyName": "Wei"}]}
            )
            + json_ld({"@type": "Person", "@id": "#a", "name": "Ada Okafor"})
        },
        {"head": meta("citation_author", "Ada Okafor") + meta("citation_author", "Li Wei")},
        {
            "head": meta("author", "Valley Post") + meta("og:site_name", "Valley Post"),
            "byline": "Von Ada Okafor und Li Wei",
        },
        {
            "byline": "<p class=byline><a rel=author href=a>Ada Okafor</a> and <a rel=author href=b>Li Wei</a></p>"
        },
        {"byline": "<div class=post-author>Written by Ada Okafor, Li Wei on March 5, 2024</div>"},
        {"byline": "<p>5 mars 2024 - par Ada Okafor et Li Wei</p>"},
    ],
)
def test_the_authors_are_found(parts):
    assert metadata(**parts).author == "Ada Okafor; Li Wei"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Okafor, Ada", ["Okafor, Ada"]),
        ("Ada Okafor, Lagos", ["Ada Okafor"]),
        ("Ursula von der Heide", ["Ursula von der Heide"]),
        ("Byron Parr (byron@site.example)", ["Byron Parr"]),
        ("Di Maria Rossi", ["Di Maria Rossi"]),
        ("作者：王芳、李伟 来源：日报", ["王芳", "李伟"]),
        ("Автор: Анна Орлова", ["Анна Орлова"]),
        ("{{ author.name }}", []),
    ],
)
def test_names_are_cleaned(text, names):
    assert names_in(text) == names


def test_lengths_are_bounded():
    head = meta("description", "word " * 9000) + "".join(
        meta("author", f"Ada Okafor{'a' * n}") for n in range(60)
    )
    found = metadata(head + f"<link rel=canonical href=/{'a' * 3000}>")
    assert 0.9 * MAX_DESCRIPTION < len(found.description) <= MAX_DESCRIPTION
    assert 0.8 * MAX_AUTHOR < len(found.author) <= MAX_AUTHOR
    assert found.canonical_url == ""


@pytest.mark.parametrize(
    "target", ["javascript:alert(1)", "ftp://a.example/", "http://[", "https://u:p@a.example/"]
)
def test_only_web_urls_are_kept(target):
    assert metadata(f'<link rel=canonical href="{target}"><link rel=license href="{target}">') == Metadata(
        "text/html"
    )


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        (json_ld({"@type": "Article", "license": BY_NC}), BY_NC),
        (f'<p><a rel="license noopener" href="{BY_NC}">CC</a></p>', BY_NC),
        (f'<p>This article is licensed under <a href="{BY_NC}">CC BY-NC</a>, except for photos.</p>', BY_NC),
        (f'<footer><a href="{BY_NC}">CC</a></footer>', BY_NC),
        (json_ld({"@type": "ImageObject", "license": BY_NC}), ""),
        (f'<figure><figcaption><a rel=license href="{BY_NC}">CC</a></figcaption></figure>', ""),
        (f'<p>Photo: Li Wei, <a href="{BY_NC}">CC BY-NC</a></p>', ""),
        (f'<p>Have you heard of <a href="{BY_NC}">CC BY-NC</a>?</p>', ""),
        (meta("dc.rights", "All rights reserved"), ""),
    ],
)
def test_a_licence_must_be_the_page_s_own(markup, expected):
    assert metadata(after=markup).license == expected


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("X-Robots-Tag", "NoIndex,NoAI", "noai,noindex"),
        ("x-robots-tag", "none", "noindex"),
        ("X-Robots-Tag", "noimageai, nofollow, max-image-preview: none", ""),
        ("X-Robots-Tag", "otherbot: nofollow, noindex", ""),
        ("X-Robots-Tag", "otherbot: noindex, CCBot: noai", "noai"),
        ("X-Robots-Tag", "unavailable_after: 25 Jun 2030 15:00:00 PST, noai", "noai"),
        ("X-Robots-Tag", "unavailable_after: 2030-06-25T15:00:00Z, noai", "noai"),
        ("TDM-Reservation", "1", "tdm"),
        ("tdm-reservation", "0", ""),
        ("Content-Usage", "train-ai=n", "noai"),
        ("content-usage", "search=y,train-ai=n;until=never", "noai"),
        ("Content-Usage", "bots=n", "noai"),
        ("Content-Usage", "bots=n, train-ai=y", ""),
        ("Content-Signal", "search=yes, AI-Train = No", "noai"),
        ("Content-Signal", "ai-train=yes, ai-input=no, search=no", ""),
    ],
)
def test_opt_outs_are_read_from_headers_and_tags(name, value, expected):
    headers = f"HTTP/1.1 200 OK\r\nX-Robots-Tag: all\r\n{name}: {value}\r\nAge: 1\r\n\r\n".encode()
    assert with_header_opt_outs(Metadata("text/html"), headers).opt_out == expected
    assert metadata(meta(name.replace("X-Robots-Tag", "ROBOTS"), value)).opt_out == expected


@pytest.mark.parametrize(
    ("value", "refuses"),
    [
        ("/private/ train-ai=n", True),
        ("ai-train=yes, ai-train=no", True),
        ("/a?train-ai=n train-ai=y", False),
        ("search=no", None),
        ("train-ai=never-mind", None),
        ("", None),
    ],
)
def test_a_preference_refuses_training_allows_it_or_is_silent(value, refuses):
    assert refuses_training(value) is refuses


def test_a_tag_for_another_crawler_is_no_opt_out():
    assert metadata(meta("googlebot", "noindex") + meta("CCBot", "noai")).opt_out == "noai"


KEYS = st.sampled_from(
    ["@type", "@id", "@graph", "name", "author", "datePublished", "license", "publisher", "url"]
)
JSON = st.recursive(
    st.none()
    | st.integers()
    | st.text(st.characters(), max_size=8)
    | st.sampled_from(["Article", DAY, "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=60, deadline=None)
@given(st.dictionaries(KEYS, JSON))
def test_odd_json_ld_never_costs_the_page(entity):
    found = metadata(
        json_ld({**entity, "@type": "Article"})
        + "<script type=application/ld+json>"
        + "[" * 5000
        + "</script>"
    )
    assert all(value.encode().decode() == value for value in vars(found).values())


@pytest.mark.parametrize(
    "line",
    [
        "<p><span>Updated:</span> <time>5 March 2024</time></p>",
        "<dl><dt>Updated</dt>\n<dd><time>5 March 2024</time></dd></dl>",
        "<p>5 March 2024 (updated)</p>",
        "<p>Version 3.10.12</p>",
        "<p>Registration closes 5 March 2024</p>",
        "<table><tr><th>Born<td>4 May 1998</table>",
        "<p>The bridge will shut on <time>5 March 2024</time> for good, the council said.</p>",
    ],
)
def test_another_date_near_the_headline_is_not_the_publication(line):
    assert metadata(byline=line).published == ""


@pytest.mark.parametrize(
    ("lang", "text", "day"),
    [
        ("ja", "24.03.05", DAY),
        ("de", "05.03.24", DAY),
        ("kok", "05.03.24", DAY),
        ("de", "Veröffentlicht am 5.03.24", DAY),
        ("de", "Montag, 13.11.23", "2023-11-13"),
        ("fi", "5/3/2024", DAY),
        ("th", "วันที่ 5 มีนาคม พ.ศ. 2567", DAY),
        ("th", "๕ มีนาคม ๒๕๖๗", DAY),
        ("th", "5 มี.ค. 67 10:30 น.", DAY),
        ("th", "05/03/2567", DAY),
        ("th", "2567-03-05", DAY),
        ("th", "มีนาคม 5, 2024", DAY),
        ("en", "5 มี.ค. 2567", DAY),
        ("de", "05/03/2567", ""),
        ("ja", "令和6年3月5日", DAY),
        ("zh-TW", "民國113年3月5日", DAY),
        ("ko", "입력 2024.3.5", DAY),
        ("en-GB", "Press release 05.03.24", DAY),
        ("en-US", "03.25.2024", "2024-03-25"),
        ("hr", "5. listopada 2023", "2023-10-05"),
        ("pl", "5 listopada 2023", "2023-11-05"),
    ],
)
def test_the_language_decides_how_a_date_is_read(lang, text, day):
    assert metadata(byline=f"<p>{text}</p>", lang=lang).published == day


@pytest.mark.parametrize(
    "name", ["Centre for Rivers and Lakes", "Samir el Hadi", "Joris op de Dijk", "Von Carter", "Di Chen"]
)
def test_a_declared_name_stays_whole(name):
    assert metadata(meta("author", name)).author == name
    assert metadata(json_ld({"@type": "Article", "author": {"name": name}})).author == name


def test_a_citation_tag_holds_one_author():
    names = ["van den Dijk, Jan Piet", "Ruiz Soto, Ana"]
    assert metadata("".join(meta("citation_author", name) for name in names)).author == "; ".join(names)


@pytest.mark.parametrize(
    ("byline", "author"),
    [
        ("<p class=byline>By Ada Okafor, Senior Correspondent, Valley News</p>", "Ada Okafor"),
        ("<div class=author-box><p>Ada writes about rivers.</p></div>", ""),
        ("<div class=byline>Share this</div>", ""),
        ("<p>Von Berlin nach Hamburg</p>", ""),
        ("<p>Von Anna von Berg</p>", "Anna von Berg"),
    ],
)
def test_titles_and_phrases_are_not_authors(byline, author):
    assert metadata(byline=byline).author == author


@pytest.mark.parametrize(
    ("content", "author"),
    [
        ("Ada Okafor for Valley News", "Ada Okafor"),
        ("Ada Okafor and Li Wei for The Valley News", "Ada Okafor; Li Wei"),
        ("Posted by Ada Okafor in News", "Ada Okafor"),
        ("Ada Okafor at the Centre for Rivers", "Ada Okafor"),
        ("Ada Okafor, Senior Editor, and Li Wei", "Ada Okafor; Li Wei"),
        ("Ada Okafor, Writer, Editor, and Senior Producer", "Ada Okafor"),
        ("Ada Okafor, Director of Roads, Rail, and Rivers", "Ada Okafor"),
        ("Ada Okafor, Associate Professor of Geography, University of Leeds", "Ada Okafor"),
        ("Ada Okafor, Research Fellow, Valley College", "Ada Okafor"),
        ("Ada Okafor; Chief Executive Officer; Li Wei", "Ada Okafor; Li Wei"),
        ("Ada Okafor, Universität Leipzig", "Ada Okafor"),
        ("Ada Okafor, Leitende Sportredakteurin", "Ada Okafor"),
        ("Ada Okafor, Professor Li Wei and Tom Fellows", "Ada Okafor; Professor Li Wei; Tom Fellows"),
        ("University of Leeds", "University of Leeds"),
        ("Council on River Crossings", "Council on River Crossings"),
        ("Council on Rivers and Public Health", "Council on Rivers and Public Health"),
        ("Ada Okafor, Council on River Crossings", "Ada Okafor"),
        ("Valley City Council on Monday", "Valley City Council"),
        ("Valley City Council on 5 March 2024", "Valley City Council"),
        ("admin for Valley Post", ""),
        ("Reuters for The Valley Post", "Reuters"),
        ("Ada Okafor, Political Editor, and Reuters", "Ada Okafor; Reuters"),
        ("Ada Okafor, Editor, and 李伟", "Ada Okafor; 李伟"),
        ("Engineers for Bridges", "Engineers for Bridges"),
        ("Bundesamt für Wasser und Boden", "Bundesamt für Wasser und Boden"),
    ],
)
def test_a_declared_author_loses_its_employer_section_and_title(content, author):
    assert metadata(meta("author", content)).author == author


@pytest.mark.parametrize("name", ["Samir ben Ali", "Nur binti Hassan", "Ana Ruiz y Soto"])
def test_a_name_in_a_byline_may_have_a_particle(name):
    assert metadata(byline=f"<p>By {name}</p>").author == name


@pytest.mark.parametrize(
    "line",
    [
        "<p><a href=/news>Product update</a> <time datetime=2024-03-05>Mar 5</time></p>",
        "<p>Updates</p><p>5 March 2024</p>",
        "<p>Reviewed by Li Wei, MD</p><p>March 5, 2024 -- The bridge has opened.</p>",
        "<p>By Ada Okafor and Li Wei on <time datetime=2024-03-05>Tuesday</time> in News, Roads and Rail</p>",
        "<p>By Ada Born, 5 March 2024</p>",
        "<p>Medically reviewed by:</p><p>Dr Li Wei | Published March 5, 2024</p><p>April 9, 2024</p>",
        "<h2>Flood relief update:</h2><p>Posted on March 5, 2024</p>",
        "<p>Written and edited by:</p><p>Ada Okafor, March 5, 2024</p>",
        "<p>Published and updated:</p><p>March 5, 2024</p>",
        "<p>Deadline | 5 March 2024</p>",
        "<p>Press release 2024.03.05</p>",
    ],
)
def test_a_section_or_a_name_before_the_date_does_not_hide_it(line):
    assert metadata(byline=line).published == DAY


@pytest.mark.parametrize(
    "label",
    [
        "Date modified",
        "Page last updated",
        "Post last updated:",
        "Laatst bijgewerkt",
        "Senast uppdaterad",
        "Page last reviewed:",
        "Dernière mise à jour :",
        "Última actualización",
        "Letzte Änderung",
        "最終更新日",
    ],
)
def test_a_date_under_the_label_of_a_change_gives_way_to_the_next(label):
    rows = f"<dl><dt>{label}<dd>2024-04-01<dt>Published<dd>{DAY}</dl>"
    assert metadata(byline=rows).published == DAY
