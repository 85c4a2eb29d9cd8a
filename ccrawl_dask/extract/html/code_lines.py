"""Reading the lines of a block of code, without the line numbers that highlighters add."""

from __future__ import annotations

import re
from functools import lru_cache

from selectolax.lexbor import LexborNode

from ccrawl_dask.extract.html.blocks import Gate
from ccrawl_dask.extract.html.scripts import marked_script
from ccrawl_dask.extract.html.tags import BLOCK, BR, INLINE, KINDS, PRE, TAGS, TEXT
from ccrawl_dask.extract.html.traits import OWN_LINE, style_traits

NUMBER_CLASS = re.compile(
    r"line[-_]?n(?:um|o|r)|gutter|numbering|select-none|(?:blob|crayon|highlighter|code)-num|ln-n"
    r"|(?:^| )(?:lnt?|lnum|lnr|gl|nums)(?: |$)",
    re.I,
)
# With inline styles in place of classes, a line number is unselectable or has space around it.
_NUMBER_STYLE = re.compile(r"user-select\s*:\s*none|padding|margin-right|text-align\s*:\s*right")
_MAY_HIDE = re.compile(r"display|visibility|position|font-size\s*:\s*0")
NUMBERS = re.compile(r"[\d\s.:|]*")
# What follows a number that belongs to its line: a separator, an operator, an ordinal's ending or a unit such as 月.
_AFTER_DATA = re.compile(r"[\s,.:;|)+*%^=-]|/(?!/\D)|(?:st|nd|rd|th)\b|[^\x00-\x7f]")
# Highlighters nest a few levels. The limit keeps deeper markup from being read once for every level.
_MAX_NESTING = 10
_MAX_MARKED = 40  # characters
_CODE_TAG = next(number for number, name in TAGS.items() if name == "code")
_MAX_TOKEN_MARKUP = 200  # characters; this bounds the memory of the cache
_LINE_CLASS = re.compile(r"(?:^| )(?:(?:[\w-]{1,30}[-_])?line|code-?line|giallo-l)(?: |$)", re.I)
_TOOLBAR_CLASS = re.compile(r"(?:^| )(?:toolbar|tools|copy-?(?:button|btn|code)|hljs-button)(?: |$)")


def code_text(root: LexborNode, gate: Gate | None = None) -> str:
    """The text of a block of code. Its lines may end in a line feed or `<br>`, or each be an element."""
    pieces: list[str] = []
    # For each open element: the element, whether it is a line, and the place of its first piece.
    stack: list[tuple[LexborNode, bool, int]] = []
    numbers: list[tuple[int, int]] = []  # the pieces of each element that starts a line with the next number
    line_ended = False  # an element ended a line, so a line feed that follows at once adds no other
    is_pre = root.tag == "pre" or (root.tag == "table" and root.css_first("pre") is not None)
    node = root.first_child
    while node is not None or stack:
        if node is None:
            node, is_line, start = stack.pop()
            is_number = len(pieces) == start + 1 and _is_next_number(pieces, numbers)
            if is_line and (len(pieces) == start or pieces[-1][-1] != "\n"):
                pieces.append("\n")
                line_ended = True
            if is_number and (start == 0 or pieces[start - 1][-1] == "\n"):
                numbers.append((start, len(pieces)))
        elif (kind := KINDS.get(node.tag_id, INLINE)) == TEXT:
            text = node.text_content or ""
            if text.isspace() and _is_between_blocks(node):
                text = ""
            elif line_ended:
                text, line_ended = text.removeprefix("\n"), False
            if text:
                pieces.append(text)
        elif kind == BR:
            if not (line_ended and is_pre):
                pieces.append("\n")
            line_ended = not is_pre
        elif kind >= BLOCK:
            attributes = node.attributes
            at_line_start = not pieces or pieces[-1][-1] == "\n"
            may_be_marked = kind == INLINE and not at_line_start and len(stack) <= _MAX_NESTING
            if may_be_marked and (marked := _marked(node, pieces[-1][-1])):
                pieces.append(marked)
            elif at_line_start and _is_number_before_content(node):
                pass
            elif kind > PRE and _is_token(attributes) and not _is_code_line(node):
                child = node.first_child
                if at_line_start or child is None or child.next is not None or not child.is_text_node:
                    stack.append((node, False, len(pieces)))
                    node = child
                    continue
                if text := child.text_content or "":
                    pieces.append(text)
            elif gate and kind > PRE and _is_hidden(node, attributes, gate):
                pass
            elif not _is_decoration(node, kind, attributes, at_line_start, len(stack)):
                is_line = _is_line(node, kind, attributes)
                if kind <= PRE and not at_line_start:
                    if numbers and numbers[-1][1] == len(pieces):
                        numbers[-1] = numbers[-1][0], len(pieces) + 1
                    pieces.append("\n" if is_line else "\t")  # a tab between the cells of a row
                line_ended = line_ended and not is_line
                stack.append((node, is_line, len(pieces)))
                node = node.first_child
                continue
        node = node.next
    if len(numbers) > 1:
        _drop_line_numbers(root, pieces, numbers)
    return "".join(pieces).replace("\xa0", " ").replace("\u200b", "")


