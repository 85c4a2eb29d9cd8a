"""The paragraphs that `--dedup-paragraphs` removed most often, for `inspect`. `.state/` is never pushed."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import TypedDict

from pydantic import TypeAdapter, ValidationError

from ccrawl_dask.dataset.excerpts import excerpt
from ccrawl_dask.dataset.folder import EXCERPTS, Folder
from ccrawl_dask.errors import DamagedError

log = logging.getLogger("ccrawl_dask")

MOST_SAVED = 20
_NAME, _FORMAT = f"{EXCERPTS}/paragraphs.json", 1


class CommonParagraph(TypedDict):
    text: str
    # How many copies of it were removed.
    copies: int


def save_common_paragraphs(folder: Folder, paragraphs: Iterable[tuple[str, int]]) -> None:
    shown = [(excerpt(text), copies) for text, copies in paragraphs]
    folder.write_json(_NAME, {"format": _FORMAT, "paragraphs": shown})


def read_common_paragraphs(folder: Folder) -> list[CommonParagraph]:
    """The commonest first. Empty if the folder has none."""
    try:
        saved = TypeAdapter(list[tuple[str, int]]).validate_python(folder.read_json(_NAME).get("paragraphs"))
        return [CommonParagraph(text=text, copies=copies) for text, copies in saved]
    except (FileNotFoundError, DamagedError, ValidationError):
        log.warning("%s/%s is missing or damaged, so no repeated paragraph is shown", folder.name, _NAME)
        return []
