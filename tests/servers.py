"""Serve any folder as Common Crawl's hosts, with a log of the requests and with faults switched on.

    with serve(root) as server:
        server.fault = Status(503, retry_after=1)                          # every request
        server.fault = matching("warc", first(2, Reset()))                 # a regex on the path and query
        server.fault = lambda request: Stall() if request.range else None  # or any function

`python -m tests.servers FOLDER LATENCY` prints its URL and serves until it is stopped.
"""

from __future__ import annotations

import asyncio
import os
import re
import socket
import stat
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from email.utils import formatdate
from http.client import responses
from pathlib import Path

from aiohttp import web

from ccrawl_dask.sample.server import listening
from tests import faults
from tests.cdx_server import PAGE_SIZE, ROWS_TYPE, index_reply
from tests.faults import Fault, Request, Rule

_CHUNK = 256 * 1024
_RANGE = re.compile(r"bytes=(\d{0,19})-(\d{0,19})")


@dataclass(frozen=True)
class Slice:
    """A range of a file, which is read only as it is sent."""

    path: str
    start: int
    length: int

    def __len__(self) -> int:
        return self.length


@dataclass(frozen=True)
class Reply:
    """A status, headers and a body. A `chunked` one does not declare its length."""

    status: int
    headers: dict[str, str]
    body: bytes | Slice = b""
    chunked: bool = False

    def chunks(self, start: int, end: int) -> Iterator[bytes]:
        """Bytes `start` to `end` of the body, a little at a time."""
        if isinstance(self.body, bytes):
            yield self.body[start:end]
            return
        descriptor = os.open(self.body.path, os.O_RDONLY)
        try:
            for at in range(start, end, _CHUNK):
                yield os.pread(descriptor, min(_CHUNK, end - at), self.body.start + at)
        finally:
            os.close(descriptor)


def error_page(status: int) -> Reply:
    """The HTML that a proxy answers with."""
    title = f"{status} {responses.get(status, 'Error')}"
    page = f"<html>\r\n<head><title>{title}</title></head>\r\n<body><h1>{title}</h1></body>\r\n</html>\r\n"
    return Reply(status, {"Content-Type": "text/html"}, page.encode())


def file_reply(root: str, path: str, range_header: str | None, shift: int = 0) -> Reply:
    """The file at the URL's `path`, or one range of it moved by `shift`.

    As on S3, there is no listing, and a header that is not one valid range gets the whole file.
    """
    if ".." in path.split("/"):
        return error_page(404)
    try:
        found = os.stat(root + path)
    except (OSError, ValueError):
        return error_page(404)
    if not stat.S_ISREG(found.st_mode):
        return error_page(404)
    size = found.st_size
    headers = {
        "Content-Type": "application/octet-stream",
        "Accept-Ranges": "bytes",
        "ETag": f'"{size:x}-{found.st_mtime_ns:x}"',
        "Last-Modified": formatdate(found.st_mtime, usegmt=True),
    }
    wanted = _parse_range(range_header, size)
    if wanted is None:
        return Reply(200, headers, Slice(root + path, 0, size))
    start, end = wanted
    if start >= size:
        return Reply(416, {"Content-Range": f"bytes */{size}"})
    start = min(max(start + shift, 0), size - 1)
    end = min(max(end + shift, start + 1), size)
    headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    return Reply(206, headers, Slice(root + path, start, end - start))


def _parse_range(header: str | None, size: int) -> tuple[int, int] | None:
    match = _RANGE.fullmatch(header or "")
    if not match or not any(match.groups()):
        return None
    first, last = match.groups()
    if not first:
        return max(size - int(last), 0), size
    if not last:
        return int(first), size
    return (int(first), int(last) + 1) if int(first) <= int(last) else None


