"""`curate` as a job: its checks, its source and its steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.dataset.open import open_input
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.job.connection import Connection
from ccrawl_dask.job.datasets import check_out, check_report_path
from ccrawl_dask.job.options import CurateOptions
from ccrawl_dask.job.steps import check_columns, curate_steps, fit_to_input
from ccrawl_dask.runner.preview import preview
from ccrawl_dask.runner.run import Run
from ccrawl_dask.runner.steps import Step
from ccrawl_dask.sources.dataset_rows import DatasetRows
from ccrawl_dask.stages.decontaminate.files import path_and_column


@dataclass(frozen=True)
class Curation:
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

    def estimate(self, run: Run) -> Report:
        return preview(run)
