"""`export_markdown`: an export of a frame, or of whole files, from Python."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.dataset.export import export, finish, forecast, precheck
from ccrawl_dask.dataset.options import ExportOptions
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.dataset.sources import Locations, Paths, Source, shard_files, warc_files
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.read import read_locations
from ccrawl_dask.options import validated

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd


def export_markdown(
    captures: dd.DataFrame | pd.DataFrame | str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    shards: str | int | Iterable[int] | None = None,
    crawl: str | None = None,
    warc: Paths | None = None,
    lang: str | None = None,
    min_lang_confidence: float | None = None,
    dedup_digest: bool | None = None,
    extractor: str | Callable[[str, str], str] | None = None,
    source_kind: str | None = None,
    links: bool | None = None,
    images: bool | None = None,
    filter: Callable[[dict[str, Any]], bool] | None = None,
    part_size: int | None = None,
    gap: int | str | None = None,
    max_span: int | str | None = None,
    strict: bool | None = None,
    retry_failed: bool | None = None,
    push: bool | None = None,
    repo: str | None = None,
    storage_options: dict[str, Any] | None = None,
    archive: Archive | None = None,
    dry_run: bool = False,
    progress: bool | None = None,
) -> Report:
    """Write a Markdown dataset now, or finish the one that the same call began.

    It runs on the current Dask client, or else on threads of this process. An option left as None has the
    default of the flag with the same name; `docs/commands.md` lists them.

    Args:
        captures: A frame with `filename`, `offset` and `length`, or a file that `read_locations` reads.
        out: The dataset's folder, local or any fsspec URL.
        shards: In place of captures, whole files of `crawl`: `"0-9,20"` or `"all"`.
        warc: In place of captures, WARC or ARC files by path, folder, glob or URL.
        extractor: A name, or your own function of `(html, url)` that gives Markdown.
        filter: Your own function of a document's row, as a dict, that says whether to keep it. The rest
            are skipped as `filtered`. A resume with a changed filter or extractor is refused.
        archive: Endpoints, rate and retries; by default Common Crawl's.
        dry_run: Price the run, and fetch and write nothing.
        progress: Whether to show a bar; by default in a notebook or on a terminal.

    Raises:
        IncompleteError: Something passing was in the way. Everything else is written, the error's
            `report` has the counts, and the same call again does only what is left.

    >>> import ccrawl_dask as cc, tempfile
    >>> from ccrawl_dask.sample import open_sample
    >>> with open_sample() as sample, tempfile.TemporaryDirectory() as out:
    ...     captures = cc.search("*.news.example", status=200, archive=sample.archive)
    ...     report = cc.export_markdown(captures, out, lang="vi", archive=sample.archive)
    >>> list(report.languages), report.locations == report.documents + sum(report.skipped.values())
    (['vie'], True)
    """
    given = {name: value for name, value in locals().items() if name in ExportOptions.model_fields}
    options = validated(ExportOptions, {name: value for name, value in given.items() if value is not None})
    archive = archive or Archive()
    if sum(source is not None for source in (captures, shards, warc)) != 1:
        raise UsageError("give exactly one of captures, shards and warc")
    if crawl is not None and shards is None:
        raise UsageError("crawl says whose shards to read, and goes only with shards")
    source: Source
    if shards is not None:
        source = shard_files(shards, crawl, options.conversion.extractor == "wet", archive.for_run())
    elif warc is not None:
        source = warc_files(warc, archive.storage_options)
    elif isinstance(captures, str | os.PathLike):
        source = Locations(lambda: read_locations(captures, storage_options=storage_options))
    else:
        source = Locations(lambda: captures)
    precheck(source, options, dry_run)
    report = forecast(source, options, archive) if dry_run else export(source, options, archive, progress)
    return finish(report, options)
