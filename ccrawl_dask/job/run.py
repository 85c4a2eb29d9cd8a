"""Running a job. `run`, `markdown export`, `cc.run` and `cc.export_markdown` all come here."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ccrawl_dask.archive.config import Archive, is_http, is_url, origin, redact
from ccrawl_dask.archive.reads import traffic
from ccrawl_dask.archive.storage_options import http_options
from ccrawl_dask.dataset.folder import (
    CARD,
    CHANGES,
    DATA,
    RECORDS,
    REPORT,
    SKIPPED,
    STATE,
    Folder,
    store_outages,
)
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.keep_columns import kept_names, marked_as_kept
from ccrawl_dask.formats.outputs import refuse_overwriting
from ccrawl_dask.formats.read import input_bytes, read_locations
from ccrawl_dask.index.options import Selection
from ccrawl_dask.job.cluster import check_output_is_shared
from ccrawl_dask.job.connection import Connection
from ccrawl_dask.job.curate import Curation
from ccrawl_dask.job.datasets import check_out, written
from ccrawl_dask.job.dry_run import forecast
from ccrawl_dask.job.file import load_job
from ccrawl_dask.job.mix import Mixing
from ccrawl_dask.job.searched import FILE_OPTIONS, searched
from ccrawl_dask.job.spec import Job
from ccrawl_dask.job.steps import check_columns, export_steps
from ccrawl_dask.job.train import with_trained_model
from ccrawl_dask.options import validated
from ccrawl_dask.runner.options import OutputOptions
from ccrawl_dask.runner.run import Run, check_output, push
from ccrawl_dask.runner.steps import Step, standard_columns
from ccrawl_dask.sources.archive import ArchiveSource
from ccrawl_dask.sources.budget import Budget
from ccrawl_dask.sources.carried import WORKING_NAMES
from ccrawl_dask.sources.kept_source import KeptLocations, kept_records
from ccrawl_dask.sources.locations import Locations
from ccrawl_dask.sources.pages import COLUMNS
from ccrawl_dask.sources.reuse import Reuse, open_earlier
from ccrawl_dask.sources.whole_files import WholeFiles, shard_files, warc_files
from ccrawl_dask.stages.fingerprint import texts_in
from ccrawl_dask.stages.own_code import Filter, Transform

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("ccrawl_dask")

Section = TypeVar("Section", bound=OutputOptions)

_IN_SAMPLE = "sample:"
_FILES_OF_SECTIONS = {
    "search": FILE_OPTIONS,
    "train": ("positive", "negative"),
    "curate": ("against", "decontaminate"),
    "mix": ("tokenizer",),
}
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
    """Run a job file, or finish its last run. With `curate` or `mix`, the report is that of the last dataset.

    Args:
        path: The YAML file. `docs/job-file.md` lists its keys.
        client: The cluster to use, in place of the job's own. With neither, the current client is used,
            or else threads of this process.
        set: Keys that replace the file's, dotted for the search: `{"search.crawls": "2024"}`.
        dry_run: Estimate requests, bytes and time. Download and write nothing.
        **overrides: The same as `set`, for plain keys: `out="out/other"`.

    Raises:
        IncompleteError: A temporary failure left work undone. Repeating the call does only what is left.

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


