"""`columnar`: list or count the captures that pass some filters, with no URL pattern needed."""

from __future__ import annotations

from typing import Any

import click

from ccrawl_dask.cli.flags import Command, given
from ccrawl_dask.cli.options import Connection, archive_options
from ccrawl_dask.cli.search import (
    estimate_option,
    filter_options,
    output_options,
    reduction_options,
    run_search,
    show_estimate,
    warn_of_robots,
)
from ccrawl_dask.errors import NoMatchError


@click.group("columnar")
def command() -> None:
    """Query the columnar index."""


@command.command("locations", cls=Command)
@filter_options
@reduction_options
@output_options
@archive_options
def locations(connection: Connection, **options: Any) -> None:
    """List the captures that pass every filter, ready for `markdown export --locations -`."""
    run_search(connection, via="columnar", **options)


@command.command("count", cls=Command)
@filter_options
@click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "jsonl", "json", "csv", "tsv"]),
    help="All but table name the number `count`.  [default: the number alone]",
)
@estimate_option
@archive_options
def count(connection: Connection, output: str | None, estimate: bool, **options: Any) -> None:
    """Count the captures that pass every filter."""
    import pyarrow as pa

    from ccrawl_dask.index.options import Selection
    from ccrawl_dask.index.routes.columnar.route import ColumnarRoute
    from ccrawl_dask.index.search import check_outputs

    selection = Selection.of(via="columnar", **given(options))
    check_outputs(selection, {"--report": connection.report})
    with connection.open(small=True) as run:
        route = ColumnarRoute(selection, run.archive, figures=run.figures)
        if estimate:
            show_estimate(route, pa.schema([]), output)
            return
        total = run.figures["captures"] = route.count()
    if not selection.subset:
        warn_of_robots(route.figures["robots_txt"])
    as_json, as_csv = f'{{"count": {total}}}', f"count\n{total}"
    texts = {"jsonl": as_json, "json": as_json, "csv": as_csv, "tsv": as_csv}
    click.echo(texts.get(output or "", str(total)))
    if not total:
        raise NoMatchError("no captures match")
