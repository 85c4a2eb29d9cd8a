"""Writing the text inside a block: escaped text, emphasis, code spans, links and images."""

from __future__ import annotations

import re
import unicodedata
from functools import reduce
from itertools import pairwise
from operator import or_

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.html.links import Targets
from ccrawl_dask.extract.html.runs import may_wrap_cjk, unwrap_cjk, with_formulas, without_cjk_wraps
from ccrawl_dask.extract.html.tex import may_hold_tex
from ccrawl_dask.extract.html.traits import BOLD, BREAK, CODE, FLAGS, IMAGE, ITALIC, LINK_SHIFT, MATH, STRUCK

_LINK = ~FLAGS
_DELIMITERS = {BOLD: "**", ITALIC: "*", STRUCK: "~~"}
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\ufeff\ufffe\uffff]")
# An underscore inside a word and an ampersand that starts no entity are not markup, so they stay unescaped.
_SPECIAL = re.compile(
    r"[\\`*\[\]<~_&](?:(?<![_&])|(?<=&)(?=#?\w+;|#?\w*$)|(?<=_)(?:(?<![^\W_]_)|(?![^\W_]|\{)))"
)
_SPECIAL_CHARACTERS = tuple("\\`*[]<~_&")
_SHORT_TEXT = 25
_LINE_START = re.compile(r"[#>+=:|-]|\d{1,9}(?=[.)](?: |$))")
_BLOCK_MARKER = re.compile(r"#{1,6}(?: |$)|[>|]|[+-](?: |$)|[=:-][ =:|-]*$")
_BACKTICKS = re.compile("`+")
_DOUBLE_BAR = re.compile(r"(?<!\\)((?:\\\\)*+)\\\|")
_SPACES = re.compile("  +")

Span = tuple[int, str]  # a style, and escaped text that does not have that style's delimiters yet


def clean(text: str) -> str:
    """Text in NFC without control characters, its white space untouched."""
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text))


def one_line(text: str) -> str:
    """Clean text with each stretch of white space as one space."""
    text = text.strip()
    if "  " in text or not text.isprintable():
        text = " ".join(text.split())
        if not text.isprintable():
            text = " ".join(_INVISIBLE.sub("", text).split())
            if not text.strip("\u200b\u200c\u200d\u200e\u200f "):
                return ""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def escape(text: str) -> str:
    """Escape the characters that Markdown would read as inline markup."""
    # In a long text, looking for each character in turn is several times as fast as the regular expression.
    if len(text) > _SHORT_TEXT:
        for character in _SPECIAL_CHARACTERS:
            if character in text:
                break
        else:
            return text
    return _SPECIAL.sub(_backslash, text)


def escape_around_formulas(text: str) -> str:
    """Escape plain text, but not the TeX in it."""
    if not may_hold_tex(text):
        return escape(text)
    runs = zip(*with_formulas([text], [0]), strict=True)
    return "".join([run if style else escape(run) for run, style in runs])


def _backslash(match: re.Match[str]) -> str:
    return "\\" + match[0]


def escape_start(line: str) -> str:
    """Keep a line of text from opening a heading, list, quote, rule or table."""
    if line[:1].isalpha() or (match := _LINE_START.match(line)) is None:
        return line
    if match[0].isdigit():
        return f"{match[0]}\\{line[match.end() :]}"
    return "\\" + line if _BLOCK_MARKER.match(line) else line


def longest_backticks(text: str) -> int:
    """The length that a fence around this text must exceed."""
    return max(map(len, _BACKTICKS.findall(text))) if "`" in text else 0


