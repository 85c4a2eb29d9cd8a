"""Opening the dataset that `dump` or `inspect` reads."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ccrawl_dask.curation.inputs import Dataset, incomplete_input, open_dataset
from ccrawl_dask.dataset.folder import REPORT, STATE, Folder
from ccrawl_dask.errors import UsageError


def open_finished(
    path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None
) -> tuple[Folder, Dataset, dict[str, Any]]:
    """The folder, its checked files, and its report. Another tool's dataset has an empty report."""
    if not os.fspath(path):
        raise UsageError("the dataset's path is empty")
    folder = Folder.at(path, storage_options)
    try:
        report = folder.read_json(REPORT) if folder.exists(REPORT) else {}
        ours = "complete" in report or folder.exists(STATE)
    except OSError as error:
        raise UsageError(f"cannot read {folder.name}: {error}") from None
    if ours and not report.get("complete"):
        raise incomplete_input(folder)
    return folder, open_dataset(os.fspath(path), storage_options), report if ours else {}
