"""The lines of text on one page of a PDF, with their positions and type sizes."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import pypdfium2 as pdfium

from ccrawl_dask.extract.html.scripts import marked_script
from ccrawl_dask.extract.pdf import repairs
from ccrawl_dask.extract.pdf.characters import Characters

# PDFium puts this in place of a hyphen at the end of a line, and leaves out the line break.
_LINE_END_HYPHEN = "\x02\ufffe"
_LINE = re.compile(rf"[^\s{_LINE_END_HYPHEN}][^\r\n{_LINE_END_HYPHEN}]*[{_LINE_END_HYPHEN}]?")
# Ligatures, the joined forms of Arabic, vertical punctuation, and radicals that look like Chinese characters.
_GLYPH_FORMS = re.compile("[\ufb00-\ufdff\ufe70-\ufefc\ufe10-\ufe19\ufe30-\ufe48\u2f00-\u2fd5]+")
# Unicode's normalisation leaves out these radicals.
_RADICALS = str.maketrans(
    "⺎⺐⺒⺓⺟⺠⻁⻄⻅⻆⻉⻋⻑⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻪⻫⻬⻭⻮⻯⻰⻱⻲⻳",
    "兀尢巳幺母民虎西见角贝车長长门青韦页风飞食马骨鬼鱼鸟卤麦黄黾斉齐歯齿竜龙龜亀龟",
)
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufeff\uffff]")
_SYMBOL_BULLET = re.compile("^[\uf0a7\uf0b7\uf0d8\uf0fc]")  # the bullets of Word's symbol fonts
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_EAST_ASIAN_PAIR = re.compile(r"[\u3041-\u9fff\uac00-\ud7a3]\s*+[\u3041-\u9fff\uac00-\ud7a3]")
_SPACE = re.compile(r"\s+")
_COLUMN_GAP = 1.8  # in units of the type size, including the character before the gap
_WORD = re.compile(rf"[^\s{_LINE_END_HYPHEN}]+")
_DIGIT = re.compile(r"\d")
_STARTS_EXPONENT = re.compile(r"[\d−-]")
# The dots that lead from an entry in a table of contents to its page number.
_LEADER = re.compile(
    r"[.·․‧・](?: ?[.·․‧・]){9,}+|(?:[.·․‧・](?: ?[.·․‧・]){4,}+|[…‥](?: ?[…‥]){2,}+)(?= ?(?:\d+|[ivxl]+)?$)"
)
# A whole line twice, a few words three times, or each letter twice.
_REPEATED = re.compile(r"^(.{3,200}) ?\1$|\b([^\W\d]{2}.{1,20}?)\2\2|\b(?:([^\W\d])\3){3}")
_FAR_OUTSIDE = 20_000  # points; no page is as large
INITIAL_SIZE = 1.7  # times the size of the text after it


@dataclass(frozen=True)
class Line:
    """One line. Positions are in points, as the text is read: `y` is its baseline and grows downwards."""

    text: str
    left: float
    right: float
    y: float
    size: float
    # Whether it was joined from pieces that stand far apart, like the cells of a table.
    is_row: bool = False
    is_diagonal: bool = False
    is_vertical: bool = False
    # Whether its font does not say which characters it draws.
    is_unmapped: bool = False


def read_pieces(page: pdfium.PdfPage) -> list[Line]:
    """The visible lines, in the order in which the file draws them. A wide gap ends a line."""
    with closing(page.get_textpage()) as layer:
        characters = Characters(layer)
        for repair in (repairs.lam_before_alef, repairs.accents_on_letters, repairs.without_tracking):
            characters.replace(repair(characters))
        pieces = _Reader(characters, page.get_bbox()).pieces()
        if _may_be_drawn_twice(pieces):  # looking at every character is slow
            characters.replace(repairs.without_second_copies(characters))
            pieces = _Reader(characters, page.get_bbox()).pieces()
        return pieces


def joined_lines(pieces: list[Line]) -> list[Line]:
    """PDFium also breaks a line at some superscripts and changes of font."""
    lines: list[Line] = []
    for piece in pieces:
        if lines and _continues(lines[-1], piece):
            lines[-1] = _joined(lines[-1], piece)
        else:
            lines.append(piece)
    return lines


def _may_be_drawn_twice(pieces: list[Line]) -> bool:
    return any(_REPEATED.search(piece.text) for piece in pieces) or any(
        first.text[:3] == second.text[:3]
        and math.dist((first.left, first.y), (second.left, second.y)) < 0.3 * first.size
        for first, second in pairwise(sorted(pieces, key=lambda piece: (piece.text[:3], piece.y)))
    )


class _Reader:
    """Cuts a page's characters into pieces of lines."""

    def __init__(self, characters: Characters, page_box: tuple[float, float, float, float]) -> None:
        self._characters, self._text, self._page_box = characters, characters.text, page_box
        pairs = [pair.span() for pair in _EAST_ASIAN_PAIR.finditer(self._text)]
        sample = pairs[:: len(pairs) // 20 + 1]
        is_east_asian = 20 * len(pairs) > len(self._text)
        self._is_vertical = is_east_asian and 4 * sum(self._runs_down(*pair) for pair in sample) > len(sample)

    def pieces(self) -> list[Line]:
        spans = (part for span in self._spans() for part in self._split_after_initial(*span))
        pieces = [line for span in spans if (line := self._line(*span)) and line.text]
        # PDFium sorts columns of vertical writing from the left.
        columns: list[list[Line]] = []
        for piece in sorted((piece for piece in pieces if piece.is_vertical), key=lambda piece: piece.y):
            if not columns or piece.y - columns[-1][0].y > 0.5 * piece.size:
                columns.append([])
            columns[-1].append(piece)
        vertical = [piece for column in columns for piece in sorted(column, key=lambda piece: piece.left)]
        return [piece for piece in pieces if not piece.is_vertical] + vertical

    def _runs_down(self, start: int, end: int) -> bool:
        """Whether upright characters stand one below the other."""
        (x, y), (end_x, end_y) = self._characters.origin(start), self._characters.origin(end - 1)
        size, cos, _ = self._characters.size_and_direction(start)
        return cos > 0.9 and abs(end_x - x) < 0.7 * size < y - end_y + 0.3 * size

    def _spans(self) -> Iterator[tuple[int, int]]:
        """Yield the range of each line, split at gaps that may lie between columns."""
        characters = self._characters
        for line in _LINE.finditer(self._text):
            start, end = line.start(), line.start() + len(line[0].rstrip())
            # Where writing directions mix, characters that follow each other need not be neighbours.
            if not _RIGHT_TO_LEFT.search(line[0]):
                size = characters.size(start)
                for space in _SPACE.finditer(self._text, start, end):
                    last, following = space.start() - 1, space.end()
                    if math.dist(characters.origin(last), characters.origin(following)) > _COLUMN_GAP * size:
                        yield start, space.start()
                        start, size = following, characters.size(following)
            yield start, end

    def _split_after_initial(self, start: int, end: int) -> list[tuple[int, int]]:
        """Set a large capital apart if it has a space after it, or may belong to a higher line."""
        characters, text = self._characters, self._text
        if end - start > 2 and text[start].isupper():
            following = end - len(text[start + 1 : end].lstrip())
            if (size := characters.size(start)) > INITIAL_SIZE * characters.size(following):
                is_level = abs(characters.origin(start)[1] - characters.origin(following)[1]) < 0.2 * size
                if is_level or following > start + 1:
                    return [(start, start + 1), (following, end)]
        return [(start, end)]

    def _line(self, start: int, end: int) -> Line | None:
        """The line made of the characters from `start` up to `end`, or None if it lies outside the page."""
        characters = self._characters
        boxes = characters.box(start), characters.box(end - 1)
        lefts, bottoms, rights, tops = zip(*boxes, strict=True)
        left, bottom, right, top = self._page_box
        if max(rights) < left or min(lefts) > right or max(tops) < bottom or min(bottoms) > top:
            return None
        # A line may start or end with a footnote mark or a large initial, so the median of three is used.
        middle = (start + end) // 2
        middle -= self._text[middle].isspace()
        samples = sorted((*characters.size_and_direction(index), index) for index in (start, middle, end - 1))
        size, cos, sin, typical = samples[1]
        is_vertical = self._is_vertical and (end - start == 1 or max(rights) - min(lefts) < 1.6 * size)
        if is_vertical:
            text, cos, sin, y = self._text[start:end], 0.0, -1.0, -(lefts[0] + rights[0]) / 2
        else:
            text, y = self._with_scripts(start, end, cos, sin, size), characters.baseline(typical, cos, sin)
            if self._is_vertical:  # a running head or a page number goes before or after all the columns
                y += _FAR_OUTSIDE if 2 * bottoms[0] < bottom + top else -_FAR_OUTSIDE
        edges = [edge for box in boxes for edge in (box[0] * cos + box[1] * sin, box[2] * cos + box[3] * sin)]
        text, leaders = _LEADER.subn(" ", _cleaned(text))
        return Line(
            " ".join(text.split()),
            min(edges),
            max(edges),
            y,
            size,
            is_row=leaders > 0,
            is_diagonal=min(abs(cos), abs(sin)) > 0.17,
            is_vertical=is_vertical,
            is_unmapped=all(map(characters.is_unmapped, (middle, start, end - 1))),
        )

    def _with_scripts(self, start: int, end: int, cos: float, sin: float, size: float) -> str:
        """Mark raised and lowered characters in the words that have a digit, or 10⁶ would read 106."""
        text = self._text
        pieces: list[str] = []
        done = start
        for word in _WORD.finditer(text, start, end):
            if len(word[0]) > 1 and _DIGIT.search(word[0]):
                for first, last, raised in self._scripts(*word.span(), cos, sin, size):
                    after = text[last : last + 1]
                    pieces += (
                        text[done:first],
                        marked_script(text[first:last], raised, text[first - 1], after),
                    )
                    done = last
        return "".join([*pieces, text[done:end]])

    def _scripts(
        self, start: int, end: int, cos: float, sin: float, size: float
    ) -> Iterator[tuple[int, int, bool]]:
        """Yield each range of a word that leaves the baseline of its first character, and whether it is raised."""
        baseline = self._characters.baseline(start, cos, sin)

        def level(index: int) -> int:
            rise = (baseline - self._characters.baseline(index, cos, sin)) / size
            return (rise > 0.2) - (rise < -0.1)

        for shift, group in groupby(range(start + 1, end), level):
            indices = list(group)
            first = indices[0]
            is_exponent = (
                shift > 0 and self._text[first - 1].isdigit() and _STARTS_EXPONENT.match(self._text, first)
            )
            # Scanned text wavers, so other shifts count only in smaller type.
            if shift and (is_exponent or self._characters.size(first) < 0.9 * self._characters.size(start)):
                yield first, indices[-1] + 1, shift > 0


def _continues(line: Line, following: Line) -> bool:
    size = max(line.size, following.size)
    return abs(following.y - line.y) < 0.6 * size and -0.3 * size < following.left - line.right < size


def _joined(line: Line, following: Line) -> Line:
    longer = max(line, following, key=lambda piece: len(piece.text))
    is_small_number = following.text[:1].isdigit() and following.size < 0.9 * line.size
    if longer.is_vertical:
        joint = ""
    elif following.left - line.right > 0.15 * longer.size:
        joint = " "
    elif line.y - following.y > 0.2 * line.size and (line.text[-1].isdigit() or is_small_number):
        joint = "^"
    elif following.y - line.y > 0.1 * line.size and is_small_number:
        joint = "_"
    else:
        joint = ""
    text, is_row = line.text + joint + following.text, line.is_row or following.is_row
    return replace(longer, text=text, left=line.left, right=following.right, is_row=is_row)


def _cleaned(text: str) -> str:
    if text[-1] in _LINE_END_HYPHEN:
        text = text[:-1] + "-"
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        text = _GLYPH_FORMS.sub(
            lambda match: unicodedata.normalize("NFKC", match[0]), text.translate(_RADICALS)
        )
        text = _SYMBOL_BULLET.sub("•", text)
    return " ".join(_UNPRINTABLE.sub("", text).split())
