"""The process's one I/O thread. It works the same in a script, a worker and Jupyter's running loop."""

from __future__ import annotations

import asyncio
import concurrent.futures
import functools
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from ccrawl_dask.compute.tasks import POLL_SECONDS, stop_if_cancelled

T = TypeVar("T")
_starting = threading.Lock()


@functools.cache
def _loop(pid: int) -> asyncio.AbstractEventLoop:
    """Kept by process id, because a forked process inherits the loop but not its thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="ccrawl-io", daemon=True).start()
    return loop


def start(coroutine: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    with _starting:
        loop = _loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


def wait(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run to the end, unless the calling task is cancelled or the calling thread interrupted."""
    future = start(coroutine)
    try:
        while not concurrent.futures.wait([future], POLL_SECONDS).done:
            stop_if_cancelled()
        return future.result()
    finally:
        future.cancel()
