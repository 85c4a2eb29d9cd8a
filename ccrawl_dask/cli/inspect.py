"""`inspect`."""

from __future__ import annotations

import click

from ccrawl_dask.cli.options import quiet_flag, tell


@click.command("inspect")
@click.argument("dataset")
@click.option("--html", metavar="FILE", help="Also write one page with charts, and with samples to read.")
@quiet_flag
def command(dataset: str, html: str | None) -> None:
    """Show where a finished dataset's inputs went, and its languages, top hosts, lengths, dates and scores."""
    from ccrawl_dask.browse.inspect import inspect

    found = inspect(dataset, html)
    tell(str(found), found.figures())
