"""The resume state's record of a job, and of each part that has been written."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from ccrawl_dask.dataset.folder import DATA, DONE, MANIFEST, SKIPPED, Folder, part_name
from ccrawl_dask.errors import CcrawlError, UsageError

# Covers everything under `.state/`: the manifest, the plan, the fragments and the part results.
STATE_FORMAT = 1


@dataclass(frozen=True)
class Manifest:
    """Written once the plan is whole, which freezes it."""

    # Everything that decides the rows. A resume must match both.
    options: dict[str, Any]
    source: dict[str, Any]
    parts: int
    # For whole files, whose records cannot be counted ahead, one a file.
    locations: int
    witnesses: list[str]
    whole_files: bool = False
    # Whether the plan marks any location as the copy of another's payload.
    has_copies: bool = False
    with_input_url: bool = False
    # Every location failed, so the folder holds nothing worth resuming and any job may have it.
    void: bool = False

    def write(self, folder: Folder) -> None:
        folder.write_json(MANIFEST, {"format": STATE_FORMAT, **asdict(self)})

    @classmethod
    def read(cls, folder: Folder) -> Manifest | None:
        try:
            stored = folder.read_json(MANIFEST)
        except (FileNotFoundError, NotADirectoryError):
            return None
        try:
            if (version := stored.pop("format")) != STATE_FORMAT:
                raise UsageError(
                    f"{folder.name} has state format {version}, and this version of ccrawl_dask reads "
                    f"{STATE_FORMAT}: upgrade it"
                )
            return cls(**stored)
        except (AttributeError, KeyError, TypeError) as error:
            raise CcrawlError(f"{folder.name}/{MANIFEST} is damaged: {error!r}") from None


def refuse_change(folder: Folder, what: str, stored: dict[str, Any], given: dict[str, Any]) -> None:
    """Raise a `UsageError` that names each difference, if there is any."""
    given = json.loads(json.dumps(given))
    differences = [
        f"{key} was {json.dumps(stored.get(key))} and is now {json.dumps(given.get(key))}"
        for key in {**stored, **given}
        if stored.get(key) != given.get(key)
    ]
    if differences:
        raise UsageError(
            f"{folder.name} belongs to another job, with different {what}: {'; '.join(differences)}. "
            "Run it as it was, or choose another folder"
        )


@dataclass(frozen=True)
class PartResult:
    """What one assembled part holds."""

    number: int
    # False while some of it may still change, because a passing failure is yet to be tried again.
    final: bool
    documents: int
    skipped: dict[str, int]
    languages: dict[str, int]
    crawls: list[str]
    # One detail for each reason, to show the user.
    examples: dict[str, str]
    # Digests that this part leaves with no document so far, and ones for which it ends that search.
    opened: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)

    def write(self, folder: Folder) -> None:
        folder.write_json(part_name(DONE, self.number, ".json"), asdict(self))


def read_results(folder: Folder) -> dict[int, PartResult]:
    """The parts written so far, less any whose files have gone since, which are then made again."""
    present = {*folder.list(DATA), *folder.list(SKIPPED)}
    results = (PartResult(**folder.read_json(name)) for name in folder.list(DONE))
    return {
        result.number: result
        for result in results
        if (not result.documents or part_name(DATA, result.number) in present)
        and (not result.skipped or part_name(SKIPPED, result.number) in present)
    }
