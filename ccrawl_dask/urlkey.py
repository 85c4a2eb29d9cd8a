"""The key that Common Crawl's indexes sort and look up a URL by."""

from __future__ import annotations

import re
from urllib.parse import unquote_to_bytes

# Far above any URL that a crawler follows, and low enough that hostile ones cost little.
MAX_URL_LENGTH = 65_536

_DEFAULT_PORTS = {"http": 80, "https": 443, "ftp": 21}

# A lower-cased URL that needs no decoding, escaping or resolving: most of any real list.
_ORDINARY = re.compile(
    r"https?://(?:www\d*\.)*+((?:[a-z0-9_-]++\.)++[a-z][a-z0-9-]*+)"
    r"((?:/(?!\.)[!\"$&-'*-.0->@-\[\]-~]++)*+)/?(?:\?([!\"$&-~]*+))?"
)
_COMPONENTS = re.compile(
    r"(?:(?P<scheme>[a-z][a-z0-9+.-]*):(?=/)/+|//)?(?P<authority>[^/?#]*)(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?",
    re.IGNORECASE | re.ASCII,
)
_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<name>[^:]+))(?::(?P<port>[0-9]{0,5}))?")
_HOST = re.compile(r"[a-z0-9_~!$&'*+=-]+(?:\.[a-z0-9_~!$&'*+=-]+)*")
_WWW = re.compile(r"(?:www\d*\.)*")
_UNSAFE = re.compile(rb"[\x00-\x20#%\x80-\xff]")
_NON_ASCII_ESCAPES = re.compile(r"(?:%[89a-f][0-9a-f])+")
_HEX = frozenset(b"0123456789abcdefABCDEF")
_BREAKS = str.maketrans("", "", "\t\r\n")
_PATH_SESSIONS = (
    re.compile(r"(?<=/)\((?:[a-z]\([0-9a-z]{24}\))+\)/"),
    re.compile(r"(?<=/)\([0-9a-z]{24}\)/"),
)
_QUERY_SESSIONS = (
    re.compile(r"jsessionid=[0-9a-z]{32}(?:&|$)"),
    re.compile(r"phpsessid=[0-9a-z]{32}(?:&|$)"),
    re.compile(r"sid=[0-9a-z]{32}(?:&|$)"),
    re.compile(r"aspsessionid[a-z]{8}=[a-z]{24}(?:&|$)"),
    re.compile(r"cfid=[^&]{1,256}&cftoken=[^&]+(?:&|$)"),
)


def urlkey(url: str) -> str:
    """The index key of `url`, whose scheme may be left out. Raises ValueError if it is not a URL.

    >>> urlkey("https://www.Example.com/A/B/?Z=1&a=2#frag")
    'com,example)/a/b?a=2&z=1'
    """
    if len(url) > MAX_URL_LENGTH:
        raise ValueError(f"it is longer than {MAX_URL_LENGTH} characters")
    ordinary = _ORDINARY.fullmatch(url.lower()) if url.isascii() else None
    if ordinary is None:
        return general_urlkey(url)
    host, path, query = ordinary.groups()
    key = f"{','.join(host.split('.')[::-1])}){path or '/'}"
    return key + _query_key(query) if query else key


def urlkey_or_none(url: str | None) -> str | None:
    """Like `urlkey`, but None for anything that is not a URL."""
    try:
        return urlkey(url or "")
    except ValueError:
        return None


