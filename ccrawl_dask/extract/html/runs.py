"""Changes to a block's text that may reach across its runs: typed formulas, and CJK line breaks."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ccrawl_dask.extract.html.tex import find_formulas
from ccrawl_dask.extract.html.traits import BREAK, CODE, IMAGE, MATH

_CJK = "\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff01-\uff9f\U00020000-\U000323af"  # Korean has spaces
_WRAP = r"[ \t]*+\n[ \t\n]*+"
_CJK_WRAP = re.compile(f"(?<=[{_CJK}]){_WRAP}(?=[{_CJK}“”‘’…—])|(?<=[“”…—]){_WRAP}(?=[{_CJK}])")
_CJK_CHARACTER = re.compile(f"[{_CJK}]")


def unwrap_cjk(text: str) -> str:
    """Remove the line breaks of the HTML source from Chinese and Japanese, where they are not spaces."""
    return _CJK_WRAP.sub("", text) if may_wrap_cjk(text) else text


def may_wrap_cjk(text: str) -> bool:
    """A quick test that spares nearly all text the search for such line breaks."""
    return (
        "\n" in text
        and not text.isascii()
        and "\n" in text.strip()
        and _CJK_CHARACTER.search(text) is not None
    )


def with_formulas(texts: list[str], styles: list[int]) -> tuple[list[str], list[int]]:
    """Give each formula that is typed into the text one run, though tags or `<br>` may have divided it."""
    searched = [
        "\0" * len(text) if style & (CODE | MATH | IMAGE) else text
        for text, style in zip(texts, styles, strict=True)
    ]
    return _replace(texts, styles, find_formulas("".join(searched)), MATH)


def without_cjk_wraps(texts: list[str], styles: list[int]) -> tuple[list[str], list[int]]:
    """Like `unwrap_cjk`. Between two elements, only a sentence loses a line break: labels need the space."""
    is_prose = any("。" in text or "，" in text or "、" in text for text in texts)
    searched = [
        "\0" * len(text) if style & BREAK or (not is_prose and text.isspace()) else text
        for text, style in zip(texts, styles, strict=True)
    ]
    wraps = [(*match.span(), "") for match in _CJK_WRAP.finditer("".join(searched))]
    return _replace(texts, styles, wraps, 0)


def _replace(
    texts: list[str], styles: list[int], changes: Iterable[tuple[int, int, str]], flag: int
) -> tuple[list[str], list[int]]:
    """Replace stretches (start, end, new text) of the joined texts. Each becomes a run with `flag` set."""
    new_texts: list[str] = []
    new_styles: list[int] = []
    pending = list(changes)[::-1]
    if not pending:
        return texts, styles
    offset = done = 0  # where the run starts, and how far the joined texts have been copied or replaced
    for text, style in zip(texts, styles, strict=True):
        while pending and pending[-1][0] < offset + len(text):
            start, end, replacement = pending.pop()
            new_texts += (text[max(0, done - offset) : start - offset], replacement)
            new_styles += (style, style | flag)
            done = end
        if rest := text[max(0, done - offset) :]:
            new_texts.append(rest)
            new_styles.append(style)
        offset += len(text)
    return new_texts, new_styles
