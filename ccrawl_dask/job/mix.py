"""`mix` as a job: its checks and its source."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.dataset.open import open_input
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.job.connection import Connection
from ccrawl_dask.job.datasets import check_out, check_report_path
from ccrawl_dask.job.options import MixOptions
from ccrawl_dask.runner.run import Run
from ccrawl_dask.sources.mixture import Mixture
from ccrawl_dask.text.tokenizer import Tokenizer, tokenizer_file


@dataclass(frozen=True)
class Mixing:
    paths: Sequence[str]
    options: MixOptions
    tokenizer_path: str

    @classmethod
    def checked(
        cls, paths: Sequence[str], options: MixOptions, connection: Connection, dry_run: bool
    ) -> Mixing:
        check_report_path(connection.report, options, [], [options.tokenizer])
        check_out("mix", paths, options, connection, dry_run)
        Tokenizer(path := tokenizer_file(options.tokenizer))  # refuses a file that is no tokenizer
        return cls(paths, options, path)

    def opened(self, progress: bool | None) -> Run:
        datasets = [open_input(path, self.options.storage_options) for path in self.paths]
        source = Mixture(datasets, self.options, self.tokenizer_path)
        return Run("mix", source, [], self.options, Archive().for_run(), progress)

    def estimate(self, run: Run) -> Report:
        assert isinstance(run.source, Mixture)
        return run.source.estimate()
