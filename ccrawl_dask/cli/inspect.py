"""`inspect`."""

from __future__ import annotations

import click

from ccrawl_dask.cli.options import quiet_flag, tell


@click.command("inspect")
@click.argument("dataset")
@click.option("--html", metavar="FILE", help="Also write one page with charts, and with samples to read.")
@click.option(
    "--hosts", metavar="FILE", help="Also write each host's fetched and kept pages, as CSV for --hosts-file."
)
@quiet_flag
def command(dataset: str, html: str | None, hosts: str | None) -> None:
    """Show where a finished dataset's inputs went, and its languages, top hosts, lengths, dates and scores."""
    from ccrawl_dask.browse.inspect import inspect

    found = inspect(dataset, html, hosts=hosts)
    tell(str(found), found.figures())
