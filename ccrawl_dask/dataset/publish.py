"""Uploading a finished dataset to the Hugging Face Hub, within the Hub's limits."""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import re
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml

from ccrawl_dask.compute.scratch import scratch_folder
from ccrawl_dask.dataset.card import front_matter
from ccrawl_dask.dataset.folder import CARD, DATA, REPORT, SKIPPED, STATE, Folder, store_outages
from ccrawl_dask.dataset.licenses import hub_license
from ccrawl_dask.errors import CcrawlError, IncompleteError, UsageError
from ccrawl_dask.reasons import WITHHELD
from ccrawl_dask.spellings import format_size

log = logging.getLogger("ccrawl_dask")

# The Hub's limits: files in one folder, and bytes in all private repositories of a free account.
_MOST_IN_A_FOLDER = 10_000
_FREE_PRIVATE_BYTES = 100 * 10**9
# One commit adds or deletes at most this much, which is also the scratch space that a remote dataset needs.
_BATCH_FILES, _BATCH_BYTES = 1_000, 4 << 30
# A rough size of one document in Parquet, for a warning before the work.
_DOCUMENT_BYTES = 3_000
_PART = re.compile(rf"(?:{DATA}|{SKIPPED})/(?:\d+/)?(?:part|train|validation)-\d+\.parquet")
# For each repository: the sizes of the files that this dataset has `offered` it, and those that an unfinished upload
# has `sent`.
_PUSHED, _PUSHED_FORMAT = f"{STATE}/pushed.json", 2
_TEMPORARY_STATUSES = (408, 409, 412, 429, 500, 502, 503, 504, *range(520, 525))
# s3fs gives EBUSY and EREMOTEIO for an overloaded or failing store. macOS has no EREMOTEIO.
_TEMPORARY_ERRNOS = ("ENETDOWN", "ENETUNREACH", "EHOSTUNREACH", "EBUSY", "EREMOTEIO")
_MORE_ROOM = "Make the repository public, delete other private files, or upgrade the account"


@dataclass(frozen=True)
class _File:
    name: str
    name_in_repo: str
    size: int


def check_publishing(folder: Folder, repo: str, replace: bool) -> None:
    """Find out before the work whether the upload will be allowed."""
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", repo, re.ASCII):
        raise UsageError(f"repo {repo!r} is not of the form ORG/NAME")
    hub = _hub()
    with _explained(f"checking {repo}"):
        if not hub.get_token():
            raise UsageError("push needs a Hugging Face token: set HF_TOKEN, or run `hf auth login`")
        api = hub.HfApi()
        try:
            api.whoami()
            # Private, because making other people's pages public should be a separate decision.
            api.create_repo(repo, repo_type="dataset", private=True, exist_ok=True)
            api.auth_check(repo, repo_type="dataset", write=True)
        except Exception as error:
            if (status := _status(error)) in (401, 403, 404):
                raise UsageError(
                    f"the Hugging Face token may not write to {repo} (status {status})"
                ) from None
            raise
        present = _sizes_in(api, repo)
        if not replace:
            _refuse_another_dataset(folder, repo, present)
        # A repository with parts may already hold this dataset, which only the upload can tell.
        if _room(api, repo) == 0 and not any(map(_PART.fullmatch, present)):
            raise UsageError(
                f"{repo} is private, and its account's free private storage is full. {_MORE_ROOM}"
            )


def warn_if_too_large(repo: str, locations: int) -> None:
    """Once a job is planned, say if its dataset is unlikely to fit into the repository."""
    expected = locations * _DOCUMENT_BYTES
    # It is only advice, so a failure to get it must not stop the job.
    with contextlib.suppress(Exception):
        if (room := _room(_hub().HfApi(), repo)) is not None and expected > room:
            log.warning(
                f"the dataset may reach about {format_size(expected)}, and the private repository {repo} has "
                f"room for {format_size(room)}. {_MORE_ROOM} before the upload"
            )


