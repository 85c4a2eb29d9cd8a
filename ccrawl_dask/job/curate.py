"""Running a command that reads datasets. Its flags, its Python function and its section of a job file come here."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.dataset.folder import CARD, DATA, SKIPPED, STATE, Folder
from ccrawl_dask.dataset.open import open_input
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.errors import CcrawlError, UsageError
from ccrawl_dask.formats.outputs import refuse_overwriting
from ccrawl_dask.job.cluster import check_output_is_shared
from ccrawl_dask.job.connection import Connection
from ccrawl_dask.job.options import CurateOptions
from ccrawl_dask.job.steps import check_columns, curate_steps, fit_to_input
from ccrawl_dask.options import path_text, texts
from ccrawl_dask.runner.options import OutputOptions
from ccrawl_dask.runner.preview import preview
from ccrawl_dask.runner.run import Run, check_output, push
from ccrawl_dask.runner.steps import Step
from ccrawl_dask.sources.dataset_rows import DatasetRows
from ccrawl_dask.stages.decontaminate.files import path_and_column

log = logging.getLogger("ccrawl_dask")


@dataclass(frozen=True)
class Curation:
    """A job whose options have been checked. Its input is opened later, since an export may have yet to write it."""

    paths: Sequence[str]
    options: CurateOptions
    steps: Sequence[Step]
    archive: Archive

    @classmethod
    def checked(
        cls, paths: Sequence[str], options: CurateOptions, connection: Connection, dry_run: bool
    ) -> Curation:
        against = options.against or ()
        benchmarks = [path_and_column(value)[0] for value in options.decontaminate or ()]
        files = [*(options.block or ()), *benchmarks, options.quality]
        check_report_path(connection.report, options, against, files)
        check_out("curate", [*paths, *against], options, connection, dry_run)
        return cls(paths, options, curate_steps(options, archive := connection.archive.for_run()), archive)

    def opened(self, progress: bool | None) -> Run:
        source = DatasetRows([open_input(path, self.options.storage_options) for path in self.paths])
        fit_to_input(self.steps, self.options, source.datasets)
        check_columns(self.steps, source.columns)
        return Run("curate", source, self.steps, self.options, self.archive, progress)


def run_curate(
    datasets: Any,
    options: CurateOptions,
    connection: Connection,
    dry_run: bool = False,
    threads_suffice: bool = False,
    progress: bool | None = None,
) -> Report:
    """Open the cluster, curate one dataset or a list of them, and raise unless the result is complete."""
    check_report_path(connection.report, options, paths := dataset_paths(datasets), [])
    run = Curation.checked(paths, options, connection, dry_run).opened(progress)
    with connection.open(small=threads_suffice or dry_run) as opened:
        if dry_run:
            opened.figures.update((sampled := preview(run)).figures())
            return sampled
        report = written(run.write, opened.figures)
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
