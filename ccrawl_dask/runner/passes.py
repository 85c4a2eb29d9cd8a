"""Running a pass: its keys from all parts, its decision, and the decisions saved for each part."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import StoredTable, sort, store, task
from ccrawl_dask.compute.tasks import computed, stop_if_cancelled
from ccrawl_dask.dataset.folder import PASSES, Folder
from ccrawl_dask.dataset.open import RowRange
from ccrawl_dask.errors import DamagedError
from ccrawl_dask.runner.fragments import FragmentRows, Fragments, SavedPart
from ccrawl_dask.runner.pipeline import Pipeline
from ccrawl_dask.runner.source import Part, Replacements
from ccrawl_dask.runner.steps import PART, RANK, Pass, PassContext, ReadTexts
from ccrawl_dask.runner.work import Chunk, Output, TaskResult, Work, decisions_name
from ccrawl_dask.schema import STANDARD_COLUMNS, conformed, with_columns

if TYPE_CHECKING:
    from dask.delayed import Delayed

# Documents that a step gets at once, when they come from a fragment.
_BATCH_ROWS = 2_000


def input_keys(pipeline: Pipeline, step: Pass, parts: Sequence[RowRange]) -> StoredTable:
    """The keys of all rows of the input datasets."""
    tasks = [task("read-keys", partial(_input_keys, pipeline, step, *part)) for part in enumerate(parts)]
    return stored_keys(step, tasks)


def saved_keys(work: Work, step: Pass, numbers: Sequence[int]) -> StoredTable:
    """The keys of the documents that the phase of `work` has kept."""
    listed = computed(task("list-fragments", partial(_documents_of, work.fragments(n))) for n in numbers)
    tasks = [
        task("make-keys", partial(_saved_keys, work.pipeline, step, number, piece))
        for number, pieces in zip(numbers, listed, strict=True)
        for piece in pieces
    ]
    return stored_keys(step, tasks)


def saved_texts(work: Work, documents: Sequence[tuple[int, int]]) -> list[str]:
    """The Markdown that the phase of `work` has saved of these documents, each named by its part and its rank."""
    tasks = (task("read-text", partial(_saved_text, work.fragments(part), rank)) for part, rank in documents)
    return list(computed(tasks))


def stored_keys(step: Pass, tasks: Sequence[Delayed]) -> StoredTable:
    return store(tasks, pa.schema([*step.key_columns, RANK, PART]))


def keys_of(pipeline: Pipeline, step: Pass, number: int, batches: Iterable[pa.Table]) -> pa.Table:
    schema = pa.schema([*step.key_columns, RANK])
    tables = [conformed(pipeline.ready(step).keys(batch), schema) for batch in batches]
    keys = pa.concat_tables([schema.empty_table(), *tables])
    return keys.append_column(PART, [np.full(len(keys), number)])


def decide(
    folder: Folder, place: int, step: Pass, keys: StoredTable, read_texts: ReadTexts | None
) -> tuple[list[int], dict[str, Any]]:
    """Save the decisions of the pass at this place. Gives the parts that have any, and the pass's figures."""
    context = PassContext(folder, f"{PASSES}/{place}-state", read_texts=read_texts)
    decisions = step.decide(keys, context)
    keys.release()
    return save_by_part(folder, partial(decisions_name, place), decisions), context.figures


def save_by_part(folder: Folder, name_of: Callable[[int], str], rows: StoredTable) -> list[int]:
    """Save each part's rows in a file of its own, by rank, and give the parts that have any. `rows` is released."""
    if not rows.num_rows:
        return []
    rows = sort(rows, ["part", "rank"], consume=True)
    runs = runs_of(rows, "part")
    saving = (rows.rows_task("save-part", partial(folder.write_table, name_of(n)), *runs[n]) for n in runs)
    list(computed(saving))
    rows.release()
    return list(runs)


def are_readable(folder: Folder, place: int, numbers: Iterable[int]) -> bool:
    """Whether the saved decisions about all these parts are intact."""
    return all(
        computed(task("check-decisions", _is_readable, folder, decisions_name(place, n)) for n in numbers)
    )


