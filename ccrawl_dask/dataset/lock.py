"""One run at a time in a folder, with no lock to clear by hand after a kill."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import socket
import threading
import time
from collections.abc import Iterator

import psutil

from ccrawl_dask.dataset.folder import LOCK, Folder
from ccrawl_dask.errors import UsageError

_RENEW_SECONDS = 15
_LEASE_SECONDS = 90


@contextlib.contextmanager
def locked(folder: Folder) -> Iterator[None]:
    with _flock(folder) if folder.is_local else _lease(folder):
        yield


def in_use(folder: Folder) -> bool:
    if not folder.is_local:
        return _is_leased(folder)
    try:
        with open(folder.path(LOCK), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def refuse_if_in_use(folder: Folder) -> None:
    if in_use(folder):
        raise _refusal(folder)


def _refusal(folder: Folder) -> UsageError:
    lease = "" if folder.is_local else f" (one killed on another machine holds it for {_LEASE_SECONDS} s)"
    return UsageError(f"{folder.name} is in use by another run{lease}: wait for it, or choose another folder")


@contextlib.contextmanager
def _flock(folder: Folder) -> Iterator[None]:
    """The system releases this when its process ends, however that happens."""
    try:
        os.makedirs(os.path.dirname(folder.path(LOCK)), exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise UsageError(f"cannot make the folder {folder.name}: {error.strerror}") from None
    with open(folder.path(LOCK), "ab") as file:
        # `in_use` holds the lock for an instant.
        for pause in (0.05, 0.05, None):
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if pause is None:
                    raise _refusal(folder) from None
                time.sleep(pause)
        yield


@contextlib.contextmanager
def _lease(folder: Folder) -> Iterator[None]:
    """Object stores have no locks, so the holder keeps saying that it is alive."""
    refuse_if_in_use(folder)
    folder.remove(LOCK)
    try:
        folder.make_parent(LOCK)
        folder.system.pipe_file(folder.path(LOCK), _holder(), mode="create")
    except FileExistsError:
        raise _refusal(folder) from None
    except OSError as error:
        raise UsageError(f"cannot write to {folder.name}: {error}") from None
    released = threading.Event()

    def renew() -> None:
        while not released.wait(_RENEW_SECONDS):
            with contextlib.suppress(Exception):  # the next renewal may well get through
                folder.system.pipe_file(folder.path(LOCK), _holder())

    renewing = threading.Thread(target=renew, name="ccrawl-lease", daemon=True)
    renewing.start()
    try:
        yield
    finally:
        released.set()
        renewing.join()
        folder.remove(LOCK)


def _machine() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:16]


def _holder() -> bytes:
    return json.dumps({"machine": _machine(), "pid": os.getpid(), "renewed": time.time()}).encode()


def _is_leased(folder: Folder) -> bool:
    try:
        holder = folder.read_json(LOCK)
    except FileNotFoundError:
        return False
    if time.time() - holder["renewed"] > _LEASE_SECONDS:
        return False
    try:
        return (
            holder["machine"] != _machine() or psutil.Process(holder["pid"]).status() != psutil.STATUS_ZOMBIE
        )
    except psutil.NoSuchProcess:
        return False
