"""The columns that pass between stages, and the one way between Arrow tables and pandas frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

if TYPE_CHECKING:
    import pandas as pd

# The layout that pandas keeps its strings in, so that converting either way copies nothing.
TEXT = pa.large_string()

# The key in a frame's `attrs` that lists the columns of the user's own input.
KEPT = "ccrawl_dask kept columns"

# One row of an index, from any source. What a source lacks is null.
CAPTURES = pa.schema(
    [
        ("crawl", TEXT),
        ("urlkey", TEXT),
        ("timestamp", TEXT),  # 14 digits, UTC
        ("url", TEXT),
        ("mime", TEXT),
        ("mime-detected", TEXT),
        ("status", pa.int16()),
        ("digest", TEXT),  # bare base32, no "sha1:"
        ("length", pa.int64()),
        ("offset", pa.int64()),
        ("filename", TEXT),
        ("languages", TEXT),
        ("encoding", TEXT),
        ("redirect", TEXT),
        ("truncated", TEXT),
    ]
)

# The user's own spelling of a URL. Captures that came from a URL list end with it, and so does their dataset.
INPUT_URL = pa.field("input_url", TEXT)

# What `fetch` gives: the fields of `Record`, the location, and `reason` and `detail` if there is no record.
RECORDS = pa.schema(
    [
        ("url", TEXT),
        ("status", pa.int16()),
        ("content_type", TEXT),
        ("body", pa.large_binary()),
        ("headers", pa.large_binary()),
        ("is_html", pa.bool_()),
        ("type", TEXT),
        ("record_id", TEXT),
        ("fetch_time", pa.timestamp("us", "UTC")),
        ("digest", TEXT),
        ("truncated", TEXT),
        ("crawl", TEXT),
        ("filename", TEXT),
        ("offset", pa.int64()),
        ("length", pa.int64()),
        ("reason", TEXT),
        ("detail", TEXT),
    ]
)

# The first twelve columns are those of the Go tool `ccrawl`, so that readers of its datasets read ours.
DOCUMENTS = pa.schema(
    [
        ("doc_id", pa.string()),
        ("url", pa.string()),
        ("host", pa.string()),
        ("crawl_date", pa.string()),
        ("warc_record_id", pa.string()),
        ("html_length", pa.int64()),
        ("markdown_length", pa.int64()),
        ("markdown", pa.string()),
        ("language", pa.string()),
        ("language_confidence", pa.float64()),
        ("extractor", pa.string()),
        ("simhash", pa.uint64()),
        ("title", pa.string()),
        ("crawl", pa.string()),
        ("fetch_time", pa.timestamp("us", "UTC")),
        ("content_digest", pa.string()),
        ("truncated", pa.string()),
        ("warc_filename", pa.string()),
        ("warc_record_offset", pa.int64()),
        ("warc_record_length", pa.int64()),
    ]
)

# Dataset format 2 adds these after the columns above, and after `input_url`.
METADATA = pa.schema(
    (name, pa.string())
    for name in ("media_type", "published", "author", "description", "canonical_url", "license", "opt_out")
)

# In a dataset these come first, in this order, and any other columns follow.
STANDARD_COLUMNS = pa.schema([*DOCUMENTS, INPUT_URL.with_type(pa.string()), *METADATA])

SKIPPED = pa.schema(
    [
        ("url", pa.string()),
        ("warc_filename", pa.string()),
        ("warc_record_offset", pa.int64()),
        ("warc_record_length", pa.int64()),
        ("reason", pa.string()),
        ("detail", pa.string()),
    ]
)


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """The table with these columns replaced or added.

    >>> with_columns(pa.table({"a": [1], "b": [2]}), a=[3], c=["x"]).to_pylist()
    [{'a': 3, 'b': 2, 'c': 'x'}]
    """
    return pa.table({**dict(zip(table.column_names, table.columns, strict=True)), **columns})


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The schema's columns of `table`, with nulls for those that it lacks."""
    found = dict(zip(table.column_names, table.columns, strict=True))
    columns = [found.get(field.name) or pa.nulls(len(table), field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def text_hashes(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A 64-bit hash of each text, which is the same in every process. A null counts as the empty text."""
    from pandas.util import hash_array

    return hash_array(texts.fill_null("").to_numpy(zero_copy_only=False), categorize=False)


def bounds_and_bytes(texts: pa.Array) -> tuple[np.ndarray, pa.Buffer]:
    """The buffers of a `TEXT` array, without a copy. Value n is `data[bounds[n] : bounds[n + 1]]`."""
    _, offsets, data = texts.buffers()
    return np.frombuffer(offsets, np.int64, len(texts) + 1, texts.offset * 8), data or pa.py_buffer(b"")


def to_frame(table: pa.Table, nullable: bool = False, kept: Sequence[str] = ()) -> pd.DataFrame:
    """A frame whose dtypes follow from the schema alone, never from the values, as Dask's `meta` needs.

    64-bit integers may hold nulls only if `nullable`. The columns `kept` are the user's own, and of any type.
    """
    import pandas as pd

    dtypes = {
        pa.string(): pd.StringDtype("pyarrow"),
        TEXT: pd.StringDtype("pyarrow"),
        pa.int16(): pd.Int16Dtype(),
        pa.binary(): pd.ArrowDtype(pa.binary()),
        pa.large_binary(): pd.ArrowDtype(pa.large_binary()),
    }
    if nullable:
        dtypes |= {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    kept = [name for name in table.column_names if name in kept]
    frame = table.drop_columns(kept).to_pandas(
        types_mapper=dtypes.get, use_threads=False, ignore_metadata=True
    )
    for name in kept:
        frame.insert(table.column_names.index(name), name, table[name].to_pandas(types_mapper=_kept_dtype))
    if kept:
        frame.attrs[KEPT] = kept
    return frame


def _kept_dtype(kind: pa.DataType) -> Any:
    """A dtype that holds every value and null of this type. None where pandas' default does."""
    import pandas as pd

    if pa.types.is_floating(kind) or pa.types.is_timestamp(kind):
        return None
    if pa.types.is_integer(kind):
        return pd.api.types.pandas_dtype(str(kind).replace("u", "U").replace("i", "I"))
    return {TEXT: pd.StringDtype("pyarrow"), pa.bool_(): pd.BooleanDtype()}.get(kind) or pd.ArrowDtype(kind)


def empty_frame(schema: pa.Schema, kept: Sequence[str] = ()) -> pd.DataFrame:
    """The `meta` of a Dask dataframe with these columns."""
    return to_frame(schema.empty_table(), kept=kept)


def to_table(frame: pd.DataFrame, schema: pa.Schema) -> pa.Table:
    """The schema's columns of `frame`, with nulls for those that it lacks."""
    columns = [
        pa.array(frame[field.name], from_pandas=True).cast(field.type)
        if field.name in frame.columns
        else pa.nulls(len(frame), field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def document_fields(names: str) -> list[pa.Field]:
    """The standard columns that have these names, which are separated by spaces."""
    return [STANDARD_COLUMNS.field(name) for name in names.split()]


def from_series(values: pd.Series) -> pa.Array | pa.ChunkedArray:
    """A column as a dataset stores it: text as plain strings, and categories as their values."""
    array = pa.array(values, from_pandas=True)
    kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    return array.cast(pa.string() if kind == TEXT else kind)
