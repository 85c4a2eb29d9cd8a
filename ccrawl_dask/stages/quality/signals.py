"""The numbers that describe a document's prose. Each is a column of a curated dataset."""

from __future__ import annotations

import re
from collections import Counter

import pyarrow as pa

from ccrawl_dask.stages.quality.keywords import RUN_ON_SENTENCE, keyword_score
from ccrawl_dask.stages.quality.mojibake import mojibake_share
from ccrawl_dask.stages.quality.notices import NOTICE_SIGNALS, notice_scores
from ccrawl_dask.stages.quality.phrases import FILLER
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
COUNTS = ("text_length", "words", "stop_words", "sentences", "lorem_ipsum_lines", "curly_bracket_lines")
SHARES = (
    "prose_share",
    "unspaced_share",
    "mojibake_share",
    "filler_share",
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
_FILLER = frozenset([*FILLER.split(), *FILLER.title().split(), *FILLER.upper().split()])
_SENTENCE_ENDS = ".!?。！？｡．।॥؟۔։።፧။។៕།‼⁇⁈⁉"
_SENTENCE = re.compile(f"[^{_SENTENCE_ENDS}\n ][^{_SENTENCE_ENDS}\n]*+")
_LINE_ENDS = frozenset(_SENTENCE_ENDS)
_LETTERS = re.compile(r"[^\W\d_]+")
_SHORT_LINE = 30
# Numbers that come with this many letters of sentences, code or formulas are a page's data.
_EXPLANATION = 150
_SHORT_EXPLANATION = 25  # enough for numbers in rows
_LABEL = re.compile(r"[^\W\d_]{3,}|[\u0900-\u0dff\u3041-\ud7a3]")
_ROW_OF_NUMBERS = re.compile(r"\d[ ,;\t]+-?\d")
_TIME = re.compile(r"[012]?\d:[0-5]\d")
_SENTENCE_BREAK = re.compile(r"[.!?।॥؟۔։።။][\"'”’)\]]* +(?=[^a-z])")
# C4 cuts the lines that have one of these, and FineWeb's line rules see only the rest.
_CUT_BY_C4 = (
    *("javascript", "terms of use", "privacy policy", "cookie policy"),
    *("uses cookies", "use of cookies", "use cookies"),
)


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
    table_digits = sum(map(prose.tables.count, "0123456789")) if prose.tables else 0
    # Words that label a table's rows or columns say what its numbers are.
    has_labelled_table = _LABEL.search(prose.tables) is not None
    other_length = code_length + table_letters + (table_digits if has_labelled_table else 0)
    text_length = prose_length + other_length
    run_on_share = sum(length for length in map(len, sentences) if length > RUN_ON_SENTENCE) / size
    number_share = (number_characters + table_digits) / (prose_length + table_letters + table_digits or 1)
    signals: Signals = {_NGRAM_SIGNALS[n]: characters / size for n, characters in ngrams.items()}
    signals |= _line_signals(text, lines, prose.bullet_lines)
    signals |= _fineweb_signals(lines, token_count, is_spaced=3 * wide + southeast_asian < 0.3 * prose_length)
    signals |= notice_scores(text, title, other_length, (size + 2 * wide + hangul) / size)
    signals |= {
        "text_length": text_length,
        "words": words + _words_past_the_limit(prose),
        "stop_words": len(counts.keys() & _STOP_WORDS),
        "prose_share": prose_length / (text_length or 1),
        "unspaced_share": min(1.0, (3 * wide + southeast_asian) / (prose_length or 1)),
        "mojibake_share": mojibake_share(text if len(text) > len(prose.tables) else text + prose.tables),
        "filler_share": sum(counts[word] * len(word) for word in counts.keys() & _FILLER)
        / (prose_length or 1),
        "number_share": number_share,
        "repeated_share": _repeated_characters(sentences) / size,
        "keyword_score": keyword_score(counts, word_characters, sentences, run_on_share),
        "alphabetic_word_share": alphabetic / token_count,
        "mean_word_length": word_characters / (words or 1),
        "hash_ratio": text.count("#") / token_count,
        "ellipsis_ratio": (text.count("...") + text.count("…")) / token_count,
    }
    if run_on_share > 0.5:  # a phrase that is repeated with no full stop between shows only in the n-grams
        in_phrases = _excess(ngrams[10] / (word_characters or 1))
        signals["repeated_share"] = max(signals["repeated_share"] or 0, in_phrases)
    if number_share > 0.5 and (has_labelled_table or _are_explained(lines, code_length)):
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
            number_characters += 0 if _TIME.fullmatch(token) else count * len(token)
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


def _are_explained(lines: list[str], code_length: int) -> bool:
    """Whether the numbers come with code, or with enough letters in lines that hold few digits."""
    lengths = (_letters(line) for line in set(lines) if 5 * sum(map(str.isdigit, line)) < len(line))
    explanation = code_length + sum(length for length in lengths if length >= _SHORT_EXPLANATION)
    rows = sum(len(line) < 100 and _ROW_OF_NUMBERS.search(line) is not None for line in lines)
    return explanation >= (_SHORT_EXPLANATION if 2 * rows > len(lines) else _EXPLANATION)


def _repeated_characters(sentences: list[str]) -> int:
    """The characters in sentences that come again with nothing new in between. A chorus follows a new verse."""
    seen: set[str] = set()
    since_new: set[str] = set()
    characters = 0
    for sentence in sentences:
        if sentence not in seen:
            seen.add(sentence)
            since_new.clear()
        elif sentence in since_new:
            characters += len(sentence)
        since_new.add(sentence)
    return characters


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
    count = len(lines) or 1
    repeated_paragraphs, paragraph_characters = _repeats(paragraphs)
    return {
        "duplicate_paragraph_share": repeated_paragraphs / len(paragraphs),
        "duplicate_paragraph_char_share": paragraph_characters / (len(text) or 1),
        "duplicate_line_share": _repeats(lines)[0] / count,
        "bullet_line_share": min(1.0, bullet_lines / count),
        "ellipsis_line_share": sum(line.endswith(("...", "…")) for line in lines) / count,
    }


def _fineweb_signals(all_lines: list[str], token_count: int, is_spaced: bool) -> Signals:
    """The signals of C4's and FineWeb's rules, on the lines that C4 would leave."""
    lines = []
    lorem_ipsum = 0
    for line in all_lines:
        if line.count(" ") >= 2 or not is_spaced:
            lowered = line.lower()
            lorem_ipsum += "lorem ipsum" in lowered
            if not any(map(lowered.__contains__, _CUT_BY_C4)):
                lines.append(line)
    text, count = "\n".join(lines), len(lines) or 1
    return {
        "lorem_ipsum_lines": lorem_ipsum,
        "curly_bracket_lines": sum("{" in line for line in lines),
        "sentences": len(lines) + len(_SENTENCE_BREAK.findall(text)),
        "punctuated_line_share": sum(line[-1] in _LINE_ENDS for line in lines) / count,
        "short_line_share": sum(len(line) <= _SHORT_LINE for line in lines) / count,
        "duplicate_line_char_share": _repeats(lines)[1] / (sum(map(len, lines)) or 1),
        "line_word_ratio": (count - 1) / token_count,
    }
