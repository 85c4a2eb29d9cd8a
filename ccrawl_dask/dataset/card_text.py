"""Writing values into a card's Markdown, so that no text from a user or a page becomes markup."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def table(heads: Sequence[str], rows: Iterable[Sequence[str | int]]) -> str:
    """Cells are Markdown, or numbers."""
    lines = [heads, ["---"] * len(heads), *rows]
    cells = (
        [f"{cell:,}" if isinstance(cell, int) else cell.replace("|", "\\|") for cell in one] for one in lines
    )
    return "".join(f"| {' | '.join(one)} |\n" for one in cells)


def settings(values: Mapping[str, Any]) -> str:
    rows = [(name, one if type(one) is int else code(one)) for name, one in values.items() if one is not None]
    return table(("Setting", "Value"), rows)


def code(value: object) -> str:
    """A code span on one line, which no text can break out of."""
    text = value if isinstance(value, str) and value.isprintable() else json.dumps(value)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def plain(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    return re.sub(r"[\\`*_\[\]<>#~$]|&(?=#?\w+;)", r"\\\g<0>", " ".join(text.split()))
