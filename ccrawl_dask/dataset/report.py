"""The figures of a dataset, and of the run that wrote it."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from ccrawl_dask.dataset.folder import REPORT, Folder
from ccrawl_dask.dataset.history import Description
from ccrawl_dask.dataset.manifest import DATASET_FORMAT, Manifest
from ccrawl_dask.dataset.results import WARC_SIZE, PartResult
from ccrawl_dask.dataset.totals import most_first
from ccrawl_dask.errors import CcrawlError, DamagedError, IncompleteError
from ccrawl_dask.reasons import DUPLICATE, FAILURES, REPEATED, UNAVAILABLE, UNFETCHABLE
from ccrawl_dask.spellings import TIME_LEAVES_OUT, counted, format_duration, format_size
from ccrawl_dask.views import charts

_LANGUAGES_SHOWN = 8


@dataclass(frozen=True)
class Report:
    """What a run did. `locations == documents + sum(skipped.values())`, always.

    The counts are of the whole dataset; the traffic and the time are of this run alone. In a dry run the
    traffic and the time are estimates, and every location is skipped as `dry_run`.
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
    # All bytes downloaded, including retries and the bytes between merged records.
    warc_bytes: int = 0
    record_bytes: int = 0
    seconds: float = 0.0
    dry_run: bool = False
    # One detail for each reason.
    examples: dict[str, str] = field(default_factory=dict, repr=False)
    # Lines of the input that were cut off. They name no location, so they are not among `locations`.
    damaged_lines: int = 0
    first_damaged: str = field(default="", repr=False)
    format: int = field(default=DATASET_FORMAT, repr=False)
    # What `locations` counts.
    unit: str = field(default="location", repr=False)
    # What the source and the steps counted, such as `robots_hosts`. Each is also an attribute.
    more: dict[str, Any] = field(default_factory=dict, repr=False)
    # What the dataset says about its own making; see `history.py`.
    description: Description | None = field(default=None, repr=False)
    # The figures in `more`, in words.
    findings: list[str] = field(default_factory=list, repr=False)
    # The size of the WARC files in `records/`. In a dry run, what this run would add to them.
    kept_bytes: int | None = None
    # For each source that was appended: its description, its parts and its counts.
    additions: list[dict[str, Any]] = field(default_factory=list, repr=False)

    @classmethod
    def of(cls, out: str, manifest: Manifest, results: Collection[PartResult]) -> Report:
        """Add up the parts. The locations of parts that are not written yet are `unavailable`."""
        skipped: Counter[str] = Counter()
        languages: Counter[str] = Counter()
        examples: dict[str, str] = {}
        for result in sorted(results, key=lambda result: result.number):
            skipped.update(result.skipped)
            languages.update(result.languages)
            examples = {**result.examples, **examples}
        documents = sum(result.documents for result in results)
        batches = [_counts_of(out, rounds, results) for rounds in manifest.by_source]
        skipped += Counter(
            {UNAVAILABLE: sum(one["locations"] for one in batches) - documents - skipped.total()}
        )
        damaged = [batch for batch in manifest.batches if batch.damaged_lines]
        final_parts = sum(result.final for result in results)
        return cls(
            out,
            complete=final_parts == manifest.all_parts and not manifest.has_failed,
            locations=documents + skipped.total(),
            documents=documents,
            skipped=most_first(skipped),
            languages=most_first(languages),
            crawls=sorted({crawl for result in results for crawl in result.crawls}),
            parts=manifest.all_parts,
            final_parts=final_parts,
            examples=examples,
            damaged_lines=sum(batch.damaged_lines for batch in damaged),
            first_damaged=damaged[0].first_damaged if damaged else "",
            format=manifest.dataset_format,
            unit="location" if manifest.command == "export" else "input document",
            more=manifest.figures,
            kept_bytes=sum(one.sizes.get(WARC_SIZE, 0) for one in results)
            if manifest.keeps_records
            else None,
            additions=batches[1:],
        )

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("more", ()):
            raise AttributeError(f"this report has no figure {name!r}")
        return self.more[name]

    def is_stored_in(self, folder: Folder) -> bool:
        """Whether the folder's `report.json` is there, says that it is complete, and has this report's counts."""
        with contextlib.suppress(FileNotFoundError, DamagedError):
            stored, figures = {"damaged_lines": 0, **folder.read_json(REPORT)}, self.figures()
            names = ("complete", "locations", "documents", "skipped", "languages", "damaged_lines")
            return self.complete and all(stored.get(name) == figures[name] for name in names)
        return False

    @property
    def inputs(self) -> str:
        return counted(self.locations, self.unit)

    @property
    def headline(self) -> str:
        return f"{counted(self.documents, 'document')} from {self.inputs}"

    @property
    def all_failed(self) -> bool:
        tried = self.skipped.keys() - {REPEATED, DUPLICATE}
        return not self.documents and bool(tried) and tried <= FAILURES

    def figures(self) -> dict[str, Any]:
        """As `report.json` and `--report` hold them."""
        figures = asdict(self)
        for name in ("out", "examples", "first_damaged", "unit", "more", "findings"):
            del figures[name]
        if figures["kept_bytes"] is None:
            del figures["kept_bytes"]
        last = {name: value for name in ("additions", "description") if (value := figures.pop(name))}
        return {"format": self.format, **figures, **self.more, **last}

    def raise_if_failed(self, strict: bool) -> None:
        """Raise the error that the exit code stands for. The error has this report as its `report`."""
        unfetchable = sum(self.skipped.get(reason, 0) for reason in UNFETCHABLE)
        if self.dry_run:
            return
        if self.all_failed:
            first = next(reason for reason in self.skipped if reason in FAILURES)
            raise self.attached_to(CcrawlError(f"every location failed. First error: {self.examples[first]}"))
        if not self.complete:
            raise self.attached_to(
                IncompleteError(
                    f"{self.out} is incomplete: {counted(self.skipped.get(UNAVAILABLE, 0), 'location')} could "
                    f"not be fetched ({self.examples.get(UNAVAILABLE, 'not tried')}). Run the same command "
                    "again to fetch only those"
                )
            )
        if strict and unfetchable:
            message = (
                f"strict: {counted(unfetchable, 'location')} can never be fetched; see {self.out}/skipped"
            )
            raise self.attached_to(CcrawlError(message))
        if strict and self.damaged_lines:
            raise self.attached_to(CcrawlError(f"strict: {self.damage()} (first: {self.first_damaged})"))

    def attached_to(self, error: CcrawlError) -> CcrawlError:
        error.report = self  # type: ignore[attr-defined]
        return error

    def damage(self) -> str:
        if self.damaged_lines == 1:
            return "1 line of the input was cut off, so its location is missing"
        return f"{self.damaged_lines:,} lines of the input were cut off, so their locations are missing"

    def counts(self) -> str:
        """The lines of the summary that are about the dataset rather than the run."""
        lines = [f"{self.headline} in {self.out}"]
        if self.skipped:
            lines.append("skipped: " + ", ".join(f"{name} {count:,}" for name, count in self.skipped.items()))
        if self.languages:
            mix = [
                f"{name or 'unknown'} {count / self.documents:.0%}" for name, count in self.languages.items()
            ]
            more = f" and {len(mix) - _LANGUAGES_SHOWN} more" if len(mix) > _LANGUAGES_SHOWN else ""
            lines.append("languages: " + ", ".join(mix[:_LANGUAGES_SHOWN]) + more)
        lines += self.findings
        for number, one in enumerate(self.additions, 1):
            lines.append(f"addition {number}: {added(one)}")
        if self.kept_bytes is not None:
            lines.append(f"kept records: {format_size(self.kept_bytes)}")
        if self.damaged_lines:
            lines.append(self.damage())
        return "\n".join(lines)

    def traffic(self) -> str:
        if self.dry_run and self.unit != "location":
            return "no requests"
        if not (self.requests or self.dry_run):
            return f"no requests, {format_duration(self.seconds)}"
        keeps = self.dry_run and self.kept_bytes
        kept = f"; the kept records would take about {format_size(self.kept_bytes or 0)}" if keeps else ""
        if not self.requests:
            to_read = f", {format_size(self.record_bytes)} of records to convert" if self.record_bytes else ""
            return f"0 requests{to_read}{kept}"
        sent = f"{counted(self.requests, 'request')}, {format_size(self.warc_bytes)}"
        # `curate` reads the index and robots.txt files, and no record of the dataset.
        records = f" for {format_size(self.record_bytes)} of records" if self.record_bytes else ""
        if self.dry_run:
            return f"{sent}{records}{kept}\nabout {format_duration(self.seconds)} {TIME_LEAVES_OUT}"
        return f"{sent} downloaded{records}, {format_duration(self.seconds)}"

    def __str__(self) -> str:
        if self.dry_run:
            locations = f"{self.inputs} in " if self.locations else ""
            first = f"dry run: {locations}{counted(self.parts, 'part')}"
            return "\n".join([first, *self.findings, self.traffic()])
        return f"{self.counts()}\n{self.traffic()}"

    def _repr_html_(self) -> str:
        if self.dry_run:
            return charts.panel("Dry run", f"{self.inputs}, " + self.traffic().replace("\n", "; "), [])
        title = self.headline
        languages = {name or "unknown": count for name, count in self.languages.items()}
        figures = [
            charts.bars(
                f"Where the {self.unit}s went", {"documents": self.documents, **self.skipped}, "documents"
            ),
            charts.bars("Languages", languages),
        ]
        return charts.panel(
            title if self.complete else f"{title} (incomplete)", f"{self.out}: {self.traffic()}", figures
        )


