"""The process's one I/O thread. It has its own event loop, so it also works in a Dask worker and in Jupyter."""

from __future__ import annotations

import asyncio
import concurrent.futures
import functools
import os
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from ccrawl_dask.compute.tasks import POLL_SECONDS, stop_if_cancelled

T = TypeVar("T")
MOST_BLOCKING_READS = 512
_starting = threading.Lock()


@functools.cache
def _loop(pid: int) -> asyncio.AbstractEventLoop:
    """Kept by process id, because a forked process inherits the loop but not its thread."""
    loop = asyncio.new_event_loop()
    # Each read through fsspec blocks a thread, and asyncio's default allows only a few. They start on demand.
    loop.set_default_executor(concurrent.futures.ThreadPoolExecutor(MOST_BLOCKING_READS, "ccrawl-read"))
    threading.Thread(target=loop.run_forever, name="ccrawl-io", daemon=True).start()
    return loop


def start(coroutine: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    with _starting:
        loop = _loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


class Idle:
    """Calls `on_wait` once for every two seconds that pass without a `reset`."""

    def __init__(self, on_wait: Callable[[], None]) -> None:
        self._on_wait = on_wait
        self.reset()

    def reset(self) -> None:
        self._since = time.monotonic()

    def tick(self) -> None:
        if time.monotonic() - self._since > 2:
            self._on_wait()
            self.reset()


def wait(coroutine: Coroutine[Any, Any, T], on_wait: Callable[[], None] = lambda: None) -> T:
    """Run to the end, unless the calling task is cancelled or the calling thread interrupted."""
    future, idle = start(coroutine), Idle(on_wait)
    try:
        while not concurrent.futures.wait([future], POLL_SECONDS).done:
            stop_if_cancelled()
            idle.tick()
        return future.result()
    finally:
        future.cancel()
