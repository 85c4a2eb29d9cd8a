"""The flags that every command which reads an archive takes."""

from __future__ import annotations

import functools
import json
import sys
from collections.abc import Callable
from typing import Any

import click

from ccrawl_dask.archive.config import DATA_URL, INDEX_URL, RETRIES, TIMEOUT, Archive
from ccrawl_dask.job.connection import Connection

__all__ = ["Connection", "archive_flags", "archive_options", "expect_local_cluster", "given", "tell"]

_OPTIONS = [
    click.option(
        "--data-url",
        metavar="URL",
        help=f"The archive's root: http(s), s3://, any fsspec URL or a folder.  [default: {DATA_URL}]",
    ),
    click.option("--index-url", metavar="URL", help=f"The CDX server.  [default: {INDEX_URL}]"),
    click.option(
        "--rate",
        type=float,
        help="Requests a second to a host for the whole run; 0 is no limit.  "
        "[default: 10 to Common Crawl's data host, 1 to its index host, no limit elsewhere]",
    ),
    click.option("--retries", type=int, help=f"How often to retry a request.  [default: {RETRIES}]"),
    click.option(
        "--timeout", type=float, help=f"Seconds of silence that are a stall.  [default: {TIMEOUT:g}]"
    ),
    click.option("--user-agent", metavar="TEXT", help="Added to the User-Agent header, to say who you are."),
    click.option("--workers", type=click.IntRange(min=1), help="Start a local cluster of this size."),
    click.option("--scheduler", metavar="ADDRESS", help="Use a Dask scheduler that is already running."),
    click.option("--report", metavar="FILE", help="Write the run's figures there as JSON."),
]
_ARCHIVE = ("data_url", "index_url", "rate", "retries", "timeout", "user_agent")


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set, so that defaults live in one place."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


def expect_local_cluster(expected: bool) -> None:
    """Call this before any slow import."""
    if expected:
        from ccrawl_dask.job.head_start import head_start

        click.get_current_context().with_resource(head_start())


def archive_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags, each as an argument of its own."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def archive_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags, and pass them on as one `connection`."""

    @functools.wraps(command)
    def with_connection(**options: Any) -> Any:
        archive = Archive(**given({name: options.pop(name) for name in _ARCHIVE}))
        connection = Connection(
            archive, options.pop("workers"), options.pop("scheduler"), options.pop("report")
        )
        expect_local_cluster(connection.workers is not None)
        return command(connection=connection, **options)

    return archive_flags(with_connection)


def tell(text: str, *rows: object) -> None:
    """Show a result: `text` on a terminal; in a pipe the rows as JSON Lines, and `text` as a message."""
    piped = not sys.stdout.isatty()
    click.echo(text, err=piped)
    for row in rows * piped:
        click.echo(json.dumps(row))
