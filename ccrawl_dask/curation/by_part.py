"""From a table about the whole dataset back to its parts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.compute.tasks import computed


def for_each_part(
    name: str, table: StoredTable, calls: Mapping[int, Callable[[Iterable[pa.Table]], Any]]
) -> Iterator[Any]:
    """Run each part's call as a task, on that part's rows, if any. `table` is sorted by its column `part`."""
    counts = count_values(table, "part")
    starts, start = {}, 0
    for number in sorted({*counts, *calls}):
        starts[number], start = start, start + counts[number]
    return computed(
        table.range_task(name, partial(_with_rows, call), starts[number], starts[number] + counts[number])
        for number, call in calls.items()
    )


def count_values(table: StoredTable, column: str) -> Counter[Any]:
    """How many rows have each value of a column."""
    total: Counter[Any] = Counter()
    for counts in table.map("count-rows", _counts, [column]):
        total.update(counts)
    return total


def _counts(table: pa.Table) -> dict[Any, int]:
    return {one["values"]: one["counts"] for one in pc.value_counts(table.column(0)).to_pylist()}


def _with_rows(call: Callable[[Iterable[pa.Table]], Any], read: Callable[[], Iterable[pa.Table]]) -> Any:
    return call(read())
