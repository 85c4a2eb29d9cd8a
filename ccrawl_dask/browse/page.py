"""An inspection as HTML, with no script, link or image. Styles are inline, since notebooks drop the others."""

from __future__ import annotations

import difflib
import html
import re
from collections.abc import Iterator

from ccrawl_dask.browse.inspection import PARAGRAPHS_TITLE, Findings
from ccrawl_dask.browse.survey import Sample
from ccrawl_dask.reasons import WITHHELD
from ccrawl_dask.views import charts

# The first line of every page, by which an earlier one is known.
START = (
    '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><meta name="generator" content="ccrawl_dask">'
)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_LINE, _FAINT = "1px solid rgba(128,128,128,.35)", "opacity:.75;overflow-wrap:anywhere"
_GRID = "display:grid;grid-template-columns:repeat(auto-fill,minmax(min(100%,max(300px,45%)),1fr));gap:10px"
# Control characters, and those that turn the direction of the text around them.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WORD = re.compile(r"\s+|[\u3000-\u9fff]|[^\s\u3000-\u9fff]+")
_LONGEST_LINE, _HEIGHT = 200, "15em"
# More rules than this are easier to read as a list, from which one is opened.
_MOST_UNFOLDED = 6


class Inspection(Findings):
    """The figures of a dataset, and samples to read. A notebook shows them as charts."""

    def _repr_html_(self) -> str:
        return view(self)


def page(found: Findings) -> str:
    return (
        f'{START}\n<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f'<meta name="color-scheme" content="light dark"><title>{_line(found.dataset)}</title></head>\n'
        f'<body style="max-width:1180px;margin:24px auto;padding:0 20px">\n'
        f"{view(found, unfolded=True)}\n</body></html>\n"
    )


def view(found: Findings, unfolded: bool = False) -> str:
    """With `unfolded` the samples are open. In a notebook they would take up many screens."""
    figures = "".join(
        f'<div><span style="font-size:22px;font-weight:600">{value}</span> {name}</div>'
        for value, name in found.headline()
    )
    drawn = "".join(
        charts.shares(chart.title, _labels(chart.bars), chart.total, chart.accented)
        for chart in found.charts()
    )
    pieces = [
        _heading(found.dataset, 20),
        f'<div style="display:flex;flex-wrap:wrap;gap:2px 28px">{figures}</div>',
        f'<div style="columns:380px 2;column-gap:40px;margin-top:14px">{drawn}</div>',
        *_scores(found, unfolded),
        *_kept(found, unfolded),
        *_removed(found, unfolded),
    ]
    if paragraphs := found.repeated_paragraphs:
        cards = [_card(Sample("", f"{one['copies']:,} removed", one["text"])) for one in paragraphs]
        pieces.append(_folded(f"<b>{PARAGRAPHS_TITLE}</b>", _cards(cards), unfolded))
    inside = "\n".join(pieces)
    return f'<div class="tex2jax_ignore mathjax_ignore" style="font:14px/1.45 system-ui,sans-serif">{inside}</div>'


def _labels(bars: list[tuple[str, int]]) -> list[tuple[str, int]]:
    return [(_UNSEEN.sub("�", name), count) for name, count in bars]


def _scores(found: Findings, unfolded: bool) -> Iterator[str]:
    for name in found.scores:
        chart = found.score_chart(name)
        yield _heading(f"Documents by their score {name}", 17)
        drawn = charts.shares(_UNSEEN.sub("�", chart.title), chart.bars, chart.total)
        yield f'<div style="max-width:570px">{drawn}</div>'
        for third, about, samples in found.thirds(name):
            cards = _cards([_card(one, f"{one.score:.3g}") for one in samples])
            yield _folded(f"<b>{third}</b>: {about}", cards, unfolded and len(found.scores) == 1)


def _kept(found: Findings, unfolded: bool) -> Iterator[str]:
    if found.kept_samples:
        yield _heading("Documents that were kept", 17)
        summary = (
            f"{len(found.kept_samples)} of {found.documents:,}, chosen at random. Long ones are cut short"
        )
        yield _folded(summary, _cards([_card(one) for one in found.kept_samples]), unfolded)


