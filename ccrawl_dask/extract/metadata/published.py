"""A page's date of first publication."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ccrawl_dask.extract.metadata.dates import date_in_url, find_dates, parse_date
from ccrawl_dask.extract.metadata.declared import Declared
from ccrawl_dask.extract.metadata.headline import MAX_LINE, Headline, text_of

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
    r"updat|modif|edited|revised|reviewed|aktualis|geändert|bearbeitet|änderung|\bstand\b"
    r"|registriert|joined|mise? à jour|actualiz"
    r"|atualiz|aggiorna|bijgewerkt|gewijzigd|aktualiz|uppdater|güncel|обновл|оновл|ενημερ|更新|修改|수정|cập nhật"
)
_CHANGED_BEFORE = re.compile(rf"(?:{_CHANGED})\D{{0,25}}(?:\d\d?[:.]\d\d\D{{0,10}})?$", re.I)
_CHANGED_NAME = re.compile(r"updat|modif|edited", re.I)
_PUBLISHED_NAME = re.compile(r"publi|pubdate|entry-date|created", re.I)
_PUBLISHED_WORD = re.compile(
    r"publi|post|öffentlicht|erschienen|erstellt|geschrieben|written|pubblic|публик", re.I
)
_DAY_FIRST_ENGLISH = ("en-gb", "en-au", "en-nz", "en-ie", "en-in", "en-za")
_PLACE = re.compile(r"(?:[^\d,]{2,25}(?:, (?:den |le )?|\())?")
_DATELINE_END = re.compile(r"\)? ?[-–—|.:/(]")
_MAX_TIMES = 20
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
    day_first = _writes_day_first(tree)
    for value in (*declared.values("datePublished"), *declared.contents(*_PUBLISHED_META)):
        yield parse_date(value, day_first)
    for node in headline.nearest(headline.search('[itemprop~="datePublished" i]')):
        yield _date_of(node, day_first)
    yield in_url
    for node in headline.nearest(filter(_is_marked_as_published, declared.times[:_MAX_TIMES])):
        yield _date_of(node, day_first)
    for line in headline.lines():
        yield _date_in_line(line, day_first) or _dateline(line, day_first)
    for node in headline.nearest(declared.times):
        yield _date_of(node, day_first)
    for value in (*declared.values("dateCreated"), *declared.contents(*_VAGUE_META)):
        yield parse_date(value, day_first)
    for node in headline.nearest(headline.search(_NAMED_AS_DATE)):
        yield _date_of(node, day_first)


def _dateline(line: str, day_first: bool) -> str:
    """The date that opens a news report, as in "Berlin, 5 March 2024 - The council has ..."."""
    for found, start, end in find_dates(line[:50], day_first):
        opens = _PLACE.fullmatch(line, 0, start) and _DATELINE_END.match(line, end)
        return found if opens and found >= "1995" else ""
    return ""


def _writes_day_first(tree: LexborHTMLParser) -> bool:
    """Whether the page's declared language writes 5 March as 05/03."""
    language = ((tree.root.attributes.get("lang") if tree.root else "") or "").lower().replace("_", "-")
    return language in _DAY_FIRST_ENGLISH or language[:2] not in ("", "en", "zh", "ja", "ko", "tl", "fi")


def _is_marked_as_published(time: LexborNode) -> bool:
    attributes = time.attributes
    return "pubdate" in attributes or "publi" in (attributes.get("class") or "")


def _date_of(node: LexborNode, day_first: bool) -> str:
    """The date in an element's attributes or text, unless it is marked as the date of a change."""
    get = node.attributes.get
    name = f"{get('class')} {get('itemprop')}"
    if _CHANGED_NAME.search(name) and not _PUBLISHED_NAME.search(name):
        return ""
    text = text_of(node)
    label = text_of(node.prev)[-60:] if node.prev is not None else ""
    if _CHANGED_BEFORE.search(label + " " + re.split(r"\d", text, maxsplit=1)[0][:60]):
        return ""
    stated = parse_date(get("datetime") or get("content") or get("title") or "", day_first)
    return _date_in_line(text, day_first) or stated


def _date_in_line(line: str, day_first: bool) -> str:
    if len(line) > MAX_LINE:
        return ""
    for found, start, end in find_dates(line, day_first):
        before = len(line[:start].split())
        around = before + len(line[end:].split())
        if before > 3 and line.endswith(".") and not _PUBLISHED_WORD.search(line):
            break  # a sentence that mentions a date
        if found >= "1995" and around <= _MAX_WORDS_AROUND and not _CHANGED_BEFORE.search(line, 0, start):
            return found
    return ""
