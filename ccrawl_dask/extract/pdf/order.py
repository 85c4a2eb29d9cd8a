"""Put a page's lines into reading order, and remove running heads and page numbers."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from statistics import median

from ccrawl_dask.extract.pdf.lines import INITIAL_SIZE, Line

_PAGE_NUMBER = re.compile(
    r"[-–— ]*(?:(?:page|seite|página) )?(\d{1,4})(?: ?(?:/|of|von|de) ?\d{1,4})?[-–— ]*", re.I
)
_LIST_MARK = re.compile(r"\W|[(\[]?\w{1,3}[.)\]]")
_INITIAL = re.compile(r"[\"“„«‘'¿¡]?[^\W\d_]['’]?")
# A and I are also words. These are the common words that start with them.
_A_OR_I_WORD = re.compile(
    r"a(?:bout|ccording|cross|fter|gain|gainst|ll|lmost|long|lready|lso|lthough|lways|mong|n|nd|nother|ny\w*|re|round"
    r"|s|t)|i(?:f|l|m|magine|n|nside|nstead|s|t|ts|ch)"
)
_MAX_RUNNING_HEAD = 150  # characters
_MIN_COLUMN_LINES = 3
_MIN_COLUMN_WIDTH = 10  # in units of the type size; anything narrower is a column of a table
_MAX_DEPTH = 20


def without_running_heads(pages: list[list[Line]]) -> list[list[Line]]:
    """Remove the top and bottom lines that are page numbers, or that recur at one height on many pages."""
    margins = [_margin_lines(lines) for lines in pages]
    counts = Counter(key for lines in margins for key in {_key(line) for _, line in lines})
    # Left and right pages may have different heads.
    needed = max(3, len(pages) // 3)
    kept, seen = [], set()
    for page_number, (lines, margin) in enumerate(zip(pages, margins, strict=True), 1):
        dropped = set()
        for number, line in margin:
            key, numeral = _key(line), _PAGE_NUMBER.fullmatch(line.text)
            if numeral and (int(numeral[1]) == page_number or counts[key] >= needed):
                dropped.add(number)
            elif counts[key] >= needed and key in seen:
                dropped.add(number)  # its first appearance stays, since that may be the title
            seen.add(key)
        kept.append([line for number, line in enumerate(lines) if number not in dropped] or lines)
    return kept


def _margin_lines(lines: list[Line]) -> list[tuple[int, Line]]:
    """The top and bottom rows of a page, if white space sets them apart from the rest."""
    rows = sorted({round(line.y) for line in lines})
    if len(rows) < 2:
        return []
    gaps = {rows[0]: rows[1] - rows[0], rows[-1]: rows[-1] - rows[-2]}
    return [
        (number, line)
        for number, line in enumerate(lines)
        if gaps.get(round(line.y), 0) > 1.8 * line.size and len(line.text) <= _MAX_RUNNING_HEAD
    ]


def _key(line: Line) -> tuple[str, int]:
    return re.sub(r"^\d+|\d+$|(?<=age )\d+", "0", line.text), round(line.y / 3)


def with_initials_joined(lines: list[Line]) -> list[Line]:
    """Put each large initial, or drop cap, at the start of the highest line beside it."""
    large = INITIAL_SIZE * median(line.size for line in lines) if lines else 0
    letters = [line for line in lines if _INITIAL.fullmatch(line.text) and line.text.isupper()]
    for initial in [letter for letter in letters if letter.size > large]:
        beside = [
            line
            for line in lines
            if initial.size > INITIAL_SIZE * line.size
            and -0.1 * initial.size < initial.y - line.y < 0.75 * initial.size
            and -0.2 * initial.size < line.left - initial.right < 1.5 * line.size
        ]
        first = min(beside, key=lambda line: line.y, default=None)
        # An index has a large letter beside the words that start with it.
        if first is None or not first.text[0].isalpha() or first.text[0].upper() == initial.text:
            continue
        rest = re.split(r"\W", first.text)[0]
        word = (initial.text + rest).lower()
        is_word = initial.text in "AI" and not _A_OR_I_WORD.fullmatch(word)
        is_apart = rest[1:2].islower() and rest[0].isupper()
        if is_apart or (is_word and not any(word in line.text.lower() for line in lines)):
            joined = replace(first, text=f"{initial.text} {first.text}")
        else:
            joined = replace(first, text=initial.text + first.text)
        lines = [joined if line is first else line for line in lines if line is not initial]
    return lines


def in_reading_order(lines: list[Line]) -> list[Line]:
    """Most files draw their text in reading order, which is kept. Only clear departures from it are undone.

    Those are columns that are drawn a row at a time, and parts of the page that are drawn bottom first.
    """
    ordered: list[Line] = []
    for number in _ordered(lines, list(range(len(lines))), 0):
        line = lines[number]
        if ordered and abs(line.y - (last := ordered[-1]).y) < 0.3 * line.size and line.left > last.left:
            # These were not columns after all. A mere bullet or number before the gap does not make a row.
            is_row = last.is_row or not _LIST_MARK.fullmatch(last.text)
            ordered[-1] = Line(f"{last.text} {line.text}", last.left, line.right, line.y, line.size, is_row)
        else:
            ordered.append(line)
    return ordered


def _ordered(lines: list[Line], numbers: list[int], depth: int) -> list[int]:
    if len(numbers) < 2 or depth > _MAX_DEPTH:
        return numbers
    groups = _columns(lines, numbers) or _bands(lines, numbers)
    if len(groups) == 1:
        return numbers
    return [number for group in groups for number in _ordered(lines, sorted(group), depth + 1)]


def _columns(lines: list[Line], numbers: list[int]) -> list[list[int]]:
    """The columns of running text, in the order in which they are read. Empty if there are not several."""
    columns = overlapping_groups([(lines[number].left, lines[number].right, number) for number in numbers])
    if len(columns) < 2 or not all(
        _is_running_text([lines[number] for number in group]) for group in columns
    ):
        return []
    letters = "".join(lines[number].text[:10] for number in numbers[:20])
    right_to_left = sum(unicodedata.bidirectional(letter) in ("R", "AL") for letter in letters)
    return columns[::-1] if right_to_left > len(letters) / 2 else columns


def _is_running_text(column: list[Line]) -> bool:
    wide = sum(line.right - line.left >= _MIN_COLUMN_WIDTH * line.size for line in column)
    return wide >= max(_MIN_COLUMN_LINES, len(column) / 2)


def _bands(lines: list[Line], numbers: list[int]) -> list[list[int]]:
    """Split from top to bottom at white space, keeping together the bands that the same columns run through."""
    spans = [(lines[n].y - 1.1 * lines[n].size, lines[n].y + 0.5 * lines[n].size, n) for n in numbers]
    bands = overlapping_groups(spans)
    merged = [bands[0]]
    for above, band in pairwise(bands):
        is_drawn_together = min(band) < max(merged[-1]) and max(band) > min(merged[-1])
        if is_drawn_together or _share_columns(lines, above, band):
            merged[-1] = merged[-1] + band
        else:
            merged.append(band)
    return merged


def _share_columns(lines: list[Line], above: list[int], below: list[int]) -> bool:
    def count(numbers: list[int]) -> int:
        return len(
            overlapping_groups([(lines[number].left, lines[number].right, number) for number in numbers])
        )

    return 1 < count(above) == count(above + below)


def overlapping_groups(spans: list[tuple[float, float, int]]) -> list[list[int]]:
    """Group the numbers of spans (start, end, number) that overlap, in ascending order of position."""
    groups: list[list[int]] = []
    reach = float("-inf")
    for start, end, number in sorted(spans):
        if start > reach or not groups:
            groups.append([])
        groups[-1].append(number)
        reach = max(reach, end)
    return groups
