"""What is checked before a run starts, so that a wrong folder or cluster costs seconds and not hours."""

from __future__ import annotations

import uuid
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import cloudpickle

from ccrawl_dask.dataset.folder import CARD, DATA, DONE, MANIFEST, PLAN, REPORT, SKIPPED, UNFINISHED, Folder
from ccrawl_dask.errors import CcrawlError, UsageError
from ccrawl_dask.runner.pipeline import Pipeline
from ccrawl_dask.runner.shared_files import SharedFile

if TYPE_CHECKING:
    from distributed import Client


def check_folder(folder: Folder) -> None:
    """Refuse a folder that cannot be reached, or in which a run would overwrite someone's files."""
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
        raise UsageError(f"your function cannot be sent to the workers: {error}") from None
    found = on_workers(client, Pipeline.versions, pipeline) if client else {}
    if len({tuple(versions.items()) for versions in found.values()}) > 1:
        mix = "; ".join(f"{address} has {' and '.join(one.values())}" for address, one in found.items())
        raise UsageError(f"the workers would give different rows: {mix}")
    return next(iter(found.values()), None) or pipeline.versions()


def check_workers_see(client: Client, folder: Folder) -> None:
    """Refuse an output folder that some worker cannot see."""
    probe = f"{UNFINISHED}/probe-{uuid.uuid4().hex}"
    folder.write_text(probe, "")
    try:
        seen = on_workers(client, Folder.exists, folder, probe)
    finally:
        folder.remove(probe)
    if blind := [address for address, sees in seen.items() if not sees]:
        remedy = "use shared storage such as s3://" if folder.is_local else "check its credentials"
        raise UsageError(f"worker {blind[0]} cannot see the output folder {folder.name}: {remedy}")


def check_workers_read(client: Client, folder: Folder, name: str) -> None:
    """Refuse an input, of which `name` is one file, that some worker cannot see."""
    if not all(on_workers(client, Folder.exists, folder, name).values()):
        raise UsageError(f"some workers cannot see {folder.name}: put it on shared storage such as s3://")


def share_files(client: Client, folder: Folder, files: Iterable[SharedFile]) -> None:
    """Put a copy of each file into the output folder, unless all workers are on this machine's disk."""
    for file in files:
        if file.folder is None and not (
            folder.is_local and all(on_workers(client, SharedFile.is_here, file).values())
        ):
            file.copy_to(folder)


def on_workers(client: Client, function: Any, *arguments: object) -> dict[str, Any]:
    answers = client.run(function, *arguments, on_error="return")
    for address, answer in answers.items():
        if isinstance(answer, CcrawlError):
            raise type(answer)(f"on worker {address}: {answer}")
    # A dying worker gives a connection error. Its replacement is checked by its first task.
    return {address: answer for address, answer in answers.items() if not isinstance(answer, Exception)}
