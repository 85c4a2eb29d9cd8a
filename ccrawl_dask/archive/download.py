"""A whole file as a stream, picked up where it broke."""

from __future__ import annotations

import asyncio
from collections.abc import Generator

from ccrawl_dask.archive import loop, retry
from ccrawl_dask.archive.attempt import BadReplyError
from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.gate import Gate
from ccrawl_dask.errors import UnreadableError

_BLOCK = 1 << 20
_BLOCKS_AHEAD = 16


class _Pipe:
    """A sink that stays a bounded way ahead of its reader."""

    def __init__(self, url: str, position: int) -> None:
        self.blocks: asyncio.Queue[bytes | Exception | None] = asyncio.Queue(_BLOCKS_AHEAD)
        self._url, self._position = url, position
        self._size: int | None = None
        self._held = bytearray()

    def wanted(self) -> tuple[int, None]:
        return self._position, None

    def opened(self, size: int | None) -> None:
        if None not in (size, self._size) and size != self._size:
            raise BadReplyError(f"a file of {size:,} bytes, which had {self._size:,}")
        self._size = self._size or size

    async def feed(self, data: bytes) -> None:
        self._position += len(data)
        self._held += data
        if len(self._held) >= _BLOCK:
            await self._flush()

    async def _flush(self) -> None:
        block, self._held = bytes(self._held), bytearray()
        for first in range(0, len(block), 2 * _BLOCK):
            await self.blocks.put(block[first : first + 2 * _BLOCK])

    async def fill(self, gate: Gate) -> None:
        ending: Exception | None = None
        try:
            # Where the server states no size, only asking for more shows that a reply was not cut.
            before = -1
            while before < self._position != self._size:
                before = self._position
                await retry.pull(gate, self._url, self)
        except Exception as error:
            # A download that broke exactly at the end resumes past it.
            if not (isinstance(error, UnreadableError) and error.reason == "past_end"):
                ending = error
        await self._flush()
        await gate.report()
        await self.blocks.put(ending)


def download(archive: Archive, name: str, start: int = 0) -> Generator[bytes]:
    """The bytes of a file from `start` on, in blocks, fetched while the caller works on earlier ones."""
    pipe = _Pipe(archive.url(name), start)
    filling = loop.start(pipe.fill(Gate(archive)))
    try:
        while (block := loop.wait(pipe.blocks.get())) is not None:
            if isinstance(block, Exception):
                raise block
            yield block
    finally:
        filling.cancel()