def publish(folder: Folder, repo: str, replace: bool) -> None:
    """Upload all but the resume state and the kept records, and delete the repository's parts that are left over."""
    api = _hub().HfApi()
    with _explained(f"the upload to {repo}"), store_outages(folder.name):
        files, nested = _layout(folder)
        present, card = _sizes_in(api, repo), _card_for_the_hub(folder, nested)
        if not replace:
            _refuse_another_dataset(folder, repo, present)
        missing = [file for file in files if present.get(file.name_in_repo) != file.size]
        needed, room = sum(file.size for file in missing), _room(api, repo)
        if room is not None and needed > room:
            raise CcrawlError(
                f"the upload needs {format_size(needed)}, and the private repository {repo} has room for "
                f"{format_size(room)}. {_MORE_ROOM}; then the same command uploads the finished dataset"
            )
        pushed = _pushed(folder)
        record = pushed.setdefault(repo, {})
        sent = {*record.get("sent", ())} - {file.name_in_repo for file in missing}
        offered = {*record.get("offered", ()), *(f"{file.name_in_repo} {file.size}" for file in files)}

        def save_progress() -> None:
            record.update(offered=sorted(offered), sent=sorted(sent))
            folder.write_json(_PUSHED, {"format": _PUSHED_FORMAT, "repos": pushed})

        save_progress()
        wanted = {file.name_in_repo for file in files}
        # The old report goes first, since it would call the repository complete during the upload.
        stale = [REPORT] if REPORT in present else []
        stale += [
            name for name in present if (_PART.fullmatch(name) or _is_data(name)) and name not in wanted
        ]

        def upload(staging: Path, patterns: list[str]) -> None:
            where = {"repo_id": repo, "repo_type": "dataset", "folder_path": str(staging)}
            api.upload_folder(**where, allow_patterns=patterns, delete_patterns=stale[:_BATCH_FILES] or None)
            del stale[:_BATCH_FILES]

        for batch in _batches([file for file in files if file.name_in_repo not in sent]):
            with scratch_folder() as staging:
                for file in batch:
                    _stage(folder, file.name, staging / file.name_in_repo)
                upload(staging, [f"{DATA}/*", f"{SKIPPED}/*"])
            sent |= {file.name_in_repo for file in batch}
            save_progress()
        while len(stale) > _BATCH_FILES:
            api.delete_files(
                repo, stale[:_BATCH_FILES], repo_type="dataset", commit_message="Delete old parts"
            )
            del stale[:_BATCH_FILES]
        # The card and the report say that the dataset is complete, so they go last.
        with scratch_folder() as staging:
            (staging / CARD).write_bytes(card)
            _stage(folder, REPORT, staging / REPORT)
            upload(staging, [CARD, REPORT])
        sent.clear()
        save_progress()
    log.info("pushed to %s", repo)


def _is_data(name: str) -> bool:
    return name.startswith(f"{DATA}/") and name.endswith(".parquet")


def _refuse_another_dataset(folder: Folder, repo: str, present: dict[str, int | None]) -> None:
    """A file is this dataset's if it has the name and the size of one that the dataset has, or has pushed there."""
    ours = {f"{file.name_in_repo} {file.size}" for file in _layout(folder)[0]}
    ours.update(_pushed(folder).get(repo, {}).get("offered", ()))
    if foreign := [name for name, size in present.items() if _is_data(name) and f"{name} {size}" not in ours]:
        raise UsageError(
            f"{repo} holds another dataset, of which {min(foreign)} is one file. A push does not add to a repository: "
            "choose another, or give --replace to delete that dataset's parts. To grow a dataset, use --append "
            "in its own folder, and push that"
        )


def _card_for_the_hub(folder: Folder, nested: bool) -> bytes:
    card = folder.system.cat_file(folder.path(CARD))
    if nested:
        card = re.sub(rf"{DATA}/([\w*-]+\.parquet)".encode(), rf"{DATA}/*/\1".encode(), card)
    if not (match := re.match(rb"---\r?\n(.*?)\n---\r?\n", card, re.DOTALL)):
        return bytes(card)
    try:
        header = yaml.safe_load(match[1])
        # The Hub's viewer ignores `filters`, and would show all rows under each language.
        wanted = {**header, "configs": [one for one in header.get("configs", ()) if "filters" not in one]}
    except (yaml.YAMLError, TypeError, AttributeError) as error:
        raise UsageError(f"{folder.name}/{CARD} starts with YAML that the Hub cannot read: {error}") from None
    if isinstance(license := header.get("license"), str):
        wanted["license"] = hub_license(license)
    return bytes(
        card if wanted == {"configs": [], **header} else front_matter(wanted).encode() + card[match.end() :]
    )


def _sizes_in(api: Any, repo: str) -> dict[str, int | None]:
    entries = api.list_repo_tree(repo, repo_type="dataset", recursive=True)
    return {entry.path: getattr(entry, "size", None) for entry in entries}


def _layout(folder: Folder) -> tuple[list[_File], bool]:
    """The parts to upload, and whether they are so many that they go into numbered subfolders."""
    names = {kind: folder.part_files(kind) for kind in (DATA, SKIPPED)}
    nested = max(map(len, names.values())) > _MOST_IN_A_FOLDER
    files = []
    for kind, found in names.items():
        sizes = folder.sizes(kind)
        for number, name in found.items():
            inside = f"{kind}/{number // _MOST_IN_A_FOLDER:03d}" if nested else kind
            files.append(_File(name, name.replace(kind, inside, 1), sizes[name]))
    return files, nested


