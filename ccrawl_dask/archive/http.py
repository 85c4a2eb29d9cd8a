"""One attempt at an HTTP request, with the status, the headers and the length of its reply checked."""

from __future__ import annotations

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator, Callable

import aiohttp
from yarl import URL

from ccrawl_dask.archive.attempt import LONGEST_PAUSE, THROTTLING, BadReplyError, FileVersion, Sink, past_end
from ccrawl_dask.archive.config import redact
from ccrawl_dask.archive.requester import Requester
from ccrawl_dask.archive.send import follow, pause_asked_for, request_file
from ccrawl_dask.errors import UnreadableError

# Statuses that are worth a retry. 401 and 407 are, because credentials can be renewed and the file is fine.
_TEMPORARY = (401, 407, 408, 425, *THROTTLING)
# A reply that is slower than this many bytes per second counts as stalled.
_TRICKLE = 256
# An unfiltered CDX page is under 10 MB.
_LONGEST_ANSWER = 256 << 20
_ERROR_BYTES = 4096
_CONTENT_RANGE = re.compile(r"bytes[ =](\d{1,20})-(\d{1,20})/(\d{1,20}|\*)", re.IGNORECASE)


async def pull(requester: Requester, url: str, sink: Sink, check: Callable[[], None]) -> None:
    """Feed `sink` the range that it wants, or as much of it as the file has."""
    start, stop = sink.wanted()
    headers = {"Accept-Encoding": "identity"}
    if start < 0:
        headers["Range"] = f"bytes={start}"
    elif start or stop is not None:
        headers["Range"] = f"bytes={start}-{'' if stop is None else stop - 1}"
    async with _reply(requester, url, headers, check, is_file=True) as reply:
        # A server that ignores ranges can still resume a download: the bytes before `start` are dropped.
        unwanted = start if reply.status == 200 and start > 0 and stop is None else 0
        expected, size = _checked_lengths(reply, redact(url), start - unwanted, stop)
        sink.opened(FileVersion(size, reply.headers.get("ETag", ""), reply.headers.get("Last-Modified", "")))
        received = 0
        async for data in _body(requester, reply):
            received += len(data)
            if expected is not None and received > expected:
                raise BadReplyError(f"the body is longer than the {expected:,} bytes announced")
            if received > unwanted:
                await sink.feed(data[unwanted - received :])
        if received < (least := max(expected or 0, unwanted)):
            raise BadReplyError(f"the body ended after {received:,} of {least:,} bytes")


async def get(requester: Requester, url: str, params: list[tuple[str, str]]) -> tuple[int, bytes]:
    """The status and body of a small answer, such as an index page."""
    full = str(URL(url).extend_query(params))
    async with _reply(requester, full, {"Accept-Encoding": "gzip"}, lambda: None, is_file=False) as reply:
        body = bytearray()
        async for data in _body(requester, reply):
            body += data
            if len(body) > _LONGEST_ANSWER:
                raise UnreadableError("too_large", f"{redact(url)} answered with more than 256 MiB")
        return reply.status, bytes(body)


def _checked_lengths(
    reply: aiohttp.ClientResponse, name: str, start: int, stop: int | None
) -> tuple[int | None, int | None]:
    """The lengths of the body and of the file. Raises unless the headers describe the range asked for."""
    status, length = reply.status, reply.content_length
    if status in (404, 410):
        raise UnreadableError("not_found", f"{name} answered {status}")
    if status == 416:
        total = reply.headers.get("Content-Range", "").rpartition("/")[2]
        raise past_end(name, int(total) if total.isdecimal() else None)
    if status >= 400:
        raise UnreadableError("refused", f"{name} answered {status}")
    if status == 200 and start == 0 and stop in (None, length):
        return length, length
    if status != 206:
        raise BadReplyError(f"status {status} instead of the range asked for")
    header = reply.headers.get("Content-Range", "")
    if match := _CONTENT_RANGE.fullmatch(header.strip()):
        first, end = int(match[1]), int(match[2]) + 1
        size = None if match[3] == "*" else int(match[3])
        if size is not None:
            start, stop = max(0, size + start) if start < 0 else start, min(stop or size, size)
        if first < end and (first, end) == (start, stop) and length in (None, end - first):
            return end - first, size
    raise BadReplyError(f"Content-Range {header[:80]!r} with a length of {length} is not the range asked for")


async def _body(requester: Requester, reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """aiohttp drops unread data when a connection breaks, so callers should await nothing else meanwhile."""
    waited = received = 0.0
    while True:
        before = time.monotonic()
        if not (data := await reply.content.readany()):
            return
        waited += time.monotonic() - before
        received += len(data)
        requester.count("bytes", len(data))
        if waited > requester.archive.timeout + received / _TRICKLE:
            raise BadReplyError("the reply was too slow")
        yield data


@contextlib.asynccontextmanager
async def _reply(
    requester: Requester, url: str, headers: dict[str, str], check: Callable[[], None], *, is_file: bool
) -> AsyncIterator[aiohttp.ClientResponse]:
    try:
        if is_file:
            reply = await request_file(requester, url, headers, check)
        else:
            reply, _ = await follow(requester, url, headers, check)
        try:
            if reply.status in _TEMPORARY or reply.status >= 500:
                pause = pause_asked_for(reply.headers)
                if reply.status in THROTTLING:
                    await requester.slow_down(str(reply.url), min(pause, LONGEST_PAUSE))
                if reply.status == 403 and await _says_denied(reply):
                    raise BadReplyError("status 403 (AccessDenied)", 403, pause, denied=True)
                raise BadReplyError(f"status {reply.status}", reply.status, pause)
            yield reply
        finally:
            if reply.content.is_eof():
                reply.release()
            else:  # the rest of the body may be a gigabyte, so drop the connection rather than drain it
                reply.close()
    except TimeoutError:
        raise BadReplyError(f"no answer for {requester.archive.timeout:g} s") from None
    except aiohttp.InvalidURL:
        raise UnreadableError("bad_location", f"{redact(url)!r} is not a URL") from None
    except aiohttp.ClientResponseError as error:
        # Its text holds the URL, which may be signed, or the proxy's, which may have a password.
        raise BadReplyError(
            f"an invalid or refused HTTP exchange ({error.status} {error.message[:80]!r})"
        ) from None
    except (aiohttp.ClientError, ConnectionError) as error:
        raise BadReplyError(f"{type(error).__name__}: {error}") from None


async def _says_denied(reply: aiohttp.ClientResponse) -> bool:
    """Whether a 403 is S3's or CloudFront's denial. A rate limiter's 403 has another body."""
    try:
        start = await reply.content.readexactly(_ERROR_BYTES)
    except asyncio.IncompleteReadError as short:
        start = short.partial
    return b"AccessDenied" in start