def _is_next_number(pieces: list[str], numbers: list[tuple[int, int]]) -> bool:
    """Whether the last piece is a number, and one more than the last of `numbers` if there is any."""
    text = pieces[-1].strip(" ")
    if not numbers:
        return len(text) < 7 and text.isdecimal()
    return text == str(int(pieces[numbers[-1][0]]) + 1)


def _marked(node: LexborNode, before: str) -> str:
    """The text of an exponent, an index or a deleted number inside a line, with its mark. Empty for other elements."""
    tag = node.tag
    if tag not in ("sup", "sub", "del", "s", "strike") or node.first_child is None:
        return ""
    text = node.text()
    if len(text) > _MAX_MARKED or "\n" in text or not text.strip():
        return ""
    if tag not in ("sup", "sub"):
        return f"~~{text}~~" if text.lstrip("$€£-").replace(".", "").replace(",", "").isdecimal() else ""
    return marked_script(text, tag == "sup", before, (node.next.text_content or "")[:1] if node.next else "")


def _is_code_line(node: LexborNode) -> bool:
    """Whether this `<code>` is a line, as WeChat writes them. Other highlighters use one for each token."""
    if node.tag_id != _CODE_TAG:
        return False
    touching = [one for one in (node.prev, node.next) if one is not None and one.tag == "code"]
    if not touching or (parent := node.parent) is None:
        return False
    named = (parent, node.first_child) if _wraps_spans(node) else (parent,)
    if any(one is not None and "code-snippet_" in (one.attributes.get("class") or "") for one in named):
        return True
    # Sites that copy such a page strip its classes.
    return parent.tag == "pre" and _wraps_spans(node) and any(map(_wraps_spans, touching))


def _wraps_spans(code: LexborNode) -> bool:
    return code.first_child is not None and code.first_child.tag == "span"


def _is_number_before_content(node: LexborNode) -> bool:
    """Whether this is a line number of SyntaxHighlighter 2.0, whose class others give to numbers in the code."""
    content = node.next
    if node.tag != "code" or content is None or content.tag != "span":
        return False
    return (node.attributes.get("class"), content.attributes.get("class")) == ("number", "content")


def _is_token(attributes: dict[str, str | None]) -> bool:
    """Whether an inline element only colours its text, as most in highlighted code do."""
    if "data-line" in attributes or "aria-hidden" in attributes or "hidden" in attributes:
        return False
    classes, style = attributes.get("class") or "", attributes.get("style") or ""
    return len(classes) + len(style) < _MAX_TOKEN_MARKUP and _only_colours(classes, style)


@lru_cache(maxsize=1024)
def _only_colours(classes: str, style: str) -> bool:
    named = _LINE_CLASS.search(classes) or _TOOLBAR_CLASS.search(classes) or NUMBER_CLASS.search(classes)
    return not (named or _MAY_HIDE.search(style) or _NUMBER_STYLE.search(style))


