"""`train`."""

from __future__ import annotations

from typing import Annotated, Any

import click
from pydantic import BaseModel

from ccrawl_dask.cli.flags import Command, flags
from ccrawl_dask.cli.options import quiet_flag, tell
from ccrawl_dask.options import Flag, option

_Paths = Annotated[tuple[str, ...], Flag("PATH...", several=True, paths=True)]


class _Flags(BaseModel):
    positive: _Paths = option(
        ...,
        "Wanted pages: datasets, Parquet or JSON Lines with text or markdown, or folders of .md and .txt files.",
    )
    negative: _Paths = option(
        ..., "Other pages, in the same formats. An unlabelled sample of the crawl will do."
    )
    out: Annotated[str, Flag("MODEL.npz")] = option(
        ..., "The model's file. It replaces only an earlier model."
    )


@click.command("train", cls=Command)
@flags(_Flags)
@quiet_flag
def command(**values: Any) -> None:
    """Learn to tell wanted pages from others, and write a model for --score.

    It prints how the model does on examples that it held back, and the words that weigh most.
    """
    from ccrawl_dask.classifier.train import train

    training = train(**values)
    tell(str(training), training.figures())
