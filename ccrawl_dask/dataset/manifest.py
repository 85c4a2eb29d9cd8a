"""The manifest, `.state/manifest.json`: which job a folder belongs to, and how it is cut into parts."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from ccrawl_dask.dataset.folder import MANIFEST, Folder
from ccrawl_dask.errors import UsageError
from ccrawl_dask.schema import DOCUMENTS, INPUT_URL, METADATA
from ccrawl_dask.stages.functions import is_function

T = TypeVar("T")

# Covers everything under `.state/`: the manifest, the plan, the fragments and the part results.
STATE_FORMAT = 2


@dataclass(frozen=True)
class Manifest:
    """Written once the whole plan is written. From then on the plan does not change."""

    # Everything that decides the rows. A resume must match both.
    options: dict[str, Any]
    source: dict[str, Any]
    parts: int
    # For whole files, whose records cannot be counted ahead, one per file.
    locations: int
    # A few of the job's files, which are requested to tell a missing file from a host that is down.
    witnesses: list[str]
    # The columns of `data/`. All parts must agree on them.
    columns: list[str]
    whole_files: bool = False
    # Whether the plan marks any location as a copy of another's payload.
    has_copies: bool = False
    # The number of locations in each part. Empty for whole files, and in state of format 1.
    part_locations: list[int] = field(default_factory=list)
    # Of the locations that a search found, to check them if the plan has to be made again.
    found: dict[str, Any] = field(default_factory=dict)
    # Lines of the input that were cut off, and where the first is.
    damaged_lines: int = 0
    first_damaged: str = ""
    # The versions of the extractor that made some rows before the package was upgraded.
    earlier_extractors: list[str] = field(default_factory=list)
    # For the card alone: the `title`, the `license`, and for `curate` how its `inputs` were made.
    card: dict[str, Any] = field(default_factory=dict)
    # Every location failed, so the folder holds nothing worth resuming and any job may have it.
    void: bool = False
    # For `curate`: the `crawls` in which robots.txt is looked up, and then the number of `hosts` by outcome.
    robots: dict[str, Any] = field(default_factory=dict)

    @property
    def curated(self) -> bool:
        """Whether `curate` writes the folder. Its `locations` are then the documents of other datasets."""
        return "datasets" in self.source

    @property
    def dataset_format(self) -> int:
        """A folder that was begun in format 1 is finished with its columns, so that all parts agree."""
        return 2 if METADATA.names[0] in self.columns else 1

    def write(self, folder: Folder) -> None:
        folder.write_json(MANIFEST, {"format": STATE_FORMAT, **asdict(self)})

    @classmethod
    def read(cls, folder: Folder) -> Manifest | None:
        try:
            stored = folder.read_json(MANIFEST)
        except (FileNotFoundError, NotADirectoryError):
            return None
        version = stored.pop("format", None)
        if version == 1:
            stored["columns"] = DOCUMENTS.names + ([INPUT_URL.name] if stored.get("with_input_url") else [])
        elif not isinstance(version, int):
            raise folder.damaged(MANIFEST, "it does not say its format")
        elif version != STATE_FORMAT:
            raise UsageError(
                f"{folder.name} has state format {version}, and this version of ccrawl_dask reads formats up to "
                f"{STATE_FORMAT}: upgrade it"
            )
        manifest = parsed(TypeAdapter(cls), stored, folder, MANIFEST)
        counts = manifest.part_locations
        if counts and (len(counts), sum(counts)) != (manifest.parts, manifest.locations):
            raise folder.damaged(MANIFEST, "its counts of parts and locations do not add up")
        return manifest


def parsed(kind: TypeAdapter[T], stored: dict[str, Any], folder: Folder, name: str) -> T:
    """The content of the JSON file `name` as a dataclass, with every field checked."""
    try:
        return kind.validate_python(stored)
    except ValidationError as error:
        problem = error.errors()[0]
        raise folder.damaged(name, f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None


def changes(stored: dict[str, Any], given: dict[str, Any]) -> dict[str, str]:
    """Each key whose value differs, with a sentence that says how."""
    given = json.loads(json.dumps(given))
    return {
        key: f"{key} was {json.dumps(stored.get(key))} and is now {json.dumps(given.get(key))}"
        for key in {**stored, **given}
        if not _same(stored.get(key), given.get(key))
    }


def _same(stored: Any, given: Any) -> bool:
    # Format 1 has only the first half of a function's fingerprint; see `describe_function`.
    return bool(stored == given or (is_function(given) and stored == given.rpartition(".")[0]))


def refuse_changes(folder: Folder, what: str, changed: dict[str, str]) -> None:
    if changed:
        raise UsageError(
            f"{folder.name} belongs to another job, with different {what}: {'; '.join(changed.values())}. "
            "Run it as it was, or choose another folder"
        )
