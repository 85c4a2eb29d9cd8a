"""The tasks that turn records into fragments: a chunk of locations, or one whole file."""

from __future__ import annotations

import contextlib
import dataclasses
import posixpath
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import FileVersion, count_records
from ccrawl_dask.archive.retry import HostDownError
from ccrawl_dask.dataset.evidence import READING, Step, in_doubt
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.dataset.fragments import FragmentWriter, fragment_folder, fragments_of
from ccrawl_dask.dataset.kept import KEPT, RECORD, RECORD_SIZE, KeptChunk, with_kept_places
from ccrawl_dask.dataset.plan import needing_a_request, read_plan
from ccrawl_dask.dataset.saved import saved_in_fragments, saved_rows
from ccrawl_dask.errors import CcrawlError, DamagedError, UnavailableError
from ccrawl_dask.reasons import DOCUMENT
from ccrawl_dask.records.iterator import Chunk, Location, StreamedFile, Wanted, as_record, read_records
from ccrawl_dask.stages.pipeline import Batcher, Outcome, Pipeline, skipped
from ccrawl_dask.warc.plan import Coalescing
from ccrawl_dask.warc.record import Record

_PROGRESS_SECONDS = 0.5
# A task that reads a whole file stops when a stage has broken on this many pages and worked on none.
_HOPELESS_PAGES = 500


@dataclass(frozen=True)
class Export:
    """What every task of one export needs."""

    archive: Archive
    folder: Folder
    pipeline: Pipeline
    # `pipeline.versions()` as the workers gave it at the start of the run.
    versions: dict[str, str]
    coalescing: Coalescing
    dedup_digest: bool
    whole_files: bool = False
    # Saved rows with these reasons are fetched again.
    redo: frozenset[str] = frozenset()
    # The steps that this run has not yet seen working.
    unproven: tuple[Step, ...] = ()
    keep_records: bool = False
    # The dataset whose kept records are read in place of the archive.
    records_from: Folder | None = None

    @property
    def fragments(self) -> pa.Schema:
        """The columns of a fragment, but for the rank."""
        return pa.schema([*self.pipeline.outcomes, *((RECORD, RECORD_SIZE) if self.keep_records else ())])


@dataclass
class TaskResult:
    """What a task did, or the sum over several tasks."""

    record_bytes: int = 0
    # The number of rows with each reason, or `DOCUMENT`, and one detail for each reason.
    outcomes: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    host_down: UnavailableError | None = None
    # Whether the task stopped early because a stage broke on every page.
    gave_up: bool = False
    # For a whole file, the number of its rows, those of earlier attempts included.
    rows: int | None = None

    def __add__(self, other: TaskResult) -> TaskResult:
        return TaskResult(
            self.record_bytes + other.record_bytes,
            self.outcomes + other.outcomes,
            {**other.examples, **self.examples},
            self.host_down or other.host_down,
        )


def left_to_fetch(export: Export, number: int, repair: bool = False) -> tuple[pa.Table, pa.Table]:
    """The locations of a part that no earlier run has dealt with: those with a kept record, and the others.

    `repair` also mends its fragments.
    """
    folder = export.folder
    if export.keep_records:
        # A row needs its record beside it, so one that is only in `data/` is made again from that record.
        saved = saved_in_fragments(folder, number, export.redo, repair)
    else:
        saved = saved_rows(folder, number, export.redo, export.fragments if repair else None)
    done = saved["rank"].combine_chunks()
    left = pa.concat_tables(
        needing_a_request(rows.filter(pc.invert(pc.is_in(rows["rank"], done))))
        for rows in read_plan(folder, number)
    )
    if export.records_from:
        return left, left[:0]
    if export.keep_records and len(left):
        return with_kept_places(folder, number, left, export.redo)
    return left[:0], left


