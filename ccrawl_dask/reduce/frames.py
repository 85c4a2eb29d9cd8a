"""What the reductions share: a user's frame as Arrow and back, the notice about scratch files, and an anti-join."""

from __future__ import annotations

import logging
import pickle
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.dataframe.utils import make_meta

from ccrawl_dask.compute.engine import StoredTable, anti_join, rows_per_task, store
from ccrawl_dask.compute.progress import showing_progress
from ccrawl_dask.compute.scratch import scratch_root
from ccrawl_dask.compute.tasks import current_client
from ccrawl_dask.errors import UsageError
from ccrawl_dask.schema import CAPTURES, TEXT, to_frame

log = logging.getLogger("ccrawl_dask")

# How the documents of a dataset give the columns of a capture. The Go tool's have only the day.
_FROM_DOCUMENTS: list[tuple[str, str, Callable[[Any], Any]]] = [
    ("timestamp", "fetch_time", lambda times: times),
    (
        "timestamp",
        "crawl_date",
        lambda days: days.str.replace(r"^(....)-(..)-(..)$", r"\1\2\g<3>000000", regex=True),
    ),
    ("digest", "content_digest", lambda digests: digests),
    ("urlkey", "url", lambda urls: urls.mask(urls.notnull())),  # empty keys are made from their URLs
]
# The name of the tasks that read a result for which the notice about scratch files has been given.
_READ_SCRATCH = "read-scratch"


@dataclass(frozen=True)
class Columns:
    """A frame's columns as Arrow fields that can all be sorted, and the dtypes to restore afterwards."""

    labels: tuple[Any, ...]
    dtypes: tuple[Any, ...]
    schema: pa.Schema
    pickled: frozenset[str]  # Python objects and nested values, which Arrow cannot hold or cannot sort
    unknown_categories: frozenset[str]  # categorical columns whose categories differ between partitions
    attrs: dict[Any, Any]

    @classmethod
    def of(cls, frame: dd.DataFrame, text: str) -> Columns:
        """The columns of `frame`, of which `text` is read as text whatever its dtype."""
        names = [str(label) for label in frame.columns]
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise UsageError(f"The captures have more than one column named {', '.join(repeated)}.")
        dtypes = tuple(frame.dtypes)
        unknown = frozenset(
            str(label)
            for label, dtype in frame.dtypes.items()
            if isinstance(dtype, pd.CategoricalDtype) and not frame[label].cat.known
        )
        types = {
            name: _arrow_type(name, object if name in unknown else dtype)
            for name, dtype in zip(names, dtypes, strict=True)
        }
        types[text] = TEXT
        schema = pa.schema([(name, kind or pa.large_binary()) for name, kind in types.items()])
        pickled = frozenset(name for name in names if types[name] is None)
        return cls(tuple(frame.columns), dtypes, schema, pickled, unknown, make_meta(frame).attrs)

    def table(self, frame: pd.DataFrame) -> pa.Table:
        """One partition as a table of `schema`."""
        arrays = []
        for label, field in zip(self.labels, self.schema, strict=True):
            values = frame[label]
            if field.name in self.pickled:
                arrays.append(pa.array([pickle.dumps(value) for value in values], field.type))
                continue
            try:
                array = pa.array(values, from_pandas=True)
                blank = array.null_count == len(array)
                arrays.append(pa.nulls(len(array), field.type) if blank else array.cast(field.type))
            except pa.ArrowException as error:
                raise UsageError(
                    f"The captures' column {field.name} is not all {field.type}: {error}"
                ) from None
        return pa.table(arrays, schema=self.schema)

    def frame(self, table: pa.Table) -> pd.DataFrame:
        """Rows as a partition with the original dtypes. Columns that are not the user's are left out."""
        frame = to_frame(table.select(self.schema.names))
        for name, dtype in zip(self.schema.names, self.dtypes, strict=True):
            if name in self.pickled:
                values = [pickle.loads(value) for value in table[name].to_pylist()]
                frame[name] = pd.Series(
                    values, dtype=object if isinstance(dtype, pd.CategoricalDtype) else dtype
                )
            if isinstance(dtype, pd.CategoricalDtype):
                own_categories = name in self.unknown_categories and len(frame)
                frame[name] = frame[name].astype("category" if own_categories else dtype)
            elif frame[name].dtype != dtype:
                frame[name] = _restored(table[name], frame[name], dtype)
        frame.columns = pd.Index(self.labels)
        frame.attrs = self.attrs
        return frame


