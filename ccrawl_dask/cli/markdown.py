"""`markdown export`."""

from __future__ import annotations

from typing import Any

import click

from ccrawl_dask.cli.flags import Command, as_flag, flags, given
from ccrawl_dask.cli.options import archive_flags, expect_local_cluster, tell
from ccrawl_dask.job.options import ExportOptions
from ccrawl_dask.job.spec import Job
from ccrawl_dask.options import validated


@click.group("markdown")
def command() -> None:
    """Write a Markdown dataset."""


@command.command(cls=Command)
@flags(Job, ["locations", "shards", "crawl", "warc", "records_from"])
@flags(Job, [name for name in ExportOptions.model_fields if name != "storage_options"])
@click.option(
    "--dry-run", is_flag=True, help="Estimate requests, bytes and time. Download and write nothing."
)
@archive_flags
def export(dry_run: bool, **values: Any) -> None:
    """Fetch records and write them as Markdown in Parquet files. Run the same command again to resume."""
    expect_local_cluster(not (values["scheduler"] or dry_run))
    from ccrawl_dask.job.run import run_job

    report = run_job(validated(Job, given(values), as_flag), dry_run)
    if dry_run:
        tell(str(report), report.figures())
