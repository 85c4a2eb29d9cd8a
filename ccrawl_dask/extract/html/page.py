"""One walk over the DOM, into flat lists that the model and the renderer both read."""

from __future__ import annotations

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ccrawl_dask.extract.html.blocks import Gate, Page
from ccrawl_dask.extract.html.code import is_code_block, is_gutter
from ccrawl_dask.extract.html.code_lines import code_text
from ccrawl_dask.extract.html.formulas import element_formula, image_formula, script_formula
from ccrawl_dask.extract.html.links import is_anchor_sign, is_note_number
from ccrawl_dask.extract.html.scripts import mark_script
from ccrawl_dask.extract.html.spacing import gap_between
from ccrawl_dask.extract.html.tables import tag_of_role
from ccrawl_dask.extract.html.tags import (
    BASE,
    BLOCK,
    BR,
    CONTROL,
    EMBED,
    HEADINGS,
    HR,
    IMG,
    INLINE,
    KINDS,
    LINK,
    PRE,
    SCRIPT,
    SKIP,
    SPAN,
    TABLE_ROLES,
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
    ITALIC,
    KEEPS_LINES,
    KEEPS_SPACES,
    LINK_SHIFT,
    MATH,
    MAYBE_CODE,
    MAYBE_FORMULA,
    MAYBE_GUTTER,
    MAYBE_HIDDEN,
    MAYBE_WIDGET,
    OWN_BOX,
    OWN_LINE,
    RULE,
    STRUCK,
    SUBSCRIPT,
    SUPERSCRIPT,
    TAG_TRAITS,
    Traits,
    custom_tag_traits,
)
from ccrawl_dask.extract.html.widgets import emoji_of, is_icon_or_tooltip, is_in_sentence, tick_of
from ccrawl_dask.extract.limits import MAX_DEPTH, too_deep

# The kind, name and traits of each tag, by its number.
_NODES = {
    number: (kind, "pre" if kind == PRE else TAGS.get(number, ""), TAG_TRAITS.get(TAGS.get(number, ""), 0))
    for number, kind in KINDS.items()
}
_SCRIPT = SUPERSCRIPT | SUBSCRIPT
_MAY_BE_CODE = MAYBE_CODE | KEEPS_SPACES | KEEPS_LINES
_MAX_OPENER = 80  # characters
_MAX_REWRITTEN_RUNS = 50  # a longer struck-out passage is left to resiliparse, links and all
# The node, the style outside it, its kind, its traits, its first run, and its classes.
_OpenElement = tuple[LexborNode, int, int, int, int, str | None]
# Looking into an element reads all that it holds. The limit keeps nested ones from doing so over and over.
_MAX_LOOK_DEPTH = 100


