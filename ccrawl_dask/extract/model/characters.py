"""Sorting the characters of any script into letters, digits and kinds of punctuation, with numpy."""

from __future__ import annotations

import unicodedata
from functools import cache

import numpy as np
from numpy.typing import NDArray

CLASSES = 12
# A wide character is a Chinese, Japanese or Korean one.
SPACE, LETTER, WIDE, DIGIT, STOP, COMMA, COLON, ELLIPSIS, QUOTE, SIGN, MONEY, COPYRIGHT = range(CLASSES)
_WIDE_RANGES = ((0x3040, 0x30FF), (0x3400, 0x9FFF), (0xAC00, 0xD7A3), (0xF900, 0xFAFF))
_SIGN_RANGES = ((0x21, 0xBF), (0x2000, 0x2BFF), (0x3000, 0x303F), (0xFF00, 0xFF65))
_PUNCTUATION = {
    SPACE: " \t\n\r\x0b\x0c\xa0\xad\u2002\u2003\u2009\u200b\u200e\u200f\u202f\u3000\ufeff",
    STOP: ".!?。！？．؟۔।॥։።။។",
    COMMA: ",;，、；،؛၊",
    COLON: ":：",
    ELLIPSIS: "…»›→>",
    QUOTE: "\"'“”„‘’()（）「」『』《》",
    MONEY: "$€£¥￥₫₹₽₩฿₺",
    COPYRIGHT: "©|｜·•@",
}


@cache
def _character_classes() -> NDArray[np.uint8]:
    classes = np.full(0x10000, LETTER, np.uint8)
    for first, last in _WIDE_RANGES:
        classes[first : last + 1] = WIDE
    for first, last in _SIGN_RANGES:
        classes[[c for c in range(first, last + 1) if unicodedata.category(chr(c))[0] != "L"]] = SIGN
    classes[0xE000:0xF900] = classes[0xFFFF] = SIGN  # icon fonts; and emoji, which are clipped to here
    for zero in (0x30, 0x660, 0x6F0, 0x966, 0x9E6, 0xE50, 0xFF10):
        classes[zero : zero + 10] = DIGIT
    for kind, characters in _PUNCTUATION.items():
        classes[list(map(ord, characters))] = kind
    return classes


def classes_of(text: str) -> NDArray[np.uint8]:
    """The class of each character."""
    return _character_classes().take(np.frombuffer(text.encode("utf-32-le"), np.uint32), mode="clip")
