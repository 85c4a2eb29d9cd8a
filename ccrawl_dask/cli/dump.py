"""`dump`."""

from __future__ import annotations

import logging
from typing import Literal

import click

from ccrawl_dask.cli.options import quiet_flag
from ccrawl_dask.spellings import counted

log = logging.getLogger("ccrawl_dask")


@click.command("dump")
@click.argument("dataset")
@click.option(
    "--format",
    type=click.Choice(["jsonl", "md"]),
    default="jsonl",
    show_default=True,
    help="jsonl has id, text and metadata. md is a file host/path.md for each document.",
)
@click.option(
    "--out",
    required=True,
    metavar="PATH",
    help="A new folder, local or any fsspec URL. For jsonl also one file, such as all.jsonl.gz, or - for "
    "standard output.",
)
@quiet_flag
def command(dataset: str, format: Literal["jsonl", "md"], out: str) -> None:
    """Write a finished dataset as JSON Lines for datatrove and Dolma, or as Markdown files."""
    from ccrawl_dask.archive.config import redact
    from ccrawl_dask.browse.dump import dump

    documents = dump(dataset, out, format=format)
    log.info(f"{counted(documents, 'document')} in {'standard output' if out == '-' else redact(out)}")
