"""The characters on one page of a PDF, and where they stand."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping, Sequence

import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_api


class Characters:
    """A page's text. The methods take an index into `text`, and give points from the bottom left of the page."""

    def __init__(self, layer: pdfium.PdfTextPage) -> None:
        self._layer, self._raw = layer, layer.raw
        # PDFium's own index for each character of the text.
        self._indices: Sequence[int] = range(layer.count_chars())
        self.text: str = layer.get_text_range(errors="replace")
        if len(self.text) != len(self._indices):
            codes = (pdfium_api.FPDFText_GetUnicode(layer, index) for index in self._indices)
            self.text = "".join(chr(code if code < 0x110000 else 0xFFFD) for code in codes)
        self._x, self._y, self._matrix = ctypes.c_double(), ctypes.c_double(), pdfium_api.FS_MATRIX()

    def replace(self, changes: Mapping[int, str]) -> None:
        """Put any number of characters, or none, in the place of each of these."""
        if changes:
            texts = [changes.get(index, character) for index, character in enumerate(self.text)]
            self._indices = [index for index, text in zip(self._indices, texts, strict=True) for _ in text]
            self.text = "".join(texts)

    def origin(self, index: int) -> tuple[float, float]:
        pdfium_api.FPDFText_GetCharOrigin(self._raw, self._indices[index], self._x, self._y)
        return self._x.value, self._y.value

    def baseline(self, index: int, cos: float, sin: float) -> float:
        """The position across the direction of writing, which grows from line to line."""
        x, y = self.origin(index)
        return x * sin - y * cos

    def box(self, index: int, loose: bool = True) -> tuple[float, float, float, float]:
        """Left, bottom, right and top of the room that a character takes, or of its ink if not `loose`."""
        return self._layer.get_charbox(self._indices[index], loose=loose)

    def size_and_direction(self, index: int) -> tuple[float, float, float]:
        """The type size, and the cosine and sine of the direction of writing."""
        matrix, index = self._matrix, self._indices[index]
        pdfium_api.FPDFText_GetMatrix(self._raw, index, matrix)
        size = abs(pdfium_api.FPDFText_GetFontSize(self._raw, index)) * math.hypot(matrix.c, matrix.d)
        length = math.hypot(matrix.a, matrix.b)
        cos, sin = (matrix.a / length, matrix.b / length) if length else (1.0, 0.0)
        return (round(size, 1) if 1 <= size < 1e4 else 1.0), cos, sin

    def size(self, index: int) -> float:
        return self.size_and_direction(index)[0]

    def is_generated(self, index: int) -> bool:
        """Whether this is white space that PDFium has put into a gap."""
        return pdfium_api.FPDFText_IsGenerated(self._raw, self._indices[index]) == 1

    def is_unmapped(self, index: int) -> bool:
        """Whether the font does not say which character this is, so that the text has only its glyph's number."""
        if "\ue000" <= self.text[index] <= "\uf8ff" or self.text[index] == "\ufffd":
            return True
        return pdfium_api.FPDFText_HasUnicodeMapError(self._raw, self._indices[index]) == 1
