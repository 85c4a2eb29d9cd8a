"""The check that a command's outputs would overwrite neither its inputs nor each other."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import posixpath
import stat
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping

from ccrawl_dask.archive.config import is_url, redact
from ccrawl_dask.errors import CcrawlError, UsageError
from ccrawl_dask.formats.sources import list_sources


def refuse_overwriting(
    outputs: Mapping[str, str | os.PathLike[str] | None], inputs: Iterable[str | os.PathLike[str] | None]
) -> None:
    """Raise `UsageError` if an output is also an input or another output, however its name is spelled.

    `outputs` is keyed by the name of each option. `inputs` are paths, folders, globs, URLs or "-", as the
    readers take them. None is ignored in both. Nothing is requested over the network.
    """
    written: dict[Hashable, str] = {}
    for option, output in outputs.items():
        name = "-" if output is None else os.fspath(output)
        if name == "-" or (identity := _identity(name)) is None:
            continue
        shown = f"{option} {redact(name)}"
        if identity in written:
            raise UsageError(f"{written[identity]} and {shown} are the same file: give each its own name")
        written[identity] = shown
    if not written:
        return
    for name in (os.fspath(given) for given in inputs if given is not None):
        for identity in _files_read(name, written):
            if identity in written:
                source = "standard input" if name == "-" else redact(name)
                raise UsageError(
                    f"{written[identity]} would overwrite an input ({source}): write it somewhere else"
                )


def _is_remote(name: str) -> bool:
    return is_url(name) and not name.startswith("file://")


def _identity(name: str) -> Hashable | None:
    """A value that is equal for all names of one file. None for a pipe or device, which holds no data."""
    if _is_remote(name):
        scheme, _, path = name.partition("://")
        return f"{scheme.lower().replace('s3a', 's3')}://{posixpath.normpath(path)}"
    try:
        # Resolved first, since a folder on the way may not exist until the output is written.
        path = os.path.realpath(os.path.expanduser(name.removeprefix("file://")))
    except ValueError:
        return None
    try:
        return _inode(os.stat(path))
    except OSError:
        return None if name.startswith("/dev/") else (path,)


def _inode(status: os.stat_result) -> Hashable | None:
    holds_data = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
    return (status.st_dev, status.st_ino) if holds_data else None


def _files_read(name: str, outputs: Iterable[Hashable]) -> Iterator[Hashable | None]:
    """The identities of the files that an input stands for. A remote one is only matched against `outputs`."""
    if name == "-":
        with contextlib.suppress(AttributeError, OSError, ValueError):
            yield _inode(os.fstat(sys.stdin.fileno()))
        return
    yield (identity := _identity(name))
    if _is_remote(name):
        for url in outputs:
            if isinstance(url, str) and (_matches(url, f"{identity}") or _matches(url, f"{identity}/**")):
                yield url
        return
    # An input that cannot be listed is reported by its reader.
    with contextlib.suppress(CcrawlError):
        yield from (_identity(source.path) for source in list_sources(name))


def _matches(url: str, pattern: str) -> bool:
    """As in fsspec's globs, only `**` reaches into subfolders."""
    if "**" in pattern:
        return fnmatch.fnmatchcase(url, pattern.replace("**/", "*"))
    return fnmatch.fnmatchcase(url, pattern) and url.count("/") == pattern.count("/")
