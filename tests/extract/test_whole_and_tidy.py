"""`main` keeps the parts of a text that look like menus, and leaves out the scraps that look like text."""

import pytest

from benchmarks.flaws import leftovers, lost_parts
from ccrawl_dask.extract.convert import html_to_markdown
from training.pages import LabelledPage
from training.sites import BuiltPage

STORY = [
    "The observatory on the hill opens its dome on the first clear Friday of each month, and entry is free.",
    "Its telescope was built by a local clockmaker, and is still turned by the weights that he cast for it.",
    "Visitors should bring a warm coat and a torch with a red filter, since white light spoils the view.",
    "In winter the queue forms early, because the rings of Saturn can be seen from about six in the evening.",
]
PLAIN = "\n\n".join(["# Nights at the dome", *STORY])
NEWS = "<meta property=article:published_time content=2024-03-01>"


def page(
    middle="", end="", top="<h1>Nights at the dome</h1>", head="", title="Nights at the dome | Hill Post"
):
    first, second, third, fourth = (f"<p>{text}</p>" for text in STORY)
    return (
        f"<title>{title}</title>{head}<body><nav>{'<a href=/x>Section</a> ' * 5}</nav><div class=page>{top}"
        f"<div class=text>{first}{second}{middle}{third}{fourth}{end}</div></div><footer>© Hill Post</footer>"
    )


def links(target, count=4):
    return "".join(f"<li><a href={target}{n}>A guide to the planets, part {n}</a>" for n in range(count))


@pytest.mark.parametrize(
    "scrap",
    [
        "<p>Advertisement</p>",
        "<p>- Anzeige -</p>",
        "<p>Loading…</p>",
        "<h3>Re: Nights at the dome</h3>",
        "<p><a href=/more>Read more »</a></p>",
        "<p>This slideshow requires JavaScript.</p>",
        "<p><b>Read also:</b> <a href=/comet-seen-over-the-hill>A comet was seen over the hill last night</a></p>",
        f"<h3>Related stories</h3><ul>{links('/story-')}</ul>",
        f"<div class=lede><p>{STORY[1]}</p></div>",
        f"<div class=d-md-none><p>{STORY[0]}</p></div>",
        f"<div id=changelog class=expandable hidden><p>{'Corrected the opening hours. ' * 9}</p></div>",
    ],
)
def test_a_scrap_in_the_text_goes(scrap):
    assert html_to_markdown(page(scrap)) == PLAIN


@pytest.mark.parametrize(
    "end",
    [
        "<h2>Comments</h2>",
        "<h2>Our partners</h2><div class=share><a href=/a>One</a> <a href=/b>Two</a></div>",
        "<p>If you liked this story, please consider making a donation.</p>",
    ],
)
def test_a_closing_scrap_goes(end):
    assert html_to_markdown(page(end=end)) == PLAIN


@pytest.mark.parametrize(
    ("markup", "kept"),
    [
        (
            "<h2>Advertisement</h2><p>The club has never paid for one, and does not mean to.</p>",
            "## Advertisement",
        ),
        ("<dl><dt>close</dt><dd>Shuts the dome.</dd><dt>print</dt><dd>Prints the log.</dd></dl>", "close"),
        ("<p>Turn, turn, old wheel.</p><p>Turn, turn, old wheel.</p>", "wheel.\n\nTurn, turn"),
        ("<pre>Copy</pre><pre>Copy</pre>", "Copy\n```\n\n```\nCopy"),
        ("<p>“We thank all those who support us,” the keeper said.</p>", "the keeper said"),
        ("<p>Related: the dome and the clock share a single drive.</p>", "single drive"),
        (
            "<p>My mother worked two jobs to support me through college, and I never thanked her.</p>",
            "two jobs",
        ),
        (
            "<p>The dog would follow me on every <a href=/walks>walk</a> for eleven years after that.</p>",
            "The dog",
        ),
        ("<p>If you make a charitable donation before the new year, you can deduct it.</p>", "deduct it"),
        ("<p>Die Soldaten unterstützen uns noch bis zum Freitag beim Aufräumen der Kuppel.</p>", "Soldaten"),
        ("<blockquote><p>Please support us when the water rises, as we supported you.</blockquote>", "water"),
        ("<div class=support-answer><p>Reset the drive, and then subscribe to our feed.</div>", "Reset"),
        ("<ol><li><p>Parsing<li><p>Loading<li><p>Advertisement<li><p>Linking</ol>", "3. Advertisement"),
        ("<dl><dt>Werbung<dd>advertisement<dt>Haus<dd>house</dl>", "advertisement"),
        (f"<p><b>Loading</b></p><p>{STORY[1][::-1]}</p>", "Loading"),
        (f"<h2>Re: Planning application 24</h2><p>{STORY[1].upper()}</p>", "## Re: Planning"),
    ],
)
def test_text_that_resembles_a_scrap_stays(markup, kept):
    assert kept in html_to_markdown(page(end=markup))


