"""What an element's tag, classes and CSS say about how a browser shows it."""

from __future__ import annotations

import re
from collections.abc import Iterable

from selectolax.lexbor import LexborHTMLParser

# The style of a run of text: these flags, and above them one more than the index of its link.
BOLD, ITALIC, STRUCK, CODE, BREAK, IMAGE, RULE, MATH = (1 << bit for bit in range(8))
LINK_SHIFT = 8
FLAGS = (1 << LINK_SHIFT) - 1

# The traits of an element: the four styles that its text inherits, and the flags below.
INHERITED = BOLD | ITALIC | STRUCK | CODE
(
    OWN_LINE,  # an inline element that is laid out as a block
    OWN_BOX,  # one that shares a line with its neighbours, but not a word
    BOXES_CHILDREN,  # a flex or grid container
    SUPERSCRIPT,
    SUBSCRIPT,
    MAYBE_HIDDEN,
    # From here on, the walk has to look at what the element holds.
    KEEPS_SPACES,  # white-space: pre
    KEEPS_LINES,  # white-space: pre-wrap or pre-line
    MAYBE_CODE,
    MAYBE_GUTTER,  # line numbers beside a block of code
    MAYBE_FORMULA,
    MAYBE_WIDGET,  # an icon or a tooltip
) = (1 << bit for bit in range(8, 20))


def _by_name(names: dict[int, str]) -> dict[str, int]:
    return {name: traits for traits, listed in names.items() for name in listed.split()}


TAG_TRAITS = _by_name(
    {
        BOLD: "b strong",
        ITALIC: "i em",
        STRUCK: "s del strike",
        CODE: "kbd",
        CODE | MAYBE_CODE: "code samp tt",
        MAYBE_CODE: "table",
        SUPERSCRIPT: "sup",
        SUBSCRIPT: "sub",
        OWN_BOX: "label time cite",
        MAYBE_FORMULA: "math",
    }
)
_CLASS_TRAITS = _by_name(
    {
        STRUCK: "line-through text-decoration-line-through strike strikethrough strike-through text-strike "
        "a-text-strike old-price price-old",
        OWN_LINE: "block d-block",
        OWN_BOX: "inline-block d-inline-block sidenote marginnote tip definition glossary-definition",
        BOXES_CHILDREN: "flex d-flex inline-flex d-inline-flex grid d-grid",
        SUPERSCRIPT: "superscript sup super align-super ltx_sup footnote-ref",
        SUBSCRIPT: "subscript align-sub ltx_sub",
        KEEPS_SPACES: "whitespace-pre",
        KEEPS_LINES: "whitespace-pre-wrap whitespace-pre-line",
        MAYBE_CODE: "code codeblock code-block code_block codeBlock sourceCode sourcecode source-code highlight "
        "hljs prettyprint programlisting syntaxhighlighter dp-highlighter codecolorer fragment cm-content "
        "CodeMirror-code ace_text-layer view-lines ql-code-block-container react-code-lines",
        MAYBE_GUTTER: "line-numbers line-numbers-wrapper linenos linenodiv gutter pre-numbering cm-gutters",
        MAYBE_FORMULA: "math katex katex-display katex-eq mwe-math-element MathJax MathJax_Preview "
        "MathJax_Display MathJax_SVG MathJax_SVG_Display MathJax_CHTML MathJax_MathML MathJax_PHTML mjx-chtml "
        "ztext-math ql-formula math-inline math-display math-block sfrac wp-katex-eq arithmatex math-container",
    }
)
_DECLARATION = re.compile(
    r"display\s*:\s*(block|list-item|table(?:-row)?(?!-)|inline-block|table-cell|(?:inline-)?(?:flex|grid))"
    r"|text-decoration(?:-line)?\s*:[a-z ]{0,30}(line-through)"
    r"|(?:vertical-align|font-variant-position)\s*:\s*(super|sub)"
    r"|font-family\s*:[^;]{0,100}?(monospace|courier|consolas|material)"
    r"|white-space\s*:\s*(pre(?:-wrap|-line)?|break-spaces)"
)
_HAS_DECLARATION = re.compile("display|-through|vertical-|white-|font-(?:family|variant)").search
_VALUE_TRAITS = _by_name(
    {
        OWN_LINE: "block list-item table table-row",
        OWN_LINE | BOXES_CHILDREN: "flex grid",
        OWN_BOX: "inline-block table-cell",
        OWN_BOX | BOXES_CHILDREN: "inline-flex inline-grid",
        STRUCK: "line-through",
        SUPERSCRIPT: "super",
        SUBSCRIPT: "sub",
        MAYBE_CODE: "monospace courier consolas",
        MAYBE_WIDGET: "material",
        KEEPS_SPACES: "pre",
        KEEPS_LINES: "pre-wrap pre-line break-spaces",
    }
)
# Word processors raise an exponent by moving it up. A shift of a pixel or two only aligns text.
_MOVED_UP = re.compile(
    r"(?<![\w-])(?:top\s*:\s*-|(?:bottom|vertical-align)\s*:\s*)(?:[3-9](?:\.\d+)?p[tx]|0?\.[3-9]\d*e[mx]|1ex)"
    r"|^(?=.*font-size\s*:\s*(?:[5-7]\d%|0?\.[5-7]\d*em|smaller)).*vertical-align\s*:\s*(?:text-)?top"
)
# Larger style sheets come from frameworks. They are slow to read, and their common classes are listed above.
_MAX_STYLE_SHEETS = 4_000  # characters
_CSS_COMMENT_OR_AT_RULE = re.compile(r"/\*.*?(?:\*/|\Z)|@[^{};]*+(?:\{(?:[^{}]++|\{[^{}]*+\})*+\}?)?", re.S)
_NUMBERED_CLASS = re.compile(r"\}\.(c\d{1,4})\{([^{}]*+)(?=\})")
_CLASS_SELECTOR = re.compile(r"[a-z]*\.([\w-]+)")


