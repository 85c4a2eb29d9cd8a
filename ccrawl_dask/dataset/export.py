"""An export from start to end: check, plan or resume, run, and report."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import logging
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial

from ccrawl_dask.archive.config import Archive, redact
from ccrawl_dask.archive.reads import is_served, traffic
from ccrawl_dask.compute.tasks import current_client, some_client
from ccrawl_dask.compute.workers import check_workers
from ccrawl_dask.dataset.card import with_card_values, write_card
from ccrawl_dask.dataset.drive import Driver
from ccrawl_dask.dataset.evidence import READING, Step, steps_of
from ccrawl_dask.dataset.folder import CARD, DATA, FRAGMENTS, REPORT, UNFINISHED, Folder
from ccrawl_dask.dataset.history import can_read_again, earlier_outcomes
from ccrawl_dask.dataset.kept_source import first_sources
from ccrawl_dask.dataset.lock import locked, refuse_if_in_use
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.options import ExportOptions
from ccrawl_dask.dataset.plan import read_plan, to_price, unreadable_plans
from ccrawl_dask.dataset.planner import Planner, pipeline_of, resumed_pipeline
from ccrawl_dask.dataset.preflight import agreed_versions, check_folder, check_workers_see
from ccrawl_dask.dataset.progress import Progress
from ccrawl_dask.dataset.publish import check_publishing, warn_if_too_large
from ccrawl_dask.dataset.read import says_complete
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.dataset.results import (
    PartResult,
    files_without_documents,
    read_results,
    recounted,
    result_name,
    state_from,
)
from ccrawl_dask.dataset.resume import resumed
from ccrawl_dask.dataset.sources import Locations, Source
from ccrawl_dask.dataset.work import Export
from ccrawl_dask.errors import CcrawlError, DamagedError, UsageError
from ccrawl_dask.reasons import UNAVAILABLE, UNFETCHABLE
from ccrawl_dask.spellings import counted

log = logging.getLogger("ccrawl_dask")

# What `retry_failed` fetches again. Another mirror, or a later day, may well give these records.
_RETRIED = UNFETCHABLE - {"bad_location"}


def precheck(source: Source, options: ExportOptions, dry_run: bool) -> None:
    """Refuse what can be refused without a cluster. This comes before `export` and `forecast`."""
    folder = Folder.at(options.out, options.storage_options)
    if options.conversion.extractor == "wet" and isinstance(source, Locations):
        raise UsageError(
            "wet reads whole WET files, and locations point into WARC files: give shards or warc"
        )
    check_folder(folder)
    if not dry_run:
        refuse_if_in_use(folder)
        if options.push and options.repo:
            check_publishing(options.repo)


def export(source: Source, options: ExportOptions, archive: Archive, progress: bool | None = None) -> Report:
    """Write or finish the dataset. The report says whether it is complete."""
    started = time.monotonic()
    with locked(Folder.at(options.out, options.storage_options)) as folder, some_client() as client:
        check_workers(client)
        check_workers_see(client, folder, source)
        planner = Planner(folder, source, options, agreed_versions(client, pipeline_of(options)))
        manifest = resumed(planner) or planner.planned(archive)
        finish = partial(_finish, planner, archive.for_run(), progress, started)
        report = finish(manifest)
        if planner.batch_number is None and report.complete:
            # As it is stored now, with the new title and the upgraded extractor.
            stored = Manifest.read(folder)
            assert stored
            same = {
                name: getattr(manifest, name) for name in ("options", "earlier_extractors", "keeps_records")
            }
            if grown := planner.appended(dataclasses.replace(stored, **same), archive):
                report = finish(grown)
        return report


def _finish(
    planner: Planner, archive: Archive, progress: bool | None, started: float, manifest: Manifest
) -> Report:
    """Write every part that is missing, unfinished or damaged, batch by batch."""
    folder, options = planner.folder, planner.options
    if options.push and options.repo:
        warn_if_too_large(options.repo, sum(batch.locations for batch in manifest.batches))
    results, damage = read_results(folder, manifest)
    for result in recounted(folder, manifest, results):
        result.write(folder)
        results[result.number] = result
        damage.pop(result.number, None)
    for problem in damage.values():
        log.warning("%s/%s, so that part is made again", folder.name, problem)
    retried = reopened(results, planner, manifest)
    for number, batch in enumerate(manifest.batches):
        if not retried.isdisjoint(batch.numbers):
            _check_address(task_settings(planner, manifest, number, archive, []), planner, batch, results)
    again = retried | damage.keys()
    results = {number: result for number, result in results.items() if number not in again}
    report = Report.of(folder.name, manifest, results.values())
    first = (
        planner.source.records_from
        and not planner.batch_number
        and first_sources(planner.source.records_from)
    )
    values = {"title": options.title, "license": options.license, "first_sources": first or None}
    manifest = with_card_values(folder, manifest, report, **values)
    # A finished folder keeps the figures of the run that finished it.
    if not (says_complete(folder, report) and folder.exists(CARD)):
        for name, old in planner.upgraded.items():
            log.warning(
                "%s was begun with the extractor %s and is finished with %s; each row names its own",
                *(folder.name, old, manifest.options[name]),
            )
        planner.upgraded = {}
        manifest.write(folder)
        describe(folder, manifest, dataclasses.replace(report, complete=False))
        folder.remove(*map(result_name, again))
        for driver in _drivers(planner, manifest, archive, results):
            report = run_driver(driver, progress, started)
            if not all(number in results and results[number].final for number in driver.batch.numbers):
                break
        if report.complete:
            dataclasses.replace(manifest, was_complete=True).write(folder)
    folder.remove(UNFINISHED, *([FRAGMENTS] if report.complete else []))
    return report


def _drivers(
    planner: Planner, manifest: Manifest, archive: Archive, results: dict[int, PartResult]
) -> Iterator[Driver]:
    """A driver for each batch that has work left. With none, one that only writes the report."""
    folder, client = planner.folder, current_client()
    left = {number: unfinished(batch, results) for number, batch in enumerate(manifest.batches)}
    for number in [number for number in left if left[number]] or [0]:
        batch, is_own = manifest.batches[number], number == planner.batch_number
        lost = unreadable_plans(folder, batch, left[number])
        if left[number] and not is_own and (lost or batch.needs_its_job):
            raise DamagedError(
                f"part {(lost or left[number])[0]} of {folder.name} has to be made from {json.dumps(batch.source)}. "
                "Run the command that exported that source again, and then this one"
            )
        if lost:
            planner.restore_plans(batch, set(lost))
        export = task_settings(planner, manifest, number, archive, left[number])
        yield Driver(client, export, manifest, results, planner.files() if is_own else {}, number)


def unfinished(batch: Manifest, results: Mapping[int, PartResult]) -> list[int]:
    return [number for number in batch.numbers if not (number in results and results[number].final)]


def task_settings(
    planner: Planner, manifest: Manifest, number: int, archive: Archive, parts: list[int]
) -> Export:
    """For the batch `number`, of which these parts are left."""
    options, folder, batch = planner.options, planner.folder, manifest.batches[number]
    pipeline = resumed_pipeline(options, manifest)
    plans = (to_price(rows) for n in parts if not batch.whole_files for rows in read_plan(folder, n))
    records_from = planner.source.records_from if number == planner.batch_number else None
    return Export(
        dataclasses.replace(archive, witnesses=tuple(batch.witnesses)),
        folder,
        pipeline,
        planner.versions,
        planner.chosen or planner.coalescing(archive, plans),
        options.dedup_digest,
        batch.whole_files,
        redo=_RETRIED if options.retry_failed else frozenset(),
        unproven=tuple(step for step in steps_of(pipeline) if not (records_from and step == READING)),
        keep_records=manifest.keeps_records,
        records_from=records_from,
    )


def reopened(results: dict[int, PartResult], planner: Planner, manifest: Manifest) -> set[int]:
    """The written parts that `retry_failed` may change."""
    found = set()
    for number, batch in enumerate(manifest.batches if planner.options.retry_failed else ()):
        if batch.needs_its_job and number != planner.batch_number:
            continue
        # A damaged record inside a whole file stays damaged, and is not worth downloading the file again.
        reasons = {"not_found", "refused"} if batch.whole_files else _RETRIED
        # A copy that replaced a failed survivor becomes a duplicate again if the survivor is fetched now.
        own = (results[part] for part in batch.numbers if part in results)
        found |= {result.number for result in own if result.skipped.keys() & reasons or result.closed}
    return found


def _check_address(export: Export, planner: Planner, batch: Manifest, results: dict[int, PartResult]) -> None:
    """A retry makes finished parts unfinished, which it should not do if the archive's address is wrong."""
    if any(is_served(export.archive, name) for name in batch.witnesses):
        return
    earlier = earlier_outcomes(export.folder, results, batch.numbers)
    if not can_read_again(export, planner.files() if batch.whole_files else {}, earlier):
        raise CcrawlError(
            f"none of the job's files can be read from {redact(export.archive.data_url)}, so nothing was retried: "
            "check the archive's address"
        )


