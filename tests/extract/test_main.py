"""The shipped model, on pages written for these tests and so unlike any that it was trained on."""

import base64
import json
import random
import re
import textwrap

import numpy as np
import pytest

from ccrawl_dask.errors import CcrawlError
from ccrawl_dask.extract.convert import html_to_markdown
from ccrawl_dask.extract.html.tree import parse
from ccrawl_dask.extract.model.features import regions_of
from ccrawl_dask.extract.model.stems import stems_of
from ccrawl_dask.extract.model.visible import read_visible
from ccrawl_dask.extract.model.weights import load_model

SENTENCES = {
    "eng": "The council met on Tuesday to discuss the new bridge, which will take three years to build. ",
    "zho": "市议会星期二开会讨论新的大桥，这座桥需要三年时间才能建成。",
    "jpn": "市議会は火曜日に新しい橋について話し合い、完成までに三年かかる見込みです。",
    "tha": "สภาเมืองประชุมกันเมื่อวันอังคารเพื่อหารือเรื่องสะพานแห่งใหม่ซึ่งจะใช้เวลาสร้างสามปี ",
    "ara": "اجتمع المجلس يوم الثلاثاء لمناقشة الجسر الجديد، الذي سيستغرق بناؤه ثلاث سنوات. ",
    "vie": "Hội đồng họp hôm thứ Ba để bàn về cây cầu mới, dự kiến xây trong ba năm. ",
}
LAYOUTS = {
    "modern": "<header><nav>{menu}</nav></header><main><article><h1>{title}</h1>{paragraphs}</article></main>"
    "<aside>{teasers}</aside><footer><p>{legal}</p></footer>",
    "unnamed": "<div class=a1>{menu}</div><div class=a2><div class=b1><h1>{title}</h1>{paragraphs}</div>"
    "<div class=b2>{teasers}</div></div><div class=a3>{legal}</div>",
    "tables": "<table><tr><td>{menu}<td><font size=5>{title}</font><br><br>{lines}<td>{teasers}"
    "<tr><td colspan=3><font size=1>{legal}</font></table>",
}


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("language", SENTENCES)
def test_the_story_stays_and_its_surroundings_go(language, layout, count):
    sentence = SENTENCES[language]
    story = [f"{n}{sentence * 2}".strip() for n in range(count)]
    page = LAYOUTS[layout].format(
        title=sentence[:20],
        menu="<ul>" + "".join(f"<li><a href=/menu{n}>{sentence[n : n + 5]}</a>" for n in range(8)) + "</ul>",
        teasers="".join(f"<div><a href=/teaser{n}>{sentence[n : n + 22]}</a></div>" for n in range(5)),
        paragraphs="".join(f"<p>{text}</p>" for text in story),
        lines="<br><br>".join(story),
        legal=f"© 2024 {sentence[:12]} | <a href=/legal>{sentence[3:9]}</a>",
    )
    markdown = html_to_markdown(f"<title>{sentence[:20]}</title>{page}")
    assert [text for text in story if text not in markdown] == []
    assert [junk for junk in ("/menu", "/teaser", "©") if junk in markdown] == []


@pytest.mark.parametrize(
    "page",
    [
        "Hi",
        "<h1>Closed</h1><p>Back in May.</p>",
        "<nav><a href=/a>One</a> <a href=/b>Two</a> <a href=/c>Three</a></nav>",
        "<div hidden>Shown by a script</div>",
        "<table><tr><th>Name<th>Age<tr><td>Ann<td>3</table>",
        "<h2>Steps</h2><ol><li>Mix<li>Bake<ul><li>slowly</ul></ol><pre>x = 1</pre><blockquote>Yum</blockquote>",
    ],
)
def test_a_tiny_page_is_kept_whole(page):
    assert html_to_markdown(page) == html_to_markdown(page, extractor="raw") != ""


