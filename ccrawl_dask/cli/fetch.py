"""The flags of the `fetch` command, and the checks on how they are combined."""

from __future__ import annotations

import json
import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import click
from pydantic import BaseModel, BeforeValidator

from ccrawl_dask.archive.coalesce import GAP, MAX_SPAN
from ccrawl_dask.archive.config import is_url
from ccrawl_dask.cli.flags import as_flag, flags, given
from ccrawl_dask.cli.options import Connection, archive_options, tell
from ccrawl_dask.errors import UsageError
from ccrawl_dask.options import Flag, Size, option, path_text, validated
from ccrawl_dask.spellings import parse_bandwidth

if TYPE_CHECKING:
    from ccrawl_dask.records.command import FetchOptions
    from ccrawl_dask.warc.plan import Coalescing

log = logging.getLogger("ccrawl_dask")

_CONTENT_FLAGS = ("body", "text", "markdown", "headers", "meta", "raw", "links", "to_warc")
_GROUPED_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+ *[A-Za-z]*")
# Above this many pages, converting them is worth starting a cluster.
_MANY_PAGES = 2_000


def _local_path(value: str) -> str | None:
    if is_url(value):
        raise ValueError("give a local path, not a URL")
    return path_text(value)


_LocalPath = Annotated[Path | None, BeforeValidator(_local_path), Flag("FILE")]


class FetchFlags(BaseModel):
    file: Annotated[str | None, Flag("NAME")] = option(
        None, "Instead of FILE: fetch one record of this WARC file."
    )
    offset: Annotated[int | None, Flag("BYTES")] = option(None, "Where that record starts.", ge=0, le=2**60)
    length: Annotated[int | None, Flag("BYTES")] = option(None, "How long that record is.", ge=1, le=2**60)
    batch: bool = option(False, "Sort the locations, and merge nearby records into one request.")
    gap: Annotated[tuple[str, ...], Flag("SIZE", several=True)] = option(
        (),
        "Merge records into one request when they are at most this far apart. auto takes the gap that "
        "finishes soonest.  [default: 1MiB]",
    )
    max_span: Size = option(MAX_SPAN, "Maximum size of a merged request.")
    order: Literal["file", "input"] = option(
        "file", "Write a batch sorted by file, or in the order of the input."
    )
    lookahead: Annotated[int, Flag("COUNT")] = option(
        64, "How many requests may run ahead of the output.", ge=1, le=4096
    )
    body: bool = option(False, "Write the payload, de-chunked and decompressed. This is the default.")
    text: bool = option(False, "Write all of the page's text.")
    markdown: bool = option(False, "Write the page as Markdown.")
    headers: bool = option(False, "Write the HTTP status line and headers.")
    meta: bool = option(False, "Write one JSON line with the URL, the location and the record's metadata.")
    raw: bool = option(False, "Write the whole WARC record, decompressed.")
    links: bool = option(False, "Write the page's outbound links, one absolute URL per line.")
    extractor: Annotated[str, Flag("NAME")] = option("main", "The extractor that --markdown uses.")
    dir: bool = option(False, "Write one file per record, into --out-dir.")
    out_dir: Annotated[_LocalPath, Flag("DIR")] = option(None, "The folder for --dir.  [default: pages]")
    to_warc: _LocalPath = option(None, "Write the original records to this .warc.gz file.")
    ledger: _LocalPath = option(None, "List finished records in this file, and skip those that it lists.")
    dry_run: bool = option(
        False, "Estimate requests, bytes and time, and download nothing. Takes several --gap values."
    )
    bandwidth: Annotated[str, Flag("SPEED")] = option(
        "25MB", "Your download speed per second, for --dry-run and --gap auto."
    )
    strict: bool = option(
        False, "Exit with 1 if a location can never be fetched, or an input line is cut off."
    )