def read_page(tree: LexborHTMLParser, images: bool = False, gate: Gate | None = None) -> Page:
    """Cut the body into blocks.

    This is the hottest code of an export, so it is one loop with local names. An element with no traits,
    as nearly all are, takes the shortest way through it.
    """
    page = Page([], ["body"], [None], [-1], [0], [0])
    body = tree.body
    if body is None:
        return page
    nodes, tags, parents, starts, ends = page.nodes, page.tags, page.parents, page.starts, page.ends
    texts, styles, blocks, links, openers = page.texts, page.styles, page.blocks, page.links, page.openers
    lookup = Traits(tree, gate.hiding if gate else ())
    class_traits, all_classes = lookup.known_classes, page.classes
    nodes.append(body)
    if gate:
        gate.enters_block(body, "body", body.attributes.get("class"), body.attributes)
    stack: list[_OpenElement] = [(body, 0, BLOCK, 0, 0, None)]
    node = body.first_child
    element = style = 0
    mark = 0  # the first run that no block holds yet
    has_text = False
    closed = joint = -1  # the runs before which a span or link last ended, and another began at once
    last_closed = body
    box_edge = -1  # the run before which an element with a box of its own began or ended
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
            openers.append(_opener(stack[-1]))
        texts.append(text)
        styles.append(run_style)

    def add_break() -> None:
        if has_text and _ends_in_break(texts, styles):
            end_block()
        elif has_text:
            add_run("\n", style | BREAK)

    def add_formula(source: LexborNode, formula: str) -> None:
        first = len(texts)
        is_fallback = has_text and formula in texts[-2:] and texts[-1].strip() in (formula, "")
        if formula and not is_fallback:
            add_run(formula, style & ~CODE | MATH)
        page.rewritten.append((source, first, len(texts)))

    def add_sign(source: LexborNode, sign: str) -> None:
        page.rewritten.append((source, len(texts), len(texts) + 1))
        add_run(sign, style)

    while True:
        if node is None:
            node, style, kind, traits, first, _ = stack.pop()
            if kind <= PRE:
                if has_text:
                    blocks.append((element, mark, mark := len(texts)))
                    has_text = False
                elif images and mark < len(texts):
                    end_block()
                ends[element] = len(blocks)
                if not stack:
                    return page
                element = parents[element]
            elif has_text:
                if kind <= SPAN and not style & CODE:
                    closed, last_closed = len(texts), node
                if traits >= STRUCK:
                    _close_inline(page, node, style, traits, first, mark)
                    if traits & OWN_BOX:
                        box_edge = len(texts)
            node = node.next
            continue
        if not has_text and node.is_empty_text_node:
            node = node.next
            continue
        try:
            kind, tag, traits = _NODES[node.tag_id]
        except KeyError:
            kind, tag, traits = INLINE, "", custom_tag_traits(node.tag or "")
        if kind == TEXT:
            text = node.text_content or ""
            if keeps_lines and "\n" in text and _shows_line_breaks(stack, text):
                for number, line in enumerate(text.split("\n")):
                    if number:
                        add_break()
                    if has_text or line.strip():
                        add_run(line, style)
            elif has_text:
                if (joint == len(texts) or box_edge == len(texts)) and text:
                    boxed = box_edge == len(texts) or lookup.spans_are_blocks
                    texts[-1] += gap_between(texts[-1], text, boxed, last_closed, stack[-1][0])
                texts.append(text)
                styles.append(style)
            elif text and not text.isspace():
                has_text = True
                openers.append("text" if stack[-1][2] <= PRE else _opener(stack[-1]))
                texts.append(text)
                styles.append(style)
        elif kind >= BLOCK:
            child = node.first_child
            if (
                child is None
                and (kind > PRE or (tag == "div" and mark == len(texts)))
                and kind != SPAN
                and tags[element] != "tr"  # an empty cell still takes its column
            ):
                node = node.next
                continue
            classes = formula = None
            if attributes := node.attributes:
                if (classes := attributes.get("class")) is not None:
                    traits |= class_traits[classes] if classes in class_traits else lookup.of_classes(classes)
                if "style" in attributes:
                    traits |= lookup.of_style(attributes["style"])
                if "role" in attributes:
                    if attributes["role"] in TABLE_ROLES and tag in ("div", "span"):
                        kind, tag = BLOCK, tag_of_role(page, element, attributes["role"])
                    elif attributes["role"] == "tooltip":
                        traits |= MAYBE_WIDGET
            if tag == "button" and (has_text or tags[element] == "p") and is_in_sentence(node):
                kind = SPAN
                page.words.append(node)
            if traits >= KEEPS_SPACES and kind != PRE and (len(stack) < _MAX_LOOK_DEPTH or tag == "math"):
                if traits & MAYBE_FORMULA:
                    formula = element_formula(node, attributes)
                elif traits & MAYBE_GUTTER:
                    formula = "" if is_gutter(node) else None  # line numbers leave no text
                elif traits & MAYBE_WIDGET and is_icon_or_tooltip(node, attributes):
                    page.rewritten.append((node, 0, 0))
                    node = node.next
                    continue
                elif traits & _MAY_BE_CODE and is_code_block(node, tag, attributes, traits):
                    kind, tag = PRE, "pre"
                elif traits & (KEEPS_SPACES | KEEPS_LINES):
                    keeps_lines = True
            if kind <= PRE:
                if has_text:
                    blocks.append((element, mark, mark := len(texts)))
                    has_text = False
                elif images and mark < len(texts):
                    end_block()
                if gate and not gate.enters_block(node, tag, classes, attributes):
                    page.passed.append(len(blocks))
                    node = node.next
                    continue
                parents.append(element)
                element = len(nodes)
                nodes.append(node)
                tags.append(tag)
                all_classes.append(classes)
                starts.append(len(blocks))
                ends.append(0)
                stack.append((node, style, kind, traits, 0, None))
                if element >= MAX_DEPTH and len(stack) > MAX_DEPTH:
                    raise too_deep()
                if kind == PRE:
                    child = None
                    if (text := code_text(node, gate)).strip():
                        add_run(text, CODE)
                elif formula is not None:
                    child = None
                    add_formula(node, formula)
                elif traits:
                    style |= traits & STRUCK
                node = child
                continue
            if formula is not None:
                add_formula(node, formula)
            elif child is not None and (
                not (traits & MAYBE_HIDDEN or "style" in attributes or "hidden" in attributes)
                or not gate
                or gate.enters_inline(node, attributes)
            ):
                # Emphasis inside code would cut the code in two.
                inner = style | traits & (STRUCK if style & CODE else INHERITED) if traits else style
                if kind == LINK and "href" in attributes:
                    href = attributes["href"] or ""
                    if "#" in href and is_anchor_sign(node, href, tags[element]):
                        page.rewritten.append((node, 0, 0))
                        node = node.next
                        continue
                    if "#" in href and has_text and texts[-1][-1:].isdigit() and is_note_number(node, href):
                        traits |= SUPERSCRIPT  # or note 1 on the year 1999 would read as 19991
                    if not ("#" in href and href[0] == "#" and tags[element] in HEADINGS):
                        # Editors cut one link in two, even inside a word.
                        if not (
                            has_text and styles[-1] >> LINK_SHIFT == len(links) > 0 and links[-1] == href
                        ):
                            links.append(href)
                        inner = inner & FLAGS | len(links) << LINK_SHIFT
                joint = closed
                if tag == "small":  # such as a credit straight after its caption
                    joint, last_closed = len(texts), node
                if traits or stack[-1][3]:
                    if traits & _SCRIPT:
                        traits, joint = traits & ~(OWN_LINE | OWN_BOX), -1
                    elif traits & OWN_LINE and has_text:
                        _end_line(texts, styles)
                    elif traits & OWN_BOX or stack[-1][3] & BOXES_CHILDREN:
                        traits, box_edge = traits | OWN_BOX, len(texts)
                stack.append((node, style, kind, traits, len(texts), classes))
                node, style = child, inner
                continue
        elif kind == SKIP:
            pass
        elif kind == BR:
            add_break()
        elif kind == IMG:
            attributes = node.attributes
            if formula := image_formula(attributes):
                add_formula(node, formula)
            elif emoji := emoji_of(attributes):
                add_sign(node, emoji)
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
            if tick := tick_of(node, "li" in (tags[element], tags[parents[element]])):
                add_sign(node, tick)
            else:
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