def as_dask(captures: dd.DataFrame | pd.DataFrame, needs: Sequence[str], purpose: str) -> dd.DataFrame:
    """`captures` as a Dask dataframe with the columns that the function `purpose` needs."""
    if not isinstance(captures, dd.DataFrame | pd.DataFrame):
        raise UsageError(f"{purpose} takes a Dask or pandas dataframe, not {type(captures).__name__}.")
    frame = captures
    if isinstance(frame, pd.DataFrame):
        with dask.config.set({"dataframe.convert-string": False}):
            frame = dd.from_pandas(frame.reset_index(drop=True), chunksize=100_000, sort=False)
    for name, source, convert in _FROM_DOCUMENTS:
        if name in needs and name not in frame.columns and source in frame.columns:
            frame = frame.assign(**{name: convert(frame[source])})
    if lacking := [name for name in needs if name not in frame.columns]:
        raise UsageError(f"{purpose} needs the column {' and '.join(lacking)}, which the captures lack.")
    return frame


def like(captures: dd.DataFrame | pd.DataFrame, result: dd.DataFrame) -> dd.DataFrame:
    """The result without the columns that `as_dask` added."""
    return result if len(result.columns) == len(captures.columns) else result[list(captures.columns)]


def _arrow_type(name: str, dtype: Any) -> pa.DataType | None:
    if pd.api.types.is_object_dtype(dtype):
        return TEXT if name in CAPTURES.names and CAPTURES.field(name).type == TEXT else None
    if isinstance(dtype, pd.CategoricalDtype):
        return _arrow_type(name, dtype.categories.dtype)
    try:
        kind = pa.array(pd.Series([], dtype=dtype)).type
    except (pa.ArrowException, TypeError):
        return None
    if pa.types.is_string(kind):
        return TEXT
    unsortable = pa.types.is_nested, pa.types.is_dictionary, pa.types.is_float16, pa.types.is_null
    return None if isinstance(kind, pa.BaseExtensionType) or any(test(kind) for test in unsortable) else kind


def _restored(column: pa.ChunkedArray, plain: pd.Series, dtype: Any) -> Any:
    if isinstance(dtype, pd.ArrowDtype):
        return pd.arrays.ArrowExtensionArray(column.cast(dtype.pyarrow_dtype))
    if pd.api.types.is_object_dtype(dtype):
        return pd.Series(column.to_pylist(), dtype=object)
    if hasattr(dtype, "__from_arrow__"):  # straight from Arrow: a float on the way would round large integers
        return dtype.__from_arrow__(column)
    return plain if column.null_count and dtype.kind in "iub" else plain.astype(dtype)


class ScratchNotice:
    """Warns that scratch files are being used, only once for a whole chain of reductions."""

    def __init__(self, captures: dd.DataFrame, max_buffer: int) -> None:
        if not pd.api.types.is_integer(max_buffer) or max_buffer < 1:
            raise UsageError(f"max_buffer is a number of records, 1 or more, not {max_buffer!r}.")
        self._captures = captures
        self._max_buffer: int = max_buffer
        # The name for the tasks that read this step's result. It tells later steps whether to warn.
        self.task_name: str = "read-stored"

    def __call__(self, rows: int) -> None:
        if rows <= self._max_buffer or self.task_name == _READ_SCRATCH:
            return
        self.task_name = _READ_SCRATCH
        if not any(_READ_SCRATCH in str(key) for key in self._captures.__dask_graph__()):
            place = "the workers' temporary folders" if current_client() else scratch_root()
            log.warning(f"Past --max-buffer ({self._max_buffer:,} records): using scratch files in {place}.")


def without(
    frame: dd.DataFrame, columns: Columns, listed: StoredTable, notice: ScratchNotice, max_buffer: int
) -> dd.DataFrame:
    """The rows of `frame` that `listed` does not name, in their order. Its one column is the key. It is released."""
    (key,) = listed.schema.names
    with ExitStack() as always, ExitStack() as on_error:
        always.callback(listed.release)
        always.enter_context(showing_progress("reading captures"))
        if listed.num_rows <= rows_per_task([listed], max_buffer):
            # Every task can hold all the keys, so nothing needs shuffling.
            keys = listed.range_task("listed-keys", _key_list, 0, listed.num_rows)
            convert = partial(_not_listed, columns, key)
            kept = store(frame, columns.schema, convert, keys, max_buffer=max_buffer, on_rows=notice)
            return kept.to_frame(columns.frame, notice.task_name)
        stored = store(frame, columns.schema, columns.table, max_buffer=max_buffer, on_rows=notice)
        on_error.callback(stored.release)
        notice(listed.num_rows + stored.num_rows)
        name = notice.task_name
        always.enter_context(showing_progress("comparing captures"))
        result = anti_join(stored, listed, key, convert=columns.frame, name=name, max_buffer=max_buffer)
        on_error.pop_all()
    return result


def _key_list(read: Callable[[], Iterable[pa.Table]]) -> pa.Array:
    return pa.concat_tables(read())[0].combine_chunks()


def _not_listed(columns: Columns, key: str, partition: pd.DataFrame, listed: pa.Array) -> pa.Table:
    captures = columns.table(partition)
    return captures.filter(pc.invert(pc.is_in(captures[key], listed)))