def test_an_article_keeps_all_its_structure():
    text = f"<p>{SENTENCES['eng'] * 2}</p>"
    article = (
        f"<article><h1>The bridge</h1>{text}<h2>Costs</h2><table><tr><th>Part<th>Sum<tr><td>Deck<td>4</table>"
        f"<figure><img src=/a.png alt=Deck></figure><ul><li>Steel<ol><li>Beams<li>Bolts</ol><li>Stone</ul>{text}"
        "<h3>Model</h3><pre><code class=language-python>load = 4 * span</code></pre>"
        f"<blockquote>It will stand.</blockquote><p>See <a href=/plan>the plan</a>.</p>{text}</article>"
    )
    menu = "<nav><img src=/logo.png>" + "<a href=/x>Section</a> " * 6 + "</nav>"
    page = f"<title>The bridge</title>{menu}{article}<footer>© 2024 Town</footer>"
    assert html_to_markdown(page, images=True) == html_to_markdown(article, extractor="raw", images=True)


def test_hidden_scraps_go():
    text = SENTENCES["eng"] * 4
    page = f"<p>{text}<span class='a sr-only'>scrap</span><span hidden>scrap</span><p style='DISPLAY: none'>scrap"
    assert html_to_markdown(page) == text.strip()


def test_wrappers_of_the_same_blocks_are_one_region():
    regions = regions_of(read_visible(parse(b"<div><div><p>a<div><p>b</div></div></div>c")))
    assert list(zip(regions.starts, regions.ends, regions.parents, strict=True)) == [
        *[(0, 1, 4), (1, 2, 4), (2, 3, 3)],
        *[(0, 3, 3), (0, 2, 3)],
    ]


def test_markup_is_cut_into_stems():
    stems, opens = stems_of(["h2 commentList x_NAV-é\x01", "p "])
    words = [stem.tobytes().rstrip(b"\0") for stem in stems]
    assert words == [b"\x01h2", b"commen", b"list", b"nav", b"\x01p "]
    assert opens.tolist() == [True, False, False, False, True]


def test_a_model_of_another_format_is_refused(tmp_path):
    np.savez(tmp_path / "model.npz", format=99)
    with pytest.raises(CcrawlError, match="not an extraction model"):
        load_model(tmp_path / "model.npz")


STORY = [
    "The ferry has crossed the estuary twice a day since the old bridge was closed, in all but the worst weather.",
    "Its crew of three know every sandbank, and they redraw their chart each spring, after the high tides.",
    "Passengers may bring bicycles and dogs, but cars must take the long road round by the power station.",
    "The council has promised a second boat for the summer, when the queue reaches as far as the church.",
]


def article(middle="", before="", after="", head="", heading="<h1>The ferry stays</h1>"):
    first, second, third, fourth = (f"<p>{text}</p>" for text in STORY)
    return (
        f"<title>The ferry stays | Gazette</title>{head}<body><nav>{'<a href=/x>Section</a> ' * 5}</nav>"
        f"<main>{before}<article>{heading}<div class=text>{first}{second}{middle}{third}{fourth}</div>{after}"
        "</article></main><footer>© 2024 Gazette</footer>"
    )


PLAIN = "\n\n".join(["# The ferry stays", *STORY])


@pytest.mark.parametrize(
    "panels",
    [
        "<div><div role=tabpanel><p>By day: ten.</div><div role=tabpanel hidden><p>By night: six.</div></div>",
        "<ul class='nav nav-tabs'><li><a href=#a>Day</a><li><a href=#b>Night</a></ul><div class=tab-content>"
        "<div id=a class='tab-pane active'>By day: ten.</div><div id=b style='display:none'>By night: six.</div></div>",
        "<div><button aria-expanded=false>By day: ten.</button><div class=hidden>By night: six.</div></div>",
        "<details><summary>By day: ten.</summary>By night: six.</details>",
        "<dl><dt>By day: ten.<dd style='display: none'>By night: six.</dl>",
        "<div class=faq><h3>By day: ten. And later?</h3><div hidden>By night: six.</div></div>",
        "<p>By day: ten.</p><div hidden=until-found>By night: six.</div>",
        "<p>By day: ten. <span id=more style='display:none'>By night: six. The last boat leaves at midnight.</span>",
        "<p>By day: ten.<p class='d-none d-md-block'>By night: six.",
        "<p>By day: ten.<p class='hidden lg:block'>By night: six.",
    ],
)
def test_what_a_click_or_a_wide_screen_reveals_stays(panels):
    markdown = html_to_markdown(article(panels))
    assert [text for text in ("By day: ten.", "By night: six.", *STORY) if text not in markdown] == []


