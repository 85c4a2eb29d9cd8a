"""`python -m ccrawl_dask.sample`: serve the sample, or a folder, until stopped."""

from __future__ import annotations

import signal
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from ccrawl_dask.errors import UsageError
from ccrawl_dask.sample import open_sample, serve


@click.command()
@click.option("--root", type=click.Path(path_type=Path), help="Serve this folder instead of the sample.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free port.")
@click.option("--latency", type=click.FloatRange(0), default=0.0, help="Seconds to wait before each reply.")
def main(root: Path | None, port: int, latency: float) -> None:
    """Serve a small Common Crawl on 127.0.0.1. The first line of output is the flags that reach it."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        try:
            if root:
                server = stack.enter_context(serve(root, port=port))
            else:
                server = stack.enter_context(open_sample(port=port)).server
        except UsageError as error:
            raise click.UsageError(str(error)) from error
        server.logging = False
        server.latency = latency
        click.echo(f"--data-url {server.data_url} --index-url {server.index_url}")
        click.echo(f"Serving {server.root}. Ctrl-C stops it.")
        threading.Event().wait()


if __name__ == "__main__":
    main()