@click.command("fetch")
@click.argument("files", nargs=-1, metavar="FILE|-")
@flags(FetchFlags)
@archive_options
def command(connection: Connection, files: tuple[str, ...], **values: Any) -> None:
    """Read WARC records by location: one request each, or merged into fewer with --batch."""
    chosen = validated(FetchFlags, given(values), as_flag)
    one = given({"filename": chosen.file, "offset": chosen.offset, "length": chosen.length})
    if len(one) != (0 if files else 3):
        raise UsageError("give a file of locations (or -), or else all of --file, --offset and --length")
    options, choices = _options(chosen, connection.report), _coalescings(chosen)
    options = replace(options, coalescing=choices[0])

    import pandas as pd

    from ccrawl_dask.formats.outputs import refuse_overwriting
    from ccrawl_dask.formats.read import read_locations, skipped_lines
    from ccrawl_dask.records.command import Tally, fetch_records, price_fetch

    refuse_overwriting(options.outputs, files)
    tally = Tally()
    converts = (chosen.text or chosen.markdown or chosen.links) and not chosen.dry_run
    locations = read_locations(files) if files else pd.DataFrame([one])
    small = not files or (locations.npartitions == 1 and not (converts and len(locations) > _MANY_PAGES))
    with connection.open(small) as run:
        if chosen.dry_run:
            estimate = price_fetch(locations, options, choices, run.archive)
            rows = json.loads(estimate.to_json(orient="records"))
            run.figures.update(next(row for row in rows if row["fastest"]), gaps=rows, dry_run=True)
            tell(estimate.as_text(), *rows)
            return
        try:
            fetch_records(locations, options, run.archive, tally)
        finally:
            run.figures.update(tally.figures(), **skipped_lines(locations).figures())
    tally.raise_if_failed(bool(options.ledger or options.out_dir), chosen.strict)
    if chosen.strict:
        skipped_lines(locations).refuse_damage()


def _coalescings(chosen: FetchFlags) -> list[Coalescing | None]:
    """How to merge requests, for each --gap value. None is one request per record."""
    from ccrawl_dask.warc.plan import Coalescing

    gaps = [
        gap
        for text in chosen.gap
        for gap in ([text] if _GROUPED_THOUSANDS.fullmatch(text) else text.split(","))
    ]
    if len(gaps) > 1 and not chosen.dry_run:
        raise UsageError("several --gap values are for comparing with --dry-run; a run takes one")
    if not chosen.batch and len(gaps) < 2:
        named = chosen.model_fields_set
        if gaps or "max_span" in named or ("order" in named and chosen.order == "file"):
            log.warning("--gap, --max-span and --order file have no effect without --batch")
        return [None]
    return [Coalescing.of(gap, chosen.max_span) for gap in gaps or [str(GAP)]]


def _options(chosen: FetchFlags, report: str | None) -> FetchOptions:
    from ccrawl_dask.extract.convert import Conversion
    from ccrawl_dask.records.command import FetchOptions
    from ccrawl_dask.records.outputs import Content

    kinds = [name for name in _CONTENT_FLAGS if getattr(chosen, name)] or ["body"]
    if len(kinds) > 1:
        raise UsageError(f"give only one of {' and '.join(as_flag((kind,)) for kind in kinds)}")
    if chosen.extractor == "wet":
        raise UsageError("wet is for whole WET files; --body or --text gives a WET record's text")
    if "extractor" in chosen.model_fields_set and not chosen.markdown:
        log.warning("--extractor has no effect without --markdown")
    out_dir = chosen.out_dir or (Path("pages") if chosen.dir else None)
    if chosen.to_warc and out_dir:
        raise UsageError("--to-warc writes one file, and --dir one file per record: give only one")
    return FetchOptions(
        Content(kinds[0].removeprefix("to_"), Conversion(chosen.extractor)),
        bandwidth=parse_bandwidth(chosen.bandwidth),
        input_order=chosen.order == "input",
        lookahead=chosen.lookahead,
        ledger=chosen.ledger,
        out_dir=out_dir,
        to_warc=chosen.to_warc,
        strict=chosen.strict,
        report=report,
    )
