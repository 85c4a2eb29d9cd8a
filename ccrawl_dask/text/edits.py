"""The changes that `curate` can make to a document's Markdown: masking addresses, and removing links."""

from __future__ import annotations

import html
import ipaddress
import re
from collections.abc import Iterator
from urllib.parse import unquote

from ccrawl_dask.text.markup import CODE_SPAN, ESCAPE, FORMULA, LINK, split_at_fences

# Reserved for documentation, so they belong to nobody, and masking twice changes nothing.
EMAIL_MASK = "email@example.com"
IPV4_MASK = "192.0.2.1"
IPV6_MASK = "2001:db8::1"

# Addresses are sought in a decoded copy of the text, which has the same length so that positions carry over.
# In it \0 stands for a sign of emphasis, and \1 fills the place of what is invisible or has become shorter.
_EMPHASIS = re.compile(r"\*+|~~|(?<![\\_])_++(?=@)|(?<=@)_+")
_INVISIBLE = re.compile(r"[\xad\u200b-\u200f\u2060\ufeff]|<wbr/?>|<!-- ?-->")
_ENCODED = re.compile(
    r"(?=[*~_%&\\<\xad\u200b-\u200f\u2060\ufeff＠])"  # passes over other characters quickly
    rf"(?:(?P<emphasis>{_EMPHASIS.pattern})|{_INVISIBLE.pattern}|&#?\w{{2,8}};|\\[_.+@*-]|＠"
    r"|%(?:25){0,3}[0-7][0-9a-f]|%[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3})",
    re.I,
)
_CONTEXT = 200  # characters on each side

# Latin, Greek and Cyrillic only: in a script without spaces, nothing shows where an address starts.
_LETTER = "A-Za-zÀ-ÖØ-öø-ɏΆ-ԯḀ-ỿ\1"
_FILE_TYPE = (
    r"(?i:png|jpe?g|gif|svg|webp|avif|ico|css|m?js|json|html?|php|pdf|txt|tgz|service|socket|timer)\b"
)
_AT_DOMAIN = re.compile(
    # After emphasis, a full stop and a capital start the next sentence.
    rf"@(?:[{_LETTER}0-9\0-]++(?!(?<=\0)\.[A-Z][a-z])\.){{1,8}}"
    rf"[\0\1]*+(?!{_FILE_TYPE})(?:xn--[a-z0-9-]++|[{_LETTER}]{{2,}}+)"
)
# Matched on reversed text, from the @ backwards.
_REVERSED_MAILBOX = re.compile(rf"(?:[{_LETTER}0-9_+\0-]|[.'](?=[{_LETTER}0-9_\0]))++")
_COMMON_ENDING = re.compile(
    r"\.(?:[a-z]{2}|[A-Z]{2}|(?i:com|org|net|edu|gov|mil|info|biz|local|test|example))$"
)
# Cloudflare hides an address in these hexadecimal digits, whose first byte is the key.
_CLOUDFLARE = re.compile(r"(email-protection(?:#|%23)|data-cfemail=\\?[\"']?)[0-9a-fA-F]{6,}")
# One address of which only a part is a link, as in ann@[mail.org](http://mail.org).
_PARTLY_LINKED_HINT = re.compile(r"@(?:\[|\]\(|(?<=\)@)|(?<=[\w)]\[@))")
_PARTLY_LINKED = re.compile(r"(?:\[[\w.+@\\-]++\]\([^()\s]{0,500}+\)|[\w.+@\\-])++", re.A)

# Code that looks like an address: a package's version, a receiver in Kotlin or Python, a cipher of SSH.
_CODE_NAME = re.compile(
    r".*@v?\d+\.\d.*|(?:this|super)@[A-Z].*|.*@self\.(?!(?:com|org|net|edu)$).*|.*-.*@(?:openssh\.com|libssh\.org)"
)
_BEFORE_LOGIN = re.compile(
    r"(?:\b(?:ssh|sftp|mosh|ssh-copy-id)(?: +-\S+(?: +[^\s-]\S*)?)* +[\"']?"
    r"|\b(?:ssh|s?ftp|git|rsync|postgres(?:ql)?|mysql)://|://(?!mailto)[^\s/?#@:.]*:)$"
)
# A remote path, or a shell's prompt.
_AFTER_LOGIN = re.compile(r":(?:[/~]|[\w.-]+(?:/|\.git\b))| [~/]\S*\][$#]")
_BEFORE_OPERAND = re.compile(
    r"(?:^[\s>]*+(?:[\w.,\[\] ]+ (?:[-+*]?=|<-)|return) |(?:\bprint|[a-z]\.[a-z_]+)\()[^\"'#<]*$"
)
_AFTER_OPERAND = re.compile(rf"[(\[$][ -~]|_\w|\.{_FILE_TYPE}")
_ABOUT_MAIL = re.compile(r"mail|contact|author|owner|maintainer|admin|sender|recipient", re.I)

