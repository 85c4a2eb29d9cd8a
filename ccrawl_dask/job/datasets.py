"""Running a command that reads datasets. Its flags and its Python function come here."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self

from ccrawl_dask.dataset.folder import CARD, DATA, SKIPPED, STATE, Folder
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.errors import CcrawlError, UsageError
from ccrawl_dask.formats.outputs import refuse_overwriting
from ccrawl_dask.job.cluster import check_output_is_shared
from ccrawl_dask.job.connection import Connection
from ccrawl_dask.options import path_text, texts
from ccrawl_dask.runner.options import OutputOptions
from ccrawl_dask.runner.run import Run, check_output, push

log = logging.getLogger("ccrawl_dask")


class DatasetJob(Protocol):
    """A job whose options have been checked. Its input is opened later, since a job file may have yet to write it."""

    @classmethod
    def checked(cls, paths: Sequence[str], options: Any, connection: Connection, dry_run: bool) -> Self: ...

    def opened(self, progress: bool | None) -> Run: ...

    def estimate(self, run: Run) -> Report: ...


def run_on_datasets(
    kind: type[DatasetJob],
    datasets: Any,
    options: OutputOptions,
    connection: Connection,
    dry_run: bool = False,
    threads_suffice: bool = False,
    progress: bool | None = None,
) -> Report:
    """Open the cluster, run on one dataset or a list of them, and raise unless the result is complete."""
    check_report_path(connection.report, options, paths := dataset_paths(datasets), [])
    job = kind.checked(paths, options, connection, dry_run)
    run = job.opened(progress)
    with connection.open(small=threads_suffice or dry_run) as opened:
        report = written(partial(job.estimate, run) if dry_run else run.write, opened.figures)
    if not dry_run:
        push(options)
    return report


def dataset_paths(datasets: Any) -> list[str]:
    try:
        return [str(path_text(path)) for path in texts([] if datasets is None else datasets) or ()]
    except ValueError as error:
        raise UsageError(f"datasets: {error}") from None


def written(write: Callable[[], Report], figures: dict[str, Any], strict: bool = False) -> Report:
    """Write a dataset, and raise unless it is complete. Its figures go into `figures` even if it fails."""
    try:
        report = write()
    except CcrawlError as error:
        if failed := getattr(error, "report", None):
            figures.update(failed.figures())
        raise
    figures.update(report.figures())
    if not report.dry_run:
        log.info("%s", report)
        report.raise_if_failed(strict)
    return report


def check_out(
    command: str, inputs: Sequence[str], options: OutputOptions, connection: Connection, dry_run: bool
) -> None:
    """Refuse what can be refused before the cluster, which takes seconds to start and may cost money."""
    folder = Folder.at(options.out, options.storage_options)
    for source in (Folder.at(path, options.storage_options) for path in inputs):
        if folder.is_inside(source):
            raise UsageError(
                f"out {folder.name} is in the dataset {source.name}, which {command} never changes: choose "
                "another folder"
            )
    if not dry_run:
        check_output_is_shared(connection.scheduler, options.out, connection.cluster_options)
        check_output(options)


def check_report_path(
    report: str | None, options: OutputOptions, datasets: Sequence[str], files: Sequence[str]
) -> None:
    """Refuse a report that would replace an input, or a file of the new dataset."""
    if report is None:
        return
    refuse_overwriting({"report": report}, files)
    own = [f"{options.out}/{name}" for name in (DATA, SKIPPED, CARD, STATE)]
    for folder in (*datasets, *own):
        if Path(report).resolve().is_relative_to(Path(folder).expanduser().resolve()):
            raise UsageError(f"report {report} is among a dataset's own files: write it somewhere else")
