"""What the tasks of a run are given, and how they take batches through the steps and into fragments."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import count_records
from ccrawl_dask.dataset.folder import PASSES, Folder, part_name
from ccrawl_dask.dataset.totals import counts_of
from ccrawl_dask.errors import CcrawlError, UnavailableError
from ccrawl_dask.runner.evidence import Check, Evidence
from ccrawl_dask.runner.fragments import Fragments, unified
from ccrawl_dask.runner.pipeline import Pipeline
from ccrawl_dask.schema import conformed

# A fragment is saved at whichever comes first. The time matters at a polite rate, where rows come slowly.
_BYTES, _SECONDS = 16 << 20, 20.0
# While nothing arrives it is saved sooner, but not after every record.
_IDLE_SECONDS = 5.0
_PROGRESS_SECONDS = 0.5


@dataclass(frozen=True)
class Work:
    """What every task of one phase of a run needs."""

    archive: Archive
    folder: Folder
    pipeline: Pipeline
    # `pipeline.versions()` as the workers gave it at the start of the run.
    versions: dict[str, str]
    # The checks that this run has not yet passed.
    unproven: tuple[Check, ...] = ()
    phase: int = 0
    # As in the manifest.
    splits: dict[str, int] = field(default_factory=dict)

    def fragments(self, number: int) -> Fragments:
        return Fragments(self.folder, number, self.phase)

    def steps_for(self, number: int, phase: int) -> Callable[[pa.Table], pa.Table]:
        """A function that takes a batch of this part through the steps of a phase."""

        @cache
        def decisions(place: int) -> pa.Table | None:
            name = decisions_name(place, number)
            return self.folder.read_table(name) if self.folder.exists(name) else None

        return partial(self.pipeline.run, places=self.pipeline.phases[phase], decisions=decisions)


def decisions_name(place: int, number: int) -> str:
    """Where the pass at this place among the steps keeps its decisions about a part."""
    return part_name(f"{PASSES}/{place}", number)


@dataclass
class TaskResult:
    """What a task did, or the sum over several tasks."""

    record_bytes: int = 0
    # The number of rows with each reason, or `DOCUMENT`, and one detail for each reason.
    outcomes: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    evidence: Evidence = field(default_factory=Evidence)
    host_down: UnavailableError | None = None
    # Whether the task stopped early because a stage broke on every page.
    gave_up: bool = False
    # For a whole file, the number of its rows, those of earlier attempts included.
    rows: int | None = None

    def add(self, other: TaskResult) -> None:
        self.record_bytes += other.record_bytes
        self.outcomes += other.outcomes
        self.examples = {**other.examples, **self.examples}
        self.evidence.add(other.evidence)
        self.host_down = self.host_down or other.host_down


class Chunk(NamedTuple):
    """A task of a few seconds, which saves some rows of a part. `name` is shown on the dashboard."""

    name: str
    run: Callable[[Work], TaskResult]


class Output:
    """One task's way from batches to fragments. What it has finished is saved even if it is cancelled."""

    def __init__(self, work: Work, number: int, fragment_rows: int | None = None) -> None:
        # A worker can join after the checks at the start of a run.
        if (own := work.pipeline.versions()) != work.versions:
            mine, wanted = (" and ".join(versions.values()) for versions in (own, work.versions))
            raise CcrawlError(f"a worker joined with {mine}; this run uses {wanted}")
        self.work, self.result = work, TaskResult()
        self.through_steps = work.steps_for(number, work.phase)
        self._fragments, self._fragment_rows = work.fragments(number), fragment_rows
        self._waiting: list[pa.Table] = []
        self._label, self._untold, self._waiting_bytes = "", 0, 0
        self._saved_at = self._told_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.save()
        self._tell()

    def add(self, batch: pa.Table) -> None:
        """Take a batch of the source through the steps."""
        self.add_finished(self.through_steps(batch))

    def add_finished(self, rows: pa.Table, label: str = "") -> None:
        """`label` starts the name of the fragment, if these are its last rows."""
        self.result.outcomes += counts_of(rows["reason"])
        note_examples(self.result.examples, rows)
        self.result.evidence.add_rows(self.work.unproven, rows)
        self._waiting.append(rows)
        self._label, self._untold = label, self._untold + len(rows)
        if time.monotonic() - self._told_at > _PROGRESS_SECONDS:
            self._tell()
        is_full = self._fragment_rows and sum(map(len, self._waiting)) >= self._fragment_rows
        self._waiting_bytes += rows.get_total_buffer_size()
        if is_full or self._waiting_bytes >= _BYTES or time.monotonic() - self._saved_at > _SECONDS:
            self.save()

    def save_if_idle(self) -> None:
        if time.monotonic() - self._saved_at > _IDLE_SECONDS:
            self.save()

    def save(self) -> None:
        tables, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if tables:
            schema = unified([table.schema for table in tables])
            rows = pa.concat_tables(one if one.schema == schema else conformed(one, schema) for one in tables)
            confirmed = not self.result.evidence.only_failed(self.work.unproven)
            self._fragments.write(rows, self._label, confirmed)
            self._saved_at = time.monotonic()

    def _tell(self) -> None:
        count_records(self.work.archive, self._untold)
        self._untold, self._told_at = 0, time.monotonic()


def note_examples(examples: dict[str, str], rows: pa.Table) -> None:
    """Add the first detail of each reason that has none yet."""
    for reason in set(pc.unique(rows["reason"]).drop_null().to_pylist()) - examples.keys():
        examples[reason] = rows["detail"][pc.index(rows["reason"], reason).as_py()].as_py() or ""
