"""Make a page's text and URLs safe to store: one line, bounded in length, and absolute."""

from __future__ import annotations

import html
import re
import unicodedata
from urllib.parse import urljoin, urlsplit

from ccrawl_dask.extract.mojibake import repair

MAX_DESCRIPTION = 1000  # characters
MAX_URL = 2048
_TAG = re.compile(r"</?(?:a|b|br|div|em|h\d|i|img|li|p|span|strong|u|ul)(?:\s[^<>]*)?/?>", re.I)
_ENTITY = re.compile(r"&(?:#\d{1,7}|#x[0-9a-f]{1,6}|[a-z]\w{1,30});", re.I)
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\ud800-\udfff\ufeff\ufffe\uffff]")


def plain_text(text: str, limit: int) -> str:
    """One line of at most `limit` characters. Templates often leave entities and tags in a field."""
    text = text[: 4 * limit]
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = repair(text)  # JSON may have escaped its mojibake
    if "<" in text:
        text = _TAG.sub(" ", text)
    if not text.isprintable():
        text = _UNPRINTABLE.sub("", text)
    return unicodedata.normalize("NFC", " ".join(text.split()))[:limit].rstrip()


def web_url(target: str, base: str = "") -> str:
    """`target` as an absolute http(s) URL, or an empty string if it is not one or holds a password."""
    target = target.strip()
    if not target or len(target) > MAX_URL or not target.isprintable():
        return ""
    try:
        url = target if target.startswith(("http://", "https://")) else urljoin(base, target)
        parts = urlsplit(url)
    except ValueError:
        return ""
    if (
        parts.scheme not in ("http", "https")
        or not parts.hostname
        or "@" in parts.netloc
        or " " in parts.netloc
    ):
        return ""
    url = url.replace(" ", "%20")
    return url if len(url) <= MAX_URL else ""