def run_driver(driver: Driver, show: bool | None, started: float) -> Report:
    folder, manifest, archive = driver.export.folder, driver.manifest, driver.export.archive
    batch = driver.batch
    total = None if batch.whole_files else batch.locations
    with contextlib.closing(Progress(archive, total, show, manifest.curated)) as bar:

        def tick(last: bool = False) -> None:
            files = (
                f", {len(driver.results)} of {counted(manifest.all_parts, 'file')}"
                if batch.whole_files
                else ""
            )
            bar.update(driver.already_done, files, last)

        driver.run(tick)
        tick(last=True)
    if driver.done.host_down:
        log.warning("stopped early: %s", driver.done.host_down)
    report, wire = Report.of(folder.name, manifest, driver.results.values()), traffic(archive)
    report = dataclasses.replace(
        report,
        requests=wire.requests,
        warc_bytes=wire.bytes,
        record_bytes=driver.done.record_bytes,
        seconds=round(time.monotonic() - started, 3),
        examples={**report.examples, **driver.done.examples},
    )
    step = driver.doubt
    # While requests fail for a temporary cause, nothing can be said about the address.
    if step == READING and UNAVAILABLE in driver.done.outcomes:
        step = None
    elif step and manifest.additions:
        if batch is manifest.additions[-1] and not (manifest.was_complete or driver.worked_before):
            error = _why_it_failed(
                dataclasses.replace(report, skipped=driver.done.outcomes), step, True, archive
            )
            raise _withdrawn(driver).attached_to(CcrawlError(f"nothing was appended: {error}"))
    elif step and not (driver.worked_before or folder.parts(DATA)):
        manifest = dataclasses.replace(manifest, void=True)
        report = _with_failures(report, step, driver.done.outcomes)
    elif report.complete and not (report.documents or manifest.additions):
        # A function may drop some pages before it comes to the line on which it always breaks.
        step = next((one for one in steps_of(driver.export.pipeline)[1:] if one.failed(report.skipped)), None)
        manifest = dataclasses.replace(manifest, void=step is not None)
        report = dataclasses.replace(report, complete=step is None)
    if manifest.void:
        manifest.write(folder)
    describe(folder, manifest, report)
    if step:
        raise report.attached_to(CcrawlError(_why_it_failed(report, step, manifest.void, archive)))
    return report


