"""`search`: find captures in an index or in saved files, and reduce them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from typing import Any

import click

from ccrawl_dask.cli.options import Connection, archive_options, given
from ccrawl_dask.errors import NoMatchError, UsageError

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_LOCATION = ("url", "filename", "offset", "length", "input_url")
_BARE = "\0"  # what `--main-lang` gives when no value follows it


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _several(*names: str, metavar: str, help: str) -> Decorator:
    return click.option(*names, multiple=True, metavar=metavar, help=help)


def _flag(name: str, help: str) -> Decorator:
    return click.option(name, is_flag=True, help=help)


filter_options = _together(
    _several(
        "-c",
        "--crawls",
        "--crawl",
        "crawls",
        metavar="CRAWLS",
        help="latest, all, ids, years, or a number of the newest.  [default: by the dates, else latest]",
    ),
    _several("--status", metavar="CODES", help="HTTP statuses, such as 200 or 3xx."),
    _several("--mime", metavar="TYPES", help="Media types, declared or detected."),
    _several("--lang", metavar="CODES", help="ISO 639-3 codes, anywhere among a capture's languages."),
    click.option(
        "--main-lang",
        is_flag=False,
        flag_value=_BARE,
        metavar="[CODES]",
        help="Codes of the main language; alone, it holds --lang to the main language.",
        callback=lambda context, option, value: True if value == _BARE else value,
    ),
    click.option("--from", "from_", metavar="DATE", help="Captures from this date on."),
    click.option("--to", metavar="DATE", help="Captures up to the end of this date."),
    _several("--url-contains", metavar="TEXT", help="Text that the URL must contain."),
    _several("--url-not-contains", metavar="TEXT", help="Text that the URL must not contain."),
    _several("--domain", metavar="NAMES", help="Domains, with their subdomains."),
    _several("--host", metavar="NAMES", help="Host names exactly, www included."),
    _several("--tld", metavar="NAMES", help="Top-level domains."),
    _several("--subset", metavar="NAMES", help="warc, crawldiagnostics or robotstxt."),
    click.option("--hosts-file", metavar="FILE", help="A file of host names."),
    click.option("--domains-file", metavar="FILE", help="A file of domains."),
    click.option(
        "--sample", type=float, metavar="SHARE", help="A repeatable share of the pages, such as 0.01."
    ),
)

reduction_options = _together(
    click.option(
        "--missing-from", metavar="DATASET", help="Leave out the pages that this dataset already has."
    ),
    click.option("--at", metavar="DATE", help="For each URL, the capture nearest to this date."),
    _flag("--not-after", "With --at, take no capture later than the date."),
    _flag("--latest-only", "For each URL, its newest capture."),
    click.option(
        "--per",
        type=click.Choice(["url", "urlkey"]),
        help="urlkey makes http, https and www variants one page.  [default: url]",
    ),
    _flag("--dedup", "For each payload digest, its newest capture."),
    click.option(
        "--max-buffer",
        metavar="COUNT",
        help="Records in memory at once, for all workers together.  [default: 5000000]",
    ),
)

output_options = _together(
    click.option("-n", "--limit", metavar="COUNT", help="Stop after this many captures."),
    click.option(
        "-o",
        "--output",
        type=click.Choice(["table", "jsonl", "csv", "parquet", "url"]),
        help="[default: by the suffix of --out; table on a terminal; else jsonl]",
    ),
    click.option("--out", metavar="FILE", help="Write there. The file appears only when it is whole."),
    _flag("--locations", "Give only url, filename, offset and length."),
    _flag("--strict", "Stop at the first page or block that never arrives."),
)


class _Search(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Let `--input` take every word up to the next flag, as a shell's wildcard gives them."""
        args = [
            part for word in args for part in (word.split("=", 1) if word.startswith("--input=") else [word])
        ]
        spread, taking = [], False
        for previous, word in zip(["", *args], args, strict=False):
            taking = previous == "--input" or (taking and (word == "-" or not word.startswith("-")))
            spread += ["--input", word] if taking and previous != "--input" else [word]
        return super().parse_args(ctx, spread)


@click.command("search", cls=_Search)
@click.argument("pattern", required=False)
@click.option(
    "--match",
    type=click.Choice(["exact", "prefix", "host", "domain"]),
    help="How to read the pattern.  [default: by its wildcard]",
)
@click.option(
    "--urls", metavar="FILE", help="Look up a list of URLs: text, CSV or Parquet; - is standard input."
)
@click.option(
    "--unmatched", metavar="FILE", help="Write the lines of --urls that are absent or invalid there."
)
@_several("--input", metavar="FILE...", help="Read saved captures instead of an index.")
@click.option(
    "--via",
    type=click.Choice(["auto", "zipnum", "cdx", "columnar"]),
    help="The index to read.  [default: zipnum for URLs and patterns, else columnar]",
)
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
    from ccrawl_dask.index.options import Selection
    from ccrawl_dask.index.routes.parts import Gaps
    from ccrawl_dask.index.search import Search

    selection = Selection.of(**given(options))
    if out == "":
        raise UsageError("out: the path is empty; give one or leave the option out")
    if out and selection.unmatched and os.path.abspath(out) == os.path.abspath(selection.unmatched):
        raise UsageError("--out and --unmatched name the same file")
    with reading_inputs() as inputs, connection.open(small=True) as run:
        search = Search(selection, run.archive, None, Gaps(strict), run.start_cluster, run.figures)
        schema = pa.schema(field for field in search.schema if not locations or field.name in _LOCATION)
        with (
            open_rows(output, out, schema) as rows,
            contextlib.closing(search.tables(schema)) as tables,
        ):
            try:
                for table in tables:
                    rows.write(table)
            finally:
                run.figures["captures"] = rows.rows
        run.figures["skipped_lines"] = inputs.skipped_lines
    if not rows.rows:
        raise NoMatchError("no captures match")
