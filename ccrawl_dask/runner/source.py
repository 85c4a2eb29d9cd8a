"""What a source is: its parts, a part's chunks, and a chunk's batches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.dataset.history import History
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.open import RowRange
from ccrawl_dask.dataset.results import PartResult
from ccrawl_dask.runner.evidence import Check
from ccrawl_dask.runner.fragments import SavedPart
from ccrawl_dask.runner.steps import Step
from ccrawl_dask.runner.work import Chunk, TaskResult, Work


@dataclass(frozen=True)
class Replacements:
    """Which copies in one part take the place of a survivor that gave no document; see `sources/copies.py`."""

    # Ranks of the copies that replace an earlier one.
    promoted: list[int] = field(default_factory=list)
    # The digests that the part leaves without a document, and those that it gives one.
    opened: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)
    # A temporary failure leaves it unknown whether some later copy is needed.
    undecided: bool = False
    fetched: TaskResult = field(default_factory=TaskResult)


@dataclass(frozen=True)
class Part:
    """The input of one part of the dataset. It is sent to the workers, where all its methods run."""

    number: int

    def chunks(self, work: Work, later: int, threads: int) -> tuple[list[Chunk], int | None]:
        """Tasks for the rows that earlier runs have not saved, and how many rows those are if that is known.

        `later` is about how many rows the job has after this part.
        """
        raise NotImplementedError

    def replace_survivors(self, work: Work, open_digests: frozenset[str]) -> Replacements:
        """Called in the order of the parts, if the plan marks any location as a copy."""
        return Replacements()

    def rows(self, saved: SavedPart, columns: pa.Schema, replacements: Replacements) -> Iterator[pa.Table]:
        """One row for each input. The documents must come in order, and so must the skipped rows."""
        return saved.batches(saved.index, columns)

    def write_records(self, saved: SavedPart, replacements: Replacements) -> dict[str, int]:
        """Write the part's kept records, if it has any, and give the sizes of their files."""
        return {}


class Source(Step):
    """Where a run's rows come from. It stays on the client, and reads its input at most once."""

    is_rule = False
    # Whether it may be added to a finished dataset.
    appends = False

    folder: Folder
    archive: Archive
    # Which of the folder's batches is this source's. None until a source that is to be appended is planned.
    batch_number: int | None = 0
    # The batches before this source's. It leaves out what they have dealt with.
    earlier: Sequence[Manifest] = ()

    def described(self) -> dict[str, Any]:
        """The same for the same input. A resume compares it."""
        raise NotImplementedError

    def plan(self) -> Manifest:
        """Cut the input into the parts of one more batch, after `earlier`. It has no parts if nothing is new."""
        raise NotImplementedError

    def parts(self, manifest: Manifest, batch_number: int, numbers: Sequence[int]) -> dict[int, Part]:
        """These parts of a batch, ready to run."""
        raise NotImplementedError

    def has_more(self, manifest: Manifest) -> bool:
        """Whether it has another batch to plan, now that all those of the manifest are written."""
        return self.batch_number is None

    def conclude(self, manifest: Manifest) -> dict[str, Any]:
        """Called when all parts are written. What it gives goes into the report."""
        return {}

    def is_concluded(self) -> bool:
        """Whether the files that `conclude` writes are intact."""
        return True

    def resume(self, manifest: Manifest) -> Manifest:
        """Take from the folder's manifest what earlier runs decided, and give it back up to date."""
        return manifest

    def histories(self) -> list[History]:
        """How the datasets that it reads were made."""
        return []

    def files_for_workers(self) -> list[tuple[Folder, str]]:
        """A file of each input that the workers read themselves."""
        return []

    def dataset_rows(self) -> Sequence[RowRange] | None:
        """If it reads datasets, the rows of each part."""
        return None

    def first_steps(self, manifest: Manifest, batch_number: int) -> list[Step]:
        """Steps that this batch needs before all others."""
        return []

    def checks(self, batch: Manifest) -> list[Check]:
        return []

    def is_in_last_batch(self, manifest: Manifest) -> bool:
        """Whether an unfinished addition with another description covers all of this source."""
        return False

    def to_retry(self, manifest: Manifest, results: Mapping[int, PartResult]) -> set[int]:
        """The written parts that are to be done again."""
        return set()

    def check_retry(self, manifest: Manifest, results: Mapping[int, PartResult], numbers: set[int]) -> None:
        """Raise if these parts cannot be done again now."""

    def can_read_again(self, batch: Manifest, numbers: Sequence[int]) -> bool:
        """Whether the archive still gives any of a few records that earlier runs read for these parts."""
        return True

    def is_any_file_served(self, batch: Manifest) -> bool:
        return True
