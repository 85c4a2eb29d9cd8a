"""`inspect`: reading a dataset once, to see what is in it."""

from __future__ import annotations

import dataclasses
import functools
import logging
import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from ccrawl_dask.browse.hosts import HEADER, write_hosts
from ccrawl_dask.browse.inspection import length_bands, median
from ccrawl_dask.browse.outputs import check_place, refuse_replacing, whole_file
from ccrawl_dask.browse.page import START, Inspection, page
from ccrawl_dask.browse.survey import (
    Kept,
    Removed,
    Sample,
    score_ranges,
    survey_documents,
    survey_skipped,
    widen,
)
from ccrawl_dask.compute.engine import task
from ccrawl_dask.compute.tasks import computed, current_client, progress_bar
from ccrawl_dask.dataset.excerpts import read_common_paragraphs, read_excerpts
from ccrawl_dask.dataset.folder import REPORT, SKIPPED, Folder, store_outages
from ccrawl_dask.dataset.history import description_of
from ccrawl_dask.dataset.open import Dataset, open_input
from ccrawl_dask.dataset.totals import most_first
from ccrawl_dask.errors import DamagedError, UsageError
from ccrawl_dask.reasons import WITHHELD
from ccrawl_dask.runner.preflight import check_workers_read
from ccrawl_dask.stages.score.stage import OUR_COLUMNS

log = logging.getLogger("ccrawl_dask")

_TOP_HOSTS = _MOST_SCORES = 20