def _withdrawn(driver: Driver) -> Report:
    """Take back the last addition, of which nothing has worked. The dataset is then as it was before."""
    folder, manifest, first = driver.export.folder, driver.manifest, driver.batch.first_part
    folder.remove(*files_without_documents(one for one in driver.results.values() if one.number >= first))
    manifest = dataclasses.replace(manifest, additions=manifest.additions[:-1], was_complete=True)
    manifest.write(folder)
    folder.remove(*state_from(folder, first))
    report = Report.of(folder.name, manifest, [one for one in driver.results.values() if one.number < first])
    describe(folder, manifest, report)
    return report


def _with_failures(report: Report, step: Step, outcomes: Counter[str]) -> Report:
    """The report of a job that leaves nothing to resume, with its failures counted under their reasons."""
    failures = Counter({reason: outcomes[reason] for reason in step.failures})
    untried = max(0, report.skipped.get(UNAVAILABLE, 0) - failures.total())
    skipped = Counter({**report.skipped, UNAVAILABLE: untried}) + failures
    return dataclasses.replace(report, skipped=dict(skipped.most_common()), locations=skipped.total())


def _why_it_failed(report: Report, step: Step, void: bool, archive: Archive) -> str:
    error = next(report.examples[reason] for reason in sorted(step.failures) if reason in report.examples)
    first = f"First error: {error.rstrip('.')}"
    if step != READING:
        pages = counted(step.failed(report.skipped), "page")
        return (
            f"{step.name} failed on {pages}, and no page became a document. {first}. "
            "Correct it, and use the same folder"
        )
    if void:
        return f"every location failed. {first}"
    return (
        f"every location failed in this run. {first}. Records that earlier runs fetched are missing too, so "
        f"nothing was marked as failed: check the archive's address ({redact(archive.data_url)}) and run again"
    )


def describe(folder: Folder, manifest: Manifest, report: Report) -> None:
    write_card(folder, manifest, report)
    folder.write_json(REPORT, report.figures())
