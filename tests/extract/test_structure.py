"""Nested tables, threads, titles, and text whose layout the HTML alone does not show."""

import pytest

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.convert import html_to_markdown
from ccrawl_dask.extract.html.links import Targets
from ccrawl_dask.extract.html.page import read_page
from ccrawl_dask.extract.html.render import render
from ccrawl_dask.extract.html.tree import parse

XHTML = '<html xmlns="http://www.w3.org/1999/xhtml">'


def raw(page):
    return html_to_markdown(page, "https://site.example/", "raw")


def test_a_table_inside_a_table_of_data_follows_it():
    inner = "<table><tr><td>S<td>4<tr><td>L<td>9</table>"
    page = f"<table><tr><th>Item<th>Stock<tr><td>Hat<td>low{inner}<tr><td>Cap<td>none</table>"
    assert raw(page) == (
        "| Item | Stock |\n| --- | --- |\n| Hat | low |\n| Cap | none |\n\n"
        "Hat, Stock:\n\n| S | 4 |\n| --- | --- |\n| L | 9 |"
    )


def test_a_small_layout_table_inside_a_cell_is_the_cells_text():
    page = "<table><tr><th>Item<th>Stock<tr><td>Hat<td><table><tr><td>4<td>left</table></table>"
    assert raw(page) == "| Item | Stock |\n| --- | --- |\n| Hat | 4 left |"


def test_tables_nested_deeply_keep_all_their_text():
    assert raw("<table><tr><th>a<th>b<tr><td>c<td>x" * 40).count("x") == 40


@pytest.mark.parametrize(
    "post",
    [
        "<div class='post bg{n}'><p>{name}</p><div class=postbody>{text}</div></div>",
        "<div class=postbit><p>{name}</p><blockquote class=postcontent>{text}</blockquote></div>",
        "<li class=message><p>{name}</p><p>{text}</p></li>",
        "<table id=pid{n}><tr><td>{name}<td>{text}</table>",
    ],
)
def test_a_rule_separates_the_posts_of_a_thread(post):
    posts = post.format(n=1, name="Ann", text="Why?") + post.format(n=2, name="Bo", text="Rain.")
    assert raw(f"<h1>Wet</h1>{posts}") == "# Wet\n\nAnn\n\nWhy?\n\n---\n\nBo\n\nRain."


def test_one_post_is_no_thread():
    assert raw("<p>a</p><div class=post><p>b</p><div class=post>c</div></div>") == "a\n\nb\n\nc"


@pytest.mark.parametrize(
    "heading",
    [
        "Setup<a class=headerlink href=#setup>¶</a>",
        "<a href='/docs#setup'>#</a> Setup",
        "<a href=#setup>Setup</a>",
        "Setup <a href=#setup><span>Permalink</span></a>",
    ],
)
def test_a_heading_loses_its_link_to_itself(heading):
    assert raw(f"<h2 id=setup>{heading}</h2>") == "## Setup"


def test_a_footnote_keeps_its_mark_and_loses_its_link_back():
    page = "<p>In 1990<sup><a href=#n>2</a></sup>.</p><ol start=2><li id=n>Or so. <a href=#m>↩︎</a></ol>"
    assert raw(page) == "In 1990[^2](https://site.example/#n).\n\n2. Or so."


def test_the_title_comes_first_and_is_a_heading():
    page = read_page(parse(b"<p>Monday</p><div><a href=/><b>Floods</b></a></div><p>It rained.</p>"))
    assert render(page, [True, False, True], Targets(""), True, title=1) == "# Floods\n\nMonday\n\nIt rained."


@pytest.mark.parametrize(
    ("page", "markdown"),
    [
        ('<span style="display: block">May 4</span><span>12 seats</span>', "May 4  \n12 seats"),
        ("<style>.row{display:block}</style><b class=row>a</b><i class=row>b</i>", "**a**  \n*b*"),
        ("<style>@media print{.row{display:block}}</style><span class=row>a</span>b", "ab"),
        ('<div style="display:flex"><span>size</span><span>large</span></div>', "size large"),
        ("<div class=flex><span>$</span><span>19</span><span>.99</span></div>", "$19.99"),
        ("<span class=year>2031</span><span class=day>14</span>", "2031 14"),
        ("<span>Fair 2031</span><span>14 May</span>", "Fair 2031 14 May"),
        ("<span class=label>colour</span><span class=value>red</span>", "colour red"),
        (
            "<style>.event span{display:block}</style><p class=event><span>one</span><span>two</span>",
            "one two",
        ),
        ("<span class=c1>20</span><span class=c2>31</span>", "2031"),
        ("<span class=inline-block>O</span>nce", "Once"),
        ('<p style="white-space:pre-line">one\ntwo\n\nthree</p>', "one  \ntwo\n\nthree"),
    ],
)
def test_inline_elements_are_as_far_apart_as_the_page_shows_them(page, markdown):
    assert raw(page) == markdown


