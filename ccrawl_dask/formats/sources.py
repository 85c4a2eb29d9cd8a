"""The files that paths, folders, globs, URLs and "-" stand for."""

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

from ccrawl_dask.errors import CcrawlError, IncompleteError, UsageError
from ccrawl_dask.formats.streams import read_chunks

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

# What Spark, Athena, editors and our own datasets leave beside the rows.
_BESIDE_THE_DATA = re.compile(
    r"(?:^|/)(?:[._]|~\$)|(?:\.metadata|\.crc|\.md|-manifest\.csv|_\$folder\$|(?:^|/)report\.json)$"
)


@dataclass(frozen=True)
class Source:
    """One input. `size` is None for a stream, which can be read only once and from its start."""

    name: str
    path: str
    size: int | None
    filesystem: Any = field(default=None, repr=False)  # None for this machine's own

    @property
    def is_local_file(self) -> bool:
        return self.filesystem is None and self.size is not None

    def chunks(self) -> Iterator[bytes]:
        """The whole content."""
        with reading(self.name), self._open() as file:
            yield from read_chunks(file)

    def _open(self) -> Any:
        if self.filesystem is None:
            return nullcontext(_standard_input()) if self.path == "-" else open(self.path, "rb")
        # One plain GET, whose length aiohttp checks; fsspec trusts whatever a ranged one returns.
        return self.filesystem.open(self.path, "rb", **({"block_size": 0} if self.size is None else {}))


@dataclass(frozen=True)
class LocalFile:
    """A file as it was when it was listed, so that a worker can tell it from another of the same name."""

    path: str
    identity: tuple[int, ...]

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> LocalFile:
        status = os.stat(path)
        return cls(os.fspath(path), (status.st_size, status.st_mtime_ns, status.st_ino))

    def is_here(self) -> bool:
        """Whether this process sees the very same file."""
        try:
            return LocalFile.of(self.path) == self and os.access(self.path, os.R_OK)
        except OSError:
            return False


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn what any file system raises into an error that names the input."""
    try:
        yield
    except CcrawlError:
        raise
    except FileNotFoundError as error:
        if error.__cause__ is not None and getattr(error.__cause__, "status", 404) != 404:
            raise IncompleteError(f"{name} cannot be read: {_cause(error.__cause__)}") from None
        raise UsageError(f"{name}: no such file or folder") from None
    except Exception as error:
        passing = "://" in name and not isinstance(error, PermissionError | ImportError | ValueError)
        if getattr(error, "status", None) in (400, 401, 410):
            passing = False
        raise (IncompleteError if passing else UsageError)(
            f"{name} cannot be read: {_cause(error)}"
        ) from None


def _cause(error: BaseException) -> str:
    if status := getattr(error, "status", None):  # its text would repeat a signed URL
        return f"HTTP {status}"
    return getattr(error, "strerror", None) or _without_secrets(str(error)) or type(error).__name__


def _without_secrets(text: str) -> str:
    return re.sub(r"(https?://[^?\s]*)\?\S*", r"\1", re.sub(r"(?<=://)[^/@\s]*@", "", text))


def list_sources(paths: Paths, storage_options: dict[str, Any] | None = None) -> list[Source]:
    """Every file named, in the order given; a folder's or a glob's in the order of their names."""
    names = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not names:
        raise UsageError("No input file was named")
    if names.count("-") > 1:
        raise UsageError("Standard input (-) can be read only once")
    sources = []
    for name in names:
        shown = _without_secrets(name)
        with reading(shown):
            if name == "-":
                found = [Source("standard input", "-", None)]
            elif "://" in name and not name.startswith("file://"):
                found = _remote(name, shown, storage_options or {})
            else:
                found = _local(os.path.expanduser(name.removeprefix("file://")))
        if not found and not os.path.isdir(name):
            raise UsageError(f"{shown}: no such file or folder")
        if not found:
            raise UsageError(f"{shown}: the folder holds no files to read")
        sources += found
    return sources


def _local(name: str) -> list[Source]:
    if not os.path.lexists(name):
        matches = sorted(glob.glob(name, recursive=True))
        kept = [match for match in matches if not _BESIDE_THE_DATA.search(os.path.basename(match))]
        return list(dict.fromkeys(found for match in kept for found in _local(os.path.normpath(match))))
    if not os.path.isdir(name):
        status = os.stat(name)
        if not stat.S_ISREG(status.st_mode) or name.startswith(("/dev/fd/", "/dev/stdin")):
            return [Source(name, name, None)]
        return [Source(name, os.path.abspath(name), status.st_size)]
    inside = [entry for entry in sorted(os.listdir(name)) if not _BESIDE_THE_DATA.search(entry)]
    return [found for entry in inside for found in _local(os.path.join(name, entry))]


def _remote(url: str, shown: str, storage_options: dict[str, Any]) -> list[Source]:
    if url.startswith(("http://", "https://")):
        return [Source(shown, url, None, fsspec.filesystem("http"))]
    filesystem, path = fsspec.core.url_to_fs(url, **storage_options)
    filesystem.invalidate_cache()
    if glob.has_magic(path):
        found, root = filesystem.glob(path, detail=True), re.split(r"[^/]*[*?\[]", path)[0]
    elif filesystem.isdir(path):
        found, root = filesystem.find(path, detail=True), path
    else:
        return [Source(shown, path, filesystem.size(path), filesystem)]
    return [
        Source(filesystem.unstrip_protocol(name), name, entry["size"], filesystem)
        for name, entry in sorted(found.items())
        if entry["type"] == "file"
        and not name.endswith("/")
        and not _BESIDE_THE_DATA.search(name[len(root) :])
    ]


def _standard_input() -> IO[bytes]:
    if sys.stdin is None or not hasattr(sys.stdin, "buffer") or sys.stdin.isatty():
        raise UsageError("Nothing is piped to standard input: pipe the rows in, or name a file instead of -")
    return sys.stdin.buffer
