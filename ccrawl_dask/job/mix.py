"""Running `mix`. Its flags, its Python function and its section of a job file come here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.dataset.open import open_input
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.job.connection import Connection
from ccrawl_dask.job.curate import check_out, check_report_path, dataset_paths, written
from ccrawl_dask.job.options import MixOptions
from ccrawl_dask.runner.run import Run, push
from ccrawl_dask.sources.mixture import Mixture
from ccrawl_dask.text.tokenizer import Tokenizer, tokenizer_file


@dataclass(frozen=True)
class Mixing:
    """A job whose options have been checked. Its input is opened later, since the job may have yet to write it."""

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


def run_mix(
    datasets: Any,
    options: MixOptions,
    connection: Connection,
    dry_run: bool = False,
    threads_suffice: bool = False,
    progress: bool | None = None,
) -> Report:
    """Open the cluster, mix one dataset or a list of them, and raise unless the result is complete."""
    check_report_path(connection.report, options, paths := dataset_paths(datasets), [])
    run = Mixing.checked(paths, options, connection, dry_run).opened(progress)
    assert isinstance(run.source, Mixture)
    with connection.open(small=threads_suffice or dry_run) as opened:
        report = written(run.source.estimate if dry_run else run.write, opened.figures)
    if not dry_run:
        push(options)
    return report
