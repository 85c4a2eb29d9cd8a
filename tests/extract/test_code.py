"""Code keeps its lines and indentation, and loses its line numbers, whichever highlighter wrote it."""

import pytest

from ccrawl_dask.extract.convert import html_to_markdown

LINES = ["rows = [", "    7", "", "]", "8"]
CODE = "\n".join(LINES)


def each(template, between=""):
    return between.join(template.format(n=n, line=line) for n, line in enumerate(LINES, 1))


def table(gutter, code):
    return f"<table><tbody>\n<tr>\n{gutter}\n{code}\n</tr>\n</tbody></table>"


NUMBERS = each("{n}", "\n")
HIGHLIGHTERS = {
    "pygments": "<pre>" + each("<span class=linenos>{n}</span>{line}\n") + "</pre>",
    "pygments styles": "<pre>" + each('<span style="padding-left: 5px">{n}</span>{line}\n') + "</pre>",
    "pygments table": table(
        f"<td class=linenos><pre>{NUMBERS}</pre></td>", f"<td class=code><pre>{CODE}</pre></td>"
    ),
    "chroma": "<pre>"
    + each("<span class=line><span class=ln>{n}</span><span class=cl>{line}\n</span></span>")
    + "</pre>",
    "chroma table": table(f"<td><pre>{NUMBERS}</pre></td>", f"<td><pre>{CODE}</pre></td>"),
    "rouge": "<pre><code>"
    + table(f"<td class=gl><pre>{NUMBERS}</pre></td>", f"<td><pre>{CODE}</pre></td>")
    + "</code></pre>",
    "shiki": "<pre><code>" + each("<span class=line>{line}</span>", "\n") + "</code></pre>",
    "grid": "<pre><code>" + each("<span class=line>{line}</span>") + "</code></pre>",
    "docusaurus": "<pre>" + each("<span class=token-line>{line}<br></span>") + "</pre>",
    "hexo": "<figure><pre>" + each("<span class=line>{line}</span><br>") + "</pre></figure>",
    "prism": f"<pre class=line-numbers>{CODE}<span class=line-numbers-rows><span></span></span></pre>",
    "highlight.js": "<pre><code><table>"
    + each('<tr><td class="hljs-ln-line hljs-ln-numbers">{n}<td class="hljs-ln-line hljs-ln-code">{line}')
    + "</table></code></pre>",
    "github": "<table>"
    + each("<tr>\n<td class=blob-num></td>\n<td class=blob-code>{line}</td>\n</tr>\n")
    + "</table>",
    "syntaxhighlighter": "<div class=syntaxhighlighter>"
    + table(
        "<td class=gutter>" + each("<div class=line>{n}</div>") + "</td>",
        "<td class=code><div>"
        + each("<div class=line><code>{line}</code></div>").replace("  ", "&nbsp; ")
        + "</div></td>",
    )
    + "</div>",
    "prettify": "<pre><ol class=linenums>" + each("<li>{line}</li>") + "</ol></pre>",
    "csdn": f"<pre><code>{CODE}</code><ul class=pre-numbering>" + each("<li>{n}</li>") + "</ul></pre>",
    "vuepress": f"<div><pre>{CODE}</pre><div class=line-numbers-wrapper>"
    + each("<span>{n}</span><br>")
    + "</div></div>",
    "doxygen": "<div class=fragment>"
    + each("<div class=line><span class=lineno> {n}</span>{line}</div>\n")
    + "</div>",
    "codemirror": "<div class=CodeMirror-code>"
    + each("<div><div class=CodeMirror-linenumber>{n}</div><pre class=CodeMirror-line>{line}</pre></div>")
    + "</div>",
    "editor paste": '<div style="font-family: Consolas; white-space: pre">'
    + each("<div>{line}</div>")
    + "</div>",
    "unnamed numbers": "<pre>" + each("<div><div class=a1>{n}</div><div>{line}</div></div>") + "</pre>",
    "unnamed inline numbers": "<pre>" + each("<span class=a1>{n}</span>{line}\n") + "</pre>",
    "copy button": f"<div><button>Copy</button><pre>{CODE}</pre></div>",
    "geshi": '<div style="font-family:monospace"><ol>'
    + each("<li><div>{line}</div></li>").replace("  ", "&nbsp; ")
    + "</ol></div>",
    "styled code": f'<code style="white-space: pre-wrap">{CODE}</code>',
    "styled div": f'<div style="white-space:pre">{CODE}</div>',
    "line breaks": "<div><code>" + each("{line}", "<br>\n").replace("  ", "&nbsp; ") + "</code></div>",
}


@pytest.mark.parametrize("extractor", ["main", "raw", "resiliparse"])
@pytest.mark.parametrize("name", HIGHLIGHTERS)
def test_every_highlighter_gives_the_same_block(name, extractor):
    assert html_to_markdown(HIGHLIGHTERS[name], "", extractor) == f"```\n{CODE}\n```"


def test_the_pages_own_style_sheet_can_make_a_block_of_code():
    page = f"<style>/* a */ .x, div.listing {{ white-space: pre }}</style><div class=listing>{CODE}</div>"
    assert html_to_markdown(page, "", "raw") == f"```\n{CODE}\n```"


