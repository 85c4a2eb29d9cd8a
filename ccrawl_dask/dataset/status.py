"""How far a dataset's folder is, read without disturbing a run that is writing it."""

from __future__ import annotations

import contextlib
import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ccrawl_dask.dataset.folder import FRAGMENTS, LOCK, Folder
from ccrawl_dask.dataset.fragments import lasting_ranks
from ccrawl_dask.dataset.lock import in_use
from ccrawl_dask.dataset.manifest import Manifest, read_results
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.errors import UsageError
from ccrawl_dask.reasons import UNAVAILABLE


@dataclass(frozen=True)
class Status:
    # planning, running, incomplete, failed or complete.
    state: str
    report: Report
    # Rows that are converted and wait for their part to be assembled.
    saved: int = 0

    def figures(self) -> dict[str, Any]:
        names = ("complete", "locations", "documents", "skipped", "languages", "parts", "final_parts")
        return {
            "state": self.state,
            **{name: getattr(self.report, name) for name in names},
            "saved": self.saved,
        }

    def __str__(self) -> str:
        report = self.report
        lines = [f"{self.state}: {report.final_parts:,} of {report.parts:,} parts finished", report.counts()]
        if self.saved:
            lines.append(f"{self.saved:,} more locations are converted and wait for the rest of their part")
        if self.state == "incomplete":
            lines.append(f"run the same command again to do what is counted as {UNAVAILABLE}")
        return "\n".join(lines)


def status(path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> Status:
    folder = Folder.at(path, storage_options)
    manifest = Manifest.read(folder)
    if manifest is None:
        if not folder.exists(LOCK):
            raise UsageError(f"{folder.name} is not a folder that an export has written to")
        return Status("planning" if in_use(folder) else "incomplete", Report(folder.name, False, 0, 0, {}))
    results = read_results(folder)
    report = Report.of(folder.name, manifest, results.values())
    saved = 0
    for name in folder.list(FRAGMENTS):
        # A run that is going on removes a part's fragments when it has assembled them.
        with contextlib.suppress(FileNotFoundError):
            number = int(posixpath.basename(name).removeprefix("part-"))
            saved += 0 if number in results else len(lasting_ranks(folder, number))
    unfinished = "running" if in_use(folder) else "failed" if manifest.void else "incomplete"
    return Status("complete" if report.complete else unfinished, report, saved)
