"""The changes that `curate` can make to a document's Markdown: masking addresses, and removing links."""

from __future__ import annotations

import ipaddress
import re

from ccrawl_dask.text.markup import CODE_SPAN, ESCAPE, FORMULA, LINK, split_at_fences

# Reserved for documentation, so they belong to nobody, and masking twice changes nothing.
EMAIL_MASK = "email@example.com"
IPV4_MASK = "192.0.2.1"
IPV6_MASK = "2001:db8::1"

# Latin, Greek and Cyrillic only: in a script without spaces, nothing shows where an address starts.
_LETTER = "A-Za-zÀ-ÖØ-öø-ɏΆ-ԯḀ-ỿ"
_AT_DOMAIN = re.compile(
    rf"(?:@|%40)(?:[{_LETTER}0-9-]{{1,63}}+\.){{1,8}}(?P<top>xn--[a-z0-9-]{{2,59}}|[{_LETTER}]{{2,24}}+)"
)
# Matched on reversed text, from the @ backwards, so `_\` is an escaped underscore.
_REVERSED_MAILBOX = re.compile(rf"(?:[{_LETTER}0-9+-]|_\\?|[.'](?=[{_LETTER}0-9_])|%(?<=[bB]2%))++")
_LONGEST_MAILBOX = 128
# `logo@2x.png` is a file. None of these endings is a top-level domain.
_FILE_TYPES = re.compile(r"png|jpe?g|gif|svg|webp|avif|ico|css|m?js|json|html?|php|pdf|txt|service", re.I)

_IPV4 = re.compile(
    r"[0-9](?<![0-9A-Za-z][0-9])(?<![0-9]\.[0-9])[0-9]{0,2}+(?:\.[0-9]{1,3}+){3}(?![0-9A-Za-z]|\.[0-9])"
)
_BEFORE_VERSION = re.compile(
    r"(?:(?:\b(?:v|ver|versions?|versi[oó]ne?|versão|versie|wersj[ai]|build|release|rev|revision|firmware"
    r"|update|patch|sdk|driver|kernel|section|sections|clause|chapter|paragraph|table|figure|oid|ec"
    r"|верси[яию]|phiên bản)|§|版本号?|バージョン|버전)(?: is| number)?[\s.:：=\"'*`(\[]{0,4}"
    r"|(?:[=~<>]=|\b(?:chrome|safari|firefox|edge?|opr)/))\Z",
    re.I,
)
_IPV6_HINT = re.compile(r":[0-9A-Fa-f]{0,4}:")
_IPV6 = re.compile(
    r"[23](?<![0-9A-Za-z][23])(?<!:[0-9A-Fa-f]{4}:[23])[0-9A-Fa-f]{3}"
    r"(?:::?[0-9A-Fa-f]{1,4}+){1,7}+(?:::)?(?![0-9A-Za-z]|:[0-9A-Fa-f]{1,4}:|\.[0-9])"
)

_LINKS = re.compile(rf"{ESCAPE}|{CODE_SPAN}|{FORMULA}|{LINK}")
_BLOCK_MARKER = re.compile(r"(?:\d{1,9}(?=[.)] )|(?=#{1,6} |[-+] |>))")


def mask_pii(markdown: str) -> str:
    """Replace e-mail addresses and public IP addresses everywhere, including code and link targets.

    >>> mask_pii("Tell ann@mail.org that 8.8.8.8 and 10.0.0.1 run version 4.2.1.7.")
    'Tell email@example.com that 192.0.2.1 and 10.0.0.1 run version 4.2.1.7.'
    """
    if "@" in markdown or "%40" in markdown:
        markdown = _mask_emails(markdown)
    if _IPV6_HINT.search(markdown):
        markdown = _IPV6.sub(_masked_ipv6, markdown)
    return _IPV4.sub(_masked_ipv4, markdown)


def _mask_emails(text: str) -> str:
    pieces: list[str] = []
    done = 0
    for domain in _AT_DOMAIN.finditer(text):
        at = domain.start()
        mailbox = _REVERSED_MAILBOX.match(text[max(done, at - _LONGEST_MAILBOX) : at][::-1])
        if not mailbox or _FILE_TYPES.fullmatch(domain["top"]):
            continue
        name = mailbox[0].rstrip("_\\") or mailbox[0]  # a leading underscore opens emphasis
        start = at - len(name)
        if text[start - 1 : start] == "%" and name.endswith(("02", "A3", "a3", "D3", "d3", "C2", "c2")):
            start += 2  # a percent-encoded space, colon, equals sign or comma before the address
        pieces += (text[done:start], EMAIL_MASK)
        done = domain.end()
    return "".join([*pieces, text[done:]])


def _is_public(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return address.is_global and not address.is_multicast


def _masked_ipv6(match: re.Match[str]) -> str:
    return IPV6_MASK if _is_public(match[0]) else match[0]


def _masked_ipv4(match: re.Match[str]) -> str:
    if not _is_public(match[0]):
        return match[0]
    before = match.string[max(0, match.start() - 30) : match.start()]
    after = match.string[match.end() : match.end() + 10]
    is_in_file_name = before[-1:] in ("-", "_") and before[-2:-1].isalpha() and before[-3:-1].lower() != "ip"
    is_release = after.lower().startswith(("-beta", "-alpha", "-rc", "-snapshot", ".tar", ".zip", ".jar"))
    is_version = is_in_file_name or is_release or _BEFORE_VERSION.search(before)
    return match[0] if is_version else IPV4_MASK


def without_links(markdown: str) -> str:
    """Keep only the text of links, and the alt text of images. Code and formulas stay as they are.

    >>> without_links("See [the **chart**](https://example.org/c) and `a[i](x)`.")
    'See the **chart** and `a[i](x)`.'
    """
    return "".join([_LINKS.sub(_link_text, text) + code for text, code in split_at_fences(markdown)])


def _link_text(match: re.Match[str]) -> str:
    kind = match.lastgroup
    if kind not in ("label", "alt", "address"):
        return match[0]
    text = _LINKS.sub(_link_text, match[kind])
    starts_line = match.start() == 0 or match.string[match.start() - 1] == "\n"
    if starts_line and (marker := _BLOCK_MARKER.match(text)):  # it would now open a list or a heading
        return f"{marker[0]}\\{text[marker.end() :]}"
    return text
