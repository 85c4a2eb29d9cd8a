"""One run at a time in a folder, with no lock to clear by hand after a kill.

A local folder has a file lock, which the system releases when its process ends. An object store has no locks,
so a run holds a lease there: a file that says who it is and when it was last alive.
"""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator

import psutil
from filelock import FileLock, Timeout

from ccrawl_dask.dataset.folder import LOCK, Folder
from ccrawl_dask.errors import UsageError

_RENEW_SECONDS = 15
_LEASE_SECONDS = 90
_CREATE_ATTEMPTS = 3


@contextlib.contextmanager
def locked(folder: Folder) -> Iterator[Folder]:
    """Hold the folder. Write through the `Folder` that this gives, which stops if the lease is lost."""
    with _file_lock(folder) if folder.is_local else _lease(folder) as held:
        yield held


def in_use(folder: Folder) -> bool:
    if not folder.is_local:
        return _is_alive(_read(folder, LOCK))
    try:
        with FileLock(folder.path(LOCK), timeout=0) if folder.exists(LOCK) else contextlib.nullcontext():
            return False
    except OSError as error:
        return isinstance(error, Timeout)


def refuse_if_in_use(folder: Folder) -> None:
    if in_use(folder):
        raise _refusal(folder)


def _refusal(folder: Folder) -> UsageError:
    lease = "" if folder.is_local else f" (one killed on another machine holds it for {_LEASE_SECONDS} s)"
    return UsageError(f"{folder.name} is in use by another run{lease}: wait for it, or choose another folder")


@contextlib.contextmanager
def _file_lock(folder: Folder) -> Iterator[Folder]:
    # The short wait is for `in_use` in another process, which holds the lock for an instant.
    lock = FileLock(folder.path(LOCK), timeout=0.2)
    try:
        lock.acquire()
    except Timeout:
        raise _refusal(folder) from None
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise UsageError(f"cannot make the folder {folder.name}: {error.strerror}") from None
    try:
        yield folder
    finally:
        lock.release()


@contextlib.contextmanager
def _lease(folder: Folder) -> Iterator[Folder]:
    token, released = uuid.uuid4().hex, threading.Event()
    try:
        folder.make_parent(LOCK)
        _take(folder, LOCK, token)
    except OSError as error:
        raise UsageError(f"cannot write to {folder.name}: {error}") from None

    def keep_renewing() -> None:
        while not released.wait(_RENEW_SECONDS):
            with contextlib.suppress(Exception):  # the next renewal may well get through
                _renew(folder, token)

    renewing = threading.Thread(target=keep_renewing, name="ccrawl-lease", daemon=True)
    renewing.start()
    try:
        yield dataclasses.replace(folder, lease=token)
    finally:
        released.set()
        renewing.join()
        with contextlib.suppress(Exception):  # a lease that stays behind expires by itself
            if _renew(folder, token):
                folder.remove(LOCK)


def _take(folder: Folder, name: str, token: str) -> None:
    """Create the lease file `name`, or replace it if its holder is dead. Otherwise raise."""
    found = _create(folder, name, token)
    if found is not None and token.encode() not in found and not _is_alive(found):
        _replace(folder, name, found, token)
        found = _read(folder, name)
    if token.encode() not in (found or b""):
        raise _refusal(folder)


def _create(folder: Folder, name: str, token: str) -> bytes | None:
    """Write the lease file `name` unless it exists, and give what it holds then."""
    for _ in range(_CREATE_ATTEMPTS):
        try:
            folder.system.pipe_file(folder.path(name), _holder(token), mode="create")
        except OSError as error:
            if not _is_conflict(error):
                raise
        # If it is not there, the write collided with another that failed, or its holder has just ended.
        if (found := _read(folder, name)) is not None:
            return found
    return None


def _is_conflict(error: OSError) -> bool:
    """s3fs raises `FileExistsError` only for AWS's 412. MinIO words its 412 otherwise, and AWS may answer 409."""
    reply = getattr(error.__cause__, "response", None)
    status = reply.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(reply, dict) else None
    return isinstance(error, FileExistsError) or status in (409, 412)


def _replace(folder: Folder, name: str, expired: bytes, token: str) -> None:
    """Several runs may find the same expired lease. Only the one that creates a claim named after it wins."""
    claim = f"{LOCK}-{hashlib.sha256(name.encode() + expired).hexdigest()[:16]}"
    _take(folder, claim, token)
    try:
        if _read(folder, name) != expired:
            raise _refusal(folder)
        folder.system.pipe_file(folder.path(name), _holder(token))
    finally:
        folder.remove(claim)


def _renew(folder: Folder, token: str) -> bool:
    """Extend the lease, and say whether it was still this run's."""
    found = _read(folder, LOCK)
    if found is None or token.encode() not in found:
        return False
    if time.time() - json.loads(found)["renewed"] > _LEASE_SECONDS - 2 * _RENEW_SECONDS:
        # This process was paused, so another may be taking the lease over right now.
        _replace(folder, LOCK, found, token)
    else:
        folder.system.pipe_file(folder.path(LOCK), _holder(token))
    return True


def _read(folder: Folder, name: str) -> bytes | None:
    try:
        return bytes(folder.system.cat_file(folder.path(name)))
    except FileNotFoundError:
        return None


def _machine() -> str:
    """The same for two processes only if they can see each other's process ids, which containers cannot."""
    namespace = os.readlink("/proc/self/ns/pid") if os.path.exists("/proc/self/ns/pid") else ""
    return hashlib.sha256(f"{socket.gethostname()}{namespace}".encode()).hexdigest()[:16]


def _holder(token: str) -> bytes:
    return json.dumps(
        {"machine": _machine(), "pid": os.getpid(), "renewed": time.time(), "token": token}
    ).encode()


def _is_alive(lease: bytes | None) -> bool:
    try:
        holder = json.loads(lease or b"")
        if time.time() - holder["renewed"] > _LEASE_SECONDS:
            return False
        return (
            holder["machine"] != _machine() or psutil.Process(holder["pid"]).status() != psutil.STATUS_ZOMBIE
        )
    except (psutil.NoSuchProcess, ValueError, KeyError, TypeError):  # dead, or not a lease at all
        return False
