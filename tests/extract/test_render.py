"""The renderer is judged by what a CommonMark parser makes of its output."""

import html
import random
import unicodedata

import pytest
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from ccrawl_dask.extract.convert import html_to_markdown

URL = "https://site.example/a/b.html"
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
AWKWARD = [
    *"*_`~|[]()<>!#\\&-+=:.\"'，。",
    *(
        "**",
        "```",
        "1.",
        "2)",
        "---",
        "&amp;",
        "&#35;",
        "<script>",
        "[a](b)",
        "![a](b)",
        "[a]:",
        "<http://a.b>",
    ),
    *("word", "a_b", "字", "é", "7", " ", " ", " ", "\n"),
]


def raw(page, **options):
    return html_to_markdown(page, URL, "raw", **options)


def back(page, **options):
    return PARSER.render(raw(page, **options)).replace("\n", "")


@pytest.mark.parametrize(
    ("page", "markdown"),
    [
        ("<h1>One</h1><h3><b>Three</b> #</h3>", "# One\n\n### Three \\#"),
        ("<p>a <b>bold <i>both</i></b> <em>it</em> <del>no</del></p>", "a **bold *both*** *it* ~~no~~"),
        ("<p>a<b> b </b>c</p>", "a **b** c"),
        ("<p><b>注意：</b>文字</p>", "**注意**：文字"),
        ("<p>one<br>two<br> <br>three</p>", "one  \ntwo\n\nthree"),
        ("<ul><li><p>a</p><ol start=1><li>b<li>c</ol><li>d</ul>", "- a\n  1. b\n  2. c\n- d"),
        ("<ul><li>a</li><ul><li>b</ul><li>c</ul>", "- a\n  - b\n- c"),
        ("<ol start=9><li>a<li>b<ul><li>c</ul></ol>", "9. a\n10. b\n    - c"),
        ("<blockquote><p>a<p>b<blockquote>c</blockquote></blockquote>", "> a\n>\n> b\n>\n> > c"),
        (
            "<pre><code class='language-py'>if a:\n\n\tb  = `1`\n</code></pre>",
            "```py\nif a:\n\n\tb  = `1`\n```",
        ),
        ("<pre>```\n*a*</pre>", "````\n```\n*a*\n````"),
        ("<pre><div>a</div><div> b</div>c<br>d</pre>", "```\na\n b\nc\nd\n```"),
        ("<p>use <code>`a` *b*</code></p>", "use `` `a` *b* ``"),
        ("<p>a</p><hr><p>b</p><hr>", "a\n\n---\n\nb"),
        ("<p>snake_case & a*b | <x></x>&lt;script&gt;</p>", "snake_case & a\\*b | \\<script>"),
        ("<p>a<script>b</script><style>c</style><!-- d --><template>e</template></p>", "a"),
        ("<span>Price</span><span>Free</span> <span>Jav</span><span>a</span>Script", "Price Free JavaScript"),
        ("<p>co\xadop\x01erate</p>", "cooperate"),
        ("<a href=/x><h2>T</h2></a>", "## [T](https://site.example/x)"),
        (
            "<nav><a href=/a>Home</a><a href=/b>About</a></nav>",
            "[Home](https://site.example/a) [About](https://site.example/b)",
        ),
        ("<frameset><frame src=a><noframes><p>Old <b>site</b></p></noframes></frameset>", "Old **site**"),
    ],
)
def test_markup_has_its_markdown(page, markdown):
    assert raw(page) == markdown


def test_lists_are_tight_and_hold_code():
    page = "<ol><li><p>a</p><pre>x\n\n y</pre><li><p>b</p><p>c</p></ol>"
    assert back(page) == "<ol><li>a<pre><code>x y</code></pre></li><li>b<br />c</li></ol>"


def test_lists_nested_past_the_limit_keep_their_text():
    assert back("<ul><li>x" * 30).count("x") == 30


def test_spanning_cells_keep_their_columns():
    page = (
        "<table><caption>Cap</caption><tr><th colspan=2>A<th>B<tr><td rowspan=2>1<td>a|b<td><code>c|d</code>"
        "<tr><td><td><p>e<p>f</table>"
    )
    assert raw(page) == "Cap\n\n| A |  | B |\n| --- | --- | --- |\n| 1 | a\\|b | `c\\|d` |\n|  |  | e f |"


def test_absurd_spans_cost_nothing():
    page = (
        "<table><tr><th colspan=999999999 rowspan=0>A<th>B<tr><td colspan=x>1<td rowspan=99999999>2</table>"
    )
    assert raw(page) == "| A |  | B |\n| --- | --- | --- |\n| 1 | 2 |  |"


