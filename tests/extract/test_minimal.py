import html

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from ccrawl_dask.extract.convert import html_to_markdown
from ccrawl_dask.extract.html.links import Targets
from ccrawl_dask.extract.html.minimal import from_minimal_html

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def back(page):
    # resiliparse takes a list near the top of the DOM for a menu.
    page = "<div>" * 8 + page
    return PARSER.render(html_to_markdown(page, "https://a.example/", "resiliparse")).replace("\n", "")


@pytest.mark.parametrize(
    "page",
    [
        '<h2>A <a href="https://a.example/b?c=1&amp;d=2">link</a> #</h2>',
        '<p>One!<a href="https://b.example/">b</a><br />two</p>',
        "<ul><li>a<ol><li>b</li><li>c<ul><li>d</li></ul></li></ol></li><li>e<br />f</li></ul><p>after</p>",
        "<ol><li>a</li><li><h3>b</h3>c</li></ol><ul><li>d</li></ul>",
        "<pre><code>a &lt;b&gt; ``` &amp;amp;\n  c\n</code></pre><p>- not a list</p><p>1. nor this</p>",
    ],
)
def test_structure_renders_back_as_it_was(page):
    assert back(page) == page.replace("\n", "")


def test_blocks_with_no_tag_of_their_own_stay_apart():
    assert back("<div>a</div><table><tr><td>b<td>c<tr><td>d</table>") == "<p>a</p><p>b c</p><p>d</p>"


@given(
    st.lists(st.text('ab1 *_`[]()<>&#!|~\\.-;"', min_size=1), min_size=1, max_size=4),
    st.sampled_from(["p", "h2", "li"]),
)
def test_page_text_stays_text(texts, tag):
    inner = "".join(
        f'<a href="/x">{html.escape(text)}</a>' if n % 2 else html.escape(text)
        for n, text in enumerate(texts)
    )
    markdown = from_minimal_html(f"<ul><{tag}>{inner}</{tag}></ul>", Targets("https://a.example/"))
    rendered = LexborHTMLParser(PARSER.render(markdown)).body
    assert "".join(rendered.text().split()) == "".join("".join(texts).split())
    assert {node.tag for node in rendered.traverse()} <= {"body", "ul", "li", "p", "h2", "a"}


@pytest.mark.parametrize("extractor", ["raw", "resiliparse"])
@pytest.mark.parametrize("tag", ["ul", "ol"])
def test_lists_that_touch_stay_apart_and_tight(extractor, tag):
    page = f"<{tag}><li>a</li><li>b</li></{tag}>" * 3
    assert PARSER.render(html_to_markdown("<div>" * 8 + page, "", extractor)).replace("\n", "") == page