@pytest.mark.parametrize("extractor", ["main", "raw", "resiliparse"])
@pytest.mark.parametrize(
    "old",
    [
        "<del>$9</del>",
        '<font style="color:red;text-decoration:line-through">$9</font>',
        "<span class=line-through>$9</span>",
    ],
)
def test_struck_out_text_is_marked(old, extractor):
    assert html_to_markdown(f"<p>Now {old} $7</p>", "", extractor) == "Now ~~$9~~ $7"


def test_struck_out_text_is_marked_inside_a_bold_word():
    assert raw("<b>only<s>9</s>7</b>") == "**only ~~9~~ 7**"


@pytest.mark.parametrize("extractor", ["main", "raw", "resiliparse"])
@pytest.mark.parametrize(
    ("text", "markdown"),
    [
        ("今天下\r\n   雨，\n明天晴。", "今天下雨，明天晴。"),
        ("東京 大阪\nKyoto", "東京 大阪 Kyoto"),
        ("오늘은\n비", "오늘은 비"),
    ],
)
def test_a_source_line_break_is_no_space_in_chinese_or_japanese(text, markdown, extractor):
    assert html_to_markdown(f"<p>{text}</p>", "", extractor) == markdown


def test_a_line_break_between_elements_is_a_space_only_between_labels():
    assert raw("<p><span>今天</span>\n<span>下雨。</span>") == "今天下雨。"
    assert raw("<p><span>新闻</span>\n<span>体育</span>") == "新闻 体育"


@pytest.mark.parametrize("extractor", ["main", "raw", "resiliparse"])
@pytest.mark.parametrize("tag", ['<script src="a.js"/>', "<iframe src='a' />", "<title/>", "<textarea/>"])
def test_a_self_closed_tag_does_not_swallow_an_xhtml_page(tag, extractor):
    page = f"{XHTML}<script>$('<script/>').hide()</script>{tag}<p>Still here</p>"
    assert html_to_markdown(page, "", extractor) == "Still here"


def test_markup_after_a_self_closed_script_is_within_the_limits_too():
    with pytest.raises(UnreadableError, match="nests"):
        raw(XHTML + "<script/>" + "<span>" * 6000)


@pytest.mark.parametrize(
    ("text", "markdown"),
    [
        ("3<span class=sr-only>+</span><span class=num>1</span>⁄<span class=den>2</span>", "3+1⁄2"),
        ("3<span class=sr-only>+</span> more", "3 more"),
        ("<span class=a-offscreen>$2.50</span><span aria-hidden=true>$2.50</span>", "$2.50"),
        ("1990<span class=sidenote>12 were dry</span>", "1990 12 were dry"),
        ("1999<a href=#note1>1</a>", "1999^1"),
        ("1999<a href=#note1><sup>1</sup></a>", "1999^1"),
        ("10<span style='font-size:8.0pt;position:relative;top:-4.0pt'>7</span>", "10^7"),
        ("10<span style='font-size:8.0pt;position:relative;top:-1px'>7</span>", "107"),
        ("<ins>5</ins><del>$6</del>", "5 ~~$6~~"),
        ("$$ to $$$", "$$ to $$$"),
    ],
)
def test_numbers_and_prices_read_as_the_page_shows_them(text, markdown):
    assert html_to_markdown(f"<p>It was {text} then.</p>", links=False) == f"It was {markdown} then."


@pytest.mark.parametrize(
    ("page", "markdown"),
    [
        ("<ol reversed><li>c<li>b<li>a</ol>", "3. c\n2. b\n1. a"),
        ("<ol reversed start=10><li>c<li>b</ol>", "10. c\n9. b"),
        ("<ol><li>a<li value=9>b<li>c</ol>", "1. a\n9. b\n10. c"),
    ],
)
def test_list_items_have_the_numbers_that_a_browser_shows(page, markdown):
    assert raw(page) == markdown


