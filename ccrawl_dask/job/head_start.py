"""Letting local workers import Dask while the client does, and only once for all of them.

A command that is about to start a local cluster first starts Python's fork server, which imports what a
worker needs. Workers, and their replacements, are then forked from it at once. This saves seconds on every
run. It is only for Linux, since forking after such imports is not safe on macOS.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextvars import ContextVar
from multiprocessing import forkserver, resource_tracker, util

from ccrawl_dask.compute.scratch import Scratch

# How a local cluster should start its workers.
start_method = ContextVar("start_method", default="spawn")

_PRELOAD = ["distributed", "ccrawl_dask.job.run"]
# What Dask sets for a worker that it spawns. It must be set before numpy is imported.
_WORKER_ENVIRONMENT = {"PYTHONHASHSEED": "6640", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@contextlib.contextmanager
def shielded_from_ctrl_c() -> Iterator[None]:
    """Threads and processes started in this block never get Ctrl-C, so that the client alone acts on it."""
    # Python unblocks the signal when it starts this helper process, so that must happen first.
    resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextlib.contextmanager
def head_start(reads_frames: bool) -> Iterator[None]:
    """Dask's dataframes take most of a second to import, so they are left out unless the command `reads_frames`."""
    if sys.platform != "linux" or "distributed" in sys.modules:
        yield
        return
    try:
        # Fails if TMPDIR is too long a path for a socket. The workers are then spawned.
        with contextlib.suppress(OSError):
            _start_fork_server([*_PRELOAD, "dask.dataframe"] if reads_frames else _PRELOAD)
            start_method.set("forkserver")
        yield
    finally:
        start_method.set("spawn")
        _stop_fork_server()


def _start_fork_server(modules: list[str]) -> None:
    # The server's socket goes into a scratch folder, which the next run clears after a kill. At exit,
    # multiprocessing removes the socket (at priority -100) and complains if it is gone, so ours comes later.
    scratch = Scratch()
    scratch.close.atexit = False
    util.Finalize(None, lambda: shutil.rmtree(scratch.path, ignore_errors=True), exitpriority=-101)
    multiprocessing.set_forkserver_preload(modules)
    # The server takes no arguments for its folder or its environment, so both are set just while it starts.
    added, tempdir = _WORKER_ENVIRONMENT.keys() - os.environ.keys(), tempfile.tempdir
    os.environ.update({name: _WORKER_ENVIRONMENT[name] for name in added})
    tempfile.tempdir = str(scratch.path)
    try:
        with shielded_from_ctrl_c():
            forkserver.ensure_running()
    finally:
        tempfile.tempdir = tempdir
        for name in added:
            del os.environ[name]


def _stop_fork_server() -> None:
    """It would end by itself, but only after finishing its imports."""
    import psutil

    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if "multiprocessing.forkserver" in " ".join(child.cmdline()):
                child.kill()
