"""Running `curate`: the command, `cc.curate` and a job's `curate` section all come here."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.curation.options import CurateOptions
from ccrawl_dask.curation.preview import preview
from ccrawl_dask.curation.run import Curation
from ccrawl_dask.dataset.folder import CARD, DATA, SKIPPED, STATE
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.errors import CcrawlError, UsageError
from ccrawl_dask.formats.outputs import refuse_overwriting
from ccrawl_dask.job.cluster import check_output_is_shared
from ccrawl_dask.job.connection import Connection
from ccrawl_dask.options import path_text, texts

log = logging.getLogger("ccrawl_dask")


def run_curate(
    datasets: Any,
    options: CurateOptions,
    connection: Connection,
    dry_run: bool = False,
    threads_suffice: bool = False,
    progress: bool | None = None,
) -> Report:
    """Open the cluster, curate one dataset or a list of them, and raise unless the result is complete."""
    try:
        paths = [str(path_text(path)) for path in texts([] if datasets is None else datasets) or ()]
    except ValueError as error:
        raise UsageError(f"datasets: {error}") from None
    # Before the cluster, which takes seconds to start and may cost money.
    check_report_path(connection.report, options, paths)
    curation = Curation.checked(paths, options, dry_run)
    curation.check_input()
    if not dry_run:
        check_output_is_shared(connection.scheduler, options.out, {})
    with connection.open(small=threads_suffice or dry_run) as opened:
        if dry_run:
            sampled = preview(curation, opened.archive)
            opened.figures.update(sampled.figures())
            return sampled
        report = curate_noting(curation, opened.archive, progress, opened.figures)
    curation.push()
    return report


def curate_noting(
    curation: Curation, archive: Archive, progress: bool | None, figures: dict[str, Any]
) -> Report:
    """Run it, and put its figures into `figures` even if it fails."""
    try:
        report = curation.run(archive, progress)
    except CcrawlError as error:
        if failed := getattr(error, "report", None):
            figures.update(failed.figures())
        raise
    figures.update(report.figures())
    log.info("%s", report)
    report.raise_if_failed(strict=False)
    return report


def check_report_path(report: str | None, options: CurateOptions, datasets: Sequence[str]) -> None:
    """Refuse a report that would replace an input, or a file of the curated dataset."""
    if report is None:
        return
    refuse_overwriting({"report": report}, [*(options.block or ()), options.quality])
    own = [f"{options.out}/{name}" for name in (DATA, SKIPPED, CARD, STATE)]
    for folder in (*datasets, *(options.against or ()), *own):
        if Path(report).resolve().is_relative_to(Path(folder).expanduser().resolve()):
            raise UsageError(f"report {report} is among a dataset's own files: write it somewhere else")
