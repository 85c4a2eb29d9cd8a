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
_HEADER = re.compile(
    r"\n(x-robots-tag|tdm-reservation|content-usage|content-signal)[ \t]*:(.*(?:\n[ \t].*)*)"
)
_PREFERENCE = re.compile(r"(?<![^\s,;\"])([a-z-]++)\s*=\s*\"?(yes|no|y|n)(?![\w-])")
# The names for AI training in `Content-Usage` and `Content-Signal`, and the wider ones in drafts of the former.
_TRAINING = ("train-ai", "ai-train", "train-genai")
_ALL_USES = ("bots", "all", "tdm", "ai")
_META, _HEAD_BYTES = re.compile(rb"<(?i:meta)\s[^<>]{0,1000}"), 100_000
_ABOUT_OPT_OUTS = re.compile(rb"noai|tdm-res|content-usage|content-signal")
_ATTRIBUTE = re.compile(r"""([\w-]+)\s*=\s*("[^"]*"|'[^']*'|[^\s"']+)""")


def meta_opt_outs(meta: Mapping[str, Sequence[str]]) -> set[str]:
    """The opt-outs in a page's meta tags, given as their contents by lower-cased name."""
    found = set()
    for name in (*_OUR_AGENTS, "x-robots-tag"):
        for rules in meta.get(name, ()):
            found |= _robots_opt_outs(rules)
    if refuses_training(",".join([*meta.get("content-usage", ()), *meta.get("content-signal", ())])):
        found.add("noai")
    if "1" in meta.get("tdm-reservation", ()):
        found.add("tdm")
    return found


def header_opt_outs(headers: bytes) -> set[str]:
    """The opt-outs in raw HTTP headers."""
    found = set()
    preferences = []
    for name, value in _HEADER.findall(headers.decode("latin-1").lower()):
        if name == "x-robots-tag":
            found |= _robots_opt_outs(value)
        elif name != "tdm-reservation":
            preferences.append(value)
        elif "1" in re.split(r'[\s,"]+', value):
            found.add("tdm")
    if refuses_training(",".join(preferences)):
        found.add("noai")
    return found


def opt_outs_without_parsing(html: bytes, headers: bytes) -> str:
    """The opt-outs of a page that is not converted.

    >>> opt_outs_without_parsing(b'<META content="noindex, noai" name=robots><div id=app></div>', b"")
    'noai,noindex'
    """
    meta: dict[str, list[str]] = {}
    for tag in _META.findall(html, 0, _HEAD_BYTES):
        if _ABOUT_OPT_OUTS.search(tag := tag.lower()):
            values = {name: value.strip("\"'") for name, value in _ATTRIBUTE.findall(tag.decode("latin-1"))}
            name = values.get("name") or values.get("http-equiv", "")
            meta.setdefault(name.strip(), []).append(values.get("content", "").strip())
    return join_opt_outs(meta_opt_outs(meta) | header_opt_outs(headers))


def refuses_training(value: str) -> bool | None:
    """Whether a `Content-Usage` or `Content-Signal` value refuses AI training. None if it does not say.

    A statement about training overrides one about all uses, and of two that disagree the refusal counts.
    A path before the statements, as robots.txt may have, is ignored.

    >>> [refuses_training(value) for value in ("search=yes, ai-train=no", "train-ai=y", "search=n")]
    [True, False, None]
    """
    preferences = _PREFERENCE.findall(value.lower())
    for names in (_TRAINING, _ALL_USES):
        if answers := [answer for name, answer in preferences if name in names]:
            return "n" in answers or "no" in answers
    return None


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
