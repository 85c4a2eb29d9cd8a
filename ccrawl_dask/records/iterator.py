"""The one way from locations to records. An export, `cc.fetch` and the `fetch` command all iterate over it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import FileVersion, download, read_range
from ccrawl_dask.compute.tasks import stop_if_cancelled
from ccrawl_dask.errors import UnavailableError, UnreadableError
from ccrawl_dask.reasons import REPEATED
from ccrawl_dask.warc.plan import Coalescing, spans
from ccrawl_dask.warc.record import Record, parse_record
from ccrawl_dask.warc.spans import LOOKAHEAD, Fetched, fetch_spans
from ccrawl_dask.warc.whole import cut_records
from ccrawl_dask.warc.zstandard import Frames

T = TypeVar("T")
# `filename`, `offset` and `length`, and whatever else the input says about the record.
Location = dict[str, Any]
Failure = UnreadableError | UnavailableError

# The records of a whole file that stand for no page, and so do not count as locations.
_NOT_PAGES = ("warcinfo", "request", "metadata", "arc_header")


class Wanted(Protocol):
    """Somewhere to read records from."""

    def stored(self, archive: Archive, on_wait: Callable[[], None]) -> Generator[tuple[Location, Fetched]]:
        """Each location with its stored bytes, or with the error that says why there are none."""


@dataclass(frozen=True)
class Chunk:
    """Some locations to read with ranged requests. To be coalesced they must be sorted by file and offset."""

    locations: pa.Table
    coalescing: Coalescing | None
    lookahead: int = LOOKAHEAD
    # If false, records that have arrived do not wait for an earlier request that is slow.
    in_order: bool = True

    def stored(self, archive: Archive, on_wait: Callable[[], None]) -> Generator[tuple[Location, Fetched]]:
        locations, requests = self.locations.to_pylist(), spans(self.locations, self.coalescing)
        # A record of a `.warc.zst` file may need the dictionary at the start of that file.
        frames = lru_cache(8)(lambda name: Frames(partial(read_range, archive, name)))
        with contextlib.closing(
            fetch_spans(archive, requests, self.lookahead, self.in_order, on_wait)
        ) as found:
            for index, fetched in found:
                if isinstance(fetched, bytes):
                    try:
                        fetched = frames(locations[index]["filename"]).standalone(fetched)
                    except (UnreadableError, UnavailableError) as error:
                        fetched = error.with_traceback(None)
                yield locations[index], fetched


@dataclass(frozen=True)
class StreamedFile:
    """A WARC or ARC file to stream from the offset `start`.

    Each location also has `next_offset`: where reading can start again after it, or None inside a gzip
    member. If the download fails, the last location is the file itself, with no offset.
    """

    name: str
    crawl: str | None = None
    start: int = 0
    on_version: Callable[[FileVersion], None] | None = None
    # The offsets of the records that the caller has already.
    known: np.ndarray | None = None

    def unless_known(self, location: Location, record: Fetched) -> Fetched:
        if self.known is not None and location["offset"] in self.known:
            return UnreadableError(REPEATED, "the dataset has dealt with this location already")
        return record

    @property
    def location(self) -> Location:
        return {
            "filename": self.name,
            "offset": None,
            "length": None,
            "next_offset": None,
            "crawl": self.crawl,
        }

    def stored(self, archive: Archive, on_wait: Callable[[], None]) -> Generator[tuple[Location, Fetched]]:
        try:
            for cut in cut_records(self._blocks(archive, on_wait), self.start, partial(self._range, archive)):
                stop_if_cancelled()
                if cut.type not in _NOT_PAGES:
                    place = {"offset": cut.offset, "length": cut.length, "next_offset": cut.next_offset}
                    yield {**self.location, **place}, self.unless_known(place, cut.record)
        except _DownloadFailedError as wrapper:
            yield self.location, wrapper.args[0]

    def _blocks(self, archive: Archive, on_wait: Callable[[], None]) -> Iterator[bytes]:
        try:
            yield from download(archive, self.name, self.start, self.on_version, on_wait)
        except (UnreadableError, UnavailableError) as error:
            raise _DownloadFailedError(error) from None

    def _range(self, archive: Archive, offset: int, length: int) -> bytes:
        try:
            return read_range(archive, self.name, offset, length)
        except UnavailableError as error:
            raise _DownloadFailedError(error) from None


class _DownloadFailedError(Exception):
    """Wraps a failed download, which `cut_records` would otherwise take for one damaged record."""


def as_record(location: Location, stored: bytes) -> Record:
    """The usual `parse` of `read_records`."""
    return parse_record(stored)


def read_records(
    archive: Archive,
    wanted: Wanted,
    parse: Callable[[Location, bytes], T],
    on_wait: Callable[[], None] = lambda: None,
) -> Generator[tuple[Location, T | Failure]]:
    """Each location with `parse` of its stored bytes, or with the error that says why there is no record.

    `on_wait` is called every few seconds while nothing arrives, so that the caller can save its work.
    """
    with contextlib.closing(wanted.stored(archive, on_wait)) as records:
        for location, fetched in records:
            try:
                result = parse(location, fetched) if isinstance(fetched, bytes) else fetched
            except UnreadableError as error:
                result = error.with_traceback(None)
            yield location, result
