"""A page's date of first publication."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date
from functools import cache, partial

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ccrawl_dask.extract.language import identify
from ccrawl_dask.extract.metadata.dates import date_in_url, find_dates, is_version, may_have_date, parse_date
from ccrawl_dask.extract.metadata.declared import Declared
from ccrawl_dask.extract.metadata.headline import MAX_LINE, Headline, text_of
from ccrawl_dask.extract.metadata.names import INTRODUCTION

_PUBLISHED_META = """
    article:published_time og:article:published_time og:published_time article:published article.published
    datepublished citation_publication_date citation_date citation_online_date prism.publicationdate
    dc.date.issued dcterms.issued parsely-pub-date sailthru.date cxenseparse:recs:publishtime cxenseparse:publishtime
    pubdate publishdate publish-date publish_date published-date published_date published_time published_at
    publication_date publication-date publicationdate originalpublicationdate og:pubdate og:release_date
""".split()  # noqa: SIM905
# These do not say which date they are, and some sites fill them with the last change.
_VAGUE_META = (
    "dc.date.created",
    "dcterms.created",
    "datecreated",
    "created",
    "date",
    "dc.date",
    "dcterms.date",
)
_NAMED_AS_DATE = ",".join(f'[class*="{word}" i]' for word in ("date", "datum", "meta"))
_CHANGED = (
    r"updat(?!es)|modif|edited|revised|reviewed|aktualis|geändert|bearbeitet|änderung|\bstand\b"
    r"|registriert|joined|mise? à jour|actualiz"
    r"|atualiz|aggiorna|bijgewerkt|gewijzigd|aktualiz|uppdater|güncel|обновл|оновл|ενημερ|更新|修改|수정|cập nhật"
)
# "Born" after another word is a surname. A bar or a bullet ends the phrase.
_OTHER_EVENT = (
    r"\b(?:(?-i:born)|(?<!\w )born|died|closes|deadline|expires?|until|geboren|gestorben|anmeldeschluss)\b"
    r"(?![^\d|•·]{0,25}[|•·])"
)
# A whole line that names the date in the next one: "Updated on", "Date modified", "Page last reviewed:".
_OTHER_LABEL = re.compile(
    r"(?!published|posted|written)"
    r"(?:(?:\w+ )?last |date |zuletzt |letzte |laatst |senast |dernière |[úu]ltim[ao] |最[終后後]"
    r"|(?=.*[:：]$)(?:\w+ ){1,3})?"
    rf"(?:{_CHANGED}|{_OTHER_EVENT})\w{{0,8}}(?: \w{{1,4}})? ?[:：]?",
    re.I,
)
_CHANGED_AFTER = re.compile(rf" ?\((?:last )?(?:{_CHANGED})\w{{0,8}}\)", re.I)
_CHANGED_BEFORE = re.compile(rf"(?:{_CHANGED}|{_OTHER_EVENT})\D{{0,25}}(?:\d\d?[:.]\d\d\D{{0,10}})?$", re.I)
_CHANGED_NAME = re.compile(r"updat|modif|edited", re.I)
_PUBLISHED_NAME = re.compile(r"publi|pubdate|entry-date|created", re.I)
_PUBLISHED_WORD = re.compile(
    r"publi|post|öffentlicht|erschienen|erstellt|geschrieben|written|pubblic|публик", re.I
)
_PLACE = re.compile(r"(?:[^\d,]{2,25}(?:, (?:den |le )?|\())?")
_DATELINE_END = re.compile(r"\)? ?[-–—|.:/(]")
_MAX_TIMES = 20
_MAX_PARAGRAPHS = 10
_MAX_WORDS_AROUND = 12


def published_of(tree: LexborHTMLParser, declared: Declared, headline: Headline, urls: list[str]) -> str:
    """The date as YYYY-MM-DD, from the most reliable source that has one. `urls` are the page's own."""
    in_url = next(filter(None, map(date_in_url, urls)), "")
    found = next(filter(None, _candidates(tree, declared, headline, in_url)), "")
    # Timestamps are often in UTC, while the URL has the publisher's own day.
    if in_url and abs(date.fromisoformat(found) - date.fromisoformat(in_url)).days == 1:
        return in_url
    return found