def general_urlkey(url: str) -> str:
    """`urlkey` without the fast path for ordinary URLs."""
    components = _COMPONENTS.match(url.strip().translate(_BREAKS))
    assert components is not None  # every group is optional
    scheme = (components["scheme"] or "").lower()
    if scheme and scheme not in _DEFAULT_PORTS:
        raise ValueError(f"{scheme}: is not http, https or ftp")
    # Without a scheme, `user@host` is an e-mail address and a lone word is just a word.
    authority = components["authority"].rpartition("@")[2] if scheme else components["authority"]
    place = _HOST_AND_PORT.fullmatch(authority)
    if place is None or not (scheme or place["ipv6"] or "." in place["name"].strip(".")):
        raise ValueError("it has no host name")
    host = place["ipv6"].lower() if place["ipv6"] else host_key(place["name"])
    port = int(place["port"] or 0)
    if port > 65_535:
        raise ValueError(f"{port} is not a port")
    if port and port != _DEFAULT_PORTS[scheme or "http"]:
        host = f"{host}:{port}"
    return (
        f"{host}){_path_key(components['path'])}{_query_key(_escape(_unescape(components['query'] or '')))}"
    )


def older_key(key: str) -> str:
    """The key as crawls before 2025 spell it, with every byte that is not valid UTF-8 escaped twice.

    >>> older_key("com,example)/caf%c3%a9?q=caf%e9")
    'com,example)/caf%c3%a9?q=caf%25e9'
    """
    older = _NON_ASCII_ESCAPES.sub(_escape_invalid_twice, key)
    if older == key:
        return key
    path, mark, query = older.partition("?")
    return path + mark + _sorted_arguments(query)


def _escape_invalid_twice(escapes: re.Match[str]) -> str:
    text = unquote_to_bytes(escapes[0]).decode(errors="backslashreplace")
    return _escape(text.replace("\\x", "%").encode())


def ascii_host(name: str) -> str:
    """A host name in lower-case ASCII, `www` kept. Raises ValueError if it is not a host name."""
    try:
        host = _unescape(name).decode()
        if not host.isascii():
            host = ".".join(filter(None, host.split("."))).encode("idna").decode()
    except UnicodeError:
        raise ValueError(f"{name[:100]!r} is not a host name") from None
    host = ".".join(filter(None, host.lower().split(".")))
    if not _HOST.fullmatch(host):
        raise ValueError(f"{name[:100]!r} is not a host name")
    return host


def host_key(name: str) -> str:
    """A urlkey up to its `)`: `www.example.com` gives `com,example`."""
    host = ascii_host(name)
    return ",".join(_WWW.sub("", host, count=1).split(".")[::-1])


def _path_key(path: str) -> str:
    segments: list[bytes] = []
    for segment in _unescape(path).split(b"/")[1:]:
        if segment == b".." and segments:
            segments.pop()
        elif segment != b".":
            segments.append(segment)
    key = _escape(b"/" + b"/".join(filter(None, segments)))
    for session in _PATH_SESSIONS:
        key = _without_last(session, key, end=max(key.rfind(".aspx") - 1, 0))
    return key


def _query_key(query: str) -> str:
    if "id" in query:
        for session in _QUERY_SESSIONS:
            query = _without_last(session, query, end=len(query))
    if "&" in query:
        query = _sorted_arguments(query)
    return f"?{query}" if query else ""


def _sorted_arguments(query: str) -> str:
    # By name and then value, which differs from the whole text's order: `a=1` comes before `a-b=1`.
    return "&".join(sorted(query.split("&"), key=lambda argument: argument.split("=", 1)))


def _without_last(pattern: re.Pattern[str], text: str, end: int) -> str:
    matches = list(pattern.finditer(text, 0, end))
    return text[: matches[-1].start()] + text[matches[-1].end() :] if matches else text


def _unescape(text: str) -> bytes:
    """Decode escapes until none is left, in linear time however deeply they are nested."""
    once = unquote_to_bytes(text.encode(errors="surrogateescape"))
    if b"%" not in once:
        return once
    decoded = bytearray()
    for byte in once:
        decoded.append(byte)
        while len(decoded) > 2 and decoded[-3] == ord("%") and decoded[-2] in _HEX and decoded[-1] in _HEX:
            decoded[-3:] = [int(decoded[-2:], 16)]
    return bytes(decoded)


def _escape(raw: bytes) -> str:
    return _UNSAFE.sub(lambda unsafe: b"%%%02x" % unsafe[0][0], raw).decode().lower()
