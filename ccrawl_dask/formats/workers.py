"""Requests from reading tasks to the client, over Dask's `Queue`.

A worker that cannot see a local file asks for the rows when its task runs. So the rows are never held in the
graph or the scheduler, a worker may join late, and a task whose worker died just asks again.
"""

from __future__ import annotations

import asyncio
import os
import threading
import time
import uuid
import weakref
from collections.abc import Callable
from typing import Any

from ccrawl_dask.compute.tasks import current_client, stop_if_cancelled
from ccrawl_dask.errors import CcrawlError, UsageError

Answer = Callable[[dict[str, Any]], bytes]

_POLL_SECONDS = 0.2
_PROCESS = uuid.uuid4().hex
_served: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
_watching = threading.Lock()


def queue_name() -> str:
    """The name of the queue on which this process takes requests."""
    return f"ccrawl-dask-inputs-{_PROCESS}-{os.getpid()}"


def ask_client(queue: str, request: dict[str, Any], seconds: float) -> bytes | None:
    """In a task, send a request. Give the answer, or None if it does not come within `seconds`."""
    from distributed import Queue, get_client

    requests = Queue(queue, get_client())
    if not seconds:
        requests.put(request)
        return None
    replies, deadline = Queue(client=get_client()), time.monotonic() + seconds
    try:
        requests.put({**request, "reply to": replies.name})
        # A blocking `get` could not be cancelled, and would hold this thread if the client has left.
        while not replies.qsize():
            stop_if_cancelled()
            if time.monotonic() > deadline:
                return None
            time.sleep(_POLL_SECONDS / 4)
        reply = replies.get()
    finally:
        replies.close()
    if "error" in reply:
        raise (UsageError if reply["is usage error"] else CcrawlError)(reply["error"])
    return reply["answer"]


def answer_workers(answer: Answer, is_needed: Callable[[], bool]) -> None:
    """Answer requests on the current Dask client, and on any started later, while `is_needed()`."""

    def attach() -> None:
        client = current_client()
        if client and (client not in _served or _served[client].done()):
            _served[client] = asyncio.run_coroutine_threadsafe(
                _serve(client, answer), client.loop.asyncio_loop
            )

    def watch() -> None:
        # A frame may be made before its cluster, and Dask announces no new client.
        while is_needed() and _watching.acquire(blocking=False):
            try:
                while is_needed():
                    attach()
                    time.sleep(_POLL_SECONDS)
            finally:
                _watching.release()

    attach()
    threading.Thread(target=watch, name="ccrawl-dask-inputs", daemon=True).start()


async def _serve(client: Any, answer: Answer) -> None:
    """Answer one request at a time, so that the client holds one partition at most."""
    from distributed import Queue

    requests = await Queue(queue_name(), client)
    while client.status == "running":
        # Not a blocking `get`: the scheduler would go on waiting for a closed client, and lose a request.
        batch = await requests.get(batch=True)
        for request in batch:
            try:
                reply: dict[str, Any] = {"answer": await asyncio.to_thread(answer, request)}
            except Exception as error:  # the task raises it
                reply = {"error": str(error), "is usage error": isinstance(error, UsageError)}
            if "reply to" in request:
                replies = await Queue(request["reply to"], client)
                await replies.put(reply)
                replies.close()
        if not batch:
            await asyncio.sleep(_POLL_SECONDS)
