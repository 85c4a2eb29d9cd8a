"""Finding blocks of code, and reading their lines without the line numbers that highlighters add."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import islice

from selectolax.lexbor import LexborNode

from ccrawl_dask.extract.html.tags import BLOCK, BR, INLINE, KINDS, PRE, TEXT
from ccrawl_dask.extract.html.traits import CODE, KEEPS_LINES, KEEPS_SPACES, OWN_LINE, style_traits

_NUMBER_CLASS = re.compile(
    r"line[-_]?n(?:um|o|r)|gutter|numbering|select-none|(?:blob|crayon|highlighter|code)-num|ln-n"
    r"|(?:^| )(?:lnt?|lnum|lnr|gl|nums)(?: |$)",
    re.I,
)
# With inline styles in place of classes, a line number is unselectable or has space around it.
_NUMBER_STYLE = re.compile(r"user-select\s*:\s*none|padding|margin-right|text-align\s*:\s*right")
_NUMBERS = re.compile(r"[\d\s.:|]*")
_MAX_TOKEN_MARKUP = 200  # characters; this bounds the memory of the cache
_LINE_CLASS = re.compile(r"(?:^| )(?:(?:[\w-]{1,30}[-_])?line|code-?line|giallo-l)(?: |$)", re.I)
_TOOLBAR_CLASS = re.compile(r"(?:^| )(?:toolbar|tools|copy-?(?:button|btn|code)|hljs-button)(?: |$)")
_CODE_CLASS = re.compile(r"code|highlight|hljs|syntax|source|lang(?:uage)?-|prettyprint|listing", re.I)
_MONOSPACE = re.compile(r"mono|courier|consolas|menlo|monaco", re.I)
_INDENTED_LINE = re.compile(r"\n[ \t\xa0]+\S")
_HARD_INDENT = re.compile("\xa0[ \xa0]")  # as written where the CSS does not keep spaces
_NOT_IN_CODE = "p,h1,h2,h3,h4,h5,h6,img,blockquote,form"
_LINES = ".line,.cm-line,.CodeMirror-line,.ace_line,.view-line,.code-line,.token-line,.ql-code-block,li.alt"
_LANGUAGE = re.compile(
    r"(?:^|\s)(?:language-|lang-|highlight-source-|highlight-|brush:\s*|sourceCode (?!numberS)"
    r"|syntaxhighlighter +(?:nogutter +)?|highlight (?=\w+$))([\w+#.-]{1,30})",
    re.A,
)
_LANGUAGE_NAME = re.compile(r"[\w+#.-]{1,30}", re.A)


def is_code_block(node: LexborNode, tag: str, attributes: dict[str, str | None], traits: int) -> bool:
    """Whether an element other than `<pre>` shows lines of code and nothing else."""
    if tag == "table":
        return _has_gutter(node, attributes)
    if node.first_child is None or tag in ("td", "th", "tr", "tbody", "li"):
        return False
    if traits & CODE and not traits & (KEEPS_SPACES | KEEPS_LINES):
        return _stands_alone(node) and _has_lines(node, attributes)
    classes, style = attributes.get("class") or "", attributes.get("style") or ""
    looks_like_code = traits & CODE or _CODE_CLASS.search(classes) or _MONOSPACE.search(f"{classes} {style}")
    if traits & KEEPS_LINES and not traits & KEEPS_SPACES and not looks_like_code:
        return False
    if _holds(node, _NOT_IN_CODE):
        return False
    if node.css_first("pre") is not None:
        return node.css_first("pre.CodeMirror-line") is not None
    if traits & (KEEPS_SPACES | KEEPS_LINES):
        text = node.text().strip()
        if looks_like_code:
            return "\n" in text or _holds(node, "br,div+div")
        return tag != "span" and not _holds(node, "div,a") and bool(_INDENTED_LINE.search(text))
    if node.css_first(_LINES) is not None:
        return node.css_first("td.gutter") is None  # if there is one, its table is the block
    # Most elements named "highlight" or "fragment", and most in a monospaced font, hold prose.
    if tag not in ("div", "p") or _holds(node, "table,a,script,style,code"):
        return False
    if _holds(node, "br,div,li"):
        return bool(looks_like_code and _HARD_INDENT.search(node.text())) and _has_indented_lines(node)
    return ("code" in classes.lower() or "hljs" in classes or "listing" in classes) and _has_indented_lines(
        node
    )


def _holds(node: LexborNode, selector: str) -> bool:
    """Whether an element inside this one matches. `css_first` would try the node itself too."""
    return any(child.is_element_node and child.css_first(selector) is not None for child in node.iter())


def _neighbours(node: LexborNode) -> list[LexborNode]:
    """The nodes before and after this one, apart from white space."""
    before, after = node.prev, node.next
    if before is not None and before.is_empty_text_node:
        before = before.prev
    if after is not None and after.is_empty_text_node:
        after = after.next
    return [one for one in (before, after) if one is not None]


def _stands_alone(node: LexborNode) -> bool:
    """Whether no text shares a line with this inline element."""
    return all(KINDS.get(one.tag_id) in (BLOCK, PRE, BR) for one in _neighbours(node))


def _has_lines(node: LexborNode, attributes: dict[str, str | None]) -> bool:
    if node.css_first(_NOT_IN_CODE + ",pre,table") is not None:
        return False  # an unclosed <code> or <tt> that has swallowed the page
    if node.css_first("br,div+div,.line+.line") is not None:
        return node.tag == "code" or _has_indented_lines(node)
    return "\n" in node.text().strip() and (node.tag == "code" or "class" in attributes)


def _has_indented_lines(node: LexborNode) -> bool:
    """Whether some lines are indented further than others, which the page's own indentation would not do."""
    lines = [line for line in code_text(node).split("\n") if line.strip()]
    indents = [len(line) - len(line.lstrip()) for line in lines]
    return len(lines) > 1 and indents[0] == 0 and max(indents) > 1


