"""What is checked before an export starts, so that a wrong folder or cluster costs seconds and not hours."""

from __future__ import annotations

import uuid
from typing import TYPE_CHECKING, Any

from ccrawl_dask.dataset.folder import CARD, DATA, MANIFEST, REPORT, SKIPPED, UNFINISHED, Folder
from ccrawl_dask.dataset.rows import Recipe
from ccrawl_dask.dataset.sources import Source, WholeFiles
from ccrawl_dask.dataset.work import tools
from ccrawl_dask.errors import CcrawlError, UsageError

if TYPE_CHECKING:
    from distributed import Client


def check_folder(folder: Folder) -> None:
    """Refuse a folder that cannot be reached, or in which an export would overwrite someone's files."""
    try:
        names = folder.list("")
        taken = [name for name in (DATA, SKIPPED, REPORT, CARD) if name in names]
        ours = folder.exists(MANIFEST)
    except Exception as error:
        raise UsageError(f"cannot read {folder.name}: {type(error).__name__}: {error}") from None
    if not ours and (taken := [name for name in taken if name in (REPORT, CARD) or folder.list(name)]):
        raise UsageError(
            f"{folder.name} holds {taken[0]} but is no export of ccrawl_dask: choose another folder"
        )


def agreed_tools(client: Client | None, recipe: Recipe) -> tuple[str, str]:
    """The extractor and language identifier of the workers, which must all have the same."""
    found = _on_workers(client, tools, recipe) if client else {}
    if len(set(found.values())) > 1:
        mix = "; ".join(f"{address} has {' and '.join(pair)}" for address, pair in found.items())
        raise UsageError(f"the workers would give different rows: {mix}")
    extractor, identifier = next(iter(found.values()), None) or tools(recipe)
    return extractor, identifier


def check_workers_see(client: Client, folder: Folder, source: Source) -> None:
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
    local = (
        [name for name in source.names if name.startswith("file://")]
        if isinstance(source, WholeFiles)
        else []
    )
    if local and not all(_on_workers(client, _exists, Folder.at("/"), local[0][7:]).values()):
        raise UsageError(f"some workers cannot see {local[0]}: put whole files where they can, or give URLs")


def _exists(folder: Folder, name: str) -> bool:
    return folder.exists(name)


def _on_workers(client: Client, function: Any, *arguments: object) -> dict[str, Any]:
    answers = client.run(function, *arguments, on_error="return")
    for address, answer in answers.items():
        if isinstance(answer, CcrawlError):
            raise type(answer)(f"on worker {address}: {answer}")
    # A worker that is dying gives an error of the connection; its successor is checked by its first task.
    return {address: answer for address, answer in answers.items() if not isinstance(answer, Exception)}
