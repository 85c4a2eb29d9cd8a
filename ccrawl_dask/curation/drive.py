"""The export's driver, with chunks of documents in place of chunks of locations."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from ccrawl_dask.curation.excerpts import save_excerpts
from ccrawl_dask.curation.inputs import RowRange
from ccrawl_dask.curation.verdicts import decide_duplicates, read_with_verdicts
from ccrawl_dask.curation.work import chunks_left, curate_chunk
from ccrawl_dask.dataset.assemble import assemble
from ccrawl_dask.dataset.copies import Settlement
from ccrawl_dask.dataset.drive import Driver, OpenPart
from ccrawl_dask.dataset.fragments import read_outcomes
from ccrawl_dask.dataset.results import PartResult, read_result
from ccrawl_dask.dataset.work import Export

log = logging.getLogger("ccrawl_dask")


@dataclass(kw_only=True)
class CurateDriver(Driver):
    """While duplicates are undecided it assembles nothing. It decides them once every part has its fragments."""

    parts: Sequence[RowRange]
    against: Sequence[RowRange]
    duplicates_undecided: bool

    def _cut(self, part: OpenPart, later: int) -> None:
        cut = partial(chunks_left, self.export, part.number, self.parts[part.number])
        self._start("cut-part", cut, partial(self._queue_chunks, part), 3)

    def _queue_chunks(self, part: OpenPart, chunks: list[tuple[int, RowRange]]) -> None:
        part.waiting = deque(("curate", partial(curate_chunk, first_rank=n, rows=rows)) for n, rows in chunks)
        self.already_done += len(self.parts[part.number]) - sum(len(rows) for _, rows in chunks)

    def _start_assembly(self) -> None:
        if self.duplicates_undecided or self.doubt:
            return
        while self._to_assemble and len(self._running) < 4 * self._threads:
            part, settlement = self._to_assemble.pop()
            has_verdicts = self.manifest.options["dedup"] != "off"
            read = partial(read_with_verdicts, part.number) if has_verdicts else read_outcomes
            call = partial(_assemble, self.export, part.number, settlement, part.planned, read)
            self._start("assemble-part", call, self._assembled, 1)

    def _examine(self) -> bool:
        if self.doubt:
            return super()._examine()
        if self.duplicates_undecided and not (self._unopened or self._open):
            log.info("finding duplicates")
            decide_duplicates(self.export.folder, self.export.pipeline, len(self.parts), self.against)
            self.duplicates_undecided = False
        return bool(self._unopened or self._open or self._to_assemble)


def _assemble(
    export: Export, number: int, settlement: Settlement, planned: int | None, read: Callable[..., pa.Table]
) -> PartResult:
    result = assemble(export, number, settlement, planned, read)
    # If Dask runs this task again after the part was recorded, the fragments are gone.
    if not read_result(export.folder, number):
        save_excerpts(export.folder, number, read, mask=export.pipeline.settings().get("mask_pii", False))
    return result
