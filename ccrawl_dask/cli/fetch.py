"""`fetch`."""

from __future__ import annotations

import json
import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ccrawl_dask.archive.coalesce import GAP, MAX_SPAN
from ccrawl_dask.cli.options import Connection, archive_options, tell
from ccrawl_dask.errors import UsageError

if TYPE_CHECKING:
    from ccrawl_dask.records.command import FetchOptions
    from ccrawl_dask.warc.plan import Coalescing

log = logging.getLogger("ccrawl_dask")

_CONTENT = {
    "body": "The payload, de-chunked and decompressed. The default.",
    "text": "All of the page's text.",
    "markdown": "The page as Markdown.",
    "headers": "The HTTP status line and headers.",
    "meta": "One JSON line with the URL, the location and the record's metadata.",
}
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+ *[A-Za-z]*")
# Past this, converting pages is worth the start of a cluster.
_MANY_PAGES = 2_000


def _content_flags(command: Any) -> Any:
    for name, text in reversed(_CONTENT.items()):
        command = click.option(f"--{name}", is_flag=True, help=text)(command)
    return command


@click.command("fetch")
@click.argument("files", nargs=-1, metavar="FILE|-")
@click.option("--file", "filename", metavar="NAME", help="In place of FILE: one record of this WARC file.")
@click.option("--offset", type=click.IntRange(0, 2**60), help="Where that record starts.")
@click.option("--length", type=click.IntRange(1, 2**60), help="How long that record is.")
@click.option("--batch", is_flag=True, help="Sort the locations, and let neighbours share a request.")
@click.option("--gap", multiple=True, metavar="SIZE", help="The widest hole in a request.  [default: 1MiB]")
@click.option("--max-span", metavar="SIZE", help="The most that a shared request reads.  [default: 16MiB]")
@click.option("--order", type=click.Choice(["file", "input"]), help="Of --batch's output.  [default: file]")
@click.option(
    "--lookahead",
    type=click.IntRange(1, 4096),
    default=64,
    show_default=True,
    help="Requests ahead of the writer.",
)
@_content_flags
@click.option("--extractor", default="main", show_default=True, help="The extractor of --markdown.")
@click.option("--dir", "to_dir", is_flag=True, help="Write one file a record, into --out-dir.")
@click.option("--out-dir", type=click.Path(path_type=Path), help="The folder of --dir.")
@click.option("--to-warc", type=click.Path(path_type=Path), help="Write the original records as a .warc.gz.")
@click.option(
    "--ledger", type=click.Path(path_type=Path), help="List finished records here, and skip those listed."
)
@click.option("--dry-run", is_flag=True, help="Price the run, with no request. Takes several --gap values.")
@click.option(
    "--bandwidth", metavar="SIZE", default="25MB", show_default=True, help="Bytes a second, for --dry-run."
)
@click.option("--strict", is_flag=True, help="Exit with 1 if a location can never be fetched.")
@archive_options
def command(
    connection: Connection, files: tuple[str, ...], dry_run: bool, strict: bool, **flags: Any
) -> None:
    """Read WARC records by location: one request each, or coalesced with --batch."""
    one = {name: flags[name] for name in ("filename", "offset", "length") if flags[name] is not None}
    if len(one) != (0 if files else 3):
        raise UsageError("give a file of locations (or -), or else all of --file, --offset and --length")
    choices = _coalescings(flags, dry_run)
    options = _options(flags, choices[0])

    import pandas as pd

    from ccrawl_dask.formats.read import read_locations
    from ccrawl_dask.formats.reading import reading_inputs
    from ccrawl_dask.records.command import Tally, fetch_records, price_fetch
    from ccrawl_dask.records.estimate import parse_bandwidth

    bandwidth, tally = parse_bandwidth(flags["bandwidth"]), Tally()
    converts = options.content.kind in ("text", "markdown") and not dry_run
    with reading_inputs() as inputs:
        locations = read_locations(files) if files else pd.DataFrame([one])
        small = not files or (locations.npartitions == 1 and not (converts and len(locations) > _MANY_PAGES))
        with connection.open(small) as run:
            if dry_run:
                estimate = price_fetch(locations, options, choices, run.archive, bandwidth)
                rows = json.loads(estimate.to_json(orient="records"))
                run.figures.update(next(row for row in rows if row["fastest"]), gaps=rows, dry_run=True)
                tell(estimate.spelled().to_string(index=False), *rows)
                return
            try:
                fetch_records(locations, options, run.archive, tally)
            finally:
                run.figures.update(tally.figures(), skipped_lines=inputs.skipped_lines)
    tally.raise_if_failed(options, strict)


def _coalescings(flags: dict[str, Any], dry_run: bool) -> list[Coalescing | None]:
    from ccrawl_dask.warc.plan import Coalescing

    gaps = [gap for text in flags["gap"] for gap in ([text] if _GROUPED.fullmatch(text) else text.split(","))]
    if len(gaps) > 1 and not dry_run:
        raise UsageError("several --gap values are for comparing with --dry-run; a run takes one")
    if not flags["batch"] and len(gaps) < 2:
        if gaps or flags["max_span"] or flags["order"] == "file":
            log.warning("--gap, --max-span and --order file have no effect without --batch")
        return [None]
    return [Coalescing.of(gap, flags["max_span"] or MAX_SPAN) for gap in gaps or [GAP]]


def _options(flags: dict[str, Any], coalescing: Coalescing | None) -> FetchOptions:
    from ccrawl_dask.extract.convert import Conversion
    from ccrawl_dask.records.command import FetchOptions
    from ccrawl_dask.records.content import Content

    kinds = [name for name in _CONTENT if flags[name]] + ["warc"] * bool(flags["to_warc"])
    if len(kinds) > 1:
        raise UsageError("give only one of --body, --text, --markdown, --headers, --meta and --to-warc")
    if flags["extractor"] == "wet":
        raise UsageError("wet is for whole WET files; --body or --text gives a WET record's text")
    if flags["to_dir"] and not flags["out_dir"]:
        raise UsageError("--dir needs --out-dir, the folder to write into")
    if flags["to_warc"] and flags["out_dir"]:
        raise UsageError("--to-warc writes one file and --out-dir one a record: give only one")
    return FetchOptions(
        Content(kinds[0] if kinds else "body", Conversion(flags["extractor"])),
        coalescing,
        input_order=flags["order"] == "input",
        **{name: flags[name] for name in ("lookahead", "ledger", "out_dir", "to_warc")},
    )
