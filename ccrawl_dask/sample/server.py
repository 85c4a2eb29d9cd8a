"""Serve the sample as Common Crawl's data host and index host, from a thread of its own."""

from __future__ import annotations

import asyncio
import atexit
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from aiohttp import web

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.compute.scratch import scratch_folder
from ccrawl_dask.errors import UsageError
from ccrawl_dask.sample.build import build_sample
from ccrawl_dask.sample.cdx import index_reply

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class Sample(ExitStack):
    """The sample, served until `close`, the end of a `with` block, or the interpreter's exit."""

    # Its endpoints, to pass as `archive=`.
    archive: Archive
    # Its folder, which also holds locations.jsonl, urls.txt and the dataset existing/.
    root: Path

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        query = request.rel_url.raw_query_string
        if reply := index_reply(self.root, self.archive.index_url, request.path, query):
            return web.Response(
                status=reply.status, headers={"Content-Type": reply.content_type}, body=reply.body
            )
        file = self.root / request.path.lstrip("/")
        return web.FileResponse(file) if ".." not in request.path.split("/") else web.Response(status=404)


def open_sample(*, port: int = 0) -> Sample:
    """Build the sample in a scratch folder and serve it on 127.0.0.1.

    >>> with open_sample() as sample:
    ...     (sample.root / "urls.txt").exists()
    True
    """
    sample = Sample()
    sample.root = sample.enter_context(scratch_folder()) / "sample"
    atexit.register(sample.close)
    build_sample(sample.root)
    url = sample.enter_context(listening(sample._answer, port=port))
    sample.archive = Archive(url, url)
    return sample


@contextmanager
def listening(handler: Handler, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Answer requests at the URL that this gives, until the block ends. Port 0 takes any free port."""
    try:
        listener = socket.create_server((host, port), backlog=1024)
    except (OSError, OverflowError) as error:
        raise UsageError(f"Cannot listen on {host}:{port}: {error}") from error
    loop, stop = asyncio.new_event_loop(), asyncio.Event()

    async def listen() -> None:
        server = web.Server(handler, access_log=None, handler_cancellation=True, max_line_size=65536)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()
        await stop.wait()
        await runner.cleanup()

    def run() -> None:
        with listener, asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(listen())

    url, thread = (
        f"http://{host}:{listener.getsockname()[1]}/",
        threading.Thread(target=run, name="ccrawl-sample-server", daemon=True),
    )
    thread.start()
    try:
        yield url
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
