"""`curate`."""

from __future__ import annotations

from typing import Any

import click

from ccrawl_dask.cli.flags import Command, as_flag, flags, given
from ccrawl_dask.cli.options import Connection, archive_options, expect_local_cluster, tell
from ccrawl_dask.job.options import CurateOptions
from ccrawl_dask.options import validated


@click.command("curate", cls=Command)
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET...")
@flags(CurateOptions, [name for name in CurateOptions.model_fields if name != "storage_options"])
@click.option(
    "--dry-run",
    is_flag=True,
    help="Try the rules on a sample, and print what each would remove. Write nothing.",
)
@archive_options
def command(datasets: tuple[str, ...], dry_run: bool, connection: Connection, **values: Any) -> None:
    """Write a dataset without the junk, duplicates and opted-out pages of others.

    The input is never changed. Run the same command again to resume.
    """
    expect_local_cluster(not (connection.workers or connection.scheduler or dry_run))
    from ccrawl_dask.job.curate import Curation
    from ccrawl_dask.job.datasets import run_on_datasets

    options = validated(CurateOptions, given(values), as_flag)
    report = run_on_datasets(Curation, datasets, options, connection, dry_run)
    if dry_run:
        tell(str(report), report.figures())