SPAM = "Order the cheapest watches in town from our trusted friends, who ship to every country overnight. "


@pytest.mark.parametrize("text", ["slot-42", SPAM * 3])
@pytest.mark.parametrize("tag", ["p", "div", "span"])
@pytest.mark.parametrize(
    "attribute",
    [
        "class=d-none",
        "class='x visually-hidden'",
        "class=own",
        "hidden",
        "style='position:absolute;left:-9999px'",
    ],
)
def test_text_that_no_reader_sees_goes(attribute, tag, text):
    head = "<style>.a, .own { display: none }</style>"
    assert html_to_markdown(article(f"<{tag} {attribute}>{text}</{tag}>", head=head)) == PLAIN


@pytest.mark.parametrize(
    "sheet",
    [
        "<style>@media print { .own { display: none } }</style>",
        "<style media=print>.own { display: none }</style>",
        "<style>.menu .own { display: none }</style>",
        "<style>.own { display: none } @media (min-width: 40em) { .own { display: block } }</style>",
    ],
)
def test_a_class_that_is_only_sometimes_hidden_stays(sheet):
    text = "The fare is two pounds, and children under five travel for nothing."
    assert text in html_to_markdown(article(f"<p class=own>{text}</p>", head=sheet))


def test_an_article_that_is_hidden_until_a_script_runs_stays():
    page = article().replace("<main>", "<p>Loading</p><main style='visibility: hidden'>")
    assert PLAIN in html_to_markdown(page)


CONSENT = (
    "<p>We and our 87 partners use cookies to store information on your device, to measure how the site is "
    "used and to choose the advertisements that you see. You can change your mind at any time.</p>"
)


@pytest.mark.parametrize(
    "banner",
    [
        f"<div id=CybotCookiebotDialog><h2>Privacy</h2>{CONSENT * 3}<button>Continue</button></div>",
        f"<div class=cookie-notice>{CONSENT}</div>",
        f"<div role=dialog>{CONSENT}<a href=#>Close</a></div>",
        f"<div class='fixed bottom-0'>{CONSENT}<div><button>Accept all</button><button>No</button></div></div>",
        f"<section>{CONSENT}<button>Alle akzeptieren</button></section>",
        "<noscript><p>This site needs JavaScript. Please turn it on, and load the page again.</p></noscript>",
    ],
)
def test_consent_banners_and_notices_go(banner):
    assert html_to_markdown(article(before=banner)) == PLAIN
    assert html_to_markdown(article(banner)) == PLAIN


def test_an_article_about_cookies_stays():
    section = f"<section id=cookie-consent><h2>What the banner says</h2>{CONSENT}</section>"
    page = article(section).replace("class=text", "class='text tag-cookie-banner'")
    assert "87 partners" in html_to_markdown(page)


NOISE = random.Random(0).randbytes(600)
BASE64 = base64.b64encode(NOISE[:-1]).decode()


@pytest.mark.parametrize(
    "blob", [BASE64, f"data:image/png;base64,{BASE64}", "\n".join(textwrap.wrap(BASE64, 76)), NOISE.hex()]
)
def test_encoded_blobs_go(blob):
    assert html_to_markdown(article(f"<p>{blob}</p>")) == PLAIN
    assert html_to_markdown(article().replace("the worst", f"the {blob} worst")) == PLAIN


