"""Serve a folder as Common Crawl's data host and index host, from a thread of its own."""

from __future__ import annotations

import asyncio
import os
import re
import socket
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from aiohttp import web

from ccrawl_dask.errors import UsageError
from ccrawl_dask.sample import faults
from ccrawl_dask.sample.cdx import cdx_reply, collinfo_reply, cut_page
from ccrawl_dask.sample.faults import Fault, Request, Rule
from ccrawl_dask.sample.replies import Reply, error_page, file_reply

PAGE_SIZE = 5  # blocks, as on Common Crawl's server
_CDX_PATH = re.compile(r"/(CC-MAIN-[\w-]+)-index")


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

    def __init__(self, root: Path, url: str) -> None:
        self.root = root
        self.data_url = self.index_url = url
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
        if request.path == "/collinfo.json":
            return collinfo_reply(self.root, self.index_url)
        if cdx := _CDX_PATH.fullmatch(request.path):
            reply = cdx_reply(self.root, cdx[1], request.query, self.page_size)
            return cut_page(reply, fault.at_line_end) if isinstance(fault, faults.CutPage) else reply
        wanted = None if isinstance(fault, faults.WholeFile) else request.range
        shift = fault.shift if isinstance(fault, faults.WrongRange) else 0
        return file_reply(str(self.root), request.path, wanted, shift)


@contextmanager
def serve(root: Path | str, host: str = "127.0.0.1", port: int = 0) -> Iterator[Server]:
    """Serve the folder `root` until the block ends. Port 0 takes any free port."""
    if not os.path.isdir(root):
        raise UsageError(f"Cannot serve {root}: it is not a folder")
    try:
        listener = socket.create_server((host, port), backlog=1024)
    except (OSError, OverflowError) as error:
        raise UsageError(f"Cannot listen on {host}:{port}: {error}") from error
    with listener:
        server = Server(Path(root).absolute(), f"http://{host}:{listener.getsockname()[1]}/")
        loop = asyncio.new_event_loop()
        stop = asyncio.Event()

        def run() -> None:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(_listen(server, listener, stop))

        thread = threading.Thread(target=run, name="ccrawl-sample-server", daemon=True)
        thread.start()
        try:
            yield server
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()


async def _listen(server: Server, listener: socket.socket, stop: asyncio.Event) -> None:
    # Cancelling handlers ends a stall as soon as its client gives up.
    handler = web.Server(server._handle, access_log=None, handler_cancellation=True, max_line_size=65536)
    runner = web.ServerRunner(handler, shutdown_timeout=0.01)
    await runner.setup()
    await web.SockSite(runner, listener, backlog=1024).start()
    await stop.wait()
    await runner.cleanup()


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
