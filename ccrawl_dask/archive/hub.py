"""The address of the Hugging Face Hub, and the user's token for it."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ccrawl_dask.errors import UsageError

_BUCKET = re.compile(r"hf://buckets/(?P<name>[^/]+/[^/]+)(?:/(?P<path>.*))?", re.DOTALL)


def hub_url() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def by_mirror_route(url: str) -> str:
    """A URL with `hf://buckets/ORG/NAME/` replaced by the Hub's address that redirects to the bucket's files.

    Through fsspec each record would cost a resolve and two API calls, of 500 that are allowed in five minutes.
    """
    if not (bucket := _BUCKET.fullmatch(url)):
        return url
    return f"{hub_url()}/buckets/{bucket['name']}/resolve/{quote(bucket['path'] or '', safe='/=')}"


def hub_token(storage_options: Mapping[str, Any] | None = None) -> str | None:
    """The token in `storage_options`, or else the one that the user has set or saved."""
    given = (storage_options or {}).get("token")
    # Other file systems have an option of that name too.
    return given if isinstance(given, str) and given.startswith("hf_") else _saved_token()


def _saved_token() -> str | None:
    """The token as `huggingface_hub` finds it. That package is optional, so its usual places are read too."""
    try:
        with contextlib.suppress(ImportError):
            import huggingface_hub

            if token := huggingface_hub.get_token():
                return str(token)
        get = os.environ.get
        home = get("HF_HOME") or f"{get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
        saved = Path(os.path.expandvars(get("HF_TOKEN_PATH") or f"{home}/token")).expanduser()
        token = (
            get("HF_TOKEN") or get("HUGGING_FACE_HUB_TOKEN") or (saved.read_text() if saved.is_file() else "")
        )
    except Exception as error:
        raise UsageError(f"cannot read the Hugging Face token: {error}") from None
    return token.strip() or None
