"""Finding Markdown's code, formulas and links with regular expressions, since a parser is too slow.

Each pattern stops at the next opening delimiter of its own kind or has a bounded length, so a search takes
linear time.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

# The quote signs, list markers and indentation at the start of a line.
MARGIN = r"(?:[ \t]*+(?:>|[-+*][ \t]|\d{1,9}[.)][ \t]))*+[ \t]*+"

ESCAPE = r"\\(?P<escaped>[!-/:-@\[-`{-~\n])"
CODE_SPAN = r"`(?P<ticks>`{0,7}+)(?!`)(?P<code>(?:[^`\n]++|(?!`(?P=ticks)(?!`))`++)++)`(?P=ticks)|``*+"
# Words that come before any sign of TeX show that a dollar sign belongs to a price or a shell variable.
_NOT_WORDS = r"(?![^$\n\\^_={]*?(?:[^\W\d]{3}[,.]? [^\W\d]{2}|[\u3000-\u9fff]|\]\(http))"
FORMULA = (
    rf"\$\${_NOT_WORDS}(?P<display>(?:[^$\n]++|\n(?!\n)|\$(?!\$))++)\$\$"
    rf"|\$(?![\s$]){_NOT_WORDS}(?P<inline>(?:[^$\\\n]++|\\.)++)(?<=\S)\$(?!\d)"
)
_TARGET = (
    r"\((?:<[^<>\n]*+>|(?:[^()\s\\]++|\\[^\s\[]|\([^()\s]*+\))*+)"
    r"""(?: +(?:"(?:[^"\\\n]|\\.){0,500}+"|'[^'\n]{0,500}+'))?\)"""
)
# The text of a link may hold code, and one level of brackets, as an image inside a link does.
_LABEL = r"(?:[^\[\]\\`]++|\\.|`[^`\n]{1,200}+`(?!`)|`|\[(?:[^\[\]\\]++|\\.)*+\])*+"
LINK = (
    rf"!\[(?P<alt>{_LABEL})\]{_TARGET}|\[(?P<label>{_LABEL})\]{_TARGET}"
    r"|<(?P<address>(?:https?|ftp|mailto):[^\s<>]++)>"
)

_OPENING_FENCE = re.compile(rf"^{MARGIN}(?:(`{{3,}}+)[^`\n]*+|(~{{3,}}+)\w*+\r?)$", re.M)
_CLOSING_FENCE = re.compile(r"^[ \t>]*+(`{3,}+|~{3,}+)[ \t\r]*+$", re.M)


def split_at_fences(markdown: str) -> Iterator[tuple[str, str]]:
    r"""Pairs of ordinary Markdown and the fenced code block that follows it. Joined, they are the input.

    >>> list(split_at_fences("a\n```\nb\n```\nc"))
    [('a\n', '```\nb\n```'), ('\nc', '')]
    """
    start = position = 0
    has_tilde_fences = "~~~" in markdown
    if has_tilde_fences or "```" in markdown:
        while opening := _OPENING_FENCE.search(markdown, position):
            position = opening.end()
            fence = opening[1] or opening[2]
            if opening[2] and not has_tilde_fences:
                continue
            closings = _CLOSING_FENCE.finditer(markdown, position)
            closing = next((found for found in closings if found[1].startswith(fence)), None)
            if opening[2] and not closing:  # plain text uses a row of tildes as a divider
                has_tilde_fences = False
                continue
            position = closing.end() if closing else len(markdown)
            yield markdown[start : opening.start()], markdown[opening.start() : position]
            start = position
    yield markdown[start:], ""
