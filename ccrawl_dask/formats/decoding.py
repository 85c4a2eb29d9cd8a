"""Turning the bytes of an input list or a job file into text."""

from __future__ import annotations

from json import detect_encoding

from resiliparse.parse.encoding import bytes_to_str


def decode(data: bytes) -> str:
    """Text that was saved as UTF-8, UTF-16, UTF-32 or Windows-1252, with or without a byte-order mark."""
    # `detect_encoding` is what `json.loads` calls for bytes. It is not documented, but no documented function
    # of our dependencies recognises UTF-16 and UTF-32 without a byte-order mark and never guesses otherwise.
    return bytes_to_str(data, detect_encoding(data), fallback_encodings=("cp1252", "latin-1"))
