"""The files that a search's options name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.output_file import PARTIAL
from ccrawl_dask.formats.overwrite import refuse_overwriting
from ccrawl_dask.formats.sources import list_sources
from ccrawl_dask.index.options import Selection


def split_paths(values: Iterable[str] | None, storage_options: dict[str, Any] | None = None) -> list[str]:
    """The paths in an option's values. Commas separate paths, unless a path with that comma exists."""
    paths = []
    for text in (text for value in values or () for text in re.split(r",(?=\w+://)", value)):
        try:
            if "," in text:
                list_sources(text, storage_options)
            paths.append(text)
        except UsageError:
            paths += [path.strip() for path in text.split(",") if path.strip()] or [text]
    return paths


def check_outputs(selection: Selection, outputs: Mapping[str, str | None] | None = None) -> None:
    """Refuse these outputs, and `unmatched`, if they would overwrite an input of the search or each other."""
    outputs = {**(outputs or {}), "--unmatched": selection.unmatched}
    if not any(outputs.values()):
        return
    for option in ("--out", "--unmatched"):
        if path := outputs.get(option):
            outputs[f"{option}'s file for an incomplete result,"] = path + PARTIAL
    values = [*(selection.hosts_file or ()), *(selection.domains_file or ()), *(selection.missing_from or ())]
    # Both readings of a comma, so that nothing has to be requested.
    paths = [path.strip() for value in values for path in (value, *value.split(",")) if path.strip()]
    # A dataset's report and card are not among the files that a folder lists.
    paths += [f"{path}/{name}" for path in paths for name in ("report.json", "README.md")]
    urls = selection.urls if isinstance(selection.urls, str | os.PathLike) else None
    refuse_overwriting(outputs, [urls, *(selection.input or ()), *paths])
