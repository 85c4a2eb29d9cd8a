"""Finding the folder's plan if it belongs to this job, and otherwise making one."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import Archive, redact
from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.dataset.evidence import steps_of
from ccrawl_dask.dataset.folder import DATA, DONE, FRAGMENTS, PLAN, SKIPPED, Folder, part_name
from ccrawl_dask.dataset.fragments import fragment_folder
from ccrawl_dask.dataset.history import earlier_outcomes
from ccrawl_dask.dataset.identity import describe_locations
from ccrawl_dask.dataset.manifest import Manifest, changes, refuse_changes
from ccrawl_dask.dataset.options import ExportOptions
from ccrawl_dask.dataset.parts import planned_parts
from ccrawl_dask.dataset.plan import occurrences, to_price, write_plan
from ccrawl_dask.dataset.results import read_results
from ccrawl_dask.dataset.sources import Locations, Source, WholeFiles
from ccrawl_dask.errors import DamagedError, NoMatchError, UsageError
from ccrawl_dask.reasons import DOCUMENT
from ccrawl_dask.schema import METADATA
from ccrawl_dask.stages.functions import is_function
from ccrawl_dask.stages.pipeline import Pipeline
from ccrawl_dask.warc.gap import fastest_gap
from ccrawl_dask.warc.plan import Coalescing, first_rows, spread, store_locations, witnesses
from ccrawl_dask.warc.price import price

log = logging.getLogger("ccrawl_dask")


def pipeline_of(options: ExportOptions, input_columns: Collection[str] = ()) -> Pipeline:
    return Pipeline.for_export(
        options.conversion, input_columns, options.lang, options.min_lang_confidence, options.filter
    )


def resumed_pipeline(options: ExportOptions, manifest: Manifest) -> Pipeline:
    left_out = frozenset(METADATA.names if manifest.dataset_format == 1 else ())
    return dataclasses.replace(pipeline_of(options, manifest.columns), left_out=left_out)


def _upgrades(stored: dict[str, Any], given: dict[str, Any]) -> dict[str, str]:
    """The stored extractors that are now another version of themselves, by option."""
    return {
        name: old
        for name in ("extractor", "pdf_extractor")
        if "@" in (old := str(stored.get(name))) and old != given.get(name)
        if old.partition("@")[0] == str(given.get(name)).partition("@")[0]
    }


@dataclass
class Planner:
    """Matches one job against its folder. It reads the job's locations at most once."""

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
    _loaded: StoredTable | None = None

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
        return fastest_gap(to_fetch, max_span, archive, self.options.bandwidth)

    def locations(self) -> StoredTable:
        if self._loaded is None:
            assert isinstance(self.source, Locations)
            self._loaded = store_locations(
                first_rows(self.source.load(), self.options.limit), count_repeats=True
            )
            inputs = self.source.inputs
            self.damage = {"damaged_lines": inputs.damaged_lines, "first_damaged": inputs.first_damaged}
            if not self._loaded.num_rows:
                if self.source.searched:
                    raise NoMatchError("the search left no capture to export")
                raise UsageError("the input holds no location, so no dataset was written")
        return self._loaded

    def parts(self, again: bool = False) -> Iterator[pa.Table]:
        """The planned parts. Unless they are needed `again`, the stored input is freed early."""
        return planned_parts(self.locations(), self.options.part_size, self.options.dedup_digest, not again)

    def resumed(self) -> Manifest | None:
        """The manifest of the same job, or None if the folder holds nothing to resume."""
        manifest = Manifest.read(self.folder)
        if manifest is None or manifest.void:
            return None
        # Days of downloading must survive an upgrade, and each row names the extractor that made it.
        self.upgraded = _upgrades(manifest.options, self.settings)
        if changed := changes(manifest.options, {**self.settings, **self.upgraded}):
            if self._corrects_a_broken_stage(manifest, changed.keys()):
                return None
            refuse_changes(self.folder, "options", changed)
        columns = resumed_pipeline(self.options, manifest).documents.names
        refuse_changes(self.folder, "columns", changes({"columns": manifest.columns}, {"columns": columns}))
        refuse_changes(self.folder, "input", changes(manifest.source, self._described()))
        earlier = list(dict.fromkeys([*manifest.earlier_extractors, *self.upgraded.values()]))
        return dataclasses.replace(manifest, options=self.settings, earlier_extractors=earlier, **self.damage)

    def planned(self, archive: Archive) -> Manifest:
        """Plan from the start. Writing the manifest, last, makes the plan the folder's."""
        described, settings = self._described(), self.settings
        if isinstance(self.source, WholeFiles):
            count, some = len(self.source.names), list(map(redact, spread(self.source.names)))
            self._clear(count)
            columns = pipeline_of(self.options).documents.names
            manifest = Manifest(settings, described, count, count, some, columns, whole_files=True)
        else:
            manifest = self._planned_locations(archive, described)
        manifest.write(self.folder)
        return manifest

    def restore_plans(self, manifest: Manifest, numbers: Collection[int]) -> None:
        """Write the plans of these parts again, from the job's input."""
        assert isinstance(self.source, Locations)
        name = f"{self.folder.name}/{part_name(PLAN, min(numbers))}"
        log.warning("%s is missing or damaged, so the plan is made again from the input", name)
        if self.source.query and self._fingerprint() != manifest.found:
            raise DamagedError(
                f"{name} is missing or damaged, and the search may no longer find the same captures. "
                "Restore the file from a copy, or export to another folder"
            )
        for number, part in enumerate(self.parts()):
            if number in numbers:
                # With repeats, ranks depend on how the input was partitioned, and fragments go by rank.
                if pc.any(part["repeat"]).as_py() or occurrences(part).max() > 1:
                    self.folder.remove(fragment_folder(number))
                write_plan(self.folder, number, part)

    def _described(self) -> dict[str, Any]:
        if isinstance(self.source, WholeFiles):
            return self.source.description
        return self.source.query or self._fingerprint()

    def _fingerprint(self) -> dict[str, Any]:
        return describe_locations(self.locations(), self.options.dedup_digest)

    def _planned_locations(self, archive: Archive, described: dict[str, Any]) -> Manifest:
        loaded, counts, has_copies = self.locations(), list[int](), list[bool]()
        found = {} if "locations_fingerprint" in described else self._fingerprint()
        some = list(map(redact, witnesses(loaded)))
        self._clear(-(-(found or described)["locations"] // self.options.part_size))

        def written() -> Iterator[pa.Table]:
            for number, part in enumerate(self.parts()):
                write_plan(self.folder, number, part)
                counts.append(int(occurrences(part).sum()))
                has_copies.append(pc.any(part["copy"]).as_py())
                yield to_price(part)

        self.chosen = self.coalescing(archive, written())
        if not counts:
            log.info("to fetch: %s", price(written(), self.chosen, archive, self.options.bandwidth))
        columns = pipeline_of(self.options, loaded.schema.names).documents.names
        return Manifest(
            *(self.settings, described, len(counts), sum(counts), some, columns),
            has_copies=any(has_copies),
            part_locations=counts,
            found=found,
            **self.damage,
        )

    def _clear(self, parts: int) -> None:
        """Remove what a failed job left, and only that. The new job will have at most this many parts."""
        folder, failed = self.folder, Manifest.read(self.folder)
        results = read_results(folder, failed)[0] if failed else {}
        ours = [part_name(SKIPPED, number) for number, result in results.items() if result.skipped]
        for kind in (DATA, SKIPPED):
            for name in (part_name(kind, number) for number in folder.parts(kind) if number < parts):
                if name not in ours:
                    raise UsageError(
                        f"{folder.name} holds {name}, which this export would replace: move it, or choose "
                        "another folder"
                    )
        if failed:
            dataclasses.replace(failed, void=True).write(folder)
        folder.remove(*ours, DONE, FRAGMENTS, PLAN)

    def _corrects_a_broken_stage(self, manifest: Manifest, changed: Collection[str]) -> bool:
        """Whether the only change is to a user's function that has given no document, and failed or never ran."""
        functions = {name for name, value in manifest.options.items() if is_function(value)}
        if not set(changed) <= functions or self.folder.parts(DATA):
            return False
        outcomes = set().union(
            *earlier_outcomes(self.folder, read_results(self.folder, manifest)[0]).values()
        )
        steps = [step for step in steps_of(pipeline_of(self.options)) if step.settings & set(changed)]
        return (
            bool(steps)
            and DOCUMENT not in outcomes
            and all(step.failures & outcomes or not step.worked(outcomes) for step in steps)
        )
