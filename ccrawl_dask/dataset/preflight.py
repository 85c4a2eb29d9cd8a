"""What is checked before an export starts, so that a wrong folder or cluster costs seconds and not hours."""

from __future__ import annotations

import uuid
from typing import TYPE_CHECKING, Any

import cloudpickle

from ccrawl_dask.dataset.folder import CARD, DATA, DONE, MANIFEST, PLAN, REPORT, SKIPPED, UNFINISHED, Folder
from ccrawl_dask.dataset.sources import Source, WholeFiles
from ccrawl_dask.errors import CcrawlError, UsageError
from ccrawl_dask.stages.pipeline import Pipeline

if TYPE_CHECKING:
    from distributed import Client


def check_folder(folder: Folder) -> None:
    """Refuse a folder that cannot be reached, or in which an export would overwrite someone's files."""
    try:
        names = folder.sizes("")
        taken = [name for name in (DATA, SKIPPED, REPORT, CARD) if name in names]
        ours = folder.exists(MANIFEST)
    except Exception as error:
        raise UsageError(f"cannot read {folder.name}: {type(error).__name__}: {error}") from None
    if not ours and (taken := [name for name in taken if name in (REPORT, CARD) or folder.sizes(name)]):
        if REPORT in taken and (folder.sizes(DONE) or folder.sizes(PLAN)):
            raise folder.damaged(MANIFEST, "the file is missing")
        raise UsageError(
            f"{folder.name} holds {taken[0]} but has no resume state of ccrawl_dask: choose another folder"
        )


def agreed_versions(client: Client | None, pipeline: Pipeline) -> dict[str, str]:
    """The versions of the extractor and other software on the workers, which must all have the same."""
    try:
        cloudpickle.dumps(pipeline)
    except Exception as error:
        raise UsageError(f"the filter or extractor cannot be sent to the workers: {error}") from None
    found = _on_workers(client, Pipeline.versions, pipeline) if client else {}
    if len({tuple(versions.items()) for versions in found.values()}) > 1:
        mix = "; ".join(f"{address} has {' and '.join(one.values())}" for address, one in found.items())
        raise UsageError(f"the workers would give different rows: {mix}")
    return next(iter(found.values()), None) or pipeline.versions()


def check_workers_see(client: Client, folder: Folder, source: Source | None) -> None:
    """Refuse an output folder, or local input files, that some worker cannot see."""
    probe = f"{UNFINISHED}/probe-{uuid.uuid4().hex}"
    folder.write_text(probe, "")
    try:
        seen = _on_workers(client, _exists, folder, probe)
    finally:
        folder.remove(probe)
    if blind := [address for address, sees in seen.items() if not sees]:
        remedy = "use shared storage such as s3://" if folder.is_local else "check its credentials"
        raise UsageError(f"worker {blind[0]} cannot see the output folder {folder.name}: {remedy}")
    if source and source.records_from:
        check_workers_read(client, source.records_from, REPORT)
    local = (
        [name for name in source.requested if name.startswith("file://")]
        if isinstance(source, WholeFiles)
        else []
    )
    if local and not all(_on_workers(client, _exists, Folder.at("/"), local[0][7:]).values()):
        raise UsageError(f"some workers cannot see {local[0]}: put whole files where they can, or give URLs")


def check_workers_read(client: Client, folder: Folder, name: str) -> None:
    """Refuse an input dataset, of which `name` is one file, that some worker cannot see."""
    if not all(_on_workers(client, _exists, folder, name).values()):
        raise UsageError(f"some workers cannot see {folder.name}: put it on shared storage such as s3://")


def _exists(folder: Folder, name: str) -> bool:
    return folder.exists(name)


def _on_workers(client: Client, function: Any, *arguments: object) -> dict[str, Any]:
    answers = client.run(function, *arguments, on_error="return")
    for address, answer in answers.items():
        if isinstance(answer, CcrawlError):
            raise type(answer)(f"on worker {address}: {answer}")
    # A dying worker gives a connection error. Its replacement is checked by its first task.
    return {address: answer for address, answer in answers.items() if not isinstance(answer, Exception)}