def test_a_heading_with_no_section_is_not_written_as_one():
    markdown = html_to_markdown(page("<h4>For families</h4><h2>What to bring</h2>"))
    assert "#### " not in markdown and "## What to bring" in markdown


@pytest.mark.parametrize(
    ("title", "top"),
    [
        ("Nights at the dome | Hill Post", "<h1>Nights at the dome</h1><h2>Nights at the Dome.</h2>"),
        (
            "Nights at the dome | Hill Post",
            "<p><a href=/>Home</a> Nights at the dome</p><h1>Nights at the dome</h1>",
        ),
        ("Hill Post | Nights at the dome", "<h1><a href=/>Hill Post</a></h1><h1>Nights at the dome</h1>"),
        (
            "Nights at the dome — The Hill Observatory 4.2 documentation",
            "<h1><a href=/>The Hill Observatory 4.2 documentation</a></h1><h1>Nights at the dome</h1>",
        ),
        (
            "Visiting - The Hill Observatory Handbook",
            "<h1 class=menu-title>The Hill Observatory Handbook</h1><h1>Nights at the dome</h1>",
        ),
    ],
)
def test_the_title_comes_once_and_without_the_name_of_the_site(title, top):
    assert html_to_markdown(page(top=top, title=title)) == PLAIN


def test_the_summary_under_the_title_stays():
    summary = "A telescope of 1880 still draws a crowd on every clear Friday"
    top = (
        f"<header><h1>Nights at the dome</h1><div class=standfirst>{summary}</div><a href=/a>Ann</a></header>"
    )
    assert html_to_markdown(page(top=top)).startswith(f"# Nights at the dome\n\n{summary}\n\n{STORY[0]}")


@pytest.mark.parametrize(
    ("markup", "markdown"),
    [
        ("<a href=/m>n</a><a href=/m>ew moon</a>", "[new moon](/m)"),
        ("<a href=/m><b>new</b></a><a href=/m> moon</a>", "[**new** moon](/m)"),
        ("The dome at dusk.<span class=photo-credit>Ann Lee</span>", "The dome at dusk. Ann Lee"),
        ("<span>The dome at dusk.</span><span>Photo: Ann</span>", "The dome at dusk. Photo: Ann"),
        ("The dome at dusk<small>Photo: Ann</small>", "The dome at dusk Photo: Ann"),
        ("On the 10<small>th</small>, H<small>ELLO</small>", "On the 10th, HELLO"),
        ("<span class=term>toning<span class=tip>Yellow paper</span></span>", "toning Yellow paper"),
        ("<span>The dome</span><span>© Ann</span>", "The dome © Ann"),
        ("Monday | Friday<br>--- | ---", "Monday | Friday  \n\\--- | ---"),
    ],
)
def test_a_line_is_written_in_one_piece(markup, markdown):
    assert html_to_markdown(f"<p>{markup}</p>", extractor="raw") == markdown


@pytest.mark.parametrize("shape", ["<ul>{}</ul>", "<div class=links><ul>{}</ul></div>"])
@pytest.mark.parametrize("head", ["", NEWS])
@pytest.mark.parametrize("place", ["middle", "end"])
def test_a_list_of_references_stays_with_its_heading(place, head, shape):
    items = "".join(f"<li><a href=https://{host}.example/>A guide to the planets</a>" for host in "abcd")
    markdown = html_to_markdown(page(**{place: f"<h2>Sources</h2>{shape.format(items)}"}, head=head))
    assert "## Sources" in markdown and markdown.count("A guide to the planets") == 4


def test_a_manual_keeps_its_contents_notes_and_exercises():
    manual = (
        f"<main><section id=top><h1>Aiming</h1><div class='contents topic'><p>Contents</p><ul>{links('#s')}</ul></div>"
        f"<p>{STORY[1]}</p><pre>aim --at saturn</pre><div class='admonition seealso'><p><a href=/b>Focusing</a></div>"
        f"<section id=try><h2>Exercises</h2><ol>{links('/exercise')}</ol></section></section></main>"
    )
    assert html_to_markdown(manual) == html_to_markdown(manual, extractor="raw")


@pytest.mark.parametrize(
    "rows",
    [
        "<div class=r><div>Keeper</div><div>Ann Lee</div></div><div class=r><div>Lens</div><div>Flint</div></div>",
        "<div><span>Keeper</span> <span>Ann Lee</span></div>",
        "<div>Keeper: Ann Lee</div><div>Lens: Flint</div>",
    ],
)
def test_short_rows_between_paragraphs_stay(rows):
    markdown = html_to_markdown(page(rows))
    assert "Keeper" in markdown and "Ann Lee" in markdown


