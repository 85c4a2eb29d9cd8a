"""Telling text that no reader sees from tabs and folded answers, which a click reveals."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import islice

from selectolax.lexbor import LexborHTMLParser, LexborNode

Attributes = Mapping[str, str | None]

# Text for screen readers, the controls that wikis and documentation generators add, and the random
# characters that Discuz forums scatter through a post.
_NEVER_SHOWN_CLASSES = frozenset(
    {
        *("sr-only", "u-sr-only", "is-sr-only", "show-for-sr", "screen-reader-text", "screen-reader-only"),
        *("visually-hidden", "visuallyhidden", "u-visually-hidden", "element-invisible", "offscreen"),
        *("mw-editsection", "mw-cite-backlink", "headerlink", "katex-html", "linenos", "a-offscreen"),
        "jammer",
    }
)
# What Bootstrap, Tailwind, Bulma, Foundation and others call `display: none`.
_HIDING_CLASSES = frozenset(
    {"d-none", "hidden", "hide", "is-hidden", "u-hidden", "uk-hidden", "w3-hide", "ng-hide", "invisible"}
)
# A class such as `d-md-block` or `lg:flex` shows the element again on a wider screen.
_SHOWN_ON_WIDE_SCREENS = re.compile(
    r"\bd-(?:sm|md|lg|xl|xxl)-(?!none)|(?:sm|md|lg|xl|tablet|desktop):!?(?:block|flex|grid|inline|table|contents|visible)"
    r"|\b(?:show|visible)[-@]"
)
_HIDING_STYLE = re.compile(
    r"display\s*:\s*none|(?<!-)visibility\s*:\s*hidden|(?<!-)(?:left|top|text-indent)\s*:\s*-(?:999|\d{4})"
    r"|margin-(?:left|top)\s*:\s*-(?:999|\d+000)(?![^{}]{0,200}padding)"
)
_CLIPPED = re.compile(r"overflow\s*:\s*hidden")
_NO_HEIGHT = re.compile(r"(?<!-)height\s*:\s*(?:0|[012]px)(?![\w.%])")
_NO_FONT_SIZE = re.compile(r"\s*:\s*0(?:px|pt|r?em|%)?\s*(?:;|!|$)")
_PANEL_NAME = re.compile(
    r"(?<![a-z])(?:tabs?(?![a-z])|tabb|tabc|faq|more|rest(?![a-z])|fold)|tabpane|accordi|collaps|answer|spoiler"
    r"|solution|expand|readmore|toggle|paywall|transcript"
)
_PANEL_GROUP_NAME = re.compile(r"(?<![a-z])tab(?:s(?![a-z])|[-_]*(?:cont|pane))|accordi|spoiler|faq[-_]*item")
_CHANGE_LOG_NAME = re.compile(r"change[-_]?log|(?:revision|edit|update|version)[-_]?(?:history|log(?![a-z]))")
_CONTROL = "[aria-expanded],[aria-controls],[data-toggle],[data-bs-toggle]"
_HEADINGS = frozenset({"dt", "summary", "h2", "h3", "h4", "h5", "h6"})
_STREAMED_ID = re.compile(
    r"S:[0-9a-f]+"
)  # React sends late parts of a page hidden, then moves them into place
_MAX_STYLE_SHEETS = 4_000  # characters; longer ones are frameworks, whose classes are listed above
_CSS_TOKEN = re.compile(r"([^{}]*)([{}])")
_CSS_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.S)
_CSS_CLASS = re.compile(r"\.([\w-]+)")
_CSS_SHOWING = re.compile(r"display|visibility|left|top|indent")


def hiding_classes(tree: LexborHTMLParser) -> frozenset[str]:
    """The classes that hide an element: the well-known ones, and those of the page's own style sheets."""
    hiding: set[str] = set()
    showing: set[str] = set()
    for sheet in _style_sheets(tree):
        selectors: list[str] = []  # one for each open brace, so more than one inside @media
        for text, brace in _CSS_TOKEN.findall(_CSS_COMMENT.sub("", sheet) + "}"):
            if brace == "{":
                selectors.append(text.rpartition(";")[2])
            elif selectors:
                selector = selectors.pop()
                if _hides(text):
                    matches = (_CSS_CLASS.fullmatch(one.strip()) for one in selector.split(","))
                    hiding.update(match[1] for match in matches if match and not selectors)
                elif _CSS_SHOWING.search(text):
                    showing.update(_CSS_CLASS.findall(selector))
    return _NEVER_SHOWN_CLASSES | (_HIDING_CLASSES | hiding) - showing


