"""The flags that every command which reads an archive takes."""

from __future__ import annotations

import functools
import json
import logging
import sys
from collections.abc import Callable
from typing import Any

import click

from ccrawl_dask.cli.flags import as_flag, flags, given, together
from ccrawl_dask.job.connection import Connection, ConnectionOptions
from ccrawl_dask.options import validated

__all__ = ["Connection", "archive_flags", "archive_options", "expect_local_cluster", "tell"]


def _quieten(context: click.Context, option: click.Parameter, quiet: bool) -> None:
    if quiet:
        logging.getLogger("ccrawl_dask").setLevel(logging.WARNING)


quiet_flag = click.option(
    "-q",
    "--quiet",
    is_flag=True,
    expose_value=False,
    callback=_quieten,
    help="Print no progress, only warnings and errors.",
)
archive_flags = together(flags(ConnectionOptions), quiet_flag)


def expect_local_cluster(expected: bool) -> None:
    """Start loading a local cluster's workers in the background. Call this before any slow import."""
    if expected:
        from ccrawl_dask.job.head_start import head_start

        context = click.get_current_context()
        reads_frames = context.info_name not in ("curate", "mix") and not any(
            context.params.get(name) for name in ("warc", "shards")
        )
        context.with_resource(head_start(reads_frames))


def archive_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags, and pass them on as one `connection`."""

    @functools.wraps(command)
    def with_connection(**options: Any) -> Any:
        values = given({name: options.pop(name) for name in ConnectionOptions.model_fields})
        chosen = validated(ConnectionOptions, values, as_flag)
        connection = Connection(chosen.archive(), chosen.workers, chosen.scheduler, chosen.report)
        expect_local_cluster(connection.workers is not None)
        return command(connection=connection, **options)

    return archive_flags(with_connection)


def tell(text: str, *rows: object) -> None:
    """Show a result: `text` on a terminal; in a pipe the rows as JSON Lines, and `text` as a message."""
    piped = not sys.stdout.isatty()
    if not piped or logging.getLogger("ccrawl_dask").isEnabledFor(logging.INFO):
        click.echo(text, err=piped)
    for row in rows if piped else ():
        click.echo(json.dumps(row))
