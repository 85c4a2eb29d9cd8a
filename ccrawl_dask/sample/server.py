"""Serve the sample as Common Crawl's data host and index host, from a thread of its own."""

from __future__ import annotations

import asyncio
import atexit
import json
import re
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from aiohttp import web

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.compute.scratch import scratch_folder
from ccrawl_dask.errors import UsageError
from ccrawl_dask.index.pattern import parse_pattern
from ccrawl_dask.sample.build import Capture, build_sample

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class Sample(ExitStack):
    """The sample, served until `close`, the end of a `with` block, or the interpreter's exit."""

    # Its endpoints, to pass as `archive=`.
    archive: Archive
    # Its folder, which also holds locations.jsonl, urls.txt and the dataset existing/.
    root: Path
    captures: list[Capture]

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        if index := re.fullmatch(r"/(CC-MAIN-[\w-]+)-index", request.path):
            return self._answer_cdx(index[1], request.query)
        file = self.root / request.path.lstrip("/")
        return web.FileResponse(file) if ".." not in request.path.split("/") else web.Response(status=404)

    def _answer_cdx(self, crawl: str, query: Mapping[str, str]) -> web.Response:
        """Every match on one page. Filters are ignored, which is enough for a client that applies them again."""
        if not (captures := [capture for capture in self.captures if capture["crawl"] == crawl]):
            return web.json_response({"message": f"No index found for collection {crawl}"}, status=404)
        if "showNumPages" in query:
            return web.json_response({"pages": 1, "pageSize": 1, "blocks": 1})
        ranges = parse_pattern(query.get("url", ""), query.get("matchType")).ranges
        rows = [row for row in captures if any(start <= row["urlkey"] < end for start, end in ranges)]
        if not rows:
            return web.json_response({"message": "No Captures found"}, status=404)
        return web.Response(text="".join(f"{json.dumps(row)}\n" for row in rows))


def open_sample(*, port: int = 0) -> Sample:
    """Build the sample in a scratch folder and serve it on 127.0.0.1.

    >>> with open_sample() as sample:
    ...     (sample.root / "urls.txt").exists()
    True
    """
    sample = Sample()
    sample.root = sample.enter_context(scratch_folder()) / "sample"
    atexit.register(sample.close)
    sample.captures = build_sample(sample.root)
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

    url = f"http://{host}:{listener.getsockname()[1]}/"
    thread = threading.Thread(target=run, name="ccrawl-sample-server", daemon=True)
    thread.start()
    try:
        yield url
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
