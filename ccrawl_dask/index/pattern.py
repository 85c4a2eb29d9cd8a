"""A URL or wildcard pattern as ranges of urlkeys."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes

from ccrawl_dask.errors import UsageError
from ccrawl_dask.urlkey import ascii_host, host_key, older_key, urlkey

_SHAPE = re.compile(r"(?:https?://)?(?P<star>\*\.)?(?P<host>[^/?#]*)(?P<path>.*)", re.IGNORECASE | re.DOTALL)

# The urlkeys from the first up to but not including the second.
KeyRange = tuple[str, str]


@dataclass(frozen=True)
class Pattern:
    """`url` has no wildcard. `ranges` are sorted and disjoint, and hold the urlkey of every match."""

    url: str
    match: str
    ranges: tuple[KeyRange, ...]

    @property
    def host_key(self) -> str:
        """The host as urlkeys spell it, with its port if it has one."""
        return self.ranges[0][0].partition(")")[0]

    def cdx_queries(self) -> list[tuple[str, str]]:
        """The `url` and `matchType` of queries to the CDX server that cover the ranges without overlap."""
        if self.match == "domain" and "," not in self.host_key:
            # The server's range for a top-level domain leaves out the key of hosts such as www123.com.
            return [(f"www.{self.host_key}", "host"), (self.host_key, "domain")]
        if self.match == "domain" or len(self.ranges) == 1:
            return [(self.url, self.match)]
        # No URL gives the older spelling of a key, so ask for the prefix that all spellings share.
        shared = os.path.commonprefix([start for start, _ in self.ranges])  # noqa: RUF071
        path, mark, query = shared.partition(")")[2].removesuffix("%").partition("?")
        shape = _SHAPE.fullmatch(self.url)
        assert shape is not None
        return [(self.url[: shape.end("host")] + path + mark + query.partition("&")[0], "prefix")]


def merged(ranges: Iterable[KeyRange]) -> tuple[KeyRange, ...]:
    """The same keys as sorted, disjoint ranges."""
    result: list[KeyRange] = []
    for start, end in sorted(ranges):
        if result and start < result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((start, end))
    return tuple(result)


def domain_ranges(name: str) -> list[KeyRange]:
    """The keys of a domain and its subdomains. In a key, `)` ends the host and `,` starts a subdomain."""
    key, whole = host_key(name), ",".join(reversed(ascii_host(name).split(".")))
    if key == whole:
        return [(key + ")/", key + "-")]
    # The key of www123.com has lost its first label, but the keys of its subdomains keep it.
    return [(key + ")/", key + "*"), (whole + ",", whole + "-")]


def parse_pattern(text: str, match: str | None = None) -> Pattern:
    """Read `a.com/page`, `a.com/blog/*` or `*.a.com`. What ranges of keys cannot express is refused."""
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
        if match == "domain":
            return Pattern(ascii_host(host), "domain", merged(domain_ranges(host)))
        key = urlkey(text := text.removesuffix("*")).partition(")")[0]
        return Pattern(text, "host", ((key + ")/", key + "*"),))
    if match == "prefix":
        return _prefix(text, path)
    key = urlkey(text)
    return Pattern(text, "exact", merged((one, one + "!") for one in (key, older_key(key))))


def _prefix(url: str, path: str) -> Pattern:
    if "#" in path or "&" in path.partition("?")[2]:
        raise ValueError(
            "the index drops fragments and sorts query arguments, so a prefix cannot reach past # or &; "
            "shorten it and add --url-contains"
        )
    # One more letter keeps a typed trailing `/`, `?` or `.`, which the key of a whole URL would drop.
    start = urlkey(url + ("x" if path else "/x"))[:-1]
    # Bytes at the end that are not valid UTF-8 may become valid with the bytes that follow them.
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    decoder.decode(unquote_to_bytes(start))
    cut = len(start) - len("%e4") * len(decoder.getstate()[0])
    starts = {start, older_key(start), older_key(start[:cut]) + start[cut:]}
    return Pattern(url, "prefix", merged((one, one[:-1] + chr(ord(one[-1]) + 1)) for one in starts))