def custom_tag_traits(name: str) -> int:
    """The traits of a tag that HTML does not have, such as `m:math` or `mat-icon`."""
    if name.endswith(":math"):
        return MAYBE_FORMULA
    return MAYBE_WIDGET if name.endswith(("-icon", "-tooltip")) else 0


def style_traits(declarations: str) -> int:
    """The traits that the CSS declarations of one element or one rule give."""
    traits = 0
    css = declarations.lower()
    if _HAS_DECLARATION(css):
        for values in _DECLARATION.findall(css):
            traits |= _VALUE_TRAITS["".join(values)]
    if (
        ("relative" in css or "vertical-" in css)
        and "font-size" in css
        and not traits & (OWN_LINE | OWN_BOX)
        and _MOVED_UP.search(css)
    ):
        traits |= SUPERSCRIPT
    return traits


class Traits:
    """The traits that the `class` and `style` attributes of one page give, each worked out once."""

    def __init__(self, tree: LexborHTMLParser, hiding: Iterable[str] = ()) -> None:
        self.known_classes: dict[str, int] = {}
        self.spans_are_blocks = False  # whether a rule such as ".event span" lays spans out as blocks
        self._known_styles: dict[str | None, int] = {}
        self._by_name = dict(_CLASS_TRAITS)
        for name in hiding:
            self._by_name[name] = _CLASS_TRAITS.get(name, 0) | MAYBE_HIDDEN
        self._has_none = self._by_name.keys().isdisjoint
        room = _MAX_STYLE_SHEETS
        for node in tree.head.css("style")[:3] if tree.head else ():
            sheet = node.text()
            if (room := room - len(sheet)) < 0:
                self._read_scripts(sheet)
                break
            self._read_style_sheet(sheet)

    def of_classes(self, classes: str) -> int:
        traits = 0
        if not self._has_none(names := classes.split()):
            for name in self._by_name.keys() & names:
                traits |= self._by_name[name]
            if ":" in classes or "-inline" in classes:
                traits &= ~OWN_LINE  # as in "block md:inline": the layout depends on the screen's width
        if "icon" in classes or "ooltip" in classes or "-symbols" in classes or "popover" in classes:
            traits |= MAYBE_WIDGET
        if "redit" in classes or "opyright" in classes or "source" in classes:
            traits |= OWN_BOX  # a picture's credit follows its caption with no space
        self.known_classes[classes] = traits
        return traits

    def of_style(self, style: str | None) -> int:
        if style not in self._known_styles:
            self._known_styles[style] = style_traits(style or "")
        return self._known_styles[style]

    def _read_style_sheet(self, sheet: str) -> None:
        """Note the rules for classes that apply on every screen."""
        if "@" in sheet or "/*" in sheet:
            sheet = _CSS_COMMENT_OR_AT_RULE.sub("", sheet)
        for rule in sheet.split("}"):
            selectors, _, declarations = rule.partition("{")
            if "." in selectors and (traits := style_traits(declarations)):
                for selector in selectors.split(","):
                    self._note_rule(selector.replace(">", " ").split(), traits)

    def _read_scripts(self, sheet: str) -> None:
        """Google Docs writes a long style sheet, in which only a class such as `c5` marks an exponent."""
        if "vertical-align:su" in sheet:
            for name, declarations in _NUMBERED_CLASS.findall(sheet):
                self._by_name[name] = style_traits(declarations) & (SUPERSCRIPT | SUBSCRIPT | STRUCK)

    def _note_rule(self, selector: list[str], traits: int) -> None:
        if len(selector) > 1:
            # The walk does not match ancestors, so only keep what does no harm in the wrong place.
            traits = traits & KEEPS_SPACES | (OWN_BOX if traits & (OWN_LINE | OWN_BOX) else 0)
            self.spans_are_blocks |= selector[-1] == "span" and bool(traits & OWN_BOX)
        if selector and (match := _CLASS_SELECTOR.fullmatch(selector[-1])):
            self._by_name[match[1]] = self._by_name.get(match[1], 0) | traits
