"""A list of steps: the columns and the words that follow from it, and a batch's way through it."""

from __future__ import annotations

import contextlib
import copy
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.errors import CcrawlError
from ccrawl_dask.extract.simhash import simhash
from ccrawl_dask.reasons import OPTS_OUT
from ccrawl_dask.runner.files_read import watching
from ccrawl_dask.runner.steps import RANK, RECORD, RECORD_SIZE, Column, Pass, Stage, Step
from ccrawl_dask.schema import SKIPPED, STANDARD_COLUMNS, conformed, with_columns

# The steps that this process has set up, by token. A run that is killed cannot remove its own.
_ready: dict[str, Step] = {}
_MOST_READY = 32
_setting_up = threading.Lock()


@dataclass(frozen=True)
class Pipeline:
    """Steps that run one after the other, on rows that have the source's columns."""

    steps: Sequence[Step]
    source_columns: Sequence[Column] = ()
    source_skipped_columns: Sequence[Column] = ()
    # Columns that are worked out and not stored, because the dataset was begun in a format without them.
    left_out: frozenset[str] = frozenset()
    # Whether the source is a dataset. Its rows can be read twice, and a few that are removed are kept as excerpts.
    reads_datasets: bool = False
    # Where the files that the user's code reads are noted.
    folder: Folder | None = None

    @cached_property
    def columns(self) -> list[Column]:
        """Those of `data/`: the standard ones in their fixed order, and then the others as they are added."""
        found: dict[str, Column] = {}
        for column in (*self.source_columns, *(column for step in self.steps for column in step.columns)):
            found.pop(column.name, None)
            found[column.name] = column
        places = {name: place for place, name in enumerate(STANDARD_COLUMNS.names)}
        stored = [column for column in found.values() if column.name not in self.left_out]
        return sorted(stored, key=lambda column: places.get(column.name, len(places)))

    @cached_property
    def documents(self) -> pa.Schema:
        """The schema of `data/`, but for the columns that a user's transform adds."""
        return pa.schema(column[:2] for column in self.columns)

    @cached_property
    def skipped(self) -> pa.Schema:
        """The schema of `skipped/`."""
        added = (*self.source_skipped_columns, *(one for step in self.steps for one in step.skipped_columns))
        return pa.schema([*SKIPPED, *{column.name: column[:2] for column in added}.values()])

    @cached_property
    def outcomes(self) -> pa.Schema:
        """A schema that holds both kinds of row."""
        return pa.unify_schemas([self.documents, self.skipped]).append(RANK)

    @cached_property
    def phases(self) -> list[range]:
        """The places of the steps that run together. All rows are saved between two phases, for a pass's keys."""
        starts = [place for place, step in enumerate(self.steps) if self.needs_saved_rows(step)]
        return [range(*pair) for pair in itertools.pairwise([0, *starts, len(self.steps)])]

    @property
    def last_saved_phase(self) -> int:
        """A pass that stands last is applied while the parts are written, which saves a copy of all rows."""
        last = len(self.phases) - 1
        return last - 1 if last and len(self.phases[last]) == 1 else last

    @property
    def batch_size(self) -> int:
        return max((step.batch_size for step in self.steps if isinstance(step, Stage)), default=1)

    def needs_saved_rows(self, step: Step) -> bool:
        return isinstance(step, Pass) and not (step.input_columns and self.reads_datasets)

    def settings(self) -> dict[str, Any]:
        return {name: value for step in self.steps for name, value in step.settings().items()}

    def versions(self) -> dict[str, str]:
        return {name: value for step in self.steps for name, value in step.versions().items()}

    def meanings(self) -> dict[str, str]:
        return {reason: meaning for step in self.steps for reason, meaning in step.reasons.items()}

    def masked(self, text: str) -> str:
        for step in self.steps:
            text = step.masked(text)
        return text

    def added_columns(self, schema: pa.Schema) -> list[pa.Field]:
        """The columns of finished rows that no step declares."""
        known = {*self.outcomes.names, *self.left_out, RECORD.name, RECORD_SIZE.name}
        return [field for field in schema if field.name not in known]

    def run(
        self,
        batch: pa.Table,
        places: Iterable[int],
        decisions: Callable[[int], pa.Table | None] = lambda place: None,
    ) -> pa.Table:
        """Pass the rows that have no reason yet through these steps. All rows come back, in their order."""
        carried = [field for field in (RECORD, RECORD_SIZE) if field.name in batch.column_names]
        dropped: list[pa.Table] = []
        for place in places:
            batch = _without_dropped(batch, dropped)
            if len(batch):
                batch = self._through(self.steps[place], batch, place, decisions)
        batch = _without_dropped(batch, dropped)
        schema = pa.schema(
            [*self.outcomes, *carried, *(self.added_columns(batch.schema) if len(batch) else ())]
        )
        if not dropped:
            return conformed(batch, schema)
        dropped = list(map(_noting_opt_outs, dropped))
        if not self.reads_datasets:
            dropped = [
                rows.drop_columns([name for name in rows.column_names if name == "markdown"])
                for rows in dropped
            ]
        return pa.concat_tables(conformed(rows, schema) for rows in (batch, *dropped)).sort_by(RANK.name)

    def ready(self, step: Step) -> Any:
        """This process's copy of a step, which has been set up."""
        if type(step).setup is Step.setup:
            return step
        with _setting_up:
            if step.token not in _ready:
                # A copy, because the step itself may still be sent to other processes.
                (own := copy.copy(step)).setup()
                _ready[step.token] = own
                forget_steps(list(_ready)[:-_MOST_READY])
            return _ready[step.token]

    def set_up_all(self) -> None:
        for step in self.steps:
            with self._watching(step):
                self.ready(step)

    def _watching(self, step: Step) -> contextlib.AbstractContextManager[None]:
        return (
            watching(self.folder, step.token)
            if step.runs_user_code and self.folder
            else contextlib.nullcontext()
        )

    def _through(
        self, step: Step, batch: pa.Table, place: int, decisions: Callable[[int], pa.Table | None]
    ) -> pa.Table:
        with self._watching(step):
            ready = self.ready(step)
            result = ready.apply(batch, decisions(place)) if isinstance(step, Pass) else ready.run(batch)
        if len(result) != len(batch):
            raise CcrawlError(
                f"{type(step).__name__} lost or added rows: a step drops a row by giving it a reason"
            )
        if "markdown" in batch.column_names and not result["markdown"].equals(batch["markdown"]):
            return following_text(result, pc.not_equal(result["markdown"], batch["markdown"]).to_numpy())
        return result


