"""What `inspect` found, as figures and as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from ccrawl_dask.browse.distribution import THIRDS, Distribution
from ccrawl_dask.browse.survey import Sample
from ccrawl_dask.dataset.excerpts import CommonParagraph
from ccrawl_dask.spellings import counted, format_size

PARAGRAPHS_TITLE = "The commonest repeated paragraphs, with the copies removed"
_MOST_ROWS, _MOST_PERIODS, _BAR = 10, 14, 24
_LENGTHS = (0, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000)


@dataclass(frozen=True)
class Chart:
    title: str
    # The bars in order, each with its count, and the number of which they are shares.
    bars: list[tuple[str, int]]
    total: int
    # The bar that is set apart from the others, if any.
    accented: str | None = None

    @property
    def rest(self) -> int:
        """What the bars leave out. It gets no bar, which would dwarf the others."""
        return self.total - sum(count for _, count in self.bars)


@dataclass(frozen=True, repr=False)
class Findings:
    """The figures of a dataset, and samples to read."""

    dataset: str
    curated: bool
    documents: int
    # The inputs that gave no document, by reason. None for another tool's dataset.
    skipped: dict[str, int] | None
    # As `skipped`, with `quality` divided by rule.
    rules: dict[str, int]
    meanings: dict[str, str]
    repeated_paragraphs: list[CommonParagraph]
    words: int
    markdown_bytes: int
    languages: dict[str, int]
    top_hosts: dict[str, int]
    # None if there were too many to count. The counts of `top_hosts` may then be a little low.
    hosts: int | None
    median_words: int
    lengths: dict[str, int]
    # Documents by day.
    crawled: dict[str, int]
    published: dict[str, int]
    scores: dict[str, Distribution]
    # By the score's name and the third of its range: low, middle or high.
    score_samples: dict[tuple[str, str], list[Sample]]
    kept_samples: list[Sample]
    removed_samples: dict[str, list[Sample]]

    @property
    def inputs(self) -> int:
        return self.documents + sum((self.skipped or {}).values())

    def figures(self) -> dict[str, Any]:
        """Everything but the texts of the samples, with the dates by month."""
        figures = {one.name: getattr(self, one.name) for one in fields(self) if "samples" not in one.name}
        del figures["meanings"]
        months = {name: _by_period(figures[name], len("YYYY-MM")) for name in ("crawled", "published")}
        scores = {name: self._score_figures(name) for name in self.scores}
        return {**figures, **months, "scores": scores, "locations": self.inputs}

    def _score_figures(self, name: str) -> dict[str, Any]:
        one = self.scores[name]
        figures = {"documents": one.count, "min": one.minimum, "mean": one.mean, "max": one.maximum}
        samples = {
            third: [{"url": sample.url, "title": sample.title, "score": sample.score} for sample in some]
            for third, _, some in self.thirds(name)
        }
        return {**figures, "bands": one.bands, "samples": samples}

    def thirds(self, name: str) -> Iterable[tuple[str, str, list[Sample]]]:
        """Each third of a score's range, with a line about it, and its samples from the lowest score up."""
        edges, counts = self.scores[name].third_edges, self.scores[name].in_thirds
        for number, third in enumerate(THIRDS):
            about = f"{edges[number]:.3g} to {edges[number + 1]:.3g}, {counted(counts[number], 'document')}"
            yield third, about, sorted(self.score_samples[name, third], key=lambda one: one.score or 0)

    def score_chart(self, name: str) -> Chart:
        one = self.scores[name]
        known = f", known for {counted(one.count, 'document')}" if one.count < self.documents else ""
        return Chart(f"Score {name} (mean {one.mean:.3g}{known})", list(one.bands.items()), one.count)

    def headline(self) -> list[tuple[str, str]]:
        """The main figures, each with what it counts."""
        hosts = [] if self.hosts is None else [(f"{self.hosts:,}", "host" if self.hosts == 1 else "hosts")]
        return [
            (f"{self.documents:,}", "document" if self.documents == 1 else "documents"),
            (f"{self.words:,}", "word" if self.words == 1 else "words"),
            (format_size(self.markdown_bytes), "of Markdown"),
            *hosts,
        ]

    def charts(self) -> list[Chart]:
        total, unit = self.documents, "input document" if self.curated else "location"
        outcomes = [("kept", total), *(self.skipped or {}).items()]
        hosts = "Top hosts" if self.hosts is not None else "Top hosts (at least)"
        days = " to ".join(dict.fromkeys([*self.crawled][:1] + [*self.crawled][-1:]))
        dated = sum(self.published.values())
        quality = [
            (rule.partition(":")[2], n) for rule, n in self.rules.items() if rule.startswith("quality:")
        ]
        charts = [
            Chart("Removed for quality, by rule", quality, sum(count for _, count in quality)),
            Chart("Languages", _first(self.languages, "unknown"), total),
            Chart(hosts, _first(self.top_hosts, "no host"), total),
            Chart(f"Length in words (median {self.median_words:,})", list(self.lengths.items()), total),
            Chart(f"Dates crawled ({days})", _periods(self.crawled), total),
            Chart(
                f"Dates published (known for {counted(dated, 'document')})", _periods(self.published), dated
            ),
        ]
        if self.skipped is not None:
            charts.insert(
                0, Chart(f"Where the {counted(self.inputs, unit)} went", outcomes, self.inputs, "kept")
            )
        return [chart for chart in charts if chart.bars and chart.total]

    def __repr__(self) -> str:
        lines = [f"{self.dataset}: {', '.join(map(' '.join, self.headline()))}"]
        for chart in self.charts():
            lines += ["", chart.title, *_text_bars(chart)]
        for name in self.scores:
            lines += ["", (chart := self.score_chart(name)).title, *_text_bars(chart)]
            for third, about, samples in self.thirds(name):
                lines.append(f"  {third}: {about}")
                lines += [
                    f"    {one.score:>9.3g}  {one.url[:100]}  {one.title[:50]}".rstrip() for one in samples
                ]
        if paragraphs := self.repeated_paragraphs[:_MOST_ROWS]:
            digits = len(f"{paragraphs[0]['copies']:,}")
            lines += ["", PARAGRAPHS_TITLE]
            lines += [f"  {one['copies']:>{digits},} {one['text'][:100]}…" for one in paragraphs]
        # A host or a reason must not be able to drive the terminal.
        return "\n".join("".join(sign if sign.isprintable() else "?" for sign in line) for line in lines)


