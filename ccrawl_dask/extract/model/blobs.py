"""Removing long stretches of base64, hexadecimal and percent-encoded data from a page's text."""

from __future__ import annotations

import re
import string

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.html.traits import CODE

_MIN_BLOB = 200  # characters; hashes, keys and most tokens are shorter
_MIN_BLOB_IN_CODE = 2000  # an example needs its certificate or its small image
_MIN_LINE = 60  # encoders wrap their output at 60, 64 or 76 characters
_ALPHABET = (string.ascii_letters + string.digits + "+/=_%-").encode()
_MASK = bytes(ord("x") if byte in _ALPHABET else ord(" ") for byte in range(256))
_BLOB = re.compile(
    r"(?:data:[\w/+.-]{1,60};base64,|(?<![\w+/=%-]))[\w+/=%-]{60,}+"
    r"(?:\s{1,20}[\w+/=%-]{60,}+)*+(?:\s{1,20}[\w+/]{1,60}+==?)?",
    re.A,
)
_LETTER_THEN_DIGIT = re.compile(r"[A-Za-z]\d|%\d")


def remove_blobs(page: Page) -> None:
    """Cut encoded data out of the page's runs of text, in place."""
    for run in [run for run, text in enumerate(page.texts) if len(text) >= _MIN_BLOB]:
        text = page.texts[run]
        # This test is ten times as fast as the regular expression, and almost every run fails it.
        if b"x" * _MIN_LINE in text.encode().translate(_MASK):
            in_code = page.styles[run] & CODE
            page.texts[run] = _without_blobs(text, _MIN_BLOB_IN_CODE if in_code else _MIN_BLOB)


def _without_blobs(text: str, shortest: int) -> str:
    return _BLOB.sub(lambda match: "" if _is_encoded(match[0], shortest) else match[0], text)


def _is_encoded(text: str, shortest: int) -> bool:
    """Encoded data mixes letters and digits throughout. A DNA sequence, a long number or a path does not."""
    mixed = len(_LETTER_THEN_DIGIT.findall(text))
    return len(text) >= shortest and mixed * 50 > len(text) and text.count("-") * 12 < len(text)
