"""The figures of an export."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from typing import Any

from ccrawl_dask.dataset.manifest import Manifest, PartResult
from ccrawl_dask.errors import CcrawlError, IncompleteError
from ccrawl_dask.reasons import DUPLICATE, FAILURES, REPEATED, UNAVAILABLE, UNFETCHABLE
from ccrawl_dask.spellings import format_size
from ccrawl_dask.views import charts
from ccrawl_dask.warc.price import Price, format_duration

# Of `report.json`, and of the dataset's layout and columns.
DATASET_FORMAT = 1
_LANGUAGES_SHOWN = 8


@dataclass(frozen=True)
class Report:
    """What an export did. `locations == documents + sum(skipped.values())`, always.

    The counts are of the whole dataset; the traffic and the time are of this run alone. In a dry run the
    traffic and the time are forecasts, and every location is skipped as `dry_run`.
    """

    out: str
    complete: bool
    locations: int
    documents: int
    skipped: dict[str, int]
    languages: dict[str, int] = field(default_factory=dict)
    crawls: list[str] = field(default_factory=list)
    parts: int = 0
    final_parts: int = 0
    requests: int = 0
    # Read off the wire, holes and retries included.
    warc_bytes: int = 0
    record_bytes: int = 0
    seconds: float = 0.0
    dry_run: bool = False
    # One detail for each reason.
    examples: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, out: str, manifest: Manifest, results: Collection[PartResult]) -> Report:
        """Add up the parts. What no part holds yet is `unavailable`."""
        skipped: Counter[str] = Counter()
        languages: Counter[str] = Counter()
        examples: dict[str, str] = {}
        for result in sorted(results, key=lambda result: result.number):
            skipped.update(result.skipped)
            languages.update(result.languages)
            examples = {**result.examples, **examples}
        documents = sum(result.documents for result in results)
        held = len(results) if manifest.whole_files else documents + skipped.total()
        skipped += Counter({UNAVAILABLE: manifest.locations - held})
        final_parts = sum(result.final for result in results)
        return cls(
            out,
            complete=final_parts == manifest.parts and not manifest.void,
            locations=documents + skipped.total(),
            documents=documents,
            skipped=_most_first(skipped),
            languages=_most_first(languages),
            crawls=sorted({crawl for result in results for crawl in result.crawls}),
            parts=manifest.parts,
            final_parts=final_parts,
            examples=examples,
        )

    @classmethod
    def forecast(cls, out: str, locations: int, parts: int, price: Price) -> Report:
        return cls(
            out,
            complete=False,
            locations=locations,
            documents=0,
            skipped={"dry_run": locations} if locations else {},
            parts=parts,
            requests=price.requests,
            warc_bytes=price.warc_bytes,
            record_bytes=price.record_bytes,
            seconds=price.seconds,
            dry_run=True,
        )

    @property
    def all_failed(self) -> bool:
        tried = self.skipped.keys() - {REPEATED, DUPLICATE}
        return not self.documents and bool(tried) and tried <= FAILURES

    def figures(self) -> dict[str, Any]:
        """As `report.json` and `--report` hold them."""
        figures = asdict(self)
        del figures["out"], figures["examples"]
        return {"format": DATASET_FORMAT, **figures}

    def raise_if_failed(self, strict: bool) -> None:
        """Raise what the exit code stands for. The error has this report as its `report`."""
        error: CcrawlError
        lost = [reason for reason in self.skipped if reason in FAILURES]
        if self.dry_run:
            return
        if self.all_failed:
            error = CcrawlError(f"every location failed, for one: {self.examples[lost[0]]}")
        elif not self.complete:
            error = IncompleteError(
                f"{self.out} is incomplete: {self.skipped.get(UNAVAILABLE, 0):,} locations could not be had "
                f"({self.examples.get(UNAVAILABLE, 'not tried')}). Run the same again to fetch only those"
            )
        elif strict and (count := sum(self.skipped[reason] for reason in UNFETCHABLE.intersection(lost))):
            error = CcrawlError(f"strict: {count:,} locations can never be fetched; see {self.out}/skipped")
        else:
            return
        error.report = self  # type: ignore[attr-defined]
        raise error

    def counts(self) -> str:
        """The lines of the summary that are about the dataset rather than the run."""
        lines = [f"{self.documents:,} documents from {self.locations:,} locations in {self.out}"]
        if self.skipped:
            lines.append("skipped: " + ", ".join(f"{name} {count:,}" for name, count in self.skipped.items()))
        if self.languages:
            mix = [
                f"{name or 'unknown'} {count / self.documents:.0%}" for name, count in self.languages.items()
            ]
            more = len(mix) - _LANGUAGES_SHOWN
            lines.append("languages: " + ", ".join(mix[:_LANGUAGES_SHOWN]) + f" and {more} more" * (more > 0))
        return "\n".join(lines)

    def traffic(self) -> str:
        return (
            f"{self.requests:,} requests, {format_size(self.warc_bytes)} off the wire for "
            f"{format_size(self.record_bytes)} of records, {'about ' * self.dry_run}{format_duration(self.seconds)}"
        )

    def __str__(self) -> str:
        if self.dry_run:
            locations = f"{self.locations:,} locations in " if self.locations else ""
            return f"dry run: {locations}{self.parts:,} parts\n{self.traffic()}"
        return f"{self.counts()}\n{self.traffic()}"

    def _repr_html_(self) -> str:
        if self.dry_run:
            return charts.panel("Dry run", f"{self.locations:,} locations, {self.traffic()}", [])
        title = f"{self.documents:,} documents from {self.locations:,} locations"
        languages = {name or "unknown": count for name, count in self.languages.items()}
        figures = [
            charts.bars(
                "Where the locations went", {"documents": self.documents, **self.skipped}, "documents"
            ),
            charts.bars("Languages", languages),
        ]
        return charts.panel(
            title + " (incomplete)" * (not self.complete), f"{self.out}: {self.traffic()}", figures
        )


def _most_first(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
