"""A dataset's folder, local or remote: the names of its files, and reading and writing them safely."""

from __future__ import annotations

import contextlib
import functools
import glob
import itertools
import json
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import IO, Any, TypeVar

import dask
import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from ccrawl_dask.archive.config import redact
from ccrawl_dask.archive.storage_options import without_http_options
from ccrawl_dask.compute.scratch import scratch_folder
from ccrawl_dask.errors import DamagedError, IncompleteError, UsageError

T = TypeVar("T")

DATA, SKIPPED, REPORT, CARD = "data", "skipped", "report.json", "README.md"
RECORDS, CHANGES, STATE = "records", "changes.parquet", ".state"
MANIFEST, LOCK, OPT_OUTS = (f"{STATE}/{name}" for name in ("manifest.json", "lock", "opt-outs.parquet"))
PLAN, DONE, FRAGMENTS, UNFINISHED = (f"{STATE}/{name}" for name in ("plan", "done", "fragments", "tmp"))
PASSES, EXCERPTS, CANDIDATES = (f"{STATE}/{name}" for name in ("passes", "excerpts", "candidates"))

_GROUP_ROWS = 50_000


def part_name(folder: str, number: int, suffix: str = ".parquet") -> str:
    return f"{folder}/part-{number:05d}{suffix}"


def data_name(number: int, splits: Mapping[str, int]) -> str:
    """A part's file of documents. In a mix it starts with its split, of which `splits` counts the parts in order."""
    ends = zip(splits, itertools.accumulate(splits.values()), strict=True)
    split = next((name for name, end in ends if number < end), "part")
    return f"{DATA}/{split}-{number:05d}.parquet"


def warc_name(number: int) -> str:
    """The file of a part's kept records. Their index is `part_name(RECORDS, number)`."""
    return part_name(RECORDS, number, ".warc.gz")


def part_number(name: str) -> int | None:
    """The number in a name that `part_name` or `data_name` made. Any other file is someone else's, and gives None."""
    folder, base = posixpath.split(name)
    suffix = {DONE: r"\.json", FRAGMENTS: ""}.get(folder, r"\.parquet")
    match = re.fullmatch(rf"(?:part|train|validation)-([0-9]{{5}}|[1-9][0-9]{{5,}}){suffix}", base)
    return int(match[1]) if match else None