@dataclass(frozen=True)
class AfterPass(Part):
    """A part in a phase that follows a pass. Its input is what the phase before has saved."""

    original: Part
    # As the first phase found them.
    replacements: Replacements

    def chunks(self, work: Work, later: int, threads: int) -> tuple[list[Chunk], int]:
        done = work.fragments(self.number).saved(repair=True)["rank"].combine_chunks()
        before = Fragments(work.folder, self.number, work.phase - 1).indexed()
        left = before.index.filter(pc.invert(pc.is_in(before.index["rank"], done)))
        pieces = before.by_fragment(left)
        return [Chunk("apply-pass", partial(_run_saved, self.number, piece)) for piece in pieces], len(left)

    def rows(self, saved: SavedPart, columns: pa.Schema, replacements: Replacements) -> Iterator[pa.Table]:
        return self.original.rows(saved, columns, self.replacements)

    def write_records(self, saved: SavedPart, replacements: Replacements) -> dict[str, int]:
        return self.original.write_records(saved, self.replacements)


def _batches(piece: FragmentRows) -> Iterator[pa.Table]:
    rows = piece.read()
    return (rows[start : start + _BATCH_ROWS] for start in range(0, len(rows), _BATCH_ROWS))


def _run_saved(number: int, piece: FragmentRows, work: Work) -> TaskResult:
    with Output(work, number) as output:
        for batch in _batches(piece):
            output.add(batch)
    return output.result


def _input_keys(pipeline: Pipeline, step: Pass, number: int, rows: RowRange) -> pa.Table:
    columns = pa.schema(map(STANDARD_COLUMNS.field, step.input_columns))
    return keys_of(pipeline, step, number, with_ranks(rows.read(columns)))


def input_batches(pipeline: Pipeline, rows: RowRange, first_rank: int) -> Iterator[pa.Table]:
    """Rows of an input dataset as batches for the first step."""
    for table in with_ranks(rows.read(pipeline.documents), first_rank):
        stop_if_cancelled()
        nulls = pa.nulls(len(table), pa.string())
        lengths = pc.binary_length(table["markdown"]).cast(pa.int64())
        yield with_columns(table, markdown_length=lengths, reason=nulls, detail=nulls)


def with_ranks(tables: Iterable[pa.Table], first: int = 0) -> Iterator[pa.Table]:
    for table in tables:
        yield table.append_column(RANK, [np.arange(first, first + len(table))])
        first += len(table)


def _documents_of(fragments: Fragments) -> list[FragmentRows]:
    saved = fragments.indexed()
    return saved.by_fragment(saved.index.filter(pc.is_null(saved.index["reason"])))


def _saved_text(fragments: Fragments, rank: int) -> str:
    saved = fragments.indexed()
    row = saved.rows(saved.index.filter(pc.equal(saved.index["rank"], rank)), saved.schema)
    return str(row["markdown"][0].as_py())


def _saved_keys(pipeline: Pipeline, step: Pass, number: int, piece: FragmentRows) -> pa.Table:
    return keys_of(pipeline, step, number, _batches(piece))


def _is_readable(folder: Folder, name: str) -> bool:
    with contextlib.suppress(DamagedError):
        return RANK.name in folder.read_table(name).column_names
    return False


def counts_in(table: StoredTable, column: str) -> Counter[Any]:
    """How many rows have each value of a column."""
    total: Counter[Any] = Counter()
    for counts in table.map("count-rows", _counts, [column]):
        total.update(counts)
    return total


def runs_of(table: StoredTable, column: str) -> dict[Any, tuple[int, int]]:
    """Where the rows with each value start and stop, in a table that is sorted by this column."""
    counts = dict(sorted(counts_in(table, column).items()))
    return dict(zip(counts, itertools.pairwise([0, *itertools.accumulate(counts.values())]), strict=True))


def _counts(table: pa.Table) -> Counter[Any]:
    return Counter({one["values"]: one["counts"] for one in pc.value_counts(table.column(0)).to_pylist()})
