"""An export from start to end: check, plan or resume, run, and report."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import Archive, redact
from ccrawl_dask.archive.reads import file_size, traffic
from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.compute.tasks import current_client, some_client
from ccrawl_dask.compute.workers import check_workers
from ccrawl_dask.dataset import folder as names
from ccrawl_dask.dataset.card import card
from ccrawl_dask.dataset.drive import Driver, left_to_fetch
from ccrawl_dask.dataset.folder import Folder, part_name
from ccrawl_dask.dataset.identity import describe_function, describe_locations
from ccrawl_dask.dataset.lock import locked, refuse_if_in_use
from ccrawl_dask.dataset.manifest import Manifest, read_results, refuse_change
from ccrawl_dask.dataset.options import ExportOptions
from ccrawl_dask.dataset.parts import planned_parts, to_fetch
from ccrawl_dask.dataset.preflight import agreed_tools, check_folder, check_workers_see
from ccrawl_dask.dataset.progress import Progress
from ccrawl_dask.dataset.publish import check_publishing, publish
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.dataset.rows import Recipe
from ccrawl_dask.dataset.sources import Locations, Source, WholeFiles
from ccrawl_dask.dataset.work import Export
from ccrawl_dask.errors import NoMatchError, UsageError
from ccrawl_dask.schema import INPUT_URL
from ccrawl_dask.warc.plan import Coalescing, spread, stage_locations, witnesses
from ccrawl_dask.warc.price import BANDWIDTH, Price, price

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("ccrawl_dask")
_FILES_MEASURED = 32


def precheck(source: Source, options: ExportOptions, dry_run: bool) -> None:
    """Refuse what can be refused without a cluster. This comes before `export` and `forecast`."""
    folder, recipe = _folder_and_recipe(options)
    if recipe.conversion.extractor == "wet" and isinstance(source, Locations):
        raise UsageError(
            "wet reads whole WET files, and locations point into WARC files: give shards or warc"
        )
    check_folder(folder)
    if not dry_run:
        refuse_if_in_use(folder)
        if options.push and options.repo:
            check_publishing(folder, options.repo)


def export(source: Source, options: ExportOptions, archive: Archive, progress: bool | None = None) -> Report:
    """Write or finish the dataset. The report says whether it is whole; `finish` acts on that."""
    started = time.monotonic()
    folder, recipe = _folder_and_recipe(options)
    with locked(folder), some_client() as client:
        check_workers(client)
        check_workers_see(client, folder, source)
        tools = agreed_tools(client, recipe)
        row_options = _row_options(source, options, tools)
        manifest = _resumed(folder, source, options, row_options) or _planned(
            folder, source, options, row_options, archive
        )
        work = Export(
            archive.for_run(manifest.witnesses),
            folder,
            recipe,
            Coalescing(options.gap, options.max_span),
            options.dedup_digest,
            manifest.with_input_url,
            tools,
        )
        return _run(client, work, manifest, source, progress, started)


def finish(report: Report, options: ExportOptions) -> Report:
    """Raise if the export failed or is incomplete; otherwise publish it, if that was asked for."""
    report.raise_if_failed(options.strict)
    if options.push and options.repo and not report.dry_run:
        publish(Folder.at(options.out), options.repo)
    return report


def forecast(source: Source, options: ExportOptions, archive: Archive) -> Report:
    """What `export` would request now. Nothing is written and no record is read."""
    folder, recipe = _folder_and_recipe(options)
    row_options = _row_options(source, options, agreed_tools(current_client(), recipe))
    manifest = _resumed(folder, source, options, row_options)
    final = {number for number, result in read_results(folder).items() if result.final} if manifest else set()
    if isinstance(source, WholeFiles):
        left = [name for number, name in enumerate(source.names) if number not in final]
        return Report.forecast(folder.name, 0, len(source.names), _price_files(left, archive))
    if manifest:
        locations, parts = manifest.locations, manifest.parts
        rows = (left_to_fetch(folder, number)[0] for number in range(parts) if number not in final)
        cost = price(rows, Coalescing(options.gap, options.max_span), archive)
    else:
        staged, sizes = _staged(source), []

        def fetched() -> Iterator[pa.Table]:
            for part in planned_parts(staged, options.part_size, options.dedup_digest):
                sizes.append(len(part))
                yield to_fetch(part)

        cost = price(fetched(), Coalescing(options.gap, options.max_span), archive)
        locations, parts = sum(sizes), len(sizes)
    return Report.forecast(folder.name, locations, parts, cost)


def _folder_and_recipe(options: ExportOptions) -> tuple[Folder, Recipe]:
    recipe = Recipe(options.conversion, options.lang, options.min_lang_confidence, options.filter)
    return Folder.at(options.out, options.storage_options), recipe


def _row_options(source: Source, options: ExportOptions, tools: tuple[str, str]) -> dict[str, Any]:
    """The options that decide the rows. The gap, the rate, the mirror and the cluster do not."""
    return {
        "extractor": describe_function(options.extractor) if callable(options.extractor) else tools[0],
        "links": options.links,
        "images": options.images,
        "lang": options.lang and ",".join(options.lang),
        "min_lang_confidence": options.min_lang_confidence if options.lang else None,
        "language_identifier": tools[1],
        "dedup_digest": options.dedup_digest,
        "filter": options.filter and describe_function(options.filter),
        "part_size": options.part_size if isinstance(source, Locations) else None,
    }


def _staged(source: Locations) -> StoredTable:
    staged = stage_locations(source.load())
    if not staged.num_rows:
        if source.searched:
            raise NoMatchError("the search left no capture to export")
        raise UsageError("the input holds no location, so no dataset was written")
    return staged


def _resumed(
    folder: Folder, source: Source, options: ExportOptions, row_options: dict[str, Any]
) -> Manifest | None:
    """The manifest of the same job, if the folder has one."""
    manifest = Manifest.read(folder)
    if manifest is None or manifest.void:
        return None
    refuse_change(folder, "options", manifest.options, row_options)
    if isinstance(source, WholeFiles):
        described = source.description
    else:
        described = source.query or describe_locations(stage_locations(source.load()), options.dedup_digest)
    refuse_change(folder, "input", manifest.source, described)
    return manifest


def _planned(
    folder: Folder, source: Source, options: ExportOptions, row_options: dict[str, Any], archive: Archive
) -> Manifest:
    """Plan from nothing, and freeze the plan by writing the manifest."""
    staged = None if isinstance(source, WholeFiles) else _staged(source)
    for name in (names.DONE, names.FRAGMENTS, names.PLAN, names.DATA, names.SKIPPED):
        folder.remove(name)
    if isinstance(source, WholeFiles):
        count, some = len(source.names), list(map(redact, spread(source.names)))
        manifest = Manifest(row_options, source.description, count, count, some, whole_files=True)
    else:
        assert staged is not None
        described = source.query or describe_locations(staged, options.dedup_digest)
        locations, some, copies = staged.num_rows, list(map(redact, witnesses(staged))), []

        def written() -> Iterator[pa.Table]:
            for number, part in enumerate(planned_parts(staged, options.part_size, options.dedup_digest)):
                folder.write_table(part_name(names.PLAN, number), part)
                copies.append(pc.any(part["copy"]).as_py())
                yield to_fetch(part)

        log.info("to fetch: %s", price(written(), Coalescing(options.gap, options.max_span), archive))
        manifest = Manifest(
            row_options,
            described,
            len(copies),
            locations,
            some,
            has_copies=any(copies),
            with_input_url=INPUT_URL.name in staged.schema.names,
        )
    manifest.write(folder)
    return manifest


def _run(
    client: Client, work: Export, manifest: Manifest, source: Source, show: bool | None, started: float
) -> Report:
    folder = work.folder
    driver = Driver(client, work, manifest, read_results(folder))
    report = Report.of(folder.name, manifest, driver.results.values())
    # A folder that is finished keeps the figures of the run that finished it.
    if not (report.complete and folder.exists(names.REPORT) and folder.read_json(names.REPORT)["complete"]):
        _describe(folder, manifest, dataclasses.replace(report, complete=False))
        total = None if manifest.whole_files else manifest.locations
        with contextlib.closing(Progress(work.archive, total, show)) as progress:

            def tick(last: bool = False) -> None:
                files = f", {len(driver.results)} of {manifest.parts} files" * manifest.whole_files
                progress.update(driver.passed_over, files, last)

            driver.run(source, tick)
            tick(last=True)
        if driver.host_down:
            log.warning("stopped early: %s", driver.host_down)
        if Report.of(folder.name, manifest, driver.results.values()).all_failed:
            manifest = dataclasses.replace(manifest, void=True)
            manifest.write(folder)
        wire = traffic(work.archive)
        report = dataclasses.replace(
            Report.of(folder.name, manifest, driver.results.values()),
            requests=wire.requests,
            warc_bytes=wire.bytes,
            record_bytes=driver.record_bytes,
            seconds=round(time.monotonic() - started, 3),
        )
        _describe(folder, manifest, report)
    if report.complete:
        folder.remove(names.FRAGMENTS)
    folder.remove(names.UNFINISHED)
    return report


def _describe(folder: Folder, manifest: Manifest, report: Report) -> None:
    folder.write_text(names.CARD, card(manifest, report))
    folder.write_json(names.REPORT, report.figures())


def _price_files(files: list[str], archive: Archive) -> Price:
    """From the sizes of some of the files, each of which costs a request."""
    sizes = [file_size(archive, name) or 0 for name in files[:: -(-len(files) // _FILES_MEASURED) or 1]]
    total = sum(sizes) * len(files) // max(1, len(sizes))
    return Price(0, len(files), total, total, total / BANDWIDTH)
