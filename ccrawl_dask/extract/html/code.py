"""Finding blocks of code, and the language that their markup names."""

from __future__ import annotations

import re
from itertools import islice

from selectolax.lexbor import LexborNode

from ccrawl_dask.extract.html.code_lines import NUMBER_CLASS, NUMBERS, code_text, counts_lines
from ccrawl_dask.extract.html.tags import BLOCK, BR, KINDS, PRE
from ccrawl_dask.extract.html.traits import CODE, KEEPS_LINES, KEEPS_SPACES

_CODE_CLASS = re.compile(r"code|highlight|hljs|syntax|source|lang(?:uage)?-|prettyprint|listing", re.I)
_MONOSPACE = re.compile(r"mono|courier|consolas|menlo|monaco", re.I)
_INDENTED_LINE = re.compile(r"\n[ \t\xa0]+\S")
_HARD_INDENT = re.compile("\xa0[ \xa0]")  # as written where the CSS does not keep spaces
_NOT_IN_CODE = "p,h1,h2,h3,h4,h5,h6,img,blockquote,form"
_LINES = ".line,.cm-line,.CodeMirror-line,.ace_line,.view-line,.code-line,.token-line,.ql-code-block,li.alt"
_LANGUAGE = re.compile(
    r"(?:^|\s)(?:language-|lang[-:]|highlight-source-|highlight-|mw-highlight-lang-|brush:\s*"
    r"|sourceCode (?!numberS)|syntaxhighlighter +(?:nogutter +)?|highlight (?=\w+$))([\w+#.-]{1,30})",
    re.A,
)
_LANGUAGE_NAME = re.compile(r"[\w+#.-]{1,30}", re.A)
_LANGUAGE_ATTRIBUTES = ("data-lang", "data-language", "data-code-language", "data-enlighter-language")
_NO_LANGUAGE = frozenset({"default", "none", "undefined", "null", "generic", "auto", "nohighlight"})
_COMMON_LANGUAGE = re.compile(
    r"(?:^|\s)(?:src-|code-)?(bash|c|c#|c\+\+|clojure|cmake|console|cpp|csharp|css|dart|diff|dockerfile|elixir|erlang"
    r"|fortran|go|graphql|groovy|haskell|html|ini|java|javascript|jsx?|json|julia|kotlin|latex|lisp|lua|makefile"
    r"|markdown|matlab|nginx|objc|ocaml|perl|php|powershell|py|python|r|ruby|rust|scala|scheme|scss|sh|shell|sql"
    r"|swift|toml|tsx?|typescript|vim|xml|ya?ml|zsh)(?=\s|$)",
    re.I,
)
_MAX_WRAPPERS = 8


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
    if NUMBER_CLASS.search(gutter_class) or gutter_class == "number":
        names = f"{code_class} {attributes.get('class') or ''}"
        is_code = _CODE_CLASS.search(names) or code.css_first("pre,code") is not None
        return bool(is_code and NUMBERS.fullmatch(gutter.text()) and code.css_first("p,h1,h2,h3") is None)
    if code.css_first("pre") is None or code.css_first(_NOT_IN_CODE) is not None:
        return False
    return len(table.css("tr")) == 1 and counts_lines(gutter)


def is_gutter(node: LexborNode) -> bool:
    """Whether this element is a column of line numbers that stands beside its code."""
    return counts_lines(node) and any(
        one.is_element_node and one.css_first("pre,code,.cm-content") is not None for one in _neighbours(node)
    )


def language_of(block: LexborNode) -> str:
    """The language that the markup of the block, or of an element that wraps it, names. Empty if none does."""
    nodes = [block.css_first("code[class*=lang],code[data-lang]") or block.css_first("code") or block, block]
    while len(nodes) < _MAX_WRAPPERS and (parent := nodes[-1].parent) is not None:
        nodes.append(parent)
    for distance, node in enumerate(nodes):
        get = node.attributes.get
        classes = get("class") or ""
        match = _LANGUAGE.search(get("data-syntaxhighlighter-params") or classes)  # the first is Confluence's
        name = match[1] if match else next(filter(None, map(get, _LANGUAGE_ATTRIBUTES)), "")
        if distance < (4 if match else 2) and _LANGUAGE_NAME.fullmatch(name):
            return "" if name in _NO_LANGUAGE else name
        # Further out, or with no prefix, a word may also name a human language, a theme or a column.
        if distance < 2 or _CODE_CLASS.search(classes):
            name += f" {get('lang') or ''} {classes}"
        if common := _COMMON_LANGUAGE.search(name):
            return common[1]
    return ""
