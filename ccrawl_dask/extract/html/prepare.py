"""Rewriting a page for resiliparse, which reads formulas, code and superscripts as plain text.

Each formula, superscript or struck-out phrase is replaced by a numbered placeholder. `minimal.py` puts its
Markdown back after resiliparse has chosen the main content.
"""

from __future__ import annotations

import re

from ccrawl_dask.extract.html.inline import Inline
from ccrawl_dask.extract.html.links import Targets
from ccrawl_dask.extract.html.page import read_page
from ccrawl_dask.extract.html.runs import unwrap_cjk
from ccrawl_dask.extract.html.traits import BOLD, ITALIC
from ccrawl_dask.extract.html.tree import parse

# Pages with none of these go to resiliparse as they are, which saves a second parse.
NEEDS_REWRITING = (
    "math,sup,sub,s,del,strike,pre,code br,td.gutter,td.blob-num,script[type^=math],.math,.katex,.MathJax,"
    ".headerlink,img[class*=latex],img.tex,img[src*=latex],img[src*=equation],[style*=line-through],"
    "code[style*=pre],div[style*=white-space],div[style*=monospace],span[style*=block]+span,span[style*=super],.line-through,"
    "div.line,.ztext-math,.mwe-math-element,img.math,.arithmatex,.math-container,span.super,.align-super,"
    "span.footnote-ref,span.d-block+span,p button,img[class*=emoji],img[class*=smil],img[src*=emoji],[class*=material-],[class*=tooltip],"
    "[role=tooltip],mat-icon,.iconfont,[style*=Material],li>input[type=checkbox]"
)
# Unicode keeps these two code points for a program's own use.
PLACEHOLDER = re.compile("\ufdd0(\\d{1,9})\ufdd1")
_CJK_LINE_END = re.compile(
    rb"\n(?:(?<=[\xe3-\xe9\xef]..\n)|(?<=[\xe3-\xe9\xef]..\r\n))[ \t]*+[\xe3-\xe9\xef]"
)
_PRE = re.compile(r"(<pre\b.*?(?:</pre>|\Z))", re.S)


def wraps_cjk(utf8: bytes) -> bool:
    """Whether a line of the HTML source seems to end in the middle of Chinese or Japanese text."""
    return _CJK_LINE_END.search(utf8) is not None


def rewrite(utf8: bytes, targets: Targets, links: bool) -> tuple[str, list[str]]:
    """The rewritten HTML, and the Markdown that each placeholder stands for."""
    tree = parse(utf8.replace("\ufdd0".encode(), b""))
    page = read_page(tree)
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
    pieces = _PRE.split(tree.html or "")
    pieces[::2] = map(unwrap_cjk, pieces[::2])
    return "".join(pieces), markdown
