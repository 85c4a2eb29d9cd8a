"""Where a command writes: never over an input, whole or not at all, and marked in a pipe if it is cut short."""

from __future__ import annotations

import contextlib
import fnmatch
import io
import logging
import os
import posixpath
import stat
import sys
import uuid
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import IO, Any

import pyarrow as pa

from ccrawl_dask.archive.config import is_url, redact
from ccrawl_dask.archive.storage_options import without_http_options
from ccrawl_dask.errors import CcrawlError, IncompleteError, UsageError
from ccrawl_dask.formats.sources import list_sources
from ccrawl_dask.formats.writers import WRITERS, Writer

log = logging.getLogger("ccrawl_dask")

# Added to the name of a file that holds the rows of an incomplete run.
PARTIAL = ".partial"

_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".txt": "url",
}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd"}


def format_of(path: str) -> str:
    """The format that a file's suffix names, before any suffix for compression."""
    stem, suffix = os.path.splitext(path.lower())
    return _SUFFIXES.get(os.path.splitext(stem)[1] if suffix in _COMPRESSIONS else suffix, "jsonl")


def is_stream(path: str) -> bool:
    """Whether it is a device, a pipe or an open descriptor, which renaming a file onto would replace."""
    if path.startswith("/dev/fd/") or path in ("/dev/stdout", "/dev/stderr"):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


@contextlib.contextmanager
def open_file(
    path: str,
    schema: pa.Schema,
    format: str | None = None,
    storage_options: dict[str, Any] | None = None,
    *,
    replace_if_empty: bool = True,
) -> Iterator[Writer]:
    """A writer to a temporary file, which is renamed to `path` once it is complete.

    The format is by default that of the suffix. After an `IncompleteError` the rows so far are left in
    `PATH.partial`. After any other error nothing is left, and an existing file is not changed.
    """
    import fsspec

    compression = _COMPRESSIONS.get(os.path.splitext(path.lower())[1])
    make = WRITERS[format or format_of(path)]
    if is_stream(path):
        with open_rows(format or format_of(path), path, schema) as writer:
            yield writer
        return
    try:
        if is_url(path):
            files, target = fsspec.url_to_fs(path, **without_http_options(path, storage_options))
        else:
            files = fsspec.filesystem("file", auto_mkdir=True)
            target = os.path.realpath(os.path.expanduser(path))
        if files.isdir(target):
            raise ValueError("it is a folder")
        # The leading dot hides it from a search that reads the same folder.
        draft = posixpath.join(posixpath.dirname(target), f".ccrawl-dask-{uuid.uuid4().hex}.tmp")
        stream = files.open(draft, "wb", compression=compression)
    except (OSError, ValueError, ImportError, NotImplementedError) as error:
        raise UsageError(f"cannot write {redact(path)}: {error}") from None
    writer = make(stream, schema)

    def save(name: str, whole: bool) -> None:
        writer.finish(whole)
        stream.close()
        files.mv(draft, name)

    try:
        yield writer
    except IncompleteError as error:
        if not writer.rows:
            raise
        save(target + PARTIAL, whole=False)
        raise IncompleteError(f"{error}\nThe rows so far are in {redact(path)}{PARTIAL}.") from None
    else:
        if writer.discarded:
            return
        if not writer.rows and not replace_if_empty and files.exists(target):
            log.warning("there are no rows to write, so %s is left as it was", redact(path))
            return
        save(target, whole=True)
        with contextlib.suppress(OSError):
            files.rm_file(target + PARTIAL)
    finally:
        with contextlib.suppress(OSError, ValueError):
            if not stream.closed:
                with contextlib.closing(stream):
                    writer.abandon()
        with contextlib.suppress(OSError):
            files.rm_file(draft)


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


@contextlib.contextmanager
def open_rows(format: str | None, out: str | None, schema: pa.Schema) -> Iterator[Writer]:
    """A writer to the file `out` or to standard output: a table on a terminal, else JSON Lines."""
    with contextlib.ExitStack() as stack:
        stream: IO[bytes] = sys.stdout.buffer
        if out is not None and out != "-":
            if not is_stream(out):
                yield stack.enter_context(open_file(out, schema, format, replace_if_empty=False))
                return
            stream = stack.enter_context(open(out, "ab"))
        if format == "parquet" and stream.isatty():
            raise UsageError("Parquet cannot be shown on a terminal: add --out FILE")
        make = WRITERS[format or ("table" if stream.isatty() else "jsonl")]
        # The command at the other end of a pipe never sees our exit code, so the rows must tell it.
        piped = _is_pipe(stream)
        writer = make(stack.enter_context(_Trailing(stream)) if piped else stream, schema)
        try:
            yield writer
        except IncompleteError:
            writer.finish(whole=not piped)
            raise
        except BaseException:
            with contextlib.suppress(OSError):
                if piped or format == "parquet":
                    writer.abandon()
                else:
                    writer.finish()
            raise
        else:
            writer.finish()


class _Trailing(io.BytesIO):
    """Holds back the last two bytes until it is closed, so that the output looks cut off even after SIGKILL."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._held = stream, b""

    def write(self, data: Any) -> int:
        waiting = self._held + bytes(data)
        self._held = waiting[-2:]
        self._stream.write(waiting[:-2])
        return len(data)

    def flush(self) -> None:
        self._stream.flush()

    def close(self) -> None:
        held, self._held = self._held, b""
        with contextlib.suppress(BrokenPipeError, ValueError):
            self._stream.write(held)
            self._stream.flush()


def _is_pipe(stream: IO[bytes]) -> bool:
    try:
        mode = os.fstat(stream.fileno()).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