@pytest.mark.parametrize("text", ["GATTACA" * 50, "31415926" * 50, NOISE.hex()[:128], f"<pre>{BASE64}</pre>"])
def test_sequences_numbers_hashes_and_keys_in_code_stay(text):
    markdown = html_to_markdown(article().replace("the worst", f"the {text} worst"))
    assert re.sub("</?pre>", "", text) in markdown


HTML_BODY = "".join(f"<p>{text}</p>" for text in STORY)
OTHER = {"title": "Another story", "content": SPAM * 9}
RICH_TEXT = [
    {
        "nodeType": "paragraph",
        "content": [{"nodeType": "text", "value": half} for half in (text[:9], text[9:])],
    }
    for text in STORY
]


def script(kind, value, prefix=""):
    return f"<script type={kind}>{prefix}{json.dumps(value)}</script>"


@pytest.mark.parametrize(
    "embedded",
    [
        script("application/ld+json", {"headline": "The ferry stays", "articleBody": "\n".join(STORY)}),
        script(
            "application/ld+json", {"@graph": [{"headline": "The ferry stays", "articleBody": HTML_BODY}]}
        ),
        script(
            "application/json", {"more": [OTHER], "post": {"title": "The ferry stays", "body": HTML_BODY}}
        ),
        script(
            "application/json", {"title": {"rendered": "The ferry stays"}, "content": {"rendered": HTML_BODY}}
        ),
        script("application/json", {"title": "The ferry stays", "body": {"content": RICH_TEXT}}),
        script(
            "text/javascript",
            {
                "headlines": {"basic": "The ferry stays"},
                "content_elements": [{"type": "text", "content": text} for text in STORY],
            },
            prefix="window.app = window.app || {}; app.state = ",
        ),
    ],
)
@pytest.mark.parametrize("body", ["<div id=app></div>", "<h1>The ferry stays</h1><p>Loading…"])
def test_an_article_that_is_only_in_json_is_used(embedded, body):
    assert html_to_markdown(f"<title>The ferry stays | Gazette</title>{body}{embedded}") == PLAIN


@pytest.mark.parametrize(
    "embedded",
    [
        script("application/json", {"related": [OTHER]}),
        script("application/ld+json", [{"headline": f"Story {n}", "articleBody": SPAM * n} for n in (4, 5)]),
        script("application/json", {"title": "Closed today", "body": SPAM * 9})[:-20],
        "<script type=application/json>" + "[" * 5000,
    ],
)
def test_other_articles_and_broken_json_are_not_used(embedded):
    assert html_to_markdown(f"<title>Closed today</title><p>Back in May.</p>{embedded}") == "Back in May."


def test_the_body_is_preferred_to_json():
    embedded = script("application/ld+json", {"headline": "The ferry stays", "articleBody": SPAM * 20})
    assert "watches" not in html_to_markdown(article(f"<p>{SENTENCES['eng'] * 3}", head=embedded))


@pytest.mark.parametrize(
    "notes",
    [
        "<section role=doc-endnotes><ol><li id=n1><p>Since 1961. <a href=#r1>↩</a></ol></section>",
        "<footer><p><a name=n1></a><small>Since 1961.</small></footer>",
        "<aside class=footnotes><p><a href=/a>Since</a> <a href=/b>1961</a><a href=/c>.</a></aside>",
    ],
)
def test_footnotes_stay(notes):
    page = article(after=notes).replace("weather.", "weather.<sup><a id=r1 href=#n1>1</a></sup>")
    assert "Since 1961." in html_to_markdown(page, links=False)


def test_displayed_formulas_and_the_words_between_them_stay():
    formula = (
        "<div class=widget><div class=share><script type='math/tex; mode=display'>{}</script></div></div>"
    )
    markdown = html_to_markdown(article(formula.format("v=d/t") + "<div>where</div>" + formula.format("d=3")))
    assert re.search(r"v=d/t\s*\$\$\s+where\s+\$\$\s*d=3", markdown)


