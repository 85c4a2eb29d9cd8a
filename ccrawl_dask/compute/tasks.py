"""Running a limited number of tasks at a time, and stopping them when their results are no longer needed."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import logging
import sys
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    from dask.delayed import Delayed
    from distributed import Client, Worker
    from tqdm import tqdm

T = TypeVar("T")

# How often a waiting task checks whether it has been cancelled.
POLL_SECONDS = 0.25


class TaskCancelledError(Exception):
    """Raised inside a task whose result is no longer needed."""


def current_client() -> Client | None:
    """The caller's Dask client, if there is one."""
    if "distributed" not in sys.modules:
        return None
    from distributed import Client

    try:
        client = Client.current()
    except ValueError:
        return None
    return client if client.status == "running" else None


def current_worker() -> Worker | None:
    """The worker that is running the calling task, if any."""
    if "distributed" not in sys.modules:
        return None
    from distributed import get_worker

    try:
        return get_worker()
    except ValueError:
        return None


def stop_if_cancelled() -> None:
    """Raise if the calling task was cancelled. Long tasks call this, because Dask cannot interrupt them."""
    if (worker := current_worker()) is None:
        return
    task = worker.state.tasks.get(worker.get_current_task())
    if task is None or task.state == "cancelled" or worker.status.name in ("closing", "closed"):
        raise TaskCancelledError


def thread_count() -> int:
    """How many tasks can run at once right now."""
    client = current_client()
    return max(1, sum(client.nthreads().values())) if client else 1


@contextlib.contextmanager
def some_client() -> Iterator[Client]:
    """The caller's client, or a temporary one whose worker runs on threads of this process."""
    if client := current_client():
        yield client
        return
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster

    from ccrawl_dask.compute.scratch import scratch_folder

    with (
        scratch_folder() as folder,
        LocalCluster(
            n_workers=1,
            threads_per_worker=CPU_COUNT,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=str(folder),
            # The caller's own memory would count against the worker, and pause it.
            memory_limit=None,
            # The scheduler warns of every shuffle that it starts and ends.
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def submit(client: Client, name: str, call: Callable[[], Any], priority: int = 0) -> Any:
    """`name` is shown on the dashboard. Among tasks of equal priority, the one submitted first runs first."""
    return client.submit(call, key=f"{name}-{uuid.uuid4().hex}", priority=priority, fifo_timeout="0ms")


def computed(tasks: Iterable[Delayed], ahead: int | None = None) -> Generator[Any]:
    """Each delayed value in turn, with at most `ahead` started and not yet consumed: by default two a thread."""
    from dask.system import CPU_COUNT

    running: deque[Any] = deque()
    with contextlib.ExitStack() as cleanup:
        if client := current_client():
            futures = (client.compute(one, fifo_timeout="0ms") for one in tasks)
            cleanup.callback(abandon, client, running)
        else:
            # Dask's local schedulers block their caller, who has the earlier results to work on meanwhile.
            threads = ThreadPoolExecutor(CPU_COUNT)
            futures = (threads.submit(one.compute, scheduler="sync") for one in tasks)
            cleanup.callback(threads.shutdown, wait=False, cancel_futures=True)
        ahead = ahead or 2 * (thread_count() if client else CPU_COUNT)
        while True:
            running.extend(itertools.islice(futures, ahead - len(running)))
            if not running:
                return
            result = running[0].result()
            running.popleft()
            yield result


def partitions(
    frame: dd.DataFrame, convert: Callable[[pd.DataFrame], T], ahead: int | None = None
) -> Generator[T]:
    """`convert` of each partition in turn. Work that partitions share, such as a shuffle, is repeated for each."""
    from dask.delayed import Delayed, delayed
    from dask.optimization import cull

    tasks = frame.to_delayed()
    # Each would otherwise be sent with the graph of the whole frame.
    graph = dict(tasks[0].dask)
    own = (Delayed(one.key, cull(graph, [one.key])[0]) for one in tasks)
    return computed((delayed(convert, name="convert-partition")(one) for one in own), ahead)


def abandon(client: Client, futures: Iterable[Any]) -> None:
    """Release these futures. Unlike `cancel`, this never blocks, and keeps results that other tasks need."""
    if client.status == "running":
        for future in futures:
            future.release()


def progress_bar(
    total: int | None, unit: str, desc: str, show: bool | None = None, **options: Any
) -> tqdm[Any]:
    """A progress bar. By default it is shown only in a notebook, or if standard error is a terminal."""
    in_notebook = "ipykernel" in sys.modules
    # `tqdm.auto` warns if the widget library is missing, so it is used only in a notebook.
    tqdm = importlib.import_module("tqdm.auto" if in_notebook else "tqdm").tqdm
    if show is None:
        quiet = logging.getLogger("ccrawl_dask").level >= logging.WARNING
        show = not quiet and (in_notebook or sys.stderr.isatty())
    return tqdm(
        total=total, unit=unit, desc=desc, disable=not show, dynamic_ncols=True, smoothing=0.05, **options
    )
