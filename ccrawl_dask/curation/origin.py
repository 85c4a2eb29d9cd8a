"""Where the input of `curate` came from, for the curated dataset's card."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

from ccrawl_dask.curation.inputs import Dataset
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.errors import CcrawlError


def origin(path: str, dataset: Dataset, storage_options: Mapping[str, Any] | None) -> dict[str, Any]:
    """What the dataset's manifest says of its making, if it has one. The card is published, so no path is in it."""
    found: dict[str, Any] = {"description": dataset.description, "has_opt_outs": dataset.has("opt_out")}
    with contextlib.suppress(CcrawlError, OSError):
        if manifest := Manifest.read(Folder.at(path, storage_options)):
            inputs = manifest.card.get("inputs", [])
            found.update(source=manifest.source, options=manifest.options, inputs=inputs)
            added = [batch.source for batch in manifest.additions]
            found["more_sources"] = [*manifest.card.get("first_sources", ()), *added]
            found["has_opt_outs"] &= all(one["has_opt_outs"] for one in inputs)
    return found
