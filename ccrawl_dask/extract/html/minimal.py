"""Markdown from resiliparse's "minimal HTML": lines of text with headings, lists, links and code, and no more.

It has so few tags that reading them in order takes a third of the time of a second DOM and `render.py`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ccrawl_dask.extract.html.inline import (
    clean,
    escape_around_formulas,
    escape_start,
    longest_backticks,
    one_line,
)
from ccrawl_dask.extract.html.links import Targets
from ccrawl_dask.extract.html.prepare import PLACEHOLDER
from ccrawl_dask.extract.html.render import MAX_INDENTS, heading, list_marker

_PRE = re.compile(r"<pre>(.*?)(?:</pre>|\Z)", re.S)
_SUBSCRIPT = re.compile(r"\\_(?:[^\W_]|\{)")
_TAG = re.compile(r'<(/?\w+)(?: href="([^"]*)")?>')


@dataclass
class _List:
    numbered: bool
    depth: int
    other_marker: bool = False
    items: int = 0
    # The indentation of the lines inside its current item.
    margin: str = ""


def from_minimal_html(html: str, targets: Targets, replacements: Sequence[str] = ()) -> str:
    """The Markdown. `replacements` holds what the placeholders from `prepare.rewrite` stand for."""
    writer = _Writer(targets, replacements)
    for number, piece in enumerate(_PRE.split(html)):
        if number % 2:
            writer.code(_unescaped(_TAG.sub("", piece.replace("<br>\n", "\n").replace("<br>", "\n"))))
        else:
            writer.read(piece)
    return "".join(writer.out)


def _unescaped(text: str) -> str:
    if "&" not in text:
        return text
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", '"').replace("&amp;", "&")


class _Writer:
    def __init__(self, targets: Targets, replacements: Sequence[str]) -> None:
        self._replacements = replacements
        self.out: list[str] = []
        self._targets = targets
        self._lists: list[_List] = []
        self._last_list: _List | None = None
        # Lists that were opened past `MAX_INDENTS`, and are flattened.
        self._too_deep = 0
        self._line = self._link = self._margin = ""
        self._level = 0
        self._starts_item = self._in_list = self._after_break = self._was_text = False

    def read(self, html: str) -> None:
        pieces = _TAG.split(html.replace("<br>\n", "<br>"))
        self._text(pieces[0])
        for tag, href, text in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            if tag == "a":
                self._link = self._targets.resolve(_unescaped(href)) if href else ""
            elif tag == "/a":
                self._link = ""
            elif tag == "br":
                self._after_break = self._end_line()
            else:
                self._block(tag)
            if text:
                self._text(text)
        self._end_line()

    def code(self, text: str) -> None:
        text = clean(text).replace("\r\n", "\n").replace("\r", "\n").strip("\n")
        if text.strip():
            fence = "`" * max(3, longest_backticks(text) + 1)
            self._after_break = False
            self._write(f"{fence}\n{text}\n{fence}", is_text=False)

    def _block(self, tag: str) -> None:
        self._end_line()
        self._after_break, lists = False, self._lists
        if tag[0] == "/":
            # Resiliparse leaves out the end of a link whose last child is not main content.
            self._link, self._level = "", 0
        if tag == "li":
            self._starts_item = bool(lists)
        elif tag in ("ul", "ol"):
            if len(lists) == MAX_INDENTS:
                self._too_deep += 1
            else:
                lists.append(_List(tag == "ol", len(lists)))
            self._starts_item = False
        elif tag in ("/ul", "/ol") and lists:
            if self._too_deep:
                self._too_deep -= 1
            else:
                lists.pop()
            self._starts_item, self._in_list = False, self._in_list and bool(lists)
        elif tag[0] == "h" and tag[1:].isdigit():
            self._level = int(tag[1:])

    def _text(self, text: str) -> None:
        # Blocks that have no tag here, such as table rows, are separated by line ends alone.
        for number, line in enumerate(text.split("\n")):
            if number and self._line:
                self._end_line()
                self._after_break, self._link = False, ""
            if not line:
                continue
            if core := one_line(_unescaped(line)):
                core = (
                    f"[{escape_around_formulas(core)}]({self._link})"
                    if self._link
                    else escape_around_formulas(core)
                )
            before = self._line
            if before and before[-1] != " " and line[0].isspace():
                before += " "
            elif self._link and before[-1:] == "!":
                before = before[:-1] + "\\!"
            self._line = before + core + " " * (bool(core) and line[-1].isspace())

    def _end_line(self) -> bool:
        """Write the line so far, and say whether there was one."""
        line, self._line = self._line.rstrip(), ""
        if self._replacements:
            line = PLACEHOLDER.sub(self._replacement, line)
        if line:
            self._write(heading(self._level, line) if self._level else escape_start(line), not self._level)
        return bool(line)

    def _replacement(self, placeholder: re.Match[str]) -> str:
        markdown = self._replacements[int(placeholder[1])]
        in_word = placeholder.string[placeholder.start() - 1 : placeholder.start()].isalnum()
        # A subscript's underscore needs no escape once it follows its base.
        return markdown[1:] if in_word and _SUBSCRIPT.match(markdown) else markdown

    def _write(self, block: str, is_text: bool) -> None:
        gap, first, margin = "  \n" if self._after_break and is_text and self._was_text else "\n\n", "", ""
        if self._lists:
            current = self._lists[-1]
            outer = next((one.margin for one in reversed(self._lists[:-1]) if one.margin), "")
            if self._starts_item or not current.items:
                last = self._last_list
                if (
                    not current.items
                    and last
                    and last.numbered == current.numbered
                    and last.depth == current.depth
                ):
                    current.other_marker = not last.other_marker
                current.items += 1
                first = outer + list_marker(current.items if current.numbered else None, current.other_marker)
                current.margin = " " * len(first)
                gap = "\n" if self._in_list else "\n\n"
            else:
                first = current.margin
                # A blank line would loosen the list, but text after an inner list needs one.
                gap = "\n\n" if self._margin != first else "  \n" if is_text and self._was_text else "\n"
            margin, self._in_list, self._starts_item = current.margin, True, False
        self._margin, self._was_text = margin, is_text
        self._last_list = self._lists[-1] if self._lists else None
        self.out.append(
            (gap if self.out else "") + first + (block.replace("\n", "\n" + margin) if margin else block)
        )
