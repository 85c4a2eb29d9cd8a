"""Scoring how much of a text is stuffed with keywords.

Songs, litanies, conjugations and results overuse a few words too, but keep them in one order. Stuffing
shuffles them.
"""

from __future__ import annotations

import re
from collections import Counter

from ccrawl_dask.stages.quality.words import tokens_of

RUN_ON_SENTENCE = 400  # characters
_NUMBER_BUT_NO_YEAR = re.compile(r"(?<!\d)(?!20\d\d\b)\d")
_NEAR = 3  # words
_PASSAGE = 10  # words
_FULLY_SHUFFLED = 0.4


def keyword_score(counts: Counter[str], characters: int, sentences: list[str], run_on_share: float) -> float:
    """The share of the text in overused, shuffled words, raised by up to 60% where it has no full stops.

    `counts` are those of the tokens, and `characters` is the length of all the words.
    """
    boost = 1 + 0.6 * run_on_share
    share = (
        boost * sum(counts[word] * len(word) for word in _overused(counts, characters)) / (characters or 1)
    )
    if 12 * sum(counts[sign] for sign in "{}[]()=") > counts.total():  # code that is not marked as code
        return 0.0
    return share if share < 0.4 else min(1.0, share, boost * _shuffled_share(sentences))


def _overused(counts: Counter[str], characters: int) -> set[str]:
    """The words that occur at least four times and make up at least 1% of the text.

    Hiragana are left out: there are only some fifty, and they spell the grammar of any Japanese text.
    """
    frequent = (
        word for word, count in counts.items() if count >= 4 and 100 * count * len(word) >= characters
    )
    return {word for word in frequent if word[0].isalpha() and not "ぁ" <= word <= "ゖ"}


def _shuffled_share(sentences: list[str]) -> float:
    """The share in overused words, lowered if few of their pairs occur in both orders. A chorus counts once."""
    phrases = []
    characters = 0
    for sentence in dict.fromkeys(sentences):
        words = tokens_of(sentence.lower())
        if len(sentence) > RUN_ON_SENTENCE:
            words = _without_repeated_passages(words)
            phrases.append(words)
        elif not _NUMBER_BUT_NO_YEAR.search(sentence):  # that would be a row of data
            phrases += map(tokens_of, sentence.lower().split(","))
        characters += sum(len(word) for word in words if word[0].isalnum())
    counts = Counter(word for phrase in phrases for word in phrase)
    overused = _overused(counts, characters)
    pairs = Counter(
        (first, second)
        for phrase in phrases
        for place, first in enumerate(phrase)
        for second in phrase[place + 1 : place + 1 + _NEAR]
        if first != second and first in overused and second in overused
    )
    in_both_orders = sum(count for (first, second), count in pairs.items() if (second, first) in pairs)
    shuffled = min(1.0, in_both_orders / (pairs.total() or 1) / _FULLY_SHUFFLED)
    return shuffled * sum(counts[word] * len(word) for word in overused) / (characters or 1)


def _without_repeated_passages(words: list[str]) -> list[str]:
    seen = set()
    kept = []
    repeated_until = 0
    for place, word in enumerate(words):
        passage = tuple(words[place : place + _PASSAGE])
        if passage in seen:
            repeated_until = place + _PASSAGE
        seen.add(passage)
        if place >= repeated_until:
            kept.append(word)
    return kept
