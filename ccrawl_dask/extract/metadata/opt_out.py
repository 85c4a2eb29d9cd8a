"""Opt-outs from indexing and from AI training, in meta tags and HTTP headers."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

OPT_OUTS = ("noai", "noindex", "tdm")
# Rules for all crawlers count, and so do rules for Common Crawl's. Rules for another crawler do not.
_OUR_AGENTS = ("robots", "*", "ccbot")
_DIRECTIVES = {"noai": "noai", "noindex": "noindex", "none": "noindex"}
_DIRECTIVES_WITH_VALUE = ("max-snippet", "max-image-preview", "max-video-preview", "unavailable_after")
# A directive, or a name followed by a colon. Times such as 15:00 do not match.
_TOKEN = re.compile(r"(?<![\w+-])([a-z*][\w./*-]*)(\s*:)?")
_HEADER = re.compile(rb"\n(x-robots-tag|tdm-reservation)[ \t]*:(.*(?:\n[ \t].*)*)", re.I)


def meta_opt_outs(meta: Mapping[str, Sequence[str]]) -> set[str]:
    """The opt-outs in a page's meta tags, given as their contents by lower-cased name."""
    found = set()
    for name in (*_OUR_AGENTS, "x-robots-tag"):
        for rules in meta.get(name, ()):
            found |= _robots_opt_outs(rules)
    if "1" in meta.get("tdm-reservation", ()):
        found.add("tdm")
    return found


def header_opt_outs(headers: bytes) -> set[str]:
    """The opt-outs in the `X-Robots-Tag` and `tdm-reservation` lines of raw HTTP headers."""
    found = set()
    for name, value in _HEADER.findall(headers):
        if name.lower() == b"x-robots-tag":
            found |= _robots_opt_outs(value.decode("latin-1"))
        elif b"1" in re.split(rb'[\s,"]+', value):
            found.add("tdm")
    return found


def join_opt_outs(found: set[str]) -> str:
    """The value of the `opt_out` column."""
    return ",".join(name for name in OPT_OUTS if name in found)


def _robots_opt_outs(rules: str) -> set[str]:
    """Read a list such as `noarchive, otherbot: noindex`, where an agent's name applies to all that follows."""
    found = set()
    is_for_us, is_value = True, False
    for word, colon in _TOKEN.findall(rules.lower()):
        if colon and word in _DIRECTIVES_WITH_VALUE:
            is_value = word == "max-image-preview"  # whose value can be "none"
        elif colon:
            is_for_us = word.partition("/")[0] in _OUR_AGENTS
        elif is_value:
            is_value = False
        elif is_for_us and word in _DIRECTIVES:
            found.add(_DIRECTIVES[word])
    return found
