"""`mix`."""

from __future__ import annotations

from typing import Any

import click

from ccrawl_dask.cli.flags import Command, as_flag, flags, given
from ccrawl_dask.cli.options import Connection, archive_options, expect_local_cluster, tell
from ccrawl_dask.job.options import MixOptions
from ccrawl_dask.options import validated


@click.command("mix", cls=Command)
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET...")
@flags(MixOptions, [name for name in MixOptions.model_fields if name != "storage_options"])
@click.option("--dry-run", is_flag=True, help="Estimate the tokens from a sample. Write nothing.")
@archive_options
def command(datasets: tuple[str, ...], dry_run: bool, connection: Connection, **values: Any) -> None:
    """Write the dataset that a trainer reads: a budget of tokens, two splits, and shuffled shards.

    The input is never changed. Run the same command again to resume.
    """
    expect_local_cluster(not (connection.workers or connection.scheduler or dry_run))
    from ccrawl_dask.job.datasets import run_on_datasets
    from ccrawl_dask.job.mix import Mixing

    options = validated(MixOptions, given(values), as_flag)
    report = run_on_datasets(Mixing, datasets, options, connection, dry_run)
    if dry_run:
        tell(str(report), report.figures())