def run_job(
    job: Job,
    dry_run: bool = False,
    threads_suffice: bool = False,
    archive: Archive | None = None,
    progress: bool | None = None,
) -> Report:
    """Open what the job needs, export, and raise unless the dataset is complete.

    `archive` replaces the job's own endpoints, rate and retries.
    """
    with contextlib.ExitStack() as stack:
        on_sample = job.sample and job.data_url is None
        job = _without_idle_options(_with_sample(job, stack), dry_run)
        stack.enter_context(store_outages(job.out))
        job = with_trained_model(job, stack, dry_run, progress)
        archive = _archive(job, archive)
        connection = Connection(archive, job.workers, job.address, job.report, job.cluster_options)
        # Before the cluster, which takes seconds to start and may cost money.
        _refuse_overwriting(job)
        if not dry_run:
            check_output_is_shared(job.address, job.out, job.cluster_options)
        index, steps = archive.for_run(), export_steps(job)
        # A search makes its first request when it is planned, so the steps are checked before that.
        source = _source(job, steps, index, on_sample) if job.records_from else None
        check_columns(steps, [*COLUMNS, *standard_columns(input_url="")], _kept_names(job, source))
        source = source or _source(job, steps, index, on_sample)
        check_output(job, dry_run)
        sections = _later_sections(job, connection, dry_run)
        opened = stack.enter_context(connection.open(threads_suffice or (dry_run and _is_small(job))))
        run = Run("export", source, steps, job, archive.for_run(), progress)
        try:
            report = written(partial(forecast, run) if dry_run else run.write, opened.figures, job.strict)
        finally:
            if opened.figures:
                lines = source.skipped.lines if isinstance(source, Locations) and source.skipped else 0
                opened.figures.update(skipped_lines=lines, index_requests=traffic(index).requests)
        if dry_run:
            if sections:
                log.info(
                    "the estimate leaves out %s, for which the export must be written", " and ".join(sections)
                )
            return report
        for name, section in sections.items():
            run = section.opened(progress)
            if job.append or job.budget:
                _refuse_stale_section(job, run)
            report = written(run.write, opened.figures.setdefault(name, {}))
    for options in (job, *(section.options for section in sections.values())):
        push(options)
    return report


def _without_idle_options(job: Job, dry_run: bool) -> Job:
    """Warn of options that have no effect, and drop the outputs that need not or must not be written."""
    for option, needed in (("repo", "push"), ("min_lang_confidence", "lang")):
        if option in job.model_fields_set and needed not in job.model_fields_set:
            log.warning("%s has no effect without %s", option, needed)
    if dry_run and job.search:
        return job.model_copy(update={"search": job.search.model_copy(update={"unmatched": None})})
    if not dry_run and job.report and Path(job.report).resolve() == Path(job.out, REPORT).resolve():
        return job.model_copy(update={"report": None})
    return job


def _later_sections(job: Job, connection: Connection, dry_run: bool) -> dict[str, Curation | Mixing]:
    """The job's curate and mix, checked before the export so that a mistake in them does not cost hours."""
    sections: dict[str, Curation | Mixing] = {}
    if job.curate:
        sections["curate"] = Curation.checked([job.out], _with_storage(job.curate, job), connection, dry_run)
    if job.mix:
        check_out("mix", [job.out], options := _with_storage(job.mix, job), connection, dry_run=True)
        sections["mix"] = Mixing.checked([(job.curate or job).out], options, connection, dry_run)
    return sections


def _with_storage(options: Section, job: Job) -> Section:
    if options.storage_options is None:
        return options.model_copy(update={"storage_options": job.storage_options})
    return options


def _refuse_stale_section(job: Job, run: Run) -> None:
    """Duplicates and the shuffle are decided across the whole input, so their dataset cannot grow with it."""
    stored, name = Manifest.read(run.folder), run.folder.name
    if (
        stored
        and stored.command == run.command
        and not stored.has_failed
        and stored.source != run.source.described()
    ):
        raise UsageError(
            f"{redact(job.out)} is complete, but {name} was made from other documents, and what {run.command} wrote "
            f"cannot grow. Run the job again with a new {run.command}.out, or after moving {name} away. Nothing is "
            "downloaded again"
        )


def _archive(job: Job, given: Archive | None) -> Archive:
    options = job.storage_options if job.data_storage_options is None else job.data_storage_options
    archive = given or job.archive(options)
    # With the archive and the output both on object stores, the options of a call are taken for the output's.
    for_output = is_url(job.out) and not (is_http(archive.data_url) or archive.data_url.startswith("file:"))
    if archive.storage_options is not None or (for_output and not job.warc):
        options = dict(archive.storage_options or {})
    headers = {
        origin(url): http_options(url, options or {}).get("headers", {})
        for url in job.warc or ()
        if is_http(url)
    }
    return dataclasses.replace(archive, storage_options=options, headers={**headers, **archive.headers})


def _refuse_overwriting(job: Job) -> None:
    inputs = [*(job.locations if isinstance(job.locations, list) else ()), *(job.warc or ())]
    for name in FILE_OPTIONS if job.search else ():
        value = getattr(job.search, name)
        paths = value if isinstance(value, tuple) and name != "urls" else [value]
        inputs += [path for path in paths if isinstance(path, str | os.PathLike)]
    refuse_overwriting(job.side_outputs, inputs)
    own = [f"{job.out.rstrip('/')}/{name}" for name in (DATA, SKIPPED, RECORDS, CHANGES, CARD, REPORT, STATE)]
    own += [path for path in (job.records_from, job.reuse) if path]
    for option, path in job.side_outputs.items():
        if path and any(
            Path(path).resolve().is_relative_to(Path(name).expanduser().resolve()) for name in own
        ):
            raise UsageError(f"{option} {path} is among a dataset's own files: write it somewhere else")


