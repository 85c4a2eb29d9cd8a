"""Rewriting a page for resiliparse, which reads formulas, code and superscripts as plain text.

Each formula, superscript or struck-out phrase is replaced by a numbered placeholder. `minimal.py` puts its
Markdown back after resiliparse has chosen the main content.
"""

from __future__ import annotations

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.html.inline import Inline
from ccrawl_dask.extract.html.links import Targets
from ccrawl_dask.extract.html.markup import close_empty_tags
from ccrawl_dask.extract.html.page import read_page
from ccrawl_dask.extract.html.runs import unwrap_cjk
from ccrawl_dask.extract.html.traits import BOLD, ITALIC
from ccrawl_dask.extract.html.tree import parse

# Only the blocks that hold one of these are read here. A page with none goes to resiliparse as it is.
# Each selector of the list is tried on every element, so they are grouped under what rules most elements out.
_NEEDS_REWRITING = (
    "math,sup,sub,s,del,strike,pre,mat-icon,code,p button,li>input[type=checkbox],script[type^=math],"
    "img:is([class*=latex],.tex,[src*=latex],[src*=equation],[class*=emoji],[class*=smil],[src*=emoji]),"
    "span:is([style*=block],.d-block)+span,[role=tooltip],"
    "[style]:is([style*=line-through],[style*=Material],span[style*=super],"
    "div[style*=white-space],div[style*=monospace]),"
    "[class]:is(td.gutter,td.blob-num,.math,.katex,.MathJax,.headerlink,.line-through,div.line,.ztext-math,"
    ".mwe-math-element,.arithmatex,.math-container,span.super,.align-super,span.footnote-ref,.iconfont,"
    "[class*=material-],[class*=tooltip])"
)
# Unicode keeps these two code points for a program's own use.
PLACEHOLDER = re.compile("\ufdd0(\\d{1,9})\ufdd1")
_OPENING_MARK = "\ufdd0".encode()
_CJK_LINE_END = re.compile(
    rb"\n(?:(?<=[\xe3-\xe9\xef]..\n)|(?<=[\xe3-\xe9\xef]..\r\n))[ \t]*+[\xe3-\xe9\xef]"
)
_PRE = re.compile(r"(<pre\b.*?(?:</pre>|\Z))", re.S)


def _wraps_cjk(utf8: bytes) -> bool:
    """Whether a line of the HTML source seems to end in the middle of Chinese or Japanese text."""
    return not utf8.isascii() and _CJK_LINE_END.search(utf8) is not None


class _Around:
    """A gate that lets the walk into the given elements and their ancestors, and spares it the other blocks."""

    hiding: frozenset[str] = frozenset()

    def __init__(self, nodes: list[LexborNode]) -> None:
        self._open: set[int] = set()
        # A column of line numbers may stand beside the code.
        self._code_holders = {node.parent.mem_id for node in nodes if node.tag == "pre" and node.parent}
        for node in nodes:
            ancestor: LexborNode | None = node
            while ancestor is not None and ancestor.mem_id not in self._open:
                self._open.add(ancestor.mem_id)
                ancestor = ancestor.parent

    def enters_block(
        self, node: LexborNode, tag: str, classes: str | None, attributes: dict[str, str | None]
    ) -> bool:
        if tag == "pre" or node.mem_id in self._open:
            return True
        return node.parent is not None and node.parent.mem_id in self._code_holders

    def enters_inline(self, node: LexborNode, attributes: dict[str, str | None]) -> bool:
        return True


def rewrite(utf8: bytes, tree: LexborHTMLParser, targets: Targets, links: bool) -> tuple[bytes, list[str]]:
    """The rewritten HTML, and the Markdown that each placeholder stands for. This changes `tree`, its DOM."""
    html, markdown = b"", list[str]()
    if tree.body is not None and (found := tree.body.css(_NEEDS_REWRITING)):
        if _OPENING_MARK in utf8:
            utf8 = utf8.replace(_OPENING_MARK, b"")
            tree = parse(utf8)
            found = tree.css(_NEEDS_REWRITING)
        page = read_page(tree, gate=_Around(found))
        if page.apart or page.rewritten or page.words or "pre" in page.tags:
            markdown = _put_placeholders(tree, page, targets, links)
            html = (tree.html or "").encode()
    html = html or close_empty_tags(utf8)
    if _wraps_cjk(html):
        pieces = _PRE.split(html.decode().replace("\r\n", "\n"))
        pieces[::2] = map(unwrap_cjk, pieces[::2])
        html = "".join(pieces).encode()
    return html, markdown


def _put_placeholders(tree: LexborHTMLParser, page: Page, targets: Targets, links: bool) -> list[str]:
    inline = Inline(page, targets, links)
    markdown: list[str] = []
    for node in page.apart:
        node.insert_before(" ")
        node.insert_after(" ")
    for node, start, end in page.rewritten:
        text = "".join(page.texts[start:end])
        if text.strip():
            before, after = " " if text[0].isspace() else "", " " if text[-1].isspace() else ""
            node.insert_before(f"{before}\ufdd0{len(markdown)}\ufdd1{after}")
            markdown.append(" ".join(inline.lines(start, end, without=BOLD | ITALIC)))
    replaced = [node for node, _, _ in page.rewritten]
    figures = set()  # resiliparse drops figures, but Jekyll and Hexo put code in them
    for element, start, _ in page.blocks:
        if page.tags[element] == "pre":
            pre = tree.create_node("pre")
            pre.insert_child(page.texts[start])
            page.nodes[element].insert_before(pre)
            replaced.append(page.nodes[element])
            parent = page.parents[element]
            figures |= {
                one for one in (parent, page.parents[parent]) if one > 0 and page.tags[one] == "figure"
            }
    for node in replaced:
        node.decompose(recursive=False)
    for node in (*page.words, *(page.nodes[figure] for figure in figures)):
        node.unwrap()
    return markdown
