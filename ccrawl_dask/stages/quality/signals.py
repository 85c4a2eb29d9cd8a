"""The numbers that describe a document's prose. Each is a column of a curated dataset."""

from __future__ import annotations

import re
from collections import Counter

import pyarrow as pa

from ccrawl_dask.stages.quality.mojibake import mojibake_share
from ccrawl_dask.stages.quality.notices import NOTICE_SIGNALS, notice_scores
from ccrawl_dask.stages.quality.words import (
    DUPLICATE_NGRAMS,
    TOP_NGRAMS,
    ngram_characters,
    script_lengths,
    tokens_of,
)
from ccrawl_dask.text.prose import Prose

# Longer prose is measured on its start, which bounds the time and memory of one document.
MEASURED_CHARACTERS = 1_000_000

_NGRAM_SIGNALS = {n: f"top_{n}gram_share" for n in TOP_NGRAMS} | {
    n: f"duplicate_{n}gram_share" for n in DUPLICATE_NGRAMS
}
COUNTS = ("text_length", "words", "stop_words")
SHARES = (
    "prose_share",
    "unspaced_share",
    "mojibake_share",
    "number_share",
    "repeated_share",
    "duplicate_paragraph_share",
    "duplicate_paragraph_char_share",
    "duplicate_line_share",
    "duplicate_line_char_share",
    "bullet_line_share",
    "ellipsis_line_share",
    "punctuated_line_share",
    "short_line_share",
    "alphabetic_word_share",
    *NOTICE_SIGNALS,
    "keyword_score",
)
_RATIOS = (*_NGRAM_SIGNALS.values(), "mean_word_length", "hash_ratio", "ellipsis_ratio", "line_word_ratio")
SIGNALS = [
    *(pa.field(name, pa.int64()) for name in COUNTS),
    *(pa.field(name, pa.float32()) for name in (*SHARES, *_RATIOS)),
]

Signals = dict[str, float | None]

_STOP_WORDS = frozenset({"the", "be", "to", "of", "and", "that", "have", "with"})
_SENTENCE_ENDS = ".!?。！？｡．।॥؟۔։።፧။។៕།‼⁇⁈⁉"
_SENTENCE = re.compile(f"[^{_SENTENCE_ENDS}\n ][^{_SENTENCE_ENDS}\n]*+")
_LINE_ENDS = frozenset(_SENTENCE_ENDS)
_LETTERS = re.compile(r"[^\W\d_]+")
_SHORT_LINE = 30
_RUN_ON_SENTENCE = 400
# Numbers that come with this many letters of sentences, code or formulas are a page's data.
_EXPLANATION = 150


def signals_of(prose: Prose, title: str) -> Signals:
    """Every signal in `SIGNALS`. One that has no meaning for this document is None."""
    text = prose[:MEASURED_CHARACTERS]
    size = len(text) or 1
    tokens = tokens_of(text)
    token_count = len(tokens) or 1
    counts = Counter(tokens)
    words, alphabetic, word_characters, number_characters = _count_words(counts)
    wide, hangul, southeast_asian = script_lengths(text)
    lines = list(filter(None, text.split("\n")))
    sentences = _SENTENCE.findall(text)
    ngrams = ngram_characters(tokens)

    # A Chinese character says about as much as three letters, and a Korean syllable as two.
    prose_length = word_characters + 2 * wide + hangul
    code_length = min(len(prose.code), 2 * _letters(prose.code)) + len(prose.formulas)
    table_letters = _letters(prose.tables)
    other_length = code_length + table_letters
    text_length = prose_length + other_length
    table_digits = sum(map(prose.tables.count, "0123456789")) if prose.tables else 0
    number_share = (number_characters + table_digits) / (prose_length + table_letters + table_digits or 1)
    signals: Signals = {_NGRAM_SIGNALS[n]: characters / size for n, characters in ngrams.items()}
    signals |= _line_signals(text, lines, prose.bullet_lines)
    signals |= notice_scores(text, title, other_length, (size + 2 * wide + hangul) / size)
    signals |= {
        "text_length": text_length,
        "words": words + _words_past_the_limit(prose),
        "stop_words": len(counts.keys() & _STOP_WORDS),
        "prose_share": prose_length / (text_length or 1),
        "unspaced_share": min(1.0, (3 * wide + southeast_asian) / (prose_length or 1)),
        "mojibake_share": mojibake_share(text if len(text) > len(prose.tables) else text + prose.tables),
        "number_share": number_share,
        # A phrase that is repeated with no full stop between the copies shows only in the n-grams.
        "repeated_share": max(_repeats(sentences)[1] / size, _excess(ngrams[10] / (word_characters or 1))),
        "keyword_score": _keyword_score(counts, word_characters, sentences, size),
        "alphabetic_word_share": alphabetic / token_count,
        "mean_word_length": word_characters / (words or 1),
        "hash_ratio": text.count("#") / token_count,
        "ellipsis_ratio": (text.count("...") + text.count("…")) / token_count,
        "line_word_ratio": max(0, len(lines) - 1) / token_count,
    }
    if number_share > 0.5 and code_length + _explanation(lines) >= _EXPLANATION:
        signals["number_share"] = None
    if 2 * southeast_asian > word_characters:  # Thai and Lao end a sentence with a space
        signals["punctuated_line_share"] = None
    return signals


