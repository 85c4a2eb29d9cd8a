"""Run a function in a child process, so that a page that hangs or crashes a parser does not stop the run.

The child is a plain `subprocess`, because Dask's workers are daemonic and may not use `multiprocessing`.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import cloudpickle
import psutil

from ccrawl_dask.errors import CcrawlError, UnreadableError
from ccrawl_dask.extract.child import HEADER, OUT_OF_MEMORY, READY, alone, each
from ccrawl_dask.extract.steps import Steps

T = TypeVar("T")

CPU_SECONDS = 10.0  # CPU time, so that a busy machine gives the same rows as an idle one
WALL_SECONDS = 90.0  # for a function that waits instead of working
MEMORY_BYTES = 700 << 20

# A whole batch gets this fraction of the time limits. If it needs more, its pages are retried one by one.
_BATCH_SHARE = 0.2
_POLL_SECONDS = 0.05
_START_SECONDS = 90.0
_START = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[3:]; "
    "from ccrawl_dask.extract.child import serve; serve(int(sys.argv[1]), int(sys.argv[2]))"
)
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# Without this, glibc gives each page's memory back to the kernel and faults it in again for the next.
_KEEP_HEAP = {"MALLOC_TRIM_THRESHOLD_": str(64 << 20), "MALLOC_MMAP_THRESHOLD_": str(16 << 20)}
_local = threading.local()


class _ChildLostError(UnreadableError):
    """The child died, or was killed, before it answered."""


def guarded(function: Callable[..., T], *args: Any) -> T:
    """Call `function(*args)` in this thread's child process, and return its result or raise its exception.

    If the child dies, the call is retried once in a new child, because something else may have killed it.
    A second death raises `UnreadableError` with the reason `timeout`, `out_of_memory` or `crashed`.
    """
    request = _request(function, args)
    try:
        succeeded, value = _call(request)
    except _ChildLostError:
        try:
            succeeded, value = _call(request)
        except _ChildLostError as lost:
            raise UnreadableError(lost.reason, lost.detail) from None
    if not succeeded:
        raise value
    return value


def guarded_each(
    function: Callable[..., Steps[T]], calls: Sequence[tuple[Any, ...]]
) -> list[T | UnreadableError]:
    """Like `guarded` for each call, but an `UnreadableError` is returned in place of the result.

    The calls are sent in one message, which is faster than switching processes for every page.
    They take each of their steps together, so they share the child's memory. A call that may have failed
    because of the others is run again by itself.
    """
    by_itself = partial(guarded, alone, function)
    try:
        succeeded, results = _call(_request(each, (function, calls)), _BATCH_SHARE)
    except _ChildLostError:
        return each(by_itself, calls)
    if not succeeded:
        raise results
    for place, result in enumerate(results):
        # A parser written in C reports a lack of memory as an ordinary error.
        if isinstance(result, UnreadableError) and result.reason == "conversion_failed":
            [results[place]] = each(by_itself, [calls[place]])
    return list(results)


def _request(function: Callable[..., Any], args: tuple[Any, ...]) -> bytes:
    try:
        return bytes(cloudpickle.dumps((function, args)))
    except Exception as error:
        raise CcrawlError(f"the extractor cannot be sent to another process: {error}") from error


def _call(request: bytes, share: float = 1.0) -> tuple[bool, Any]:
    child = getattr(_local, "child", None)
    if child is None or not child.usable():
        child = _local.child = _start()
    try:
        return pickle.loads(child.exchange(request, share))
    except BaseException:
        # Also after Ctrl-C: otherwise the pending reply would be read as the reply for the next page.
        child.stop()
        raise


def _start() -> _Child:
    for _ in range(3):
        try:
            child = _Child()
        except OSError as error:
            raise CcrawlError(f"cannot start the conversion process: {error}") from error
        if not (failure := child.await_ready()):
            return child
    raise CcrawlError(f"cannot start the conversion process: {failure}")


class _Child:
    """A child process. It is killed when this object is garbage-collected, which happens when its thread ends."""

    def __init__(self) -> None:
        self._owner = os.getpid()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, str(self._owner), str(MEMORY_BYTES), *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            env={**os.environ, **_ONE_THREAD, **_KEEP_HEAP},
            start_new_session=True,  # so that Ctrl-C in the terminal does not reach it
        )
        self.stop = weakref.finalize(self, _end, self._process, self._owner)
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin.fileno(), self._process.stdout.fileno()
        if sys.platform == "linux":
            # A larger pipe takes a page in one write, which saves context switches.
            with contextlib.suppress(OSError):
                fcntl.fcntl(self._requests, fcntl.F_SETPIPE_SZ, 1 << 20)
        self._readable = select.poll()
        self._readable.register(self._replies, select.POLLIN)

    def usable(self) -> bool:
        return self._owner == os.getpid() and self.stop.alive and self._process.poll() is None

    def await_ready(self) -> str:
        """Wait for the child to start. Returns an empty string on success, or else the error message."""
        assert self._process.stderr
        try:
            if self._read(len(READY), time.monotonic() + _START_SECONDS) != READY:
                raise _ChildLostError("crashed", "Python wrote to its standard output while starting")
        except _ChildLostError as lost:
            self._process.kill()
            errors = self._process.stderr.read().decode(errors="replace").strip().splitlines()
            self.stop()
            return errors[-1] if errors else lost.detail
        return ""

    def exchange(self, request: bytes, share: float) -> bytes:
        """Send a request and return the reply, allowing the fraction `share` of the time limits."""
        pending = memoryview(HEADER.pack(len(request), share * CPU_SECONDS) + request)
        with contextlib.suppress(BrokenPipeError):  # the child died; the read below reports why
            while pending:
                pending = pending[os.write(self._requests, pending) :]
        deadline = time.monotonic() + share * WALL_SECONDS
        size, _ = HEADER.unpack(self._read(HEADER.size, deadline))
        return self._read(size, deadline)

    def _read(self, size: int, deadline: float) -> bytes:
        pieces = []
        while size:
            while not self._readable.poll(_POLL_SECONDS * 1000):
                self._check(deadline)
            if not (piece := os.read(self._replies, min(size, 1 << 16))):
                raise self._cause_of_death()
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    def _check(self, deadline: float) -> None:
        if time.monotonic() > deadline:
            raise _ChildLostError("timeout", f"no answer in {WALL_SECONDS:g} seconds")
        # macOS does not enforce the child's own limit.
        with contextlib.suppress(psutil.Error):
            if psutil.Process(self._process.pid).memory_info().rss > MEMORY_BYTES:
                raise _out_of_memory()

    def _cause_of_death(self) -> _ChildLostError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        code = self._process.returncode or 0
        if code == -signal.SIGPROF:
            return _ChildLostError("timeout", f"took more than {CPU_SECONDS:g} seconds of CPU time")
        if code == OUT_OF_MEMORY:
            return _out_of_memory()
        how = f"signal {-code}" if code < 0 else f"status {code}"
        return _ChildLostError("crashed", f"the conversion process ended with {how}")


def _out_of_memory() -> _ChildLostError:
    return _ChildLostError("out_of_memory", f"needed more than {MEMORY_BYTES >> 20} MiB")


def _end(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:  # a forked process inherits this object, but does not own the child
        with process:
            process.kill()