def _batches(files: list[_File]) -> Iterator[list[_File]]:
    batch: list[_File] = []
    size = 0
    for file in files:
        if batch and (len(batch) == _BATCH_FILES or size + file.size > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(file)
        size += file.size
    if batch:
        yield batch


def _stage(folder: Folder, name: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if name.startswith(SKIPPED) and any(map(_withheld, folder.read_batches(name, ["reason"]))):
        with (
            folder.parquet(name) as file,
            pq.ParquetWriter(path, file.schema_arrow, compression="zstd") as writer,
        ):
            for rows in folder.read_batches(name):
                writer.write_table(_without_names(rows))
    elif folder.is_local:
        os.symlink(folder.path(name), path)
    else:
        folder.system.get_file(folder.path(name), str(path))


def _withheld(skipped: pa.Table) -> bool:
    return not WITHHELD.isdisjoint(pc.unique(skipped["reason"]).to_pylist())


def _without_names(skipped: pa.Table) -> pa.Table:
    """A page that opted out or was blocked keeps its row, so that the counts add up, with nothing but the reason."""
    is_withheld = pc.is_in(skipped["reason"], pa.array(WITHHELD))
    columns = [
        column
        if name == "reason"
        else pc.if_else(is_withheld, pa.scalar("" if name == "url" else None, column.type), column)
        for name, column in zip(skipped.column_names, skipped.columns, strict=True)
    ]
    return pa.table(columns, schema=skipped.schema)


def _pushed(folder: Folder) -> dict[str, dict[str, list[str]]]:
    """Without this record everything is offered again, and the Hub's client skips what the Hub has."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, CcrawlError, KeyError):
        stored = folder.read_json(_PUSHED)
        if stored["format"] == 1:
            # The skipped rows that it has sent may name pages that opted out.
            return {stored["repo"]: {"sent": [name for name in stored["sent"] if name.startswith(DATA)]}}
        return dict(stored["repos"])
    return {}


def _room(api: Any, repo: str) -> int | None:
    """The bytes that still fit, if the repository is private and its account is a free one."""
    if api.repo_info(repo, repo_type="dataset").private is not True:
        return None
    user, owner = api.whoami(), repo.partition("/")[0].lower()
    accounts = [user, *user.get("orgs", ())]
    account = next((one for one in accounts if str(one.get("name")).lower() == owner), None)
    if account is None or any(
        account.get(key) not in (None, False, "free") for key in ("isPro", "isEnterprise", "plan")
    ):
        return None
    try:
        repos = list(api.list_user_repos(namespace=None if account is user else account["name"]))
    except Exception as error:
        if _status(error) not in (401, 403, 404):
            raise
        # The token may not see the account's storage, so only the whole quota can be checked.
        repos = []
    return max(0, _FREE_PRIVATE_BYTES - sum(one.storage for one in repos if one.visibility == "private"))


@contextlib.contextmanager
def _explained(action: str) -> Iterator[None]:
    """Turn a failure into exit code 75 if running again can help, and into 1 if it cannot."""
    try:
        yield
    except CcrawlError:
        raise
    except Exception as error:
        # The text may hold a signed URL.
        cause = re.sub(r"(https?://[^?\s]*)\?\S*", r"\1", str(error)).strip() or type(error).__name__
        if re.search(r"storage (limit|quota)", cause, re.IGNORECASE):
            raise CcrawlError(f"{action} failed: {cause}\n{_MORE_ROOM}") from None
        if _is_temporary(error):
            raise IncompleteError(f"{action} stopped ({cause}). Run the same command to finish") from None
        raise CcrawlError(f"{action} failed: {cause}") from None


def _is_temporary(error: BaseException) -> bool:
    """Only what is known to pass by itself: a network failure, throttling, or a server's error."""
    import httpx2

    if status := _status(error):
        return status in _TEMPORARY_STATUSES
    # The Hub's client reports HF_HUB_OFFLINE, and a certificate that it cannot verify, as lost connections.
    if isinstance(error, _hub().errors.OfflineModeIsEnabled) or "CERTIFICATE_VERIFY_FAILED" in str(error):
        return False
    if isinstance(error, OSError) and errno.errorcode.get(error.errno or 0) in _TEMPORARY_ERRNOS:
        return True
    network = (httpx2.NetworkError, httpx2.TimeoutException, httpx2.RemoteProtocolError)
    if isinstance(error, (ConnectionError, TimeoutError, socket.gaierror, *network)):
        return True
    return error.__cause__ is not None and _is_temporary(error.__cause__)


def _status(error: BaseException | None) -> int | None:
    """The HTTP status behind an error, which the Hub's client may have wrapped in another."""
    if error is None:
        return None
    return getattr(getattr(error, "response", None), "status_code", None) or _status(error.__cause__)


def _hub() -> Any:
    try:
        import huggingface_hub
    except ImportError:
        raise UsageError("push needs the `hub` extra of ccrawl-dask") from None
    return huggingface_hub
