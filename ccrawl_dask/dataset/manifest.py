"""The manifest, `.state/manifest.json`: which job a folder belongs to, and how it is cut into parts."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from ccrawl_dask.dataset.folder import MANIFEST, Folder
from ccrawl_dask.errors import UsageError
from ccrawl_dask.schema import DOCUMENTS, INPUT_URL, METADATA

T = TypeVar("T")

# Covers everything under `.state/`: the manifest, the plan, the fragments and the part results.
STATE_FORMAT = 3
# Of `report.json`, and of the dataset's layout and columns. Format 3 differs from 2 only in files that are named by
# their split, so only a mix has it, and earlier versions read the others.
DATASET_FORMAT, _WITHOUT_SPLITS = 3, 2
# The key of a `source` that is another dataset's kept records.
KEPT_RECORDS = "kept_records"


@dataclass(frozen=True)
class Manifest:
    """Written once the whole plan is written. From then on the plan does not change.

    The parts from one source are a batch. The fields describe the first batch, and `additions` the later ones.
    """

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
    # Whether some of the locations came with no digest.
    lacks_digests: bool = True
    # The number of locations in each part. Empty for whole files, and in state of format 1.
    part_locations: list[int] = field(default_factory=list)
    # For whole files, the size of each part's file if it is local, to notice when it is replaced.
    file_sizes: list[int | None] = field(default_factory=list)
    # For whole files that are local: the name by which rows cite each, and hashes of its path and its content.
    local_files: list[dict[str, str] | None] = field(default_factory=list)
    # Of the locations that a search found, to check them if the plan has to be made again.
    found: dict[str, Any] = field(default_factory=dict)
    # Lines of the input that were cut off, and where the first is.
    damaged_lines: int = 0
    first_damaged: str = ""
    # The versions of the extractor that made some rows before the package was upgraded.
    earlier_extractors: list[str] = field(default_factory=list)
    # For the card alone: the `title` and the `license`.
    card: dict[str, Any] = field(default_factory=dict)
    # Every location failed, so the folder holds nothing worth resuming and any job may have it.
    has_failed: bool = False
    # What the source and the passes counted, for the report.
    figures: dict[str, Any] = field(default_factory=dict)
    # For each pass that has decided, by its place among the steps: the parts about which it has saved decisions.
    decided: dict[str, list[int]] = field(default_factory=dict)
    # The command that writes the folder.
    command: str = "export"
    # The format in which the manifest was stored.
    format: int = STATE_FORMAT
    # Whether `records/` holds the fetched records.
    keeps_records: bool = False
    # The batches that `append` added. Of the options they have only their own, `limit` and `part_size`.
    additions: list[Manifest] = field(default_factory=list)
    # For an addition: its first part, and how many of its locations or files the dataset had dealt with.
    first_part: int = 0
    already_held: int = 0
    # For a round of a budget: the first part of the first round, and how many candidates no round has chosen yet.
    rounds_from: int | None = None
    unchosen: int = 0
    # Whether rows may come from another dataset. They then cite other captures than the plan does.
    reuses: bool = False
    # The input's own columns that the dataset has too, as an Arrow schema in base64.
    kept_columns: str = ""
    # For a mix: how many of the first parts are the shards of each split.
    splits: dict[str, int] = field(default_factory=dict)
    # Whether every batch has been finished at some time, so that what is missing now is damage.
    was_complete: bool = False

    @property
    def batches(self) -> list[Manifest]:
        return [self, *self.additions]

    @property
    def numbers(self) -> range:
        """The parts of this batch."""
        return range(self.first_part, self.first_part + self.parts)

    @property
    def numbers_with_rounds(self) -> range:
        """The parts of this batch and, if it is a round of a budget, those since the first round."""
        return range(self.first_part if self.rounds_from is None else self.rounds_from, self.numbers.stop)

    @property
    def by_source(self) -> list[list[Manifest]]:
        """The batches, with the rounds of one budget together."""
        found: dict[int, list[Manifest]] = {}
        for batch in self.batches:
            found.setdefault(batch.numbers_with_rounds.start, []).append(batch)
        return list(found.values())

    @property
    def all_parts(self) -> int:
        return self.batches[-1].numbers.stop

    @property
    def needs_its_job(self) -> bool:
        """Whether this batch's plan alone does not say where its records are."""
        return self.whole_files or KEPT_RECORDS in self.source

    def batch_of(self, number: int) -> Manifest:
        return next(batch for batch in self.batches if number in batch.numbers)

    def with_batch(self, number: int, **changes: Any) -> Manifest:
        """With these fields of one batch changed."""
        batches = self.batches
        batches[number] = replace(batches[number], **changes)
        return replace(batches[0], additions=batches[1:])

    def planned(self, number: int) -> int | None:
        """The number of locations in a part, if that is known."""
        batch = self.batch_of(number)
        return batch.part_locations[number - batch.first_part] if batch.part_locations else None

    @property
    def dataset_format(self) -> int:
        """A folder that was begun in format 1 is finished with its columns, so that all parts agree."""
        if self.command == "export" and METADATA.names[0] not in self.columns:
            return 1
        return DATASET_FORMAT if self.splits else _WITHOUT_SPLITS

    def write(self, folder: Folder) -> None:
        folder.write_json(MANIFEST, {**asdict(self), "format": STATE_FORMAT})

    @classmethod
    def read(cls, folder: Folder) -> Manifest | None:
        try:
            stored = folder.read_json(MANIFEST)
        except (FileNotFoundError, NotADirectoryError):
            return None
        version = stored.get("format")
        if version == 1:
            stored["columns"] = DOCUMENTS.names + ([INPUT_URL.name] if stored.get("with_input_url") else [])
        elif not isinstance(version, int):
            raise folder.damaged(MANIFEST, "it does not say its format")
        elif version > STATE_FORMAT:
            raise UsageError(
                f"{folder.name} has state format {version}, and this version of ccrawl_dask reads formats up to "
                f"{STATE_FORMAT}: upgrade it"
            )
        elif version == 2 and "datasets" in (stored.get("source") or ()):
            hosts = stored.get("robots", {}).get("hosts")
            stored.update(command="curate", figures={"robots_hosts": hosts} if hosts else {})
        if version < 3:
            stored["has_failed"] = stored.get("void", False)
        manifest = parsed(TypeAdapter(cls), stored, folder, MANIFEST)
        parts = 0
        for batch in manifest.batches:
            counts = batch.part_locations
            if batch.first_part != parts or (
                counts and (len(counts), sum(counts)) != (batch.parts, batch.locations)
            ):
                raise folder.damaged(MANIFEST, "its counts of parts and locations do not add up")
            parts += batch.parts
        return manifest


def parsed(kind: TypeAdapter[T], stored: dict[str, Any], folder: Folder, name: str) -> T:
    """The content of the JSON file `name` as a dataclass, with every field checked."""
    try:
        return kind.validate_python(stored)
    except ValidationError as error:
        problem = error.errors()[0]
        raise folder.damaged(name, f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
