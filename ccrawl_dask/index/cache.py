"""What a search has read so far, kept so that a rerun requests only the rest, and what it could not read."""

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
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from ccrawl_dask.compute.codec import compress, decompress
from ccrawl_dask.compute.tasks import current_client, current_worker
from ccrawl_dask.errors import IncompleteError

EXPIRY_SECONDS = 7 * 24 * 3600

_VERSION = 3
_INCOMPLETE = "incomplete"
# The suffix of a cached result that is complete.
WHOLE = ".whole"
_MOST_LISTED = 50


def cache_root() -> Path:
    """The folder under the user's cache folder that holds one folder for each query."""
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or default).expanduser() / "ccrawl-dask" / "search"


@dataclass(frozen=True)
class Cache:
    """One query's folder on the user's machine. Workers on other machines neither read nor write it.

    It takes at most half of the disk's free space. Errors in reading or writing it are ignored,
    and only cause more requests.
    """

    folder: Path
    machine: str
    # Bytes to leave free on the disk, since a result can be far larger than the disk.
    spare: int = 0

    @classmethod
    def open(cls, *identity: Any) -> Cache:
        """The cache of the query that these JSON values describe, empty unless its last run was incomplete."""
        text = json.dumps([_VERSION, *identity], default=sorted)
        name, spare = hashlib.sha256(text.encode()).hexdigest()[:32], 0
        with contextlib.suppress(OSError):
            cache_root().mkdir(parents=True, exist_ok=True)
            spare = shutil.disk_usage(cache_root()).free // 2
            for folder in cache_root().iterdir():
                if folder.stat().st_mtime < time.time() - EXPIRY_SECONDS:
                    shutil.rmtree(folder, ignore_errors=True)
        cache = cls(cache_root() / name, socket.gethostname(), spare)
        cache.clear_unless_incomplete()
        return cache

    @property
    def here(self) -> bool:
        return socket.gethostname() == self.machine and os.path.isdir(self.folder.parent)

    def get(self, name: str) -> pa.Table | None:
        if self.here:
            with contextlib.suppress(OSError, pa.ArrowException):
                return decompress([(self.folder / name).read_bytes()])
        return None

    def put(self, name: str, table: pa.Table) -> None:
        if not self.here:
            return
        draft = self.folder / f"{uuid.uuid4().hex}.draft"
        with contextlib.suppress(OSError):
            try:
                self.folder.mkdir(exist_ok=True)
                if shutil.disk_usage(self.folder).free - table.nbytes < self.spare:
                    (self.folder / name).touch()  # counted by `clear_once_whole`, but a miss for `get`
                    return
                draft.write_bytes(compress(table))
                draft.replace(self.folder / name)
            finally:
                draft.unlink(missing_ok=True)

    def remember(self, name: str, make: Callable[[], pa.Table]) -> pa.Table:
        """The table cached as `name`. If there is none, it is made and cached."""
        table = self.get(name)
        if table is None:
            try:
                table = make()
            except IncompleteError:
                self.mark_incomplete()
                raise
            self.put(name, table)
        return table

    def clear_once_whole(self, tasks: int) -> None:
        """Remove the cache if all of a lazy frame's tasks have finished. Each task calls this at its end."""
        with contextlib.suppress(OSError):
            if self.here and sum(name.endswith(WHOLE) for name in os.listdir(self.folder)) >= tasks:
                self.clear()

    def mark_incomplete(self) -> None:
        """Keep the cache for the next run of the query."""
        self.put(_INCOMPLETE, pa.table({}))

    def clear_unless_incomplete(self) -> None:
        if not os.path.exists(self.folder / _INCOMPLETE):
            self.clear()

    def clear(self) -> None:
        if self.here:
            shutil.rmtree(self.folder, ignore_errors=True)


@dataclass(frozen=True)
class Gaps:
    """Collects the gaps from all tasks, wherever they run. If `strict`, the first gap raises instead."""

    strict: bool = True
    topic: str = field(default_factory=lambda: f"ccrawl-dask-gaps-{uuid.uuid4().hex}")
    local: list[str] = field(default_factory=list)

    def add(self, gap: str) -> None:
        if self.strict:
            raise incomplete([gap])
        if worker := current_worker():
            # The event and the task's result share a connection, so the scheduler gets the event first.
            worker.log_event(self.topic, gap)
        else:
            self.local.append(gap)

    def named(self) -> list[str]:
        """Every gap so far, from this process and from the cluster."""
        client = None if self.strict else current_client()
        events = client.get_events(self.topic) if client else []
        return sorted({*self.local, *(gap for _, gap in events)})


def incomplete(gaps: list[str]) -> IncompleteError:
    """The error that lists these gaps."""
    lines = ["the result is incomplete. Could not be read:", *gaps[:_MOST_LISTED]]
    if len(gaps) > _MOST_LISTED:
        lines.append(f"and {len(gaps) - _MOST_LISTED:,} more")
    return IncompleteError(
        "\n  ".join(lines) + "\nRun the same search again to request what is missing. "
        "What this machine read is cached; what workers on other machines read is requested again."
    )
