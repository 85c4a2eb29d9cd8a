"""Noticing which files a user's own code reads, so that a resume can refuse a changed model or word list.

Python's audit hook reports every file that is opened. Each is noted in `.state/read/` with its digest. A file that
the code also writes, such as a log, is its output and does not count.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from ccrawl_dask.dataset.folder import STATE, Folder
from ccrawl_dask.errors import DamagedError
from ccrawl_dask.runner.shared_files import file_digest

FILES_READ = f"{STATE}/read"
# Code that opens a file for each document is not followed further than this.
_MOST_FILES = 200
_SOFTWARE = (".py", ".pyc", ".so", ".lock")
_SYSTEM = tuple(f"{folder}/" for folder in (sys.prefix, sys.base_prefix, "/proc", "/sys", "/dev", "/etc"))

# The paths that were opened in the current `watching` block, each with whether it was for writing.
_opened: ContextVar[set[tuple[str, bool]] | None] = ContextVar("opened", default=None)
# The SQLite files that the step has connected to, each with its last change before that. Only a change shows a write.
_databases: ContextVar[dict[str, object]] = ContextVar("databases")


def note_file(path: str, is_written: bool = False) -> None:
    """Count a file as opened by the code that is being watched. Libraries written in C open files unseen."""
    if (opened := _opened.get()) is not None:
        opened.add((os.path.abspath(path), is_written))


@contextlib.contextmanager
def watching(folder: Folder, token: str) -> Iterator[None]:
    """Note the files that this block opens. `token` names the step, which notes each file once."""
    _install_hook()
    opened, (noted, databases) = set[tuple[str, bool]](), _known(token)
    resets = _opened.set(opened), _databases.set(databases)
    try:
        yield
    finally:
        _opened.reset(resets[0])
        _databases.reset(resets[1])
        opened |= {(path, True) for path, before in list(databases.items()) if _last_change(path) != before}
        for path, is_written in sorted(opened - noted)[: max(0, _MOST_FILES - len(noted))]:
            if not (path.endswith(_SOFTWARE) or path.startswith(_SYSTEM)) and os.path.isfile(path):
                noted.add((path, is_written))
                _save(folder, path, is_written)


def noted_files(folder: Folder) -> dict[str, str]:
    """The digest that each file had when it was first read, by its path."""
    notes = []
    for name in folder.sizes(FILES_READ):
        with contextlib.suppress(DamagedError):
            notes.append(folder.read_json(name))
    written = {note.get("path") for note in notes if note.get("digest") is None}
    read = [note for note in notes if note.get("path") not in written]
    # From another working directory, the same code may open another file.
    return {note[key]: note["digest"] for note in read for key in ("path", "relative") if note.get(key)}


def changed_files(digests: dict[str, str]) -> list[str]:
    """Those of the files that this machine has with another content."""
    return [path for path, digest in digests.items() if file_digest(path) not in (None, digest)]


def _save(folder: Folder, path: str, is_written: bool) -> None:
    name = f"{FILES_READ}/{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}-{int(is_written)}.json"
    if not folder.exists(name):
        relative = os.path.relpath(path) if path.startswith(os.path.join(os.getcwd(), "")) else None
        digest = None if is_written else file_digest(path)
        folder.write_json(name, {"format": 1, "path": path, "relative": relative, "digest": digest})


@functools.lru_cache(64)
def _known(token: str) -> tuple[set[tuple[str, bool]], dict[str, object]]:
    """The files that a step has noted, and its `_databases`."""
    return set(), {}


def _last_change(database: str) -> object:
    with contextlib.suppress(OSError):
        log = f"{database}-wal"
        return os.stat(database).st_mtime_ns, os.path.getsize(log) if os.path.exists(log) else 0
    return None


@functools.cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "sqlite3.connect") or _opened.get() is None or isinstance(arguments[0], int):
        return
    path = os.fsdecode(arguments[0])
    if event != "open":
        path = os.path.abspath(path.removeprefix("file:").partition("?")[0])
        _databases.get().setdefault(path, _last_change(path))
    note_file(path, event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
    if os.path.basename(path) == "config.json":
        # The weights of a Hugging Face model stand beside this file, and are opened in C.
        with contextlib.suppress(OSError):
            for entry in os.scandir(os.path.dirname(path) or "."):
                if entry.name.endswith((".safetensors", ".onnx")):
                    note_file(entry.path)
