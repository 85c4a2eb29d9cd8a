"""`python -m ccrawl_dask.sample`: serve the sample until stopped."""

from __future__ import annotations

import shlex
import signal
import threading
from contextlib import suppress

import click

from ccrawl_dask.errors import UsageError
from ccrawl_dask.sample import open_sample


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free port.")
def main(port: int) -> None:
    """Serve a small Common Crawl on 127.0.0.1. The first line of output is the flags that reach it."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sample = open_sample(port=port)
    except UsageError as error:
        raise click.UsageError(str(error)) from error
    with suppress(KeyboardInterrupt), sample:
        click.echo(flags := f"--data-url {sample.archive.data_url} --index-url {sample.archive.index_url}")
        click.echo(f"Serving {sample.root}. Ctrl-C stops it. For the recipes:")
        click.echo(f"ARCHIVE={shlex.quote(flags)} SAMPLE={shlex.quote(str(sample.root))}")
        threading.Event().wait()


if __name__ == "__main__":
    main()
