"""Matching a job against its folder: whether it resumes a batch, appends one, or is refused."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import logging
from collections.abc import Collection
from typing import Any

from ccrawl_dask.dataset.append import new_locations
from ccrawl_dask.dataset.evidence import steps_of
from ccrawl_dask.dataset.folder import DATA, RECORDS, REPORT, Folder
from ccrawl_dask.dataset.history import earlier_outcomes
from ccrawl_dask.dataset.manifest import Manifest, changes, refuse_changes
from ccrawl_dask.dataset.planner import Planner, of_a_batch, pipeline_of, resumed_pipeline
from ccrawl_dask.dataset.results import read_results
from ccrawl_dask.dataset.sources import Locations
from ccrawl_dask.errors import DamagedError, UsageError
from ccrawl_dask.reasons import DOCUMENT
from ccrawl_dask.stages.functions import is_function

log = logging.getLogger("ccrawl_dask")


def resumed(planner: Planner) -> Manifest | None:
    """The manifest, if it is this job's or if this job appends to it. None if there is nothing to resume."""
    manifest = Manifest.read(planner.folder)
    if manifest is None or manifest.void:
        return None
    if manifest.curated:
        raise UsageError(
            f"{planner.folder.name} was written by curate, so an export cannot add to it: choose another folder, "
            "or append to the dataset that was curated"
        )
    # Days of downloading must survive an upgrade, and each row names the extractor that made it.
    planner.upgraded = _upgrades(manifest.options, planner.settings)
    settings = {**planner.settings, **of_a_batch(manifest.options)}
    if changed := changes(manifest.options, {**settings, **planner.upgraded}):
        if _corrects_a_broken_stage(planner, manifest, changed.keys()):
            return None
        if planner.options.append:
            raise UsageError(
                f"an append must have the options that {planner.folder.name} was made with, but "
                f"{'; '.join(changed.values())}. Give the earlier values, or choose another folder"
            )
        refuse_changes(planner.folder, "options", changed)
    columns = resumed_pipeline(planner.options, manifest).documents.names
    refuse_changes(planner.folder, "columns", changes({"columns": manifest.columns}, {"columns": columns}))
    manifest = dataclasses.replace(
        manifest,
        options=settings,
        earlier_extractors=list(dict.fromkeys([*manifest.earlier_extractors, *planner.upgraded.values()])),
        keeps_records=_keeps_records(planner, manifest),
        was_complete=manifest.was_complete or _reports_all_parts(planner.folder, manifest),
    )
    planner.may_be_empty = planner.options.append
    planner.batch_number = number = _matching_batch(planner, manifest)
    planner.earlier = manifest.batches[:number]
    if number is None:
        _check_finished(planner, manifest)
        return manifest
    batches = manifest.batches
    batches[number] = dataclasses.replace(batches[number], **planner.damage)
    return dataclasses.replace(batches[0], additions=batches[1:])


def _matching_batch(planner: Planner, manifest: Manifest) -> int | None:
    own, described = of_a_batch(planner.settings), planner.described()
    differences = [
        (changes(of_a_batch(one.options), own), changes(one.source, described)) for one in manifest.batches
    ]
    if ({}, {}) in differences:
        return differences.index(({}, {}))
    if not planner.options.append:
        for what, changed in zip(("options", "input"), differences[-1], strict=True):
            refuse_changes(planner.folder, what, changed, ". To add this source to it, use --append")
    return None


def _check_finished(planner: Planner, manifest: Manifest) -> None:
    """Refuse to append to an unfinished dataset, unless its last addition covers all of this source.

    That happens when a search with `missing_from` is repeated after a kill, and finds fewer captures.
    """
    if manifest.was_complete:
        return
    results, last = read_results(planner.folder, manifest)[0], manifest.batches[-1]
    if all(number in results and results[number].final for number in range(manifest.all_parts)):
        return
    if manifest.additions and not last.needs_its_job and isinstance(planner.source, Locations):
        with contextlib.suppress(DamagedError):
            if not new_locations(
                planner.folder, planner.locations(), range(last.first_part), last.numbers
            ).num_rows:
                return
    raise UsageError(
        f"{planner.folder.name} is incomplete, so nothing can be appended yet: first finish the export of "
        f"{json.dumps(last.source)} by running its command again"
    )


def _keeps_records(planner: Planner, manifest: Manifest) -> bool:
    """A dataset keeps all of its records or none, whether or not a later job repeats the option."""
    if planner.options.keep_records and not manifest.keeps_records:
        raise UsageError(
            f"{planner.folder.name} was begun without keep_records, so it cannot hold all of its records. "
            "Run it as it was, or choose another folder"
        )
    if (
        manifest.keeps_records
        and manifest.was_complete
        and not (planner.options.keep_records or planner.folder.sizes(RECORDS))
    ):
        log.warning("%s/%s was deleted, so no records are kept any more", planner.folder.name, RECORDS)
        return False
    return manifest.keeps_records


def _corrects_a_broken_stage(planner: Planner, manifest: Manifest, changed: Collection[str]) -> bool:
    """Whether the only change is to a user's function that has given no document, and failed or never ran."""
    functions = {name for name, value in manifest.options.items() if is_function(value)}
    if not set(changed) <= functions or planner.folder.parts(DATA) or manifest.additions:
        return False
    outcomes = set().union(
        *earlier_outcomes(
            planner.folder, read_results(planner.folder, manifest)[0], manifest.numbers
        ).values()
    )
    steps = [step for step in steps_of(pipeline_of(planner.options)) if step.settings & set(changed)]
    return (
        bool(steps)
        and DOCUMENT not in outcomes
        and all(step.failures & outcomes or not step.worked(outcomes) for step in steps)
    )


def _reports_all_parts(folder: Folder, manifest: Manifest) -> bool:
    with contextlib.suppress(FileNotFoundError, DamagedError):
        report = folder.read_json(REPORT)
        return bool(report.get("complete")) and report.get("parts") == manifest.all_parts
    return False


def _upgrades(stored: dict[str, Any], given: dict[str, Any]) -> dict[str, str]:
    """The stored extractors that are now another version of themselves, by option."""
    return {
        name: old
        for name in ("extractor", "pdf_extractor")
        if "@" in (old := str(stored.get(name))) and old != given.get(name)
        if old.partition("@")[0] == str(given.get(name)).partition("@")[0]
    }
