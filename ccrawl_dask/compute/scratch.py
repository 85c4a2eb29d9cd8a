"""Scratch folders under TMPDIR that are removed when their process ends, or by the next run if it is killed."""

from __future__ import annotations

import errno
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import filelock

from ccrawl_dask.errors import CcrawlError

# Version 0.1 removes any unlocked "ccrawl-dask-scratch-*" folder, and locks in another way. Do not match that.
PREFIX = "ccrawl-dask-scratch."


class Scratch:
    """A new folder, removed by `close`, when this object is collected, or when the interpreter exits.

    Its owner locks a file in it, and the system releases that lock even after SIGKILL. So a folder whose file
    can be locked is abandoned. A process id would not show that: it may be reused, or be another container's.
    """

    def __init__(self, parent: Path | None = None) -> None:
        parent = parent or scratch_root()
        clear_abandoned(parent)
        try:
            # It gets its real name only once it is locked, or another run could take it for abandoned.
            draft = Path(tempfile.mkdtemp(prefix="." + PREFIX, dir=parent))
            lock = _lock_of(draft)
            with suppress(OSError, NotImplementedError):  # without locks, no other run can clear it either
                lock.acquire()
            self.path = draft.rename(parent / draft.name.removeprefix("."))
        except OSError as error:
            raise CcrawlError(
                f"Cannot make a scratch folder in {parent}: {error.strerror}. Set TMPDIR to another folder."
            ) from error
        self.close = weakref.finalize(self, _remove, self.path, lock, os.getpid())


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A new folder under TMPDIR, removed when the block ends. Folders of killed processes are removed first."""
    with closing(Scratch()) as scratch:
        yield scratch.path


def scratch_root() -> Path:
    """The current TMPDIR. `tempfile` remembers the first value it saw, but a notebook may set it later."""
    named = os.environ.get("TMPDIR")
    return Path(named if named and os.path.isdir(named) else tempfile.gettempdir()).absolute()


def clear_abandoned(parent: Path | None = None) -> None:
    """Remove the scratch folders of processes that were killed."""
    for path in (parent or scratch_root()).glob(PREFIX + "*"):
        # Locking fails for a folder that is in use or belongs to another user.
        with suppress(OSError, NotImplementedError):
            if not path.is_symlink():
                with _lock_of(path):
                    shutil.rmtree(path, ignore_errors=True)


@contextmanager
def writing_to(folder: Path | str) -> Iterator[None]:
    """If a full disk caused an exception, directly or not, raise an error that names `folder` instead."""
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


def _lock_of(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / ".lock", timeout=0, thread_local=False)


def _remove(path: Path, lock: filelock.BaseFileLock, owner: int) -> None:
    if os.getpid() != owner:  # a forked child is exiting
        return
    try:
        shutil.rmtree(path, ignore_errors=True)
    finally:
        # Once more, in case Ctrl-C interrupted the first attempt or a task wrote a last file during it.
        shutil.rmtree(path, ignore_errors=True)
        lock.release()
