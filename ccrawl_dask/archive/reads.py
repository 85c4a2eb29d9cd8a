"""Blocking reads for any thread or task: checked, retried, rate limited for the whole cluster, and counted.

They raise `UnreadableError` when trying again cannot help, and `UnavailableError` when it might.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Generator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ccrawl_dask.archive import loop, retry, stores
from ccrawl_dask.archive.attempt import AccessDeniedError, Collector, HeadersOnly, past_end
from ccrawl_dask.archive.attempt import BadReplyError as BadReplyError
from ccrawl_dask.archive.attempt import FileVersion as FileVersion
from ccrawl_dask.archive.config import Archive, is_http, redact
from ccrawl_dask.archive.requester import Requester
from ccrawl_dask.errors import UnavailableError, UnreadableError

T = TypeVar("T")
_AT_ONCE = 16
_BLOCK = 1 << 20
_BLOCKS_AHEAD = 16
_REPLACED = "the file was replaced while it was being read"


@dataclass(frozen=True)
class Traffic:
    """What was requested and downloaded, including retries and the gaps between records."""

    requests: int = 0
    bytes: int = 0
    # For progress only: work that is done again after a worker's death counts twice.
    records: int = 0


def traffic(archive: Archive) -> Traffic:
    """The whole cluster's traffic so far through an archive from `for_run`."""
    return Traffic(**loop.wait(Requester(archive).totals()))


def count_records(archive: Archive, records: int) -> None:
    """Add to the `records` of the run's traffic, without waiting."""
    loop.start(Requester(archive).call_budget("count", archive.run_id, {"records": records}))


def read_range(archive: Archive, name: str, offset: int, length: int) -> bytes:
    """Exactly these bytes of a file."""
    return read_ranges(archive, [(name, offset, length)])[0]


def read_ranges(archive: Archive, ranges: Sequence[tuple[str, int, int]]) -> list[bytes]:
    """Exactly the bytes of each (name, offset, length), read concurrently."""
    requester, slots = Requester(archive), asyncio.Semaphore(_AT_ONCE)

    async def read(name: str, offset: int, length: int) -> bytes:
        if not length:
            return b""
        async with slots:
            data, size = await _collect(requester, name, offset, offset + length)
        if len(data) < length:
            raise past_end(redact(archive.url(name)), size)
        return data

    async def read_all() -> list[bytes]:
        reads = [asyncio.ensure_future(read(*one)) for one in ranges]
        try:
            return await asyncio.gather(*reads)
        finally:
            for one in reads:
                one.cancel()

    return _finish(requester, read_all())


def read_window(archive: Archive, name: str, offset: int, length: int) -> tuple[bytes, int]:
    """Up to `length` bytes, fewer only at the file's end, and the file's size. `offset=-n` is the last n."""
    requester, url = Requester(archive), archive.url(name)
    stop = None if offset < 0 else offset + length
    data, size = _finish(requester, _collect(requester, name, offset, stop))
    if size is None:
        if is_http(url):
            raise UnreadableError("refused", f"the server does not say how long {redact(url)} is")
        size = loop.wait(stores.size(archive, url))
    return data, size


def file_size(archive: Archive, name: str) -> int | None:
    """The size of a file, if its server gives it. The reply is closed once its headers are in."""
    requester, sink = Requester(archive), HeadersOnly()
    with contextlib.suppress(UnreadableError):
        _finish(requester, retry.pull(requester, archive.url(name), sink))
    return sink.version.size


def is_served(archive: Archive, name: str) -> bool:
    """Whether the first byte of a file can be read now, within the archive's retries."""
    try:
        read_range(archive, name, 0, 1)
    except (UnreadableError, UnavailableError, AccessDeniedError):
        return False
    return True


def read_file(archive: Archive, name: str) -> bytes:
    """All of a file that is small enough to hold."""
    requester = Requester(archive)
    return _finish(requester, _collect(requester, name, 0, None))[0]


