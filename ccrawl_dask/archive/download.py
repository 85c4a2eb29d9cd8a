"""Streaming a whole file, and resuming where the connection broke."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Generator

from ccrawl_dask.archive import loop, retry
from ccrawl_dask.archive.attempt import BadReplyError, HeadersOnly
from ccrawl_dask.archive.attempt import FileVersion as FileVersion
from ccrawl_dask.archive.config import Archive, redact
from ccrawl_dask.archive.requester import Requester
from ccrawl_dask.errors import UnavailableError, UnreadableError

_BLOCK = 1 << 20
_BLOCKS_AHEAD = 16
_REPLACED = "the file was replaced while it was being read"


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
