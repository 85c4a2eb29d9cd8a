"""The dry run of an export: what it would request now. Nothing is written and no record is read."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.reads import file_size
from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.report import Report, estimated
from ccrawl_dask.dataset.results import read_results, unfinished
from ccrawl_dask.records.iterator import StreamedFile
from ccrawl_dask.runner.run import Run
from ccrawl_dask.sources.archive import ArchiveSource
from ccrawl_dask.sources.changes import as_pages, compared, counted_changes, pages_of
from ccrawl_dask.sources.gather import PIECE
from ccrawl_dask.sources.kept import KeptFile
from ccrawl_dask.sources.location_part import LocationPart
from ccrawl_dask.sources.locations import Locations
from ccrawl_dask.sources.plan import occurrences, to_price
from ccrawl_dask.sources.reuse import Reuse
from ccrawl_dask.sources.whole_files import WholeFiles
from ccrawl_dask.warc.price import Price, price

_FILES_MEASURED = 32


def forecast(run: Run) -> Report:
    source, manifest = run.source, run.resumed()
    assert isinstance(source, Locations | WholeFiles)
    options = source.options
    # Any run first finishes, repairs or retries what the folder has planned.
    costs = list(_what_is_left(source, manifest)) if manifest else []
    figures: dict[str, int] = {}
    if manifest and not source.has_more(manifest):
        assert source.batch_number is not None
        batch = manifest.batches[source.batch_number]
        locations, parts = 0 if batch.whole_files else batch.locations, batch.parts
    elif isinstance(source, WholeFiles):
        files = list(source.files().values())
        locations, parts = 0, len(files)
        costs.append(_price_files(files, source))
    else:
        source.refuse_if_empty()
        source.earlier, sizes = manifest.batches if manifest else (), dict[int, int]()
        planned = partial(source.planned_parts, again=options.gap == "auto")
        if isinstance(source, Reuse):
            matched, figures = _with_reuse(source, run)
            planned = partial(source.cut_into_parts, matched, 0, again=True)

        def to_fetch() -> Iterator[pa.Table]:
            for number, part in enumerate(planned()):
                sizes[number] = int(occurrences(part).sum())
                yield to_price(part.filter(_needs_the_archive(part)) if figures else part)

        cost = price(to_fetch(), source.choose_coalescing(to_fetch()), run.archive, options.bandwidth)
        costs.append(_unless_kept(cost, source))
        locations, parts = sum(sizes.values()), len(sizes)
    record_bytes = sum(cost.record_bytes for cost in costs)
    report = estimated(
        run.folder.name,
        locations,
        parts=parts,
        requests=sum(cost.requests for cost in costs),
        warc_bytes=sum(cost.warc_bytes for cost in costs),
        record_bytes=record_bytes,
        seconds=sum((cost.seconds for cost in costs), 0.0),
        more=figures,
        findings=source.findings(figures),
        kept_bytes=record_bytes if (manifest.keeps_records if manifest else options.keep_records) else None,
    )
    return dataclasses.replace(report, **source.damage) if isinstance(source, Locations) else report


def _with_reuse(source: Reuse, run: Run) -> tuple[StoredTable, dict[str, int]]:
    """The locations with what serves them, and the changes if each page that is fetched becomes a document."""
    stored = source.locations()
    source.carry_from(stored.schema)
    earlier = source.earlier_for(run.settings, source.options.keep_records)
    matched = earlier.matched(stored.tasks("read-locations", pa.table), stored.schema)
    expected = matched.tasks("expect-pages", partial(_expected_pages, earlier.document_pieces))
    return matched, counted_changes(compared([*pages_of(source.old, False), *expected]))


def _expected_pages(document_pieces: int, matched: pa.Table) -> pa.Table:
    is_document = pc.and_(
        pc.fill_null(pc.less(matched[PIECE.name], document_pieces), True), pc.is_null(matched["kept_reason"])
    )
    pages = matched.filter(is_document)
    return as_pages(pages["url"], pages["digest"], True)


def _needs_the_archive(matched: pa.Table) -> pa.ChunkedArray:
    return pc.and_(pc.is_null(matched[PIECE.name]), pc.is_null(matched["kept_offset"]))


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
            rows = (part.left_to_fetch()[-1] for part in parts)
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
