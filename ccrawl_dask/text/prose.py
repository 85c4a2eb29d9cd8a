"""A document's prose: its text without Markdown's syntax, link targets, code, tables and formulas."""

from __future__ import annotations

import html
import re

from ccrawl_dask.text.markup import CODE_SPAN, ESCAPE, FORMULA, LINK, MARGIN, split_at_fences

_INLINE = re.compile(
    rf"{ESCAPE}|{CODE_SPAN}|{FORMULA}|{LINK}"
    r"|&(?P<entity>#?\w{1,30};)"
    r"|<(?P<tag>br ?/?|/?(?:su[bp]|u|ins|del|mark)|!--[^<>]*+)>"
    # Emphasis. A star between spaces or digits, and an underscore inside a word, are text.
    r"|\*(?:(?<=[^\s\d]\*)\**+|(?<=\d\*)\**+(?!\d)|(?<!\S\*)\**+(?=\S))|~~(?<!~~~)(?!~)"
    r"|_(?:(?<!\w_)_*+(?=\S)|(?<=[^\s_]_)_*+(?!\w))"
)
_MARGIN = re.compile(MARGIN)
_MARKUP_STARTS = frozenset(">-+*#|=_:0123456789")
_HEADING = re.compile(r"#{1,6}(?:[ \t]+|$)")
_RULE = re.compile(r"[-*_=][-*_= ]{2,}+")
_TABLE_DELIMITER = re.compile(r"[|: ]*+-[-|: ]*+")
_GAP = re.compile(r"  +")


class Prose(str):
    """The prose as a string, with what was taken out of it."""

    code: str
    formulas: str
    tables: str
    bullet_lines: int


def prose_of(markdown: str) -> Prose:
    r"""The prose of Markdown or of plain text. Lines stay lines, and one empty line separates paragraphs.

    >>> prose_of("# Tides\n\n- See [the **chart**](https://example.org/c) for $h^2$ today.")
    'Tides\n\nSee the chart for today.'
    """
    reader = _Reader()
    for text, code in split_at_fences(markdown):
        reader.read_lines(text)
        if code:
            reader.code.append(code.partition("\n")[2].rstrip("`~"))
    tables = reader.without_inline_markup("\n".join(reader.rows))
    text = reader.without_inline_markup("\n".join(reader.lines))
    if "  " in text:
        text = _GAP.sub(" ", text)
    lines: list[str] = []
    for line in text.split("\n"):
        if (line := line.strip()) or (lines and lines[-1]):
            lines.append(line)
    prose = Prose("\n".join(lines).rstrip())
    prose.code = "\n".join(reader.code)
    prose.formulas = "\n".join(reader.formulas)
    prose.tables = tables
    prose.bullet_lines = reader.bullet_lines
    return prose


class _Reader:
    """Sorts the content of one document into prose, table rows, code and formulas."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.rows: list[str] = []
        self.code: list[str] = []
        self.formulas: list[str] = []
        self.bullet_lines = 0

    def read_lines(self, text: str) -> None:
        """Take in Markdown that has no fenced code."""
        in_table = False
        for line in text.splitlines():
            line = line.strip()
            has_markup = line[:1] in _MARKUP_STARTS
            if has_markup and (margin := _MARGIN.match(line)) and margin.end():
                if _RULE.fullmatch(line):
                    continue
                line = line[margin.end() :]
                if margin[0].rstrip().endswith(("-", "+", "*")):
                    self.bullet_lines += 1
            elif line[:1] == "•":
                self.bullet_lines += 1
            in_table = in_table and "|" in line
            if in_table or (line[:1] == "|" == line[-1:] and not _TABLE_DELIMITER.fullmatch(line)):
                self.rows.append(line)
            elif not has_markup:
                self.lines.append(line)
            elif "|" in line and _TABLE_DELIMITER.fullmatch(line):
                in_table = True
                if self.lines and "|" in self.lines[-1]:  # a header row without outer pipes
                    self.rows.append(self.lines.pop())
            elif heading := _HEADING.match(line):
                self.lines.append(line[heading.end() :])
            elif not _RULE.fullmatch(line):
                self.lines.append(line)

    def without_inline_markup(self, text: str) -> str:
        return _INLINE.sub(self._replacement, text)

    def _replacement(self, match: re.Match[str]) -> str:
        kind = match.lastgroup
        if kind == "label":
            return self.without_inline_markup(match[kind])
        if kind in ("escaped", "address"):
            return match[kind]
        if kind == "entity":
            return html.unescape(match[0])
        if kind == "tag" and match[kind].startswith("br"):
            return " "
        if kind == "code":
            self.code.append(match[kind])
        elif kind in ("display", "inline"):
            self.formulas.append(match[kind])
        return ""
