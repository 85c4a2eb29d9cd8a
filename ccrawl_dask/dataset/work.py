"""The tasks that turn records into fragments: a chunk of locations, or one whole file."""

from __future__ import annotations

import contextlib
import posixpath
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.download import download
from ccrawl_dask.archive.reads import count_records
from ccrawl_dask.archive.retry import HostDownError
from ccrawl_dask.compute.tasks import stop_if_cancelled
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.dataset.fragments import FragmentWriter, fragments_of
from ccrawl_dask.dataset.rows import Recipe, Row, outcome, skip
from ccrawl_dask.errors import CcrawlError, UnavailableError, UnreadableError
from ccrawl_dask.markdown.language import identifier
from ccrawl_dask.warc.plan import Coalescing, spans
from ccrawl_dask.warc.spans import fetch_spans
from ccrawl_dask.warc.whole import Cut, cut_records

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
    with contextlib.closing(fetch_spans(export.archive, spans(chunk, export.coalescing))) as records:
        for location, fetched in zip(locations, records, strict=True):
            if isinstance(fetched, UnavailableError):
                failure = fetched
            writer.add(location["rank"], outcome(location, fetched, export.recipe))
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
    record_bytes, failure = 0, None
    whole: dict[str, Any] = {"filename": name, "offset": None, "length": None, "crawl": crawl}
    ending: Row | None = None
    try:
        for cut in _cuts(export.archive, name, start):
            stop_if_cancelled()
            if cut.type not in _NOT_PAGES:
                location = {**whole, "offset": cut.offset, "length": cut.length}
                writer.add(rank, outcome(location, cut.record, export.recipe))
                rank, record_bytes = rank + 1, record_bytes + (cut.length or 0)
                progress.add()
            if cut.next_offset is not None:
                resume = rank, cut.next_offset
            if writer.due:
                writer.save("{}-{}-".format(*resume))
        if rank == 0:
            ending = skip(whole, "no_pages", "the file holds no response, revisit, resource or WET record")
    except UnreadableError as error:
        ending = skip(whole, error.reason, error.detail)
    except UnavailableError as error:
        failure = error
    if ending:
        writer.add(rank, ending)
    writer.save("{}-{}-".format(*resume))
    progress.tell()
    return Worked(record_bytes, failure)


class _DownloadFailedError(Exception):
    """Carries a failure of the file past the cutter, which takes `UnreadableError` for damage to a record."""


def _cuts(archive: Archive, name: str, start: int) -> Iterator[Cut]:
    def blocks() -> Iterator[bytes]:
        try:
            yield from download(archive, name, start)
        except UnreadableError as error:
            raise _DownloadFailedError(error) from None

    try:
        yield from cut_records(blocks(), start)
    except _DownloadFailedError as carrier:
        raise carrier.args[0] from None
