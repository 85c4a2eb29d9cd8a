"""From a frame of locations to sorted tables, spans, and chunks of work."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.coalesce import GAP, MAX_SPAN, span_starts
from ccrawl_dask.compute.sort import sort
from ccrawl_dask.compute.staging import Staged, stage
from ccrawl_dask.compute.tasks import computed
from ccrawl_dask.errors import UsageError
from ccrawl_dask.schema import INPUT_URL, TEXT
from ccrawl_dask.spellings import parse_size
from ccrawl_dask.warc.spans import Span

T = TypeVar("T")

LOCATIONS = pa.schema(
    [
        ("filename", TEXT),
        ("offset", pa.int64()),
        ("length", pa.int64()),
        ("digest", TEXT),
        ("url", TEXT),
        ("crawl", TEXT),
    ]
)
KEY = ("filename", "offset", "length")
# Rows in memory while sorting, for all workers together.
_SORT_BUFFER = 1_000_000
_PARTITION_ROWS = 100_000
_WITNESSES = 8


@dataclass(frozen=True)
class Coalescing:
    """Records at most `gap` apart share a request of at most `max_span` bytes."""

    gap: int = GAP
    max_span: int = MAX_SPAN

    @classmethod
    def of(cls, gap: int | str = GAP, max_span: int | str = MAX_SPAN) -> Coalescing:
        """From sizes as people write them."""
        coalescing = cls(parse_size(gap), parse_size(max_span))
        if coalescing.max_span < 1:
            raise UsageError("max_span is 0: give a size such as 16MiB")
        return coalescing


def stage_locations(locations: dd.DataFrame | pd.DataFrame) -> Staged:
    """Compute a frame of captures or locations once, keeping what planning needs of it."""
    columns = getattr(locations, "columns", None)
    if columns is None:
        raise UsageError(f"locations must be a Dask or pandas dataframe, not {type(locations).__name__}")
    if lacking := [name for name in KEY if name not in columns]:
        raise UsageError(
            f"the locations have no column {' or '.join(lacking)}; `read_locations` knows other names for them"
        )
    schema = LOCATIONS.append(INPUT_URL) if INPUT_URL.name in columns else LOCATIONS
    needed = locations[[name for name in schema.names if name in columns]]
    if isinstance(needed, pd.DataFrame):
        needed = dd.from_pandas(needed.reset_index(drop=True), chunksize=_PARTITION_ROWS)
    try:
        return stage(needed, schema, _checked)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise UsageError(f"the locations' offsets and lengths must be whole numbers: {error}") from None


def _checked(table: pa.Table) -> pa.Table:
    for name in KEY:
        column = table[name]
        wrong = pc.equal(column, "") if name == "filename" else pc.less(column, 0)
        if len(rows := table.filter(pc.fill_null(wrong, True))):
            raise UsageError(f"a location has no usable {name}: {rows.select([*KEY, 'url']).to_pylist()[0]}")
    digests = pc.replace_substring_regex(table["digest"], "(?i)^sha1:", "")
    digests = pc.if_else(pc.is_in(digests, pa.array(["", "-"], TEXT)), pa.scalar(None, TEXT), digests)
    return table.set_column(table.schema.get_field_index("digest"), "digest", digests)


def sorted_by(
    staged: Staged,
    first: Iterable[str] = KEY,
    *,
    together: int | None = None,
    finish: Callable[[pa.Table], pa.Table] | None = None,
    schema: pa.Schema | None = None,
) -> Staged:
    """Sort by these columns, and then by all the others so that the order of the input leaves no trace."""
    leading = list(first)
    by = [(name, "ascending") for name in dict.fromkeys([*leading, *staged.schema.names])]
    together = together or len(leading)
    return sort(staged, by, together=together, finish=finish, schema=schema, max_buffer=_SORT_BUFFER)


def tables(staged: Staged, columns: Iterable[str] | None = None) -> Iterator[pa.Table]:
    """The rows in order, a table at a time, in this process."""
    names = list(columns or staged.schema.names)
    runs = staged.runs(_PARTITION_ROWS, in_order=True)
    return computed((run.task("read-locations", compact, columns=names) for run in runs), 3)


def witnesses(staged: Staged) -> list[str]:
    """A few of the files that the locations name, from all over the list."""
    runs = spread(staged.runs(_PARTITION_ROWS, in_order=True))
    named = [run.task("name-some-files", _some_files, columns=["filename"]) for run in runs]
    return spread(list(itertools.chain.from_iterable(computed(named))))


def _some_files(table: pa.Table) -> list[str]:
    return spread(pc.unique(table["filename"]).to_pylist())


def spread(items: list[T]) -> list[T]:
    """A few items from all over a list, with its first and its last."""
    places = np.linspace(0, len(items) - 1, min(len(items), _WITNESSES))
    return [items[round(place)] for place in places]


def equals_previous(table: pa.Table, names: Iterable[str]) -> np.ndarray:
    """For each row, whether these columns hold what they hold in the row before. Nulls equal nothing."""
    same = np.arange(len(table)) > 0
    for name in names:
        if len(column := table[name]):
            same[1:] &= pc.fill_null(pc.equal(column[1:], column[:-1]), False).to_numpy()
    return same


def starts_of_spans(table: pa.Table, coalescing: Coalescing | None) -> list[int]:
    """The first row of each span. Without coalescing, every row is a span."""
    if coalescing is None:
        return list(range(len(table)))
    offsets, lengths = table["offset"].to_numpy().tolist(), table["length"].to_numpy().tolist()
    same_file = equals_previous(table, ["filename"]).tolist()
    return span_starts(same_file, offsets, lengths, coalescing.gap, coalescing.max_span)


def spans(table: pa.Table, coalescing: Coalescing | None) -> list[Span]:
    starts = starts_of_spans(table, coalescing)
    offsets, lengths = table["offset"].to_numpy().tolist(), table["length"].to_numpy().tolist()
    names = table["filename"].take(pa.array(starts, pa.int64())).to_pylist()
    return [
        Span(name, offsets[first:end], lengths[first:end])
        for name, (first, end) in zip(names, itertools.pairwise([*starts, len(table)]), strict=True)
    ]


def whole_spans(pieces: Iterable[pa.Table], coalescing: Coalescing | None) -> Iterator[pa.Table]:
    """The same rows cut only between spans, so that how they were partitioned changes no request."""
    carried = None
    for piece in pieces:
        table = piece if carried is None else pa.concat_tables([carried, piece])
        if len(table):
            last = _last_span(table, coalescing)
            carried = compact(table[last:])
            yield table[:last]
    if carried is not None:
        yield carried


def _last_span(table: pa.Table, coalescing: Coalescing | None) -> int:
    # Spans never cross files, so only the last file's rows need grouping.
    last_file = int(np.flatnonzero(~equals_previous(table, ["filename"]))[-1])
    return last_file + starts_of_spans(table[last_file:], coalescing)[-1]


@dataclass(frozen=True)
class ChunkSize:
    """A chunk ends with the span that takes it to any of these."""

    rows: int
    spans: int = 1 << 30
    record_bytes: int = 64 << 20


def chunks(
    table: pa.Table, coalescing: Coalescing | None, size: Callable[[], ChunkSize]
) -> Iterator[pa.Table]:
    """Runs of whole spans, each a task's work. `size` is asked before each, and may change its answer."""
    bounds = np.array([*starts_of_spans(table, coalescing), len(table)])
    totals = np.concatenate([[0], np.cumsum(table["length"].to_numpy())])[bounds]
    first = 0
    while first < len(bounds) - 1:
        limit = size()
        end = min(
            int(np.searchsorted(bounds, bounds[first] + limit.rows)),
            int(np.searchsorted(totals, totals[first] + limit.record_bytes)),
            first + limit.spans,
            len(bounds) - 1,
        )
        yield compact(table[int(bounds[first]) : int(bounds[end])])
        first = end


def compact(table: pa.Table) -> pa.Table:
    """A copy of a slice, which would otherwise keep, and travel with, the whole table it was cut from."""
    return pa.table(
        [pa.concat_arrays(column.chunks or [pa.nulls(0, column.type)]) for column in table.columns],
        schema=table.schema,
    )
