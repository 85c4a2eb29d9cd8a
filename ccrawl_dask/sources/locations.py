"""The source of an export by location: reading the list once, and cutting it into the parts of one batch."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import redact
from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.dataset.folder import PLAN, part_name
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.errors import DamagedError, NoMatchError, UsageError
from ccrawl_dask.formats.keep_columns import kept_names, marked_as_kept, with_kept
from ccrawl_dask.formats.read import skipped_lines
from ccrawl_dask.formats.rows import Skipped
from ccrawl_dask.index.routes.route import Route
from ccrawl_dask.runner.fragments import Fragments
from ccrawl_dask.runner.resume import clear_for
from ccrawl_dask.runner.source import Part
from ccrawl_dask.sources.append import new_locations, with_held_payloads
from ccrawl_dask.sources.archive import ArchiveSource
from ccrawl_dask.sources.carried import (
    WORKING_NAMES,
    carried_columns,
    carried_fields,
    check_appended,
    for_manifest,
)
from ccrawl_dask.sources.parts import describe_locations, planned_parts
from ccrawl_dask.sources.plan import URL_START, occurrences, to_price, unreadable_plans, write_plan
from ccrawl_dask.spellings import counted
from ccrawl_dask.warc.plan import first_rows, spread, store_locations
from ccrawl_dask.warc.price import price

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

log = logging.getLogger("ccrawl_dask")

# With fewer locations than this below the archive's root, their failure is not blamed on its address.
_LEAST_RELATIVE_SHARE = 0.05


@dataclass(eq=False)
class Locations(ArchiveSource):
    """Single records, which `load` gives as a frame."""

    load: Callable[[], dd.DataFrame | pd.DataFrame] | None = None
    # The search that finds them, if they come from one. Finding none is then an answer, and not a wrong input.
    route: Route | None = None
    # If this describes the search, a resume compares it and does not search again.
    query: dict[str, Any] | None = None
    # The lines that `load` could not read, once it has been called.
    skipped: Skipped | None = None
    # For a dry run: the parts of earlier batches that a real run would write first.
    unwritten: Sequence[int] = ()
    _loaded: StoredTable | None = None
    _new: StoredTable | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.conversion.extractor == "wet":
            raise UsageError(
                "wet reads whole WET files, and locations point into WARC files: give shards or warc"
            )

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "part_size": self.options.part_size}

    def stored(self, limit: int) -> StoredTable:
        """Read the first `limit` locations now, or all of them if `limit` is 0."""
        assert self.load
        # The last task of a search removes its cache, but one that has to run again writes to it once more.
        with self.route.reading() if self.route else contextlib.nullcontext():
            self.skipped = skipped_lines(frame := self.load())
            marked, asked = marked_as_kept(frame), kept_names(self.options.keep_columns)
            if lacking := {name: source for name, source in asked.items() if name not in marked}:
                frame = with_kept(frame, lacking, "the input")[0]
            kept = list(kept_names([*marked, *lacking] or None, WORKING_NAMES))
            return store_locations(first_rows(frame, limit, kept), True, kept or None)

    def locations(self) -> StoredTable:
        if self._loaded is None:
            self._loaded = self.stored(self.options.limit)
        return self._loaded

    @property
    def damage(self) -> dict[str, Any]:
        """The manifest's fields for the lines of the input that were cut off, once it has been read."""
        lines = self.skipped
        return {"damaged_lines": lines.damaged, "first_damaged": lines.first_damaged} if lines else {}

    def described(self) -> dict[str, Any]:
        return self.query or self._fingerprint()

    def has_more(self, manifest: Manifest) -> bool:
        """An append without a budget takes all that the rounds of an earlier budget have left."""
        return self.batch_number is None or manifest.batches[self.batch_number].unchosen > 0

    def resume(self, manifest: Manifest) -> Manifest:
        manifest = super().resume(manifest)
        if self.batch_number is None:
            return manifest
        if (left := manifest.batches[self.batch_number].unchosen) and not (
            self.options.budget or self.appends
        ):
            raise UsageError(
                f"{self.folder.name} was made with a budget, which left {counted(left, 'candidate')}. Give that "
                "budget or a larger one, or append to fetch them all"
            )
        # Of the rounds of a budget, only the first counts the input's damage.
        first = manifest.batch_of(manifest.batches[self.batch_number].numbers_with_rounds.start)
        return manifest.with_batch(manifest.batches.index(first), **self.damage)

    def planned_parts(self, again: bool = False) -> Iterator[pa.Table]:
        """Each part's locations. Unless they are needed `again`, the stored input is freed early."""
        stored = self.locations()
        if self.earlier:
            written = range(self.first_part)
            planned = [*self.unwritten, *(n for batch in self.earlier if batch.reuses for n in batch.numbers)]
            stored = self._new = self._new or new_locations(self.folder, stored, written, planned)
        return self.cut_into_parts(stored, self.first_part, again)

    def cut_into_parts(self, stored: StoredTable, first_part: int, again: bool = False) -> Iterator[pa.Table]:
        if first_part and self.options.dedup_digest:
            stored = with_held_payloads(self.folder, stored, range(first_part))
        return planned_parts(stored, self.options.part_size, self.options.dedup_digest, not again)

    def refuse_if_empty(self) -> None:
        if self.earlier or self.locations().num_rows:
            return
        if self.route:
            raise NoMatchError("the search left no capture to export")
        raise UsageError("the input holds no location, so no dataset was written")

    def carry_from(self, locations: pa.Schema) -> None:
        given = carried_columns(carried_fields(locations))
        if self.earlier:
            check_appended(self.folder.name, self.carried, given)
        else:
            self.carried = given

    def plan(self) -> Manifest:
        self.refuse_if_empty()
        described, first = self.described(), self.first_part
        self.carry_from(self.locations().schema)
        found = {} if "locations_fingerprint" in described else self._fingerprint()
        given = (found or described)["locations"]
        clear_for(self, range(first, first - (-given // self.options.part_size)))
        batch = self.write_plans(self.planned_parts())
        held = given - batch.locations
        if any(one.unchosen and one.source == described for one in self.earlier or ()):
            batch = dataclasses.replace(batch, figures={"budget_lifted": True})
        return self.announce(
            dataclasses.replace(batch, source=described, found=found, already_held=held, **self.damage)
        )

    def write_plans(self, parts: Iterator[pa.Table]) -> Manifest:
        """Save each part's locations, choose the gap, and say what the requests will cost."""
        counts, has_copies, lacks_digests = list[int](), False, False
        # Some files of each part, and the number of locations, by whether they are at an absolute URL.
        names, totals = {False: list[str](), True: list[str]()}, {False: 0, True: 0}

        def written() -> Iterator[pa.Table]:
            nonlocal has_copies, lacks_digests
            for number, part in enumerate(parts, self.first_part):
                write_plan(self.folder, number, part)
                counts.append(int(occurrences(part).sum()))
                has_copies |= pc.any(part["copy"]).as_py()
                lacks_digests |= part["digest"].null_count > pc.sum(part["repeat"]).as_py()
                is_url = pc.match_substring_regex(part["filename"], URL_START)
                for kind in names:
                    files = part["filename"].filter(pc.equal(is_url, kind))
                    distinct = pc.unique(files)
                    names[kind] += distinct.take(
                        pa.array(spread(range(len(distinct))), pa.int64())
                    ).to_pylist()
                    totals[kind] += len(files)
                yield to_price(part)

        self.coalescing = self.choose_coalescing(written())
        if not counts:
            cost = price(written(), self.coalescing, self.archive, self.options.bandwidth)
            if cost.locations and not (self.records_from or self.options.budget or self.options.reuse):
                log.info("to fetch: %s", cost)
        some = names[totals[False] < _LEAST_RELATIVE_SHARE * sum(totals.values())]
        witnesses = [] if self.records_from else list(map(redact, spread(list(dict.fromkeys(some)))))
        return Manifest(
            *({}, {}, len(counts), sum(counts), witnesses, []),
            has_copies=has_copies,
            lacks_digests=lacks_digests,
            part_locations=counts,
            kept_columns=for_manifest(self.carried),
        )

    def parts(self, manifest: Manifest, batch_number: int, numbers: Sequence[int]) -> dict[int, Part]:
        batch = manifest.batches[batch_number]
        if batch_number == self.batch_number and (lost := unreadable_plans(self.folder, batch, numbers)):
            self._restore_plans(batch, set(lost))
        return super().parts(manifest, batch_number, numbers)

    def is_in_last_batch(self, manifest: Manifest) -> bool:
        """That happens when a search with `missing_from` is repeated after a kill, and finds fewer captures."""
        last = manifest.batches[-1]
        if manifest.additions and not last.needs_its_job:
            with contextlib.suppress(DamagedError):
                return not new_locations(
                    self.folder, self.locations(), range(last.first_part), last.numbers
                ).num_rows
        return False

    def _restore_plans(self, batch: Manifest, numbers: Collection[int]) -> None:
        """Write the plans of these parts again, from the job's input."""
        name = f"{self.folder.name}/{part_name(PLAN, min(numbers))}"
        log.warning("%s is missing or damaged, so the plan is made again from the input", name)
        if self.query and self._fingerprint() != batch.found:
            raise DamagedError(
                f"{name} is missing or damaged, and the search may no longer find the same captures. "
                "Restore the file from a copy, or export to another folder"
            )
        self.write_again(self.planned_parts(), batch, numbers)

    def write_again(self, parts: Iterator[pa.Table], batch: Manifest, numbers: Collection[int]) -> None:
        for number, part in enumerate(parts, batch.first_part):
            if number in numbers:
                # With repeats, ranks depend on how the input was partitioned, and fragments go by rank.
                if pc.any(part["repeat"]).as_py() or occurrences(part).max() > 1:
                    self.folder.remove(Fragments(self.folder, number).path)
                write_plan(self.folder, number, part)

    def _fingerprint(self) -> dict[str, Any]:
        return describe_locations(self.locations(), self.options.dedup_digest)
