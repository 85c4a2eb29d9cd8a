"""Convert a user's dataframe to Arrow and back, whatever columns they have added."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from ccrawl_dask.errors import UsageError
from ccrawl_dask.schema import CAPTURES, TEXT, to_frame


@dataclass(frozen=True)
class Columns:
    """A frame's columns as Arrow fields that can all be sorted, and the dtypes to restore afterwards."""

    labels: tuple[Any, ...]
    dtypes: tuple[Any, ...]
    schema: pa.Schema
    pickled: frozenset[str]  # Python objects and nested values, which Arrow cannot hold or cannot sort
    unknown_categories: frozenset[str]  # categorical columns whose categories differ between partitions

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
        return cls(
            tuple(frame.columns), dtypes, schema, frozenset(n for n in names if types[n] is None), unknown
        )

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
        return frame


def as_dask(captures: dd.DataFrame | pd.DataFrame, needs: Sequence[str], purpose: str) -> dd.DataFrame:
    """`captures` as a Dask dataframe. Raises if it lacks a column that the function `purpose` needs."""
    if not isinstance(captures, dd.DataFrame | pd.DataFrame):
        raise UsageError(f"{purpose} takes a Dask or pandas dataframe, not {type(captures).__name__}.")
    if lacking := [name for name in needs if name not in captures.columns]:
        raise UsageError(f"{purpose} needs the column {' and '.join(lacking)}, which the captures lack.")
    if isinstance(captures, dd.DataFrame):
        return captures
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(captures.reset_index(drop=True), chunksize=100_000, sort=False)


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