def test_code_beside_a_gutter_gains_no_blank_lines():
    code = "".join(f"<span class=line>{line}</span><br>" for line in ("if a:", "  b()", "", "c()"))
    page = f"<table><tr><td class=gutter><pre>1<br>2<br>3<br>4</pre><td class=code><pre>{code}</pre></table>"
    assert raw(page) == "```\nif a:\n  b()\n\nc()\n```"


@pytest.mark.parametrize(
    ("markup", "markdown"),
    [
        ("3 × 10<sup>−</sup><sup>6</sup> and Ca<sup>2</sup><sup>+</sup>", "3 × 10^−6 and Ca^2+"),
        ("by 10<sup>.25</sup>, for $10<sup>.25</sup>", "by 10^{.25}, for $10.25"),
        ("10<span class=align-super>6</span>", "10^6"),
        ("10<span style='font-variant-position:super'>6</span>", "10^6"),
        ("10<span style='vertical-align:top;font-size:70%'>6</span>", "10^6"),
        ("10<span style='vertical-align:top;font-size:14px'>6</span>", "106"),
        ("10<span style='position:relative;bottom:1ex;font-size:80%'>6</span>", "10^6"),
        ("<style>" + ".a{}" * 2000 + ".c5{vertical-align:super}</style>10<span class=c5>6</span>", "10^6"),
        ("45<span class=footnote-ref>3</span>, 46<span class=footnote-ref><sup>4</sup></span>", "45^3, 46^4"),
        ("Call <span style='font-size:14px;vertical-align:3px'>today</span>", "Call today"),
        ("Cost:<s>40.</s>30", "Cost: ~~40.~~ 30"),
    ],
)
def test_a_raised_or_struck_number_stays_apart_from_its_neighbour(markup, markdown):
    assert raw(markup) == markdown


@pytest.mark.parametrize(
    ("markup", "rows"),
    [
        ("<thead><tr><th rowspan=2>a<th>b<tbody><tr><td>1<td>2", ["1 | 2"]),
        ("<tr><th>a<th>b<tfoot><tr><td>sum<td>3<tbody><tr><td>1<td>2", ["1 | 2", "sum | 3"]),
        ("<tr><th>a<th>b<tr><td><td><pre>x = 2</pre>", [" | `x = 2`"]),
        ("<tr><th>a<th>b<tr><td>1<td><img alt=Yes><tr><td>2<td><img alt=spacer>", ["1 | Yes", "2 | "]),
        ("<tr><th>a<th>b<tr><td>1<td><img alt=Yes style='display:none'><img alt=No>", ["1 | No"]),
        (r"<tr><th>a<th>b<tr><td>1<td><code>a$\|b$</code>", [r"1 | `a$\|b$`"]),
        ("<tr><th><span role=columnheader>a</span><th>b<tr><td><div role=cell>1</div><td>2", ["1 | 2"]),
        ("<tr><th>a<th>b<tr><td><div role=row><div role=cell>1</div></div><td>2", ["1 | 2"]),
        (r"<tr><th>a<th>b<tr><td>1<td>\(x^2\\|y|\)", [r"1 | $x^2\\\|y\|$"]),
        (r"<tr><th>a<th>b<tr><td>$|x|$<td>$\|x\|$", [r"$\|x\|$ | $\Vert{}x\Vert{}$"]),
    ],
)
def test_each_cell_stands_under_its_heading(markup, rows):
    assert raw(f"<table>{markup}</table>").split("\n") == [
        f"| {row} |" for row in ["a | b", "--- | ---", *rows]
    ]


@pytest.mark.parametrize(("tag", "cell"), [("div", "cell"), ("span", "cell"), ("span", "gridcell")])
def test_elements_with_the_roles_of_a_table_are_one(tag, cell):
    rows = "".join(
        "<div role=row>" + "".join(f"<{tag} role={role}>{text}</{tag}>" for text in texts) + "</div>"
        for role, texts in (("columnheader", "ab"), (cell, ["", "2"]))
    )
    assert raw(f"<div role=table>{rows}</div>") == "| a | b |\n| --- | --- |\n|  | 2 |"
    assert "A note" in raw(f"<div role=table>{rows}<p>A note</p></div>")


def test_code_in_a_cell_keeps_its_repeated_spaces():
    assert "cut -d '  '" in raw("<table><tr><th>a<th>b<tr><td>1<td><pre>cut -d '  '</pre></table>")
