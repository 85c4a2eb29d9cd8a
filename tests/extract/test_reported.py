"""Pages that once came out wrong, each with patterns that its Markdown must and must not match."""

import json
import re
from itertools import product

import pytest

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.convert import Conversion, convert, html_to_markdown

TEX = '<annotation encoding="application/x-tex">r^3</annotation>'
MATHML = "<msup><mi>r</mi><mn>3</mn></msup>"
LOOP = "```\nwhile dry:\n    water()\n```"
# For each kind: markup of our own, and what it must give in the middle of an article.
STRUCTURE = {
    "math-rawtex": (r"<p>It grows as \(r_{0}^3 * k\) does.</p>", "as $r_{0}^3 * k$ does"),
    "math-mathml": (f"<p>It grows as <math>{MATHML}</math> does.</p>", "as $r^{3}$ does"),
    "math-katex": (
        f"<p>It grows as <span class=katex><span class=katex-mathml><math><semantics>{MATHML}{TEX}</semantics>"
        "</math></span><span class=katex-html>r3</span></span> does.</p>",
        "as $r^3$ does",
    ),
    "math-wiki": (
        f"<p>It grows as <span class=mwe-math-element><span style='display:none'><math><semantics>{MATHML}{TEX}"
        "</semantics></math></span><img alt=r^3></span> does.</p>",
        "as $r^3$ does",
    ),
    "math-script": ("<p>It grows as <script type=math/tex>r^3</script> does.</p>", "as $r^3$ does"),
    "math-img": ("<p>It grows as <img class=latex alt=r^3 src=a.png> does.</p>", "as $r^3$ does"),
    "supsub": ("<p>Each m<sup>2</sup> takes up CO<sub>2</sub> daily.</p>", "m^2 takes up CO₂ daily"),
    "code-lineno": (
        "<pre><span class=lineno>1</span>while dry:\n<span class=lineno>2</span>    water()</pre>",
        LOOP,
    ),
    "code-gutter": (
        "<table><tr><td class=gutter><pre>1\n2</pre><td><pre>while dry:\n    water()</pre></table>",
        LOOP,
    ),
    "code-spanlines": (
        "<pre><span class=line>while dry:</span><span class=line>    water()</span></pre>",
        LOOP,
    ),
    "code-nopre": ("<div style='white-space:pre;font-family:monospace'>while dry:\n    water()</div>", LOOP),
    "table-nested": (
        "<table><tr><th>Bed<th>Crops<tr><td>North<td><table><tr><th>Crop<th>Rows<tr><td>Kale<td>4</table></table>",
        "Kale",
    ),
    "footnotes": (
        "<p>It was dug twice.<sup><a href=#n>1</a></sup></p><div class=footnotes><p id=n>Once by the scouts.</div>",
        "Once by the scouts.",
    ),
    "strike": ("<p>A plot costs <del>£20</del> £15 a year.</p>", "~~£20~~ £15"),
    "selfclosed": ('<script src="a.js"/><p>The gate is locked at dusk.</p>', "The gate is locked at dusk."),
    "cjk-wrap": ("<p>菜园每天早上\n七点开门，傍晚关门。</p>", "早上七点"),
    "spans-glued": (
        "<p><span class=d-block>Plot 12</span><span class=d-block>3 beds</span></p>",
        "12 3 beds",
    ),
}
CHOICE_OF_TEXT = {
    "hidden-panel": ("<div role=tabpanel hidden><p>In winter the gate opens at nine.</div>", "opens at nine"),
    "hidden-class": (
        "<p>The gate <span class=sr-only>slot 9 </span>opens early.</p>",
        "The gate opens early.",
    ),
    "json-article": ("", "The shed was rebuilt. The shed"),
    "cookie": (
        "<div class=cookie-banner>We use cookies. <button>Accept</button></div>",
        "spring. Most plots",
    ),
}
CASES = [("main", name) for name in CHOICE_OF_TEXT] + list(product(["main", "raw", "resiliparse"], STRUCTURE))


@pytest.mark.parametrize(("extractor", "name"), CASES)
def test_a_page_of_our_own_of_each_kind_comes_out_right(extractor, name):
    markup, expected = (STRUCTURE | CHOICE_OF_TEXT)[name]
    article = (
        "<h1>The allotments</h1><p>The allotments behind the station were laid out on an old goods yard one spring.</p>"
        f"{markup}<p>Most plots are still worked by the families who first cleared them of cinders and rails.</p>"
    )
    if name == "json-article":
        article = f"<script>{json.dumps({'articleBody': 'The shed was rebuilt. ' * 20})}</script>"
    page = f'<html xmlns="http://www.w3.org/1999/xhtml"><body>{"<div>" * 6}<article>{article}</article>'
    markdown = html_to_markdown(page, extractor=extractor)
    assert " ".join(expected.split()) in " ".join(markdown.split())
    assert expected in markdown or expected != LOOP


@pytest.mark.parametrize(("extractor", "name"), CASES)
def test_a_reported_page_comes_out_right(real_data, extractor, name):
    folder = real_data / "reported"
    case = next(case for case in cases_in(folder) if case["file"] == f"{name}.html")
    assert faults(folder, case, extractor) == []


def test_the_markdown_of_every_page_of_the_second_set_is_right(real_data):
    folder = real_data / "reported-2"
    cases = [case for case in cases_in(folder) if case["file"].endswith(".html") and "column" not in case]
    assert len(cases) >= 10
    assert [fault for case in cases for fault in faults(folder, case, "main")] == []


def cases_in(folder):
    return map(json.loads, (folder / "cases.jsonl").read_text().splitlines())


def faults(folder, case, extractor):
    body, content_type = (folder / case["file"]).read_bytes(), case.get("content_type", "text/html")
    try:
        markdown = convert(body, "https://site.test/page", content_type, Conversion(extractor)).markdown
    except UnreadableError:
        markdown = ""
    missing = [pattern for pattern in case["must_contain"] if not re.search(pattern, markdown)]
    present = [pattern for pattern in case["must_not_contain"] if re.search(pattern, markdown)]
    return [(case["file"], pattern, markdown) for pattern in missing + present]
