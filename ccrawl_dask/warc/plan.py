"""From a frame of locations to sorted tables, spans, and chunks of work."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.coalesce import GAP, MAX_SPAN, span_starts
from ccrawl_dask.compute.engine import StoredTable, sort, store
from ccrawl_dask.compute.tasks import computed
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.keep_columns import kept_names, with_kept
from ccrawl_dask.schema import INPUT_URL, TEXT, empty_frame, to_frame, to_table
from ccrawl_dask.spellings import parse_size
from ccrawl_dask.warc.spans import Span

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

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
# A dataset's own names for these columns, so that its rows are locations too.
_DATASET_NAMES = {
    "warc_filename": "filename",
    "warc_record_offset": "offset",
    "warc_record_length": "length",
    "content_digest": "digest",
}
# Rows in memory while sorting, for all workers together.
_SORT_BUFFER = 1_000_000
_PARTITION_ROWS = 100_000
_WITNESSES = 8


@dataclass(frozen=True)
class Coalescing:
    """Records at most `gap` apart share a request of at most `max_span` bytes."""

    gap: int = GAP
    max_span: int = MAX_SPAN
    # Whether `gap` is still to be replaced by the one that finishes soonest.
    auto: bool = False

    @classmethod
    def of(cls, gap: int | str, max_span: int | str) -> Coalescing:
        """From sizes in bytes, or as text such as "16MiB". The gap may also be "auto"."""
        auto = isinstance(gap, str) and gap.strip().lower() == "auto"
        coalescing = cls(GAP if auto else parse_size(gap), parse_size(max_span), auto)
        if coalescing.max_span < 1:
            raise UsageError("max_span is 0: give a size such as 16MiB")
        return coalescing


def store_locations(
    locations: dd.DataFrame | pd.DataFrame,
    count_repeats: bool = False,
    keep_columns: Iterable[str] | str | None = None,
) -> StoredTable:
    """Compute a frame of captures or locations once, and store the columns that planning needs.

    With `count_repeats`, equal rows may be stored once, and the column `times` says how many there were.
    The frame's own `keep_columns` are checked, and stored after ours.
    """
    import dask.dataframe as dd
    import pandas as pd

    if not isinstance(locations, dd.DataFrame | pd.DataFrame):
        raise UsageError(f"locations must be a Dask or pandas dataframe, not {type(locations).__name__}")
    keep = kept_names(keep_columns)
    locations, kept = with_kept(locations, keep, "the frame")
    columns = {name: given for given, name in _DATASET_NAMES.items() if given in locations.columns}
    columns |= {name: name for name in (*LOCATIONS.names, INPUT_URL.name) if name in locations.columns}
    if lacking := [name for name in KEY if name not in columns]:
        raise UsageError(
            f"the locations have no column {' or '.join(lacking)}; `read_locations` knows other names for them"
        )
    schema = LOCATIONS.append(INPUT_URL) if INPUT_URL.name in columns else LOCATIONS
    schema, needed = pa.schema([*schema, *kept]), locations[[*columns.values(), *keep]]
    if isinstance(needed, pd.DataFrame):
        needed = dd.from_pandas(needed.reset_index(drop=True), chunksize=_PARTITION_ROWS)
    stored_schema = schema.append(pa.field("times", pa.int64())) if count_repeats else schema
    try:
        return store(needed, stored_schema, partial(_checked, schema, count_repeats, columns))
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise UsageError(f"the locations' offsets and lengths must be whole numbers: {error}") from None


def _checked(
    schema: pa.Schema, count_repeats: bool, columns: dict[str, str], frame: pd.DataFrame
) -> pa.Table:
    table = to_table(frame.rename(columns={given: name for name, given in columns.items()}), schema)
    for name in KEY:
        column = table[name]
        wrong = pc.equal(column, "") if name == "filename" else pc.less(column, 0)
        if len(rows := table.filter(pc.fill_null(wrong, True))):
            raise UsageError(f"a location has no usable {name}: {rows.select([*KEY, 'url']).to_pylist()[0]}")
    digests = pc.replace_substring_regex(table["digest"], "(?i)^sha1:", "")
    digests = pc.if_else(pc.is_in(digests, pa.array(["", "-"], TEXT)), pa.scalar(None, TEXT), digests)
    table = table.set_column(table.schema.get_field_index("digest"), "digest", digests)
    if not count_repeats:
        return table
    # A part holds all repeats of its locations, so millions of them would not fit in memory one by one.
    can_group = not any(map(pa.types.is_nested, schema.types))
    if can_group and pc.count_distinct(table["offset"]).as_py() < len(table) // 2:
        counted = compact(table).group_by(schema.names, use_threads=False).aggregate([([], "count_all")])
        return counted.rename_columns({"count_all": "times"})
    return table.append_column("times", [np.ones(len(table), np.int64)])


def first_rows(
    locations: dd.DataFrame | pd.DataFrame, limit: int, keep_columns: Sequence[str] = ()
) -> dd.DataFrame | pd.DataFrame:
    """The first `limit` locations in the input's order, or all of them if `limit` is 0."""
    import dask.dataframe as dd

    if not limit:
        return locations
    stored = store_locations(locations, keep_columns=keep_columns or None)
    rows = min(limit, stored.num_rows)
    edges = [0, *range(_PARTITION_ROWS, rows, _PARTITION_ROWS), rows]
    tasks = [
        stored.range_task("first-rows", partial(_as_frame, keep_columns), *edge)
        for edge in itertools.pairwise(edges)
    ]
    return dd.from_delayed(tasks, meta=empty_frame(stored.schema, keep_columns), verify_meta=False)


