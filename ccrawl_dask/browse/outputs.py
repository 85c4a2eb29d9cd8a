"""Writing a file or a folder so that it replaces nothing of the user's, and never looks whole before it is."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import posixpath
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import IO

import fsspec

from ccrawl_dask.archive.config import is_http
from ccrawl_dask.compute.scratch import Scratch
from ccrawl_dask.dataset.folder import CARD, DATA, RECORDS, REPORT, SKIPPED, STATE, Folder
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.outputs import is_stream

# No host's folder can have this name, because it has a space.
MARKER = "INCOMPLETE DUMP.txt"
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd"}
_MOST_READ = 256 << 20


def check_place(out: Folder, dataset: Folder) -> None:
    """Refuse an output among the dataset's own files, or on a web server, which may take it and keep nothing."""
    if is_http(out.name):
        raise UsageError(f"cannot write {out.name}: give a local path, or one on an object store")
    inner, outer = (os.path.realpath(one.root) if one.is_local else one.root for one in (out, dataset))
    own = [posixpath.join(outer, name) for name in (DATA, SKIPPED, RECORDS, STATE, REPORT, CARD)]
    among = inner == outer or any(map(PurePosixPath(inner).is_relative_to, own))
    if among and type(out.system) is type(dataset.system):
        raise UsageError(f"{out.name} is among the files of {dataset.name}: write it somewhere else")


def refuse_replacing(out: Folder, is_ours: Callable[[bytes], bool], what: str) -> None:
    """Refuse a file that is there already, unless it is empty or `is_ours` accepts its first line."""
    if (out.is_local and is_stream(out.root)) or not out.system.exists(out.root):
        return
    if out.system.isdir(out.root):
        raise UsageError(f"{out.name} is a folder: name a file")
    with (
        contextlib.suppress(OSError, EOFError, ValueError),
        out.system.open(out.root) as raw,
        _through_codec(raw, out.root, "rb") as file,
    ):
        start = b""
        while b"\n" not in start and len(start) < _MOST_READ and (block := file.read(1 << 20)):
            start += block
        if not start or is_ours(start.partition(b"\n")[0]):
            return
    raise UsageError(f"{out.name} exists and is not {what}: remove it, or choose another name")


def _through_codec(file: IO[bytes], name: str, mode: str) -> IO[bytes]:
    compression = COMPRESSIONS.get(posixpath.splitext(name.lower())[1])
    return fsspec.compression.compr[compression](file, mode=mode)


@contextlib.contextmanager
def _draft(out: Folder) -> Iterator[Path]:
    """A path that becomes the local `out` if the block succeeds. The next run removes what a kill leaves."""
    target = Path(os.path.realpath(out.root))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise UsageError(f"cannot write {out.name}: {error.strerror}") from None
    with contextlib.closing(Scratch(target.parent)) as scratch:
        yield scratch.path / "incomplete"
        if target.exists():
            shutil.copymode(target, scratch.path / "incomplete")
        os.replace(scratch.path / "incomplete", target)


@contextlib.contextmanager
def whole_file(out: Folder) -> Iterator[IO[bytes]]:
    """A file that appears only if the block succeeds, compressed as its suffix says."""
    with contextlib.ExitStack() as stack:
        if not out.is_local:
            parent, name = posixpath.split(out.root)
            file = stack.enter_context(dataclasses.replace(out, root=parent).writing(name))
        elif is_stream(out.root):
            file = stack.enter_context(open(out.root, "ab"))
        else:
            file = stack.enter_context(open(stack.enter_context(_draft(out)), "wb"))
        yield stack.enter_context(_through_codec(file, out.root, "wb"))


def whole_file_in(folder: Folder, name: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    return whole_file(dataclasses.replace(folder, root=folder.path(name)))


@contextlib.contextmanager
def whole_folder(out: Folder, content: str, advice: str = "") -> Iterator[Folder]:
    """The folder to fill. `content` says what goes into it, and is the same only for the same files.

    A local folder is filled under another name if it can be. Any other holds `MARKER` until it is whole, and only the
    same dump may go on in it.
    """
    notice = f"This dump has not finished. Run the same command again.\n{content}\n".encode()
    if out.system.isfile(out.root) or (out.is_local and is_stream(out.root)):
        raise UsageError(f"{out.name} is a file: name a folder")
    if out.is_local and _can_be_renamed_onto(Path(out.root).resolve()):
        with _draft(out) as draft:
            draft.mkdir()
            yield dataclasses.replace(out, root=str(draft))
        return
    if out.sizes("") and not (out.exists(MARKER) and out.system.cat_file(out.path(MARKER)) == notice):
        raise UsageError(f"{out.name} is not empty, and a dump replaces nothing: choose a new folder{advice}")
    write_files(out, {MARKER: notice})
    yield out
    out.remove(MARKER)


def _can_be_renamed_onto(folder: Path) -> bool:
    if not folder.exists():
        return True
    in_use = folder == Path.cwd() or folder.is_mount() or any(folder.iterdir())
    return not in_use and folder.stat().st_uid == os.getuid() and os.access(folder.parent, os.W_OK)


def write_files(folder: Folder, files: Mapping[str, bytes]) -> None:
    for name in {posixpath.dirname(name): name for name in files}.values():
        folder.make_parent(name)
    if folder.system.async_impl:
        # An object store takes them all at once.
        folder.system.pipe({folder.path(name): content for name, content in files.items()})
        return
    for name, content in files.items():
        folder.system.pipe_file(folder.path(name), content)
