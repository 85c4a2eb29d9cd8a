"""The types and errors that describe one attempt to read bytes, over HTTP or through fsspec."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from ccrawl_dask.errors import CcrawlError, UnreadableError

THROTTLING = (403, 429, 503)
# Seconds. A host that asks for a longer wait ends the run, which can be resumed.
LONGEST_PAUSE = 600.0


class BadReplyError(Exception):
    """This attempt failed, but a retry may succeed."""

    def __init__(
        self,
        cause: str,
        status: int = 0,
        retry_after: float = 0.0,
        *,
        denied: bool = False,
        routine: bool = False,
    ) -> None:
        super().__init__(cause)
        self.status = status
        self.retry_after = retry_after
        # The host said that we may not read this, as opposed to that we are too fast.
        self.denied = denied
        # The host fails some requests like this in normal operation, and expects a prompt retry.
        self.routine = routine


class AccessDeniedError(CcrawlError):
    """The host refuses to let us read, so running again would not help."""


@dataclass(frozen=True)
class FileVersion:
    """What a host says about a file that changes when the file is replaced. Any of it may be unknown.

    A mirror has the same `size` for a file, but its own `etag` and `modified`.
    """

    size: int | None = None
    etag: str = ""
    modified: str = ""

    def differs_from(self, other: FileVersion) -> bool:
        """Whether two answers from one host show that the file was replaced between them."""
        if None not in (self.size, other.size) and self.size != other.size:
            return True
        if self.etag and other.etag:
            return self.etag != other.etag
        return bool(self.modified and other.modified) and self.modified != other.modified


class Sink(Protocol):
    """Receives the bytes of one range in order, over as many attempts as it takes."""

    def wanted(self) -> tuple[int, int | None]:
        """Start an attempt, and give the range still needed. None is the end; a negative start counts from it."""

    def opened(self, version: FileVersion) -> None:
        """The reply's headers are valid, and describe this version of the file."""

    async def feed(self, data: bytes) -> None: ...


class Collector:
    """A sink that keeps all of a range."""

    def __init__(self, start: int, stop: int | None) -> None:
        self._range = start, stop
        self.blocks: list[bytes] = []
        self.version = FileVersion()

    def wanted(self) -> tuple[int, int | None]:
        self.blocks = []
        return self._range

    def opened(self, version: FileVersion) -> None:
        self.version = version

    async def feed(self, data: bytes) -> None:
        self.blocks.append(data)


class HeadersOnly(Collector):
    """A sink that ends the request once the headers are in, by raising `UnreadableError`."""

    def __init__(self) -> None:
        super().__init__(0, None)

    def opened(self, version: FileVersion) -> None:
        self.version = version
        raise UnreadableError("measured", "")


def past_end(name: str, size: int | None) -> UnreadableError:
    known = "" if size is None else f", which has {size:,} bytes"
    return UnreadableError("past_end", f"the range passes the end of {name}{known}")
