"""Input files on the client's disk: scratch copies, and reading them for workers that cannot see them.

Such a worker asks the client when its task runs, over Dask's `Queue`. So the rows are never held in the graph or
the scheduler, a worker may join late, and a task whose worker died just asks again. The client must stay
connected, and be Dask's default client.
"""

from __future__ import annotations

import asyncio
import pickle
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ccrawl_dask.compute.scratch import Scratch, writing_to
from ccrawl_dask.compute.tasks import POLL_SECONDS, current_client, stop_if_cancelled
from ccrawl_dask.errors import IncompleteError
from ccrawl_dask.formats.sources import InputFile

T = TypeVar("T")

# Long, because every worker of a large cluster may be waiting on the client's one slow connection.
_WAIT_SECONDS = 1800
# For each client that answers workers, the scratch folders that their tasks may still need.
_in_use: weakref.WeakKeyDictionary[Any, set[Scratch | None]] = weakref.WeakKeyDictionary()


class LocalFiles:
    """Goes with each task that reads an input. Its copies last as long as it does, or a client that sent it."""

    def __init__(self, queue: str | None = None) -> None:
        # Where the client takes requests, once the tasks have been sent to a cluster.
        self._queue, self.is_on_worker = queue, queue is not None
        self._token, self._lock = uuid.uuid4().hex, threading.Lock()
        self._scratch: Scratch | None = None

    def keep(self, name: str, chunks: Iterable[bytes]) -> InputFile:
        """Write the bytes to a new scratch file, which messages will call `name`."""
        with self._lock:
            self._scratch = scratch = self._scratch or Scratch()
        path = scratch.path / uuid.uuid4().hex
        with writing_to(scratch.path.parent), path.open("wb") as file:
            file.writelines(chunks)
        return InputFile.local(name, str(path))

    def on_client(self, call: Callable[[], T], name: str) -> T:
        """In a task, have the client make a call that reads the file `name`."""
        from distributed import Queue, get_client

        replies, deadline = Queue(client=get_client()), time.monotonic() + _WAIT_SECONDS
        try:
            Queue(self._queue, get_client()).put({"call": pickle.dumps(call), "reply to": replies.name})
            # A blocking `get` could not be cancelled, and would hold this thread if the client has left.
            while not replies.qsize():
                stop_if_cancelled()
                if time.monotonic() > deadline:
                    raise IncompleteError(
                        f"{name}: the workers cannot see it, and the client did not send it"
                    )
                time.sleep(POLL_SECONDS / 5)
            result = pickle.loads(replies.get())
        finally:
            replies.close()
        if isinstance(result, Exception):
            raise result
        return result

    def __dask_tokenize__(self) -> str:
        return self._token

    def __reduce__(self) -> tuple[Any, ...]:
        """A graph is pickled when it is sent to a cluster, which may be younger than the frame, or outlive it."""
        if not self.is_on_worker and (client := current_client()):
            self._queue = f"ccrawl-dask-inputs-{client.id}"
            if client not in _in_use:
                _in_use[client] = set()
                asyncio.run_coroutine_threadsafe(
                    _answer_workers(client, self._queue), client.loop.asyncio_loop
                )
            _in_use[client].add(self._scratch)
        return LocalFiles, (self._queue,)


async def _answer_workers(client: Any, queue: str) -> None:
    """Answer one request at a time, so that the client holds one partition at most."""
    from distributed import Queue

    try:
        requests = await Queue(queue, client)
        while client.status == "running":
            # Not a blocking `get`: the scheduler would go on waiting for a closed client.
            batch = await requests.get(batch=True)
            for request in batch:
                try:
                    result = await asyncio.to_thread(pickle.loads(request["call"]))
                except Exception as error:  # the task raises it
                    result = error
                replies = await Queue(request["reply to"], client)
                await replies.put(pickle.dumps(result))
                replies.close()
            if not batch:
                await asyncio.sleep(POLL_SECONDS)
    finally:
        del _in_use[client]
