"""Arrow tables as compressed bytes, in Arrow's IPC stream format.

The offsets of a text column all differ, so zstd is slow on them.
A long text column is therefore written as the lengths of its values, and their bytes end to end.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.schema import TEXT, bounds_and_bytes

# With fewer rows, converting a column takes longer than compressing its offsets.
_MIN_ROWS_FOR_LENGTHS = 8_000
_AS_LENGTHS = ["ccrawl-dask lengths", "ccrawl-dask bytes"]


def compress(table: pa.Table, quickly: bool = False) -> bytes:
    """The table as an IPC stream, compressed with zstd or, `quickly` but to half as much again, with LZ4."""
    table = table.combine_chunks()
    if len(table) >= _MIN_ROWS_FOR_LENGTHS:
        for number, field in enumerate(table.schema):
            if field.type == TEXT:
                table = table.set_column(number, field.name, _to_lengths(table[number].chunk(0)))
    sink = pa.BufferOutputStream()
    codec = pa.Codec("lz4") if quickly else pa.Codec("zstd", 1)
    options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def decompress(
    streams: Iterable[bytes], schema: pa.Schema | None = None, columns: Sequence[str] | None = None
) -> pa.Table:
    """The rows of compressed tables. Their `schema` is needed to choose `columns`, or if there may be no table."""
    numbers = sorted(set(map(schema.get_field_index, columns))) if schema and columns else None
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=numbers)
    tables = [_restored(pa.ipc.open_stream(stream, options=options).read_all()) for stream in streams]
    table = pa.concat_tables(tables) if tables else pa.schema(schema).empty_table()
    return table.select(columns) if columns else table


def _restored(table: pa.Table) -> pa.Table:
    for number, field in enumerate(table.schema):
        if pa.types.is_struct(field.type) and field.type.names == _AS_LENGTHS:
            table = table.set_column(number, field.name, _from_lengths(table[number].chunk(0)))
    return table


def _to_lengths(texts: pa.Array) -> pa.StructArray:
    bounds, data = bounds_and_bytes(texts)
    lengths = np.diff(bounds)
    lengths = lengths.astype(np.min_scalar_type(lengths.max()))
    joined = pa.Array.from_buffers(pa.large_binary(), 1, [None, pa.py_buffer(bounds[[0, -1]]), data])
    # A run-end encoded array gives all the rows one value, which is stored once.
    once = pa.RunEndEncodedArray.from_arrays([len(texts)], joined)
    nulls = texts.is_null() if texts.null_count else None
    return pa.StructArray.from_arrays([lengths, once], _AS_LENGTHS, mask=nulls)


def _from_lengths(column: pa.StructArray) -> pa.Array:
    bounds = np.zeros(len(column) + 1, np.int64)
    bounds[1:] = column.field(0).to_numpy()
    offsets = pc.cumulative_sum(bounds).buffers()[1]  # numpy's would hold the GIL
    validity, data = column.buffers()[0], column.field(1).values.buffers()[2]
    return pa.Array.from_buffers(TEXT, len(column), [validity, offsets, data])
