"""A dataset's folder, local or remote: its names, and writes that are whole or absent."""

from __future__ import annotations

import contextlib
import json
import os
import posixpath
import shutil
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from ccrawl_dask.archive.config import redact
from ccrawl_dask.compute.scratch import scratch_folder
from ccrawl_dask.errors import CcrawlError, UsageError

DATA, SKIPPED, REPORT, CARD = "data", "skipped", "report.json", "README.md"
STATE = ".state"
MANIFEST, LOCK = f"{STATE}/manifest.json", f"{STATE}/lock"
PLAN, DONE, FRAGMENTS, UNFINISHED = (f"{STATE}/{name}" for name in ("plan", "done", "fragments", "tmp"))


def part_name(folder: str, number: int, suffix: str = ".parquet") -> str:
    return f"{folder}/part-{number:05d}{suffix}"


@dataclass(frozen=True)
class Folder:
    """Paths given to its methods are relative to the dataset's root."""

    system: Any = field(repr=False)
    root: str
    # For messages.
    name: str

    @classmethod
    def at(cls, path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> Folder:
        url = os.fspath(path)
        if "://" not in url:
            return cls(LocalFileSystem(), os.path.abspath(os.path.expanduser(url)), url)
        try:
            # Several processes write here, so a listing is never cached.
            system, root = fsspec.url_to_fs(url, **{"use_listings_cache": False, **(storage_options or {})})
        except (ImportError, ValueError, TypeError) as error:
            raise UsageError(f"cannot open {redact(url)}: {error}") from None
        return cls(system, root.rstrip("/"), redact(url))

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, LocalFileSystem)

    def path(self, name: str) -> str:
        return posixpath.join(self.root, name)

    def exists(self, name: str) -> bool:
        return bool(self.system.exists(self.path(name)))

    def list(self, name: str) -> list[str]:
        """What a folder holds, in order; nothing if there is no such folder."""
        try:
            paths = self.system.ls(self.path(name), detail=False)
        except FileNotFoundError:
            return []
        return sorted(posixpath.join(name, posixpath.basename(path.rstrip("/"))) for path in paths)

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            if self.is_local:
                # `rm` would take brackets in the user's path for a glob.
                if os.path.isdir(self.path(name)):
                    shutil.rmtree(self.path(name), ignore_errors=True)
                else:
                    os.remove(self.path(name))
            else:
                for path in self.system.find(self.path(name)):
                    self.system.rm_file(path)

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

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.system.cat_file(self.path(name)))
        except ValueError as error:
            raise CcrawlError(f"{self.name}/{name} is damaged: {error}") from None

    def write_table(self, name: str, table: pa.Table, compression: str = "zstd") -> None:
        with self.writing(name) as file:
            pq.write_table(table, file, compression=compression, use_dictionary=False, write_statistics=False)

    def read_table(self, name: str, columns: Any = None) -> pa.Table:
        try:
            with self.system.open(self.path(name), "rb") as file:
                return pq.ParquetFile(file).read(columns, use_threads=False)
        except pa.ArrowInvalid as error:
            raise CcrawlError(f"{self.name}/{name} is damaged: {error}") from None
