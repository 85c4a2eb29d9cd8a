"""Reading one scan: the narrow columns first, and the wide ones only where a row group has a match."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.compute.engine import compress
from ccrawl_dask.compute.tasks import stop_if_cancelled
from ccrawl_dask.errors import CcrawlError
from ccrawl_dask.formats.rows import convert
from ccrawl_dask.index.query import Condition
from ccrawl_dask.index.routes.columnar.columns import COLUMN_OF, fields_of, filter_steps, present_columns
from ccrawl_dask.index.routes.columnar.plan import Scan
from ccrawl_dask.index.routes.columnar.remote import RemoteParquet
from ccrawl_dask.schema import TEXT

T = TypeVar("T")

# About how many matching rows are compressed together.
TABLE_ROWS = 32_768

# For each row group that has a match, the matching rows.
Matches = dict[int, np.ndarray]


def count_matches(archive: Archive, scan: Scan) -> int:
    """How many rows match. Only the filters' columns are read."""
    return _read(archive, scan, lambda file, matches: sum(int(rows.sum()) for rows in matches.values()))


def read_matches(archive: Archive, scan: Scan, schema: pa.Schema) -> list[bytes]:
    """The matching rows, compressed, because a row group can hold millions."""

    def collect(file: RemoteParquet, matches: Matches) -> list[bytes]:
        compressed: list[bytes] = []
        columns = present_columns(file.positions, schema.names)
        file.fetch(list(matches), columns)
        for group, rows in matches.items():
            batches: list[pa.RecordBatch] = []
            for _, batch in _surviving(file, group, columns, rows):
                batches.append(batch)
                if sum(map(len, batches)) >= TABLE_ROWS:
                    compressed.append(compress(_captures(batches, scan.crawl, schema)))
                    batches = []
            # Which columns come as dictionaries differs between row groups.
            if batches:
                compressed.append(compress(_captures(batches, scan.crawl, schema)))
        return compressed

    return _read(archive, scan, collect)


def _read(archive: Archive, scan: Scan, finish: Callable[[RemoteParquet, Matches], T]) -> T:
    # Retried once if it does not decode, in case the bytes were damaged in transit.
    for _ in range(min(archive.retries, 1) + 1):
        try:
            file = RemoteParquet(archive, scan.footer)
            return finish(file, _matches(file, scan))
        except (pa.ArrowInvalid, OSError) as error:
            cause = str(error)
    raise CcrawlError(f"{scan.footer.name} is damaged in row group {scan.groups[0]} or after it ({cause})")


def _matches(file: RemoteParquet, scan: Scan) -> Matches:
    matches = {group: np.ones(file.metadata.row_group(group).num_rows, bool) for group in scan.groups}
    for conditions in filter_steps(scan.query, file.positions):
        columns = present_columns(file.positions, fields_of(conditions))
        file.fetch(list(matches), columns)
        for group, rows in matches.items():
            for survivors, batch in _surviving(file, group, columns, rows):
                rows[survivors] = _passing(batch, conditions)
        matches = {group: rows for group, rows in matches.items() if rows.any()}
    return matches


def _surviving(
    file: RemoteParquet, group: int, columns: list[str], rows: np.ndarray
) -> Iterator[tuple[np.ndarray, pa.RecordBatch]]:
    """The numbers and the columns of the chosen rows, a batch at a time. Nothing past the last is decoded."""
    start, end = 0, len(rows) - int(rows[::-1].argmax())
    for batch in file.batches(group, columns):
        stop_if_cancelled()
        chosen = np.flatnonzero(rows[start : start + len(batch)])
        if len(chosen):
            yield chosen + start, batch if len(chosen) == len(batch) else batch.take(chosen)
        start += len(batch)
        if start >= end:
            return
    raise pa.ArrowInvalid("it has fewer rows than its footer says")


def _passing(batch: pa.RecordBatch, conditions: list[Condition]) -> np.ndarray:
    passing = np.ones(len(batch), bool)
    for fields, test in conditions:
        left = np.flatnonzero(passing)
        if not len(left):
            break
        columns = [_column(batch, field) for field in fields]
        if len(left) < len(batch):
            columns = [column.take(left) for column in columns]
        if len(columns) == 1 and pa.types.is_dictionary(columns[0].type):  # each distinct value once
            verdicts = _tested(test, fields, [columns[0].dictionary]).take(columns[0].indices)
            if columns[0].null_count:
                verdicts = verdicts.fill_null(_tested(test, fields, [pa.nulls(1, TEXT)])[0])
        else:
            verdicts = _tested(test, fields, columns)
        passing[left] = verdicts.fill_null(False).to_numpy(zero_copy_only=False)
    return passing


def _tested(test: Callable[..., Any], fields: tuple[str, ...], columns: list[pa.Array]) -> pa.Array:
    values = (pa.chunked_array([convert(*pair)[0]]) for pair in zip(fields, columns, strict=True))
    verdicts = test(*values)
    return verdicts.combine_chunks() if isinstance(verdicts, pa.ChunkedArray) else verdicts


def _column(rows: pa.RecordBatch, field: str) -> pa.Array:
    name = COLUMN_OF[field]
    return rows[name] if name in rows.schema.names else pa.nulls(len(rows), TEXT)


def _captures(batches: list[pa.RecordBatch], crawl: str, schema: pa.Schema) -> pa.Table:
    plain = pa.schema(
        (field.name, TEXT if pa.types.is_dictionary(field.type) else field.type)
        for field in batches[0].schema
    )
    rows = pa.concat_batches([batch.cast(plain) for batch in batches])
    columns = [
        pa.repeat(pa.scalar(crawl, TEXT), len(rows))
        if name == "crawl"
        else convert(name, _column(rows, name))[0]
        for name in schema.names
    ]
    return pa.table(columns, schema=schema)