@pytest.mark.parametrize(
    "page",
    [
        "<table><tr><td>menu<td><h2>Title</h2><p>text<tr><td>a<td>b</table>",
        "<table role=presentation><tr><td>a<td>b<tr><td>c<td>d</table>",
        "<table><tr><td>only<tr><td>one column</table>",
        "<table><tr><td>menu<td>" + "long text " * 100 + "<tr><td>a<td>b</table>",
    ],
)
def test_layout_tables_are_plain_blocks(page):
    assert "|" not in raw(page)


def test_a_data_table_inside_a_layout_table_survives():
    page = "<table><tr><td>menu<td><table><tr><td>a<td>b<tr><td>1<td>2</table></table>"
    assert raw(page) == "menu\n\n| a | b |\n| --- | --- |\n| 1 | 2 |"


@pytest.mark.parametrize(
    ("head", "href", "target"),
    [
        ("", "../c d(1).html", "https://site.example/c%20d%281%29.html"),
        ("", "//other.example/?a=1&amp;copy;", "https://other.example/?a=1&amp;copy;"),
        ("", "#top", URL + "#top"),
        ("<base href=/docs/>", "x", "https://site.example/docs/x"),
        ("<img><base href='https://cdn.example/p/'>", "/x", "https://cdn.example/x"),
        ("<base href='javascript:alert(1)//'>", "x", "https://site.example/a/x"),
    ],
)
def test_links_are_absolute(head, href, target):
    assert back(f'{head}<a href="{href}">t</a>') == f'<p><a href="{target}">t</a></p>'


@pytest.mark.parametrize("extractor", ["main", "raw", "resiliparse"])
@pytest.mark.parametrize(
    "target", ["javascript:a()", " JaVaScript:a", "data:text/html,a", "vbscript:a", "//[bad"]
)
def test_harmful_targets_go_and_their_text_stays(extractor, target):
    page = f'<p>Some <a href="{target}">text</a> here<img src="{target}" alt=""></p>'
    assert html_to_markdown(page, URL, extractor, images=True) == "Some text here"


def test_control_characters_do_not_hide_a_script():
    assert raw('<a href="\x01java\nscript:a">text</a>') == "text"


def test_links_are_on_and_images_off_by_default():
    page = "<p>Hi!<a href=/x>there</a> <img src=i.png alt='a [b]'></p><a href=/y><img data-src=j.png src='data:,'></a>"
    assert raw(page) == "Hi\\![there](https://site.example/x)"
    assert raw(page, links=False) == "Hi!there"
    assert raw(page, images=True).endswith(
        " ![a \\[b\\]](https://site.example/a/i.png)\n\n[![](https://site.example/a/j.png)](https://site.example/y)"
    )


def test_output_is_nfc():
    assert raw(unicodedata.normalize("NFD", "<p>Tiếng Việt</p><pre>ệ</pre>")) == "Tiếng Việt\n\n```\nệ\n```"


def awkward_inline(rng, tags, depth=0):
    pieces = []
    for _ in range(rng.randint(1, 4)):
        if depth < 3 and rng.random() < 0.4:
            tag = rng.choice(tags)
            inner = awkward_inline(rng, [other for other in tags if other != tag], depth + 1)
            pieces.append(f"<{tag}>{inner}</{tag.split()[0]}>")
        else:
            pieces.append("<br>" if rng.random() < 0.1 else html.escape(rng.choice(AWKWARD)))
    return "".join(pieces)


def awkward_page(rng):
    frames = [
        "<p>{}</p><p>{}</p>",
        "<h2>{}</h2>{}",
        "<ul><li>{}<ol start=3><li>{}</ol></ul>",
        "<ul><li>{}<blockquote>{}</blockquote></ul>",
        "<blockquote>{}<ul><li>{}</ul></blockquote>",
        "<table><tr><th>{}<th>b<tr><td>{}<td>d</table>",
    ]
    tags = ["b", "i", "s", "code", "a href=/x", "span"]
    return rng.choice(frames).format(awkward_inline(rng, tags), awkward_inline(rng, tags))


def letters(page):
    return "".join(LexborHTMLParser(page).body.text().split())


def test_page_text_stays_text():
    rng = random.Random(0)
    for _ in range(1500):
        page = awkward_page(rng)
        assert letters(back(page)) == letters(page), (page, raw(page))


def test_an_exponent_does_not_join_its_number():
    assert raw("<p>10<sup>6</sup> and 2<sup>-1</sup> on the 1<sup>st</sup>") == "10^6 and 2^-1 on the 1st"
