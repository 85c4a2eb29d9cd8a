"""A URL or wildcard pattern as a range of urlkeys, the same range that the CDX server would read."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ccrawl_dask.errors import UsageError
from ccrawl_dask.urlkey import ascii_host, host_key, urlkey

_SHAPE = re.compile(r"(?:https?://)?(?P<star>\*\.)?(?P<host>[^/?#]*)(?P<path>.*)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Pattern:
    """The urlkeys from `start` up to but not including `end`. `url` holds no wildcard."""

    url: str
    match: str
    start: str
    end: str


def parse_pattern(text: str, match: str | None = None) -> Pattern:
    """Read `a.com/page`, `a.com/blog/*` or `*.a.com`. What one range cannot express is refused."""
    try:
        return _parse(text.strip(), match)
    except ValueError as error:
        raise UsageError(f"cannot search for {text[:200]!r}: {error}") from None


def _parse(text: str, match: str | None) -> Pattern:
    shape = _SHAPE.fullmatch(text)
    assert shape is not None  # every group is optional
    host, path = shape["host"], shape["path"]
    if shape["star"] and match not in (None, "domain"):
        raise ValueError(f"a leading *. means a whole domain, which contradicts --match {match}")
    if match is None and not shape["star"] and "*" in path.removesuffix("*"):
        raise ValueError(
            "a path takes a * only at its end; add --url-contains for the rest, "
            "or give --match if the * is part of the URL"
        )
    match = match or ("domain" if shape["star"] else "prefix" if text.endswith("*") else "exact")
    if match == "prefix":
        text = text.removesuffix("*")
        host, path = (host, path.removesuffix("*")) if path else (host.removesuffix("*"), "")
    if "*" in host:
        raise ValueError("a host takes a * only at its start, as in *.example.com")
    if match in ("host", "domain"):
        if path not in ("", "/", "/*"):
            raise ValueError(
                f"a whole {match} cannot be narrowed by a path; "
                f"leave it out and add --url-contains {path.strip('*')}"
            )
        return _domain(host) if match == "domain" else _host(text.removesuffix("*"))
    if match == "prefix":
        return _prefix(text, path)
    key = urlkey(text)
    return Pattern(text, "exact", key, key + "!")


def _prefix(url: str, path: str) -> Pattern:
    if "#" in path or "&" in path.partition("?")[2]:
        raise ValueError(
            "the index drops fragments and sorts query arguments, so a prefix cannot reach past # or &; "
            "shorten it and add --url-contains"
        )
    # One more letter keeps a typed trailing `/`, `?` or `.`, which the key of a whole URL would drop.
    start = urlkey(url + ("x" if path else "/x"))[:-1]
    return Pattern(url, "prefix", start, start[:-1] + chr(ord(start[-1]) + 1))


def _host(url: str) -> Pattern:
    host = urlkey(url).partition(")")[0]
    return Pattern(url, "host", host + ")/", host + "*")


def _domain(name: str) -> Pattern:
    key = host_key(name)
    return Pattern(ascii_host(name), "domain", key + (")/" if "," in key else ","), key + "-")
