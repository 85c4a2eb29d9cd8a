"""`markdown export`."""

from __future__ import annotations

from typing import Any

import click

from ccrawl_dask.cli.options import archive_flags, expect_local_cluster, given, tell
from ccrawl_dask.errors import UsageError


@click.group("markdown")
def command() -> None:
    """Write a Markdown dataset."""


@command.command()
@click.argument("more", nargs=-1, metavar="")
@click.option("--locations", multiple=True, metavar="FILE|-", help="Convert the records at these locations.")
@click.option("--shards", metavar="0-9,20|all", help="Convert these whole files of a crawl.")
@click.option("-c", "--crawl", metavar="CRAWL", help="The crawl of --shards.  [default: latest]")
@click.option(
    "--warc", multiple=True, metavar="PATH...", help="Convert WARC or ARC files: paths, globs or URLs."
)
@click.option("--out", required=True, metavar="DIR", help="The dataset's folder, local or any fsspec URL.")
@click.option("--lang", metavar="CODE", help="Keep only this language (vie or vi), judged on the text.")
@click.option("--min-lang-confidence", metavar="SHARE", help="The least that --lang takes.  [default: 0.8]")
@click.option("--dedup-digest", is_flag=True, help="Keep one copy of each payload.")
@click.option(
    "--extractor", metavar="NAME", help="main, resiliparse, raw, trafilatura or wet.  [default: main]"
)
@click.option("--source-kind", type=click.Choice(["warc", "wet"]), help="wet is the same as --extractor wet.")
@click.option("--links/--no-links", default=None, help="Write links.  [default: links]")
@click.option("--images/--no-images", default=None, help="Write images.  [default: no-images]")
@click.option("--part-size", metavar="COUNT", help="Locations a part.  [default: 50000]")
@click.option("--gap", metavar="SIZE", help="The widest hole in a request.  [default: 1MiB]")
@click.option("--max-span", metavar="SIZE", help="The most that a shared request reads.  [default: 16MiB]")
@click.option("--dry-run", is_flag=True, help="Price the run, and fetch and write nothing.")
@click.option("--strict", is_flag=True, help="Exit with 1 if a location can never be fetched.")
@click.option(
    "--push",
    is_flag=False,
    flag_value="true",
    metavar="[true|false]",
    help="Upload the finished dataset to the Hugging Face Hub.  [default: false]",
)
@click.option("--repo", metavar="ORG/NAME", help="Where --push uploads to.")
@archive_flags
def export(more: tuple[str, ...], dry_run: bool, **flags: Any) -> None:
    """Fetch records and write them as resumable Parquet. The same command again finishes a broken run."""
    expect_local_cluster(not (flags["scheduler"] or dry_run))
    from ccrawl_dask.dataset.options import validated
    from ccrawl_dask.job.run import run_job
    from ccrawl_dask.job.spec import Job

    # A shell turns `--warc *.gz` into one value and many arguments.
    if more:
        if not (flags["warc"] or flags["locations"]):
            raise UsageError(f"{more[0]!r} follows no --locations or --warc")
        flags["warc" if flags["warc"] else "locations"] += more
    job = validated(Job, given(flags), lambda keys: "".join(f"--{key.replace('_', '-')}" for key in keys))
    report = run_job(job, dry_run)
    if dry_run:
        tell(str(report), report.figures())
