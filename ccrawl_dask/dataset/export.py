"""An export from start to end: check, plan or resume, run, and report."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import time
from collections import Counter

from ccrawl_dask.archive.config import Archive, redact
from ccrawl_dask.archive.reads import is_served, traffic
from ccrawl_dask.compute.tasks import some_client
from ccrawl_dask.compute.workers import check_workers
from ccrawl_dask.dataset.card import with_card_values, write_card
from ccrawl_dask.dataset.drive import Driver
from ccrawl_dask.dataset.evidence import READING, Step, steps_of
from ccrawl_dask.dataset.folder import CARD, DATA, FRAGMENTS, REPORT, UNFINISHED, Folder
from ccrawl_dask.dataset.history import can_read_again, earlier_outcomes
from ccrawl_dask.dataset.lock import locked, refuse_if_in_use
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.options import ExportOptions
from ccrawl_dask.dataset.plan import read_plan, to_price, unreadable_plans
from ccrawl_dask.dataset.preflight import agreed_versions, check_folder, check_workers_see
from ccrawl_dask.dataset.progress import Progress
from ccrawl_dask.dataset.publish import check_publishing, warn_if_too_large
from ccrawl_dask.dataset.read import says_complete
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.dataset.results import PartResult, read_results, recounted, result_name
from ccrawl_dask.dataset.resume import Planner, pipeline_of, resumed_pipeline
from ccrawl_dask.dataset.sources import Locations, Source, WholeFiles
from ccrawl_dask.dataset.work import Export
from ccrawl_dask.errors import CcrawlError, UsageError
from ccrawl_dask.reasons import UNAVAILABLE, UNFETCHABLE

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
        manifest = planner.resumed() or planner.planned(archive)
        if options.push and options.repo:
            warn_if_too_large(options.repo, manifest.locations)
        results, damage = read_results(folder, manifest)
        for result in recounted(folder, manifest, results):
            result.write(folder)
            results[result.number] = result
            damage.pop(result.number, None)
        for problem in damage.values():
            log.warning("%s/%s, so that part is made again", folder.name, problem)
        files = source if isinstance(source, WholeFiles) else None
        if retried := reopened(results, options, manifest):
            _check_address(task_settings(planner, manifest, archive, []), files, manifest, results)
        again = retried | damage.keys()
        results = {number: result for number, result in results.items() if number not in again}
        report = Report.of(folder.name, manifest, results.values())
        manifest = with_card_values(folder, manifest, report, title=options.title, license=options.license)
        # A finished folder keeps the figures of the run that finished it.
        if not (says_complete(folder, report) and folder.exists(CARD)):
            for name, old in planner.upgraded.items():
                log.warning(
                    "%s was begun with the extractor %s and is finished with %s; each row names its own",
                    *(folder.name, old, manifest.options[name]),
                )
            manifest.write(folder)
            describe(folder, manifest, dataclasses.replace(report, complete=False))
            folder.remove(*map(result_name, again))
            unfinished = [n for n in range(manifest.parts) if not (n in results and results[n].final)]
            if lost := unreadable_plans(folder, manifest, unfinished):
                planner.restore_plans(manifest, set(lost))
            driver = Driver(
                client, task_settings(planner, manifest, archive, unfinished), manifest, results, files
            )
            report = run_driver(driver, progress, started)
        folder.remove(UNFINISHED, *([FRAGMENTS] if report.complete else []))
        return report


def task_settings(planner: Planner, manifest: Manifest, archive: Archive, unfinished: list[int]) -> Export:
    options, folder = planner.options, planner.folder
    pipeline = resumed_pipeline(options, manifest)
    plans = (to_price(rows) for n in unfinished if not manifest.whole_files for rows in read_plan(folder, n))
    return Export(
        archive.for_run(manifest.witnesses),
        folder,
        pipeline,
        planner.versions,
        planner.chosen or planner.coalescing(archive, plans),
        options.dedup_digest,
        manifest.whole_files,
        redo=_RETRIED if options.retry_failed else frozenset(),
        unproven=steps_of(pipeline),
    )


def reopened(results: dict[int, PartResult], options: ExportOptions, manifest: Manifest) -> set[int]:
    """The written parts that `retry_failed` may change."""
    if not options.retry_failed:
        return set()
    # A damaged record inside a whole file stays damaged, and is not worth downloading the file again.
    reasons = {"not_found", "refused"} if manifest.whole_files else _RETRIED
    # A copy that replaced a failed survivor becomes a duplicate again if the survivor is fetched now.
    return {number for number, result in results.items() if result.skipped.keys() & reasons or result.closed}


def _check_address(
    export: Export, files: WholeFiles | None, manifest: Manifest, results: dict[int, PartResult]
) -> None:
    """A retry makes finished parts unfinished, which it should not do if the archive's address is wrong."""
    if any(is_served(export.archive, name) for name in manifest.witnesses):
        return
    if not can_read_again(export, files, earlier_outcomes(export.folder, results)):
        raise CcrawlError(
            f"none of the job's files can be read from {redact(export.archive.data_url)}, so nothing was retried: "
            "check the archive's address"
        )


def run_driver(driver: Driver, show: bool | None, started: float) -> Report:
    folder, manifest, archive = driver.export.folder, driver.manifest, driver.export.archive
    with contextlib.closing(
        Progress(archive, None if manifest.whole_files else manifest.locations, show, manifest.curated)
    ) as bar:

        def tick(last: bool = False) -> None:
            files = f", {len(driver.results)} of {manifest.parts} files" if manifest.whole_files else ""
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
    elif step and not (driver.worked_before or folder.parts(DATA)):
        manifest = dataclasses.replace(manifest, void=True)
        report = _with_failures(report, step, driver.done.outcomes)
    elif report.complete and not report.documents:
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
        return (
            f"{step.name} failed on {step.failed(report.skipped):,} pages, and no page became a document. {first}. "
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
