"""Flaws that a reader sees and word F1 does not: leftovers, lost parts, and fences without their language."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser, LexborNode

from benchmarks.measure import show
from training.scores import reduce
from training.sites import BuiltPage, main_element

MAX_LEFTOVERS = 0.02
MIN_WHOLE_PAGES = 0.96
MIN_NAMED_FENCES = 0.97

_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_PARTS = (*_HEADINGS, "p", "li", "dt", "dd", "td", "th", "pre")
_CONTROL_LABEL = re.compile(
    r"advert(isement)?s?|ads?|sponsored|anzeige|werbung|publicidad|publicité|reklama|реклама|广告"
    r"|copy( code| link| to clipboard)?|copied|(read|show|see|view|load|learn) (more|less|all)|continue reading"
    r"|weiterlesen|mehr (lesen|anzeigen|erfahren)|leer más|lire la suite|share( this| this article| on \w+)?"
    r"|teilen|tweet|print|reply|quote|subscribe|sign up|close|loading|(back|scroll) to top|skip to (main )?content"
    r"|add to (cart|basket|bag)|(story|article) continues below( this)?( ad| advertisement)?"
)
_CUT_LINK = re.compile(r"\]\(([^()\s]+)\)\[[^\[\]]*\]\(\1\)")
_LINK_TARGET = re.compile(r"\]\([^()\s]*\)|\]\[[^\]]*\]|<https?://[^>]*>`|:\w+:(?=`)")
_LANGUAGE_IN_SOURCE = re.compile(
    r"(?m)^ *(?:```+ ?(?:\{code[\w-]*\} )?|\.\. (?:code-block|sourcecode):: )([\w+#]+)"
)
_NO_LANGUAGE = {"none", "default", "plain", "plaintext", "text", "txt", "output", "nohighlight"}


def leftovers(markdown: str) -> set[str]:
    """The kinds of leftover that a document has."""
    body = _rendered(markdown)
    blocks = [(node.tag or "", " ".join(node.text().split())) for node in body.iter() if node.tag != "hr"]
    found = set()
    if len(blocks) > 1 and blocks[-1][0] in _HEADINGS:
        found.add("the text ends in a heading")
    for (tag, text), (next_tag, next_text) in pairwise(blocks):
        if tag in _HEADINGS and next_tag in _HEADINGS and next_tag < tag:
            found.add("a heading is followed by a higher one")
        if text == next_text and "pre" not in (tag, next_tag):
            found.add("the same block twice in a row")
    if any(
        tag == "p" and _CONTROL_LABEL.fullmatch(text.lower().strip(" -–—.…:»›>→+!")) for tag, text in blocks
    ):
        found.add("a control's label on a line of its own")
    if _CUT_LINK.search(markdown):
        found.add("one link cut in two")
    return found


def show_leftovers(outputs: Sequence[str]) -> None:
    found = [leftovers(markdown) for markdown in outputs]
    share = sum(map(bool, found)) / len(found)
    show("pages with a leftover", f"{share:.1%}", f"<= {MAX_LEFTOVERS:.0%}", share <= MAX_LEFTOVERS)
    for kind, count in Counter(kind for kinds in found for kind in kinds).most_common():
        show(f"  {kind}", f"{count / len(found):.1%}")


def lost_parts(built: BuiltPage, markdown: str) -> list[str]:
    """The paragraphs, items, headings, cells and code blocks that are in the source and the page, but not here."""
    text = _letters(reduce(markdown))
    headings = {_letters(node.text()) for node in _rendered(markdown).css(",".join(_HEADINGS))}
    return [
        own
        for node, own in _written_parts(built)
        if _letters(own) not in (headings if node.tag in _HEADINGS else text)
    ]


def fence_languages(built: BuiltPage, markdown: str, languages: set[str]) -> Iterator[tuple[str, set[str]]]:
    """For each block of code whose markup names one of these languages: its fence's language, and those named."""
    fences: dict[str, list[str]] = {}
    for token in _MARKDOWN.parse(markdown):
        if token.type == "fence":
            fences.setdefault(_letters(token.content), []).append(token.info.lower())
    for node, own in _written_parts(built):
        if node.tag == "pre" and (written := fences.get(_letters(own))):
            language = written.pop(0)
            if named := languages & _words_around(node):
                yield language.partition("-")[0], named  # julia-repl is Julia


def languages_of(sites: Sequence[BuiltPage]) -> set[str]:
    """The languages that the authors gave to their code."""
    return {
        name.lower() for built in sites for name in _LANGUAGE_IN_SOURCE.findall(built.source)
    } - _NO_LANGUAGE


def show_sites(sites: Sequence[BuiltPage], outputs: Sequence[str]) -> None:
    pairs, languages = list(zip(sites, outputs, strict=True)), languages_of(sites)
    whole = sum(not lost_parts(*pair) for pair in pairs) / len(pairs)
    name = f"built pages with all of their source ({len(pairs)})"
    show(name, f"{whole:.1%}", f">= {MIN_WHOLE_PAGES:.0%}", whole >= MIN_WHOLE_PAGES)
    fences = [written in named for pair in pairs for written, named in fence_languages(*pair, languages)]
    right = sum(fences) / len(fences)
    name = f"fences with the language that the page names ({len(fences)})"
    show(name, f"{right:.1%}", f">= {MIN_NAMED_FENCES:.0%}", right >= MIN_NAMED_FENCES)


def _rendered(markdown: str) -> LexborNode:
    return LexborHTMLParser(_MARKDOWN.render(markdown)).css("body")[0]


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFC", text))).lower()


def _written_parts(built: BuiltPage) -> Iterator[tuple[LexborNode, str]]:
    """Each part of the page whose letters are also in the source, with its text."""
    source = _letters(_LINK_TARGET.sub("", built.source))
    inner = ",".join(_PARTS)
    for node in main_element(built.page.html, built.selector).css(inner):
        children = node.iter(include_text=True)
        own = "".join(one.text() for one in children if one.is_text_node or one.css_first(inner) is None)
        if _letters(own) and _letters(own) in source:
            yield node, own


def _words_around(pre: LexborNode) -> set[str]:
    """The words in the attributes of a block of code, and of the elements that wrap it."""
    nodes = [pre.css_first("code") or pre, pre]
    while (parent := nodes[-1].parent) is not None and len(parent.css("pre")) == 1 and not parent.css("p"):
        nodes.append(parent)
    values = (node.attributes.get(name) or "" for node in nodes for name in ("class", "data-lang", "lang"))
    return set(re.findall(r"[\w+#]+", " ".join(values).lower()))
