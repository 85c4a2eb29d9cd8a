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
    if manifest and planner.batch_number is not None:
        report = _what_is_left(planner, manifest, planner.batch_number, archive.for_run())
    elif isinstance(source, WholeFiles):
        files = list(planner.files().values())
        report = Report.forecast(folder.name, 0, len(files), _price_files(files, planner, archive))
    else:
        sizes: dict[int, int] = {}

        def to_fetch() -> Iterator[pa.Table]:
            for number, part in enumerate(planner.parts(again=options.gap == "auto")):
                sizes[number] = int(occurrences(part).sum())
                yield to_price(part)

        cost = price(to_fetch(), planner.coalescing(archive, to_fetch()), archive, options.bandwidth)
        report = Report.forecast(folder.name, sum(sizes.values()), len(sizes), cost)
    if manifest.keeps_records if manifest else options.keep_records:
        report = dataclasses.replace(report, kept_bytes=report.record_bytes)
    if source.records_from:
        report = dataclasses.replace(report, requests=0, warc_bytes=0, seconds=0.0)
    return dataclasses.replace(report, **planner.damage)


def _what_is_left(planner: Planner, manifest: Manifest, number: int, archive: Archive) -> Report:
    batch, results = manifest.batches[number], read_results(planner.folder, manifest)[0]
    again = reopened(results, planner, manifest)
    parts = unfinished(batch, {part: result for part, result in results.items() if part not in again})
    if batch.whole_files:
        files = planner.files()
        return Report.forecast(
            planner.folder.name, 0, batch.parts, _price_files([files[n] for n in parts], planner, archive)
        )
    export = task_settings(planner, manifest, number, archive, parts)
    rows = (left_to_fetch(export, part)[1] for part in parts)
    cost = price(rows, export.coalescing, archive, planner.options.bandwidth)
    return Report.forecast(planner.folder.name, batch.locations, batch.parts, cost)


def _price_files(files: list[StreamedFile], planner: Planner, archive: Archive) -> Price:
    """From the sizes of some of the files. Asking for a size costs a request."""
    measured = files[:: -(-len(files) // _FILES_MEASURED) or 1]
    sizes = [
        file.warc_bytes if isinstance(file, KeptFile) else file_size(archive, file.name) or 0
        for file in measured
    ]
    total = sum(sizes) * len(files) // max(1, len(sizes))
    return Price(0, len(files), total, total, total / planner.options.bandwidth)
