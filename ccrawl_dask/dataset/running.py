"""Waiting for an interrupted run's tasks to save their rows.

Dask forgets a cancelled task at once, although it goes on running. So each worker counts them itself.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")

# A task converts what it has downloaded before it ends, which takes a few seconds.
_LONGEST_WAIT = 20.0
# The run of each task that is running in this process.
_runs: list[str] = []


def tracked(run_id: str, call: Callable[[], T]) -> T:
    _runs.append(run_id)
    try:
        return call()
    finally:
        _runs.remove(run_id)


def wait_for_tasks(client: Client, run_id: str) -> None:
    """Wait until no worker runs a task of this run any more. A second Ctrl-C ends the wait."""
    deadline = time.monotonic() + _LONGEST_WAIT
    with contextlib.suppress(Exception):  # the cluster may be what has failed
        while client.status == "running" and time.monotonic() < deadline:
            if not any(client.run(_is_running, run_id, on_error="ignore").values()):
                return
            time.sleep(0.1)


def _is_running(run_id: str) -> bool:
    return run_id in _runs
