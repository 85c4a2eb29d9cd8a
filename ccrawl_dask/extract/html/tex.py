"""Writing TeX between dollar signs, and finding the TeX that an author typed into a page's text."""

from __future__ import annotations

import re
from collections.abc import Iterator

_COMMENT = re.compile(r"(\\.)|%[^\n]*\n", re.S)
_DOLLAR = re.compile(r"\\.|\$")
_STYLE_WRAPPER = re.compile(r"\{\\(?:display|text|script)style\b(.*)\}", re.S)
# A Markdown parser that knows no maths would read these as an HTML tag or a link. A space after the first
# character prevents that, and TeX ignores it.
_MARKUP = re.compile(
    r"<(?=[/!?]|[a-zA-Z][\w.+-]{0,40}+(?:/?>|:|@| [a-zA-Z_:/>]))|\](?=\((?![\w\\^{}+, -]{0,40}\)))"
)
_DELIMITERS = (("$$", "$$"), ("\\[", "\\]"), ("\\(", "\\)"), ("$", "$"))
_ENVIRONMENTS = (
    "equation|align|alignat|gather|multline|eqnarray|flalign|displaymath|aligned|cases|array|[pbvBV]?matrix"
)
# No formula may hold its own opening delimiter, so a failed match never reads past the next one.
_FORMULA = re.compile(
    r"\$\$(?P<display>(?:[^$\\\0]|\\[^\0]|\$(?!\$))++)\$\$"
    r"|\$(?P<dollar>(?:[^$\\\0]|\\[^\0])++)\$"
    r"|\\\[(?P<bracket>(?:[^\\\0]|\\[^\[\]\0])++)\\\]"
    r"|\\\((?P<round>(?:[^\\\0]|\\[^()\0])++)\\\)"
    rf"|(?P<environment>\\begin\{{(?P<name>(?:{_ENVIRONMENTS})\*?)\}}"
    r"(?:(?!\\(?:begin|end)\{(?P=name)\})[^\0])*+\\end\{(?P=name)\})"
    r"|\[(?P<code>latex|i?tex|math|katex)\](?P<shortcode>(?:(?!\[/?(?P=code)\])[^\0])++)\[/(?P=code)\]"
    r"|\\[\\$]"
)
_CERTAIN = re.compile(r"\\[a-zA-Z]{2}|[\^_]\{")
_OPERATOR = re.compile(r"[\\^_=+<>]")
_RELATION = re.compile(r"\s*+(?:[a-zA-Z](?![a-zA-Z])|\\\|)[^=<>_]*+[=<>_]")  # it starts with a variable
_WORDS = re.compile(r"(?<![\\{\w])[^\W\d_]{3,}+[,.]?\s+[^\W\d_]{2}")
_WORD = re.compile(r"[^\W\d_]{4}")
_SHORT_WORD = re.compile(r"\w [a-z]{2,3} ")
_PRICE = re.compile(r"\d[\d.,]*+[kKmM]?(?:\s+[^\W\d_]{2}|[,.;]?\s*$)")


def formula(tex: str, display: bool) -> str:
    """The TeX on one line between dollar signs; an empty string if there is none."""
    if "%" in tex:
        tex = _COMMENT.sub(r"\1", tex)
    tex = " ".join(tex.split())
    if (wrapped := _STYLE_WRAPPER.fullmatch(tex)) and _is_balanced(wrapped[1]):
        tex = wrapped[1].strip()
    tex = tex.removeprefix("\\displaystyle ").removeprefix("\\textstyle ")
    if (len(tex) - len(tex.rstrip("\\"))) % 2:
        tex = tex[:-1].rstrip()  # what is left of a final "\ " would escape the closing dollar sign
    if not tex:
        return ""
    if sum(sign == "$" for sign in _DOLLAR.findall(tex)) % 2:
        tex = _DOLLAR.sub(lambda match: "\\$" if match[0] == "$" else match[0], tex)
    tex = _MARKUP.sub(r"\g<0> ", tex)
    return f"$${tex}$$" if display else f"${tex}$"


def _is_balanced(tex: str) -> bool:
    depth = 0
    for sign in re.findall(r"\\.|[{}]", tex):
        depth += (sign == "{") - (sign == "}")
        if depth < 0:
            return False
    return depth == 0


def delimited_formula(tex: str, display: bool) -> str:
    """Like `formula`, for TeX that may come with delimiters of its own."""
    tex = tex.strip()
    for opening, closing in _DELIMITERS:
        if tex.startswith(opening) and tex.endswith(closing) and len(tex) > 2 * len(opening):
            return formula(tex[len(opening) : -len(closing)], display or opening in ("$$", "\\["))
    return formula(tex, display)


def goes_on_after_formula(text: str) -> bool:
    """Whether text starts with a delimiter of TeX, but does not end with the closing one."""
    return any(text.startswith(opening) and not text.endswith(closing) for opening, closing in _DELIMITERS)


def starts_with_environment(text: str) -> bool:
    """Whether text starts with an environment, such as `align`, that `find_formulas` knows."""
    return (match := _FORMULA.match(text)) is not None and match.lastgroup == "environment"


def may_hold_tex(text: str) -> bool:
    """A quick test that spares nearly all text the search for formulas."""
    return "$" in text or "\\" in text or "[/" in text


def find_formulas(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and Markdown of each formula in the text. No formula holds a NUL character."""
    position = 0
    while match := _FORMULA.search(text, position):
        kind = match.lastgroup
        position = match.end()
        if kind is None:
            continue  # an escaped dollar sign or backslash
        tex = match[kind]
        if kind == "dollar" and tex.startswith("latex "):  # WordPress
            tex = tex.removeprefix("latex ")
        elif not _is_tex(
            kind, tex, text[max(0, match.start() - 2) : match.start()], text[position : position + 1]
        ):
            position = match.start() + (1 if kind == "dollar" else 2)
            continue
        if markdown := formula(tex, kind in ("display", "bracket", "environment")):
            yield match.start(), position, markdown


def _is_tex(kind: str, tex: str, before: str, following: str) -> bool:
    """Tell a formula from the text between two prices, shell variables or escaped brackets."""
    if kind in ("environment", "shortcode"):
        return True
    if kind == "dollar":
        if following.isdigit() or (tex[-1].isspace() and not tex[0].isspace() and _PRICE.match(tex)):
            return False
        if _CERTAIN.search(tex):
            return not (tex[-1].isspace() and _WORDS.search(tex) and following.isalpha())
        if tex[0].isspace() or tex[-1].isspace():
            if not (tex[0].isspace() and tex[-1].isspace()) or _WORD.search(tex):
                return False
            is_relation = _RELATION.match(tex) and not _SHORT_WORD.search(tex)
            return "^" in tex or (bool(is_relation) and not before.rstrip()[-1:].isdigit())
        return not (following.isascii() and following.isalpha() and _WORD.search(tex)) and not _WORDS.search(
            tex
        )
    if _CERTAIN.search(tex):
        return True
    if _OPERATOR.search(tex):
        return not _WORDS.search(tex)
    if kind == "display" and (following.isdigit() or following == "$"):
        return False  # a price, or a range of prices such as "$$ to $$$"
    return any(map(str.isalnum, tex)) and not _WORD.search(tex)
