"""What a dataset says about its own making. It is stored in `report.json`, so it travels with the data."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.open import Dataset
from ccrawl_dask.errors import CcrawlError


@dataclass(frozen=True)
class History:
    """One command that wrote a dataset, with the commands that wrote its inputs. No path is in it."""

    # Empty if the dataset does not say how it was made.
    command: str = ""
    # The description of each source that it read: a query, a list of locations, files or datasets.
    sources: list[dict[str, Any]] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    # In Markdown, what its steps did.
    sentences: list[str] = field(default_factory=list)
    # What its steps took care of, such as "duplicates"; see `Step.topics`.
    topics: list[str] = field(default_factory=list)
    inputs: list[History] = field(default_factory=list)

    def covers(self, topic: str) -> bool:
        """Whether a step took care of this for all the documents, here or earlier."""
        return topic in self.topics or (bool(self.inputs) and all(one.covers(topic) for one in self.inputs))

    def touches(self, topic: str) -> bool:
        """Whether a step took care of this for at least some of them."""
        return topic in self.topics or any(one.touches(topic) for one in self.inputs)


@dataclass(frozen=True)
class Description:
    """All that the source and the steps of a run say for its card, and for later readers of the dataset."""

    history: History = field(default_factory=History)
    # Each column's `type` and `content`.
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    # What each reason or rule means.
    meanings: dict[str, str] = field(default_factory=dict)
    # The rules that the job turned on. The card lists them even if they removed nothing.
    rules: list[str] = field(default_factory=list)


def description_of(dataset: Dataset) -> Description:
    with contextlib.suppress(KeyError, ValidationError):
        return TypeAdapter(Description).validate_python(dataset.report["description"])
    # Before version 0.2, only the manifest said how a dataset was made.
    with contextlib.suppress(CcrawlError, OSError):
        if dataset.report and (manifest := Manifest.read(dataset.folder)):
            first = manifest.card.get("first_sources", [])
            stored = {
                "source": manifest.source,
                "more_sources": [*first, *(batch.source for batch in manifest.additions)],
                "options": manifest.options,
                "inputs": manifest.card.get("inputs", []),
            }
            return Description(_from_manifest(stored))
    return Description()


def _from_manifest(stored: Mapping[str, Any]) -> History:
    if "source" not in stored:
        return History()
    options, inputs = stored["options"], stored.get("inputs", [])
    applied = {
        "personal data": options.get("mask_pii"),
        "robots.txt": options.get("robots_agents"),
        "quality": options.get("quality", {}).get("thresholds"),
        "exact duplicates": options.get("dedup") in ("text", "near"),
        "near duplicates": options.get("dedup") == "near",
    }
    topics = [topic for topic, was_applied in applied.items() if was_applied]
    if inputs and all(one["has_opt_outs"] for one in inputs):
        topics += [name for name in options["respect"].split(",") if name != "none"]
    return History(
        "curate" if "datasets" in stored["source"] else "export",
        [stored["source"], *stored.get("more_sources", ())],
        options,
        [f"It took care of: {', '.join(topics)}."] if topics else [],
        topics,
        list(map(_from_manifest, inputs)),
    )
