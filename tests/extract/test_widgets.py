"""What a browser shows differently from the markup: icons, tooltips, checklists, shadow roots and the like."""

import pytest

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.convert import html_to_markdown

PROSE = "<p>The orchard was planted by the school, and each class looks after one row of its apple trees.</p>"


@pytest.fixture(params=["main", "raw", "resiliparse"])
def written(request):
    """Gives the Markdown of a piece of markup that stands in the middle of an article."""

    def convert(markup):
        page = f"{'<div>' * 6}<article>{PROSE}{markup}{PROSE.replace('apple', 'pear')}</article>"
        markdown = html_to_markdown(page, "https://a.example/", request.param)
        return "\n\n".join(markdown.split("\n\n")[1:-1])

    return convert


def protected(text, key=0x4B):
    return bytes([key, *(byte ^ key for byte in text.encode())]).hex()


def test_what_cloudflare_hid_is_decoded(written):
    label = "[email&#160;protected]"
    code = f'<a href="/cdn-cgi/l/email-protection" data-cfemail="{protected("prune@2.1")}">{label}</a>'
    assert written(f"<pre>npx {code} --all</pre>") == "```\nnpx prune@2.1 --all\n```"
    span = f'<span class="__cf_email__" data-cfemail="{protected("<b>zoë@a.example")}">{label}</span>'
    link = f'<a href="/cdn-cgi/l/email-protection#{protected("zoe@a.example")}">{span}</a>'
    expected = "For a tour of the trees, write to [\\<b>zoë@a.example](mailto:zoe@a.example) first."
    assert written(f"<p>For a tour of the trees, write to {link} first.</p>") == expected


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ('<img class="wp-smiley" alt="🍎" src="a.png">', "🍎"),
        ('<img alt="👩🏽‍🌾" src="/emoji/a.png">', "👩🏽‍🌾"),
        ('<img class="smilie" alt=":)" src="a.png">', ":)"),
        ('<img alt="An apple 🍎" src="a.png">it', "it"),
        ('<i class="material-icons-outlined md-18">local_florist</i>it', "it"),
        ('<span class="material-symbols-rounded"> eco </span>it', "it"),
        ("<mat-icon>park</mat-icon>it", "it"),
        ("<span style=\"font-family: 'Material Icons'\">park</span>it", "it"),
        ('<i class="iconfont">&#xe61a;</i>it', "it"),
        ('<span class="icon-label">it</span>', "it"),
        ('<span class="tooltip">scab<span class="tooltip-text">A fungus</span></span>', "scab"),
        ('<span class="has-tip">scab <span class="tooltip">A fungus</span></span>', "scab"),
        ('<abbr>scab</abbr><span role="tooltip" id="t">A fungus</span>', "scab"),
        ('<span class="tooltip" title="A fungus">scab</span>', "scab"),
        ('<span class="tooltip-text" data-tip="A fungus">scab</span>', "scab"),
        ('<button class="term">scab</button>', "scab"),
        ('<u>apple</u> <span class="tooltip-text" title="A fungus">scab</span>', "apple scab"),
        ('<span class="info">apple <u class="has-tooltip" data-tip="A fungus">scab</u></span>', "apple scab"),
        ('<span><button>scab</button><span role="tooltip">A fungus</span></span>', "scab"),
    ],
)
def test_a_sentence_reads_as_it_is_shown(written, markup, text):
    sentence = "In the autumn the children look for {} on every branch of the old trees."
    assert written(f"<p>{sentence.format(markup)}</p>") == sentence.format(text)


def test_a_button_after_a_sentence_is_not_part_of_it():
    assert (
        html_to_markdown("<p>It rained. <button>Show all</button></p>", extractor="raw")
        == "It rained.\n\nShow all"
    )


@pytest.mark.parametrize("extractor", ["main", "raw"])
@pytest.mark.parametrize(
    ("markup", "markdown"),
    [
        (
            "<ul><li><input type=checkbox checked disabled> Prune<li><p><input type=checkbox disabled>Pick</ul>",
            "- [x] Prune\n- [ ] Pick",
        ),
        (
            "<ol type=a><li>Prune<li>Pick<ol type=I start=4><li>Pears</ol></ol>",
            "- a. Prune\n- b. Pick\n  - IV. Pears",
        ),
        (
            "<ol style='list-style-type: upper-alpha' start=26><li>Prune<li>Pick</ol>",
            "- Z. Prune\n- AA. Pick",
        ),
        ("<ol class=lowerroman><li value=49>Prune<li>Pick</ol>", "- xlix. Prune\n- l. Pick"),
        ("<ol type=a style='list-style: decimal'><li>Prune<li>Pick</ol>", "1. Prune\n2. Pick"),
    ],
)
def test_items_keep_their_ticks_and_letters(extractor, markup, markdown):
    assert f"\n\n{markdown}\n\n" in html_to_markdown(f"<article>{PROSE}{markup}{PROSE}", extractor=extractor)


def test_a_shadow_root_is_shown_with_its_slots_filled(written):
    root = (
        '<template shadowrootmode="closed"><template><p>Never shown</p></template>'
        "<p>The oldest of the trees is <slot name=kind>unknown</slot>, and it was planted <slot></slot>"
        "<slot name=end>.</slot></p></template>"
    )
    markup = f"<tree-card>{root}in the spring of 1962<span slot=kind>a russet</span></tree-card>"
    assert written(markup) == "The oldest of the trees is a russet, and it was planted in the spring of 1962."


@pytest.mark.parametrize(
    "feed",
    [
        '<?xml version="1.0"?>\n<!-- made daily -->\n<rss version="2.0"><channel><item><description>{}',
        '<feed xmlns="http://www.w3.org/2005/Atom"><entry><content type="html">{}',
        '<?xml version="1.0"?><?xml-stylesheet href="a.xsl"?><rdf:RDF xmlns="a"><item>{}',
    ],
)
def test_a_feed_is_not_a_page(feed):
    with pytest.raises(UnreadableError) as caught:
        html_to_markdown(feed.format(f"<![CDATA[{PROSE}]]>"))
    assert caught.value.reason == "not_html"


@pytest.mark.parametrize(
    ("markup", "language"),
    [
        ('<figure class="highlight bash"><table><tr><td class=code><pre>{}</pre></table></figure>', "bash"),
        (
            '<div class="language-toml highlighter-rouge"><div class=highlight><pre>{}</pre></div></div>',
            "toml",
        ),
        ('<div class="code-block" data-lang="go"><div><pre>{}</pre></div></div>', "go"),
        ('<pre><code class="hljs ruby">{}</code></pre>', "ruby"),
        ('<pre lang="sql">{}</pre>', "sql"),
        ('<pre class="src src-python">{}</pre>', "python"),
        ('<pre lang="de">{}</pre>', ""),
        ('<div class="col r"><pre>{}</pre></div>', ""),
    ],
)
def test_a_fence_has_the_language_that_a_wrapper_names(markup, language):
    assert html_to_markdown(markup.format("pick all"), extractor="raw") == f"```{language}\npick all\n```"


def test_a_button_before_an_emphasised_word_is_part_of_its_sentence():
    html = "<p>Press <button>Save</button> <em>twice</em></p>"
    assert html_to_markdown(html, extractor="raw") == "Press Save *twice*"


def test_resiliparse_keeps_the_lines_of_code_that_has_no_pre():
    html = "<p>The function below returns one, whatever it is given.</p><code>def f():\n    return 1\n</code>"
    assert "```\ndef f():\n    return 1\n```" in html_to_markdown(html, extractor="resiliparse")