def _opener(entry: _OpenElement) -> str:
    node, _, kind, _, _, classes = entry
    return "text" if kind <= PRE else f"{node.tag} {classes or ''}"[:_MAX_OPENER]


def _close_inline(page: Page, node: LexborNode, outer_style: int, traits: int, first: int, mark: int) -> None:
    """Finish an inline element whose runs start at `first`, in the block that starts at `mark`."""
    texts = page.texts
    if traits & (_SCRIPT | STRUCK) and first >= mark:
        if traits & _SCRIPT:
            mark_script(texts, first, first == mark, node, bool(traits & SUPERSCRIPT))
            if mark < first == len(texts) - 1 and page.styles[first] <= FLAGS:
                page.styles[first] |= page.styles[first - 1] & ITALIC  # *x_n*, not *x*\_n
        if not outer_style & STRUCK and len(texts) - first < _MAX_REWRITTEN_RUNS:
            page.rewritten.append((node, first, len(texts)))
    if traits & OWN_LINE:
        page.apart.append(node)
        _end_line(texts, page.styles)


def _shows_line_breaks(stack: list[_OpenElement], text: str) -> bool:
    return not text.isspace() and any(entry[3] & (KEEPS_SPACES | KEEPS_LINES) for entry in stack[-3:])


def _end_line(texts: list[str], styles: list[int]) -> None:
    if not styles[-1] & BREAK:
        texts.append("\n")
        styles.append(BREAK)


def _ends_in_break(texts: list[str], styles: list[int]) -> bool:
    run = len(texts) - 1
    while not styles[run] & BREAK and (styles[run] & IMAGE or not texts[run].strip()):
        run -= 1
    return bool(styles[run] & BREAK)