def inspect(
    dataset: str | os.PathLike[str],
    html: str | os.PathLike[str] | None = None,
    *,
    hosts: str | os.PathLike[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool | None = None,
) -> Inspection:
    """See where a finished dataset's inputs went, its languages, hosts, lengths, dates and scores, and samples.

    A notebook shows the result as charts, and `print` as text. It reads the whole dataset once, on the current
    Dask client or else on threads of this process.

    Args:
        dataset: An export, a curated dataset, or Parquet files with `url` and `markdown`.
        html: Also write it all to this file, as one page that makes no request.
        hosts: Also write each host's fetched and kept pages to this file, as CSV that `hosts_file` reads.
        storage_options: Passed to fsspec for the dataset and the page.
        progress: Whether to show a progress bar; by default in a notebook or on a terminal.

    >>> import ccrawl_dask as cc
    >>> from ccrawl_dask.sample import open_sample
    >>> with open_sample() as sample:
    ...     found = cc.inspect(sample.root / "existing")
    >>> sum(found.top_hosts.values()) == found.documents > 0
    True
    """
    with store_outages(dataset):
        opened = open_input(dataset, storage_options)
        page_out = _output("html", html, START.encode(), "page", opened, storage_options)
        hosts_out = _output("hosts", hosts, HEADER, "list of hosts", opened, storage_options)
        if page_out and hosts_out and page_out.root == hosts_out.root:
            raise UsageError("html and hosts name the same file")
        found = _inspected(opened, progress)
    if page_out:
        with store_outages(page_out.name), whole_file(page_out) as file:
            file.write(page(found).encode())
    if hosts_out:
        with store_outages(hosts_out.name), whole_file(hosts_out) as file:
            write_hosts(opened, file)
    return found


def _output(
    option: str,
    path: str | os.PathLike[str] | None,
    first_line: bytes,
    what: str,
    dataset: Dataset,
    storage_options: Mapping[str, Any] | None,
) -> Folder | None:
    if path is None:
        return None
    if os.fspath(path) in ("", "-"):
        raise UsageError(f"{option} needs the name of a file")
    out = Folder.at(path, storage_options)
    with store_outages(out.name):
        check_place(out, dataset.folder)
        refuse_replacing(out, first_line.__eq__, f"an earlier {what} of inspect")
    return out


def _inspected(dataset: Dataset, progress: bool | None) -> Inspection:
    folder, report, description = dataset.folder, dataset.report, description_of(dataset)
    if (client := current_client()) and dataset.files:
        check_workers_read(client, folder, dataset.files[0].name)
    removed = _removed(dataset, description.meanings) if report else Removed()
    duplicates = [one for samples in removed.samples.values() for one in samples if one.duplicate_of]
    ranges = _score_ranges(dataset)
    tasks = (
        task("inspect", survey_documents, *part, duplicates, ranges) for part in enumerate(dataset.parts)
    )
    kept, documents = Kept(), sum(map(len, dataset.parts))
    # One part is read too soon for a bar to help.
    show = progress if progress is not None or len(dataset.parts) > 1 else False
    with progress_bar(documents, " documents", "reading", show) as bar:
        for part in computed(tasks):
            kept.add(part)
            bar.update(part.languages.total())

    def with_survivor(one: Sample) -> Sample:
        match = kept.survivors.get(one.place)
        return dataclasses.replace(one, survivor=match[1]) if match else one

    rules, reasons = most_first(removed.counts), Counter[str]()
    for rule, count in rules.items():
        reasons[rule if rule in report["skipped"] else rule.partition(":")[0]] += count
    return Inspection(
        dataset=folder.name,
        curated=removed.curated or (documents > 0 and dataset.has("cluster_size")),
        documents=documents,
        skipped=most_first(reasons) if report else None,
        rules=rules,
        meanings=description.meanings,
        repeated_paragraphs=read_common_paragraphs(folder) if "repeated_paragraphs" in report else [],
        words=kept.words,
        markdown_bytes=kept.markdown_bytes,
        languages=most_first(kept.languages),
        top_hosts=dict(list(most_first(kept.hosts).items())[:_TOP_HOSTS]),
        hosts=len(kept.hosts) if kept.every_host else None,
        median_words=median(kept.lengths),
        lengths=length_bands(kept.lengths),
        crawled={day: count for day, count in sorted(kept.crawled.items()) if day},
        published={day: count for day, count in sorted(kept.published.items()) if day},
        scores=kept.scores,
        score_samples=kept.score_samples,
        kept_samples=kept.samples,
        removed_samples={
            rule: list(map(with_survivor, removed.samples[rule])) for rule in rules if rule in removed.samples
        },
    )


def _score_ranges(dataset: Dataset) -> dict[str, tuple[float, float]]:
    """Any column of floats that is not one of ours is a score, whichever command or tool added it."""
    fields = [field for file in dataset.files for field in file.schema if field.name not in OUR_COLUMNS]
    # A file in which a column has no value at all may give it the type null.
    others = {
        one.name for one in fields if not (pa.types.is_floating(one.type) or pa.types.is_null(one.type))
    }
    names = list(dict.fromkeys(field.name for field in fields if field.name not in others))
    ranges: dict[str, tuple[float, float]] = {}
    for found in computed(
        task("inspect-scores", score_ranges, part, names) for part in dataset.parts if names
    ):
        for name, ends in found.items():
            widen(ranges, name, *ends)
    if len(ranges) > _MOST_SCORES:
        log.warning("only the first %d of the %d columns of scores are shown", _MOST_SCORES, len(ranges))
    return dict([(name, ranges[name]) for name in names if name in ranges][:_MOST_SCORES])


def _removed(dataset: Dataset, meanings: Mapping[str, str]) -> Removed:
    """The skipped rows, with the text of the samples where the folder has it."""
    folder, removed = dataset.folder, Removed()
    if dataset.report["skipped"] and not folder.exists(SKIPPED):
        log.warning("%s has no %s/, so the reasons are those of its %s", folder.name, SKIPPED, REPORT)
        return Removed(Counter(dataset.report["skipped"]))
    files = dataset.skipped().files
    for part in computed(
        task("inspect-skipped", survey_skipped, folder, one.name, list(meanings)) for one in files
    ):
        removed.add(part)

    @functools.cache
    def excerpts(number: int) -> dict[tuple[int, str], tuple[str, str]]:
        try:
            return read_excerpts(folder, number) if removed.curated else {}
        except DamagedError:
            log.warning(
                "the excerpts of part %d of %s are damaged, so they are left out", number, folder.name
            )
            return {}

    def with_text(one: Sample) -> Sample:
        title, text = excerpts(one.place[0]).get((one.place[1], one.url), ("", None))
        return dataclasses.replace(one, title=title, text=text)

    # Before version 0.2 the excerpts included pages that opted out.
    shown = removed.samples.items()
    removed.samples = {rule: some if rule in WITHHELD else list(map(with_text, some)) for rule, some in shown}
    return removed
