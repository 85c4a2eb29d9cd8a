"""How far a dataset's folder is, read without disturbing a run that is writing it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ccrawl_dask.dataset.folder import FRAGMENTS, LOCK, REPORT, Folder, store_outages
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.dataset.results import read_results
from ccrawl_dask.errors import UsageError
from ccrawl_dask.runner.fragments import Fragments
from ccrawl_dask.runner.lock import in_use
from ccrawl_dask.runner.preflight import check_folder
from ccrawl_dask.spellings import counted


@dataclass(frozen=True)
class Status:
    # planning, running, incomplete, failed or complete.
    state: str
    report: Report
    # Rows that are converted and wait for their part to be assembled.
    saved: int = 0
    # What is wrong with files that were written.
    damaged: list[str] = field(default_factory=list)

    def figures(self) -> dict[str, Any]:
        names = ("complete", "locations", "documents", "skipped", "languages", "parts", "final_parts")
        return {
            "state": self.state,
            **{name: getattr(self.report, name) for name in names},
            "saved": self.saved,
            "damaged": self.damaged,
        }

    def __str__(self) -> str:
        report = self.report
        finished = f"{report.final_parts:,} of {counted(report.parts, 'part')} finished"
        lines = [f"{self.state}: {finished}", report.counts()]
        if self.saved:
            wait = (
                "is converted and waits for the rest of its"
                if self.saved == 1
                else "are converted and wait for the rest of their"
            )
            lines.append(f"{counted(self.saved, 'more location')} {wait} part")
        lines += [f"damaged: {problem}" for problem in self.damaged]
        if self.state == "incomplete":
            lines.append("run the same command again to finish it")
        return "\n".join(lines)


def status(path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> Status:
    with store_outages(path):
        return _status(Folder.at(path, storage_options))


def _status(folder: Folder) -> Status:
    manifest = Manifest.read(folder)
    if manifest is None:
        if not folder.exists(LOCK):
            raise UsageError(f"{folder.name} is not a folder that an export has written to")
        check_folder(folder)
        return Status("planning" if in_use(folder) else "incomplete", Report(folder.name, False, 0, 0, {}))
    results, damage = read_results(folder, manifest)
    report = Report.of(folder.name, manifest, results.values())
    if report.complete and report.is_stored_in(folder):
        return Status("complete", report)
    saved = sum(len(Fragments(folder, n).saved()) for n in folder.parts(FRAGMENTS) if n not in results)
    if in_use(folder):
        # A part that is being written again does not match its record for a moment.
        return Status("running", report, saved)
    damaged = [*damage.values(), *([f"{REPORT} is missing or out of date"] if report.complete else [])]
    return Status("failed" if manifest.has_failed else "incomplete", report, saved, damaged)