def _source(job: Job, steps: Sequence[Step], archive: Archive, on_sample: bool) -> ArchiveSource:
    kind: Callable[..., Locations] = Locations
    if job.budget:
        kind = partial(Budget, has_conditions=bool(job.where or job.lang or job.filter))
    elif job.reuse:
        out = Folder.at(job.out, job.storage_options)
        texts = {
            text for step in steps if isinstance(step, Filter | Transform) for text in texts_in(step.loaded)
        }
        kind = partial(Reuse, old=open_earlier(job.reuse, out, job.storage_options), texts_in_code=texts)
    if job.search is not None:
        limit = min(filter(None, (job.limit, job.search.limit)), default=None)
        # The search stops at the limit too, unless it has to account for every line of a URL list.
        search = job.search if job.search.unmatched else job.search.model_copy(update={"limit": limit})
        if job.keep_columns:
            kept = dict.fromkeys([*(search.keep_columns or ()), *job.keep_columns])
            search = validated(
                Selection, {**search.model_dump(exclude_unset=True), "keep_columns": list(kept)}
            )
        return searched(kind, search, job, archive, on_sample)
    if job.records_from is not None:
        folder = Folder.at(job.records_from, job.storage_options)
        if Folder.at(job.out, job.storage_options).is_inside(folder):
            raise UsageError(
                f"out is in the dataset {folder.name}, which records_from reads: choose another folder"
            )
        return kept_records(folder, job, job.conversion)
    if job.shards is not None:
        is_wet = job.conversion.extractor == "wet"
        return WholeFiles(job, job.conversion, *shard_files(job.shards, job.crawl, is_wet, archive))
    if job.warc is not None:
        return WholeFiles(job, job.conversion, *warc_files(job.warc, archive.storage_options))
    if not isinstance(job.locations, list):
        return kind(job, job.conversion, lambda: job.locations)
    input_bytes(job.locations, storage_options=job.storage_options)  # names a missing file
    read = partial(
        read_locations, job.locations, keep_columns=job.keep_columns, storage_options=job.storage_options
    )
    return kind(job, job.conversion, read)


def _kept_names(job: Job, source: ArchiveSource | None) -> list[str]:
    """The input's own columns that the dataset will have. Their types are known only once the input is read."""
    names = [*kept_names(job.keep_columns, WORKING_NAMES), *(job.search.kept() if job.search else ())]
    if isinstance(source, KeptLocations):
        return [field.name for index in source.indexes for field in index.carried]
    return names if job.locations is None else names + marked_as_kept(job.locations)


def _is_small(job: Job) -> bool:
    if job.locations is None:
        return job.search is None or job.sample
    return input_bytes(job.locations, storage_options=job.storage_options) < _SMALL_INPUT


def _with_sample(job: Job, stack: contextlib.ExitStack) -> Job:
    """Serve the sample archive if the job asks for it. `sample:urls.txt` names an input that comes with it."""
    root = None
    if job.sample:
        from ccrawl_dask.sample import open_sample

        sample = stack.enter_context(open_sample())
        root = sample.root
        if job.data_url is None:
            log.info("reading the sample archive, served on this machine, and not Common Crawl")
            urls = {
                "data_url": sample.archive.data_url,
                "index_url": job.index_url or sample.archive.index_url,
            }
            job = job.model_copy(update=urls)

    def resolved(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(resolved, value))
        if not (isinstance(value, str) and value.startswith(_IN_SAMPLE)):
            return value
        if root is None:
            raise UsageError(f"{value} is a file of the sample archive, which needs `sample: true`")
        return str(root / value.removeprefix(_IN_SAMPLE))

    update = {name: resolved(getattr(job, name)) for name in ("locations", "warc", "reuse")}
    for name, keys in _FILES_OF_SECTIONS.items():
        if section := getattr(job, name):
            update[name] = section.model_copy(update={key: resolved(getattr(section, key)) for key in keys})
    return job.model_copy(update=update)
