"""`dump`."""

from __future__ import annotations

import logging
from typing import Any

import click

from ccrawl_dask.cli.options import quiet_flag
from ccrawl_dask.spellings import counted

log = logging.getLogger("ccrawl_dask")


@click.command("dump")
@click.argument("dataset")
@click.option(
    "--format",
    type=click.Choice(["jsonl", "md", "tokens"]),
    default="jsonl",
    show_default=True,
    help="jsonl has id, text and metadata. md is a file host/path.md for each document. tokens is "
    "Megatron's .bin and .idx.",
)
@click.option(
    "--out",
    required=True,
    metavar="PATH",
    help="A new folder, local or any fsspec URL. For jsonl also one file, such as all.jsonl.gz, or - for "
    "standard output.",
)
@click.option(
    "--fields",
    multiple=True,
    metavar="NAMES",
    help="The columns for the front matter or the metadata, or none.",
)
@click.option("--sync", is_flag=True, help="With md, update an earlier dump. Files that you edited are kept.")
@click.option(
    "--tokenizer", metavar="NAME|FILE", help="With tokens, a Hugging Face tokenizer or its tokenizer.json."
)
@click.option(
    "--end-token", metavar="TOKEN", help="The token after each document. By default the tokenizer's own."
)
@quiet_flag
def command(dataset: str, out: str, fields: tuple[str, ...], **options: Any) -> None:
    """Write a finished dataset as JSON Lines for datatrove and Dolma, as Markdown files, or as tokens."""
    from ccrawl_dask.archive.config import redact
    from ccrawl_dask.browse.dump import dump

    documents = dump(dataset, out, fields=fields or None, **options)
    log.info(f"{counted(documents, 'document')} in {'standard output' if out == '-' else redact(out)}")