@pytest.mark.parametrize(
    ("markdown", "count"),
    [
        (PLAIN, 0),
        ("```\n# a comment\n```", 0),
        ("Text\n\n## End", 1),
        ("### Small\n\n## Large\n\nText", 1),
        ("# Same\n\nSame\n\nRead more\n\n[n](u)[ew](u)", 3),
    ],
)
def test_the_benchmark_counts_leftovers(markdown, count):
    assert len(leftovers(markdown)) == count


def test_the_benchmark_finds_lost_parts():
    html = "<main><h2>Notes</h2><p>Notes are <b>short</b>.<ul><li>One<li>Generated</ul></main>"
    built = BuiltPage(
        LabelledPage("", "", "", html, ""), "main", "## Notes\nNotes are **short**.\n- [One](u)"
    )
    assert lost_parts(built, "Notes are short.") == ["Notes", "One"]
    assert lost_parts(built, "## Notes\n\nNotes are short.\n\n- One") == []


def test_a_frame_left_open_in_noscript_does_not_swallow_the_page():
    top = "<noscript><iframe src=/count /></noscript><h1>Nights at the dome</h1>"
    assert html_to_markdown(page(top=top)) == PLAIN


def test_a_linked_question_between_its_topic_and_a_longer_site_name_is_the_title():
    title = "stars - Nights at the dome - The Hill Post Answers"
    markdown = html_to_markdown(
        page(top="<h1><a href=/q/1>Nights at the dome</a></h1>", title=title), links=False
    )
    assert markdown == PLAIN


def test_a_short_card_that_is_repeated_for_other_screens_is_written_once():
    cards = "".join(
        f"<div class=size{n}><h2>Tickets</h2><p>Entry is free for all.</p></div>" for n in range(3)
    )
    assert html_to_markdown(page(middle=cards)).count("## Tickets\n\nEntry is free for all.") == 1


def test_lines_of_a_dialogue_stay():
    markdown = html_to_markdown(page("<p class=speaker-a>Goodbye.</p><p class=speaker-b>Goodbye.</p>"))
    assert markdown.count("Goodbye.") == 2


def test_a_fence_has_its_language_once():
    markdown = html_to_markdown(
        page("<div class=language-js><span class=lang>js</span><pre>let a</pre></div>")
    )
    assert markdown.count("js") == 1 and "```js" in markdown
    assert "```bash" in html_to_markdown(
        page("<pre data-syntaxhighlighter-params='brush: bash; x: y'>ls</pre>")
    )


@pytest.mark.parametrize(
    ("title", "top", "start"),
    [
        ("Domes – Notes from a Country Parish", "<h1 class=entry-title><a href=/a>Domes</a></h1>", "# Domes"),
        (
            "Domes - What the records tell us",
            "<h1>Domes</h1><h2>What the records tell us</h2>",
            "# Domes\n\n## What",
        ),
        (
            "Post | Domes of the lower valley",
            "<h1>Domes of the lower valley</h1><h1>Preface</h1>",
            "# Domes of",
        ),
        ("Shop | Dome kit 90", "<div class=brand-header><h1>Dome kit 90</h1></div>", "# Dome kit"),
    ],
)
def test_the_pages_own_title_stays(title, top, start):
    assert html_to_markdown(page(top=top, title=title), links=False).startswith(start)


@pytest.mark.parametrize(
    "text", ["<p>Turn the dome,</p><p>and wait.</p>", "<ul><li>Turn the dome<li>Wait</ul>"]
)
def test_text_with_the_words_of_the_title_stays(text):
    html = page(top="<h1>Turn the dome</h1>", title="Turn the dome | Poems").replace(
        "=text>", f"=text>{text}"
    )
    assert html_to_markdown(html).count("Turn the dome") == 2


@pytest.mark.parametrize("name", ["automobile", "mobile-offer"])
def test_entries_that_share_a_sentence_are_no_copies_for_narrow_screens(name):
    terms = (
        "<p>Each comes with a warranty of five years, with help at the roadside, and with free servicing.</p>"
    )
    entries = "".join(f"<div class={name}><h3>Model {n}</h3>{terms}</div>" for n in range(3))
    assert html_to_markdown(page(entries)).count("### Model") == 3


def test_a_list_stays_with_the_sentence_that_introduces_it():
    sentence = "<p>The keeper recommends that every visitor should read these before the first evening:</p>"
    markdown = html_to_markdown(page(end=f"{sentence}<ul class=m-0>{links('/guide')}</ul>", head=NEWS))
    assert markdown.count("A guide to the planets") == 4


def test_rows_after_the_last_paragraph_stay():
    rows = "<div class=r><div>Height</div><div>4.2 m</div></div><div class=r><div>Lens</div><div>Flint</div></div>"
    assert html_to_markdown(page(end=rows)) == f"{PLAIN}\n\nHeight\n\n4.2 m\n\nLens\n\nFlint"
