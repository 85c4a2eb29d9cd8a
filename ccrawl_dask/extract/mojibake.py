"""Repair text that a site read as Latin-1 or windows-1252 before it published it, such as `Itâ€™s`.

ftfy does the repair. It is too slow for whole pages, and it mistakes some ordinary text for mojibake, so it
is given only the stretches of text that hold a sure sign.
"""

from __future__ import annotations

import html
import re

import numpy as np

# An accented letter, or its entity, before what may be a later byte of a UTF-8 sequence; or a C1 control.
_HINTS = (
    re.compile(rb"\xc3(?:[\x82-\xb4][&\xc2\xc5\xc6\xcb\xe2]|[\x82\x83] )"),
    re.compile(rb"\xc2[\x80-\x9f]"),
    re.compile(
        rb"&(?:[A-Za-z](?:acute|grave|circ|tilde|uml|ring|slash|cedil|[Ee]lig)|ETH|eth|times"
        rb"|#0*(?:19|2[0-4])\d|#x0*[c-fC-F]\w);[&\xc2\xc5\xc6\xcb\xe2]"
    ),
)
_HINT_LENGTH = 9
_DELIMITERS = b'<>"\n'
_DELIMITER = re.compile(b"[%b]" % _DELIMITERS)
_ENTITY = re.compile(r"&#?\w{2,8};")
# What the later bytes of a UTF-8 sequence turn into. Some of these also follow a letter in ordinary text,
# as in “IRMÃ”, « café » and Úžice.
_LATER = "[\x80-\xbf€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]"
_ORDINARY = "[\xa0\xad«»‹›‘’“”…–—®™°²³´·šžŠŽ]"
_SURE_SIGN = re.compile(
    rf"[\x80-\x9f]|â€|(?:Â|(?<![A-ZÇ])Ã|(?<=[a-z])[Ä-Þ]){_LATER}|(?<=[a-z.,:;!?])[ÂÃ] "
    rf"|[Ã-ß](?!{_ORDINARY}){_LATER}|[à-ô](?!{_ORDINARY}{{2}}){_LATER}{{2}}|(?:[Î-Ù]{_LATER}){{2}}"
)
# The last byte of a closing quotation mark has no character in windows-1252, so it is often lost.
_CUT_QUOTATION_MARK = re.compile(f"â€(?!{_LATER})[?\ufffd]?")
_OTHER_MISREADING = re.compile("[À-ÿ]{4}")  # such as GBK read as Latin-1, which ftfy would only make worse
_TITLE = re.compile(rb"<title[^<]*", re.I)
_ABOUT_ENCODINGS = re.compile(rb"mojibake|utf-?8|latin-?1|8859-1|windows-1252|encoding|charset|ftfy", re.I)
_MAX_EXAMPLE = 80  # bytes


def repair_page(utf8: bytes) -> bytes:
    """The page with its mojibake repaired, unless its title says that encodings are its subject."""
    hints = _hints(utf8)
    if not hints or ((title := _TITLE.search(utf8)) and _ABOUT_ENCODINGS.search(title[0])):
        return utf8
    pieces, done = [], 0
    for hint in hints:
        if hint < done:
            continue
        start = max(done, *(utf8.rfind(delimiter, done, hint) + 1 for delimiter in _DELIMITERS))
        end = _DELIMITER.search(utf8, hint)
        stretch = utf8[start : end.start() if end else None]
        pieces.append(utf8[done:start])
        is_address = utf8.endswith((b'href="', b'src="'), 0, start)
        is_example = utf8.endswith(b"<code>", 0, start) and len(stretch) < _MAX_EXAMPLE
        pieces.append(stretch if is_address or is_example else _repair_markup(stretch.decode()).encode())
        done = start + len(stretch)
    return b"".join([*pieces, utf8[done:]])


def repair(text: str) -> str:
    """Plain text with its mojibake repaired.

    >>> repair("Itâ€™s a cafÃ©"), repair("“AMANHÃ”")
    ('It’s a café', '“AMANHÃ”')
    """
    if text.isascii() or not _SURE_SIGN.search(text):
        return text
    from ftfy import fix_encoding

    repaired = fix_encoding(_CUT_QUOTATION_MARK.sub("â€\x9d", text))
    return text if _OTHER_MISREADING.search(repaired) else repaired


def _hints(utf8: bytes) -> list[int]:
    """The places that may hold mojibake. To save time, only the few bytes at each possible start are searched."""
    data = np.frombuffer(utf8 + bytes(_HINT_LENGTH), np.uint8)
    places = ((data | 1 == 0xC3) | (data == ord("&"))).nonzero()[0]
    windows = np.ndarray(len(utf8), f"S{_HINT_LENGTH}", data, strides=(1,))[places].tobytes()
    starts = (hint.start() for pattern in _HINTS for hint in pattern.finditer(windows))
    return sorted({int(places[start // _HINT_LENGTH]) for start in starts})


def _repair_markup(markup: str) -> str:
    text = _ENTITY.sub(_unescape_unless_ascii, markup)
    repaired = repair(text)
    return markup if repaired == text else repaired


def _unescape_unless_ascii(entity: re.Match[str]) -> str:
    """An entity such as `&lt;` has to stay one, or it would become markup."""
    character = html.unescape(entity[0])
    return character if len(character) == 1 and not character.isascii() else entity[0]
