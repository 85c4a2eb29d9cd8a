"""One walk over the DOM, into flat lists that the model and the renderer both read."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Protocol

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from ccrawl_dask.extract.html.code import code_text, is_code_block, is_gutter
from ccrawl_dask.extract.html.formulas import element_formula, image_formula, script_formula
from ccrawl_dask.extract.html.links import is_anchor_sign
from ccrawl_dask.extract.html.scripts import mark_script
from ccrawl_dask.extract.html.spacing import gap_between
from ccrawl_dask.extract.html.tags import (
    BASE,
    BLOCK,
    BR,
    CONTROL,
    EMBED,
    HEADINGS,
    HR,
    IMG,
    KINDS,
    LINK,
    OTHER,
    PRE,
    SCRIPT,
    SPAN,
    TAGS,
    TEXT,
)
from ccrawl_dask.extract.html.traits import (
    BOXES_CHILDREN,
    BREAK,
    CODE,
    FLAGS,
    IMAGE,
    INHERITED,
    KEEPS_LINES,
    KEEPS_SPACES,
    LINK_SHIFT,
    MATH,
    MAYBE_CODE,
    MAYBE_FORMULA,
    MAYBE_GUTTER,
    OWN_BOX,
    OWN_LINE,
    RULE,
    STRUCK,
    SUBSCRIPT,
    SUPERSCRIPT,
    TAG_TRAITS,
    ClassTraits,
    style_traits,
)
from ccrawl_dask.extract.html.xhtml import close_empty_tags
from ccrawl_dask.extract.limits import MAX_DEPTH, too_deep

_FRAME_TAGS = re.compile(rb"</?(?:frameset|noframes)", re.I)
_TRAITS = {number: TAG_TRAITS[tag] for number, tag in TAGS.items() if tag in TAG_TRAITS}
_SCRIPT = SUPERSCRIPT | SUBSCRIPT
_NEEDS_A_LOOK = MAYBE_FORMULA | MAYBE_CODE | MAYBE_GUTTER | KEEPS_SPACES | KEEPS_LINES
# Looking into an element reads all that it holds. The limit keeps nested ones from doing so over and over.
_MAX_LOOK_DEPTH = 100


@dataclass(frozen=True)
class Page:
    """A page as runs of text, grouped into blocks, which lie in nested block-level elements.

    Everything is in document order, so an element holds a range of blocks and a block a range of runs.
    """

    # One entry an element; the first is the body.
    nodes: list[LexborNode] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    classes: list[str | None] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    # One entry a run.
    texts: list[str] = field(default_factory=list)
    styles: list[int] = field(default_factory=list)
    # (element, first run, end of runs)
    blocks: list[tuple[int, int, int]] = field(default_factory=list)
    # For each block, the innermost element around its first text, which may be an inline one.
    openers: list[LexborNode] = field(default_factory=list)
    # Images and rules that stand alone, shaped like blocks, by the block that follows them.
    figures: dict[int, list[tuple[int, int, int]]] = field(default_factory=dict)
    links: list[str] = field(default_factory=list)
    bases: list[LexborNode] = field(default_factory=list)
    # For each image or player, form field, and element passed over: the block that it lies in or before.
    media: list[int] = field(default_factory=list)
    controls: list[int] = field(default_factory=list)
    passed: list[int] = field(default_factory=list)
    images: dict[int, LexborNode] = field(default_factory=dict)  # by run
    # Elements whose runs differ from their text, such as formulas: (node, first run, end of runs).
    rewritten: list[tuple[LexborNode, int, int]] = field(default_factory=list)
    apart: list[LexborNode] = field(default_factory=list)  # inline elements that have a line of their own

    def text(self, block: int) -> str:
        """A block's text, with its white space as the page has it."""
        _, start, end = self.blocks[block]
        return "".join(self.texts[start:end])


class Gate(Protocol):
    """Says which elements the walk reads. It is asked about every block-level element, span and link."""

    def enters_block(self, node: LexborNode, tag: str, attributes: dict[str, str | None]) -> bool: ...

    def enters_inline(self, node: LexborNode, attributes: dict[str, str | None]) -> bool: ...


def parse(html: bytes) -> LexborHTMLParser:
    """The DOM of UTF-8 markup that has passed the limits."""
    html = close_empty_tags(html)
    tree = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)
    if tree.body is None and tree.css_first("noframes") is not None:
        # All that a page of frames says itself is in <noframes>, which the parser leaves as text.
        return LexborHTMLParser(_FRAME_TAGS.sub(b"<x", html), options=LexborDocumentOptions.WO_EVENTS)
    return tree


