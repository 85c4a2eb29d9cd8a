"""The tasks that turn records into fragments: a chunk of locations, or one whole file."""

from __future__ import annotations

import contextlib
import posixpath
import time
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.download import download
from ccrawl_dask.archive.reads import count_records
from ccrawl_dask.archive.retry import HostDownError
from ccrawl_dask.compute.tasks import stop_if_cancelled
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.dataset.fragments import FragmentWriter, fragments_of
from ccrawl_dask.dataset.rows import Recipe, Row, outcomes, skip
from ccrawl_dask.errors import CcrawlError, UnavailableError, UnreadableError
from ccrawl_dask.extract.language import identifier
from ccrawl_dask.warc.plan import Coalescing, spans
from ccrawl_dask.warc.spans import Fetched, fetch_spans
from ccrawl_dask.warc.whole import cut_records

_PROGRESS_SECONDS = 0.5
# The records of a whole file that stand for no page, and so are not locations.
_NOT_PAGES = ("warcinfo", "request", "metadata", "arc_header")


@dataclass(frozen=True)
class Export:
    """What every task of one export needs."""

    archive: Archive
    folder: Folder
    recipe: Recipe
    coalescing: Coalescing
    dedup_digest: bool
    with_input_url: bool
    # `tools` as the manifest has them.
    tools: tuple[str, str]

    def writer(self, number: int) -> FragmentWriter:
        # A worker can join after the checks that start a run.
        if (own := tools(self.recipe)) != self.tools:
            raise CcrawlError(
                f"a worker joined with {' and '.join(own)}; this run uses {' and '.join(self.tools)}"
            )
        return FragmentWriter(self.folder, number, self.with_input_url)


def tools(recipe: Recipe) -> tuple[str, str]:
    """The extractor and the language identifier that this process would use."""
    return recipe.conversion.label, identifier()


@dataclass(frozen=True)
class Worked:
    """What one task did."""

    record_bytes: int = 0
    # Set when a passing failure left something undone.
    failure: UnavailableError | None = None

    @property
    def host_down(self) -> bool:
        return isinstance(self.failure, HostDownError)


class _Progress:
    def __init__(self, archive: Archive) -> None:
        self._archive, self._records, self._told_at = archive, 0, time.monotonic()

    def add(self) -> None:
        self._records += 1
        if time.monotonic() - self._told_at > _PROGRESS_SECONDS:
            self.tell()

    def tell(self) -> None:
        count_records(self._archive, self._records)
        self._records, self._told_at = 0, time.monotonic()


def convert_chunk(export: Export, number: int, chunk: pa.Table) -> Worked:
    """Fetch and convert some rows of part `number`, saving as it goes."""
    writer, progress, failure = export.writer(number), _Progress(export.archive), None
    locations = chunk.to_pylist()

    def noted(fetched: Fetched) -> Fetched:
        nonlocal failure
        failure = fetched if isinstance(fetched, UnavailableError) else failure
        return fetched

    with contextlib.closing(fetch_spans(export.archive, spans(chunk, export.coalescing))) as records:
        for location, row in outcomes(zip(locations, map(noted, records), strict=True), export.recipe):
            writer.add(location["rank"], row)
            progress.add()
            if writer.due:
                writer.save()
    writer.save()
    progress.tell()
    return Worked(sum(location["length"] for location in locations), failure)


def convert_file(export: Export, number: int, name: str, crawl: str | None) -> Worked:
    """Stream one file into the fragments of part `number`, from where the last try stopped."""
    writer, progress = export.writer(number), _Progress(export.archive)
    # A fragment's name starts with the rank and the offset at which reading can start again after it.
    saved = [posixpath.basename(path).split("-")[:2] for path in fragments_of(export.folder, number)]
    rank, start = resume = max(((int(rank), int(offset)) for rank, offset in saved), default=(0, 0))
    record_bytes = 0
    reader = _FileReader(export.archive, name, crawl)
    for location, row in outcomes(reader.pages(start), export.recipe):
        writer.add(rank, row)
        rank, record_bytes = rank + 1, record_bytes + (location["length"] or 0)
        progress.add()
        if location["next_offset"] is not None:
            resume = rank, location["next_offset"]
        if writer.due:
            writer.save("{}-{}-".format(*resume))
    if rank == 0 and not reader.failure:
        detail = "the file holds no response, revisit, resource or WET record"
        writer.add(rank, skip(reader.whole, "no_pages", detail))
    writer.save("{}-{}-".format(*resume))
    progress.tell()
    return Worked(record_bytes, reader.failure)


class _DownloadFailedError(Exception):
    """Carries a failure of the file past the cutter, which takes `UnreadableError` for damage to a record."""


class _FileReader:
    def __init__(self, archive: Archive, name: str, crawl: str | None) -> None:
        self._archive, self._name = archive, name
        self.whole: Row = {
            "filename": name,
            "offset": None,
            "length": None,
            "next_offset": None,
            "crawl": crawl,
        }
        self.failure: UnavailableError | None = None

    def pages(self, start: int) -> Iterator[tuple[Row, Fetched]]:
        """The locations from `start` on, with their records. A passing failure ends them, and is kept."""
        try:
            for cut in cut_records(self._blocks(start), start):
                stop_if_cancelled()
                if cut.type not in _NOT_PAGES:
                    place = {"offset": cut.offset, "length": cut.length, "next_offset": cut.next_offset}
                    yield {**self.whole, **place}, cut.record
        except _DownloadFailedError as carrier:
            yield self.whole, carrier.args[0]
        except UnavailableError as error:
            self.failure = error

    def _blocks(self, start: int) -> Iterator[bytes]:
        try:
            yield from download(self._archive, self._name, start)
        except UnreadableError as error:
            raise _DownloadFailedError(error) from None
