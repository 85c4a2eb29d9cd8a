"""`status`."""

from __future__ import annotations

import click

from ccrawl_dask.cli.options import quiet_flag, tell


@click.command("status")
@click.argument("folder", metavar="DIR")
@quiet_flag
def command(folder: str) -> None:
    """Show the progress of a dataset folder, also while its export is running."""
    from ccrawl_dask.runner.status import status

    found = status(folder)
    tell(str(found), found.figures())