def _text_bars(chart: Chart) -> Iterable[str]:
    most = max(count for _, count in chart.bars) or 1
    rows = [(name, count, "#" * -(-_BAR * count // most)) for name, count in chart.bars]
    if chart.rest:
        rows.append(("all others", chart.rest, ""))
    width, digits = min(45, max(len(name) for name, *_ in rows)), len(f"{chart.total:,}")
    for name, count, bar in rows:
        yield f"  {name:<{width}} {count:>{digits},} {count / chart.total:>6.1%} {bar}".rstrip()


def _first(counts: Mapping[str, int], nameless: str) -> list[tuple[str, int]]:
    return [(name or nameless, count) for name, count in counts.items()][:_MOST_ROWS]


def _by_period(days: Mapping[str, int], characters: int) -> dict[str, int]:
    sums: Counter[str] = Counter()
    for day, count in days.items():
        sums[day[:characters]] += count
    return dict(sums)


def _periods(days: Mapping[str, int]) -> list[tuple[str, int]]:
    """By day within one month, and otherwise by month or by year, whichever fits."""
    months = list(_by_period(days, len("YYYY-MM")).items())
    if len(months) == 1 and len(days) <= _MOST_PERIODS:
        return list(days.items())
    if len(months) <= _MOST_PERIODS:
        return months
    years = list(_by_period(days, len("YYYY")).items())
    if len(years) <= _MOST_PERIODS:
        return years
    early, late = years[: 1 - _MOST_PERIODS], years[1 - _MOST_PERIODS :]
    return [(f"before {late[0][0]}", sum(count for _, count in early)), *late]


def length_bands(lengths: Mapping[int, int]) -> dict[str, int]:
    """The documents in each band of lengths, from the shortest that has any to the longest."""
    bands = {}
    for low, high in zip(_LENGTHS, [*_LENGTHS[1:], None], strict=True):
        count = sum(n for words, n in lengths.items() if low <= words and (high is None or words < high))
        if count or (lengths and min(lengths) < low <= max(lengths)):
            bands[f"{low:,} or more" if high is None else f"{low:,} to {high - 1:,}"] = count
    return bands


def median(lengths: Mapping[int, int]) -> int:
    below, total = 0, sum(lengths.values())
    for words, count in sorted(lengths.items()):
        if 2 * (below := below + count) >= total:
            return words
    return 0
