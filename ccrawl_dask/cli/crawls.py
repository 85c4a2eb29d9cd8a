"""`crawls`: list the crawls."""

from __future__ import annotations

import click

from ccrawl_dask.cli.options import Connection, archive_options


@click.command("crawls")
@click.option(
    "-n", "--limit", type=click.IntRange(min=0), help="List only this many of the newest. 0 is all."
)
@click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "jsonl", "json", "csv", "tsv"]),
    help="[default: table on a terminal, else jsonl]",
)
@archive_options
def command(connection: Connection, limit: int | None, output: str | None) -> None:
    """List the crawls, newest first, with the times of their first and last captures."""
    from datetime import datetime

    import pyarrow as pa

    from ccrawl_dask.formats.outputs import open_rows
    from ccrawl_dask.index.crawls import list_crawls
    from ccrawl_dask.schema import TEXT

    def iso(stamp: str) -> str:
        return datetime.strptime(stamp, "%Y%m%d%H%M%S").isoformat()

    schema = pa.schema(dict.fromkeys(["id", "from", "to", "name"], TEXT))
    with connection.open(small=True) as run, open_rows(output, None, schema) as rows:
        listed = [
            {"id": crawl.id, "from": iso(crawl.first), "to": iso(crawl.last), "name": crawl.name}
            for crawl in list_crawls(run.archive)[: limit or None]
        ]
        rows.write(pa.Table.from_pylist(listed, schema))
