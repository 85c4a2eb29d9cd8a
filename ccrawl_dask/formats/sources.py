"""Finding the input files that paths, folders, globs, URLs and "-" stand for."""

from __future__ import annotations

import glob
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import IO, Any

import fsspec

from ccrawl_dask.archive.storage_options import http_filesystem, without_http_options
from ccrawl_dask.errors import CcrawlError, IncompleteError, UsageError
from ccrawl_dask.formats.streams import read_chunks
from ccrawl_dask.options import NOT_A_PATH

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

# What Spark, Athena, editors and our own datasets leave beside the rows.
_KEPT_RECORDS = re.compile(r"/records/part-\d+\.warc\.gz$")
_BESIDE_THE_DATA = re.compile(
    r"(?:^|/)(?:[._]|~\$)|(?:\.metadata|\.crc|\.md|-manifest\.csv|_\$folder\$|(?:^|/)report\.json)$"
)


@dataclass(frozen=True)
class InputFile:
    """One input file. `size` is None for a stream, which can be read only once and from its start."""

    name: str
    path: str
    size: int | None
    filesystem: Any = field(default=None, repr=False)  # None for a local file
    # A local file's inode and time of last change, which tell it from another file of the same name.
    version: tuple[int, int] | None = None

    @classmethod
    def local(cls, name: str, path: str) -> InputFile:
        """A regular local file, as it is now."""
        status = os.stat(path)
        return cls(name, os.path.abspath(path), status.st_size, None, (status.st_ino, status.st_mtime_ns))

    def is_here(self) -> bool:
        """Whether this process can read the very file that was listed. Any process can read a remote one."""
        if self.filesystem is not None:
            return True
        return os.access(self.path, os.R_OK) and self == InputFile.local(self.name, self.path)

    def chunks(self) -> Iterator[bytes]:
        """The whole content."""
        with read_errors(self.name), self._open() as file:
            yield from read_chunks(file)

    def _open(self) -> Any:
        if self.filesystem is None:
            return nullcontext(_standard_input()) if self.path == "-" else open(self.path, "rb")
        # HTTP is read in one GET, whose length aiohttp checks. fsspec does not check the reply to a range.
        return self.filesystem.open(self.path, "rb", **({"block_size": 0} if self.size is None else {}))


@contextmanager
def read_errors(name: str) -> Iterator[None]:
    """Turn what any file system raises into an error that names the input."""
    try:
        yield
    except CcrawlError:
        raise
    except Exception as error:
        # fsspec reports every failure of an HTTP request as a missing file.
        cause = (error.__cause__ or error) if isinstance(error, FileNotFoundError) else error
        status = getattr(cause, "status", None)
        if isinstance(cause, FileNotFoundError) or status == 404:
            raise UsageError(f"{name}: no such file or folder") from None
        is_mistake = isinstance(cause, PermissionError | ImportError | ValueError | TypeError)
        is_temporary = "://" in name and not is_mistake and status not in (400, 401, 410)
        message = f"{name} cannot be read: {_cause(cause)}"
        raise (IncompleteError if is_temporary else UsageError)(message) from None


def _cause(error: BaseException) -> str:
    if status := getattr(error, "status", None):  # the error's own text would repeat a signed URL
        return f"HTTP {status}"
    return getattr(error, "strerror", None) or _without_secrets(str(error)) or type(error).__name__


def _without_secrets(text: str) -> str:
    return re.sub(r"(https?://[^?\s]*)\?\S*", r"\1", re.sub(r"(?<=://)[^/@\s]*@", "", text))


def path_names(paths: Paths) -> list[str]:
    """One path or several, as a list of strings."""
    if hasattr(paths, "columns"):  # iterating over it would give the names of its columns
        raise UsageError(NOT_A_PATH)
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def split_paths(values: Iterable[str] | None, storage_options: dict[str, Any] | None = None) -> list[str]:
    """The paths in an option's values. Commas separate paths, unless a path with that comma exists."""
    paths = []
    for text in (text for value in values or () for text in re.split(r",(?=\w+://)", value)):
        try:
            if "," in text:
                list_sources(text, storage_options)
            paths.append(text)
        except UsageError:
            paths += [path.strip() for path in text.split(",") if path.strip()] or [text]
    return paths


def list_sources(paths: Paths, storage_options: dict[str, Any] | None = None) -> list[InputFile]:
    """The input files, in the order given. Those of a folder or a glob are sorted by name."""
    names = path_names(paths)
    if not names:
        raise UsageError("No input file was named")
    if names.count("-") > 1:
        raise UsageError("Standard input (-) can be read only once")
    files = []
    for name in names:
        shown = _without_secrets(name)
        with read_errors(shown):
            if name == "-":
                found = [InputFile("standard input", "-", None)]
            elif "://" in name and not name.startswith("file://"):
                found = _remote(name, shown, storage_options or {})
            else:
                found = _local(os.path.expanduser(name.removeprefix("file://")))
        if not found:
            cause = "the folder holds no files to read" if os.path.isdir(name) else "no such file or folder"
            raise UsageError(f"{shown}: {cause}")
        files += _without_kept_records(found)
    return files


def _without_kept_records(found: list[InputFile]) -> list[InputFile]:
    """A dataset's `records/` holds WARC files, and their index lists the dataset's locations a second time."""
    folders = {file.name.rpartition("/")[0] for file in found if _KEPT_RECORDS.search(file.name)}
    return [file for file in found if file.name.rpartition("/")[0] not in folders] or found


def _local(name: str) -> list[InputFile]:
    if not os.path.lexists(name):
        matches = sorted(glob.glob(name, recursive=True))
        kept = [match for match in matches if not _BESIDE_THE_DATA.search(os.path.basename(match))]
        return list(dict.fromkeys(found for match in kept for found in _local(os.path.normpath(match))))
    if not os.path.isdir(name):
        if not stat.S_ISREG(os.stat(name).st_mode) or name.startswith(("/dev/fd/", "/dev/stdin")):
            return [InputFile(name, name, None)]
        return [InputFile.local(name, name)]
    inside = [entry for entry in sorted(os.listdir(name)) if not _BESIDE_THE_DATA.search(entry)]
    return [found for entry in inside for found in _local(os.path.join(name, entry))]


def _remote(url: str, shown: str, storage_options: dict[str, Any]) -> list[InputFile]:
    if url.startswith(("http://", "https://")):
        return [InputFile(shown, url, None, http_filesystem(url, storage_options))]
    filesystem, path = fsspec.core.url_to_fs(url, **without_http_options(url, storage_options))
    filesystem.invalidate_cache()
    if glob.has_magic(path):
        found, root = filesystem.glob(path, detail=True), re.split(r"[^/]*[*?\[]", path)[0]
    elif filesystem.isdir(path):
        found, root = filesystem.find(path, detail=True), path
    else:
        return [InputFile(shown, path, filesystem.size(path), filesystem)]
    return [
        InputFile(filesystem.unstrip_protocol(name), name, entry["size"], filesystem)
        for name, entry in sorted(found.items())
        if entry["type"] == "file"
        and not name.endswith("/")
        and not _BESIDE_THE_DATA.search(name[len(root) :])
    ]


def _standard_input() -> IO[bytes]:
    if sys.stdin is None or not hasattr(sys.stdin, "buffer") or sys.stdin.isatty():
        raise UsageError("Nothing is piped to standard input: pipe the rows in, or name a file instead of -")
    return sys.stdin.buffer
