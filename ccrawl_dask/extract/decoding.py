"""Decode a payload to UTF-8, even when its declared charset is missing or wrong."""

from __future__ import annotations

import codecs
import re

from resiliparse.parse.encoding import detect_encoding, map_encoding_to_html5

from ccrawl_dask.errors import UnreadableError

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Magic numbers of binary formats that can start with kilobytes of ASCII, or be too short to tell from text.
_SIGNATURES = (
    *(b"%PDF-", b"%!PS", b"{\\rtf", b"\x89PNG", b"GIF87a", b"GIF89a", b"\xff\xd8\xff", b"PK\x03\x04"),
    *(b"\x1f\x8b", b"\x7fELF", b"\xd0\xcf\x11\xe0", b"Rar!\x1a", b"OggS\x00", b"ID3\x03", b"ID3\x04"),
)
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\n\x0b\x0c\r\x1b"))
_UTF8_PIECE = 8192
_ASCII_BYTES = bytes(range(128))
_OPENS_AS_HTML = re.compile(rb"\s*<(?:!doctype\s+html|html|head|body)\b", re.I)
_HEADER_CHARSET = re.compile(r"charset\s*=\s*[\"']?\s*([\w:.-]{1,40})", re.I | re.A)
_PAGE_CHARSET = re.compile(
    rb"<(?:meta\s[^<>]{0,300}?charset|\?xml\s[^<>]{0,100}?encoding)\s*=\s*[\"']?\s*([\w:.-]{1,40})", re.I
)
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.S)
_FOREIGN_TEXT = re.compile(rb"[^<>\n\x80-\xff]{0,24}[\x80-\xff][^<>\n]*")
_TONE_MARK = re.compile(rb"[aeiouy\xe2\xe3\xea\xf4\xf5\xfd][\xcc\xd2\xde]")
_HIGH_RUN = re.compile(rb"[\x80-\xff]{5,}")
_BESIDE_ASCII_LETTER = re.compile(rb"(?<=[a-z])[\x80-\xff]|[\x80-\xff](?=[a-z])")

# Pages often declare an old standard but use a vendor's superset of it.
_SUPERSETS = {
    **dict.fromkeys(("gb2312", "gbk"), "gb18030"),
    **dict.fromkeys(("ascii", "iso8859-1"), "cp1252"),
    **dict.fromkeys(("tis-620", "iso8859-11"), "cp874"),
    "shift_jis": "cp932",
    "euc_jp": "euc_jis_2004",
    "euc_kr": "cp949",
    "big5": "cp950",
    "iso8859-9": "cp1254",
}
_MULTIBYTE = frozenset({"gb18030", "cp932", "euc_jis_2004", "cp949", "cp950", "big5hkscs"})
_LATIN = frozenset(
    {"cp1250", "cp1252", "cp1254", "cp1257", "cp1258", "mac-roman"}
    | {f"iso8859-{part}" for part in (2, 3, 4, 10, 13, 14, 15, 16)}
)
_OTHER_ALPHABETS = frozenset(
    {"cp866", "cp874", "cp1251", "cp1253", "cp1255", "cp1256", "koi8-r", "koi8-u", "mac-cyrillic"}
    | {f"iso8859-{part}" for part in (5, 6, 7, 8)}
)
_LEGACY = _MULTIBYTE | _LATIN | _OTHER_ALPHABETS


def to_utf8(body: bytes, content_type: str = "") -> bytes:
    """The payload as valid UTF-8. Raises `UnreadableError("binary")` if it is not text at all."""
    if wide := _wide_encoding(body):
        body = body.decode(wide, "ignore").encode()
    body = body.removeprefix(codecs.BOM_UTF8)
    _refuse_binary(body)
    if body.isascii():
        return _seven_bit(body, content_type) if b"\x1b" in body else body
    try:
        used = _utf8_length(body)
    except UnicodeDecodeError:
        return _decode(body, _encoding(body, content_type)).encode()
    if used < len(body) and body[:used].isascii() and _labels(body, content_type):
        return _decode(body, _labels(body, content_type)[-1]).encode()
    return body[:used]


def _utf8_length(body: bytes) -> int:
    """The size of valid UTF-8 without an incomplete last character, which a truncated page may have.

    Raises `UnicodeDecodeError` for invalid UTF-8. Small pieces decode faster, since most are pure ASCII.
    """
    view, position = memoryview(body), 0
    while used := codecs.utf_8_decode(view[position : position + _UTF8_PIECE], "strict", False)[1]:
        position += used
    return position


