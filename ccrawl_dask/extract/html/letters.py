"""The labels of ordered lists that count in letters or in Roman numerals."""

from __future__ import annotations

import re

from selectolax.lexbor import LexborNode

_LIST_STYLE = re.compile(r"(lower|upper)[-_]?(alpha|latin|roman)|list-style(?:-type)?\s*:\s*decimal")
_TYPES = {"a": "lower-alpha", "A": "upper-alpha", "i": "lower-roman", "I": "upper-roman"}
_TENS = ("", "x", "xx", "xxx", "xl", "l", "lx", "lxx", "lxxx", "xc")
_ONES = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")


def letter_label(ordered_list: LexborNode, number: int) -> str:
    """What a browser shows before this item, such as `b. ` or `IV. `. Empty if it shows the number."""
    get = ordered_list.attributes.get
    style = _LIST_STYLE.search(f"{get('style')} {get('class')} {_TYPES.get(get('type') or '')}".lower())
    if style is None or not style[1] or number < 1:
        return ""
    if style[2] == "roman":
        label = (
            "c" * (number // 100) + _TENS[number // 10 % 10] + _ONES[number % 10]
            if number < 400
            else str(number)
        )
    else:
        label = ""
        while number:
            number, place = divmod(number - 1, 26)
            label = chr(ord("a") + place) + label
    return f"{label.upper() if style[1] == 'upper' else label}. "