def ask(archive: Archive, url: str, params: list[tuple[str, str]], parse: Callable[[int, bytes], T]) -> T:
    """GET `url` and give `parse(status, body)`, which raises `BadReplyError` to have it retried.

    Throttling, server errors and broken connections are retried without reaching `parse`.
    """
    requester = Requester(archive)
    return _finish(requester, retry.ask(requester, url, params, parse))


async def _collect(requester: Requester, name: str, start: int, stop: int | None) -> tuple[bytes, int | None]:
    sink = Collector(start, stop)
    await retry.pull(requester, requester.archive.url(name), sink)
    return b"".join(sink.blocks), sink.version.size


def _finish(requester: Requester, reading: Coroutine[Any, Any, T]) -> T:
    async def read_and_report() -> T:
        try:
            return await reading
        finally:
            await requester.report()

    return loop.wait(read_and_report())


class _Pipe:
    """A sink that stays at most a few blocks ahead of its reader."""

    def __init__(self, url: str, position: int) -> None:
        # The file's version, then its blocks, then an error or None for the end.
        self.queue: asyncio.Queue[FileVersion | bytes | Exception | None] = asyncio.Queue(_BLOCKS_AHEAD)
        self._url, self._position = url, position
        self._version: FileVersion | None = None
        self._size: int | None = None
        self._held = bytearray()

    def wanted(self) -> tuple[int, None]:
        return self._position, None

    def opened(self, version: FileVersion) -> None:
        if self._version is None:
            self._version = version
            self.queue.put_nowait(version)
        elif version.differs_from(self._version):
            raise BadReplyError(_REPLACED)
        if self._size is None:
            self._size = version.size

    async def feed(self, data: bytes) -> None:
        self._position += len(data)
        self._held += data
        if len(self._held) >= _BLOCK:
            await self._flush()

    async def _flush(self) -> None:
        block, self._held = bytes(self._held), bytearray()
        for first in range(0, len(block), 2 * _BLOCK):
            await self.queue.put(block[first : first + 2 * _BLOCK])

    async def fill(self, requester: Requester) -> None:
        ending: Exception | None = None
        try:
            await self._read_to_end(requester)
        except Exception as error:
            ending = error
        await self._flush()
        await requester.report()
        await self.queue.put(ending)

    async def _read_to_end(self, requester: Requester) -> None:
        try:
            # If the server gives no size, only asking for more shows that a reply was not cut short.
            before = -1
            while before < self._position != self._size:
                before = self._position
                await retry.pull(requester, self._url, self)
        except UnreadableError as error:
            # A download that broke exactly at the end asks for a range past the end, which is no error.
            if error.reason != "past_end":
                raise
            if self._version is None:
                headers = HeadersOnly()
                with contextlib.suppress(UnreadableError):
                    await retry.pull(requester, self._url, headers)
                self.opened(headers.version)
            elif self._position < (self._size or 0):
                raise UnavailableError(f"{redact(self._url)}: {_REPLACED}") from None


def download(
    archive: Archive,
    name: str,
    start: int = 0,
    on_version: Callable[[FileVersion], None] | None = None,
    on_wait: Callable[[], None] = lambda: None,
) -> Generator[bytes]:
    """The bytes of a file from `start` on, in blocks, fetched while the caller works on earlier ones.

    `on_version` is called once, in the caller's thread and before the first block, even if no bytes are
    left. It may raise to stop the download. All blocks come from that version of the file: if the file is
    replaced meanwhile, the download ends with `UnavailableError`. `on_wait` is called every few
    seconds while nothing arrives.
    """
    pipe = _Pipe(archive.url(name), start)
    filling = loop.start(pipe.fill(Requester(archive)))
    try:
        while (item := loop.wait(pipe.queue.get(), on_wait)) is not None:
            if isinstance(item, Exception):
                raise item
            if isinstance(item, bytes):
                yield item
            elif on_version:
                on_version(item)
    finally:
        filling.cancel()
