"""Remove what a PDF draws beside its text: line numbers, watermarks, and glyphs that are no characters."""

from __future__ import annotations

import re
from collections import Counter
from itertools import pairwise

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.pdf.lines import Line
from ccrawl_dask.extract.pdf.order import overlapping_groups
from ccrawl_dask.extract.pdf.paragraphs import body_size_of

_LINE_NUMBER = re.compile(r"\d{1,4}")
_SHORTEST_GIBBERISH = 8  # characters; anything shorter is likely to be a symbol
_MOST_GIBBERISH = 0.2  # as a share of the text


def without_line_numbers(pieces: list[Line]) -> list[Line]:
    """Remove each column of numbers that counts the lines of a page from a margin of its own."""
    numbers = [piece for piece in pieces if _LINE_NUMBER.fullmatch(piece.text)]
    text = [piece for piece in pieces if not _LINE_NUMBER.fullmatch(piece.text)]
    rows = len({round(piece.y) for piece in text})
    dropped: set[Line] = set()
    for group in overlapping_groups([(piece.left, piece.right, n) for n, piece in enumerate(numbers)]):
        column = sorted((numbers[n] for n in group), key=lambda piece: piece.y)
        steps = Counter(int(below.text) - int(above.text) for above, below in pairwise(column))
        step = max(1, 5, key=steps.__getitem__)
        if steps[step] < max(2, 0.7 * steps.total()) or step * len(column) < 0.45 * rows:
            continue
        first, last = column[0], column[-1]
        beside = [piece for piece in text if first.y - piece.size < piece.y < last.y + piece.size]
        # Unlike the rows of a table or a list, many lines of running text start in the middle of a sentence.
        running = sum(
            len(piece.text) > 15 and piece.text[0].isalpha() and not piece.text[0].isupper()
            for piece in beside
        )
        crossing = sum(piece.left < last.right and piece.right > last.left for piece in beside)
        if 10 * crossing < len(beside) and 3 * running >= max(len(beside), len(column)):
            dropped.update(column)
    return [piece for piece in pieces if piece not in dropped] if dropped else pieces


def without_watermarks(pages: list[list[Line]]) -> list[list[Line]]:
    """Remove diagonal text that is large or keeps coming back, unlike the slanted labels of a chart."""
    straight = [line for lines in pages for line in lines if not line.is_diagonal]
    diagonal = Counter(line.text for lines in pages for line in lines if line.is_diagonal)
    if not straight or not diagonal:
        return pages
    large = 1.5 * body_size_of(straight)

    def is_watermark(line: Line) -> bool:
        return line.is_diagonal and (line.size > large or (diagonal[line.text] > 2 and len(line.text) > 4))

    return [[line for line in lines if not is_watermark(line)] for lines in pages]


def without_gibberish(pages: list[list[Line]]) -> list[list[Line]]:
    """Remove the lines whose font gives only the numbers of its glyphs. Raises if they are much of the text.

    In some such fonts, as in old files from TeX, the numbers are those of ASCII and the text is right.
    """
    unmapped = "".join(line.text for lines in pages for line in lines if line.is_unmapped)
    signs = re.sub(r"[\s\d.,]", "", unmapped).lower()
    # In real text, eight letters make up about two thirds of all.
    letters, frequent = len(re.findall("[a-z]", signs)), len(re.findall("[aeinorst]", signs))
    if letters >= 0.6 * len(signs) and frequent >= 0.47 * letters:
        return pages
    if len(unmapped) > _MOST_GIBBERISH * sum(len(line.text) for lines in pages for line in lines):
        raise UnreadableError("pdf_no_text", "the PDF's fonts do not say which characters they draw")
    return [
        [line for line in lines if not line.is_unmapped or len(line.text) < _SHORTEST_GIBBERISH]
        for lines in pages
    ]
