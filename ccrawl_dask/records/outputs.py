"""Where `fetch` writes records: standard output or a folder. A `write` returns once its record is written."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa

from ccrawl_dask.errors import UsageError
from ccrawl_dask.records.content import Key, keys_of

Write = Callable[[Key, bytes], None]
# For each row of a table of locations, whether an earlier run has written its record.
IsDone = Callable[[pa.Table], np.ndarray]


def write_to_stdout(location: Key, data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def file_name(location: Key, suffix: str) -> str:
    """A name that is readable, safe on any file system, and different for different locations.

    >>> file_name(("../crawl/a b.warc.gz", 17, 400), ".md")
    'a_b-9083f7c0cdb7-17-400.md'
    """
    filename, offset, length = location
    stem = re.sub(r"\.w?arc(\.gz)?$", "", filename.partition("?")[0].rpartition("/")[2])
    stem = re.sub(r"[^A-Za-z0-9-]", "_", stem)[-80:].lstrip("-") or "record"
    return f"{stem}-{hashlib.sha256(filename.encode()).hexdigest()[:12]}-{offset}-{length}{suffix}"


def in_folder(folder: Path, suffix: str) -> IsDone | None:
    """Finds the locations whose files are in the folder now. None if it has no files."""
    if not folder.is_dir():
        return None
    with os.scandir(folder) as entries:
        # Hashes take eight bytes a file, and a folder may have millions.
        present = np.sort(np.fromiter((hash(entry.name) for entry in entries), np.int64))

    def is_done(table: pa.Table) -> np.ndarray:
        names = (file_name(location, suffix) for location in keys_of(table))
        return is_among(np.fromiter(map(hash, names), np.int64), present)

    return is_done if len(present) else None


def is_among(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Like `np.isin`, but faster because `known` is already sorted. It must not be empty."""
    return np.asarray(known[np.searchsorted(known, values).clip(max=len(known) - 1)] == values)


def folder_writer(folder: Path, suffix: str, durable: bool) -> Write:
    """Writes one file a record. With `durable`, each is on the disk before `write` returns."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise UsageError(f"cannot make the folder {folder}: {error.strerror}") from None

    def write(location: Key, data: bytes) -> None:
        name = file_name(location, suffix)
        # If a kill leaves this file behind, the rerun writes the same record under the same name.
        unfinished = folder / f".{name}.unfinished"
        try:
            with unfinished.open("wb") as file:
                file.write(data)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            unfinished.replace(folder / name)
        except BaseException:
            unfinished.unlink(missing_ok=True)
            raise

    return write
