"""The dry run of an export: what it would request now. Nothing is written and no record is read."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import pyarrow as pa

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import file_size
from ccrawl_dask.compute.tasks import current_client
from ccrawl_dask.dataset.export import reopened, task_settings
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.dataset.options import ExportOptions
from ccrawl_dask.dataset.plan import occurrences, to_price
from ccrawl_dask.dataset.preflight import agreed_versions
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.dataset.results import read_results
from ccrawl_dask.dataset.resume import Planner, pipeline_of
from ccrawl_dask.dataset.sources import Source, WholeFiles
from ccrawl_dask.dataset.work import left_to_fetch
from ccrawl_dask.warc.price import Price, price

_FILES_MEASURED = 32


def forecast(source: Source, options: ExportOptions, archive: Archive) -> Report:
    folder = Folder.at(options.out, options.storage_options)
    planner = Planner(folder, source, options, agreed_versions(current_client(), pipeline_of(options)))
    final: set[int] = set()
    if manifest := planner.resumed():
        results = read_results(folder, manifest)[0]
        final = {number for number in results if results[number].final} - reopened(results, options, manifest)
    if isinstance(source, WholeFiles):
        left = [name for number, name in enumerate(source.names) if number not in final]
        return Report.forecast(
            folder.name, 0, len(source.names), _price_files(left, archive, options.bandwidth)
        )
    if manifest:
        locations, parts = manifest.locations, manifest.parts
        unfinished = [number for number in range(parts) if number not in final]
        export = task_settings(planner, manifest, archive, unfinished)
        rows = (left_to_fetch(export, number) for number in unfinished)
        cost = price(rows, export.coalescing, archive, options.bandwidth)
    else:
        sizes: dict[int, int] = {}

        def to_fetch() -> Iterator[pa.Table]:
            for number, part in enumerate(planner.parts(again=options.gap == "auto")):
                sizes[number] = int(occurrences(part).sum())
                yield to_price(part)

        cost = price(to_fetch(), planner.coalescing(archive, to_fetch()), archive, options.bandwidth)
        locations, parts = sum(sizes.values()), len(sizes)
    return dataclasses.replace(Report.forecast(folder.name, locations, parts, cost), **planner.damage)


def _price_files(files: list[str], archive: Archive, bandwidth: int) -> Price:
    """From the sizes of some of the files. Asking for a size costs a request."""
    sizes = [file_size(archive, name) or 0 for name in files[:: -(-len(files) // _FILES_MEASURED) or 1]]
    total = sum(sizes) * len(files) // max(1, len(sizes))
    return Price(0, len(files), total, total, total / bandwidth)