def _has_gutter(table: LexborNode, attributes: dict[str, str | None]) -> bool:
    """Whether the table has line numbers in its first column and code in its second."""
    row = table.css_first("tr")
    cells = list(islice(row.iter(), 3)) if row is not None else []
    if len(cells) != 2:
        return False
    gutter, code = cells
    gutter_class, code_class = (cell.attributes.get("class") or "" for cell in cells)
    if _NUMBER_CLASS.search(gutter_class) or gutter_class == "number":
        names = f"{code_class} {attributes.get('class') or ''}"
        is_code = _CODE_CLASS.search(names) or code.css_first("pre,code") is not None
        return bool(is_code and _NUMBERS.fullmatch(gutter.text()) and code.css_first("p,h1,h2,h3") is None)
    if code.css_first("pre") is None or code.css_first(_NOT_IN_CODE) is not None:
        return False
    return len(table.css("tr")) == 1 and _counts_lines(gutter)


def _counts_lines(cell: LexborNode) -> bool:
    numbers = cell.text(separator=" ").split()
    if not numbers or not all(number.isdecimal() and len(number) < 8 for number in numbers):
        return False
    first = int(numbers[0])
    return list(map(int, numbers)) == list(range(first, first + len(numbers)))


def is_gutter(node: LexborNode) -> bool:
    """Whether this element is a column of line numbers that stands beside its code."""
    return _counts_lines(node) and any(
        one.is_element_node and one.css_first("pre,code,.cm-content") is not None for one in _neighbours(node)
    )


def code_text(root: LexborNode) -> str:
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
            is_number = len(pieces) == start + 1 and pieces[-1].strip(" ") == str(len(numbers) + 1)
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
            if kind > PRE and _is_token(attributes):
                child = node.first_child
                if at_line_start or child is None or child.next is not None or not child.is_text_node:
                    stack.append((node, False, len(pieces)))
                    node = child
                    continue
                if text := child.text_content or "":
                    pieces.append(text)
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
        _drop_line_numbers(pieces, numbers)
    return "".join(pieces).replace("\xa0", " ").replace("\u200b", "")


