"""The shipped model, on pages written for these tests and so unlike any that it was trained on."""

import numpy as np
import pytest

from ccrawl_dask.errors import CcrawlError
from ccrawl_dask.extract.convert import html_to_markdown
from ccrawl_dask.extract.html.page import parse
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
