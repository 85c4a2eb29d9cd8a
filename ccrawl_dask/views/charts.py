"""Small charts and previews for notebooks, as plain HTML with no script. All text is escaped here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

_ACCENT, _MUTED = "#2f7ed8", "#9aa5b1"
_MOST_BARS = 10
_CELL = "padding:2px 8px 2px 0;border:0;white-space:nowrap;background:none"


def panel(title: str, note: str, charts: Sequence[str]) -> str:
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="font:13px/1.45 system-ui,sans-serif;margin:6px 0">'
        f'<div style="font-size:16px;font-weight:600">{escape(title)}</div>'
        f'<div style="opacity:.75">{escape(note)}</div>'
        f'<div style="display:flex;flex-wrap:wrap;gap:8px 36px;margin-top:8px">{"".join(charts)}</div></div>'
    )


def bars(
    title: str,
    values: Mapping[str, float],
    accented: str | None = None,
    spell: Callable[[float], str] = "{:,.0f}".format,
) -> str:
    """A bar for each value. With `accented`, the other bars are grey."""
    if not values:
        return ""
    shown = list(values.items())
    if accented is None and len(shown) > _MOST_BARS:
        shown[_MOST_BARS - 1 :] = [("others", sum(value for _, value in shown[_MOST_BARS - 1 :]))]
    longest = max(value for _, value in shown) or 1
    rows = [
        f'<tr style="background:none"><td style="{_CELL};text-align:right">{escape(name)}</td>'
        f'<td style="{_CELL};text-align:left"><span style="display:inline-block;vertical-align:middle;height:12px;'
        f"margin-right:6px;border-radius:2px;width:{max(1, round(150 * value / longest))}px;"
        f'background:{_ACCENT if accented in (None, name) else _MUTED}"></span>{escape(spell(value))}</td></tr>'
        for name, value in shown
    ]
    return (
        f'<div><div style="font-weight:600">{escape(title)}</div>'
        f'<table style="border-collapse:collapse;margin:0;font-size:13px">{"".join(rows)}</table></div>'
    )


def shares(title: str, counts: Sequence[tuple[str, int]], total: int, accented: str | None = None) -> str:
    """A bar for each count, beside the number and its share of `total`. What they leave out gets only a number."""
    longest, rest = max(count for _, count in counts) or 1, total - sum(count for _, count in counts)

    def row(name: str, count: int, length: float) -> str:
        return (
            f'<div title="{escape(name)}" style="overflow:hidden;text-overflow:ellipsis;white-space:nowrap">'
            f'{escape(name)}</div><div style="height:12px;border-radius:2px;min-width:{int(length > 0)}px;'
            f'width:{length:.1%};background:{_ACCENT if accented in (None, name) else _MUTED}"></div>'
            f'<div style="text-align:right">{count:,}</div>'
            f'<div style="text-align:right;opacity:.75">{count / total:.1%}</div>'
        )

    rows = [row(name, count, count / longest) for name, count in counts]
    if rest:
        rows.append(row("all others", rest, 0))
    return (
        '<div style="break-inside:avoid;padding-bottom:18px">'
        f'<div style="font-weight:600;margin-bottom:4px">{escape(title)}</div>'
        '<div style="display:grid;grid-template-columns:fit-content(55%) 1fr auto auto;gap:2px 10px;'
        f'align-items:center;font-size:13px;font-variant-numeric:tabular-nums">{"".join(rows)}</div></div>'
    )


@dataclass(frozen=True)
class Preview:
    """A document that a notebook shows rendered, and a terminal as its Markdown."""

    markdown: str
    title: str = ""
    url: str = ""

    def __repr__(self) -> str:
        return self.markdown

    def _repr_html_(self) -> str:
        from markdown_it import MarkdownIt

        # No raw HTML, and no images, which would make the browser call the page's host.
        renderer = (
            MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")
        )
        page = (
            '<div style="max-width:52em;max-height:32em;overflow:auto;padding:0 14px;'
            f'border-left:3px solid {_MUTED}">{renderer.render(self.markdown)}</div>'
        )
        is_repeated = self.markdown.partition("\n")[0] == f"# {self.title}"
        return panel("" if is_repeated else self.title, self.url, [page])


def preview(document: Mapping[str, Any] | str) -> Preview:
    """Show a row of a dataset, or any Markdown, rendered in a notebook. Page text stays text.

    >>> preview("# Title")
    # Title
    """
    if isinstance(document, str):
        return Preview(document)
    title, url = (value if isinstance(value := document.get(name), str) else "" for name in ("title", "url"))
    return Preview(document["markdown"], title, url)