@pytest.mark.parametrize(
    "before",
    [
        "<header><h1><a href=/ferry>The ferry stays</a></h1></header>",
        "<h1><a href=/>Gazette</a></h1><div class=headline>The ferry stays</div>",
    ],
)
def test_a_document_starts_with_the_title_that_the_page_shows(before):
    assert html_to_markdown(article(before=before, heading="")) == PLAIN


def test_an_unclosed_paragraph_in_noscript_does_not_take_the_article_with_it():
    markdown = html_to_markdown(article(before="<noscript><p>This site needs JavaScript.</noscript>"))
    assert all(text in markdown for text in STORY)


def test_the_name_of_the_site_is_not_a_title():
    page = article(before="<h1 class=logo><a href=/>Gazette</a></h1>", heading="")
    assert html_to_markdown(page) == "\n\n".join(STORY)


def amid_prose(markup):
    before, after = ("".join(f"<p>{side}{n} {SENTENCES['eng'] * 2}</p>" for n in range(2)) for side in "AB")
    return html_to_markdown(f"<main><article><h1>The bridge</h1>{before}{markup}{after}</article></main>")


@pytest.mark.parametrize(
    "markup",
    [
        "<dl><dt>Length</dt><dd>120</dd><dt>Width</dt><dd>14</dd></dl>",
        "<div role=table>"
        + "<div role=row><div role=cell>Width</div><div role=cell>14</div></div>" * 3
        + "</div>",
        "<div class='admonition warning'><p class=admonition-title>Width</p><p>14</p></div>",
        "<div class='math notranslate'><span class=eqno>(14)</span>\\[Width = x^2\\]</div>",
        "<p style='backface-visibility:hidden'>Width: the deck of the bridge is 14 metres across.</p>",
        "<p class=cookie-bars>Width: cut the cookie bars into 14 pieces while they are warm.</p>",
    ],
)
def test_short_or_oddly_named_blocks_in_an_article_stay(markup):
    markdown = amid_prose(markup)
    assert "Width" in markdown and "14" in markdown


FACTS = {"Length": "420 m", "Width": "14 m", "Opened": "1932", "Material": "Steel"}


@pytest.mark.parametrize(
    ("around", "row"),
    [
        ("<div class=facts>{}</div>", "<div class=row><div class=k>{}</div><div class=v>{}</div></div>"),
        ("{}", "<div>{}: {}</div>"),
        ("<ul class=meta>{}</ul>", "<li><b>{}</b> {}</li>"),
    ],
)
def test_rows_of_figures_in_an_article_stay(around, row):
    markdown = amid_prose(around.format("".join(row.format(*fact) for fact in FACTS.items())))
    assert all(name in markdown and value in markdown for name, value in FACTS.items())


def test_rows_of_share_counts_in_an_article_go():
    rows = "".join(
        f"<div class=share><a href=/{name}>{name}</a> 12</div>" for name in ("Tweet", "Pin", "Mail")
    )
    assert "Tweet" not in amid_prose(rows)


@pytest.mark.parametrize(
    "hidden",
    [
        "<font class=jammer>x7 Qz</font>",
        "<i style='display:none'>x7 Qz</i>",
        "<b hidden>x7 Qz</b>",
        "<span style='font-size:0px'>x7 Qz</span>",
    ],
)
def test_hidden_characters_in_a_sentence_go(hidden):
    assert "The deck is 140 metres long" in amid_prose(f"<p>The deck is 14{hidden}0 metres long.</p>")