class Inline:
    """Renders the runs of one page."""

    def __init__(self, page: Page, targets: Targets, links: bool) -> None:
        self._page = page
        self._targets = targets
        self._links = links

    def lines(self, start: int, end: int, without: int = 0, in_table: bool = False) -> list[str]:
        """The lines of a block, as `<br>` divides them. The styles in `without` are not written."""
        texts, styles = self._page.texts[start:end], self._page.styles[start:end]
        whole = "".join(texts)
        present = styles[0] if end - start == 1 else reduce(or_, styles)
        if not present & ~without and not may_hold_tex(whole) and (end - start == 1 or whole.isascii()):
            text = one_line(whole if whole.isascii() else unwrap_cjk(whole))  # most blocks: plain text
            return [escape(text)] if text else []
        if present & IMAGE:
            for run, style in enumerate(styles):
                if style & IMAGE:
                    texts[run] = self._image(start + run)
        if may_hold_tex(whole):
            texts, styles = with_formulas(texts, styles)
            present = reduce(or_, styles)
        if in_table and present & MATH:
            for run, style in enumerate(styles):
                if style & MATH:  # in TeX \| is a double bar, but a table would read it as a single one
                    texts[run] = _DOUBLE_BAR.sub(r"\1\\Vert{}", texts[run])
        if may_wrap_cjk(whole):
            texts, styles = without_cjk_wraps(texts, styles)
        if not present & (BREAK | MATH):
            line = self._line(texts, styles, present, without)
            return [line] if line else []
        cuts = [0]
        for run, style in enumerate(styles):
            if style & BREAK or (style & MATH and texts[run].startswith("$$")):
                cuts += (run, run + 1)
        lines = (
            self._line(texts[first:last], styles[first:last], present, without)
            for first, last in pairwise([*cuts, len(styles)])
            if last - first > 1 or (last > first and not styles[first] & BREAK)
        )
        return list(filter(None, lines))

    def _line(self, texts: list[str], styles: list[int], present: int, without: int) -> str:
        wanted = ~(without | BREAK) if self._links else FLAGS & ~(without | BREAK)
        if not present & wanted or not any(styles):
            return escape(one_line("".join(texts)))
        targets: dict[int, str] = {}
        spans = []
        current, gathered = 0, ""
        for style, text in zip(styles, texts, strict=True):
            style &= wanted
            if style & MATH and current & MATH:
                text = " " + text  # or two formulas that touch would read as "$$"
            if link := style & _LINK:
                if link not in targets:
                    targets[link] = self._targets.resolve(self._page.links[(link >> LINK_SHIFT) - 1])
                if not targets[link]:
                    style &= FLAGS
            if style == current:
                gathered += text
                continue
            if gathered and (span := _span(current, gathered))[1]:
                spans.append(span)
            current, gathered = style, text
        if gathered and (span := _span(current, gathered))[1]:
            spans.append(span)
        if len(spans) == 1 and spans[0][0] in targets and "]:" not in spans[0][1]:  # a link and nothing else
            link, text = spans[0][0], spans[0][1].strip()
            return f"[{text}]({targets[link]})" if text else ""
        return _marked(spans, targets).strip()

    def _image(self, run: int) -> str:
        attributes = self._page.images[run].attrs
        # Lazy loaders leave a placeholder in `src`.
        sources = filter(None, map(attributes.get, ("data-src", "data-lazy-src", "data-original", "src")))
        target = next(filter(None, map(self._targets.resolve, sources)), "")
        return f"![{escape(one_line(attributes.get('alt') or ''))}]({target})" if target else ""


def _span(style: int, text: str) -> Span:
    if style & (IMAGE | MATH):
        return style & ~(IMAGE | MATH | CODE), clean(text)
    core = one_line(text)
    if not core:
        return style & ~CODE, " " if any(map(str.isspace, text)) else ""
    if not style & CODE:
        core = escape(core)
    return style, (" " if text[0].isspace() else "") + core + (" " if text[-1].isspace() else "")


