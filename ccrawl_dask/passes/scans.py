"""Tasks that each read a limited range of a stored table's rows, however often one key is repeated."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ccrawl_dask.compute import engine
from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.compute.tasks import computed

if TYPE_CHECKING:
    from dask.delayed import Delayed

# The column that `Scanner.ranges` and `Scanner.groups` add: the number of each row in the whole table.
POSITION = "position"

Reader = Callable[[], Iterator[pa.Table]]


class Groups(NamedTuple):
    """Some rows of a sorted table. A group is all the rows with one key, and may reach beyond these rows."""

    rows: pa.Table
    first: pa.Table  # for each row, the first row of its group
    sizes: NDArray[np.int64]  # for each row, the number of rows in its group

    @property
    def is_first(self) -> NDArray[np.bool_]:
        return self.rows[POSITION].to_numpy() == self.first[POSITION].to_numpy()


@dataclass(frozen=True)
class Scanner:
    """Makes tasks that together hold at most `max_buffer` rows. Each task is shown under its function's name."""

    max_buffer: int

    def store(self, tasks: Sequence[Delayed], schema: pa.Schema) -> StoredTable:
        return engine.store(tasks, schema, max_buffer=self.max_buffer)

    def sort(
        self, tasks: Sequence[Delayed], schema: pa.Schema, by: Sequence[str], **options: Any
    ) -> StoredTable:
        """The rows that the tasks give, in ascending order. `options` are those of `engine.sort`."""
        return engine.sort(self.store(tasks, schema), by, max_buffer=self.max_buffer, consume=True, **options)

    def ranges(
        self,
        table: StoredTable,
        fn: Callable[[pa.Table], Any],
        columns: Sequence[str] | None = None,
        overlap: int = 0,
    ) -> list[Delayed]:
        """Tasks that call `fn` on consecutive ranges. Each also gets the last `overlap` rows of the one before."""
        ranges = [(max(start - overlap, 0), stop) for start, stop in table.ranges(self._step(table))]
        return [
            table.range_task(_name(fn), partial(_call_with_rows, fn, start), start, stop, columns)
            for start, stop in ranges
        ]

    def groups(
        self,
        table: StoredTable,
        key: str,
        fn: Callable[[Groups], Any],
        columns: Sequence[str] | None = None,
    ) -> list[Delayed]:
        """Tasks that call `fn` on consecutive ranges of a table that is sorted by `key`."""
        # Only the first and the last group of a range can have rows in another range.
        outer_groups = results(self.ranges(table, partial(_outer_groups, key), columns))
        sizes: Counter[Any] = Counter()
        first_rows: dict[Any, pa.Table] = {}
        for outer in outer_groups:
            for value, first_row, size in outer:
                sizes[value] += size
                first_rows.setdefault(value, first_row)
        tasks = []
        for (start, stop), outer in zip(table.ranges(self._step(table)), outer_groups, strict=True):
            first, last = outer[0][0], outer[-1][0]
            call = partial(_call_with_groups, fn, key, first_rows[first], (sizes[first], sizes[last]))
            tasks.append(
                table.range_task(_name(fn), partial(_call_with_rows, call, start), start, stop, columns)
            )
        return tasks

    def look_up(
        self,
        table: StoredTable,
        key: str,
        source: StoredTable,
        columns: Sequence[str],
        fn: Callable[[pa.Table, pa.Table], Any],
    ) -> list[Delayed]:
        """Tasks that call `fn(rows, found)`, where `found` has the row of `source` that each row refers to.

        `table` is sorted by `key`, which holds positions in `source`. Only `columns` of `source` are read.
        """
        step = self._step(source)
        rows_per_block: Counter[int] = Counter()
        for counts in results(self.ranges(table, partial(_count_by_block, key, step), [key])):
            rows_per_block.update(counts)
        tasks, end = [], 0
        for block, count in sorted(rows_per_block.items()):
            read_source = source.reader(block * step, (block + 1) * step, columns)
            call = partial(_call_with_found, fn, key, block * step)
            begin, end = end, end + count
            for start in range(begin, end, step):
                read = table.reader(start, min(start + step, end))
                tasks.append(engine.task(_name(fn), call, read, read_source))
        return tasks

    def _step(self, table: StoredTable) -> int:
        # A quarter of the usual size, because these tasks make several arrays as large as their input.
        return max(1, engine.rows_per_task([table], self.max_buffer) // 4)


def results(tasks: Sequence[Delayed]) -> list[Any]:
    """Compute tasks whose results are small."""
    return list(computed(tasks, len(tasks))) if tasks else []


def _name(fn: Any) -> str:
    return getattr(fn, "func", fn).__name__.strip("_").replace("_", "-")


def _read_all(read: Reader) -> pa.Table:
    return pa.concat_tables(read()).combine_chunks()


def _call_with_rows(fn: Callable[[pa.Table], Any], start: int, read: Reader) -> Any:
    rows = _read_all(read)
    return fn(rows.append_column(POSITION, pa.array(np.arange(start, start + len(rows)))))


def _group_starts_and_sizes(keys: pa.ChunkedArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    starts = np.append(0, np.flatnonzero(pc.not_equal(keys[1:], keys[:-1]).to_numpy()) + 1)
    return starts, np.diff(starts, append=len(keys))


def _outer_groups(key: str, rows: pa.Table) -> list[tuple[Any, pa.Table, int]]:
    """The key, first row and size of the first group and, if there is more than one, of the last."""
    starts, sizes = _group_starts_and_sizes(rows[key])
    outer = sorted({0, len(starts) - 1})
    return [(rows[key][starts[n]].as_py(), rows.take([starts[n]]), int(sizes[n])) for n in outer]


def _call_with_groups(
    fn: Callable[[Groups], Any], key: str, first_row: pa.Table, outer_sizes: tuple[int, int], rows: pa.Table
) -> Any:
    starts, sizes = _group_starts_and_sizes(rows[key])
    group_of_row = np.repeat(np.arange(len(starts)), sizes)
    sizes[0], sizes[-1] = outer_sizes
    first_rows = pa.concat_tables([first_row, rows.take(starts[1:])])
    return fn(Groups(rows, first_rows.take(group_of_row), sizes[group_of_row]))


def _count_by_block(key: str, step: int, rows: pa.Table) -> dict[int, int]:
    blocks, counts = np.unique(rows[key].to_numpy() // step, return_counts=True)
    return dict(zip(blocks.tolist(), counts.tolist(), strict=True))


def _call_with_found(
    fn: Callable[[pa.Table, pa.Table], Any], key: str, first_position: int, read: Reader, read_source: Reader
) -> Any:
    rows = _read_all(read)
    return fn(rows, _read_all(read_source).take(rows[key].to_numpy() - first_position))