def added(addition: dict[str, Any]) -> str:
    return f"{counted(addition['documents'], 'document')} from {counted(addition['locations'], 'location')}"


def estimated(out: str, locations: int, **figures: Any) -> Report:
    """The report of a dry run, in which every location is skipped."""
    skipped = {"dry_run": locations} if locations else {}
    return Report(out, False, locations, 0, skipped, dry_run=True, **figures)


def _counts_of(out: str, batches: Sequence[Manifest], results: Collection[PartResult]) -> dict[str, Any]:
    """Of one source, which is one batch or the rounds of a budget."""
    locations = documents = 0
    for batch in batches:
        own = [result for result in results if result.number in batch.numbers]
        locations += sum(result.locations for result in own) + _unwritten(out, batch, own)
        documents += sum(result.documents for result in own)
    return {
        "source": batches[0].source,
        "first_part": batches[0].first_part,
        "parts": sum(batch.parts for batch in batches),
        "locations": locations,
        "documents": documents,
        "already_held": batches[0].already_held,
    }


def _unwritten(out: str, manifest: Manifest, results: Collection[PartResult]) -> int:
    """The locations that the plan has in the parts without a result. The rest must be in the results."""
    missing = set(manifest.numbers) - {result.number for result in results}
    if manifest.whole_files:
        return len(missing)
    written = sum(result.locations for result in results)
    if manifest.part_locations:
        unwritten = sum(manifest.planned(number) or 0 for number in missing)
    else:  # state of format 1 has only the total
        unwritten = max(len(missing), manifest.locations - written) if missing else 0
    if written + unwritten != manifest.locations:
        raise DamagedError(
            f"the parts of {out} account for {written + unwritten:,} locations, and its plan has "
            f"{manifest.locations:,}. Delete {out}/.state/done, and run the same export again to count them anew"
        )
    return unwritten