def _marked(
    spans: list[Span], targets: dict[int, str], left: str = " ", right: str = " ", nested: bool = False
) -> str:
    """Put delimiters around the spans. Where styles overlap, the one that lasts longest goes outermost.

    `left` and `right` are the characters around the spans; `nested` says that they lie inside emphasis.
    """
    out: list[str] = []
    place = mark = 0
    while place < len(spans):
        style, text = spans[place]
        before, after_link = out[-1][-1] if out else left, mark & _LINK
        if not style and before not in "`!":  # half of all spans are plain text
            if text := text.removeprefix(" ") if out and before == " " else text:
                out.append(text)
            place, mark = place + 1, 0
            continue
        mark, end = _widest_mark(spans, place) if style & ~CODE else (style, place + 1)
        after = right
        if end < len(spans):
            # What a marked span will start with is not known yet, so assume the worst.
            after = "a" if spans[end][0] and spans[end][1][0] != " " else spans[end][1][0]
        if mark != style or end > place + 1:
            inner = [(style & ~mark, text) for style, text in spans[place:end]]
            around = (" ", " ", nested) if mark & _LINK else (before, after, True)
            text = _marked(inner, targets, *around)
        if mark and (core := text.strip()):
            lead, trail = " " if text[0] == " " else "", " " if text[-1] == " " else ""
            if mark == CODE:
                core = _code_span(core)
            elif not mark & _LINK:
                marked = _emphasis(core, mark, lead or before, trail or after, nested)
                splits_price = marked[0] != "~" and unicodedata.category(core[0]) == "Sc"
                splits_number = marked[-1] != "~" and after.isdigit()
                if (
                    mark == STRUCK
                    and (marked == core or splits_price or splits_number)
                    and any(map(str.isalnum, core))
                ):
                    # Without delimiters it would read as current. With spaces around them they always work.
                    lead, marked, trail = " ", f"~~{core}~~", " "
                core = marked
            elif "]:" in core.replace("\\]", ""):
                pass  # a bracket in code cannot be escaped, and Markdown would read a link definition
            else:
                if after_link and core[0].isupper():
                    lead = " "  # style sheets separate such links; their words must not run together
                core = f"[{core}]({targets[mark]})"
            text = lead + core + trail
        if out:
            if before == " ":
                text = text.removeprefix(" ")
            elif before == "`" == text[0]:
                text = " " + text  # two fences that touch would read as one
            elif before == "!" and text[0] == "[":
                out[-1] = out[-1][:-1] + "\\!"
        if text:
            out.append(text)
        place = end
    return "".join(out)


def _widest_mark(spans: list[Span], place: int) -> tuple[int, int]:
    style = spans[place][0]
    alone = place + 1 == len(spans) or not spans[place + 1][0]
    if alone and (style in _DELIMITERS or not style & FLAGS):
        return style, place + 1
    best = 0, place
    for field in (BOLD, ITALIC, STRUCK, _LINK):
        if mark := style & field:
            end = place + 1
            while end < len(spans) and spans[end][0] & field == mark:
                end += 1
            # Emphasis may not end inside a link, which would cut the link in two.
            while (
                field != _LINK
                and place < end < len(spans)
                and 0 < spans[end][0] & _LINK == spans[end - 1][0] & _LINK
            ):
                end -= 1
            if end > best[1]:
                best = mark, end
    return best


def _code_span(code: str) -> str:
    fence = "`" * (longest_backticks(code) + 1)
    pad = " " if "`" in (code[0], code[-1]) else ""
    return f"{fence}{pad}{_SPACES.sub(' ', code)}{pad}{fence}"


def _is_sign(character: str) -> bool:
    return unicodedata.category(character)[0] in "PS"


def _emphasis(text: str, mark: int, before: str, after: str, nested: bool) -> str:
    """Emphasise where CommonMark will read it back, and leave the text plain where it would not.

    A delimiter between a letter and punctuation does not count, which scripts without spaces meet all
    the time: there the punctuation moves outside.
    """
    open_left, open_right = before == " " or _is_sign(before), after == " " or _is_sign(after)
    if before in "*~" or (nested and not (before == " " and open_right)):
        return text
    start, end = 0, len(text)
    while not open_left and start < end and (text[start] == " " or _is_sign(text[start])):
        if text[start] in "\\`*~[!":
            return text
        start += 1
    while not open_right and start < end and (text[end - 1] == " " or _is_sign(text[end - 1])):
        if (
            text[end - 1] in "`*~"
            or text[end - 2 : end - 1] == "\\"
            or (text[end - 1] == ")" and "](" in text)
        ):
            return text
        end -= 1
    core = text[start:end]
    if not any(map(str.isalnum, core)) or (before != " " and core[0] in "*~"):
        return text
    return f"{text[:start]}{_DELIMITERS[mark]}{core}{_DELIMITERS[mark]}{text[end:]}"