@pytest.mark.parametrize(
    "markup",
    [
        "<div style='font-size:0'><p style='font-size:16px'>{}</p></div>",
        "<p><span style='font-size:0.9em'>{}</span></p>",
        "<p style='font-size:0;font-size:14px'>{}</p>",
        "<p style='height:1px;min-height:200px;overflow:hidden'>{}</p>",
        "<p class=jammer>{}</p>",
        "<p style='position:relative;left:-1200px'>{}</p>",
    ],
)
def test_text_that_only_seems_hidden_stays(markup):
    text = "The deck of the bridge is 14 metres across, and carries two tracks."
    assert text in amid_prose(markup.format(text))


@pytest.mark.parametrize(
    "hiding", ["hidden", "style='display:none'", "style='position:absolute;left:-9999px'"]
)
def test_hidden_text_in_code_goes_except_from_raw(hiding):
    token = "<span class=hidden style='position:relative'>make</span>"
    code = f"<pre>{token} <span {hiding}>clean; make </span>install</pre>"
    assert "```\nmake install\n```" in amid_prose(code)
    assert "make clean; make install" in html_to_markdown(code, extractor="raw")


def test_a_dialog_in_the_content_goes_if_it_asks_for_an_address():
    text = "Our letter tells you about the bridges of the world, and about the people who built them."
    assert text in amid_prose(f"<div class=modal><p>{text}</p></div>")
    assert text not in amid_prose(f"<div class=modal><p>{text}</p><input type=email></div>")


@pytest.mark.parametrize("style", ["overflow:hidden;height:1px", "position:absolute;left:-4523px"])
def test_text_that_is_given_no_room_goes(style):
    text = "Buy the best pills online at our pharmacy, with free shipping."
    assert text in amid_prose(f"<p>{text}</p>") and text not in amid_prose(f"<p style='{style}'>{text}</p>")


def test_rich_text_in_json_keeps_its_lists_and_exponents():
    raised = [
        {"type": "text", "text": "10"},
        {"type": "text", "text": "6", "marks": [{"type": "superscript"}]},
    ]
    blocks = [
        {"type": "paragraph", "text": SENTENCES["eng"] * 3},
        {"type": "paragraph", "content": raised},
        {"type": "list", "data": {"items": ["steel", "stone"]}},
    ]
    state = json.dumps(json.dumps({"title": "The bridge", "content": {"root": {"children": blocks}}}))
    markdown = html_to_markdown(f"<title>The bridge</title><script>state = JSON.parse({state})</script>")
    assert markdown.endswith("build.\n\n10^6\n\nsteel\n\nstone")


@pytest.mark.parametrize(
    "markup",
    [
        "<div role=grid><div role=row><div role=columnheader>Name</div><div role=columnheader>Span</div></div>"
        "<div role=rowgroup><div role=row><div role=gridcell>North</div><div role=gridcell>33</div></div></div></div>",
        "<table><tr><th><div style='height:0;overflow:hidden'>Name</div><th>Span<tr><td>North<td>33</table>",
        "<table><tr><th>Name<div style='height:0;overflow:hidden'>Sort</div><th>Span<tr><td>North<td>33</table>",
    ],
)
def test_a_table_that_a_script_drew_keeps_its_headings(markup):
    assert "| Name | Span |\n| --- | --- |\n| North | 33 |" in amid_prose(markup)


@pytest.mark.parametrize(
    ("rows", "markdown"),
    [
        ([["Name", "Span"], ["North", "33"], ["45"]], "Name\n\nSpan\n\nNorth\n\n33\n\n45"),
        ([["<h4>Kettle</h4>Red", "Pot"], ["Cup", "Jug"]], "#### Kettle\n\nRed\n\nPot\n\nCup\n\nJug"),
    ],
)
def test_a_grid_of_cards_or_with_missing_cells_is_no_table(rows, markdown):
    cells = ("".join(f"<div role=gridcell>{cell}</div>" for cell in row) for row in rows)
    page = "<div role=grid>" + "".join(f"<div role=row>{row}</div>" for row in cells)
    assert html_to_markdown(page, extractor="raw") == markdown
