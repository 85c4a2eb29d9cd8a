"""One part of an export of whole files: streaming its file, from where the last attempt stopped."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import posixpath
import re
import uuid
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client, Future, worker_client

from ccrawl_dask.archive.attempt import FileVersion
from ccrawl_dask.compute.engine import compress, decompress
from ccrawl_dask.dataset.folder import DATA, part_name
from ccrawl_dask.errors import CcrawlError, DamagedError, IncompleteError, UnreadableError
from ccrawl_dask.reasons import UNAVAILABLE
from ccrawl_dask.records.iterator import Failure, Location, StreamedFile
from ccrawl_dask.runner.evidence import READING
from ccrawl_dask.runner.fragments import Fragments, SavedPart
from ccrawl_dask.runner.source import Part, Replacements
from ccrawl_dask.runner.work import Chunk, Output, TaskResult, Work
from ccrawl_dask.sources.copies import with_duplicates_marked
from ccrawl_dask.sources.kept import write_records
from ccrawl_dask.sources.pages import FRAGMENT_ROWS, PageReader, Pages
from ccrawl_dask.warc.record import Record

# The task stops when a stage has broken on this many pages and worked on none.
_HOPELESS_PAGES = 500
# One task reads a file about as fast as this many convert it.
_MOST_HELPERS = 8
# More than in other batches, because each task takes time to hand out.
_PAGES_A_TASK = 48


@dataclass(frozen=True)
class FilePart(Part):
    file: StreamedFile
    pages: Pages
    dedup_digest: bool = False
    # For a local file, the name that its rows give in place of its path.
    cited_as: str | None = None

    def chunks(self, work: Work, later: int, threads: int) -> tuple[list[Chunk], None]:
        # With no file left for them to start on, the other threads would wait. So the last files share their pages.
        helpers = min(threads, _MOST_HELPERS) if max(later, 1) < threads else 0
        return [Chunk("convert-file", partial(self.convert, helpers=helpers))], None

    def convert(self, work: Work, helpers: int) -> TaskResult:
        folder, fragments = work.folder, work.fragments(self.number)
        rank, offset = _rewind(fragments)

        def check_version(version: FileVersion) -> None:
            name = f"{fragments.path}/version.json"
            if not offset:
                folder.remove(fragments.path)
                folder.write_json(name, dataclasses.asdict(version))
                return
            with contextlib.suppress(FileNotFoundError, DamagedError, TypeError):
                if not version.differs_from(FileVersion(**folder.read_json(name))):
                    return
            raise _FileReplacedError

        try:
            with (
                worker_client() if helpers else contextlib.nullcontext() as client,
                Output(work, self.number, FRAGMENT_ROWS) as output,
            ):
                reader = _FileReader(
                    self.pages,
                    output,
                    part=self,
                    rank=rank,
                    restart=(rank, offset),
                    client=client,
                    helpers=helpers,
                )
                if helpers:
                    reader.batch_pages = _PAGES_A_TASK
                reader.read(
                    dataclasses.replace(self.file, start=offset, on_version=check_version), reader.is_hopeless
                )
                if reader.rank == 0:
                    detail = "the file holds no response, revisit, resource or WET record"
                    reader.add(self.file.location, UnreadableError("no_pages", detail))
                    reader.flush()
        except _FileReplacedError:
            folder.remove(fragments.path)
            return self.convert(work, helpers)
        return dataclasses.replace(output.result, rows=reader.rank)

    def rows(self, saved: SavedPart, columns: pa.Schema, replacements: Replacements) -> Iterator[pa.Table]:
        # What a failed download gave must not replace the documents of an earlier, whole one.
        folder, name, reasons = saved.folder, part_name(DATA, self.number), saved.index["reason"]
        last = reasons[-1].as_py() if len(reasons) else None
        if (
            last in (UNAVAILABLE, "not_found", "refused")
            and (folder.row_count(name) or 0) > reasons.null_count
        ):
            raise (IncompleteError if last == UNAVAILABLE else CcrawlError)(
                f"part {self.number} has to be made again, and its source file cannot be read now ({last}). "
                f"{folder.name}/{name} was left as it is. Run again when the source is back, or delete that part "
                "to go on without it"
            )
        batches = saved.batches(saved.index, columns)
        return map(with_duplicates_marked(saved.index), batches) if self.dedup_digest else batches

    def write_records(self, saved: SavedPart, replacements: Replacements) -> dict[str, int]:
        return write_records(saved.folder, self.number, saved, None) if self.pages.keep_records else {}


@dataclass(kw_only=True)
class _FileReader(PageReader):
    """Numbers a file's rows as they come. A fragment's name says where reading can start again after it."""

    part: FilePart
    rank: int
    # The last rank at which reading can start again, with its offset in the file.
    restart: tuple[int, int]
    # With a client, each batch is a task for one of so many threads. The results are saved in their order.
    client: Client | None
    helpers: int
    _handed_out: deque[tuple[Future, str]] = field(default_factory=deque)

    def add(self, location: Location, record: Record | Failure) -> None:
        location.update(rank=self.rank, filename=self.part.cited_as or location["filename"])
        self.rank += 1
        if location["next_offset"] is not None:
            self.restart = self.rank, location["next_offset"]
        super().add(location, record)

    def emit(self, batch: pa.Table) -> None:
        label = "{}-{}-".format(*self.restart)
        if self.client is None:
            self.output.add_finished(self.output.through_steps(batch), label)
            return
        # As an argument, the pages would pass through the scheduler, which keeps its last thousand messages.
        [pages] = self.client.scatter([compress(batch, quickly=True)], hash=False)
        future = self.client.submit(
            partial(_converted, self.output.work, self.part.number),
            pages,
            key=f"convert-pages-{uuid.uuid4().hex}",
            fifo_timeout="0ms",
            # Dask would leave every task beside its pages, on this worker.
            workers=[next(self._workers)],
            allow_other_workers=True,
        )
        self._handed_out.append((future, label))
        self._collect(3 * self.helpers)

    @cached_property
    def _workers(self) -> Iterator[str]:
        """The workers in turn, each once for each of its threads."""
        assert self.client
        return itertools.cycle(
            [one for one, threads in self.client.nthreads().items() for _ in range(threads)]
        )

    def flush(self) -> None:
        super().flush()
        self._collect(0)

    def _collect(self, leaving: int) -> None:
        while self._handed_out and (len(self._handed_out) > leaving or self._handed_out[0][0].done()):
            future, label = self._handed_out[0]
            self.output.add_finished(future.result(), label)
            self._handed_out.popleft()

    def is_hopeless(self) -> bool:
        evidence = self.output.result.evidence
        check = evidence.only_failed(self.output.work.unproven)
        return check is not None and check.name != READING and evidence.failed[check.name] >= _HOPELESS_PAGES


def _converted(work: Work, number: int, batch: bytes) -> pa.Table:
    return Output(work, number).through_steps(decompress([batch]))


class _FileReplacedError(Exception):
    """The file is not the one that the saved rows came from."""


def _rewind(fragments: Fragments) -> tuple[int, int]:
    """Cut the fragments back to the last rank from which reading can start again; give it with its offset."""
    folder, ranks = fragments.folder, np.unique(fragments.saved(repair=True)["rank"].to_numpy())
    unbroken, names = int((ranks == np.arange(len(ranks))).sum()), fragments.names()
    labels = (re.match(r"([0-9]+)-([0-9]+)-", posixpath.basename(name)) for name in names)
    points = [(int(label[1]), int(label[2])) for label in labels if label]
    rank, offset = max((point for point in points if point[0] <= unbroken), default=(0, 0))
    # Later rows come again. Left in place, they would hide a failure to read them this time.
    for name in names:
        if pc.any(pc.greater_equal(folder.read_table(name, ["rank"])["rank"], rank)).as_py():
            folder.write_table(name, folder.read_table(name).filter(pc.field("rank") < rank), "lz4")
    return rank, offset
