"""Uploading a finished dataset to the Hugging Face Hub."""

from __future__ import annotations

import logging
import re
from typing import Any

from ccrawl_dask.dataset.folder import CARD, DATA, REPORT, SKIPPED, Folder
from ccrawl_dask.errors import CcrawlError, IncompleteError, UsageError

log = logging.getLogger("ccrawl_dask")


def check_publishing(folder: Folder, repo: str) -> None:
    """Find out before the work, not after it, whether the upload will be allowed."""
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", repo, re.ASCII):
        raise UsageError(f"repo {repo!r} is not of the form ORG/NAME")
    if not folder.is_local:
        raise UsageError(f"push uploads from a local folder, and {folder.name} is not one")
    hub = _hub()
    if not hub.get_token():
        raise UsageError("push needs a Hugging Face token: set HF_TOKEN, or run `hf auth login`")
    api = hub.HfApi()
    try:
        api.whoami()
        # Private, because making other people's pages public should be a decision of its own.
        api.create_repo(repo, repo_type="dataset", private=True, exist_ok=True)
        api.auth_check(repo, repo_type="dataset", write=True)
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise UsageError(f"the Hugging Face token may not write to {repo} (status {status})") from None
        raise CcrawlError(f"cannot check the Hugging Face token: {error}") from None


def publish(folder: Folder, repo: str) -> None:
    """Upload all but the resume state. Run again, it sends only what the Hub lacks."""
    api = _hub().HfApi()
    try:
        # The card and the report say that the dataset is complete, so they go last.
        for patterns in ([f"{DATA}/*", f"{SKIPPED}/*"], [CARD, REPORT]):
            api.upload_folder(
                repo_id=repo, folder_path=folder.root, repo_type="dataset", allow_patterns=patterns
            )
    except Exception as error:
        raise IncompleteError(
            f"the upload to {repo} stopped ({error}); run the same again to finish it"
        ) from None
    log.info("pushed to %s", repo)


def _hub() -> Any:
    try:
        import huggingface_hub
    except ImportError:
        raise UsageError("push needs the `hub` extra of ccrawl-dask") from None
    return huggingface_hub
