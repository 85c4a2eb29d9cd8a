"""Deciding whether two inline elements that touch in the HTML are shown as two words."""

from __future__ import annotations

import re

from selectolax.lexbor import LexborNode

# Classes such as "year" and "day" name fields. Word processors split words with classes such as "c1".
_CLASS_WORD = re.compile(r"[a-z]{3}")
_FIELD_CLASS = re.compile("label|value|name|title|date|time|price|author|location|place|category|desc")


def gap_between(left: str, right: str, boxed: bool, closed: LexborNode, opened: LexborNode) -> str:
    """A space or nothing, to put between the texts of the elements `closed` and `opened`.

    `boxed` says that the CSS is known to give one of them a box of its own. Most CSS is in files that the
    page only links to, so otherwise the texts and the classes have to tell.
    """
    last, first = left[-1:], right[0]
    if not first.isalnum():
        return " " if first == "©" and not last.isspace() else ""
    if not last.isalnum():
        ends_phrase = last != "" and last in ":,;.!?)" and left[-2:-1].isalpha()
        apart = ends_phrase and (boxed or (first.isupper() and " " in left.strip()))
    elif boxed:
        # Drop capitals and animations give a box to single letters.
        apart = (len(left) > 1 or last.isdigit() or first.isupper()) and len(left) + len(right) > 2
    elif first.isupper() and (last.islower() or last.isdigit()):
        apart = len(left) > 2 or (len(right) > 2 and right[1].islower())
    else:
        apart = len(left) + len(right) > 2 and _are_two_fields(
            left, right, closed.attributes, opened.attributes
        )
    return " " if apart else ""


def _are_two_fields(left: str, right: str, one: dict[str, str | None], other: dict[str, str | None]) -> bool:
    """Whether two touching texts, given the attributes of their elements, are separate pieces of data."""
    classes = [one.get("class") or "", other.get("class") or ""]
    named = [bool(_CLASS_WORD.search(name)) for name in classes]
    differ = classes[0] != classes[1]
    if not left[-1].isdigit() and not right[0].isdigit():
        return differ and all(named) and len(left) > 2 and bool(_FIELD_CLASS.search(" ".join(classes)))
    if differ and (all(named) or (named[1] and left[-1].isdigit() and right[0].isdigit())):
        return True
    # Word processors split numbers too, but their spans have styles or generated classes.
    is_plain = all(
        is_named or not attributes for is_named, attributes in zip(named, (one, other), strict=True)
    )
    return is_plain and right[0].isdigit() and len(left) > 3 and " " in right[:20].strip()
