"""Fetching spans ahead of their reader, and slicing each record out as it streams past."""

from __future__ import annotations

import concurrent.futures
import queue
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass

from ccrawl_dask.archive import loop, retry
from ccrawl_dask.archive.attempt import FileVersion, past_end
from ccrawl_dask.archive.config import Archive, is_http, redact
from ccrawl_dask.archive.requester import Requester
from ccrawl_dask.compute.tasks import POLL_SECONDS, TaskCancelledError, stop_if_cancelled
from ccrawl_dask.errors import UnavailableError, UnreadableError
from ccrawl_dask.warc.payload import LARGEST, too_large

# Enough for one record a request to keep a core converting at a quarter of a second of latency.
LOOKAHEAD = 32
_BYTES_AHEAD = 64 << 20

# A record's stored bytes, or why there are none.
Fetched = bytes | UnreadableError | UnavailableError


@dataclass(frozen=True)
class Span:
    """Records of one file, sorted by offset, that one request reads."""

    filename: str
    offsets: Sequence[int]
    lengths: Sequence[int]

    @property
    def stop(self) -> int:
        return max(map(int.__add__, self.offsets, self.lengths))

    def url(self, archive: Archive) -> str:
        """Where to request it. Raises `UnreadableError` for a span that is not worth a request."""
        if min(self.lengths) > LARGEST:
            raise too_large("the record")
        if not any(self.lengths):
            raise UnreadableError("bad_location", "the length is 0")
        return archive.url(self.filename)


class _Slicer:
    """A sink that keeps a span's records and drops the holes between them."""

    def __init__(self, span: Span) -> None:
        self.records: queue.SimpleQueue[bytes | Exception] = queue.SimpleQueue()
        self.size: int | None = None
        self._span, self._stop = span, span.stop
        self._next = 0
        # `_held` is the file from the next record's offset up to `_position`.
        self._held = bytearray()
        self._position = 0

    def wanted(self) -> tuple[int, int]:
        self._held.clear()
        self._position = self._span.offsets[min(self._next, len(self._span.offsets) - 1)]
        return self._position, self._stop

    def opened(self, version: FileVersion) -> None:
        self.size = version.size

    async def feed(self, data: bytes) -> None:
        offsets = self._span.offsets
        if self._next < len(offsets):
            self._held += memoryview(data)[max(0, offsets[self._next] - self._position) :]
        self._position += len(data)
        while self._next < len(offsets) and offsets[self._next] + self._length() <= self._position:
            self._give(bytes(memoryview(self._held)[: self._length()]))

    def finish(self, failure: Exception) -> None:
        """Account for every record that is left. One that lies inside a failed one may still be whole."""
        while self._next < len(self._span.offsets):
            whole = 0 < self._length() <= len(self._held)
            self._give(bytes(self._held[: self._length()]) if whole else failure)

    def _length(self) -> int:
        return self._span.lengths[self._next]

    def _give(self, record: bytes | Exception) -> None:
        offsets = self._span.offsets
        self.records.put(record)
        self._next += 1
        if self._next < len(offsets):
            del self._held[: offsets[self._next] - offsets[self._next - 1]]


async def _read(requester: Requester, span: Span, slicer: _Slicer) -> None:
    try:
        url = span.url(requester.archive)
        await retry.pull(requester, url, slicer)
        slicer.finish(past_end(redact(url), slicer.size))
    except Exception as error:
        slicer.finish(error.with_traceback(None) if isinstance(error, Fetched) else error)


@dataclass
class _Request:
    """A span that is being read. `next` and `end` number its records among those of all spans."""

    slicer: _Slicer
    reading: concurrent.futures.Future[None]
    next: int
    end: int
    weight: int

    def take(self, wait: float = 0) -> tuple[int, Fetched] | None:
        """Its next record with that record's number, if it arrives within `wait` seconds."""
        try:
            record = self.slicer.records.get(timeout=wait)
        except queue.Empty:
            return None
        if not isinstance(record, Fetched):
            raise record
        self.next += 1
        return self.next - 1, record


def fetch_spans(
    archive: Archive, spans: Sequence[Span], lookahead: int, in_order: bool, on_wait: Callable[[], None]
) -> Generator[tuple[int, Fetched]]:
    """Every record of the spans with its number, while up to `lookahead` requests run on the I/O thread.

    Unless `in_order`, records that have arrived are given out while an earlier request is still waiting,
    and also before the task ends because it was cancelled.
    """
    requester = Requester(archive)
    waiting, running = deque(spans), deque[_Request]()
    held = numbered = 0

    def arrived_later() -> Iterator[tuple[int, Fetched]]:
        for request in () if in_order else running:
            yield from iter(request.take, None)

    try:
        while waiting or running:
            while waiting and len(running) < lookahead and held < _BYTES_AHEAD:
                span = waiting.popleft()
                slicer, first, numbered = _Slicer(span), numbered, numbered + len(span.offsets)
                reading = loop.start(_read(requester, span, slicer))
                running.append(_Request(slicer, reading, first, numbered, _weight(archive, span)))
                held += running[-1].weight
            oldest, idle = running[0], loop.Idle(on_wait)
            while oldest.next < oldest.end:
                stop_if_cancelled()
                if record := oldest.take(POLL_SECONDS):
                    yield record
                    idle.reset()
                else:
                    yield from arrived_later()
                    idle.tick()
            # The last record can arrive before the request has been counted as a success.
            oldest.reading.result()
            held -= running.popleft().weight
    except TaskCancelledError:
        for request in running:
            request.reading.cancel()
        yield from arrived_later()
        raise
    finally:
        for request in running:
            request.reading.cancel()
        loop.start(requester.report()).result()


def _weight(archive: Archive, span: Span) -> int:
    """The memory that reading a span takes. HTTP streams it; fsspec returns all of it, holes included."""
    streams = is_http(span.filename) or ("://" not in span.filename and is_http(archive.data_url))
    return sum(span.lengths) if streams else span.stop - span.offsets[0]
