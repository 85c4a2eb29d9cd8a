"""Small things in a line of text: icons, tooltips, emoji, ticked boxes, and buttons that are words."""

from __future__ import annotations

import re

from selectolax.lexbor import LexborNode

from ccrawl_dask.extract.html.tags import KINDS, LINK

Attributes = dict[str, str | None]

TICKED, UNTICKED = "☑ ", "☐ "
_ICON_FONT = re.compile(r"material[- _]?(?:icons|symbols)|google-symbols|^(?:mat|md)-icon ", re.I)
_GLYPH_NAME = re.compile(r"[a-z0-9_]{1,40}")
_PRIVATE_CHARACTER = re.compile("[\ue000-\uf8ff]")
_TOOLTIP_TEXT = re.compile(r"(?:tooltip|popover)[-_]*(?:text|content|body|inner|box|popup|bubble)", re.I)
_TERM_CLASS = re.compile(r"tip|popover|gloss|term|hover|help|info", re.I)
# The attributes of an element that has a tooltip, and is not one.
_OF_A_TERM = frozenset(
    {"href", "title", "data-tip", "data-tooltip", "data-title", "data-toggle", "data-bs-toggle"}
)
_EMOJI = re.compile(
    "(?:[\u203c\u2049\u2600-\u27bf\u2b05-\u2b55\u231a-\u23fa\U0001f000-\U0001faff]|[\\d#*]\ufe0f?\u20e3)"
    "[\u200d\ufe0f\u2190-\u2bff\U0001f000-\U000e007f]{0,12}"
)
_EMOTICON = re.compile(r":[\w+-]{1,30}:|[:;8]-?[()DPpOo|/]")
_EMPHASIS = ("em", "strong", "b", "code", "kbd")
_MAX_WRAPPERS = 3


def is_icon_or_tooltip(node: LexborNode, attributes: Attributes) -> bool:
    """Whether this element's text is the name of an icon font's glyph, or shows only under the pointer."""
    names = f"{node.tag} {attributes.get('class') or ''} {attributes.get('style') or ''}"
    child = node.first_child
    if child is not None and child.next is None and (text := (child.text_content or "").strip()):
        if _PRIVATE_CHARACTER.fullmatch(text):
            return True
        is_drawn = _ICON_FONT.search(names) or ("icon" in names and attributes.get("aria-hidden") == "true")
        if is_drawn and _GLYPH_NAME.fullmatch(text):
            return True
    has_role = attributes.get("role") == "tooltip"
    if not (has_role or "tooltip" in names.lower() or "popover" in names) or (parent := node.parent) is None:
        return False
    # The term often has such a name too. The tooltip is what follows it, in an element that holds both.
    before = node.prev.prev if node.prev is not None and node.prev.is_empty_text_node else node.prev
    if has_role and not ("tabindex" in attributes or "title" in attributes or "aria-label" in attributes):
        return True
    if before is None or not before.text(strip=True) or not _OF_A_TERM.isdisjoint(attributes):
        return False
    in_term = _TERM_CLASS.search(parent.attributes.get("class") or "")
    is_last = node.next is None or node.next.is_empty_text_node
    if _TOOLTIP_TEXT.search(names):
        return bool(in_term or _is_inline(parent) or before.is_element_node)
    return bool(in_term and is_last and _is_inline(parent))


def emoji_of(image: Attributes) -> str:
    """The emoji that an image shows, or an empty string."""
    text = image.get("alt") or ""
    if text[:1].isalpha():
        return ""
    is_emoticon = _EMOTICON.fullmatch(text) and re.search("emoji|smil", image.get("class") or "")
    return text if is_emoticon or _EMOJI.fullmatch(text) else ""


def tick_of(box: LexborNode, in_item: bool) -> str:
    """The sign for a box of a checklist. Other checkboxes belong to forms, or open menus, and have none."""
    field = box.attributes
    if field.get("type") != "checkbox" or "toggle" in (field.get("class") or ""):
        return ""
    if in_item and "disabled" not in field:
        label = box.next.next if box.next is not None and box.next.is_empty_text_node else box.next
        in_item = (
            label is not None and _is_inline(label) | label.is_text_node and bool(label.text(strip=True))
        )
    if "checked" in field:
        return TICKED if in_item or "disabled" in field else ""
    return UNTICKED if in_item and "disabled" in field else ""


def is_in_sentence(button: LexborNode) -> bool:
    """Whether text goes on straight after a button. One that ends a line is a control, such as "Read more"."""
    node: LexborNode | None = button
    for _ in range(_MAX_WRAPPERS):
        if node is None:
            break
        after = node.next
        if after is not None and after.is_empty_text_node and after.next and after.next.tag in _EMPHASIS:
            return True
        if after is not None and after.is_element_node and _is_inline(after):
            after = after.next  # what the button reveals
        if after is not None and not after.is_empty_text_node:
            return after.is_text_node
        node = node.parent if node.parent is not None and _is_inline(node.parent) else None
    return False


def _is_inline(node: LexborNode) -> bool:
    return KINDS.get(node.tag_id, LINK) >= LINK
