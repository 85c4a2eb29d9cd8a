"""Scoring how much of a page is a notice to the visitor: a soft 404, a bot check, a consent wall or a placeholder.

An article about such notices uses the same words, so a phrase alone decides nothing. A score weighs the
notice's sentences against the rest of the page.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from ccrawl_dask.stages.quality import phrases

# All lengths are in characters of an alphabet. A Chinese character counts as three.
_LONGEST_PAGE = 5000
_HEADLINE_WEIGHT = 400  # a title or heading that says nothing but the notice
_STATEMENT_WEIGHT = 250  # the first sentence that gives the notice to the visitor
_EXPLANATION_WEIGHT = 1000  # against the notice: well over its headline and one statement
_SUPPORT_PER_STATEMENT = 400  # so that one stray banner does not turn a whole article into support
_SHORT_SENTENCE = 60
# A notice has few whole sentences about anything else. From this many on, they count three times.
_ARTICLE_SENTENCES = 3
_HEADLINE_SLACK = 12  # the letters that a headline may have besides the phrase

_QUOTATION = re.compile(r"[\"“„«「『][^\"“”„«»「」『』\n]{1,80}+[\"“”»」』]")
_SENTENCE = re.compile(r"(?:[^.!?。！？।؟\n]++|\.(?=\w))++[.!?。！？।؟]?")
_TITLE_SEPARATOR = re.compile(r" [-–—·•»/]+ |[|｜_]| ?:: ?")
_NOT_LETTERS = re.compile(r"[\W\d_]+")
_SENTENCE_ENDS = tuple(".!?。！？।؟")

# A phrase is found if each of its groups has an alternative in the sentence, in any order.
_Phrase = tuple[tuple[str, ...], ...]


def _parse(table: str) -> list[_Phrase]:
    lines = table.replace("\n    ", "").strip().splitlines()
    return [tuple(tuple(group.split("|")) for group in line.split(" + ")) for line in lines]


class _PhraseBook:
    """Phrases, indexed by their first group so that most texts cost one quick pass."""

    def __init__(self, table: str) -> None:
        self._by_start: dict[str, list[_Phrase]] = {}
        for phrase in _parse(table):
            for start in phrase[0]:
                self._by_start.setdefault(start, []).append(((start,), *phrase[1:]))
        self._ascii_starts = [start for start in self._by_start if start.isascii()]

    def found_in(self, text: str) -> list[_Phrase]:
        starts = [one for one in (self._ascii_starts if text.isascii() else self._by_start) if one in text]
        return [phrase for start in starts for phrase in self._by_start[start] if _has(text, phrase)]


@dataclass(frozen=True)
class _Notice:
    statements: _PhraseBook
    headlines: frozenset[str]
    support: tuple[str, ...]
    longest_support: int
    # How many different words of support the page must have. A recipe may say "we use cookies".
    fewest_support: int

    @classmethod
    def of(cls, statements: str, headlines: str, support: str, longest: int, fewest: int = 0) -> _Notice:
        titles = frozenset(_NOT_LETTERS.sub("", line) or line for line in _words(headlines))
        return cls(_PhraseBook(statements), titles, _words(support), longest, fewest)


def _words(table: str) -> tuple[str, ...]:
    return tuple(table.strip().replace("\n", "|").split("|"))


_NOTICES = {
    "soft_404_score": _Notice.of(phrases.NOT_FOUND, phrases.NOT_FOUND_TITLES, phrases.NOT_FOUND_SUPPORT, 150),
    "bot_check_score": _Notice.of(
        phrases.BOT_CHECK, phrases.BOT_CHECK_TITLES, phrases.BOT_CHECK_SUPPORT, 250
    ),
    "consent_wall_score": _Notice.of(
        phrases.CONSENT, phrases.CONSENT_TITLES, phrases.CONSENT_SUPPORT, 600, 2
    ),
    "placeholder_score": _Notice.of(
        phrases.PLACEHOLDER, phrases.PLACEHOLDER_TITLES, phrases.PLACEHOLDER_SUPPORT, 250, 1
    ),
}
NOTICE_SIGNALS = tuple(_NOTICES)
_TO_THE_VISITOR = _words(phrases.TO_THE_VISITOR)
_EXPLAINING = _words(phrases.EXPLAINING)
_EXPLAINING_TITLES = _words(phrases.EXPLAINING_TITLES)


def notice_scores(text: str, title: str, other_length: int, density: float) -> dict[str, float | None]:
    """A score from 0 to 1 for each kind of notice.

    `other_length` is the amount of code, formulas and tables. `density` is how many letters of an alphabet
    one character of this text is worth.
    """
    scores: dict[str, float | None] = dict.fromkeys(_NOTICES, 0.0)
    if len(text) * density > _LONGEST_PAGE:
        return scores
    text = _QUOTATION.sub(" ", _folded(text))  # a quoted notice is being talked about
    titles = [*_TITLE_SEPARATOR.split(_folded(title[:200])), *text[:200].split("\n", 3)[:3]]
    for line in (titles[0].strip("¿?？"), text.partition("\n")[0].strip("¿?？")):
        if len(line) < 80 and (line.startswith(_EXPLAINING_TITLES) or line.endswith(_EXPLAINING_TITLES)):
            return scores
    headlines = [_NOT_LETTERS.sub("", line) or line.strip() for line in titles if 0 < len(line) < 80]
    for signal, notice in _NOTICES.items():
        found = notice.statements.found_in(text)
        has_headline = not notice.headlines.isdisjoint(headlines)
        if found and has_headline and signal == "placeholder_score":
            scores[signal] = 1.0  # a server's own page goes on to explain how to set it up
            continue
        if found and not has_headline:
            has_headline = any(_is_only(line, phrase, density) for line in titles for phrase in found)
        if (found or has_headline) and sum(map(text.__contains__, notice.support)) >= notice.fewest_support:
            weight, rest = _weigh(notice, found, text, density, has_headline)
            scores[signal] = weight / ((weight + rest + other_length) or 1)
    return scores


def _folded(text: str) -> str:
    return text.replace("İ", "i").lower().replace("’", "'").replace("\xa0", " ").replace("ё", "е")


def _has(text: str, phrase: _Phrase) -> bool:
    return all(any(map(text.__contains__, group)) for group in phrase)


def _is_only(line: str, phrase: _Phrase, density: float) -> bool:
    """Whether the line says the phrase and little else."""
    if len(line) >= 80 or not _has(line, phrase) or line.endswith(("?", "？")):
        return False
    for group in phrase:
        line = line.replace(max(filter(line.__contains__, group), key=len, default="\n"), "")
    return len(_NOT_LETTERS.sub("", line)) * density <= _HEADLINE_SLACK


def _weigh(
    notice: _Notice, found: list[_Phrase], text: str, density: float, has_headline: bool
) -> tuple[float, float]:
    """The weight of the notice, and that of the rest of the prose."""
    statements, is_explained = 0, False
    stated = support = rest = 0.0
    other_sentences: list[float] = []
    for sentence in _SENTENCE.findall(text):
        length = len(sentence) * density
        if any(map(sentence.__contains__, _EXPLAINING)):
            rest += length
            is_explained = True
        elif any(_has(sentence, phrase) for phrase in found):
            if length <= _SHORT_SENTENCE or any(map(sentence.__contains__, _TO_THE_VISITOR)):
                stated += length if statements else max(length, _STATEMENT_WEIGHT)
                statements += 1
            else:
                support += length
        elif length <= notice.longest_support and any(map(sentence.__contains__, notice.support)):
            support += length
        elif length <= _SHORT_SENTENCE and not sentence.endswith(_SENTENCE_ENDS):
            rest += length / 2  # menus and lists of other pages surround many notices
        else:
            rest += length
            if sentence.endswith(_SENTENCE_ENDS) and not any(map(sentence.__contains__, _TO_THE_VISITOR)):
                other_sentences.append(length)
    if len(other_sentences) >= _ARTICLE_SENTENCES:
        rest += 2 * sum(other_sentences)
    if has_headline:
        stated += _HEADLINE_WEIGHT
    if is_explained:
        rest += _EXPLANATION_WEIGHT
    # With no statement to the visitor, only a very short page can be a notice.
    counted = min(support, _SUPPORT_PER_STATEMENT * statements or 2 * _SHORT_SENTENCE * bool(found))
    return stated + counted, rest + support - counted
