"""`search`: find captures in an index or in saved files, and reduce them."""

from __future__ import annotations

import contextlib
from typing import Any

import click

from ccrawl_dask.cli.flags import flags, given, together
from ccrawl_dask.cli.options import Connection, archive_options
from ccrawl_dask.errors import CcrawlError, NoMatchError, UsageError
from ccrawl_dask.index.options import FILTERS, REDUCTIONS, Selection

_LOCATION = ("url", "filename", "offset", "length", "input_url")

filter_options = flags(Selection, ["crawls", *FILTERS])
reduction_options = flags(Selection, REDUCTIONS)
output_options = together(
    flags(Selection, ["limit"]),
    click.option(
        "-o",
        "--output",
        type=click.Choice(["table", "jsonl", "csv", "parquet", "url"]),
        help="[default: by the suffix of --out; table on a terminal; else jsonl]",
    ),
    click.option("--out", metavar="FILE", help="Write to this file. It appears only when it is complete."),
    click.option("--locations", is_flag=True, help="Give only url, filename, offset and length."),
    click.option(
        "--strict",
        is_flag=True,
        help="Stop at the first index page or block that cannot be read, and fail on cut-off input lines.",
    ),
)


class _Search(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Let `--input` take every word up to the next flag, as a shell's wildcard gives them."""
        args = [
            one for word in args for one in (word.split("=", 1) if word.startswith("--input=") else [word])
        ]
        spread, taking = [], False
        for previous, word in zip(["", *args], args, strict=False):
            taking = previous == "--input" or (taking and (word == "-" or not word.startswith("-")))
            spread += ["--input", word] if taking and previous != "--input" else [word]
        return super().parse_args(ctx, spread)


@click.command("search", cls=_Search)
@click.argument("pattern", required=False)
@flags(Selection, ["match", "urls", "unmatched", "input", "via"])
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
    strict: bool,
    **options: Any,
) -> None:
    """Write the captures that the flags of this module's option groups ask for."""
    import pyarrow as pa

    from ccrawl_dask.cli.rows import open_rows
    from ccrawl_dask.formats.reading import reading_inputs
    from ccrawl_dask.index.gaps import Gaps
    from ccrawl_dask.index.paths import check_outputs
    from ccrawl_dask.index.search import open_route, search_tables

    selection = Selection.of(**given(options))
    if out == "":
        raise UsageError("out: the path is empty; give one or leave the option out")
    check_outputs(selection, {"--out": out, "--report": connection.report})
    with reading_inputs() as inputs, connection.open(small=True) as run:
        route = open_route(
            selection, run.archive, gaps=Gaps(strict), start_cluster=run.start_cluster, figures=run.figures
        )
        schema = pa.schema(field for field in route.schema if not locations or field.name in _LOCATION)
        with (
            open_rows(output, out, schema) as rows,
            contextlib.closing(search_tables(route, schema)) as tables,
        ):
            try:
                for table in tables:
                    rows.write(table)
            finally:
                run.figures.update(
                    captures=rows.rows, skipped_lines=inputs.skipped_lines, damaged_lines=inputs.damaged_lines
                )
            if strict and inputs.damaged_lines:
                raise CcrawlError(
                    f"--strict: input lines that were cut off: {inputs.damaged_lines:,}. "
                    f"The first is {inputs.first_damaged}"
                )
    if not rows.rows:
        raise NoMatchError("no captures match")
