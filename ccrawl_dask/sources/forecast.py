"""The dry run of an export: what it would request now. Nothing is written and no record is read."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import pyarrow as pa

from ccrawl_dask.archive.reads import file_size
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.dataset.results import read_results, unfinished
from ccrawl_dask.records.iterator import StreamedFile
from ccrawl_dask.runner.run import Run
from ccrawl_dask.sources.archive import ArchiveSource
from ccrawl_dask.sources.kept import KeptFile
from ccrawl_dask.sources.location_part import LocationPart
from ccrawl_dask.sources.locations import Locations
from ccrawl_dask.sources.plan import occurrences, to_price
from ccrawl_dask.sources.whole_files import WholeFiles
from ccrawl_dask.warc.price import Price, price

_FILES_MEASURED = 32


def forecast(run: Run) -> Report:
    source, manifest = run.source, run.resumed()
    assert isinstance(source, Locations | WholeFiles)
    options = source.options
    # Any run first finishes, repairs or retries what the folder has planned.
    costs = list(_what_is_left(source, manifest)) if manifest else []
    if manifest and source.batch_number is not None:
        batch = manifest.batches[source.batch_number]
        locations, parts = 0 if batch.whole_files else batch.locations, batch.parts
    elif isinstance(source, WholeFiles):
        files = list(source.files().values())
        locations, parts = 0, len(files)
        costs.append(_price_files(files, source))
    else:
        source.refuse_if_empty()
        sizes: dict[int, int] = {}

        def to_fetch() -> Iterator[pa.Table]:
            for number, part in enumerate(source.planned_parts(again=options.gap == "auto")):
                sizes[number] = int(occurrences(part).sum())
                yield to_price(part)

        cost = price(to_fetch(), source.choose_coalescing(to_fetch()), run.archive, options.bandwidth)
        costs.append(_unless_kept(cost, source))
        locations, parts = sum(sizes.values()), len(sizes)
    record_bytes = sum(cost.record_bytes for cost in costs)
    report = Report(
        run.folder.name,
        complete=False,
        locations=locations,
        documents=0,
        skipped={"dry_run": locations} if locations else {},
        parts=parts,
        requests=sum(cost.requests for cost in costs),
        warc_bytes=sum(cost.warc_bytes for cost in costs),
        record_bytes=record_bytes,
        seconds=sum((cost.seconds for cost in costs), 0.0),
        dry_run=True,
        kept_bytes=record_bytes if (manifest.keeps_records if manifest else options.keep_records) else None,
    )
    return dataclasses.replace(report, **source.damage) if isinstance(source, Locations) else report


def _what_is_left(source: ArchiveSource, manifest: Manifest) -> Iterator[Price]:
    """The cost of each batch that has work left. The source then does not take that work for new."""
    results = read_results(source.folder, manifest)[0]
    if isinstance(source, Locations):
        by_location = [batch for batch in manifest.batches if not batch.whole_files]
        source.unwritten = [part for batch in by_location for part in unfinished(batch.numbers, results)]
    again = source.to_retry(manifest, results)
    results = {part: result for part, result in results.items() if part not in again}
    for number, batch in enumerate(manifest.batches):
        numbers = unfinished(batch.numbers, results)
        if not numbers or (batch.needs_its_job and number != source.batch_number):
            continue
        if isinstance(source, WholeFiles) and batch.whole_files:
            files = source.files()
            yield _price_files([files[part] for part in numbers], source)
        else:
            # The base class never writes a plan again.
            found = ArchiveSource.parts(source, manifest, number, numbers).values()
            parts = [part for part in found if isinstance(part, LocationPart)]
            rows = (part.left_to_fetch()[1] for part in parts)
            yield price(rows, parts[0].coalescing, source.archive, source.options.bandwidth)


def _unless_kept(cost: Price, source: ArchiveSource) -> Price:
    """Kept records are read with no request."""
    return Price(cost.locations, 0, 0, cost.record_bytes, 0.0) if source.records_from else cost


def _price_files(files: list[StreamedFile], source: ArchiveSource) -> Price:
    """From the sizes of some of the files. Asking for a size costs a request."""
    measured = files[:: -(-len(files) // _FILES_MEASURED) or 1]
    sizes = [
        file.warc_bytes if isinstance(file, KeptFile) else file_size(source.archive, file.name) or 0
        for file in measured
    ]
    total = sum(sizes) * len(files) // max(1, len(sizes))
    return _unless_kept(Price(0, len(files), total, total, total / source.options.bandwidth), source)