def _is_token(attributes: dict[str, str | None]) -> bool:
    """Whether an inline element only colours its text, as most in highlighted code do."""
    if "data-line" in attributes or "aria-hidden" in attributes:
        return False
    classes, style = attributes.get("class") or "", attributes.get("style") or ""
    return len(classes) + len(style) < _MAX_TOKEN_MARKUP and _only_colours(classes, style)


@lru_cache(maxsize=1024)
def _only_colours(classes: str, style: str) -> bool:
    named = _LINE_CLASS.search(classes) or _TOOLBAR_CLASS.search(classes) or _NUMBER_CLASS.search(classes)
    return not (named or "display" in style or _NUMBER_STYLE.search(style))


def _drop_line_numbers(pieces: list[str], numbers: list[tuple[int, int]]) -> None:
    """Remove line numbers that no class names: they count from 1, one a line, and touch the code."""
    dropped = {place for start, end in numbers for place in range(start, end)}
    rest = ["" if place in dropped else piece for place, piece in enumerate(pieces)]
    following = "".join([pieces[end][0] for _, end in numbers if end < len(pieces)])
    # Numbered data has a space or a separator after every number.
    if following.strip(" \t\n,.:;|)") and len(numbers) - 1 <= "".join(rest).count("\n") <= len(numbers):
        pieces[:] = rest


def _is_between_blocks(space: LexborNode) -> bool:
    """Whether this white space only lays out the HTML source, as it does between rows or line elements."""
    before, after = space.prev, space.next
    if before is not None and KINDS.get(before.tag_id) not in (BLOCK, PRE):
        return False
    return before is not None if after is None else KINDS.get(after.tag_id) in (BLOCK, PRE)


def _is_line(node: LexborNode, kind: int, attributes: dict[str, str | None]) -> bool:
    if kind <= PRE:
        return node.tag not in ("td", "th")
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
    # Highlighters nest a few levels. The limit keeps deeper markup from being read once for every level.
    if depth > 10 or not (at_line_start or kind == BLOCK or "rows" in classes):
        return False
    if kind == BLOCK and at_line_start and _is_number_cell(node):
        return True
    named = _NUMBER_CLASS.search(classes) or _NUMBER_STYLE.search(attributes.get("style") or "")
    if not named and attributes.get("aria-hidden") != "true":
        return False
    if _LINE_CLASS.search(classes) and "ln-numbers" not in classes:
        return False  # a line of code that holds only a number
    text = node.text()
    if text.isspace():  # indentation, unless it is the blank between every second or fifth line number
        style = attributes.get("style") or ""
        return kind == BLOCK or "lineno" in classes or "padding-right" in style or "user-select" in style
    return bool(_NUMBERS.fullmatch(text)) and (kind == BLOCK or not text or any(map(str.isdigit, text)))


def _is_number_cell(node: LexborNode) -> bool:
    """Whether this is a table cell of line numbers, followed by a cell of code."""
    code = node.next if node.tag in ("td", "th") else None
    if code is not None and code.is_text_node:
        code = code.next
    return (
        code is not None
        and code.is_element_node
        and code.css_first("pre,code") is not None
        and _counts_lines(node)
    )


def language_of(block: LexborNode) -> str:
    """The language that the block's markup names, or an empty string."""
    nodes = [block.css_first("code[class*=lang],code[data-lang]") or block.css_first("code") or block, block]
    while len(nodes) < 4 and (parent := nodes[-1].parent) is not None:
        nodes.append(parent)
    for distance, node in enumerate(nodes):
        attributes = node.attributes
        if match := _LANGUAGE.search(attributes.get("class") or ""):
            return "" if match[1] in ("default", "none", "undefined", "null") else match[1]
        name = attributes.get("data-lang") or attributes.get("data-language") or ""
        if distance < 2 and _LANGUAGE_NAME.fullmatch(name):
            return name
    return ""
