"""Writing a dataset from Python."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.dataset.open import open_input
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.errors import UsageError
from ccrawl_dask.job.connection import Connection
from ccrawl_dask.job.curate import Curation
from ccrawl_dask.job.datasets import dataset_paths, run_on_datasets, written
from ccrawl_dask.job.mix import Mixing
from ccrawl_dask.job.options import CurateOptions, ExportOptions, MixOptions
from ccrawl_dask.job.run import run_job
from ccrawl_dask.job.spec import Job
from ccrawl_dask.options import M, validated, with_keywords
from ccrawl_dask.runner.options import OutputOptions
from ccrawl_dask.runner.run import Run, check_output, push
from ccrawl_dask.sources.frame_rows import FollowText, FrameRows

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

_KEYWORDS = ["shards", "crawl", "warc", "records_from", *ExportOptions.model_fields]


@with_keywords(Job, _KEYWORDS)
def export_markdown(
    captures: dd.DataFrame | pd.DataFrame | str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    archive: Archive | None = None,
    dry_run: bool = False,
    progress: bool | None = None,
    **options: Any,
) -> Report:
    """Write a Markdown dataset now, or finish the one that the same call began.

    It runs on the current Dask client, or else on threads of this process. Give exactly one of `captures`,
    `shards`, `warc` and `records_from`. `extractor` may also be your own function of `(html, url)` that
    returns Markdown.

    Args:
        captures: A frame with `filename`, `offset` and `length`, or a file that `read_locations` reads.
        out: The dataset's folder, local or any fsspec URL.
        archive: Endpoints, rate and retries; by default Common Crawl's.
        dry_run: Estimate requests, bytes and time. Download and write nothing.
        progress: Whether to show a progress bar; by default in a notebook or on a terminal.

    Raises:
        IncompleteError: A temporary failure left some locations undone. Everything else is written, the
            error's `report` has the counts, and repeating the call does only what is left.

    >>> import ccrawl_dask as cc, tempfile
    >>> from ccrawl_dask.sample import open_sample
    >>> with open_sample() as sample, tempfile.TemporaryDirectory() as out:
    ...     captures = cc.search("*.news.example", status=200, archive=sample.archive)
    ...     report = cc.export_markdown(captures, out, lang="vi", archive=sample.archive)
    >>> list(report.languages), report.locations == report.documents + sum(report.skipped.values())
    (['vie'], True)
    """
    values = _given("export_markdown", _KEYWORDS, options, locations=captures, out=out)
    if len(values.keys() & {"locations", "shards", "warc", "records_from"}) != 1:
        raise UsageError("give exactly one of captures, shards, warc and records_from")
    return run_job(
        validated(Job, values), dry_run, threads_suffice=True, archive=archive or Archive(), progress=progress
    )


@with_keywords(CurateOptions)
def curate(
    datasets: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    archive: Archive | None = None,
    dry_run: bool = False,
    progress: bool | None = None,
    **options: Any,
) -> Report:
    """Write a dataset without the junk, duplicates and opted-out pages of others, or finish doing so.

    It runs on the current Dask client, or else on threads of this process. The input is never changed.

    Args:
        datasets: One or more finished datasets, written by this package or by the Go tool `ccrawl`.
        out: The curated dataset's folder, local or any fsspec URL.
        archive: Where robots.txt is looked up, if `respect` has `robots`; by default Common Crawl.
        dry_run: Try the rules on a sample, and report what each would remove. Write nothing.
        progress: Whether to show a progress bar; by default in a notebook or on a terminal.

    Raises:
        IncompleteError: Some robots.txt could not be read from the archive. Repeat the call to finish.

    >>> import ccrawl_dask as cc
    >>> from ccrawl_dask.sample import open_sample
    >>> with open_sample() as sample:
    ...     report = cc.curate(sample.root / "existing", "unused", quality="off", dedup="off", dry_run=True)
    >>> report.documents == report.locations > 0
    True
    """
    chosen = _options(CurateOptions, "curate", options, out)
    return run_on_datasets(
        Curation, datasets, chosen, Connection(archive or Archive()), dry_run, True, progress
    )


@with_keywords(MixOptions)
def mix(
    datasets: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    dry_run: bool = False,
    progress: bool | None = None,
    **options: Any,
) -> Report:
    """Write the dataset that a trainer reads: a budget of tokens, two splits, and shuffled shards.

    It runs on the current Dask client, or else on threads of this process. The input is never changed.

    Args:
        datasets: One or more finished datasets.
        out: The new dataset's folder, local or any fsspec URL.
        dry_run: Estimate the tokens from a sample. Write nothing.
        progress: Whether to show a progress bar; by default in a notebook or on a terminal.

    >>> import ccrawl_dask as cc, tempfile
    >>> from ccrawl_dask.sample import open_sample
    >>> with open_sample() as sample, tempfile.TemporaryDirectory() as out:
    ...     report = cc.mix(sample.root / "existing", out, tokenizer=sample.root / "tokenizer.json")
    >>> report.tokens > report.documents > 0
    True
    """
    chosen = _options(MixOptions, "mix", options, out)
    return run_on_datasets(Mixing, datasets, chosen, Connection(Archive()), dry_run, True, progress)


@with_keywords(OutputOptions)
def write_dataset(
    frame: dd.DataFrame | pd.DataFrame,
    out: str | os.PathLike[str],
    parent: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    *,
    progress: bool | None = None,
    **options: Any,
) -> Report:
    """Make a dataset of a Dask or pandas frame of documents, with a report and a card.

    Args:
        frame: It needs the columns `url` and `markdown`, and all its columns are kept. `markdown_length` and
            `simhash` are worked out again.
        out: The dataset's folder, local or any fsspec URL.
        parent: The dataset, or datasets, that the frame was made from. The card continues their history.
        progress: Whether to show a progress bar; by default in a notebook or on a terminal.

    >>> import ccrawl_dask as cc, pandas as pd, tempfile
    >>> with tempfile.TemporaryDirectory() as out:
    ...     cc.write_dataset(pd.DataFrame({"url": ["https://a.example/"], "markdown": ["# A"]}), out).documents
    1
    """
    chosen = _options(OutputOptions, "write_dataset", options, out)
    paths = [] if parent is None else dataset_paths(parent)
    source = FrameRows(frame, [open_input(path, chosen.storage_options) for path in paths])
    check_output(chosen)
    report = written(
        Run("write_dataset", source, [FollowText()], chosen, Archive().for_run(), progress).write, {}
    )
    push(chosen)
    return report


def _options(model: type[M], function: str, options: dict[str, Any], out: object) -> M:
    return validated(model, _given(function, model.model_fields, options, out=out))


def _given(function: str, known: Iterable[str], options: dict[str, Any], **named: object) -> dict[str, Any]:
    """The arguments that have a value. `options` may have only `known` keywords."""
    if unknown := sorted(options.keys() - set(known)):
        raise TypeError(f"{function}() got an unexpected keyword argument {unknown[0]!r}")
    return {name: value for name, value in {**named, **options}.items() if value is not None}
