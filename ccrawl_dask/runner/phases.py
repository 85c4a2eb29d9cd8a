"""One batch's way through the phases of a run: the driver for each phase, and a pass's decision between two."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.dataset.folder import FRAGMENTS, PASSES
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.results import PartResult, result_name, unfinished
from ccrawl_dask.errors import UsageError
from ccrawl_dask.reasons import UNAVAILABLE
from ccrawl_dask.runner.drive import Driver
from ccrawl_dask.runner.evidence import stage_checks
from ccrawl_dask.runner.fragments import Fragments
from ccrawl_dask.runner.passes import AfterPass, are_readable, decide, input_keys, saved_keys, saved_texts
from ccrawl_dask.runner.progress import Progress
from ccrawl_dask.runner.source import Part, Replacements, Source
from ccrawl_dask.runner.steps import Pass, ReadTexts
from ccrawl_dask.runner.work import Work, decisions_name
from ccrawl_dask.spellings import counted

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("ccrawl_dask")


@dataclass
class BatchRun:
    """It adds to `results`, and saves a new `manifest` at each pass."""

    client: Client
    work: Work
    source: Source
    manifest: Manifest
    batch_number: int
    results: dict[int, PartResult]
    show_progress: bool | None

    @property
    def batch(self) -> Manifest:
        return self.manifest.batches[self.batch_number]

    def run(self) -> Driver:
        """Go as far as this run can. Gives the driver of the last phase that ran."""
        pipeline, undecided = self.work.pipeline, self._undecided_passes()
        if any(map(pipeline.needs_saved_rows, undecided.values())):
            # Such a pass needs the fragments of all parts, and a finished part has none left.
            self.work.folder.remove(*map(result_name, self.results.keys() & self.batch.numbers))
            for number in self.batch.numbers:
                self.results.pop(number, None)
        parts = self.source.parts(
            self.manifest, self.batch_number, unfinished(self.batch.numbers, self.results)
        )
        for place, step in undecided.items():
            if not pipeline.needs_saved_rows(step):
                self._decide(place, step, input_keys(pipeline, step, self.source.dataset_rows() or ()))
        checks = [*self.source.checks(self.batch), *stage_checks(pipeline)]
        replacements: dict[int, Replacements] = {}
        for phase in range(pipeline.last_saved_phase + 1):
            unproven = tuple(check for check in checks if check.phase == phase)
            work = dataclasses.replace(self.work, phase=phase, unproven=unproven)
            driver = Driver(self.client, work, self.source, self.batch, self.results, checks)
            is_last = phase + 1 == len(pipeline.phases)
            inputs = {n: AfterPass(n, part, replacements[n]) for n, part in parts.items()} if phase else parts
            self._drive(driver, inputs, is_last)
            if is_last or driver.failing or driver.done.host_down or UNAVAILABLE in driver.done.outcomes:
                break
            if not phase:
                replacements = {one.part.number: one.replacements for one in driver.finished}
            if driver.done.evidence.failed.total():
                self.work.folder.each(Fragments.confirm, map(work.fragments, parts))
            if (place := pipeline.phases[phase + 1].start) in undecided:
                keys = saved_keys(work, undecided[place], list(parts))
                self._decide(place, undecided[place], keys, partial(saved_texts, work))
            if phase == pipeline.last_saved_phase:
                driver.run({}, lambda: None)
        return driver

    def _undecided_passes(self) -> dict[int, Pass]:
        """By their place among the steps: the passes that lack some decision which this run needs."""
        left, found = set(unfinished(self.batch.numbers, self.results)), {}
        for place, step in enumerate(self.work.pipeline.steps):
            if isinstance(step, Pass):
                numbers = self.batch.decided.get(str(place))
                if numbers is None or not are_readable(self.work.folder, place, left.intersection(numbers)):
                    found[place] = step
        return found

    def _decide(self, place: int, step: Pass, keys: StoredTable, read_texts: ReadTexts | None = None) -> None:
        folder = self.work.folder
        try:
            numbers, figures = decide(folder, place, step, keys, read_texts)
        except UsageError:
            if not (self.results or folder.parts(FRAGMENTS)):
                # An option is wrong and nothing is done yet, so the folder accepts the corrected job.
                dataclasses.replace(self.manifest, has_failed=True).write(folder)
            raise
        stale = folder.parts(f"{PASSES}/{place}").keys() & (set(self.batch.numbers) - set(numbers))
        folder.remove(*(decisions_name(place, number) for number in stale))
        manifest = self.manifest.with_batch(
            self.batch_number, decided={**self.batch.decided, str(place): numbers}
        )
        self.manifest = dataclasses.replace(manifest, figures={**manifest.figures, **figures})
        self.manifest.write(folder)

    def _drive(self, driver: Driver, parts: Mapping[int, Part], assembles: bool) -> None:
        batch, downloads = self.batch, not (self.work.pipeline.reads_datasets or driver.work.phase)
        written = sum(self.results[number].locations for number in batch.numbers if number not in parts)
        total = None if batch.whole_files else batch.locations - written
        with contextlib.closing(Progress(self.work.archive, total, self.show_progress, downloads)) as bar:

            def tick(last: bool = False) -> None:
                files = f", {len(self.results)} of {counted(self.manifest.all_parts, 'file')}"
                bar.update(driver.already_done, files if batch.whole_files else "", last)

            driver.run(parts, tick, assembles)
            tick(last=True)
        if driver.done.host_down:
            log.warning("stopped early: %s", driver.done.host_down)
