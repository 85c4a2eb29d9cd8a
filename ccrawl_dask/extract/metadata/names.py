"""Clean the text of a byline or an author field into a list of names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import takewhile

from ccrawl_dask.extract.metadata.dates import find_dates
from ccrawl_dask.extract.metadata.values import plain_text

MAX_AUTHOR = 500  # characters, for all the names together
_MAX_NAME = 80
_MAX_NAME_WORDS = 7
_VERBS = (
    r"(?:written|posted|published|submitted|eingestellt|interview|words|story|text|article|geschrieben|verfasst|veröffentlicht|erstellt"
    r"|gepostet|ein (?:\w*beitrag|artikel|kommentar|interview)|[ée]crit|publi[ée]|rédigé|posté|escrito|publicado"
    r"|scritto|pubblicato|geschreven)"
)
_BY = r"(?:by|von|par|por|door|przez|af|av|oleh)"
_ROLES = (
    r"(?:authors?|autor(?:in|en|innen|a|e|es)?|auteur(?:e|s)?|autrice|verfasser(?:in)?|texte?|texto|tekst|yazar"
    r"|автор[ы]?|текст|tác giả|作者|著者|記者|记者|撰文|文|글|기자)"
)
# What introduces a name: "Written by", "By", "Author:".
INTRODUCTION = rf"(?:(?:{_VERBS} )?{_BY}(?: ?:|\b)|{_VERBS} (?:da|di|de)\b|{_ROLES} ?[:：/|])"
_LEADING = re.compile(
    rf"^(?:\W*(?:(?:view |see )?(?:all|more) (?:posts|articles) by |alle (?:beiträge|artikel) von "
    rf"|{INTRODUCTION}|{_ROLES} |(?:about the|über d(?:en|ie)) {_ROLES}\b|(?-i:di |da )))+",
    re.I,
)
_PREPOSITIONS = "on|am|le|el|il|op|in|at|um|vom|für|for"
# A date, a section or an employer follows.
_PREPOSITION = re.compile(rf"\s(?:{_PREPOSITIONS})(?:\s|$)")
# In an author field, the others are parts of names: "el Hadi", "op de Dijk", "in 't Veld".
_PREPOSITION_IN_FIELD = re.compile(
    rf"\s(?:(?:on|in(?! (?:'t|het|de[nr]?) )|at|um|für|for)\s|(?:{_PREPOSITIONS})\s*$)"
)
# The name of an institution goes on after "for" or "on".
_INSTITUTION = re.compile(
    r"(?:cent(?:er|re)|institute?|organi[sz]ation|association|society|council|commi(?:ssion|ttee)|foundation"
    r"|agency|office|bureau|departe?ment|minist(?:ry|erium)|school|college|academy|alliance|coalition|campaign"
    r"|fund|network|union|anstalt|amt|zentrum|verein|verband|gesellschaft|stiftung|schule)s? (?:for|für) "
    r"|^[^,;]*(?:council|commi(?:ssion|ttee)) on (?!\w+day\b)\w|^\w+s for (?!the )",
    re.I,
)
_PARTICLE_AND_SURNAME = re.compile(r"(?:Von|Di|Da|Av|Af|Por|Par) [^\W\d]+")
# A job or an employer, which follows a name. A title before a name, as in Professor Li Wei, is not one.
_JOB_TITLE = re.compile(
    r"\b(?:correspondent|editor|reporter|writer|columnist|contributor|analyst|producer|director|manager|lecturer"
    r"|professor(?!(?-i: [A-Z]\w+ [A-Z]))|researcher|student|candidate|officer|president|founder|ceo|cto|engineer"
    r"|scientist|journalist|photographer|consultant|specialist|advis[eo]r|developer|designer|economist|strategist"
    r"|coordinator|assistant|associate|executive|secretary|librarian|teacher|\w+ (?-i:[Ff]ellow\b)|head of"
    r"|universi\w+|institute?|department|hospital|\w*redakteur(?:in)?|\w*korrespondent(?:in)?|\w*leiter(?:in)?(?= )"
    r"|journalistin|journaliste|rédact(?:eur|rice)|professeure?|profesora?|periodista|redactora?|giornalista"
    r"|jornalista|корреспондент|редактор|обозреватель)s?\b",
    re.I,
)
_AFTER_NAMES = re.compile(
    r"\s[-–—/]\s|[|•·(\[©]|\S*[@]|https?:|\s\d"
    r"|\b(?i:updated|published|posted|veröffentlicht|aktualisiert|follow|fotos?|photos?|фото|from)\b|来源|來源"
)
_AND = re.compile(r" (?:and|und|et|y|e|en|i|и|och|og|&) |, ?|、")
_NOT_A_NAME = re.compile(
    rf"admin\w*|{_ROLES}|{_BY}|user|owner|unknown|anonym\w*|guest|none|null|undefined|default|webmaster|root"
    r"|super user|microsoft office user|.*(?:[{}<>=]|www\.|\?).*|[\W\d_]*",
    re.I,
)


def names_in(text: str, is_field: bool = False) -> list[str]:
    """The names in a byline. Empty if it holds a URL, a placeholder or a sentence instead.

    `is_field` says that the text is from a field for the author alone, where less of it is cut away.

    >>> names_in("By Ada Okafor and Li Wei | 5 March 2024")
    ['Ada Okafor', 'Li Wei']
    """
    text = plain_text(text, 2 * MAX_AUTHOR)
    for _, start, end in find_dates(text[:200]):
        text = text[:start] if text[:start].strip(" ,-–|") else text[end:]
        break
    if not (is_field and _PARTICLE_AND_SURNAME.fullmatch(text)):
        text = _LEADING.sub("", text).strip(" :")
    text = _AFTER_NAMES.split(text, maxsplit=1)[0]
    cut = (_PREPOSITION_IN_FIELD if is_field else _PREPOSITION).split(text, maxsplit=1)[0]
    institution = _INSTITUTION.search(text) if is_field else None
    if institution is None or institution.start() > len(cut):
        text = cut
    names = [name.strip(" ,:-–—/") for group in text.split(";") for name in _split(group.strip(" ,"))]
    names[1:] = [name for name in names[1:] if not _JOB_TITLE.search(name)]
    return [name for name in names if _is_name(name)]


def join_names(names: Iterable[str]) -> str:
    """The value of the `author` column: distinct names, as many as fit."""
    joined = ""
    seen = set()
    for name in names:
        if len(joined) + len(name) + 2 > MAX_AUTHOR:
            break
        if name.casefold() not in seen:
            seen.add(name.casefold())
            joined = f"{joined}; {name}" if joined else name
    return joined


def _split(text: str) -> list[str]:
    """Split a list of full names. "Okafor, Ada" and "Black and Decker" stay whole."""
    if " for " in text or " für " in text or " on " in text:
        return [text]  # an institution
    if ", and " in text and _JOB_TITLE.search(text.rpartition(", and ")[0]):  # the title ends at the comma
        first, *others = text.split(", and ")
        if first.count(",") > 1:  # "and" may end a list of titles or of subjects
            others = [one for one in others if " " in one and not _JOB_TITLE.search(one.partition(",")[0])]
        return [name for group in (first, *others) for name in _split(group)]
    parts = [part.strip() for part in _AND.split(text.replace(", and ", ", ")) if part.strip()]
    if len(parts) > 1 and " " in parts[0] and _JOB_TITLE.search(text, len(parts[0])):
        return list(takewhile(lambda part: not _JOB_TITLE.search(part), parts)) or parts[:1]
    if "、" in text or all(" " in part for part in parts):
        return parts
    if len(parts) > 1 and " " in parts[0] and text.startswith(f"{parts[0]},"):
        return [part for part in parts if " " in part]  # a name, then a place or a title
    return [text]


def _is_name(name: str) -> bool:
    is_short = 1 < len(name) <= _MAX_NAME and name.count(" ") < _MAX_NAME_WORDS
    return is_short and not _NOT_A_NAME.fullmatch(name)