def forget_steps(tokens: Iterable[str]) -> None:
    """Free what these steps have loaded in this process."""
    for token in tokens:
        _ready.pop(token, None)


def following_text(batch: pa.Table, is_changed: np.ndarray) -> pa.Table:
    """Bring `markdown_length` and `simhash` up to date for these rows."""
    batch = with_columns(batch, markdown_length=pc.binary_length(batch["markdown"]).cast(pa.int64()))
    if "simhash" not in batch.column_names:
        return batch
    hashes = pa.array(map(simhash, batch["markdown"].filter(is_changed).to_pylist()), pa.uint64())
    return with_columns(
        batch, simhash=pc.replace_with_mask(batch["simhash"].combine_chunks(), is_changed, hashes)
    )


def _without_dropped(batch: pa.Table, dropped: list[pa.Table]) -> pa.Table:
    if batch["reason"].null_count == len(batch):
        return batch
    dropped.append(batch.filter(pc.is_valid(batch["reason"])))
    return batch.filter(pc.is_null(batch["reason"]))


def _noting_opt_outs(dropped: pa.Table) -> pa.Table:
    """An opt-out covers the page's earlier captures, whatever has become of this one."""
    if "opt_out" not in dropped.column_names or "detail" not in dropped.column_names:
        return dropped
    names, details = (dropped[name].cast(pa.string()) for name in ("opt_out", "detail"))
    is_new = pc.and_(
        pc.not_equal(dropped["reason"], "opt_out"), pc.invert(pc.match_substring(details, OPTS_OUT))
    )
    is_noted = pc.fill_null(pc.and_(pc.match_substring_regex(names, "noai|tdm"), is_new), False)
    noted = pc.binary_join_element_wise(details, names, OPTS_OUT)
    return with_columns(dropped, detail=pc.if_else(is_noted, noted, details))
