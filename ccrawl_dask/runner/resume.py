"""Matching a job against its folder: whether it resumes a batch, appends one, starts again, or is refused."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import logging
import re
from collections.abc import Collection, Mapping
from typing import Any

from ccrawl_dask.compute.tasks import current_client
from ccrawl_dask.dataset.folder import (
    DATA,
    EXCERPTS,
    FRAGMENTS,
    PASSES,
    RECORDS,
    REPORT,
    SKIPPED,
    Folder,
    part_name,
    warc_name,
)
from ccrawl_dask.dataset.manifest import STATE_FORMAT, Manifest
from ccrawl_dask.dataset.results import (
    PartResult,
    files_without_documents,
    read_results,
    state_from,
    unfinished,
)
from ccrawl_dask.errors import DamagedError, UsageError
from ccrawl_dask.reasons import DOCUMENT
from ccrawl_dask.runner.evidence import JUDGED_COLUMNS, Check, Evidence, stage_checks
from ccrawl_dask.runner.files_read import FILES_READ, changed_files, noted_files
from ccrawl_dask.runner.fragments import Fragments
from ccrawl_dask.runner.pipeline import Pipeline
from ccrawl_dask.runner.preflight import on_workers
from ccrawl_dask.runner.source import Source

log = logging.getLogger("ccrawl_dask")

# Each batch has its own value of these options. All batches share the others.
_OF_A_BATCH = ("limit", "part_size")


def of_a_batch(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options.get(name) for name in _OF_A_BATCH if name in options}


def resumed(source: Source, pipeline: Pipeline, settings: dict[str, Any], command: str) -> Manifest | None:
    """The manifest, if it is this job's or if this job appends to it. None if there is nothing to resume."""
    folder, manifest = source.folder, Manifest.read(source.folder)
    if manifest is None or manifest.has_failed:
        return None
    if manifest.command != command:
        raise UsageError(
            f"{folder.name} was written by {manifest.command}, so {command} cannot add to it: choose another folder"
        )
    # Days of downloading must survive an upgrade, and each row names the extractor that made it.
    upgraded = upgrades(manifest.options, settings)
    options = {**settings, **of_a_batch(manifest.options)}
    if changed := changed_options(manifest.options, {**options, **upgraded}):
        if _corrects_a_broken_stage(folder, manifest, pipeline, changed.keys()):
            return None
        if source.appends:
            raise UsageError(
                f"an append must have the options that {folder.name} was made with, but "
                f"{'; '.join(changed.values())}. Give the earlier values, or choose another folder"
            )
        _refuse(folder, "options", changed)
    _refuse(folder, "files", changed_user_files(folder))
    manifest = dataclasses.replace(
        manifest,
        options=options,
        earlier_extractors=list(dict.fromkeys([*manifest.earlier_extractors, *upgraded.values()])),
        was_complete=manifest.was_complete or _reports_all_parts(folder, manifest),
    )
    source.batch_number = _matching_batch(source, manifest, of_a_batch(settings))
    source.earlier = manifest.batches[: source.batch_number]
    if source.batch_number is None:
        _check_finished(source, manifest)
    return source.resume(manifest)


def check_columns(folder: Folder, manifest: Manifest, pipeline: Pipeline) -> None:
    changed = changed_options({"columns": manifest.columns}, {"columns": pipeline.documents.names})
    _refuse(folder, "columns", changed)


def upgrades(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, str]:
    """The stored extractors that are now another version of themselves, by option."""
    return {
        name: old
        for name in ("extractor", "pdf_extractor")
        if "@" in (old := str(stored.get(name))) and old != given.get(name)
        if old.partition("@")[0] == str(given.get(name)).partition("@")[0]
    }


def is_earlier_curation(source: Source, settings: Mapping[str, Any], command: str) -> bool:
    """Whether an earlier version finished this very curation. One that it left unfinished is given up.

    Its rules for quality, duplicates and opt-outs were others, so none of its work can be mixed with ours.
    """
    folder, manifest = source.folder, Manifest.read(source.folder)
    if not (manifest and manifest.command == command == "curate" and manifest.format < STATE_FORMAT):
        return False
    _refuse(
        folder, "input", {} if manifest.has_failed else changed_options(manifest.source, source.described())
    )
    folder.remove(EXCERPTS)  # they include pages that opted out
    results = read_results(folder, manifest)[0]
    if _reports_all_parts(folder, manifest) and not unfinished(manifest.numbers, results):
        stored, given = ({**one, "quality": one["quality"]["base"]} for one in (manifest.options, settings))
        # It had no option for the threshold, and wrote no opt-outs as none.
        stored.setdefault("dedup_threshold", given.get("dedup_threshold"))
        _refuse(folder, "options", changed_options(stored, {"respect": "none", **given}))
        log.warning(
            "%s is kept as an earlier version curated it. Choose another folder to apply today's rules",
            folder.name,
        )
        return True
    log.warning(
        "%s was begun by an earlier version, so the curation starts again from its input", folder.name
    )
    dataclasses.replace(manifest, has_failed=True).write(folder)
    written = [part_name(kind, number) for kind in (DATA, SKIPPED) for number in manifest.numbers]
    folder.remove(REPORT, *written, ".state/duplicates", ".state/robots", ".state/blocked.parquet")
    return False


