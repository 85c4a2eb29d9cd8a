"""Letting local workers import Dask while the client does, and once for all of them.

A command that is about to start a local cluster first starts Python's fork server, which imports what a
worker needs. Workers, and their replacements, are then forked from it at once. This saves seconds of every
run. It is for Linux alone, since forking after such imports is not safe on macOS.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from multiprocessing import forkserver

from ccrawl_dask.compute.scratch import scratch_folder

_PRELOAD = ["distributed", "dask.dataframe", "ccrawl_dask.formats.read", "ccrawl_dask.dataset.assemble"]
# What Dask would set for a worker that it spawned, which must be there before numpy loads.
_WORKER_ENVIRONMENT = {"PYTHONHASHSEED": "6640", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_started: list[int] = []


def start_method() -> str:
    """How a local cluster should start its workers now."""
    return "forkserver" if _started else "spawn"


@contextlib.contextmanager
def head_start() -> Iterator[None]:
    if sys.platform != "linux" or "distributed" in sys.modules:
        yield
        return
    with scratch_folder() as folder:
        multiprocessing.set_forkserver_preload(_PRELOAD)
        # Its socket goes here, where the next run clears it after a kill.
        multiprocessing.current_process()._config["tempdir"] = str(folder)  # type: ignore[attr-defined]
        before = dict(os.environ)
        os.environ.update({**_WORKER_ENVIRONMENT, **before})
        # Inherited, so that Ctrl-C during the imports prints no traceback.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            # Fails if TMPDIR is too long a path for a socket; the workers are then spawned.
            with contextlib.suppress(OSError):
                forkserver.ensure_running()
                _started.append(forkserver._forkserver._forkserver_pid)  # type: ignore[attr-defined]
        finally:
            signal.signal(signal.SIGINT, handler)
            for name in os.environ.keys() - before.keys():
                del os.environ[name]
        try:
            yield
        finally:
            # It would end by itself, but only after finishing its imports.
            while _started:
                os.kill(_started.pop(), signal.SIGKILL)
