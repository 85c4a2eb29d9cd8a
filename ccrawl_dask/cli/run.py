"""`run`."""

from __future__ import annotations

from typing import Any

import click

from ccrawl_dask.cli.flags import given
from ccrawl_dask.cli.options import archive_flags, expect_local_cluster, tell


@click.command("run")
@click.argument("job", metavar="JOB.yaml")
@click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Replace a key, such as search.crawls."
)
@click.option(
    "--dry-run", is_flag=True, help="Estimate requests, bytes and time. Download and write nothing."
)
@archive_flags
def command(job: str, settings: tuple[str, ...], dry_run: bool, **flags: Any) -> None:
    """Run a job file. Run the same command again to resume."""
    expect_local_cluster(not (flags["scheduler"] or dry_run))
    from ccrawl_dask.job.file import load_job, parse_setting
    from ccrawl_dask.job.run import run_job

    # The file's own number of workers is for the file's own cluster.
    unset = {"workers": None} if flags["scheduler"] else {}
    report = run_job(load_job(job, {**unset, **dict(map(parse_setting, settings)), **given(flags)}), dry_run)
    if dry_run:
        tell(str(report), report.figures())
