"""An output file: the format that its name asks for, and replacing it only with a whole result."""

from __future__ import annotations

import contextlib
import logging
import os
import posixpath
import uuid
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ccrawl_dask.archive.config import is_url, redact
from ccrawl_dask.archive.storage_options import without_http_options
from ccrawl_dask.errors import IncompleteError, UsageError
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
        with open(path, "ab") as direct:
            writer = make(direct, schema)
            yield writer
            writer.finish()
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