def _is_hidden(node: LexborNode, attributes: dict[str, str | None], gate: Gate) -> bool:
    """Whether an inline element hides its text. Classes do not count: `hidden` may name a kind of token."""
    if "hidden" not in attributes and not _MAY_HIDE.search(attributes.get("style") or ""):
        return False
    return not gate.enters_inline(node, attributes | {"class": None})


def _drop_line_numbers(root: LexborNode, pieces: list[str], numbers: list[tuple[int, int]]) -> None:
    """Remove line numbers that no class names: they count up, one a line, and touch the code."""
    dropped = {place for start, end in numbers for place in range(start, end)}
    rest = ["" if place in dropped else piece for place, piece in enumerate(pieces)]
    following = [pieces[end] for _, end in numbers if end < len(pieces)]
    if not len(numbers) - 1 <= "".join(rest).count("\n") <= len(numbers):
        return
    # An excerpt starts at any number, so it must also look like code in having indented lines.
    may_be_code = int(pieces[numbers[0][0]]) == 1 or any(text[0] in " \t\xa0" for text in following)
    if may_be_code and not all(map(_AFTER_DATA.match, following)):
        pieces[:] = rest
    elif root.parent is not None and "cnblogs_code" in (root.parent.attributes.get("class") or ""):
        pieces[:] = [re.sub("(?m)^ ", "", "".join(rest))]  # this site puts a space after each number


def _is_between_blocks(space: LexborNode) -> bool:
    """Whether this white space only lays out the HTML source, as it does between rows or line elements."""
    before, after = space.prev, space.next
    if before is not None and KINDS.get(before.tag_id) not in (BLOCK, PRE):
        return False
    return before is not None if after is None else KINDS.get(after.tag_id) in (BLOCK, PRE)


def _is_line(node: LexborNode, kind: int, attributes: dict[str, str | None]) -> bool:
    if kind <= PRE:
        return node.tag not in ("td", "th")
    if _is_code_line(node):
        return True
    if not attributes:
        return False
    classes = attributes.get("class") or ""
    if ("ine" in classes or "-l" in classes) and _LINE_CLASS.search(classes):
        return True
    style = attributes.get("style") or ""
    return "data-line" in attributes or ("display" in style and bool(style_traits(style) & OWN_LINE))


def _is_decoration(
    node: LexborNode, kind: int, attributes: dict[str, str | None], at_line_start: bool, depth: int
) -> bool:
    """Whether this element is a line number, a column of them, or a button."""
    if kind == BLOCK and node.tag == "button":
        return True
    classes = attributes.get("class") or ""
    if len(classes) > 4 and _TOOLBAR_CLASS.search(classes):
        return True
    if depth > _MAX_NESTING or not (at_line_start or kind == BLOCK or "rows" in classes):
        return False
    if kind == BLOCK and at_line_start and _is_number_cell(node):
        return True
    named = NUMBER_CLASS.search(classes) or _NUMBER_STYLE.search(attributes.get("style") or "")
    if not named and attributes.get("aria-hidden") != "true":
        return False
    if _LINE_CLASS.search(classes) and "ln-numbers" not in classes:
        return False  # a line of code that holds only a number
    text = node.text()
    if text.isspace():  # indentation, unless it is the blank between every second or fifth line number
        style = attributes.get("style") or ""
        return kind == BLOCK or "lineno" in classes or "padding-right" in style or "user-select" in style
    return bool(NUMBERS.fullmatch(text)) and (kind == BLOCK or not text or any(map(str.isdigit, text)))


def _is_number_cell(node: LexborNode) -> bool:
    """Whether this is a table cell of line numbers, followed by a cell of code."""
    code = node.next if node.tag in ("td", "th") else None
    if code is not None and code.is_text_node:
        code = code.next
    return (
        code is not None
        and code.is_element_node
        and code.css_first("pre,code") is not None
        and counts_lines(node)
    )


def counts_lines(cell: LexborNode) -> bool:
    """Whether all that an element holds is consecutive numbers."""
    numbers = cell.text(separator=" ").split()
    if not numbers or not all(number.isdecimal() and len(number) < 8 for number in numbers):
        return False
    first = int(numbers[0])
    return list(map(int, numbers)) == list(range(first, first + len(numbers)))
