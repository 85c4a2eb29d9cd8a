"""Making XHTML safe for an HTML parser, which takes `<script/>` for a script that never ends."""

from __future__ import annotations

import re

_HEAD = 2048  # bytes in which an XHTML page declares itself
_TAGS = (
    rb"script|style|title|textarea|iframe|noscript|noframes|noembed|template|select|video|audio|canvas|button"
    rb"|pre|code|b|i|em|strong|s|del|sup|sub|h[1-6]"
)
_SELF_CLOSED = re.compile(rb"<(%b)(?:\s[^<>]*+(?<=/)|/)>" % _TAGS)
# Comments and the bodies of scripts are matched too, so that markup quoted in them is left as it is.
_TOKEN = re.compile(rb"%b|<!--.*?(?:-->|\Z)|<script\b.*?(?:</script|\Z)" % _SELF_CLOSED.pattern, re.I | re.S)


def close_empty_tags(html: bytes) -> bytes:
    """The page with an end tag after each self-closed tag that HTML would leave open, if it is XHTML."""
    head = html[:_HEAD].lower()
    if (b"xhtml" not in head and b"<?xml" not in head) or not _SELF_CLOSED.search(html.lower()):
        return html
    return _TOKEN.sub(_with_end_tag, html)


def _with_end_tag(match: re.Match[bytes]) -> bytes:
    return b"%b></%b>" % (match[0][:-2], match[1]) if match[1] else match[0]
