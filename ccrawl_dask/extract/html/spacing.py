"""Deciding whether two inline elements that touch in the HTML are shown as two words."""

from __future__ import annotations

import re

from selectolax.lexbor import LexborNode

# Classes such as "year" and "day" name fields. Word processors split words with classes such as "c1".
_FIELD_NAME = re.compile(r"[a-z]{3}")


def gap_between(left: str, right: str, boxed: bool, closed: LexborNode, opened: LexborNode) -> str:
    """A space or nothing, to put between the texts of the elements `closed` and `opened`.

    `boxed` says that the CSS is known to give one of them a box of its own. Most CSS is in files that the
    page only links to, so otherwise the texts and the classes have to tell.
    """
    last, first = left[-1:], right[0]
    if not first.isalnum():
        return ""
    if not last.isalnum():
        ends_phrase = last != "" and last in ":,;.!?)" and left[-2:-1].isalpha()
        apart = boxed and ends_phrase
    elif boxed:
        # Drop capitals and animations give a box to single letters.
        apart = (len(left) > 1 or last.isdigit() or first.isupper()) and len(left) + len(right) > 2
    elif first.isupper() and (last.islower() or last.isdigit()):
        apart = len(left) > 2 or (len(right) > 2 and right[1].islower())
    elif len(left) + len(right) > 2 and (last.isdigit() or first.isdigit()):
        one, other = closed.attributes.get("class") or "", opened.attributes.get("class") or ""
        named = [bool(_FIELD_NAME.search(classes)) for classes in (one, other)]
        apart = one != other and (all(named) or (named[1] and last.isdigit() and first.isdigit()))
    else:
        apart = False
    return " " if apart else ""
