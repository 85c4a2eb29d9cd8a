"""Text that a site had read in the wrong encoding is repaired, and no other text is changed."""

import json
from html.entities import codepoint2name

import pytest

from ccrawl_dask.extract.convert import Conversion, convert, html_to_markdown, to_text
from ccrawl_dask.extract.mojibake import repair_page

TEXTS = [
    "It’s “the best” café in town — voilà, 20 °C… and only 5 €.",
    "Die Größe der Bäume überrascht, außer im Süden.",
    "Zażółć gęślą jaźń, bo się ściemnia.",
    "Паром ходит дважды в день.",
    "渡轮每天往返两次。",
    "We loved it 😀 and will be back.",
]


def as_latin_1(text):
    return text.encode().decode("latin-1")


def as_windows_1252(text):
    return "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in text.encode())


def entities(text, spell):
    return "".join(c if c.isascii() else spell(ord(c)) for c in text)


MISREADINGS = {
    "latin-1": as_latin_1,
    "windows-1252": as_windows_1252,
    "twice": lambda text: as_windows_1252(as_windows_1252(text)),
    "decimal entities": lambda text: entities(as_latin_1(text), "&#{};".format),
    "hexadecimal entities": lambda text: entities(as_latin_1(text), "&#x{:X};".format),
    "named entities": lambda text: entities(
        as_windows_1252(text), lambda c: f"&{codepoint2name[c]};" if c in codepoint2name else chr(c)
    ),
}


@pytest.mark.parametrize("misread", MISREADINGS.values(), ids=MISREADINGS)
@pytest.mark.parametrize("text", TEXTS)
def test_misread_text_is_repaired_beside_sound_text(text, misread):
    page = f"<p>{TEXTS[0]}<p>{misread(text)} &lt;b&gt;"
    assert html_to_markdown(page, extractor="raw") == f"{TEXTS[0]}\n\n{text} \\<b>"


@pytest.mark.parametrize("extractor", ["main", "raw", "resiliparse", "trafilatura", lambda html, url: html])
def test_every_extractor_and_the_metadata_get_the_repaired_page(extractor):
    author = json.dumps({"@type": "Article", "author": as_latin_1("Zoë Müller")})
    page = as_latin_1(
        f'<html><title>Zoë’s café</title><meta name=description content="{TEXTS[1]}">'
        f"<script type=application/ld+json>{author}</script><article><p>{TEXTS[0] * 6}</p></article>"
    )
    result = convert(page.encode(), "https://a.example/", "text/html", Conversion(extractor))
    assert TEXTS[0] in result.markdown
    assert result.title == "Zoë’s café"
    assert (result.metadata.description, result.metadata.author) == (TEXTS[1], "Zoë Müller")


def test_plain_text_and_an_article_in_json_are_repaired():
    assert convert(as_latin_1(TEXTS[0]).encode(), "", "", Conversion("wet")).markdown == TEXTS[0]
    assert to_text(f"<p>{as_latin_1(TEXTS[0])}".encode(), "", "text/html") == TEXTS[0]
    article = json.dumps({"articleBody": as_latin_1(TEXTS[0] * 9)})
    assert html_to_markdown(f"<script type=application/ld+json>{article}</script>") == TEXTS[0] * 9


@pytest.mark.parametrize(
    ("broken", "text"),
    [
        ("It\x92s \x93here\x94", "It’s “here”"),
        ("â€œYesâ€? she said", "“Yes” she said"),
        ("The naïve cafÃ© owner’s son", "The naïve café owner’s son"),
    ],
)
def test_partly_broken_text_is_repaired(broken, text):
    assert html_to_markdown(f"<p>{broken}") == text


@pytest.mark.parametrize(
    "page",
    [
        *TEXTS,
        "“ATÉ AMANHÃ”, disse a IRMÃ… É\xa0assim",
        "«\xa0Il a été décidé\xa0»… NESCAFÉ®",
        "„Viel Spaß“, sagte er. Gr&uuml;&szlig;e aus M&uuml;nchen",
        "Úžice, PÅ\xa0VÄG, 3 × ½, CHÂU Â",
        "ÔÙ¸øÄã½²¸öÓÐÈ¤µÄÆøÏó",
        '<a href="/cafÃ©">The menu</a>',
        "The log shows <code>cafÃ©</code> instead.",
        "<title>Why UTF-8 text breaks</title><p>An é turns into Ã©.",
    ],
)
def test_other_text_is_left_alone(page):
    assert repair_page(page.encode()) == page.encode()