class _RecordsToFragments:
    """One task's way from records to fragments."""

    def __init__(self, export: Export, number: int) -> None:
        # A worker can join after the checks at the start of a run.
        if (own := export.pipeline.versions()) != export.versions:
            mine, wanted = (" and ".join(versions.values()) for versions in (own, export.versions))
            raise CcrawlError(f"a worker joined with {mine}; this run uses {wanted}")
        self.export, self.result = export, TaskResult()
        self._writer = FragmentWriter(export.folder, number, export.fragments)
        self._batcher = Batcher(export.pipeline, self.emit)
        self._untold, self._told_at = 0, time.monotonic()

    def rank_of(self, location: Location) -> int:
        return int(location["rank"])

    def label(self) -> str:
        """The start of the next fragment's name."""
        return ""

    def run(self, wanted: Wanted, stop: Callable[[], bool] = lambda: False) -> None:
        parse = _keep_and_parse if self.export.keep_records else as_record
        records = read_records(self.export.archive, wanted, parse, self._on_wait)
        with self._saving(), contextlib.closing(records):
            for location, record in records:
                if isinstance(record, HostDownError):
                    self.result.host_down = record
                self._batcher.add(location, record)
                if stop():
                    self.result.gave_up = True
                    return

    def emit(self, location: Location, outcome: Outcome) -> None:
        if self.export.keep_records:
            record = location.pop(RECORD.name, None)
            outcome = {**outcome, RECORD.name: record, RECORD_SIZE.name: len(record or b"")}
        self._writer.add(self.rank_of(location), outcome)
        self.result.record_bytes += location["length"] or 0
        self.result.outcomes[outcome["reason"] or DOCUMENT] += 1
        if outcome["reason"]:
            self.result.examples.setdefault(outcome["reason"], outcome["detail"])
        self._untold += 1
        if time.monotonic() - self._told_at > _PROGRESS_SECONDS:
            self._tell()
        if self._writer.is_due():
            self.save()

    def save(self) -> None:
        self._writer.save(self.label(), confirmed=not in_doubt(self.export.unproven, self.result.outcomes))

    @contextlib.contextmanager
    def _saving(self) -> Iterator[None]:
        """What was downloaded is converted and saved even if the task is cancelled, as by Ctrl-C."""
        try:
            yield
        finally:
            self._batcher.flush()
            self.save()
            self._tell()

    def _on_wait(self) -> None:
        self._batcher.flush()
        if self._writer.is_due(idle=True):
            self.save()

    def _tell(self) -> None:
        count_records(self.export.archive, self._untold)
        self._untold, self._told_at = 0, time.monotonic()


def _keep_and_parse(location: Location, stored: bytes) -> Record:
    location[RECORD.name] = stored
    return as_record(location, stored)


def convert_chunk(export: Export, number: int, chunk: pa.Table) -> TaskResult:
    """Fetch and convert some locations of part `number`, saving as it goes."""
    conversion = _RecordsToFragments(export, number)
    if KEPT.names[0] not in chunk.column_names:
        conversion.run(Chunk(chunk, export.coalescing, in_order=False))
        return conversion.result
    conversion.run(KeptChunk(export.records_from or export.folder, chunk))
    # The dataset's own records do not show that this run can read the archive.
    return conversion.result if export.records_from else TaskResult()


class _FileToFragments(_RecordsToFragments):
    """Numbers a file's rows as they come. A fragment's name says where reading can start again after it."""

    def __init__(self, export: Export, number: int, rank: int, offset: int) -> None:
        super().__init__(export, number)
        self.rank, self._restart = rank, (rank, offset)

    def rank_of(self, location: Location) -> int:
        self.rank += 1
        if location["next_offset"] is not None:
            self._restart = self.rank, location["next_offset"]
        return self.rank - 1

    def label(self) -> str:
        return "{}-{}-".format(*self._restart)

    def is_hopeless(self) -> bool:
        step = in_doubt(self.export.unproven, self.result.outcomes)
        return step is not None and step != READING and step.failed(self.result.outcomes) >= _HOPELESS_PAGES


class _FileReplacedError(Exception):
    """The file is not the one that the saved rows came from."""


def convert_file(export: Export, number: int, file: StreamedFile) -> TaskResult:
    """Stream one file into the fragments of part `number`, from where the last attempt stopped."""
    folder, version_file = export.folder, f"{fragment_folder(number)}/version.json"
    rank, offset = _rewind(folder, number)

    def check_version(version: FileVersion) -> None:
        if not offset:
            folder.remove(fragment_folder(number))
            folder.write_json(version_file, dataclasses.asdict(version))
            return
        with contextlib.suppress(FileNotFoundError, DamagedError, TypeError):
            if not version.differs_from(FileVersion(**folder.read_json(version_file))):
                return
        raise _FileReplacedError

    conversion = _FileToFragments(export, number, rank, offset)
    try:
        conversion.run(
            dataclasses.replace(file, start=offset, on_version=check_version), conversion.is_hopeless
        )
    except _FileReplacedError:
        folder.remove(fragment_folder(number))
        return convert_file(export, number, file)
    if conversion.rank == 0:
        detail = "the file holds no response, revisit, resource or WET record"
        conversion.emit(file.location, skipped(file.location, "no_pages", detail))
        conversion.save()
    return dataclasses.replace(conversion.result, rows=conversion.rank)


def _rewind(folder: Folder, number: int) -> tuple[int, int]:
    """Cut the fragments back to the last rank from which reading can start again; give it with its offset."""
    ranks = np.unique(saved_in_fragments(folder, number, repair=True)["rank"].to_numpy())
    unbroken, names = int((ranks == np.arange(len(ranks))).sum()), fragments_of(folder, number)
    labels = (re.match(r"([0-9]+)-([0-9]+)-", posixpath.basename(name)) for name in names)
    points = [(int(label[1]), int(label[2])) for label in labels if label]
    rank, offset = max((point for point in points if point[0] <= unbroken), default=(0, 0))
    # Later rows come again. Left in place, they would hide a failure to read them this time.
    for name in names:
        if pc.any(pc.greater_equal(folder.read_table(name, ["rank"])["rank"], rank)).as_py():
            folder.write_table(name, folder.read_table(name).filter(pc.field("rank") < rank), "lz4")
    return rank, offset
