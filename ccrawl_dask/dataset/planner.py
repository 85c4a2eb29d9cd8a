"""Planning a job: reading its source once, and cutting it into the parts of one batch."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import Archive, redact
from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.dataset.append import new_files, new_locations, with_held_payloads
from ccrawl_dask.dataset.folder import DATA, PLAN, RECORDS, SKIPPED, Folder, part_name
from ccrawl_dask.dataset.fragments import fragment_folder
from ccrawl_dask.dataset.identity import describe_locations
from ccrawl_dask.dataset.kept import index_name, warc_name
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.options import ExportOptions
from ccrawl_dask.dataset.parts import planned_parts
from ccrawl_dask.dataset.plan import occurrences, to_price, write_plan
from ccrawl_dask.dataset.results import files_without_documents, read_results, state_from
from ccrawl_dask.dataset.sources import Locations, Source, WholeFiles
from ccrawl_dask.errors import DamagedError, NoMatchError, UsageError
from ccrawl_dask.records.iterator import StreamedFile
from ccrawl_dask.schema import INPUT_URL, METADATA
from ccrawl_dask.spellings import counted
from ccrawl_dask.stages.pipeline import Pipeline
from ccrawl_dask.warc.plan import Coalescing, spread, witnesses
from ccrawl_dask.warc.price import fastest_gap, price

log = logging.getLogger("ccrawl_dask")

# Each batch has its own value of these options. All batches share the others.
_OF_A_BATCH = ("limit", "part_size")


def pipeline_of(options: ExportOptions, input_columns: Collection[str] = ()) -> Pipeline:
    return Pipeline.for_export(
        options.conversion, input_columns, options.lang, options.min_lang_confidence, options.filter
    )


def resumed_pipeline(options: ExportOptions, manifest: Manifest) -> Pipeline:
    left_out = frozenset(METADATA.names if manifest.dataset_format == 1 else ())
    return dataclasses.replace(pipeline_of(options, manifest.columns), left_out=left_out)


def of_a_batch(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options.get(name) for name in _OF_A_BATCH}


@dataclass
class Planner:
    """One job and its folder. It reads the job's locations at most once."""

    folder: Folder
    source: Source
    options: ExportOptions
    # As `Pipeline.versions` gives them on the workers.
    versions: dict[str, str]
    # The manifest's fields for the lines of the input that were cut off, once it has been read.
    damage: dict[str, Any] = dataclasses.field(default_factory=dict)
    # The coalescing that was chosen while planning.
    chosen: Coalescing | None = None
    upgraded: dict[str, str] = dataclasses.field(default_factory=dict)
    # Which of the folder's batches is this job's. None until a source that is to be appended is planned.
    batch_number: int | None = 0
    # The batches before this job's. It leaves out what they have dealt with.
    earlier: Sequence[Manifest] = ()
    # For a dry run: the parts of those batches that a real run would write first.
    unwritten: Sequence[int] = ()
    may_be_empty: bool = False
    _loaded: StoredTable | None = None
    _new: StoredTable | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """The options that decide the rows. The gap, the rate, the mirror and the cluster do not."""
        return {
            **self.versions,
            **pipeline_of(self.options).settings(),
            "limit": self.options.limit or None,
            "dedup_digest": self.options.dedup_digest,
            "part_size": self.options.part_size if isinstance(self.source, Locations) else None,
        }

    def coalescing(self, archive: Archive, to_fetch: Iterable[pa.Table]) -> Coalescing:
        """The job's gap. `to_fetch` is read only for gap auto."""
        gap, max_span = self.options.gap, self.options.max_span
        if isinstance(gap, int):
            return Coalescing(gap, max_span)
        if self.source.records_from:
            return Coalescing()
        return fastest_gap(to_fetch, max_span, archive, self.options.bandwidth)

    def locations(self) -> StoredTable:
        if self._loaded is None:
            assert isinstance(self.source, Locations)
            self._loaded = self.source.stored(self.options.limit)
            skipped = self.source.skipped
            self.damage = {"damaged_lines": skipped["damaged"], "first_damaged": skipped["first_damaged"]}
            if not (self._loaded.num_rows or self.may_be_empty):
                if self.source.searched:
                    raise NoMatchError("the search left no capture to export")
                raise UsageError("the input holds no location, so no dataset was written")
        return self._loaded

    def parts(self, again: bool = False) -> Iterator[pa.Table]:
        """The planned parts. Unless they are needed `again`, the stored input is freed early."""
        stored, options = self.locations(), self.options
        if self.earlier:
            written = range(self.earlier[-1].numbers.stop)
            stored = self._new = self._new or new_locations(self.folder, stored, written, self.unwritten)
            if options.dedup_digest:
                stored = with_held_payloads(self.folder, stored, written)
        return planned_parts(stored, options.part_size, options.dedup_digest, not again)

    def files(self) -> dict[int, StreamedFile]:
        """For whole files, the file of each part of this job's batch."""
        if not isinstance(source := self.source, WholeFiles):
            return {}
        if not self.earlier:
            return dict(enumerate(source.files))
        return dict(
            enumerate(new_files(self.folder, source, self.earlier).files, self.earlier[-1].numbers.stop)
        )

    def planned(self, archive: Archive) -> Manifest:
        """Plan from the start. Writing the manifest, last, makes the plan the folder's."""
        batch = self._planned_batch(archive)
        given = self.locations().schema.names if isinstance(self.source, Locations) else ()
        manifest = dataclasses.replace(
            batch,
            options=self.settings,
            columns=pipeline_of(self.options, given).documents.names,
            keeps_records=self.options.keep_records,
        )
        manifest.write(self.folder)
        return manifest

    def appended(self, manifest: Manifest, archive: Archive) -> Manifest | None:
        """Plan this job's source as one more batch of a complete dataset. None if it has nothing new."""
        batch = self._planned_batch(archive)
        unit = "file" if batch.whole_files else "location"
        held = f"{self.folder.name} already has {counted(batch.already_held, unit)} of this source"
        if not batch.parts:
            log.info("nothing to append: %s", held if batch.already_held else "the source gave no location")
            return None
        log.info("appending %s%s", counted(batch.locations, unit), f"; {held}" if batch.already_held else "")
        if self._loaded and INPUT_URL.name in set(self._loaded.schema.names) - set(manifest.columns):
            log.warning("%s has no column input_url, so the new rows do not get one", self.folder.name)
        self.batch_number = len(manifest.batches)
        manifest = dataclasses.replace(manifest, additions=[*manifest.additions, batch], was_complete=False)
        manifest.write(self.folder)
        return manifest

    def restore_plans(self, batch: Manifest, numbers: Collection[int]) -> None:
        """Write the plans of these parts again, from the job's input."""
        assert isinstance(self.source, Locations)
        name = f"{self.folder.name}/{part_name(PLAN, min(numbers))}"
        log.warning("%s is missing or damaged, so the plan is made again from the input", name)
        if self.source.query and self._fingerprint() != batch.found:
            raise DamagedError(
                f"{name} is missing or damaged, and the search may no longer find the same captures. "
                "Restore the file from a copy, or export to another folder"
            )
        for number, part in enumerate(self.parts(), batch.first_part):
            if number in numbers:
                # With repeats, ranks depend on how the input was partitioned, and fragments go by rank.
                if pc.any(part["repeat"]).as_py() or occurrences(part).max() > 1:
                    self.folder.remove(fragment_folder(number))
                write_plan(self.folder, number, part)

    def described(self) -> dict[str, Any]:
        if isinstance(self.source, WholeFiles):
            return self.source.description
        return self.source.query or self._fingerprint()

    def _fingerprint(self) -> dict[str, Any]:
        return describe_locations(self.locations(), self.options.dedup_digest)

    def _planned_batch(self, archive: Archive) -> Manifest:
        described, own = self.described(), of_a_batch(self.settings)
        first = self.earlier[-1].numbers.stop if self.earlier else 0
        if isinstance(source := self.source, WholeFiles):
            files = list(self.files().values())
            count, some = (
                len(files),
                [] if source.records_from else [redact(file.name) for file in spread(files)],
            )
            self._clear(range(first, first + count))
            held, sizes = len(source.files) - count, [source.sizes.get(file.name) for file in files]
            return Manifest(
                own,
                described,
                count,
                count,
                some,
                [],
                True,
                first_part=first,
                already_held=held,
                file_sizes=sizes if any(sizes) else [],
            )
        loaded, counts, has_copies = self.locations(), list[int](), list[bool]()
        found = {} if "locations_fingerprint" in described else self._fingerprint()
        given = (found or described)["locations"]
        some = [] if source.records_from else list(map(redact, witnesses(loaded)))
        self._clear(range(first, first - (-given // self.options.part_size)))

        def written() -> Iterator[pa.Table]:
            for number, part in enumerate(self.parts(), first):
                write_plan(self.folder, number, part)
                counts.append(int(occurrences(part).sum()))
                has_copies.append(pc.any(part["copy"]).as_py())
                yield to_price(part)

        self.chosen = self.coalescing(archive, written())
        if (
            not counts
            and (cost := price(written(), self.chosen, archive, self.options.bandwidth)).locations
            and some
        ):
            log.info("to fetch: %s", cost)
        return Manifest(
            *(own, described, len(counts), sum(counts), some, []),
            has_copies=any(has_copies),
            part_locations=counts,
            found=found,
            first_part=first,
            already_held=given - sum(counts),
            **self.damage,
        )

    def _clear(self, numbers: range) -> None:
        """Remove what a failed job left, and only that. The new batch will have at most these parts."""
        folder, failed = self.folder, None if self.earlier else Manifest.read(self.folder)
        results = read_results(folder, failed)[0] if failed else {}
        ours = files_without_documents(results.values())
        taken = {name for kind in (DATA, SKIPPED, RECORDS) for name in folder.sizes(kind)} - {*ours}
        for number in numbers if taken else ():
            if names := taken & {
                part_name(DATA, number),
                part_name(SKIPPED, number),
                warc_name(number),
                index_name(number),
            }:
                raise UsageError(
                    f"{folder.name} holds {min(names)}, which this export would replace: move it, or choose "
                    "another folder"
                )
        if failed:
            dataclasses.replace(failed, void=True).write(folder)
        folder.remove(*ours, *state_from(folder, numbers.start))