def _as_frame(kept: Sequence[str], read: Callable[[], Iterable[pa.Table]]) -> pd.DataFrame:
    return to_frame(pa.concat_tables(read()), kept=kept)


def sorted_by(
    stored: StoredTable, first: Iterable[str] = KEY, finish: Callable[[pa.Table], pa.Table] = pa.table
) -> StoredTable:
    """Sort by these columns, and then by all the others, so that the order of the input does not matter.

    Rows that are equal in the `first` columns stay in one partition, and `finish` runs on each partition.
    """
    leading = list(first)
    others = [field.name for field in stored.schema if not pa.types.is_nested(field.type)]
    by = [(name, "ascending") for name in dict.fromkeys([*leading, *others])]
    return sort(stored, by, together=len(leading), finish=finish, max_buffer=_SORT_BUFFER)


def witnesses(stored: StoredTable) -> list[str]:
    """A few WARC file names from all over the list, to test whether the archive is serving files at all."""
    tasks = [
        stored.range_task("name-some-files", _some_files, start, start + _PARTITION_ROWS, ["filename"])
        for start in spread(list(range(0, stored.num_rows, _PARTITION_ROWS)))
    ]
    return spread(list(itertools.chain.from_iterable(computed(tasks))))


def _some_files(read: Callable[[], Iterable[pa.Table]]) -> list[str]:
    return spread(pc.unique(pa.concat_tables(read())["filename"]).to_pylist())


def spread(items: Sequence[T]) -> list[T]:
    """A few evenly spaced items of a list, including the first and the last."""
    places = np.linspace(0, len(items) - 1, min(len(items), _WITNESSES))
    return [items[round(place)] for place in places]


def equals_previous(table: pa.Table, names: Iterable[str]) -> np.ndarray:
    """For each row, whether it equals the previous row in these columns. A null never equals anything."""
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


def whole_spans(ordered: Iterable[pa.Table], coalescing: Coalescing | None) -> Iterator[pa.Table]:
    """The same rows, in tables that never split a span, so that partitioning does not change the requests."""
    carried = None
    for rows in ordered:
        table = rows if carried is None else pa.concat_tables([carried, rows])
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
    """The limits of a chunk. It ends with the first span that reaches any of them."""

    rows: int
    spans: int = 1 << 30
    record_bytes: int = 64 << 20


def chunks(
    table: pa.Table, coalescing: Coalescing | None, size: Callable[[], ChunkSize]
) -> Iterator[pa.Table]:
    """Split the rows into chunks of whole spans, one for each task. `size` is called before each chunk."""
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
    """A copy of a slice. The slice itself would keep its whole table in memory, and be pickled with it."""
    return pa.table(
        [pa.concat_arrays(column.chunks or [pa.nulls(0, column.type)]) for column in table.columns],
        schema=table.schema,
    )
