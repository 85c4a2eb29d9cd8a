"""The address of the Hugging Face Hub, and the user's token for it."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from ccrawl_dask.errors import UsageError


def hub_url() -> str:
    return os.environ.get("HF_ENDPOINT") or "https://huggingface.co"


def hub_token() -> str | None:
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