def _wide_encoding(body: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if body.startswith(mark):
            return encoding
    if b"\0" in body[:2]:
        for encoding in ("utf-16-le", "utf-16-be"):
            if re.match(r"\s*<[!?a-zA-Z]", body[:64].decode(encoding, "replace")):
                return encoding
    return None


def _refuse_binary(body: bytes) -> None:
    head = body[:4096].rstrip(b"\0") or body[:4096]
    controls = len(head) - len(head.translate(None, _CONTROL_BYTES))
    if head.lstrip().startswith(_SIGNATURES) or (
        controls > 2 + len(head) // 25 and not _OPENS_AS_HTML.match(head)
    ):
        raise UnreadableError("binary", f"labelled as text, but starts with {body[:12]!r}")


def _seven_bit(body: bytes, content_type: str) -> bytes:
    if b"\x1b$)C" in body:
        return body.decode("iso2022_kr", "replace").encode()
    if b"\x1b$B" in body or b"\x1b$@" in body or "2022-jp" in content_type.lower():
        return body.decode("iso2022_jp_ext", "replace").encode()
    return body


def _decode(body: bytes, encoding: str) -> str:
    return codecs.getincrementaldecoder(encoding)("replace").decode(body, False)


def _labels(body: bytes, content_type: str) -> list[str]:
    """The legacy encodings that the HTTP header and the page itself declare."""
    in_header = _HEADER_CHARSET.search(content_type)
    in_page = _PAGE_CHARSET.search(_COMMENT.sub(b"", body[:16384]))
    labels = [in_header[1] if in_header else "", in_page[1].decode() if in_page else ""]
    return [codec for codec in map(_codec, labels) if codec]


def _encoding(body: bytes, content_type: str) -> str:
    """Choose the encoding of a payload that is not valid UTF-8: the declared one, unless the bytes do not fit it."""
    as_utf8 = _decode(body, "utf-8")
    broken = as_utf8.count("\ufffd") - body.count("\ufffd".encode())
    whole = len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - broken
    # Text in a legacy encoding has far more invalid UTF-8 sequences than accidentally valid ones.
    if whole >= 2 * broken:
        return "utf-8"

    start = max(0, len(body) - len(body.lstrip(_ASCII_BYTES)) - 24)
    sample = b"\n".join(_FOREIGN_TEXT.findall(body, start, start + (256 << 10)))[:16384]
    declared = [codec for codec in _labels(body, content_type) if _fits(sample, codec)]
    if len(declared) == 2 and declared[0] == "cp1252":
        del declared[0]  # many servers send ISO-8859-1 by default
    if len(set(declared)) == 1 and declared[0] in _LATIN:
        return "cp1258" if declared[0] == "cp1252" and _is_vietnamese(sample) else declared[0]

    detected = _codec(detect_encoding(sample, html5_compatible=False) or "")
    if not declared:
        if whole >= broken and not (detected in _MULTIBYTE and _fits(sample, detected)):
            return "utf-8"
        return detected or "cp1252"
    if detected in declared:
        return detected
    if (
        detected
        and len(sample.translate(None, _ASCII_BYTES)) >= 100
        and _overrules(sample, detected, declared[0])
    ):
        return detected
    return declared[0]


def _is_vietnamese(sample: bytes) -> bool:
    """Detect windows-1258 by its tone marks after vowels, which would be Ì, Ò or Þ in Western text."""
    tones = len(_TONE_MARK.findall(sample))
    return tones >= 3 and tones * 20 > len(sample.translate(None, _ASCII_BYTES))


def _overrules(sample: bytes, detected: str, declared: str) -> bool:
    """Whether to prefer the detected encoding to a declared one that decodes without errors."""
    if detected in _MULTIBYTE:
        return _fits(sample, detected)
    if declared in _MULTIBYTE:
        return False
    # The wrong single-byte encoding turns letters into symbols, or swaps their case.
    return _small_letters(sample, detected) > 1.5 * _small_letters(sample, declared)


def _small_letters(sample: bytes, encoding: str) -> int:
    return sum(
        c.isalpha() and not c.isupper() for c in _decode(sample.translate(None, _ASCII_BYTES), encoding)
    )


def _fits(sample: bytes, encoding: str) -> bool:
    foreign = len(sample.translate(None, _ASCII_BYTES))
    # Latin text mixes accented letters with ASCII ones. Whole words of non-ASCII bytes mean another script.
    if encoding in _LATIN and sum(map(len, _HIGH_RUN.findall(sample))) > max(8, foreign // 3):
        letters = set(b"".join(_HIGH_RUN.findall(sample)))
        return len(letters) < 6  # a line drawn by repeating a symbol is not text
    if encoding in _OTHER_ALPHABETS and len(_BESIDE_ASCII_LETTER.findall(sample)) > max(2, foreign // 2):
        return False
    return _decode(sample, encoding).count("\ufffd") <= foreign // 50


def _codec(label: str) -> str | None:
    """Python's codec for a legacy web encoding. None for other labels, including UTF-8, which was tried first."""
    label = label.lower().removeprefix("x-").replace("windows-874", "cp874")
    for name in (label, label and map_encoding_to_html5(label, fallback_utf8=False)):
        try:
            codec = codecs.lookup(name or "").name
        except LookupError:
            continue
        if (codec := _SUPERSETS.get(codec, codec)) in _LEGACY:
            return codec
    return None
