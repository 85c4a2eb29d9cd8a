"""Link and image targets: absolute, harmless, and safe between Markdown's brackets; and links to leave out."""

from __future__ import annotations

import re
from urllib.parse import quote, urljoin, urlsplit

from selectolax.lexbor import LexborNode

from ccrawl_dask.extract.html.tags import HEADINGS

MAX_TARGET = 8192  # servers refuse longer ones
_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*):")
_SCHEMES = frozenset(
    {"http", "https", "ftp", "ftps", "mailto", "tel", "sms", "irc", "xmpp", "news", "magnet"}
)
_IGNORED = re.compile(r"[\x00-\x1f]")  # as browsers do: "java\nscript:" still runs
_UNSAFE = re.compile(r"[\s()<>\\|`\"\x7f-\x9f\u1fef]|&(?=#?\w+;)")
_ANCHOR_SIGNS = "#¶🔗↩⤴\ufe0e\ufe0f\u200b \n\t\xa0"
_ANCHOR_WORDS = re.compile(
    r"(?:perma|direct |copy |anchor )link\b.*|link(?: to this \w+)?|anchor|Â¶", re.I | re.S
)


class Targets:
    """Resolves the targets of one page."""

    def __init__(self, url: str, base: str = "") -> None:
        self._base = url
        self._origin = ""
        self._is_plain = False  # whether a fragment can simply be appended to the base
        if base and (joined := self.absolute(base)).startswith(("http:", "https:", "ftp:")):
            self._base = joined
        try:
            parts = urlsplit(self._base)
        except ValueError:
            self._base = ""
        else:
            if parts.scheme in ("http", "https"):
                self._origin = f"{parts.scheme}://{parts.netloc}"
                self._is_plain = "#" not in self._base and parts.geturl() == self._base

    def resolve(self, target: str | None) -> str:
        """The absolute target, escaped for Markdown; empty if it is a script, inline data or no URL at all."""
        return _UNSAFE.sub(_escape, self.absolute(target or ""))

    def absolute(self, target: str) -> str:
        target = target.strip()
        if not target.isprintable():
            target = _IGNORED.sub("", target).strip()
        if target.startswith(("https://", "http://")):
            pass
        elif self._origin and target[:1] == "/" and target[:2] != "//" and "/." not in target:
            target = self._origin + target
        elif self._is_plain and target[:1] == "#" and len(target) > 1:
            target = self._base + target
        else:
            try:
                target = urljoin(self._base, target)
            except ValueError:
                return ""
            if (scheme := _SCHEME.match(target)) and scheme[1].lower() not in _SCHEMES:
                return ""
        return target if len(target) <= MAX_TARGET else ""


def _escape(match: re.Match[str]) -> str:
    return "\\&" if match[0] == "&" else quote(match[0])


def is_note_number(link: LexborNode, href: str) -> bool:
    """Whether a link is a footnote's number that follows text directly, and that only a style sheet raises."""
    before = link.prev
    if len(href) < 2 or href[0] != "#" or before is None or not before.is_text_node:
        return False
    return link.text(deep=False).isdecimal()


def is_anchor_sign(link: LexborNode, href: str, tag: str) -> bool:
    """Whether a link only points at the heading that holds it, or back from a footnote to its mark."""
    in_heading = tag in HEADINGS
    if not in_heading and (
        href == "#" or (child := link.first_child) is None or len(child.text_content or "") > 4
    ):
        return False
    text = link.text().strip()
    if in_heading and not any(map(str.isalnum, text)):
        return bool(text)
    if in_heading:
        return bool(_ANCHOR_WORDS.fullmatch(text)) and (link.prev is not None or link.next is not None)
    return bool(text) and not text.strip(_ANCHOR_SIGNS)