def clear_for(source: Source, numbers: range) -> None:
    """Remove what a failed job left, and only that, for a new batch that will have at most these parts."""
    folder, failed = source.folder, None if source.earlier else Manifest.read(source.folder)
    ours = files_without_documents(read_results(folder, failed)[0].values()) if failed else []
    taken = {name for kind in (DATA, SKIPPED, RECORDS) for name in folder.sizes(kind)} - {*ours}
    for number in numbers if taken else ():
        names = {*(part_name(kind, number) for kind in (DATA, SKIPPED, RECORDS)), warc_name(number)}
        if names & taken:
            raise UsageError(
                f"{folder.name} holds {min(names & taken)}, which this run would replace: move it, or choose "
                "another folder"
            )
    if failed:
        dataclasses.replace(failed, has_failed=True).write(folder)
        folder.remove(PASSES, FILES_READ, EXCERPTS)
    folder.remove(*ours, *state_from(folder, numbers.start))


def parts_that_passed(
    folder: Folder, check: Check, results: Mapping[int, PartResult], numbers: range
) -> list[int]:
    """Those of these parts in which something is saved that passes the check."""
    found = {
        number
        for number, result in results.items()
        if (check.is_passed_by(_outcomes(result)) if result.passed is None else check.name in result.passed)
    }
    for number in folder.parts(FRAGMENTS).keys() - found:
        evidence = Evidence()
        evidence.add_rows([check], Fragments(folder, number, check.phase).saved(JUDGED_COLUMNS))
        if evidence.passed:
            found.add(number)
    return sorted(found.intersection(numbers))


def _outcomes(result: PartResult) -> set[str]:
    return {*result.skipped, *([DOCUMENT] if result.documents else [])}


def changed_options(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, str]:
    """Each key whose value differs, with a sentence that says how."""
    given = json.loads(json.dumps(given))
    return {
        key: f"{key} was {json.dumps(stored.get(key))} and is now {json.dumps(given.get(key))}"
        for key in {**stored, **given}
        if not _same(stored.get(key), given.get(key))
    }


def _same(stored: Any, given: Any) -> bool:
    # Each format has added one more piece to a function's fingerprint; see `describe_function`.
    is_function = isinstance(stored, str) and re.search(r"#[0-9a-f]{16}(\.[0-9a-f]{8})?$", stored)
    return bool(stored == given or (is_function and str(given).startswith(f"{stored}.")))


def _refuse(folder: Folder, what: str, changed: dict[str, str], or_else: str = "") -> None:
    if changed:
        raise UsageError(
            f"{folder.name} belongs to another job, with different {what}: {'; '.join(changed.values())}. "
            f"Run it as it was, or choose another folder{or_else}"
        )


def changed_user_files(folder: Folder) -> dict[str, str]:
    """Each file that the user's code has read for this dataset and that is now different, with a sentence."""
    if not (digests := noted_files(folder)):
        return {}
    client = current_client()
    answers = on_workers(client, changed_files, digests).values() if client else [changed_files(digests)]
    return {path: f"{path} has changed since your code read it" for paths in answers for path in paths}


def _matching_batch(source: Source, manifest: Manifest, own: dict[str, Any]) -> int | None:
    described = source.described()
    differences = [
        (changed_options(of_a_batch(one.options), own), changed_options(one.source, described))
        for one in manifest.batches
    ]
    if ({}, {}) in differences:
        # The rounds of a budget all match, and the job goes on from the last.
        return len(differences) - 1 - differences[::-1].index(({}, {}))
    if not source.appends:
        or_else = ". To add this source to it, use --append" if manifest.command == "export" else ""
        for what, changed in zip(("options", "input"), differences[-1], strict=True):
            _refuse(source.folder, what, changed, or_else)
    return None


def _check_finished(source: Source, manifest: Manifest) -> None:
    """Refuse to append to an unfinished dataset, unless its last addition covers all of this source."""
    if manifest.was_complete or not unfinished(
        range(manifest.all_parts), read_results(source.folder, manifest)[0]
    ):
        return
    if not source.is_in_last_batch(manifest):
        raise UsageError(
            f"{source.folder.name} is incomplete, so nothing can be appended yet: first finish the export of "
            f"{json.dumps(manifest.batches[-1].source)} by running its command again"
        )


def _corrects_a_broken_stage(
    folder: Folder, manifest: Manifest, pipeline: Pipeline, changed: Collection[str]
) -> bool:
    """Whether only stages have changed that gave no document, and that failed or never ran."""
    checks = [check for check in stage_checks(pipeline) if check.settings & set(changed)]
    is_in_checks = set(changed) <= {name for check in checks for name in check.settings}
    if not is_in_checks or folder.parts(DATA) or manifest.additions:
        return False
    outcomes = {
        outcome for result in read_results(folder, manifest)[0].values() for outcome in _outcomes(result)
    }
    for number in folder.parts(FRAGMENTS):
        reasons = Fragments(folder, number, checks[-1].phase).saved()["reason"].unique().to_pylist()
        outcomes.update(reason or DOCUMENT for reason in reasons)
    return DOCUMENT not in outcomes and all(
        check.failures & outcomes or not check.is_passed_by(outcomes) for check in checks
    )


def _reports_all_parts(folder: Folder, manifest: Manifest) -> bool:
    with contextlib.suppress(FileNotFoundError, DamagedError):
        report = folder.read_json(REPORT)
        return bool(report.get("complete")) and report.get("parts") == manifest.all_parts
    return False
