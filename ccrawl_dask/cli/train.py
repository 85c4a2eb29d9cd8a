"""`train`."""

from __future__ import annotations

from typing import Any

import click

from ccrawl_dask.cli.flags import Command, flags
from ccrawl_dask.cli.options import quiet_flag, tell
from ccrawl_dask.job.options import TrainOptions


@click.command("train", cls=Command)
@flags(TrainOptions)
@quiet_flag
def command(**values: Any) -> None:
    """Learn to tell wanted pages from others, and write a model for --score.

    It prints how the model does on examples that it held back, and the words that weigh most.
    """
    from ccrawl_dask.classifier.train import train

    training = train(**values)
    tell(str(training), training.figures())
