"""What arrived for a query that is not complete yet, kept so that a rerun requests only the rest."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import socket
import sys
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

EXPIRY_SECONDS = 7 * 24 * 3600

_VERSION = 1
_INCOMPLETE = "incomplete"


def cache_root() -> Path:
    """The folder under the user's cache folder that holds one folder a query."""
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or default).expanduser() / "ccrawl-dask" / "search"


@dataclass(frozen=True)
class Cache:
    """One query's folder on the user's machine. On any other machine it holds nothing and keeps nothing.

    A cache that cannot be read or written costs requests, never the run.
    """

    folder: Path
    machine: str

    @classmethod
    def open(cls, *identity: Any) -> Cache:
        """The cache of the query that these JSON values describe, empty unless its last run fell short."""
        text = json.dumps([_VERSION, *identity], default=sorted)
        cache = cls(cache_root() / hashlib.sha256(text.encode()).hexdigest()[:32], socket.gethostname())
        with contextlib.suppress(OSError):
            cache_root().mkdir(parents=True, exist_ok=True)
            for folder in cache_root().iterdir():
                if folder.stat().st_mtime < time.time() - EXPIRY_SECONDS:
                    shutil.rmtree(folder, ignore_errors=True)
        cache.clear_unless_incomplete()
        return cache

    @property
    def here(self) -> bool:
        return socket.gethostname() == self.machine and os.path.isdir(self.folder.parent)

    def get(self, name: str) -> pa.Table | None:
        if self.here:
            with contextlib.suppress(OSError, pa.ArrowException), pa.OSFile(str(self.folder / name)) as file:
                return pa.ipc.open_file(file).read_all()
        return None

    def put(self, name: str, table: pa.Table) -> None:
        if not self.here:
            return
        draft = self.folder / f"{uuid.uuid4().hex}.draft"
        options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 1), use_threads=False)
        with contextlib.suppress(OSError):
            try:
                self.folder.mkdir(exist_ok=True)
                with (
                    open(draft, "wb") as file,
                    pa.ipc.new_file(file, table.schema, options=options) as writer,
                ):
                    writer.write_table(table)
                draft.replace(self.folder / name)
            finally:
                draft.unlink(missing_ok=True)

    def remember(self, name: str, make: Callable[[], pa.Table]) -> pa.Table:
        """The table kept under `name`, made and kept first if there is none."""
        table = self.get(name)
        if table is None:
            table = make()
            self.put(name, table)
        return table

    def count(self, suffix: str) -> int:
        with contextlib.suppress(OSError):
            return sum(name.endswith(suffix) for name in os.listdir(self.folder)) if self.here else 0
        return 0

    def mark_incomplete(self) -> None:
        """Let the next run of the query start from what is here."""
        self.put(_INCOMPLETE, pa.table({}))

    def clear_unless_incomplete(self) -> None:
        if not os.path.exists(self.folder / _INCOMPLETE):
            self.clear()

    def clear(self) -> None:
        if self.here:
            shutil.rmtree(self.folder, ignore_errors=True)