def title_of(tree: LexborHTMLParser) -> str:
    """The document's title, not that of a drawing in it."""
    node = tree.head.css_first("title") if tree.head else None
    node = node or tree.css_first("title:not(svg title)")
    return node.text() if node else ""


def base_of(tree: LexborHTMLParser, page: Page) -> str:
    """The target of the page's first `<base>`, which sloppy markup pushes into the body; or nothing."""
    bases = (tree.head.css("base") if tree.head else []) + page.bases
    return next(filter(None, (node.attributes.get("href") for node in bases)), "")


def read_page(tree: LexborHTMLParser, images: bool = False, gate: Gate | None = None) -> Page:
    """Cut the body into blocks. One loop with local names, because this is the hottest code of a run."""
    page = Page([], ["body"], [None], [-1], [0], [0])
    body = tree.body
    if body is None:
        return page
    nodes, tags, parents, starts, ends = page.nodes, page.tags, page.parents, page.starts, page.ends
    texts, styles, blocks, links = page.texts, page.styles, page.blocks, page.links
    kind_of, class_traits = KINDS.get, ClassTraits(tree)
    nodes.append(body)
    if gate:
        gate.enters_block(body, "body", body.attributes)
    # For each open element: the node, the style outside it, its kind, its traits, and its first run.
    stack: list[tuple[LexborNode, int, int, int, int]] = [(body, 0, BLOCK, 0, 0)]
    node = body.first_child
    element = style = 0
    mark = 0  # the first run that no block holds yet
    has_text = False
    closed = joint = -1  # the runs before which a span or link last ended, and another began at once
    box_edge = -1  # the run before which an element with a box of its own began or ended
    last_closed = body
    keeps_lines = False  # whether any element so far has CSS that shows the line breaks in its text

    def end_block() -> None:
        nonlocal mark, has_text
        if has_text:
            blocks.append((element, mark, len(texts)))
        else:
            page.figures.setdefault(len(blocks), []).append((element, mark, len(texts)))
        mark, has_text = len(texts), False

    def add_run(text: str, run_style: int) -> None:
        nonlocal has_text
        if not has_text:
            has_text = True
            page.openers.append(stack[-1][0])
        texts.append(text)
        styles.append(run_style)

    def add_break() -> None:
        if has_text and _ends_in_break(texts, styles):
            end_block()
        elif has_text:
            add_run("\n", style | BREAK)

    def add_lines(text: str) -> None:
        for number, line in enumerate(text.split("\n")):
            if number:
                add_break()
            if has_text or line.strip():
                add_run(line, style)

    def add_formula(source: LexborNode, formula: str) -> None:
        first = len(texts)
        is_fallback = has_text and formula in texts[-2:] and texts[-1].strip() in (formula, "")
        if formula and not is_fallback:
            add_run(formula, style & ~CODE | MATH)
        page.rewritten.append((source, first, len(texts)))

    while True:
        if node is None:
            node, style, kind, traits, first = stack.pop()
            if kind <= PRE:
                if has_text or mark < len(texts):
                    end_block()
                ends[element] = len(blocks)
                if not stack:
                    return page
                element = parents[element]
            else:
                if kind <= SPAN and not style & CODE:
                    closed, last_closed = len(texts), node
                if traits and has_text:
                    if traits & _SCRIPT and first >= mark:
                        mark_script(texts, first, first == mark, node, bool(traits & SUPERSCRIPT))
                    if (
                        traits & (_SCRIPT | STRUCK)
                        and first >= mark
                        and not style & STRUCK
                        and len(texts) - first < 50
                    ):
                        page.rewritten.append((node, first, len(texts)))
                    if traits & OWN_LINE:
                        page.apart.append(node)
                        _end_line(texts, styles)
                    elif traits & OWN_BOX:
                        box_edge = len(texts)
            node = node.next
            continue
        number = node.tag_id
        kind = kind_of(number, OTHER)
        if kind == TEXT:
            text = node.text_content
            if keeps_lines and text and "\n" in text and _shows_line_breaks(stack, text):
                add_lines(text)
            elif has_text:
                run = len(texts)
                if run in (joint, box_edge) and text:
                    texts[-1] += gap_between(texts[-1], text, run == box_edge, last_closed, stack[-1][0])
                texts.append(text or "")
                styles.append(style)
            elif text and not text.isspace():
                has_text = True
                page.openers.append(stack[-1][0])
                texts.append(text)
                styles.append(style)
        elif kind >= BLOCK:
            child = node.first_child
            traits = _TRAITS.get(number, 0)
            classes = formula = None
            if attributes := node.attributes:
                classes = attributes.get("class")
                traits |= class_traits[classes]
                if "style" in attributes:
                    traits |= style_traits(attributes["style"] or "")
            if kind == OTHER and (node.tag or "").endswith(":math"):
                traits |= MAYBE_FORMULA
            if (
                traits & _NEEDS_A_LOOK
                and kind != PRE
                and (len(stack) < _MAX_LOOK_DEPTH or node.tag == "math")
            ):
                if traits & MAYBE_FORMULA:
                    formula = element_formula(node, attributes)
                elif traits & MAYBE_GUTTER:
                    formula = "" if is_gutter(node) else None  # line numbers leave no text
                elif is_code_block(node, TAGS.get(number, ""), attributes, traits):
                    kind = PRE
                elif traits & (KEEPS_SPACES | KEEPS_LINES):
                    keeps_lines = True
            if kind <= PRE:
                if has_text or mark < len(texts):
                    end_block()
                tag = TAGS[number] if kind == BLOCK else "pre"
                if gate and not gate.enters_block(node, tag, attributes):
                    page.passed.append(len(blocks))
                    node = node.next
                    continue
                parents.append(element)
                element = len(nodes)
                nodes.append(node)
                tags.append(tag)
                page.classes.append(classes)
                starts.append(len(blocks))
                ends.append(0)
                stack.append((node, style, kind, traits, 0))
                if len(stack) > MAX_DEPTH:
                    raise too_deep()
                if kind == PRE:
                    child = None
                    if (text := code_text(node)).strip():
                        add_run(text, CODE)
                elif formula is not None:
                    child = None
                    add_formula(node, formula)
                node = child
                style |= traits & STRUCK
                continue
            if formula is not None:
                add_formula(node, formula)
            elif child is not None and (
                kind > SPAN or not gate or not attributes or gate.enters_inline(node, attributes)
            ):
                inner = style | traits & INHERITED
                if kind == LINK and "href" in attributes:
                    href = attributes["href"] or ""
                    if "#" in href and is_anchor_sign(node, href, tags[element]):
                        page.rewritten.append((node, 0, 0))
                        node = node.next
                        continue
                    if not (tags[element] in HEADINGS and href.startswith("#")):
                        links.append(href)
                        inner = inner & FLAGS | len(links) << LINK_SHIFT
                if traits & _SCRIPT:
                    traits &= ~(OWN_LINE | OWN_BOX)
                elif stack[-1][3] & BOXES_CHILDREN:
                    traits |= OWN_BOX
                if traits and has_text:
                    if traits & OWN_LINE:
                        _end_line(texts, styles)
                    elif traits & OWN_BOX:
                        box_edge = len(texts)
                joint = -1 if traits & _SCRIPT else closed
                stack.append((node, style, kind, traits, len(texts)))
                node, style = child, inner
                continue
        elif kind == BR:
            add_break()
        elif kind == IMG:
            if formula := image_formula(node.attributes):
                add_formula(node, formula)
            else:
                page.media.append(len(blocks))
                if images:
                    page.images[len(texts)] = node
                    texts.append("")
                    styles.append(style | IMAGE)
        elif kind == SCRIPT:
            media_type = node.attrs.get("type") or ""
            if media_type.startswith("math/") and (formula := script_formula(node, media_type)):
                add_formula(node, formula)
        elif kind == EMBED:
            page.media.append(len(blocks))
        elif kind == CONTROL:
            page.controls.append(len(blocks))
        elif kind == BASE:
            page.bases.append(node)
        elif kind == HR:
            if mark < len(texts):
                end_block()
            texts.append("")
            styles.append(RULE)
            end_block()
        node = node.next


def _shows_line_breaks(stack: list[tuple[LexborNode, int, int, int, int]], text: str) -> bool:
    return not text.isspace() and any(entry[3] & (KEEPS_SPACES | KEEPS_LINES) for entry in stack[-3:])


def _end_line(texts: list[str], styles: list[int]) -> None:
    if not _ends_in_break(texts, styles):
        texts.append("\n")
        styles.append(BREAK)


def _ends_in_break(texts: list[str], styles: list[int]) -> bool:
    run = len(texts) - 1
    while not styles[run] & BREAK and (styles[run] & IMAGE or not texts[run].strip()):
        run -= 1
    return bool(styles[run] & BREAK)
