"""Reading formulas that KaTeX or MathJax 3 drew without leaving their source or MathML in the page."""

from __future__ import annotations

import re

from selectolax.lexbor import LexborNode

from ccrawl_dask.extract.html.mathml import Element, check_depth, to_tex

_CODE_POINT = re.compile(r"(?:^|mjx-c)([0-9A-F]{2,5})\b")
_TOKENS = frozenset({"mi", "mn", "mo", "mtext", "ms"})
_LOWERED = re.compile(r"translate\([^,]*,\s*-")
_WIDE_SPACE = re.compile(r"margin-right:\s*[1-9]")  # \quad or more
_TOP = re.compile(r"top:\s*(-?\d{1,4}(?:\.\d+)?)em")
# KaTeX puts the baseline of a stack 3em below its top, and moves a superscript up from there.
_BASELINE = -2.8


def mathjax_to_tex(container: LexborNode) -> str:
    """The TeX for an `<mjx-container>`, whose SVG groups or custom elements are named after MathML's."""
    return to_tex(Element("mrow", _mathjax_children(container, 0)))


def _mathjax_children(node: LexborNode, depth: int) -> list[Element]:
    check_depth(depth // 3)  # MathJax wraps each element in boxes of its own
    children = []
    for child in node.iter():
        tag = child.tag or ""
        if not child.is_element_node or tag in ("defs", "title", "mjx-surd"):
            continue
        name = child.attributes.get("data-mml-node") or tag.removeprefix("mjx-")
        if name in _TOKENS:
            children.append(Element(name, text=_glyphs(child)))
        elif name.startswith("m") or name.lower() in ("texatom", "inferredmrow"):
            inner = _mathjax_children(child, depth + 3)
            attributes: dict[str, str | None] = {}
            if name == "mfrac" and not any(one.tag == "rect" for one in child.iter()) and tag == "g":
                attributes["linethickness"] = "0"
            if name == "mfrac" and child.first_child and "atop" in child.first_child.attributes:
                attributes["linethickness"] = "0"
            children.append(Element(name, _in_mathml_order(name, inner, child), attributes=attributes))
        else:
            children += _mathjax_children(child, depth + 1)
    return children


def _in_mathml_order(name: str, children: list[Element], node: LexborNode) -> list[Element]:
    """MathJax writes the arguments of an element in the order in which it draws them."""
    is_svg = node.tag == "g"
    if is_svg and name in ("msqrt", "mroot"):
        return [child for child in children if child.text != "√"]
    if name in ("msubsup", "munderover") and len(children) == 3:
        # In a line of text, the limits are drawn as scripts, the upper one first.
        is_inline = _is_last_lowered(node) if is_svg else node.attributes.get("limits") == "false"
        is_stacked = name == "munderover" and not is_inline
        return children if is_stacked else [children[0], children[2], children[1]]
    if not is_svg and len(children) == 2:
        if name == "munderover":  # the upper limit, then a <munder>
            return [*children[1].children, children[0]]
        if name == "mroot" or (name == "mover" and node.attributes.get("limits") != "false"):
            return children[::-1]
    return children


def _is_last_lowered(group: LexborNode) -> bool:
    *_, last = group.iter()
    return bool(_LOWERED.match(last.attributes.get("transform") or "")) if last.is_element_node else False


def _glyphs(token: LexborNode) -> str:
    """The characters of a token, which are drawn by their code points."""
    if text := token.text():
        return text
    names = (
        node.attributes.get("data-c") or node.attributes.get("class") or ""
        for node in token.css("[data-c],[class*=mjx-c]")
    )
    points = [int(match[1], 16) for match in map(_CODE_POINT.search, names) if match]
    return "".join([chr(point) for point in points if not 0xD800 <= point < 0xE000])


def katex_to_tex(node: LexborNode) -> str:
    """The TeX for KaTeX's HTML, which stacks the pieces of a formula from the bottom up."""
    return to_tex(_katex_row(node, 0))


def _katex_row(node: LexborNode, depth: int) -> Element:
    check_depth(depth // 3)
    row: list[Element] = []
    for child in node.iter(include_text=True):
        if child.is_text_node:
            if text := (child.text_content or "").strip("\u200b"):
                row.append(Element("mo", text=text))
        elif child.first_child is None:
            if child.is_element_node and _WIDE_SPACE.search(child.attributes.get("style") or ""):
                row.append(Element("mspace"))
        elif child.tag == "span":
            # Newer versions put "katex-" before some of the classes.
            names = (child.attributes.get("class") or "").replace("katex-", "").split()
            if "msupsub" in names:
                base, row = (row, []) if child.next is None else ([], row)
                row.append(_katex_scripts(Element("mrow", base), child, depth))
            elif (element := _katex_element(child, names, depth + 1)).text or element.children:
                if "mathbb" in names:
                    element.attributes["mathvariant"] = "double-struck"
                row.append(element)
    if all(one.name == "mo" for one in row) and "".join(one.text for one in row).replace(".", "").isdigit():
        return Element("mn", text="".join(one.text for one in row))
    return row[0] if len(row) == 1 else Element("mrow", row)


def _katex_element(node: LexborNode, names: list[str], depth: int) -> Element:
    if "text" in names and node.css_first(".vlist") is None:
        return Element("mtext", text=node.text())
    if "mtable" in names:
        columns = [
            _stack(one, depth) for one in node.iter() if "col-align" in (one.attributes.get("class") or "")
        ]
        rows: dict[float, list[Element]] = {}
        for column in columns:
            for top, cell in column:
                rows.setdefault(round(top, 1), []).append(cell)
        return Element("mtable", [Element("mtr", rows[top]) for top in sorted(rows)])
    if "munder" in names or "mover" in names:  # a brace, which is an image, or the label beside it
        filled = [element for _, element in _stack(node, depth) if element.text or element.children]
        if len(filled) == 2:
            return Element("munder", filled[::-1]) if "munder" in names else Element("mover", filled)
    if not {"mfrac", "sqrt", "op-limits", "accent", "overline"}.intersection(names):
        return _katex_row(node, depth)
    stack = _stack(node, depth)
    levels = [element for _, element in stack]
    if "mfrac" in names and len(levels) > 1:
        return Element(
            "mfrac", [levels[-1], levels[0]], attributes={} if len(levels) > 2 else {"linethickness": "0"}
        )
    if "sqrt" in names and (first := node.first_child) is not None and first.next is not None:
        return Element("mroot", [*levels[:1], _katex_row(first, depth)])
    if "sqrt" in names:
        return Element("msqrt", levels[:1])
    if "overline" in names:
        return Element("mover", [*levels[:1], Element("mo", text="¯")])
    if len(levels) == 3:
        return Element("munderover", [levels[1], levels[0], levels[2]])
    if len(levels) == 2 and "op-limits" in names and stack[0][0] > _BASELINE:
        return Element("munder", levels[::-1])
    return Element("mover" if len(levels) == 2 else "mrow", levels)


def _katex_scripts(base: Element, node: LexborNode, depth: int) -> Element:
    stack = _stack(node, depth + 1)
    name = "msubsup" if len(stack) > 1 else "msub" if stack and stack[0][0] > _BASELINE else "msup"
    return Element(name, [base, *(element for _, element in stack)])


def _stack(node: LexborNode, depth: int) -> list[tuple[float, Element]]:
    """The levels of the stack that ends this element, lowest first, each with its offset from the top."""
    last = node.last_child
    levels = last.css_first(".vlist") if last is not None and last.is_element_node else None
    stack = []
    for level in levels.iter() if levels is not None else ():
        if level.is_element_node and (top := _TOP.search(level.attributes.get("style") or "")):
            stack.append((float(top[1]), _katex_row(level, depth + 1)))
    return stack
