"""One walk over the DOM, into flat lists that the model and the renderer both read."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Protocol

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from ccrawl_dask.extract.limits import MAX_DEPTH, too_deep

# A run's style: these flags, and above them one more than the index of its link.
BOLD, ITALIC, STRUCK, CODE, BREAK, IMAGE, RULE = (1 << bit for bit in range(7))
LINK_SHIFT = 8
FLAGS = (1 << LINK_SHIFT) - 1

# Kinds of node. Blocks come first and inline elements last, styles among them, so one comparison finds each.
_TEXT, _BLOCK, _PRE, _SKIP, _BR, _IMG, _HR, _CONTROL, _EMBED, _BASE, _LINK, _SPAN, _PLAIN = range(-13, 0)
_NAMES = {
    _BLOCK: "address article aside blockquote body button caption center dd details dialog dir div dl dt "
    "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup legend li main menu nav noscript "
    "ol p section summary table tbody td tfoot th thead tr ul",
    _SKIP: "datalist head link meta noembed noframes rp rt script source style svg template title",
    _CONTROL: "input select textarea",
    _EMBED: "audio canvas embed iframe video",
    _PRE: "pre xmp listing plaintext",
    _BASE: "base",
    _LINK: "a",
    _SPAN: "span",
    _BR: "br",
    _IMG: "img",
    _HR: "hr",
    BOLD: "b strong",
    ITALIC: "i em",
    STRUCK: "s del strike",
    CODE: "code kbd samp tt",
}
_FRAME_TAGS = re.compile(rb"</?(?:frameset|noframes)", re.I)


def _tag_ids() -> tuple[dict[int, int], dict[int, str]]:
    # Reading a node's number is quicker than reading its name.
    probe = LexborHTMLParser("<p>text<!---->")
    kinds, names = {}, {}
    for kind, listed in _NAMES.items():
        for name in listed.split():
            number = probe.create_node(name).tag_id
            kinds[number], names[number] = kind, "pre" if kind == _PRE else name
    text, comment = probe.css("p")[0].iter(include_text=True)
    return {**kinds, text.tag_id: _TEXT, comment.tag_id: _SKIP}, names


_KINDS, _TAGS = _tag_ids()
_SUP = LexborHTMLParser("").create_node("sup").tag_id
_EXPONENT = re.compile(r"[-−+]?\d")


@dataclass(frozen=True)
class Page:
    """A page as runs of text, grouped into blocks, which lie in nested block-level elements.

    Everything is in document order, so an element holds a range of blocks and a block a range of runs.
    """

    # One entry an element; the first is the body.
    nodes: list[LexborNode] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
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

    def text(self, block: int) -> str:
        """A block's text, with its white space as the page has it."""
        _, start, end = self.blocks[block]
        return "".join(self.texts[start:end])


class Gate(Protocol):
    """Says which elements the walk reads. It is asked about every block-level element, span and link."""

    def enters_block(self, node: LexborNode, tag: str) -> bool: ...

    def enters_inline(self, node: LexborNode, attributes: dict[str, str | None]) -> bool: ...


