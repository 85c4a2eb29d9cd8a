"""The conversion process. It runs pickled calls, and exits if one exceeds its CPU time or memory limit."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import resource
import signal
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from ccrawl_dask.errors import CcrawlError
from ccrawl_dask.extract.steps import Steps, finish, finish_together, steps_of

HEADER = struct.Struct("<Qd")  # the size of a message, and the CPU seconds that a call may take
READY = b"ready\n"
OUT_OF_MEMORY = 86
_PR_SET_PDEATHSIG = 1


def serve(parent: int, memory_bytes: int) -> None:
    """Run the calls that arrive on standard input, until it is closed."""
    _die_with(parent)
    # Collect garbage rarely: a page creates thousands of short-lived objects but almost no reference cycles.
    gc.set_threshold(100_000)
    for limit, value in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, memory_bytes + (100 << 20))):
        with contextlib.suppress(ValueError, OSError):  # the limit is already lower, or the OS lacks it
            resource.setrlimit(limit, (value, value))
    # The default action ends the process even inside a parser, where no Python handler would run.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGPROF})

    with open(os.dup(0), "rb") as requests, open(os.dup(1), "wb") as replies:
        # Discard what an extractor prints, or the parent would read it as a reply.
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in range(3):
            os.dup2(nowhere, descriptor)
        replies.write(READY)
        replies.flush()
        while len(header := requests.read(HEADER.size)) == HEADER.size:
            size, seconds = HEADER.unpack(header)
            try:
                reply = _answer(requests.read(size), seconds)
            except MemoryError:
                os._exit(OUT_OF_MEMORY)
            replies.write(HEADER.pack(len(reply), 0) + reply)
            replies.flush()
    os._exit(0)


def each(function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> list[Any]:
    """Run every call, and return its result or the `UnreadableError` that it raised.

    If `function` works in steps, the calls take each step together.
    """
    return finish_together(_call_in_steps(function, args) for args in calls)


def alone(function: Callable[..., Any], *args: Any) -> Any:
    """Run one of the calls that `each` takes."""
    return finish(_call_in_steps(function, args))


def _call_in_steps(function: Callable[..., Any], args: tuple[Any, ...]) -> Steps[Any]:
    return (yield from steps_of(function(*args)))


def _answer(request: bytes, seconds: float) -> bytes:
    try:
        function, args = pickle.loads(request)
    except Exception as error:
        return pickle.dumps(
            (
                False,
                CcrawlError(
                    f"the conversion process cannot unpickle the extractor or its arguments: {error!r}"
                ),
            )
        )
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return pickle.dumps((True, function(*args)))
    except MemoryError:
        raise
    except Exception as error:
        return pickle.dumps((False, error))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _die_with(parent: int) -> None:
    """Exit when the parent does, even in the middle of a call. (An idle child sees its input close.)"""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    else:
        threading.Thread(target=_watch, args=(parent,), daemon=True).start()


def _watch(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(0)
