"""`status`."""

from __future__ import annotations

import click

from ccrawl_dask.cli.options import tell


@click.command("status")
@click.argument("folder", metavar="DIR")
def command(folder: str) -> None:
    """Say how far a dataset folder is. It may be running."""
    from ccrawl_dask.dataset.status import status

    found = status(folder)
    tell(str(found), found.figures())
