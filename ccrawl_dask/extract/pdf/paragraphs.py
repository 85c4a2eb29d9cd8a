"""Join a PDF's lines into paragraphs, headings and list items, and write them as Markdown."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from html import escape
from itertools import pairwise

from ccrawl_dask.extract.html.links import Targets
from ccrawl_dask.extract.html.page import read_page
from ccrawl_dask.extract.html.render import render
from ccrawl_dask.extract.html.tree import parse
from ccrawl_dask.extract.pdf.lines import Line

_BULLET = re.compile(r"[•◦▪■●‣·] ?|[-–*] ")
_NUMBERED = re.compile(r"(?:\d{1,2}[.)]|\[\d{1,3}\]|\(?[a-z]\)) ")
_FOOTNOTE_MARK = re.compile(r"[\d*∗†‡§¹²³⁴-⁹]|\[\d")
_SENTENCE_END = re.compile(r"[.!?:。！？؟][\"'”’»)]?$")
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
)  # Thai, Lao, Chinese, Japanese
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_LAST_WORD = re.compile(r"[^\W\d_]+(?=-$)")
_FIRST_WORD = re.compile(r"[^\W\d_]+")
# "pre- and post-war": the hyphen and the space both stay.
_CONJUNCTIONS = frozenset({"and", "or", "und", "oder", "bzw", "sowie", "och", "og"})
_MAX_HEADING = 200  # characters
_HEADING_SIZE = 1.15  # times the size of the body text
_NEARBY = 4  # lines on each side that show how wide a column is


def to_markdown(pages: list[list[Line]]) -> tuple[str, str]:
    """The Markdown of pages whose lines are in reading order, and the largest heading if it opens the text."""
    lines = [line for page in pages for line in page]
    if not lines:
        return "", ""
    body_size = body_size_of(lines)
    words = {word for line in lines for word in _WORD.findall(line.text.lower())}
    paragraphs = [(_joined(group, words), group[0].size) for group in _paragraphs(lines)]

    headings = [
        (text, size)
        for text, size in paragraphs
        if size >= _HEADING_SIZE * body_size and 2 < len(text) <= _MAX_HEADING and not text.endswith(".")
    ]
    levels = {
        size: min(rank, 3) for rank, size in enumerate(sorted({s for _, s in headings}, reverse=True), 1)
    }
    tags = {(text, size): f"h{levels[size]}" for text, size in headings}
    largest = [paragraph for paragraph in paragraphs if tags.get(paragraph) == "h1"]
    title = largest[0][0] if len(largest) == 1 and largest[0] in paragraphs[:5] else ""
    return _render([(tags.get(paragraph, "p"), paragraph[0]) for paragraph in paragraphs]), title


def body_size_of(lines: list[Line]) -> float:
    """The type size of most of the text."""
    sizes: Counter[float] = Counter()
    for line in lines:
        sizes[line.size] += len(line.text)
    return sizes.most_common(1)[0][0]


def _render(blocks: list[tuple[str, str]]) -> str:
    """Write (tag, text) pairs with the renderer for HTML, so that text is escaped in the same way."""
    markup = []
    in_list = False
    for tag, text in blocks:
        bullet = _BULLET.match(text) if tag == "p" else None
        if bool(bullet) != in_list:
            in_list = not in_list
            markup.append("<ul>" if in_list else "</ul>")
        markup.append(f"<li>{escape(text[bullet.end() :])}" if bullet else f"<{tag}>{escape(text)}</{tag}>")
    return render(read_page(parse("".join(markup).encode())), None, Targets(""), False)


def _paragraphs(lines: list[Line]) -> Iterator[list[Line]]:
    # The usual distance between two lines, in units of the type size.
    steps = Counter(
        round((b.y - a.y) / a.size, 1) for a, b in pairwise(lines) if 0.8 < (b.y - a.y) / a.size < 2.6
    )
    leading = min((step for step, count in steps.items() if count >= max(steps.values()) / 2), default=1.2)
    group = [lines[0]]
    notes: list[Line] = []  # they wait for the end of the paragraph that they interrupt
    number = 1
    while number < len(lines):
        after = _after_footnotes(lines, number)
        nearby = lines[max(0, number - _NEARBY) : number] + lines[after : after + _NEARBY]
        if after > number and not _starts_paragraph(group, lines[after], nearby, leading):
            notes += lines[number:after]
            number = after
        elif _starts_paragraph(group, lines[number], nearby, leading):
            yield group
            yield from _paragraphs(notes) if notes else ()
            group, notes = [], []
        group.append(lines[number])
        number += 1
    yield group
    yield from _paragraphs(notes) if notes else ()


def _after_footnotes(lines: list[Line], start: int) -> int:
    """The first line of the next page or column, if footnotes begin at `start`. Otherwise `start` itself."""
    last = lines[start - 1]
    if _FOOTNOTE_MARK.match(lines[start].text):
        for number in range(start, len(lines)):
            if lines[number].y < last.y:
                return number
            if lines[number].size > 0.95 * last.size and not lines[number].text.isdecimal():
                break
    return start


def _starts_paragraph(group: list[Line], line: Line, nearby: list[Line], leading: float) -> bool:
    last = group[-1]
    size = last.size
    if abs(line.size - size) > 0.1 * size or _BULLET.match(line.text):
        return True
    step = (line.y - last.y) / size
    ends_sentence = _SENTENCE_END.search(last.text) is not None
    if abs(step) < 0.5:
        return True
    if last.text[-1] in "-\xad" and line.text[0].islower():
        return False
    if step > leading + 0.3 or (line.is_row and (last.is_row or ends_sentence)):
        return True
    # A line is short if the first word of the next one would have fitted on it.
    column = [other for other in nearby if other.left < last.right and other.right > last.left] or [last]
    room_left = last.left - min(other.left for other in column)
    room_right = max(other.right for other in column) - last.right
    first_word = 1 if _UNSPACED.match(line.text) else len(line.text.split()[0]) + 1
    word_width = first_word * (line.right - line.left) / len(line.text)
    is_short = (room_right if room_left < 4 * size else room_left + room_right) > word_width + 2 * size
    if step < 0:  # the top of the next column or page
        return ends_sentence or (not line.text[0].islower() and (is_short or len(last.text) < 25))
    if ends_sentence and _NUMBERED.match(line.text):
        return True
    is_indented = 0.7 * size < line.left - last.left < 6 * size and (len(group) > 1 or is_short)
    if is_indented and ends_sentence:
        return True
    return not line.text[0].islower() and (is_short or last.is_row or (ends_sentence and len(last.text) < 25))


def _joined(lines: list[Line], words: set[str]) -> str:
    """One paragraph's text. `words` are all the words of the document, which show how it spells compounds."""
    pieces = [lines[0].text]
    for line in lines[1:]:
        before, text = pieces[-1], line.text
        head, tail = _LAST_WORD.search(before[-50:]), _FIRST_WORD.match(text)
        if head and tail:
            start, end = head[0].lower(), tail[0].lower()
            if end in _CONJUNCTIONS and start + end not in words:
                pieces.append(" ")
            elif tail[0][0].isupper() == head[0][-1].isupper() and f"{start}-{end}" not in words:
                pieces[-1] = before[:-1]
        elif before.endswith("\xad") or (before.endswith("-") and before[-2:-1].isalnum()):
            pass
        elif not (_UNSPACED.match(before[-1]) and _UNSPACED.match(text)):
            pieces.append(" ")
        pieces.append(text)
    return "".join(pieces)
