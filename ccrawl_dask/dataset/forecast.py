"""The dry run of an export: what it would request now. Nothing is written and no record is read."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import pyarrow as pa

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import file_size
from ccrawl_dask.compute.tasks import current_client
from ccrawl_dask.dataset.export import reopened, task_settings, unfinished
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.dataset.kept import KeptFile
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.options import ExportOptions
from ccrawl_dask.dataset.plan import occurrences, to_price
from ccrawl_dask.dataset.planner import Planner, pipeline_of
from ccrawl_dask.dataset.preflight import agreed_versions
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.dataset.results import read_results
from ccrawl_dask.dataset.resume import resumed
from ccrawl_dask.dataset.sources import Source, WholeFiles
from ccrawl_dask.dataset.work import left_to_fetch
from ccrawl_dask.records.iterator import StreamedFile
from ccrawl_dask.warc.price import Price, price

_FILES_MEASURED = 32


def forecast(source: Source, options: ExportOptions, archive: Archive) -> Report:
    folder = Folder.at(options.out, options.storage_options)
    planner = Planner(folder, source, options, agreed_versions(current_client(), pipeline_of(options)))
    manifest = resumed(planner)
    # Any run first finishes, repairs or retries what the folder has planned.
    costs = list(_what_is_left(planner, manifest, archive.for_run())) if manifest else []
    if manifest and planner.batch_number is not None:
        batch = manifest.batches[planner.batch_number]
        locations, parts = 0 if batch.whole_files else batch.locations, batch.parts
    elif isinstance(source, WholeFiles):
        files = list(planner.files().values())
        locations, parts = 0, len(files)
        costs.append(_price_files(files, planner, archive))
    else:
        sizes: dict[int, int] = {}

        def to_fetch() -> Iterator[pa.Table]:
            for number, part in enumerate(planner.parts(again=options.gap == "auto")):
                sizes[number] = int(occurrences(part).sum())
                yield to_price(part)

        cost = price(to_fetch(), planner.coalescing(archive, to_fetch()), archive, options.bandwidth)
        costs.append(_unless_kept(cost, planner))
        locations, parts = sum(sizes.values()), len(sizes)
    report = Report.forecast(folder.name, locations, parts, costs)
    if manifest.keeps_records if manifest else options.keep_records:
        report = dataclasses.replace(report, kept_bytes=report.record_bytes)
    return dataclasses.replace(report, **planner.damage)


def _what_is_left(planner: Planner, manifest: Manifest, archive: Archive) -> Iterator[Price]:
    """The cost of each batch that has work left. The planner then does not take that work for new."""
    results = read_results(planner.folder, manifest)[0]
    planner.unwritten = [
        part for batch in manifest.batches if not batch.whole_files for part in unfinished(batch, results)
    ]
    again = reopened(results, planner, manifest)
    results = {part: result for part, result in results.items() if part not in again}
    for number, batch in enumerate(manifest.batches):
        parts = unfinished(batch, results)
        if not parts or (batch.needs_its_job and number != planner.batch_number):
            continue
        if batch.whole_files:
            files = planner.files()
            yield _price_files([files[part] for part in parts], planner, archive)
        else:
            export = task_settings(planner, manifest, number, archive, parts)
            rows = (left_to_fetch(export, part)[1] for part in parts)
            yield price(rows, export.coalescing, archive, planner.options.bandwidth)


def _unless_kept(cost: Price, planner: Planner) -> Price:
    """Kept records are read with no request."""
    return Price(cost.locations, 0, 0, cost.record_bytes, 0.0) if planner.source.records_from else cost


def _price_files(files: list[StreamedFile], planner: Planner, archive: Archive) -> Price:
    """From the sizes of some of the files. Asking for a size costs a request."""
    measured = files[:: -(-len(files) // _FILES_MEASURED) or 1]
    sizes = [
        file.warc_bytes if isinstance(file, KeptFile) else file_size(archive, file.name) or 0
        for file in measured
    ]
    total = sum(sizes) * len(files) // max(1, len(sizes))
    return _unless_kept(Price(0, len(files), total, total, total / planner.options.bandwidth), planner)