_IPV4 = re.compile(
    r"[0-9](?<![0-9A-Za-z][0-9])(?<![0-9]\.[0-9])[0-9]{0,2}+(?:[\0\1]*+\.[\0\1]*+[0-9]{1,3}+){3}"
    r"(?![0-9A-Za-z]|\.[0-9])"
)
_IPV6 = re.compile(
    r"[23](?<![0-9A-Za-z][23])(?<!:[0-9A-Fa-f]{4}:[23])[0-9A-Fa-f]{3}"
    r"(?:(?::\x01*+){1,2}[0-9A-Fa-f]{1,4}+){1,7}+(?:::)?(?![0-9A-Za-z]|:[0-9A-Fa-f]{1,4}:|\.[0-9])"
)
_BEFORE_VERSION = re.compile(
    r"(?:(?:\b(?:v|ver|\w*versions?|versi[oó]ne?|versão|versie|wersj[ai]|build|release|rev|revision|firmware"
    r"|sdk|driver|kernel|section|sections|clause|chapter|paragraph|table|figure|oid|ec"
    r"|верси[яию]|phiên bản)|§|版本号?|バージョン|버전)(?: is| number)?[\s.:：=\"'`(\[]{0,4}"
    r"|[=~<>]=|\b(?:chrome|chromium|safari|firefox|edge?|opr)[/ ])$",
    re.I,
)
# These stand before addresses too, so they count only before a small first number.
_MAYBE_BEFORE_VERSION = re.compile(r"(?:\b(?:update|patch)[\s:]{0,3}|[a-z](?<!ip)(?<!host)[-_])$", re.I)
_BEFORE_REFERENCE = re.compile(r"\b(?:see(?: also)?|cf\.?|siehe|voir|under rule|article|subsection) $", re.I)
_AFTER_VERSION = re.compile(r"-(?:beta|alpha|rc|snapshot)|\.(?:tar|zip|jar)", re.I)
_BEFORE_SECTION = re.compile(r"[\s>#|\[+-]*")
_AFTER_SECTION = re.compile(r"[.):]?[\s|]+[`\[]?[^\W\da-z_]")
_BEFORE_HOST = re.compile(
    r"(?:(?<![A-Za-z])(?:(?i:ip(?:v4|s)?|dns|addr\w*|host\w*|ping|ssh|gateway)|\w*server)(?![a-z]).{0,25}|//|@)$"
)
_AFTER_HOST = re.compile(r":\d|/\d\d?\b| - - ")
_WELL_KNOWN_HOSTS = ("1.0.0.1", "1.1.1.1", "1.2.3.4", "8.8.4.4", "8.8.8.8", "9.9.9.9")

_LINKS = re.compile(rf"{ESCAPE}|{CODE_SPAN}|{FORMULA}|{LINK}")
_BLOCK_MARKER = re.compile(r"(?:\d{1,9}(?=[.)] )|(?=#{1,6} |[-+] |>))")


def mask_pii(markdown: str) -> str:
    """Replace e-mail addresses and public IP addresses in Markdown, plain text or a URL.

    >>> mask_pii("Tell **ann**@mail.org that 8.8.8.8 and 10.0.0.1 run version 4.2.1.7.")
    'Tell **email@example.com** that 192.0.2.1 and 10.0.0.1 run version 4.2.1.7.'
    """
    text = _CLOUDFLARE.sub(r"\1", markdown)
    if _PARTLY_LINKED_HINT.search(text):
        text = _PARTLY_LINKED.sub(_unlinked_address, text)
    decoded = _ENCODED.sub(_decoded, text)
    pieces: list[str] = []
    done = 0
    for start, end, mask in sorted([*_email_addresses(decoded), *_ip_addresses(decoded)]):
        if start >= done:
            pieces += (text[done:start], _with_emphasis(mask, text, start, end))
            done = end
    return "".join([*pieces, text[done:]])


def _unlinked_address(match: re.Match[str]) -> str:
    has_whole_address = any(_AT_DOMAIN.search(part, 1) for part in re.split(r"\[|\]\(.*?\)", match[0]))
    text = without_links(match[0]) if "@" in match[0] and not has_whole_address else ""
    return text if _AT_DOMAIN.search(text, 1) else match[0]