def parse(html: bytes) -> LexborHTMLParser:
    """The DOM of UTF-8 markup that has passed the limits."""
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
    page = Page([], ["body"], [-1], [0], [0])
    body = tree.body
    if body is None:
        return page
    nodes, tags, parents, starts, ends = page.nodes, page.tags, page.parents, page.starts, page.ends
    texts, styles, blocks, links = page.texts, page.styles, page.blocks, page.links
    kind_of = _KINDS.get
    nodes.append(body)
    if gate:
        gate.enters_block(body, "body")
    stack: list[tuple[LexborNode, int, int]] = [(body, 0, _BLOCK)]
    node = body.first_child
    element = style = mark = 0  # `mark` is the first run that no block holds yet
    has_text = False
    closed = joint = -1  # the runs before which a span or link last ended, and another began at once

    def end_block() -> None:
        nonlocal mark, has_text
        if has_text:
            blocks.append((element, mark, len(texts)))
        else:
            page.figures.setdefault(len(blocks), []).append((element, mark, len(texts)))
        mark, has_text = len(texts), False

    while True:
        if node is None:
            node, style, kind = stack.pop()
            if kind == _BLOCK:
                if has_text or mark < len(texts):
                    end_block()
                ends[element] = len(blocks)
                if not stack:
                    return page
                element = parents[element]
            elif kind <= _SPAN and not style & CODE:
                closed = len(texts)
            node = node.next
            continue
        number = node.tag_id
        kind = kind_of(number, _PLAIN)
        if kind == _TEXT:
            text = node.text_content
            if has_text:
                if joint == len(texts) and text and _runs_together(texts[-1], text):
                    texts[-1] += " "
                texts.append(text or "")
                styles.append(style)
            elif text and not text.isspace():
                has_text = True
                page.openers.append(stack[-1][0])
                texts.append(text)
                styles.append(style)
        elif kind <= _PRE:
            if has_text or mark < len(texts):
                end_block()
            tag = _TAGS[number]
            if gate and not gate.enters_block(node, tag):
                page.passed.append(len(blocks))
                node = node.next
                continue
            parents.append(element)
            element = len(nodes)
            nodes.append(node)
            tags.append(tag)
            starts.append(len(blocks))
            ends.append(0)
            stack.append((node, style, _BLOCK))
            if len(stack) > MAX_DEPTH:
                raise too_deep()
            if kind == _BLOCK:
                node = node.first_child
                continue
            if (text := _preformatted(node)).strip():
                has_text = True
                page.openers.append(node)
                texts.append(text)
                styles.append(CODE)
            node = None
            continue
        elif kind >= _LINK:
            child = node.first_child
            inner = style | kind if kind > 0 else style
            if child is not None and kind <= _SPAN and (attributes := node.attributes):
                if gate and not gate.enters_inline(node, attributes):
                    child = None
                elif kind == _LINK and "href" in attributes:
                    links.append(attributes["href"] or "")
                    inner = style & FLAGS | len(links) << LINK_SHIFT
            if child is not None:
                if (
                    number == _SUP
                    and has_text
                    and texts[-1][-1:].isdigit()
                    and _EXPONENT.match(child.text_content or "")
                ):
                    texts[-1] += "^"  # or 10<sup>6</sup> would read 106
                joint = closed
                stack.append((node, style, kind))
                node, style = child, inner
                continue
        elif kind == _SKIP:
            pass
        elif kind == _BR:
            if has_text and _ends_in_break(texts, styles):
                end_block()
            elif has_text:
                texts.append("\n")
                styles.append(style | BREAK)
        elif kind in (_IMG, _EMBED):
            page.media.append(len(blocks))
            if images and kind == _IMG:
                page.images[len(texts)] = node
                texts.append("")
                styles.append(style | IMAGE)
        elif kind == _CONTROL:
            page.controls.append(len(blocks))
        elif kind == _BASE:
            page.bases.append(node)
        elif kind == _HR:
            if mark < len(texts):
                end_block()
            texts.append("")
            styles.append(RULE)
            end_block()
        node = node.next


def _runs_together(left: str, right: str) -> bool:
    """Style sheets set sibling spans apart. A capital after a small letter or a figure betrays that."""
    return right[0].isupper() and (left[-1:].islower() or left[-1:].isdigit()) and len(left) > 2


def _ends_in_break(texts: list[str], styles: list[int]) -> bool:
    run = len(texts) - 1
    while not styles[run] & BREAK and (styles[run] & IMAGE or not texts[run].strip()):
        run -= 1
    return bool(styles[run] & BREAK)


def _preformatted(pre: LexborNode) -> str:
    """The text of a `<pre>`, in which highlighters end lines with `<br>` or give each a `<div>`."""
    if pre.css_first("br,div,p,li,button,script,style,svg") is None:
        return pre.text()
    pieces = ["\n"]
    stack: list[tuple[LexborNode, int]] = []
    node = pre.first_child
    while node is not None or stack:
        if node is None:
            node, kind = stack.pop()
        else:
            kind = _SKIP if node.tag == "button" else _KINDS.get(node.tag_id, _PLAIN)
            if kind == _TEXT:
                pieces.append(node.text_content or "")
            elif kind == _BR:
                pieces.append("\n")
            elif kind not in (_SKIP, _CONTROL, _EMBED):
                stack.append((node, kind))
                node = node.first_child
                continue
        node = node.next
        if kind == _BLOCK and not pieces[-1].endswith("\n"):
            following = node.text_content if node is not None else None
            pieces.append("" if following and following.startswith("\n") else "\n")
    return "".join(pieces[1:])
