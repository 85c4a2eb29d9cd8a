"""A run from start to end: check, plan or resume, drive, and report."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import logging
import time
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ccrawl_dask.archive.config import Archive, redact
from ccrawl_dask.archive.reads import traffic
from ccrawl_dask.compute.tasks import current_client, some_client
from ccrawl_dask.compute.workers import check_workers
from ccrawl_dask.dataset.card import plain, write_card
from ccrawl_dask.dataset.excerpts import lost_excerpts
from ccrawl_dask.dataset.folder import CARD, DATA, FRAGMENTS, REPORT, UNFINISHED, Folder
from ccrawl_dask.dataset.history import Description, History
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.publish import check_publishing, publish, warn_if_too_large
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.dataset.results import (
    PartResult,
    files_without_documents,
    read_results,
    recounted,
    result_name,
    state_from,
    unfinished,
)
from ccrawl_dask.errors import CcrawlError, IncompleteError
from ccrawl_dask.reasons import UNAVAILABLE
from ccrawl_dask.runner import resume
from ccrawl_dask.runner.assemble import with_agreed_columns
from ccrawl_dask.runner.drive import Driver
from ccrawl_dask.runner.evidence import READING, Check, stage_checks
from ccrawl_dask.runner.lock import locked, refuse_if_in_use
from ccrawl_dask.runner.options import OutputOptions
from ccrawl_dask.runner.phases import BatchRun
from ccrawl_dask.runner.pipeline import Pipeline, forget_steps
from ccrawl_dask.runner.preflight import (
    agreed_versions,
    check_folder,
    check_workers_read,
    check_workers_see,
    share_files,
)
from ccrawl_dask.runner.source import Source
from ccrawl_dask.runner.steps import Step
from ccrawl_dask.runner.work import Work
from ccrawl_dask.schema import METADATA
from ccrawl_dask.spellings import counted

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("ccrawl_dask")


def check_output(options: OutputOptions, dry_run: bool = False) -> None:
    """Refuse what can be refused before a cluster starts, which takes seconds and may cost money."""
    check_folder(folder := Folder.at(options.out, options.storage_options))
    if not dry_run:
        refuse_if_in_use(folder)
        if options.push and options.repo:
            check_publishing(folder, options.repo, options.replace)


def push(options: OutputOptions) -> None:
    """Upload the finished dataset, if the options ask for that."""
    if options.push and options.repo:
        publish(Folder.at(options.out, options.storage_options), options.repo, options.replace)


@dataclass
class Run:
    """A source and a list of steps, and the dataset that they give."""

    command: str
    source: Source
    steps: Sequence[Step]
    options: OutputOptions
    # With an id for this run, under which its traffic is counted.
    archive: Archive
    # Whether to show a progress bar; by default in a notebook or on a terminal.
    progress: bool | None = None
    _started: float = field(default_factory=time.monotonic)
    _record_bytes: int = 0

    def __post_init__(self) -> None:
        self.source.archive = self.archive
        self.source.folder = Folder.at(self.options.out, self.options.storage_options)

    @property
    def folder(self) -> Folder:
        return self.source.folder

    @cached_property
    def versions(self) -> dict[str, str]:
        return agreed_versions(current_client(), Pipeline(self.steps))

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The options that decide the rows. The gap, the rate, the mirror and the cluster do not."""
        return {**self.versions, **Pipeline(self.steps).settings(), **self.source.settings()}

    def pipeline(self, manifest: Manifest | None = None, first_steps: Sequence[Step] = ()) -> Pipeline:
        left_out = frozenset(METADATA.names if manifest and manifest.dataset_format == 1 else ())
        source, reads_datasets = self.source, self.source.dataset_rows() is not None
        steps = [*first_steps, *self.steps]
        return Pipeline(steps, source.columns, source.skipped_columns, left_out, reads_datasets, self.folder)

    def resumed(self) -> Manifest | None:
        """The folder's manifest, if this job goes on from it."""
        if manifest := resume.resumed(self.source, Pipeline(self.steps), self.settings, self.command):
            resume.check_columns(self.folder, manifest, self.pipeline(manifest))
        return manifest

    def write(self) -> Report:
        """Write or finish the dataset. The report says whether it is complete."""
        with locked(self.folder) as self.source.folder, some_client() as client:
            check_workers(client)
            check_workers_see(client, self.folder)
            for folder, name in self.source.files_for_workers():
                check_workers_read(client, folder, name)
            if resume.is_earlier_curation(self.source, self.settings, self.command):
                earlier = Manifest.read(self.folder)
                assert earlier
                return self._report(earlier, read_results(self.folder, earlier)[0])
            try:
                manifest, report = self._finished(client, self.resumed() or self._planned())
                if report.complete and (grown := self._grown(manifest)):
                    manifest, report = self._finished(client, grown)
                self.folder.remove(UNFINISHED, *([FRAGMENTS] if report.complete else []))
                return report
            finally:
                with contextlib.suppress(Exception):  # the cluster may be what has failed
                    if client.status == "running":
                        client.run(forget_steps, [step.token for step in self.steps], on_error="ignore")

    def _planned(self) -> Manifest:
        """Plan from the start. Writing the manifest, last, makes the plan the folder's."""
        batch, columns = self.source.plan(), self.pipeline().documents.names
        manifest = dataclasses.replace(batch, options=self.settings, columns=columns, command=self.command)
        manifest.write(self.folder)
        return manifest

    def _grown(self, manifest: Manifest) -> Manifest | None:
        """Plan one more batch of the source, after those that are written. None if it has nothing new."""
        if not self.source.has_more(manifest):
            return None
        self.source.earlier = manifest.batches
        batch = self.source.plan()
        if not batch.parts:
            return None
        self.source.batch_number = len(manifest.batches)
        figures = {**manifest.figures, **batch.figures}
        batch = dataclasses.replace(batch, options=resume.of_a_batch(self.settings), figures={})
        manifest = dataclasses.replace(
            manifest, additions=[*manifest.additions, batch], figures=figures, was_complete=False
        )
        manifest.write(self.folder)
        return manifest

    def _finished(self, client: Client, manifest: Manifest) -> tuple[Manifest, Report]:
        """Write every part that is missing, unfinished or damaged, batch by batch."""
        folder, options, stored = self.folder, self.options, Manifest.read(self.folder)
        assert stored
        if options.push and options.repo:
            warn_if_too_large(options.repo, sum(batch.locations for batch in manifest.batches))
        results, again = self._intact_parts(manifest)
        given = {"title": options.title, "license": options.license}
        card = {**manifest.card, **{name: value for name, value in given.items() if value is not None}}
        manifest = dataclasses.replace(manifest, card=card)
        report = self._report(manifest, results)
        if report.is_stored_in(folder) and folder.exists(CARD) and self.source.is_concluded():
            # A finished folder keeps the figures of the run that finished it, and the extractor that made its rows.
            if card != stored.card:
                stored = dataclasses.replace(stored, card=card)
                write_card(folder, stored, self._report(stored, results))
                stored.write(folder)
        else:
            for name, old in resume.upgrades(stored.options, self.settings).items():
                log.warning(
                    "%s was begun with the extractor %s and is finished with %s; each row names its own",
                    *(folder.name, old, manifest.options[name]),
                )
            manifest.write(folder)
            self._describe(manifest, dataclasses.replace(report, complete=False))
            folder.remove(*map(result_name, again))
            manifest, report = self._run_batches(client, manifest, results)
        return manifest, report

    def _intact_parts(self, manifest: Manifest) -> tuple[dict[int, PartResult], set[int]]:
        """The results that stand, and the parts that were written and have to be done again."""
        results, damage = read_results(self.folder, manifest)
        for result in recounted(self.folder, manifest, results):
            result.write(self.folder)
            results[result.number] = result
            damage.pop(result.number, None)
        damage |= lost_excerpts(self.folder, results.values())
        for problem in damage.values():
            log.warning("%s/%s, so that part is made again", self.folder.name, problem)
        self.source.check_retry(manifest, results, again := self.source.to_retry(manifest, results))
        again |= damage.keys()
        return {number: result for number, result in results.items() if number not in again}, again

    def _run_batches(
        self, client: Client, manifest: Manifest, results: dict[int, PartResult]
    ) -> tuple[Manifest, Report]:
        driver = None
        for number in itertools.count():
            if number == len(manifest.batches):
                # The report says that the dataset is incomplete until the last round of a budget is written.
                if self.source.batch_number is None or not (grown := self._grown(manifest)):
                    break
                manifest = grown
            if not unfinished((batch := manifest.batches[number]).numbers, results):
                continue
            pipeline = self.pipeline(manifest, self.source.first_steps(manifest, number))
            share_files(client, self.folder, [file for step in pipeline.steps for file in step.shared_files])
            # A step that cannot be set up fails here, before any request.
            client.submit(pipeline.set_up_all, key=f"set-up-steps-{uuid.uuid4().hex}").result()
            archive = dataclasses.replace(self.archive, witnesses=tuple(batch.witnesses))
            work = Work(archive, self.folder, pipeline, self.versions, splits=manifest.splits)
            batch_run = BatchRun(client, work, self.source, manifest, number, results, self.progress)
            try:
                driver = batch_run.run()
            except IncompleteError as error:
                raise self._report(manifest, results).attached_to(error) from None
            manifest = batch_run.manifest
            self._record_bytes += driver.done.record_bytes
            if unfinished(batch.numbers, results):
                break
        if not unfinished(range(manifest.all_parts), results):
            results.update(with_agreed_columns(self.folder, self.pipeline(manifest), results))
            figures = {**manifest.figures, **self.source.conclude(manifest)}
            manifest = dataclasses.replace(manifest, figures=figures)
        report, wire = self._report(manifest, results), traffic(self.archive)
        report = dataclasses.replace(
            report,
            requests=wire.requests,
            warc_bytes=wire.bytes,
            record_bytes=self._record_bytes,
            seconds=round(time.monotonic() - self._started, 3),
            examples={**report.examples, **(driver.done.examples if driver else {})},
        )
        if driver:
            self._raise_if_the_job_is_wrong(driver, manifest, report)
        self._describe(manifest, report)
        if report.complete:
            (manifest := dataclasses.replace(manifest, was_complete=True)).write(self.folder)
        return manifest, report

    def _raise_if_the_job_is_wrong(self, driver: Driver, manifest: Manifest, report: Report) -> None:
        """A step that has only ever failed fails the run. If nothing is worth resuming, any job may then follow."""
        check, outcomes = driver.failing, driver.done.outcomes
        # While requests fail for a temporary cause, nothing can be said about the address.
        if check and check.name == READING and UNAVAILABLE in outcomes:
            return
        if check and manifest.additions:
            is_new = driver.batch.first_part == manifest.additions[-1].first_part
            if is_new and not (manifest.was_complete or driver.passed_before):
                error = self._why_it_failed(dataclasses.replace(report, skipped=outcomes), check, True)
                raise self._withdraw(manifest, driver.results).attached_to(
                    CcrawlError(f"nothing was appended: {error}")
                )
        elif check and not (driver.passed_before or self.folder.parts(DATA)):
            manifest = dataclasses.replace(manifest, has_failed=True)
            failures = Counter({reason: outcomes[reason] for reason in check.failures})
            untried = max(0, report.skipped.get(UNAVAILABLE, 0) - failures.total())
            skipped = Counter({**report.skipped, UNAVAILABLE: untried}) + failures
            report = dataclasses.replace(
                report, skipped=dict(skipped.most_common()), locations=skipped.total()
            )
        elif report.complete and not (report.documents or manifest.additions):
            # A function may drop some pages before it comes to the line on which it always breaks.
            check = next(
                (one for one in stage_checks(driver.work.pipeline) if one.failures & {*report.skipped}), None
            )
            manifest = dataclasses.replace(manifest, has_failed=True)
            report = dataclasses.replace(report, complete=False)
        if check:
            manifest.write(self.folder)
            self._describe(manifest, report)
            raise report.attached_to(CcrawlError(self._why_it_failed(report, check, manifest.has_failed)))

    def _why_it_failed(self, report: Report, check: Check, is_first_run: bool) -> str:
        error = next(
            report.examples[reason] for reason in sorted(check.failures) if reason in report.examples
        )
        first, address = f"First error: {error.rstrip('.')}", redact(self.archive.data_url)
        if check.name != READING:
            pages = counted(sum(report.skipped.get(reason, 0) for reason in check.failures), "page")
            return (
                f"{check.name} failed on {pages}, and no page that it got became a document. {first}. "
                "Correct it, and use the same folder"
            )
        if is_first_run:
            return f"every location failed. {first}. Check the archive's address ({address})"
        return (
            f"every location failed in this run. {first}. Records that earlier runs fetched are missing too, so "
            f"nothing was marked as failed: check the archive's address ({address}) and run again"
        )

    def _withdraw(self, manifest: Manifest, results: Mapping[int, PartResult]) -> Report:
        """Take back the last addition, of which nothing has worked. The dataset is then as it was before."""
        folder, first = self.folder, manifest.additions[-1].first_part
        folder.remove(*files_without_documents(one for one in results.values() if one.number >= first))
        manifest = dataclasses.replace(manifest, additions=manifest.additions[:-1], was_complete=True)
        manifest.write(folder)
        folder.remove(*state_from(folder, first))
        results = {number: result for number, result in results.items() if number < first}
        self._describe(manifest, report := self._report(manifest, results))
        return report

    def _report(self, manifest: Manifest, results: Mapping[int, PartResult]) -> Report:
        findings = [line for step in (self.source, *self.steps) for line in step.findings(manifest.figures)]
        report = Report.of(self.folder.name, manifest, results.values())
        return dataclasses.replace(
            report, findings=findings, description=self._description(manifest, results)
        )

    def _description(self, manifest: Manifest, results: Mapping[int, PartResult]) -> Description:
        pipeline, steps = self.pipeline(manifest), (self.source, *self.steps)
        sentences = [
            sentence
            for step in steps
            for sentence in (step.sentence, *map(plain, step.findings(manifest.figures)))
            if sentence
        ]
        history = History(
            self.command,
            [rounds[0].source for rounds in manifest.by_source],
            manifest.options,
            sentences,
            [topic for step in steps for topic in step.topics],
            self.source.histories(),
        )
        columns = {name: {"type": str(type), "content": content} for name, type, content in pipeline.columns}
        for _, result in sorted(results.items()):
            for name, type in result.added_columns.items():
                columns[name] = {"type": type, "content": "Added by a transform of the job's own"}
        rules = [rule for step in self.steps if step.is_rule for rule in step.reasons if rule != step.failure]
        return Description(history, columns, {**self.source.reasons, **pipeline.meanings()}, rules)

    def _describe(self, manifest: Manifest, report: Report) -> None:
        write_card(self.folder, manifest, report)
        self.folder.write_json(REPORT, report.figures())
