"""`columnar`: list or count the captures that pass some filters, with no URL pattern needed."""

from __future__ import annotations

from typing import Any

import click

from ccrawl_dask.cli.flags import given
from ccrawl_dask.cli.options import Connection, archive_options
from ccrawl_dask.cli.search import filter_options, output_options, reduction_options, run_search
from ccrawl_dask.errors import NoMatchError


@click.group("columnar")
def command() -> None:
    """Query the columnar index."""


@command.command("locations")
@filter_options
@reduction_options
@output_options
@archive_options
def locations(connection: Connection, **options: Any) -> None:
    """List the captures that pass every filter, ready for `markdown export --locations -`."""
    run_search(connection, via="columnar", **options)


@command.command("count")
@filter_options
@click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "jsonl", "csv"]),
    help="jsonl and csv name the number `count`.  [default: the number alone]",
)
@archive_options
def count(connection: Connection, output: str | None, **options: Any) -> None:
    """Count the captures that pass every filter."""
    from ccrawl_dask.index.options import Selection
    from ccrawl_dask.index.paths import check_outputs
    from ccrawl_dask.index.routes.columnar.route import ColumnarRoute

    selection = Selection.of(via="columnar", **given(options))
    check_outputs(selection, {"--report": connection.report})
    with connection.open(small=True) as run:
        total = run.figures["captures"] = ColumnarRoute(selection, run.archive, figures=run.figures).count()
    click.echo({"jsonl": f'{{"count": {total}}}', "csv": f"count\n{total}"}.get(output or "", str(total)))
    if not total:
        raise NoMatchError("no captures match")
