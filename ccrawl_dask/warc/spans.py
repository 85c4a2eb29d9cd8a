"""Fetching spans ahead of their reader, and slicing each record out as it streams past."""

from __future__ import annotations

import concurrent.futures
import queue
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass

from ccrawl_dask.archive import loop, retry
from ccrawl_dask.archive.attempt import FileVersion, past_end
from ccrawl_dask.archive.config import Archive, is_http, redact
from ccrawl_dask.archive.requester import Requester
from ccrawl_dask.compute.tasks import POLL_SECONDS, stop_if_cancelled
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


def fetch_spans(archive: Archive, spans: Sequence[Span], lookahead: int = LOOKAHEAD) -> Generator[Fetched]:
    """Every record of every span in order, while up to `lookahead` requests run ahead on the I/O thread."""
    requester = Requester(archive)
    waiting = deque(spans)
    running: deque[tuple[Span, _Slicer, concurrent.futures.Future[None]]] = deque()
    held = 0

    def weight(span: Span) -> int:
        # fsspec hands over a whole span at once, holes and all.
        streams = is_http(span.filename) or ("://" not in span.filename and is_http(archive.data_url))
        return sum(span.lengths) if streams else span.stop - span.offsets[0]

    try:
        while waiting or running:
            while waiting and len(running) < lookahead and held < _BYTES_AHEAD:
                span = waiting.popleft()
                slicer = _Slicer(span)
                running.append((span, slicer, loop.start(_read(requester, span, slicer))))
                held += weight(span)
            span, slicer, reading = running[0]
            for _ in span.offsets:
                yield _take(slicer)
            # The last record can come before the request has been booked as a success.
            reading.result()
            running.popleft()
            held -= weight(span)
    finally:
        for _, _, reading in running:
            reading.cancel()
        loop.start(requester.report()).result()


def _take(slicer: _Slicer) -> Fetched:
    while True:
        stop_if_cancelled()
        try:
            record = slicer.records.get(timeout=POLL_SECONDS)
        except queue.Empty:
            continue
        if not isinstance(record, Fetched):
            raise record
        return record