def _count_words(counts: Counter[str]) -> tuple[int, int, int, int]:
    """The number of words, of words with a letter, of characters in words, and of characters in numbers."""
    words = alphabetic = characters = number_characters = 0
    for token, count in counts.items():
        if token.isalpha():
            alphabetic += count
        elif len(token) == 1 and not token.isdigit():
            continue
        elif _LETTERS.search(token):
            alphabetic += count
            if token.isalnum() and 2 * sum(map(str.isdigit, token)) >= len(token):  # a hash or a code
                number_characters += count * len(token)
        elif token[0].isdigit():
            number_characters += count * len(token)
        else:
            continue
        words += count
        characters += count * len(token)
    return words, alphabetic, characters, number_characters


def _words_past_the_limit(prose: str) -> int:
    step = MEASURED_CHARACTERS
    return sum(
        _count_words(Counter(tokens_of(prose[start : start + step])))[0]
        for start in range(step, len(prose), step)
    )


def _letters(text: str) -> int:
    if not text:
        return 0
    text = text[:MEASURED_CHARACTERS]
    wide, hangul, _ = script_lengths(text)
    return sum(map(len, _LETTERS.findall(text))) + 2 * wide + hangul


def _explanation(lines: list[str]) -> int:
    """The letters in the distinct lines that are long and hold few digits."""
    lengths = (_letters(line) for line in set(lines) if 5 * sum(map(str.isdigit, line)) < len(line))
    return sum(length for length in lengths if length > 40)


def _repeats(texts: list[str]) -> tuple[int, int]:
    """How many of the texts equal an earlier one, and the characters in those."""
    distinct = set(texts)
    if len(distinct) == len(texts):
        return 0, 0
    return len(texts) - len(distinct), sum(map(len, texts)) - sum(map(len, distinct))


def _excess(share: float) -> float:
    """How far a share is above one half, from 0 to 1. Useful lists, too, repeat half of their wording."""
    return min(1.0, max(0.0, 2 * share - 1))


def _line_signals(text: str, lines: list[str], bullet_lines: int) -> Signals:
    paragraphs = text.split("\n\n")
    size, count = len(text) or 1, len(lines) or 1
    repeated_paragraphs, paragraph_characters = _repeats(paragraphs)
    repeated_lines, line_characters = _repeats(lines)
    punctuated = ellipses = short = 0
    for line in lines:
        punctuated += line[-1] in _LINE_ENDS
        ellipses += line.endswith(("...", "…"))
        short += len(line) <= _SHORT_LINE
    return {
        "duplicate_paragraph_share": repeated_paragraphs / len(paragraphs),
        "duplicate_paragraph_char_share": paragraph_characters / size,
        "duplicate_line_share": repeated_lines / count,
        "duplicate_line_char_share": line_characters / (size - text.count("\n")),
        "bullet_line_share": min(1.0, bullet_lines / count),
        "ellipsis_line_share": ellipses / count,
        "punctuated_line_share": punctuated / count,
        "short_line_share": short / count,
    }


def _keyword_score(counts: Counter[str], word_characters: int, sentences: list[str], size: int) -> float:
    """The share of the text in overused words, raised by up to 60% where the text runs on without full stops.

    A word is overused if it occurs at least four times and makes up at least 1% of the text. Hiragana are left
    out: there are only some fifty, and they spell the grammar of any Japanese text.
    """
    least = word_characters / 100
    overused = sum(
        count * len(word)
        for word, count in counts.items()
        if count >= 4 and count * len(word) >= least and word[0].isalpha() and not "ぁ" <= word <= "ゖ"
    )
    if not overused:
        return 0.0
    run_on = sum(length for length in map(len, sentences) if length > _RUN_ON_SENTENCE)
    return min(1.0, overused / word_characters * (1 + 0.6 * run_on / size))
