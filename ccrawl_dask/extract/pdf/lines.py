"""The lines of text on one page of a PDF, with their positions and type sizes."""

from __future__ import annotations

import ctypes
import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby

import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_api

from ccrawl_dask.extract.html.scripts import marked_script

# PDFium puts this in place of a hyphen at the end of a line, and leaves out the line break.
_LINE_END_HYPHEN = "\x02\ufffe"
_LINE = re.compile(rf"[^\s{_LINE_END_HYPHEN}][^\r\n{_LINE_END_HYPHEN}]*[{_LINE_END_HYPHEN}]?")
_LIGATURE = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]+")  # Latin ligatures, and the joined forms of Arabic
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufeff\uffff]")
_SYMBOL_BULLET = re.compile("^[\uf0a7\uf0b7\uf0d8\uf0fc]")  # the bullets of Word's symbol fonts
_ALEF_LAM = re.compile("[\u0622\u0623\u0625\u0627]\u0644")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufefc]")
_SPACE = re.compile(r"\s+")
_COLUMN_GAP = 1.8  # in units of the type size, including the character before the gap
_WORD = re.compile(rf"[^\s{_LINE_END_HYPHEN}]+")
_DIGIT = re.compile(r"\d")
_STARTS_EXPONENT = re.compile(r"[\d−-]")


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


def read_lines(page: pdfium.PdfPage) -> list[Line]:
    """The page's lines, in the order in which the file draws them. A wide gap ends a line."""
    with closing(page.get_textpage()) as layer:
        characters = _Characters(layer)
        lines: list[Line] = []
        for start, end in characters.pieces():
            line = characters.line(start, end)
            if lines and _continues(lines[-1], line):
                lines[-1] = _joined(lines[-1], line)
            elif line.text:
                lines.append(line)
        return lines


class _Characters:
    """A page's characters, and where they stand."""

    def __init__(self, layer: pdfium.PdfTextPage) -> None:
        self._layer = layer
        count = layer.count_chars()
        self.text = layer.get_text_range(errors="replace")
        if len(self.text) != count:
            # Positions are looked up by index, so the text needs exactly one character for each index.
            codes = (pdfium_api.FPDFText_GetUnicode(layer, index) for index in range(count))
            self.text = "".join(chr(code if code < 0x110000 else 0xFFFD) for code in codes)
        self._x, self._y, self._matrix = ctypes.c_double(), ctypes.c_double(), pdfium_api.FS_MATRIX()
        self.text = _ALEF_LAM.sub(self._in_logical_order, self.text)

    def _in_logical_order(self, pair: re.Match[str]) -> str:
        """PDFium reverses the two letters of Arabic's lam-alef ligature, which share one position."""
        first, second = (self._layer.get_charbox(index) for index in range(*pair.span()))
        return pair[0][::-1] if first == second else pair[0]

    def pieces(self) -> Iterator[tuple[int, int]]:
        """Yield the range of each line, split at gaps that may lie between columns."""
        for line in _LINE.finditer(self.text):
            start, end = line.start(), line.start() + len(line[0].rstrip())
            # Where writing directions mix, characters that follow each other need not be neighbours.
            if not _RIGHT_TO_LEFT.search(line[0]):
                widest = _COLUMN_GAP * self._size_and_direction(start)[0]
                for space in _SPACE.finditer(self.text, start, end):
                    if self._distance(space.start() - 1, space.end()) > widest:
                        yield start, space.start()
                        start = space.end()
            yield start, end

    def _distance(self, first: int, second: int) -> float:
        """The distance between the starts of two characters."""
        x, y = self._x, self._y
        pdfium_api.FPDFText_GetCharOrigin(self._layer, first, x, y)
        origin = x.value, y.value
        pdfium_api.FPDFText_GetCharOrigin(self._layer, second, x, y)
        return math.dist(origin, (x.value, y.value))

    def line(self, start: int, end: int) -> Line:
        """The line made of the characters from `start` up to `end`."""
        # A line may start or end with a footnote mark or a large initial, so the median of three is used.
        middle = (start + end) // 2
        middle -= self.text[middle].isspace()
        samples = sorted((*self._size_and_direction(index), index) for index in (start, middle, end - 1))
        size, cos, sin, typical = samples[1]
        edges = []
        for index in (start, end - 1):
            left, bottom, right, top = self._layer.get_charbox(index, loose=True)
            edges += [left * cos + bottom * sin, right * cos + top * sin]
        text = _cleaned(self._with_scripts(start, end, cos, sin, size))
        return Line(text, min(edges), max(edges), self._baseline(typical, cos, sin), size)

    def _size_and_direction(self, index: int) -> tuple[float, float, float]:
        """The type size in points, and the cosine and sine of the direction of writing."""
        matrix = self._matrix
        pdfium_api.FPDFText_GetMatrix(self._layer, index, matrix)
        size = abs(pdfium_api.FPDFText_GetFontSize(self._layer, index)) * math.hypot(matrix.c, matrix.d)
        length = math.hypot(matrix.a, matrix.b)
        cos, sin = (matrix.a / length, matrix.b / length) if length else (1.0, 0.0)
        return (round(size, 1) if 1 <= size < 1e4 else 1.0), cos, sin

    def _baseline(self, index: int, cos: float, sin: float) -> float:
        pdfium_api.FPDFText_GetCharOrigin(self._layer, index, self._x, self._y)
        return self._x.value * sin - self._y.value * cos

    def _with_scripts(self, start: int, end: int, cos: float, sin: float, size: float) -> str:
        """Mark raised and lowered characters in the words that have a digit, or 10⁶ would read 106."""
        text = self.text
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
        baseline = self._baseline(start, cos, sin)

        def level(index: int) -> int:
            rise = (baseline - self._baseline(index, cos, sin)) / size
            return (rise > 0.2) - (rise < -0.1)

        for shift, group in groupby(range(start + 1, end), level):
            indices = list(group)
            first = indices[0]
            is_exponent = (
                shift > 0 and self.text[first - 1].isdigit() and _STARTS_EXPONENT.match(self.text, first)
            )
            # Scanned text wavers, so other shifts count only in smaller type.
            if shift and (
                is_exponent or self._size_and_direction(first)[0] < 0.9 * self._size_and_direction(start)[0]
            ):
                yield first, indices[-1] + 1, shift > 0


def _continues(line: Line, following: Line) -> bool:
    """PDFium also breaks a line at some superscripts and changes of font."""
    size = max(line.size, following.size)
    return abs(following.y - line.y) < 0.6 * size and -0.3 * size < following.left - line.right < size


def _joined(line: Line, following: Line) -> Line:
    longer = max(line, following, key=lambda piece: len(piece.text))
    is_small_number = following.text[:1].isdigit() and following.size < 0.9 * line.size
    if following.left - line.right > 0.15 * longer.size:
        joint = " "
    elif line.y - following.y > 0.2 * line.size and (line.text[-1].isdigit() or is_small_number):
        joint = "^"
    elif following.y - line.y > 0.1 * line.size and is_small_number:
        joint = "_"
    else:
        joint = ""
    return Line(line.text + joint + following.text, line.left, following.right, longer.y, longer.size)


def _cleaned(text: str) -> str:
    if text[-1] in _LINE_END_HYPHEN:
        text = text[:-1] + "-"
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        text = _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
        text = _SYMBOL_BULLET.sub("•", text)
    return " ".join(_UNPRINTABLE.sub("", text).split())