def cut_page(reply: Reply, at_line_end: bool) -> Reply:
    """The first half of a page of rows, ending at a line's end or inside a line."""
    if reply.headers.get("Content-Type") != ROWS_TYPE or not isinstance(reply.body, bytes):
        return reply
    lines = reply.body.splitlines(keepends=True)
    half = len(lines) // 2
    torn = b"" if at_line_end else lines[half][: len(lines[half]) // 2]
    return Reply(200, reply.headers, b"".join(lines[:half]) + torn, chunked=True)


class Server:
    """A running server. Its attributes may be set at any time, from any thread.

    Attributes:
        data_url: The root of the files.
        index_url: The root of `collinfo.json` and the CDX endpoints.
        log: The requests so far, in order of arrival, kept while `logging` is true.
        requests: How many have arrived, logged or not.
        peak: The most that were open at once.
        latency: Seconds to wait before each reply.
        page_size: Blocks in a CDX page, unless the request says.
        fault: Called with each request; if it returns a fault, the reply has that fault.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.data_url = self.index_url = ""
        self.log: list[Request] = []
        self._open = 0
        self.reset()

    def reset(self) -> None:
        """Forget the traffic so far, and behave well from now on."""
        self.log.clear()
        self.logging = True
        self.requests = 0
        self.peak = 0
        self.latency = 0.0
        self.page_size = PAGE_SIZE
        self.fault: Rule | None = None

    async def _handle(self, raw: web.BaseRequest) -> web.StreamResponse:
        request = Request(
            time=time.monotonic(),
            method=raw.method,
            path=raw.path,
            query=raw.rel_url.raw_query_string,
            params=raw.query,
            range=raw.headers.get("Range"),
            headers=raw.headers,
        )
        if self.logging:
            self.log.append(request)
        self.requests += 1
        self._open += 1
        self.peak = max(self.peak, self._open)
        try:
            rule = self.fault
            fault = rule(request) if rule else None
            if self.latency:
                await asyncio.sleep(self.latency)
            return await _send(raw, request, self._reply(request, fault), fault)
        finally:
            self._open -= 1

    def _reply(self, request: Request, fault: Fault | None) -> Reply:
        if isinstance(fault, faults.Status):
            reply = error_page(fault.code)
            reply.headers.update(fault.headers)
            if fault.retry_after is not None:
                reply.headers["Retry-After"] = str(fault.retry_after)
            return reply if fault.body is None else replace(reply, body=fault.body)
        if isinstance(fault, faults.Redirect):
            return Reply(fault.code, {"Location": fault.url, **dict(fault.headers)})
        if request.method not in ("GET", "HEAD"):
            return error_page(405)
        if answer := index_reply(self.root, self.index_url, request.path, request.query, self.page_size):
            reply = Reply(answer.status, {"Content-Type": answer.content_type}, answer.body, chunked=True)
            return cut_page(reply, fault.at_line_end) if isinstance(fault, faults.CutPage) else reply
        wanted = None if isinstance(fault, faults.WholeFile) else request.range
        shift = fault.shift if isinstance(fault, faults.WrongRange) else 0
        return file_reply(str(self.root), request.path, wanted, shift)


@contextmanager
def serve(root: Path | str, host: str = "127.0.0.1") -> Iterator[Server]:
    """Serve the folder `root` until the block ends."""
    server = Server(Path(root).absolute())
    with listening(server._handle, host) as url:
        server.data_url = server.index_url = url
        yield server


async def _send(
    raw: web.BaseRequest, request: Request, reply: Reply, fault: Fault | None
) -> web.StreamResponse:
    response = web.StreamResponse(status=reply.status, headers=reply.headers)
    size = len(reply.body)
    if isinstance(fault, faults.ShortBody) and fault.declared:
        size, fault = _position(fault.keep, size), None
    if not reply.chunked:
        response.content_length = size
    if raw.method == "HEAD":
        size = 0

    async def write(start: int, end: int, flip: bool = False) -> None:
        request.status = reply.status
        await response.prepare(raw)
        for chunk in reply.chunks(start, end):
            request.sent += len(chunk)
            await response.write(bytes(byte ^ 0xFF for byte in chunk) if flip else chunk)

    with suppress(ConnectionError):  # a client may leave at any moment
        match fault:
            case faults.ShortBody(keep):
                await write(0, _position(keep, size))
                _hang_up(raw, reset=False)
            case faults.Reset(after):
                if after is not None:
                    await write(0, min(after, size))
                _hang_up(raw, reset=True)
            case faults.Stall(seconds, after):
                if after is not None:
                    await write(0, min(after, size))
                await asyncio.sleep(seconds)
                await write(request.sent, size)
            case faults.FlippedByte(at):
                at = _position(at, size)
                await write(0, at)
                await write(at, min(at + 1, size), flip=True)
                await write(request.sent, size)
            case _:
                await write(0, size)
    return response


def _position(chosen: int | None, size: int) -> int:
    return size // 2 if chosen is None else min(chosen, size)


def _hang_up(raw: web.BaseRequest, *, reset: bool) -> None:
    transport = raw.transport
    if transport is None:
        return
    if reset:
        # Lingering for no time makes the close a TCP reset.
        linger = struct.pack("ii", 1, 0)
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        transport.abort()
    else:
        transport.close()


if __name__ == "__main__":
    with serve(sys.argv[1]) as served:
        served.logging, served.latency = False, float(sys.argv[2])
        print(served.data_url, flush=True)
        threading.Event().wait()
