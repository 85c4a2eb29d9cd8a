"""Numbers of things in messages."""

from __future__ import annotations


def counted(number: int, noun: str) -> str:
    """The number with its noun, which is given in the singular.

    >>> counted(1, "part"), counted(1200, "input document")
    ('1 part', '1,200 input documents')
    """
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
