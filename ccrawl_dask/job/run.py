"""Running a job. `run`, `markdown export` and `cc.run` all come here."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ccrawl_dask.archive.config import DATA_URL, INDEX_URL, Archive
from ccrawl_dask.archive.reads import traffic
from ccrawl_dask.dataset.export import export, finish, forecast, precheck
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.dataset.sources import Locations, Source, shard_files, warc_files
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.read import input_bytes, read_locations
from ccrawl_dask.formats.reading import reading_inputs
from ccrawl_dask.job.connection import Connection
from ccrawl_dask.job.file import load_job
from ccrawl_dask.job.searched import FILE_OPTIONS, searched
from ccrawl_dask.job.spec import Job

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("ccrawl_dask")

_IN_SAMPLE = "sample:"
# Bytes of locations that one process plans in less time than a cluster takes to start.
_SMALL_INPUT = 64 << 20


def run(
    path: str | os.PathLike[str],
    *,
    client: Client | None = None,
    set: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    **overrides: Any,
) -> Report:
    """Run a job file, or finish its last run.

    Args:
        path: The YAML file. `docs/job-file.md` lists its keys.
        client: The cluster to use, in place of the job's own. With neither, the current client is used,
            or else threads of this process.
        set: Keys that replace the file's, dotted for the search: `{"search.crawls": "2024"}`.
        dry_run: Price the run, and fetch and write nothing.
        **overrides: The same as `set`, for plain keys: `out="out/other"`.

    Raises:
        IncompleteError: Something passing was in the way. The same call again does only what is left.

    >>> import ccrawl_dask as cc, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     job = pathlib.Path(folder, "job.yaml")
    ...     _ = job.write_text("{sample: true, search: {pattern: example.com/blog/*}}")
    ...     cc.run(job, out=f"{folder}/out").languages.keys()
    dict_keys(['eng'])
    """
    job = load_job(path, {**(set or {}), **overrides})
    if client is None:
        return run_job(job, dry_run, threads_suffice=True)
    with client.as_current():
        return run_job(
            job.model_copy(update={"cluster": "local", "scheduler": None, "workers": None}), dry_run
        )


def run_job(job: Job, dry_run: bool = False, threads_suffice: bool = False) -> Report:
    """Open what the job needs, export, and raise unless the dataset is whole."""
    with contextlib.ExitStack() as stack:
        urls = job.data_url or DATA_URL, job.index_url or INDEX_URL
        on_sample = job.sample and job.data_url is None
        root = None
        if job.sample:
            from ccrawl_dask.sample import open_sample

            sample = stack.enter_context(open_sample())
            root = sample.root
        if on_sample:
            urls = sample.archive.data_url, job.index_url or sample.archive.index_url
            log.info("reading the sample archive, served on this machine, and not Common Crawl")
        job = _with_sample_paths(job, root)
        archive = Archive(
            *urls,
            rate=job.rate,
            retries=job.retries,
            timeout=job.timeout,
            user_agent=job.user_agent,
            storage_options=job.storage_options
            if job.data_storage_options is None
            else job.data_storage_options,
        )
        connection = Connection(archive, job.workers, job.address, job.report, job.cluster_options)
        # Before the cluster, which takes seconds to start and may cost money.
        index = archive.for_run()
        source = _source(job, index, on_sample)
        precheck(source, job, dry_run)
        inputs = stack.enter_context(reading_inputs())
        small = threads_suffice or (dry_run and _is_small(job))
        opened = stack.enter_context(connection.open(small))
        report = (forecast if dry_run else export)(source, job, archive)
        opened.figures.update(report.figures(), skipped_lines=inputs.skipped_lines)
        opened.figures["index_requests"] = traffic(index).requests
    if not dry_run:
        log.info("%s", report)
    return finish(report, job)


def _source(job: Job, archive: Archive, on_sample: bool) -> Source:
    if job.search is not None:
        return searched(job.search, archive, job.storage_options, on_sample)
    if job.shards is not None:
        return shard_files(job.shards, job.crawl, job.conversion.extractor == "wet", archive)
    if job.warc is not None:
        return warc_files(job.warc, archive.storage_options)
    paths = job.locations or []
    input_bytes(paths, storage_options=job.storage_options)  # names a missing file
    return Locations(partial(read_locations, paths, storage_options=job.storage_options))


def _is_small(job: Job) -> bool:
    if job.locations is None:
        return job.search is None or job.sample
    return input_bytes(job.locations, storage_options=job.storage_options) < _SMALL_INPUT


def _with_sample_paths(job: Job, root: Path | None) -> Job:
    """`sample:urls.txt` names one of the inputs that come with the sample."""

    def resolved(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(resolved, value))
        if not (isinstance(value, str) and value.startswith(_IN_SAMPLE)):
            return value
        if root is None:
            raise UsageError(f"{value} is a file of the sample archive, which needs `sample: true`")
        return str(root / value.removeprefix(_IN_SAMPLE))

    update = {name: resolved(getattr(job, name)) for name in ("locations", "warc")}
    if job.search is not None:
        files = {name: resolved(getattr(job.search, name)) for name in FILE_OPTIONS}
        update["search"] = job.search.model_copy(update=files)
    return job.model_copy(update=update)