def _style_sheets(tree: LexborHTMLParser) -> Iterator[str]:
    """The short style sheets in `<head>` that hide something on every screen."""
    room = _MAX_STYLE_SHEETS
    for node in tree.head.css("style") if tree.head else ():
        sheet = node.text()
        if len(sheet) > room or not _hides(sheet):
            continue
        in_noscript = node.parent is not None and node.parent.tag == "noscript"
        if not in_noscript and node.attrs.get("media") in (None, "", "all", "screen"):
            room -= len(sheet)
            yield sheet


def _hides(css: str) -> bool:
    css = css.lower()
    if "relative" in css and "-999" not in css:
        css = css.replace("left", "")  # a carousel moves its slides this way, and shows each in turn
    if "none" in css or "hidden" in css or ":-" in css or ": -" in css:
        return _HIDING_STYLE.search(css) is not None
    return False


def _is_collapsed(style: str) -> bool:
    """Whether a `style` attribute leaves no room for the text. Padding makes room, as around a video."""
    return (
        "hidden" in style
        and "padding" not in style
        and "min-height" not in style
        and bool(_CLIPPED.search(style) and _NO_HEIGHT.search(style))
    )


def _has_no_font_size(node: LexborNode, style: str) -> bool:
    """Layouts also set a size of 0, to close the gaps between child elements that have their own size."""
    if "font-size" not in style or not _NO_FONT_SIZE.match(style.rpartition("font-size")[2]):
        return False
    return not any(child.is_element_node for child in node.iter())


def hidden_by_class(tag: str | None, classes: str, hiding: frozenset[str]) -> bool:
    """Whether a `class` attribute hides its element on a desktop screen."""
    names = hiding.intersection(classes.split())
    if names == {"jammer"}:  # an ordinary word, except in the <font> that Discuz writes
        return tag == "font"
    return bool(names) and not _SHOWN_ON_WIDE_SCREENS.search(classes)


def hidden_by_attribute(node: LexborNode, attributes: Attributes) -> bool:
    """Whether a `hidden` or `style` attribute hides its element."""
    if "hidden" in attributes:
        return not _STREAMED_ID.fullmatch(attributes.get("id") or "")
    style = attributes.get("style") or ""
    if _hides(style) or _has_no_font_size(node, style):
        return True
    return _is_collapsed(style) and not _is_whole_heading(node)


def _is_whole_heading(node: LexborNode) -> bool:
    """A table that scrolls collapses all that its `<th>` cells hold, and shows a copy of them above it."""
    if node.parent is None or node.parent.tag != "th":
        return False
    children = (child for child in node.parent.iter(include_text=True) if not child.is_empty_text_node)
    return len(list(islice(children, 2))) == 1


def is_panel(node: LexborNode, attributes: Attributes) -> bool:
    """Whether a hidden element is a tab, a folded answer or the rest of a text behind "Read more"."""
    if not _NEVER_SHOWN_CLASSES.isdisjoint((attributes.get("class") or "").split()):
        return False
    if _CHANGE_LOG_NAME.search(_names(attributes)):
        return False
    if (
        attributes.get("role") in ("tabpanel", "region")
        or attributes.get("hidden") == "until-found"
        or _PANEL_NAME.search(_names(attributes))
    ):
        return True
    if node.tag in ("span", "a"):
        return False
    parent, label = node.parent, _element_before(node)
    if parent is not None and _PANEL_GROUP_NAME.search(_names(parent.attributes)):
        return True
    if label is None:
        return False
    if label.tag in _HEADINGS or label.tag == "button":
        # A script needs a name by which to find the panel, unless the label is plainly its question.
        named = "id" in attributes or "onclick" in label.attributes
        if named or label.tag == "dt" or label.text(strip=True).endswith(("?", "？")):
            return True
    return (
        label.css_first(_CONTROL) is not None if "id" in attributes else "aria-expanded" in label.attributes
    )


def is_sign_in_number(node: LexborNode) -> bool:
    """Whether hidden text is all that separates two numbers, as the plus sign is in Wikipedia's 3+1⁄2."""
    before, after = node.prev, node.next
    if before is None or after is None or node.text() not in ("+", "/", ".", ",", " ", "\xa0"):
        return False
    return before.text()[-1:].isdigit() and after.text()[:1].isdigit()


def _names(attributes: Attributes) -> str:
    return f"{attributes.get('class') or ''} {attributes.get('id') or ''}"[:300].lower()


def _element_before(node: LexborNode) -> LexborNode | None:
    before = node.prev
    while before is not None and not before.is_element_node:
        before = before.prev
    return before
