"""Which lines of a document are paragraphs that may be removed, and removing them. In doubt a line is not one.

A paragraph is one line, as in our Markdown and in plain text from the web.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.text.markup import split_at_fences
from ccrawl_dask.text.prose import prose_of
from ccrawl_dask.text.words import mix, words_in_groups

# Of its prose. The words matter in scripts whose letters take several bytes.
LEAST_BYTES, _LEAST_WORDS = 200, 25

# `hash` is of its words, `start` and `end` count characters, and `size` bytes. A `section` is known by where it starts.
# `section_lines` is the number of lines that must go for the section to be left empty.
PARAGRAPH = np.dtype(
    [("hash", "<i8"), *((name, "<i4") for name in ("start", "end", "size", "section", "section_lines"))]
)

_LINE = re.compile(r"^[^\S\n]*+\S.*", re.M)
_HEADING = re.compile(r"[ >]*+(#{1,6})(?:\s|$)|<h([1-6])\b")
_UNDERLINE = re.compile(r"\n {0,3}(?:(=+)|-+)[ \t\r]*+(?:\n|$)")
# Many pages set a heading in bold instead. It ranks below the real ones.
_BOLD_LINE, _BOLD_LEVEL = re.compile(r"(\*\*|__)(?:(?!\1).){1,100}\1[*:\s]*+"), 7
_HAS_TEXT = re.compile(r"[^-*_=\s]")
# Indented code, and the lines of lists, quotations, footnotes and HTML.
_IS_NESTED = re.compile(r"\s|[>•<]|(?:[-+*]|\d{1,9}\\?[.)])\s|\[[^\]]*+\]:")
# The signs of a table's row, and of code or a formula that has no markup around it.
_IS_NOT_PROSE = re.compile(r"[|{}≠≤≥≈]|\\[a-zA-Z(]| =|=[ (]")
# A formula or HTML whose lines show nothing of what they are in.
_RAW_BLOCK = re.compile(
    r"^(?:\$\$(?:(?!\$\$).)*+\$\$|\\\[\s*$(?:(?!\\[\[\]]).)*+|\\begin\{(?:(?!\\end\{).)*+"
    r"|<(pre|table|code|script|style|math)\b(?:(?!</\1).)*+)",
    re.M | re.S,
)


@dataclass
class _Section:
    """A heading, or the start of the document, and what follows it up to the next heading."""

    start: int
    level: int
    lines: int = 0


class _Candidate(NamedTuple):
    prose: str
    start: int
    end: int
    size: int
    section: _Section


def paragraphs_of(markdowns: Sequence[str]) -> list[NDArray[np.void]]:
    """For each document, a `PARAGRAPH` for each of its long paragraphs, in order."""
    candidates = [(number, one) for number, text in enumerate(markdowns) for one in _candidates(text)]
    found: list[list[tuple[int, ...]]] = [[] for _ in markdowns]
    for first, words in words_in_groups((one.prose for _, one in candidates), symbols=True):
        # Each word is mixed with its place, so that the sum depends on their order.
        ends = np.cumsum(words.counts)
        places = np.arange(len(words.hashes)) - np.repeat(ends - words.counts, words.counts)
        sums = np.append(np.uint64(0), np.cumsum(mix(words.hashes + places.astype(np.uint64))))
        hashes = (sums[ends] - sums[ends - words.counts]).view(np.int64).tolist()
        for place in np.flatnonzero(words.counts >= _LEAST_WORDS).tolist():
            number, one = candidates[first + place]
            found[number].append(
                (hashes[place], one.start, one.end, one.size, one.section.start, one.section.lines)
            )
    return [np.array(own, PARAGRAPH) for own in found]


def without_lines(markdown: str, spans: Iterable[tuple[int, int]]) -> str:
    r"""The text without these lines, which are in order. Of the line breaks around each, the wider stay.

    >>> without_lines("one\ntwo\n\nthree\n\nfour\n", [(4, 7), (16, 20)])
    'one\n\nthree\n'
    """
    starts, ends = zip(*spans, strict=True)
    first, *others = (markdown[end:start] for end, start in zip((0, *ends), (*starts, None), strict=True))
    kept = [first.rstrip("\n")]
    gap, has_text = len(first) - len(kept[0]), bool(kept[0])
    for piece in others:
        rest = piece.lstrip("\n")
        gap = max(gap, len(piece) - len(rest))
        if text := rest.rstrip("\n"):
            kept += ["\n" * gap if has_text else "", text]
            gap, has_text = len(rest) - len(text), True
    return "".join(kept) + markdown[len(markdown.rstrip("\n")) :]


def _candidates(markdown: str) -> list[_Candidate]:
    found, sections = [], [_Section(0, 0)]
    for start, line, is_raw in _lines(markdown):
        end = start + len(line)
        if not is_raw and (level := _heading_level(line, markdown, end)):
            sections.append(_Section(end, level))
        elif is_raw or _HAS_TEXT.search(line):
            sections[-1].lines += 1
            if not is_raw and (size := _size(line)) >= LEAST_BYTES and (prose := _removable_prose(line)):
                found.append(_Candidate(prose, start, end, size, sections[-1]))
    # What stands under a subheading also belongs to the headings above it, and some of it always stays.
    parents: list[_Section] = []
    for section in sections:
        while parents and parents[-1].level >= section.level:
            parents.pop()
        for parent in parents if section.lines else ():
            parent.lines += 1
        parents.append(section)
    return found


def _lines(markdown: str) -> Iterator[tuple[int, str, bool]]:
    """Each line that is not blank, with its start, and whether it is raw. Fenced code is one raw line."""
    at = 0
    for text, code in split_at_fences(markdown):
        blocks = _RAW_BLOCK.finditer(text)
        block = next(blocks, None)
        for line in _LINE.finditer(text):
            while block and block.end() <= line.start():
                block = next(blocks, None)
            yield at + line.start(), line[0], bool(block and block.start() <= line.start())
        if code:
            yield at + len(text), code, True
        at += len(text) + len(code)


def _heading_level(line: str, markdown: str, end: int) -> int:
    """0 for a line that is no heading."""
    if heading := _HEADING.match(line):
        return len(heading[1]) if heading[1] else int(heading[2])
    if underline := _UNDERLINE.match(markdown, end):
        return 1 if underline[1] else 2
    return _BOLD_LEVEL if _BOLD_LINE.fullmatch(line) else 0


def _removable_prose(line: str) -> str | None:
    if _IS_NESTED.match(line):
        return None
    prose = prose_of(line)
    if prose.code or prose.formulas or prose.tables or _IS_NOT_PROSE.search(prose):
        return None
    # With a colon at its end it introduces what follows, such as code or a list.
    return prose if _size(prose) >= LEAST_BYTES and not prose.endswith((":", "：")) else None


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))