def test_numbers_that_are_the_code_stay():
    page = "<pre><span class=mi>1</span> a\n<span class=hljs-number>2</span> b</pre>"
    assert html_to_markdown(page, "", "raw") == "```\n1 a\n2 b\n```"


@pytest.mark.parametrize(
    "page",
    [
        '<p style="white-space:pre-wrap">One line\n  and another</p>',
        "<p>Call <code>f(a,\n  b)</code> first</p>",
        '<div style="font-family:courier">One line\n    and another<br>and more</div>',
        "<div class=highlight>One line\n  and another</div>",
        "<table><tr><td class=line-number>1<td>Sing, goddess<tr><td class=line-number>2<td>the anger</table>",
        "<table><tr><td>1<td><code>ls</code><tr><td>2<td><code>cd</code></table>",
    ],
)
def test_prose_is_not_code(page):
    assert "```" not in html_to_markdown(page, "", "raw")


def test_emphasis_does_not_cut_a_code_span():
    assert html_to_markdown("<code><i>unit</i>.socket</code>", "", "raw") == "`unit.socket`"


def test_an_escaped_carriage_return_adds_no_line():
    assert html_to_markdown("<pre>a&#13;\nb</pre>", "", "raw") == "```\na\nb\n```"


def test_a_highlighter_that_found_no_language_names_none():
    page = '<pre><code class="hljs language-undefined">a = 1\nb = 2</code></pre>'
    assert html_to_markdown(page, extractor="raw") == "```\na = 1\nb = 2\n```"


@pytest.mark.parametrize(
    ("markup", "code"),
    [
        ("n &lt; 2<sup>31</sup> - 1\nk = 2<sup>-n</sup>x", "n < 2^31 - 1\nk = 2^{-n}x"),
        ("log<sub>2</sub>8\nthe 2<sup>nd</sup>", "log₂8\nthe 2nd"),
        ("size = <del>10</del><ins>20</ins>\nrun()", "size = ~~10~~20\nrun()"),
        ("<b>1</b>// a\n<b>2</b>// b", "// a\n// b"),
        ("<b>1</b>//2\n<b>2</b>//2", "1//2\n2//2"),
        ("<b>1</b>/*one*/,\n<b>2</b>/*two*/", "1/*one*/,\n2/*two*/"),
        ("<b>10</b>/3\n<b>11</b>%3", "10/3\n11%3"),
        ("<b>1</b>+2\n<b>2</b>*3", "1+2\n2*3"),
        ("<b>1</b>st May\n<b>2</b>nd May", "1st May\n2nd May"),
        ("<b>1</b>月 12\n<b>2</b>月 15", "1月 12\n2月 15"),
        ("<b>10</b>kB\n<b>11</b>MB", "10kB\n11MB"),
        ("<b>41</b>-  before\n<b>42</b>:  match", "41-  before\n42:  match"),
        ("f(y)<sup>[1]</sup>\nAcme<sup>TM</sup>", "f(y)[1]\nAcmeTM"),
        ("<span>41</span>if a:\n<span>42</span>  b()", "if a:\n  b()"),
        ("<span>2019</span>年 12\n<span>2020</span>年 15", "2019年 12\n2020年 15"),
        ("<span>1</span> apple\n<span>2</span> pear", "1 apple\n2 pear"),
    ],
)
def test_numbers_in_code_neither_fuse_nor_vanish(markup, code):
    assert html_to_markdown(f"<pre>{markup}</pre>", extractor="raw") == f"```\n{code}\n```"


def test_numbers_with_a_space_after_them_go_where_the_site_is_known_to_write_them():
    page = "<div class=cnblogs_code><pre><span> 9</span> if a:\n<span>10</span>   b()</pre></div>"
    assert html_to_markdown(page, extractor="raw") == "```\nif a:\n  b()\n```"


TOKENS = "<code class=nb>print</code><code class=p>(</code><code>x</code><code class=p>)</code>"


@pytest.mark.parametrize(
    "page",
    [
        f"<pre>{TOKENS}\n{TOKENS}</pre>",
        "<div class=syntaxhighlighter><table><tr><td class=gutter><div class=line>1</div><div class=line>2</div>"
        f"<td class=code><div class=line>{TOKENS}</div><div class=line>{TOKENS}</div></table></div>",
        "<pre class=code-snippet__js><code>print(x)</code><code>print(x)</code></pre>",
        "<pre><code><span class=code-snippet_outer>print(x)</span></code><code>print(x)</code></pre>",
        "<div class=syntaxhighlighter>"
        + "<div class=line><code><span>print</span></code><code><span>(x)</span></code></div>" * 2,
        "<pre>" + "<code><span>print(x)</span></code>" * 2 + "</pre>",
        "<div class=syntaxhighlighter>"
        + "".join(
            f"<div class=line><code class=number>0{n}.</code><span class=content>{TOKENS}</span></div>"
            for n in "12"
        ),
    ],
)
def test_a_code_element_is_a_token_unless_its_markup_makes_it_a_line(page):
    assert html_to_markdown(page, extractor="raw") == "```\nprint(x)\nprint(x)\n```"
