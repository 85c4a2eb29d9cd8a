"""What the sources of an export have in common. Each can also finish or repair the batches of earlier ones."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import is_url, redact
from ccrawl_dask.archive.reads import is_served
from ccrawl_dask.dataset.folder import DATA, RECORDS, REPORT, Folder, part_name
from ccrawl_dask.dataset.history import History, description_of
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.open import Dataset
from ccrawl_dask.dataset.results import PartResult
from ccrawl_dask.errors import CcrawlError, DamagedError, UsageError
from ccrawl_dask.extract.convert import Conversion
from ccrawl_dask.reasons import NOT_READ, UNFETCHABLE
from ccrawl_dask.records.iterator import Chunk, as_record, read_records
from ccrawl_dask.runner.evidence import READING, Check
from ccrawl_dask.runner.fragments import without_reasons
from ccrawl_dask.runner.resume import parts_that_passed
from ccrawl_dask.runner.source import Part, Source
from ccrawl_dask.runner.steps import Column, Step
from ccrawl_dask.sources.append import DropHeld
from ccrawl_dask.sources.carried import carried_columns, carried_in
from ccrawl_dask.sources.changes import CHANGE_KINDS
from ccrawl_dask.sources.location_part import LocationPart, saved_rows
from ccrawl_dask.sources.options import FetchOptions
from ccrawl_dask.sources.pages import COLUMNS, REASONS, Pages
from ccrawl_dask.sources.plan import LOCATION_COLUMNS, URL_START, read_plan, to_price, unreadable_plans
from ccrawl_dask.spellings import counted
from ccrawl_dask.warc.plan import KEY, Coalescing, equals_previous, spread
from ccrawl_dask.warc.price import fastest_gap
from ccrawl_dask.warc.record import Record

log = logging.getLogger("ccrawl_dask")

# What `retry_failed` fetches again. Another mirror, or a later day, may well give these records.
_RETRIED = UNFETCHABLE - {"bad_location"}


@dataclass(eq=False)
class ArchiveSource(Source):
    options: FetchOptions
    conversion: Conversion
    _: dataclasses.KW_ONLY
    # The dataset whose kept records are read in place of the archive.
    records_from: Dataset | None = None
    # The input's own columns, which the dataset has too.
    carried: Sequence[Column] = ()
    # The coalescing that was chosen while planning.
    coalescing: Coalescing | None = None

    reasons = REASONS

    def __post_init__(self) -> None:
        self.appends = self.options.append

    @property
    def columns(self) -> list[Column]:
        return [*COLUMNS, *self.carried]

    @property
    def skipped_columns(self) -> Sequence[Column]:
        return self.carried

    def settings(self) -> dict[str, Any]:
        return {
            "limit": self.options.limit or None,
            "dedup_digest": self.options.dedup_digest,
            "part_size": None,
        }

    def findings(self, figures: Mapping[str, Any]) -> list[str]:
        """Those of a budget and of a reuse. They stay on the card when another source is appended."""
        found = []
        if rounds := figures.get("rounds"):
            chosen = f"{sum(one['locations'] for one in rounds):,} of {counted(figures['candidates'], 'candidate')}"
            shares = " ".join(f"{one['documents'] / one['locations']:.0%}" for one in rounds)
            if (left := figures["wanted_left"]) is None:
                found.append(f"budget: an even sample of {chosen}")
            else:
                found.append(
                    f"budget: {chosen}, chosen by URL in {counted(len(rounds), 'round')} that kept {shares}"
                )
            if figures.get("budget_lifted"):
                found.append("the other candidates were appended later")
            elif left is not None:
                found.append(f"wanted pages left among the candidates: roughly {left:,}, and often fewer")
        if "unchanged" in figures:
            counts = ", ".join(f"{figures[kind]:,} {kind}" for kind in CHANGE_KINDS)
            found.append(f"pages since the reused dataset: {counts}")
            found.append(
                "a reused page has the opt-outs of the capture that it cites, and not of later headers"
            )
        return found

    def histories(self) -> list[History]:
        return [description_of(self.records_from).history] if self.records_from else []

    def files_for_workers(self) -> list[tuple[Folder, str]]:
        return [(self.records_from.folder, REPORT)] if self.records_from else []

    def resume(self, manifest: Manifest) -> Manifest:
        """A dataset keeps all of its records or none, whether or not a later job repeats the option."""
        self.carried = carried_columns(carried_in(manifest))
        if self.options.keep_records and not manifest.keeps_records:
            raise UsageError(
                f"{self.folder.name} was begun without keep_records, so it cannot hold all of its records. "
                "Run it as it was, or choose another folder"
            )
        is_wanted = self.options.keep_records or not manifest.was_complete
        if manifest.keeps_records and not (is_wanted or self.folder.sizes(RECORDS)):
            log.warning("%s/%s was deleted, so no records are kept any more", self.folder.name, RECORDS)
            return dataclasses.replace(manifest, keeps_records=False)
        return manifest

    @property
    def first_part(self) -> int:
        return self.earlier[-1].numbers.stop if self.earlier else 0

    def announce(self, batch: Manifest) -> Manifest:
        """Say what an append adds."""
        unit = "file" if batch.whole_files else "location"
        held = f"{self.folder.name} already has {counted(batch.already_held, unit)} of this source"
        if self.earlier and batch.parts:
            log.info(
                "appending %s%s", counted(batch.locations, unit), f"; {held}" if batch.already_held else ""
            )
        elif self.earlier:
            log.info("nothing to append: %s", held if batch.already_held else "the source gave no location")
        return dataclasses.replace(batch, keeps_records=self.options.keep_records, first_part=self.first_part)

    def pages(self, manifest: Manifest, *private_paths: str) -> Pages:
        if self.archive.data_url.startswith("file://"):
            private_paths += (self.archive.data_url.removeprefix("file://").rstrip("/"),)
        carried = [pa.field(column.name, column.type) for column in self.carried]
        wet, pdf = self.conversion.extractor == "wet", self.conversion.pdf
        return Pages(wet, pdf, manifest.keeps_records, carried, list(filter(None, private_paths)))

    def parts(self, manifest: Manifest, batch_number: int, numbers: Sequence[int]) -> dict[int, Part]:
        """The parts of a batch of locations, which any job can do from their plans."""
        batch = manifest.batches[batch_number]
        lost = unreadable_plans(self.folder, batch, numbers)
        if lost or (batch.needs_its_job and batch_number != self.batch_number):
            raise DamagedError(
                f"part {(lost or numbers)[0]} of {self.folder.name} has to be made from {json.dumps(batch.source)}. "
                "Run the command that exported that source again, and then this one"
            )
        plans = (to_price(rows) for number in numbers for rows in read_plan(self.folder, number))
        settings = (
            self.folder,
            self.pages(manifest),
            self.coalescing or self.choose_coalescing(plans),
            self.options.dedup_digest,
            _RETRIED if self.options.retry_failed else frozenset(),
            self.records_from.folder if self.records_from and batch_number == self.batch_number else None,
        )
        return {number: LocationPart(number, *settings) for number in numbers}

    def choose_coalescing(self, to_fetch: Iterable[pa.Table]) -> Coalescing:
        """The job's gap. `to_fetch` is read only for gap auto."""
        gap, max_span = self.options.gap, self.options.max_span
        if isinstance(gap, int):
            return Coalescing(gap, max_span)
        if self.records_from:
            return Coalescing()
        return fastest_gap(to_fetch, max_span, self.archive, self.options.bandwidth)

    def first_steps(self, manifest: Manifest, batch_number: int) -> list[Step]:
        """Planning an append leaves out only what it can tell from the input. The records show the rest."""
        batches = manifest.batches[: batch_number + 1]
        by_digest = self.options.dedup_digest
        if batch_number and (
            any(one.whole_files for one in batches) or (by_digest and batches[-1].lacks_digests)
        ):
            return [DropHeld.of(self.folder, range(batches[-1].first_part), by_digest)]
        return []

    def checks(self, batch: Manifest) -> list[Check]:
        """A record at an absolute URL does not show that the archive's address is right."""
        if not batch.witnesses:
            return []
        return [Check(READING, UNFETCHABLE, _any_row if is_url(batch.witnesses[0]) else _is_relative)]

    def to_retry(self, manifest: Manifest, results: Mapping[int, PartResult]) -> set[int]:
        found: set[int] = set()
        for number, batch in enumerate(manifest.batches if self.options.retry_failed else ()):
            if batch.needs_its_job and number != self.batch_number:
                continue
            # A damaged record inside a whole file stays damaged, and is not worth downloading the file again.
            reasons = {"not_found", "refused"} if batch.whole_files else _RETRIED
            # A copy that replaced a failed survivor becomes a duplicate again if the survivor is fetched now.
            own = (results[part] for part in batch.numbers if part in results)
            found |= {result.number for result in own if result.skipped.keys() & reasons or result.closed}
        return found

    def check_retry(self, manifest: Manifest, results: Mapping[int, PartResult], numbers: set[int]) -> None:
        """A retry makes finished parts unfinished, which it should not do if the archive's address is wrong."""
        for batch in manifest.batches:
            if numbers.isdisjoint(batch.numbers) or self.is_any_file_served(batch):
                continue
            for check in self.checks(batch):
                if not self.can_read_again(
                    batch, parts_that_passed(self.folder, check, results, batch.numbers)
                ):
                    raise CcrawlError(
                        f"none of the job's files can be read from {redact(self.archive.data_url)}, so nothing "
                        "was retried: check the archive's address"
                    )

    def is_any_file_served(self, batch: Manifest) -> bool:
        return any(is_served(self.archive, name) for name in batch.witnesses)

    def can_read_again(self, batch: Manifest, numbers: Sequence[int]) -> bool:
        # A whole record, because another archive may have other bytes under the same name.
        before = [one for number in spread(list(numbers)) for one in self._read_before(batch, number)]
        return any(
            isinstance(record, Record)
            for location in spread(before)
            for _, record in read_records(self.archive, Chunk(location, None), as_record)
        )

    def _read_before(self, batch: Manifest, number: int) -> list[pa.Table]:
        """A few locations of a part that were read, each from another file."""
        # Nothing rebuilds the plan of a finished part. Its documents name their locations too, but less any password.
        for tables in (_read_in_plan(self.folder, number), _documents(self.folder, number)):
            with contextlib.suppress(DamagedError):
                found = []
                for rows in tables:
                    if not is_url(batch.witnesses[0]):
                        rows = rows.filter(_is_relative(rows, "filename"))
                    firsts = rows.filter(~equals_previous(rows, ["filename"]))
                    found += [firsts.take([place]) for place in spread(list(range(len(firsts))))]
                return found
        return []


def _read_in_plan(folder: Folder, number: int) -> Iterator[pa.Table]:
    ranks = without_reasons(saved_rows(folder, number), NOT_READ)["rank"].combine_chunks()
    for rows in read_plan(folder, number):
        yield rows.filter(pc.is_in(rows["rank"], ranks))


def _documents(folder: Folder, number: int) -> Iterator[pa.Table]:
    for rows in folder.read_batches(part_name(DATA, number), [*LOCATION_COLUMNS, "url"]):
        yield rows.rename_columns(dict(zip(LOCATION_COLUMNS, KEY, strict=True)))


def _any_row(rows: pa.Table) -> None:
    return None


def _is_relative(rows: pa.Table, column: str = "warc_filename") -> pa.ChunkedArray:
    return pc.invert(pc.match_substring_regex(rows[column], URL_START))