def _removed(found: Findings, unfolded: bool) -> Iterator[str]:
    if not found.removed_samples:
        return
    yield _heading("What each rule removed" if found.curated else "Locations that gave no document", 17)
    shown = [one for rule, some in found.removed_samples.items() if rule not in WITHHELD for one in some]
    if found.curated and any(one.text is None for one in shown):
        yield f'<div style="{_FAINT}">This folder lacks .state/excerpts, which has their text.</div>'
    for rule, samples in found.removed_samples.items():
        meaning = found.meanings.get(rule) or found.meanings.get(rule.partition(":")[0])
        why = f" {_line(meaning)}." if meaning else ""
        summary = f"<b>{_line(rule)}</b>: {found.rules[rule]:,}.{why}"
        if any(one.duplicate_of for one in samples):
            summary += " Each stands beside its survivor, with differences marked."
            content = "".join(_cards(_pair(one)) for one in samples)
        else:
            content = _cards([_card(one) for one in samples])
        yield _folded(summary, content, unfolded and len(found.rules) <= _MOST_UNFOLDED)


def _pair(removed: Sample) -> list[str]:
    survivor = removed.survivor
    if survivor is None:
        elsewhere = Sample(
            removed.duplicate_of, note="It is in an earlier dataset, which was given as --against"
        )
        return [_card(removed, "Removed"), _card(elsewhere, "Survivor")]
    if removed.text is None or survivor.text is None:
        return [_card(removed, "Removed"), _card(survivor, "Kept")]
    left, right = _marked(removed.text, survivor.text)
    # Marked differences must not be hidden below the edge of a box.
    height = "none" if "<mark>" in left + right else _HEIGHT
    return [_card(removed, "Removed", left, height), _card(survivor, "Kept", right, height)]


def _marked(*texts: str) -> list[str]:
    """Two texts as HTML, with the words marked that the other lacks."""
    words, marked = [_WORD.findall(text) for text in texts], ["", ""]
    matcher = difflib.SequenceMatcher(str.isspace, words[0], words[1], autojunk=False)
    changes = matcher.get_opcodes()
    for number, (kind, *ends) in enumerate(changes, 1):
        # Where both were cut, their ends differ for that reason alone.
        is_cut = number == len(changes) > 1 and all(text.endswith("…") for text in texts)
        for side in (0, 1):
            text = _text("".join(words[side][ends[2 * side] : ends[2 * side + 1]]))
            marked[side] += text if kind == "equal" or is_cut or not text.strip() else f"<mark>{text}</mark>"
    return marked


def _card(sample: Sample, label: str = "", body: str | None = None, height: str = _HEIGHT) -> str:
    title = " ".join(filter(None, [label and f"{label}{':' if sample.title else ''}", _line(sample.title)]))
    lines = [
        (title, "font-weight:600;overflow-wrap:anywhere"),
        (_line(sample.url), _FAINT),
        (_line(sample.note), _FAINT),
    ]
    content = "".join(f'<div style="{style}">{line}</div>' for line, style in lines if line)
    if sample.text is not None:
        content += (
            f'<div dir="auto" style="white-space:pre-wrap;overflow-wrap:anywhere;max-height:{height};overflow:auto;'
            f'margin-top:6px;padding-top:6px;border-top:{_LINE}">{body or _text(sample.text)}</div>'
        )
    return f'<div style="border:{_LINE};border-radius:6px;padding:8px 12px;font-size:13px">{content}</div>'


def _cards(cards: list[str]) -> str:
    return f'<div style="{_GRID};margin:10px 0">{"".join(cards)}</div>'


def _folded(summary: str, content: str, unfolded: bool) -> str:
    opened = " open" if unfolded else ""
    summary = f'<summary style="cursor:pointer">{summary}</summary>'
    return f'<details{opened} style="margin:6px 0">{summary}{content}</details>'


def _heading(text: str, size: int) -> str:
    style = f"font-size:{size}px;font-weight:600;margin:18px 0 4px;overflow-wrap:anywhere"
    return f'<div role="heading" aria-level="2" style="{style}">{_line(text)}</div>'


def _line(text: str) -> str:
    return _text(text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}…")


def _text(text: str) -> str:
    return html.escape(_UNSEEN.sub("�", text.replace("\r\n", "\n")))
