"""`search`: find captures in an index or in saved files, and reduce them."""

from __future__ import annotations

import contextlib
import logging
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from ccrawl_dask.archive.config import redact
from ccrawl_dask.cli.flags import Command, flags, given, together
from ccrawl_dask.cli.options import Connection, archive_options
from ccrawl_dask.errors import NoMatchError, UsageError
from ccrawl_dask.index.filters import FILTERS
from ccrawl_dask.index.options import REDUCTIONS, Selection
from ccrawl_dask.options import words
from ccrawl_dask.spellings import counted

if TYPE_CHECKING:
    import pyarrow as pa

    from ccrawl_dask.index.routes.route import Route

log = logging.getLogger("ccrawl_dask")

_LOCATION = ("url", "filename", "offset", "length", "input_url")

filter_options = flags(Selection, ["crawls", *FILTERS])
reduction_options = flags(Selection, REDUCTIONS)
estimate_option = click.option(
    "--estimate",
    "--dry-run",
    "estimate",
    is_flag=True,
    help="Only say how much of the index the query would read, and how long that would take.",
)
output_options = together(
    flags(Selection, ["limit"]),
    click.option(
        "-o",
        "--output",
        type=click.Choice(["table", "jsonl", "json", "csv", "tsv", "parquet", "url"]),
        help="[default: by the suffix of --out; table on a terminal; else jsonl]",
    ),
    click.option("--out", metavar="FILE", help="Write to this file. It appears only when it is complete."),
    click.option("--fields", multiple=True, metavar="NAMES", help="Give only these columns, in this order."),
    click.option(
        "--locations", is_flag=True, help="Give only url, filename, offset, length and kept columns."
    ),
    click.option(
        "--strict",
        is_flag=True,
        help="Stop at the first index page or block that cannot be read, and fail on cut-off input lines.",
    ),
    estimate_option,
)


@click.command("search", cls=Command)
@click.argument("pattern", required=False)
@flags(Selection, ["match", "urls", "unmatched", "input", "keep_columns", "crawl_column", "via"])
@filter_options
@reduction_options
@output_options
@archive_options
def command(connection: Connection, **options: Any) -> None:
    """Find captures of PATTERN: a URL, 'example.com/blog/*' or '*.example.com'."""
    run_search(connection, **options)


def run_search(
    connection: Connection,
    *,
    output: str | None,
    out: str | None,
    locations: bool,
    fields: tuple[str, ...],
    strict: bool,
    estimate: bool,
    **options: Any,
) -> None:
    """Write the captures that the flags of this module's option groups ask for."""
    import pyarrow.compute as pc

    from ccrawl_dask.formats.outputs import format_of, open_rows
    from ccrawl_dask.index.cache import Gaps
    from ccrawl_dask.index.search import check_outputs, open_route, search_tables

    selection = Selection.of(**given(options))
    if out == "":
        raise UsageError("out: the path is empty; give one or leave the option out")
    if fields and locations:
        raise UsageError("--fields and --locations each choose the columns: give only one")
    check_outputs(selection, {"--out": out, "--report": connection.report})
    with connection.open(small=True) as run:
        gaps = Gaps(strict or estimate)
        route = open_route(
            selection, run.archive, gaps=gaps, start_cluster=run.start_cluster, figures=run.figures
        )
        schema = needed = _chosen_columns(route, fields, locations)
        if (output or format_of(out or "")) == "url" and "url" not in schema.names:
            raise UsageError("the output is a list of URLs, so --fields must include url")
        if estimate:
            show_estimate(route, schema, output)
            return
        robots, counts_robots = 0, selection.route == "columnar" and not selection.subset
        if counts_robots and "filename" not in schema.names:
            needed = schema.append(route.schema.field("filename"))
        with (
            open_rows(output, out, schema) as rows,
            contextlib.closing(search_tables(route, needed)) as tables,
        ):
            try:
                for table in tables:
                    rows.write(table)
                    if counts_robots:
                        robots += pc.sum(pc.match_substring(table["filename"], "/robotstxt/")).as_py() or 0
            finally:
                run.figures.update(captures=rows.rows, **route.skipped.figures())
            if strict:
                route.skipped.refuse_damage()
    warn_of_robots(robots)
    if not rows.rows:
        raise NoMatchError("no captures match")
    if out not in (None, "-"):
        log.info("%s in %s", counted(rows.rows, "capture"), redact(out))


def _chosen_columns(route: Route, fields: tuple[str, ...], locations: bool) -> pa.Schema:
    import pyarrow as pa

    from ccrawl_dask.index.query import capture_field

    schema = route.schema
    if not fields:
        return pa.schema(
            field for field in schema if not locations or field.name in (*_LOCATION, *route.kept)
        )
    names = (capture_field("--fields", name, schema.names) for name in words(fields) or ())
    return pa.schema(map(schema.field, dict.fromkeys(names)))


def warn_of_robots(count: int) -> None:
    if count:
        log.warning(
            "captures of robots.txt in the result: %s. All three subsets are read; "
            "add --subset warc for pages only",
            f"{count:,}",
        )


def show_estimate(route: Route, schema: pa.Schema, output: str | None) -> None:
    """Write each crawl's cost as a row to standard output, and the total to standard error."""
    import pyarrow as pa

    from ccrawl_dask.formats.outputs import open_rows
    from ccrawl_dask.index.cost import Cost
    from ccrawl_dask.schema import TEXT

    try:
        costs = route.costs(schema)
    finally:
        if route.cache:
            route.cache.clear_unless_incomplete()

    def figures(cost: Cost) -> dict[str, int]:
        return {**asdict(cost), "seconds": round(cost.seconds(route.rate))}

    total = sum(costs.values(), Cost())
    route.figures["estimate"] = figures(total)
    columns = pa.schema({"crawl": TEXT} | dict.fromkeys(figures(total), pa.int64()))
    with open_rows(None if output in ("url", "parquet") else output, None, columns) as rows:
        listed = [{"crawl": crawl, **figures(cost)} for crawl, cost in costs.items()]
        rows.write(pa.Table.from_pylist(listed, columns))
    log.info("Estimate: the whole query would read %s", total.describe(route.rate))