def _candidates(tree: LexborHTMLParser, declared: Declared, headline: Headline, in_url: str) -> Iterator[str]:
    """Yield dates from the most reliable source to the least, so that slow searches run only when needed."""
    language = ((tree.root.attributes.get("lang") if tree.root else "") or "").lower().replace("_", "-")
    for value in (*declared.values("datePublished"), *declared.contents(*_PUBLISHED_META)):
        yield parse_date(value, language)
    for node in headline.nearest(headline.search('[itemprop~="datePublished" i]')):
        yield _date_of(node, language)
    yield in_url
    for node in headline.nearest(filter(_is_marked_as_published, declared.times[:_MAX_TIMES])):
        yield _date_of(node, language)
    in_text = cache(partial(_language_of, tree, language))  # it is slow, and many pages have no date to read
    label = ""  # in a table or a list of definitions, it is the line before the date
    for line in headline.lines():
        if may_have_date(line[: MAX_LINE + 1]) and (
            not _OTHER_LABEL.fullmatch(label) or _PUBLISHED_WORD.search(_before_digits(line))
        ):
            yield _date_in_line(line, in_text()) or _dateline(line, in_text())
        label = line
    for node in headline.nearest(declared.times):
        yield "" if _is_in_sentence(node) else _date_of(node, in_text())
    for value in (*declared.values("dateCreated"), *declared.contents(*_VAGUE_META)):
        yield parse_date(value, in_text())
    for node in headline.nearest(headline.search(_NAMED_AS_DATE)):
        yield _date_of(node, in_text())


def _language_of(tree: LexborHTMLParser, declared: str) -> str:
    """The language of the first paragraphs if none is declared, or English, which is the default of many themes."""
    if declared not in ("", "en", "en-us"):
        return declared
    code, confidence = identify(" ".join(map(text_of, tree.css("h1,p")[:_MAX_PARAGRAPHS])))
    return code if confidence >= 0.8 else declared


def _dateline(line: str, language: str) -> str:
    """The date that opens a news report, as in "Berlin, 5 March 2024 - The council has ..."."""
    for found, start, end in find_dates(line[:50], language):
        opens = _PLACE.fullmatch(line, 0, start) and _DATELINE_END.match(line, end)
        is_other = _CHANGED_AFTER.match(line, end) or is_version(line, start, end, language)
        return found if opens and found >= "1995" and not is_other else ""
    return ""


def _is_marked_as_published(time: LexborNode) -> bool:
    attributes = time.attributes
    return "pubdate" in attributes or "publi" in (attributes.get("class") or "")


def _date_of(node: LexborNode, language: str) -> str:
    """The date in an element's attributes or text, unless it is marked as the date of a change."""
    get = node.attributes.get
    name = f"{get('class')} {get('itemprop')}"
    if _CHANGED_NAME.search(name) and not _PUBLISHED_NAME.search(name):
        return ""
    text = text_of(node)
    if _CHANGED_BEFORE.search(_label_of(node) + " " + _before_digits(text)):
        return ""
    stated = parse_date(get("datetime") or get("content") or get("title") or "", language)
    return _date_in_line(text, language) or stated


def _before_digits(text: str) -> str:
    """The words that introduce the date in a text."""
    return re.split(r"\d", text[:60], maxsplit=1)[0]


def _label_of(node: LexborNode) -> str:
    """The text just before an element, or before the cell or definition that starts with it."""
    before = node.prev
    if before is not None and before.is_empty_text_node:
        before = before.prev
    if before is None and (parent := node.parent) is not None and parent.tag in ("dd", "td"):
        return _label_of(parent)
    if before is None or before.tag in ("a", "h1"):  # a link to a section, or the headline
        return ""
    return text_of(before)[-60:]


def _is_in_sentence(time: LexborNode) -> bool:
    """Whether a `<time>` is a date that the text mentions."""
    before, after = (
        text_of(one) if one is not None and one.is_text_node else "" for one in (time.prev, time.next)
    )
    is_byline = _PUBLISHED_WORD.search(before) or re.match(INTRODUCTION, before, re.I)
    return len(before.split()) > 3 and len(after.split()) > 3 and not is_byline


def _date_in_line(line: str, language: str) -> str:
    if len(line) > MAX_LINE:
        return ""
    for found, start, end in find_dates(line, language):
        if is_version(line, start, end, language):
            continue
        before = len(line[:start].split())
        around = before + len(line[end:].split())
        if before > 3 and line.endswith(".") and not _PUBLISHED_WORD.search(line):
            break  # a sentence that mentions a date
        is_other_date = _CHANGED_BEFORE.search(line, 0, start) or _CHANGED_AFTER.match(line, end)
        if found >= "1995" and around <= _MAX_WORDS_AROUND and not is_other_date:
            return found
    return ""