@contextlib.contextmanager
def store_outages(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn an object store's own kinds of error, which are not `OSError`s, into a temporary failure."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.partition(".")[0] not in ("botocore", "aiobotocore", "aiohttp", "gcsfs"):
            raise
        raise IncompleteError(
            f"the storage of {redact(os.fspath(path))} failed ({type(error).__name__}). Check that it can be "
            "reached with these credentials, and run the same command again"
        ) from None


@dataclass(frozen=True)
class Folder:
    """Paths given to its methods are relative to the dataset's root."""

    system: Any = field(repr=False)
    root: str
    # For messages.
    name: str
    # On an object store, the token of this run's lease. Every write and removal first checks that it holds.
    lease: str = field(default="", repr=False)

    @classmethod
    def at(cls, path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> Folder:
        url = os.fspath(path)
        if "://" not in url:
            return cls(LocalFileSystem(), os.path.abspath(os.path.expanduser(url)), url)
        try:
            # Several processes write here, so a listing is never cached.
            system, root = fsspec.url_to_fs(
                url, **{"use_listings_cache": False, **without_http_options(url, storage_options)}
            )
        except (ImportError, ValueError, TypeError) as error:
            raise UsageError(f"cannot open {redact(url)}: {error}") from None
        return cls(system, root.rstrip("/"), redact(url))

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, LocalFileSystem)

    @property
    def parent(self) -> Folder:
        name = posixpath.dirname(self.name.rstrip("/")) or "."
        return replace(self, root=posixpath.dirname(self.root), name=name)

    def is_inside(self, outer: Folder) -> bool:
        """Whether this is the folder `outer`, or one below it."""
        inner, root = (os.path.realpath(one.root) if one.is_local else one.root for one in (self, outer))
        return type(self.system) is type(outer.system) and PurePosixPath(inner).is_relative_to(root)

    def path(self, name: str) -> str:
        return posixpath.join(self.root, name)

    def exists(self, name: str) -> bool:
        return bool(self.system.exists(self.path(name)))

    def sizes(self, name: str) -> dict[str, int]:
        """The names in a folder, in order, with their sizes. Empty if there is no such folder."""
        try:
            entries = self.system.ls(self.path(name), detail=True)
        except FileNotFoundError:
            return {}
        found = {posixpath.basename(entry["name"].rstrip("/")): entry["size"] for entry in entries}
        return {posixpath.join(name, base): size for base, size in sorted(found.items())}

    def parts(self, name: str) -> dict[int, int]:
        """The size of each part's file in a folder, by number."""
        numbered = ((part_number(file), size) for file, size in self.sizes(name).items())
        return dict(sorted((number, size) for number, size in numbered if number is not None))

    def part_files(self, name: str) -> dict[int, str]:
        """The name of each part's file in a folder, by number."""
        numbered = ((part_number(file), file) for file in self.sizes(name))
        return dict(sorted((number, file) for number, file in numbered if number is not None))

    def check_lease(self) -> None:
        if not self.lease:
            return
        with contextlib.suppress(FileNotFoundError):
            if self.lease.encode() in self.system.cat_file(self.path(LOCK)):
                return
        raise IncompleteError(
            f"this run has lost its lock on {self.name} and has stopped writing there. Another run may have "
            "taken over while this one was paused. When that one has ended, run the same command again"
        )

    def remove(self, *names: str) -> None:
        """Remove these files, and these folders with all that they hold."""
        paths = list(map(self.path, names))
        if self.is_local:
            for path in paths:
                with contextlib.suppress(FileNotFoundError):
                    shutil.rmtree(path, ignore_errors=True) if os.path.isdir(path) else os.remove(path)
        elif files := [file for path in paths for file in self.system.find(path)]:
            self.check_lease()
            with contextlib.suppress(FileNotFoundError):
                # One request for a thousand files. `rm` takes patterns, and a user's path may have brackets.
                self.system.rm([glob.escape(file) for file in files])

    def make_parent(self, name: str) -> None:
        # Object stores have no folders, and would take this as an order to create a mistyped bucket.
        if not self.system.async_impl:
            self.system.makedirs(posixpath.dirname(self.path(name)), exist_ok=True)

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """A file that appears, whole, only if the block ends without an error."""
        if not self.is_local:
            # Object stores have no rename, but an upload shows only once it is complete.
            with scratch_folder() as scratch:
                with open(scratch / "upload", "wb") as file:
                    yield file
                self.check_lease()
                self.make_parent(name)
                self.system.put_file(str(scratch / "upload"), self.path(name))
            return
        unfinished = self.path(f"{UNFINISHED}/{uuid.uuid4().hex}")
        try:
            for path in (unfinished, self.path(name)):
                os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(unfinished, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(unfinished, self.path(name))
        except OSError as error:
            error.filename = self.path(name)
            raise
        finally:
            with contextlib.suppress(OSError):
                os.remove(unfinished)

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as file:
            file.write(text.encode())

    def write_json(self, name: str, value: object) -> None:
        self.write_text(name, json.dumps(value, indent=2) + "\n")

    def write_table(self, name: str, table: pa.Table, compression: str = "zstd") -> None:
        with self.writing(name) as file:
            options = {"use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
            pq.write_table(table, file, compression=compression, row_group_size=_GROUP_ROWS, **options)

    def damaged(self, name: str, cause: object) -> DamagedError:
        problem = str(cause).rstrip(".")
        is_ours = name == REPORT or posixpath.dirname(name).partition("/")[0] in (
            DATA,
            SKIPPED,
            RECORDS,
            STATE,
        )
        if not (is_ours and self.exists(STATE)):
            # No command can rebuild it, so it must not be deleted.
            return DamagedError(f"{self.name}/{name} is damaged, or is not a dataset's file: {problem}")
        remedy = (
            "Restore it from a copy, or export to another folder. The files in data/ are not affected"
            if name == MANIFEST
            else "Delete it if it is there, and run the command that wrote the dataset again to rebuild it"
        )
        return DamagedError(f"{self.name}/{name} is damaged: {problem}. {remedy}")

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            value = json.loads(self.system.cat_file(self.path(name)))
        except (ValueError, RecursionError, IsADirectoryError) as error:
            raise self.damaged(name, error) from None
        if not isinstance(value, dict):
            raise self.damaged(name, "it is not a JSON object")
        return value

    @contextlib.contextmanager
    def parquet(self, name: str, whole: bool = False) -> Iterator[pq.ParquetFile]:
        """An open Parquet file. Whatever is wrong with it becomes a `DamagedError` that names it.

        With `whole`, a remote file is downloaded in one request.
        """
        path = self.path(name)
        try:
            in_memory = whole and not self.is_local
            with pa.BufferReader(self.system.cat_file(path)) if in_memory else self.system.open(path) as file:
                # With a buffer, a large row group of another tool's file is not read into memory at once.
                yield pq.ParquetFile(
                    file, page_checksum_verification=True, pre_buffer=False, buffer_size=1 << 20
                )
        except FileNotFoundError:
            raise self.damaged(name, "the file is missing") from None
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            # Arrow reports bad bytes as a plain OSError with no number. Other errors are the store's.
            if isinstance(error, OSError | MemoryError) and (type(error) is not OSError or error.errno):
                raise
            raise self.damaged(name, " ".join(str(error).split())) from None

    def read_table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        with self.parquet(name, whole=True) as file:
            if lacking := set(columns or ()) - set(file.schema_arrow.names):
                raise self.damaged(name, f"it has no column {min(lacking)}")
            return file.read(columns, use_threads=False)

    def read_batches(self, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """A Parquet file in tables of bounded size."""
        with self.parquet(name) as file:
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(_GROUP_ROWS, [group], columns, use_threads=False):
                    yield pa.table(batch)

    def row_count(self, name: str) -> int | None:
        """The rows in a Parquet file according to its footer; None if that cannot be read."""
        with contextlib.suppress(DamagedError), self.parquet(name) as file:
            return int(file.metadata.num_rows)
        return None

    def each(self, read: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """`read` of each item. On an object store several run at once, since each mostly waits."""
        if self.is_local:
            return list(map(read, items))
        calls = [dask.delayed(functools.partial(read, item), pure=False)() for item in items]
        return list(dask.compute(*calls, scheduler="threads", num_workers=16, traverse=False))