def _decoded(match: re.Match[str]) -> str:
    if match["emphasis"]:
        return "\0" * len(match[0])
    text = re.sub("^%(?:25)+(?=..)", "%", match[0]).removeprefix("\\").replace("＠", "@")
    text = html.unescape(unquote(text))
    return _INVISIBLE.sub("", text).ljust(len(match[0]), "\1")


def _around(text: str, start: int, end: int) -> tuple[str, str, str]:
    """The text before a span on its line, the span, and the text after it, without what fills the decoded copy."""
    before = text[max(0, start - _CONTEXT) : start].rpartition("\n")[2]
    after = text[end : end + _CONTEXT].partition("\n")[0]
    before, span, after = (re.sub("[\0\1]", "", part) for part in (before, text[start:end], after))
    return before, span, after


def _with_emphasis(mask: str, text: str, start: int, end: int) -> str:
    """Emphasis that starts or ends inside the address goes around its mask."""
    before, address, after = _around(text, start, end)
    signs = _EMPHASIS.findall(address)
    for sign in dict.fromkeys(signs):
        if signs.count(sign) % 2 and before.count(sign) % 2:
            mask += sign
        elif signs.count(sign) % 2 and sign in after:
            mask = sign + mask
    return mask


def _email_addresses(text: str) -> Iterator[tuple[int, int, str]]:
    done = 0
    for domain in _AT_DOMAIN.finditer(text):
        at = domain.start()
        mailbox = _REVERSED_MAILBOX.match(text[max(done, at - _CONTEXT) : at][::-1])
        if mailbox and (name := mailbox[0].rstrip("_\0\1")):  # a leading underscore opens emphasis
            done = domain.end()
            if not _is_code(*_around(text, at - len(name), done)):
                yield at - len(name), done, EMAIL_MASK


def _is_code(before: str, address: str, after: str) -> bool:
    """Whether what looks like an e-mail address is a login, a file's name or a product of matrices."""
    if before.lower().endswith("mailto:") or re.match(r":\S*@", after):
        return False
    is_in_url = before.endswith("://") and re.match(r":\d|/\w", after)
    is_copied = re.search(r"\b(?:scp|rsync) ", before) and after.startswith(":")
    has_path = _AFTER_LOGIN.match(after) and not _ABOUT_MAIL.search(before[-20:])
    if is_in_url or is_copied or has_path or _BEFORE_LOGIN.search(before):
        return True
    is_in_expression = _BEFORE_OPERAND.search(before) and not _ABOUT_MAIL.search(before)
    # In a sentence, brackets after an address hold a remark or the number of a note.
    may_be_call = is_in_expression or before.count("`") % 2 or before.isspace() or address.index("@") <= 2
    signs_of_code = (
        not _COMMON_ENDING.search(address),
        is_in_expression,
        _AFTER_OPERAND.match(after) and (may_be_call or not after.startswith(("(", "["))),
    )
    return sum(map(bool, signs_of_code)) >= 2 or _CODE_NAME.fullmatch(address) is not None


def _ip_addresses(text: str) -> Iterator[tuple[int, int, str]]:
    for pattern, mask in ((_IPV4, IPV4_MASK), (_IPV6, IPV6_MASK)):
        for match in pattern.finditer(text):
            before, address, after = _around(text, *match.span())
            if _is_public(address) and not (pattern is _IPV4 and _is_numbering(before, address, after)):
                yield *match.span(), mask


def _is_public(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return address.is_global and not address.is_multicast


def _is_numbering(before: str, address: str, after: str) -> bool:
    """Whether four numbers are those of a version or a section. Only one address in 22,000 has none above 20."""
    numbers = [int(number) for number in address.split(".")]
    if numbers[1] <= 30 and (_BEFORE_VERSION.search(before[-40:]) or _AFTER_VERSION.match(after)):
        return True
    if max(numbers[:2]) <= 22 and _MAYBE_BEFORE_VERSION.search(before[-40:]):
        return True
    is_small = max(numbers) <= 40 and (numbers[0] <= 20 or "|" not in before)  # tables list addresses too
    starts_section = _BEFORE_SECTION.fullmatch(before) and _AFTER_SECTION.match(after)
    if is_small and (
        starts_section or (address not in _WELL_KNOWN_HOSTS and _BEFORE_REFERENCE.search(before))
    ):
        return True
    is_host = address in _WELL_KNOWN_HOSTS or _BEFORE_HOST.search(before[-40:]) or _AFTER_HOST.match(after)
    return max(numbers) <= 20 and not is_host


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
