"""The words that HTTP and fsspec share about one try at reading bytes."""

from __future__ import annotations

from typing import Protocol

from ccrawl_dask.errors import UnreadableError

THROTTLING = (403, 429, 503)
# Seconds. A host that asks for a longer wait ends the run, which can be resumed.
LONGEST_PAUSE = 600.0


class BadReplyError(Exception):
    """This try failed, and the next may not."""

    def __init__(self, cause: str, status: int = 0, retry_after: float = 0.0) -> None:
        super().__init__(cause)
        self.status = status
        self.retry_after = retry_after


class Sink(Protocol):
    """Takes the bytes of one range in order, over as many tries as that needs."""

    def wanted(self) -> tuple[int, int | None]:
        """Start a try: the range still needed. No stop means to the end; a start below 0 counts from it."""

    def opened(self, size: int | None) -> None:
        """The reply is right, and says this of the file's size."""

    async def feed(self, data: bytes) -> None: ...


class Collector:
    """A sink that keeps all of a range."""

    def __init__(self, start: int, stop: int | None) -> None:
        self._range = start, stop
        self.blocks: list[bytes] = []
        self.size: int | None = None

    def wanted(self) -> tuple[int, int | None]:
        self.blocks = []
        return self._range

    def opened(self, size: int | None) -> None:
        self.size = size

    async def feed(self, data: bytes) -> None:
        self.blocks.append(data)


def past_end(name: str, size: int | None) -> UnreadableError:
    known = "" if size is None else f", which has {size:,} bytes"
    return UnreadableError("past_end", f"the range passes the end of {name}{known}")
