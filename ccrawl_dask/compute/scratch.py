"""Scratch folders under TMPDIR that do not outlive their process, however it ends."""

from __future__ import annotations

import errno
import fcntl
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ccrawl_dask.errors import CcrawlError

PREFIX = "ccrawl-dask-scratch-"


class Scratch:
    """A new folder, removed by `close`, when this object is collected, or when the interpreter exits.

    Its owner holds a lock on it, which the system releases even after SIGKILL. A folder that can be locked
    is therefore abandoned; a process id could have been reused, or belong to another container.
    """

    def __init__(self, parent: Path | None = None) -> None:
        parent = parent or scratch_root()
        clear_abandoned(parent)
        try:
            self.path, lock = _locked_folder(parent)
        except OSError as error:
            raise CcrawlError(
                f"Cannot make a scratch folder in {parent}: {error.strerror}. Set TMPDIR to another folder."
            ) from error
        self.close = weakref.finalize(self, _remove, self.path, lock, os.getpid())


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A new folder under TMPDIR, removed on any exit. Entering one clears those of dead processes."""
    scratch = Scratch()
    try:
        yield scratch.path
    finally:
        scratch.close()


def scratch_root() -> Path:
    """TMPDIR as it is now: `tempfile` remembers the first value it saw, and a notebook may set it later."""
    named = os.environ.get("TMPDIR")
    return Path(named if named and os.path.isdir(named) else tempfile.gettempdir()).absolute()


def clear_abandoned(parent: Path | None = None) -> None:
    """Remove the scratch folders of processes that were killed."""
    for path in (parent or scratch_root()).glob(PREFIX + "*"):
        # Fails for a folder that is in use, already gone, a link, or another user's.
        with suppress(OSError):
            lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(path, ignore_errors=True)
            finally:
                os.close(lock)


@contextmanager
def writing_to(folder: Path | str) -> Iterator[None]:
    """Turn a full disk, however deep in a chain of causes, into an error that names `folder`."""
    try:
        yield
    except CcrawlError:
        raise
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise CcrawlError(
                    f"The disk is full: no space left for scratch files in {folder} "
                    f"({os.strerror(cause.errno)}). Free some space, or set TMPDIR to a larger disk."
                ) from error
            cause = cause.__cause__ or cause.__context__
        raise


def _locked_folder(parent: Path) -> tuple[Path, int]:
    # Until it is locked, a new folder looks abandoned to another run, which may remove it.
    while True:
        path = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
        try:
            lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except FileNotFoundError:
            continue
        with suppress(OSError):  # where folders cannot be locked, no other run can lock and clear it either
            fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists():
            return path, lock
        os.close(lock)


def _remove(path: Path, lock: int, owner: int) -> None:
    if os.getpid() != owner:  # a forked child is exiting
        return
    try:
        shutil.rmtree(path, ignore_errors=True)
    finally:
        # Again, for a Ctrl-C that cut the first pass short or a task that wrote a last file during it.
        shutil.rmtree(path, ignore_errors=True)
        os.close(lock)
