"""Rows as compressed bytes, for scratch files and the shuffle. Nothing in this form outlives its run.

Arrow's own compressed format spends a third of its time, and a sixth of its bytes, on the offsets of strings.
Here a string's length is one byte instead. And since zstd reads frames laid end to end as one, a column of
many blobs is unpacked in one call, straight into one array.
"""

from __future__ import annotations

import marshal
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

# The least that must be unpacked to read a row.
BLOB_ROWS = 32_768

# Each value has a one-byte mark: a string's length, or one of these.
_LONG, _NULL = 254, 255


class Blob(NamedTuple):
    """Some rows, compressed column by column."""

    data: bytes
    rows: int
    nbytes: int  # unpacked


class _Part(NamedTuple):
    """One column of one blob."""

    marks: bytes
    values: bytes
    size: int  # of the values, unpacked
    long_lengths: bytes = b""


def pack(table: pa.Table) -> list[Blob]:
    """Compress a table; an empty one gives no blob."""
    return pack_slices(table, [0, len(table)])[0]


def pack_slices(table: pa.Table, edges: Sequence[int]) -> list[list[Blob]]:
    """The blobs of each slice of the table, from one edge up to the next."""
    if not len(table):
        return [[] for _ in edges[1:]]
    packers = [_packer(_one_array(column)) for column in table.columns]

    def blob(start: int, stop: int) -> Blob:
        parts = [packer(start, stop) for packer in packers]
        nbytes = sum(part.size + 8 * (stop - start) for part in parts)
        return Blob(marshal.dumps([tuple(part) for part in parts]), stop - start, nbytes)

    return [
        [blob(start, min(end, start + BLOB_ROWS)) for start in range(begin, end, BLOB_ROWS)]
        for begin, end in pairwise(edges)
    ]


def unpack(blobs: Sequence[Blob], schema: pa.Schema, columns: Sequence[str] | None = None) -> pa.Table:
    """The rows of `blobs`. Columns that are not asked for are not decompressed."""
    wanted = schema if columns is None else pa.schema([schema.field(name) for name in columns])
    if not blobs:
        return wanted.empty_table()
    parts = list(zip(*(marshal.loads(blob.data) for blob in blobs), strict=True))
    rows = sum(blob.rows for blob in blobs)
    arrays = [_unpack_column(parts[schema.get_field_index(field.name)], field.type, rows) for field in wanted]
    return pa.table(arrays, schema=wanted)


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _packer(array: pa.Array) -> Callable[[int, int], _Part]:
    """A function that packs any slice of the array; what its calls would share is done once, here."""
    compress = partial(pa.Codec("zstd", 1).compress, asbytes=True)
    if pa.types.is_large_string(array.type):
        offsets = np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, array.offset * 8)
        lengths = np.diff(offsets)
        marks = np.minimum(lengths, _LONG).astype(np.uint8)
        if array.null_count:
            nulls = np.asarray(array.is_null())
            if lengths[nulls].any():  # a null may still span bytes, which its mark could not skip
                return _packer(array.take(np.arange(len(array))))
            marks[nulls] = _NULL
        any_long = bool((marks == _LONG).any())
    elif pa.types.is_integer(array.type):
        offsets = (np.arange(len(array) + 1) + array.offset) * array.type.byte_width
        marks = np.asarray(array.is_null()).view(np.uint8) * np.uint8(_NULL)
        any_long = False
    else:
        return partial(_pack_as_stream, array)
    values = memoryview(array.buffers()[-1] or b"")

    def packer(start: int, stop: int) -> _Part:
        data = values[offsets[start] : offsets[stop]]
        long = lengths[start:stop][marks[start:stop] == _LONG].tobytes() if any_long else b""
        return _Part(compress(marks[start:stop]), compress(data) if data else b"", len(data), long)

    return packer


def _pack_as_stream(array: pa.Array, start: int, stop: int) -> _Part:
    batch = pa.record_batch([array[start:stop]], ["values"])
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return _Part(b"", sink.getvalue().to_pybytes(), batch.nbytes)


def _unpack_column(parts: Sequence[tuple[Any, ...]], kind: pa.DataType, rows: int) -> pa.Array:
    packed_marks, packed_values, sizes, long_lengths = zip(*parts, strict=True)
    if not (pa.types.is_large_string(kind) or pa.types.is_integer(kind)):
        options = pa.ipc.IpcReadOptions(use_threads=False)
        streams = (pa.ipc.open_stream(stream, options=options) for stream in packed_values)
        return pa.concat_arrays([stream.read_next_batch().column(0) for stream in streams])
    decompress = pa.Codec("zstd").decompress
    marks = np.frombuffer(decompress(b"".join(packed_marks), rows), np.uint8)
    values = decompress(b"".join(packed_values), sum(sizes)) if any(sizes) else pa.py_buffer(b"")
    present = marks != _NULL
    validity = None if present.all() else pa.py_buffer(np.packbits(present, bitorder="little"))
    if pa.types.is_integer(kind):
        return pa.Array.from_buffers(kind, rows, [validity, values])
    offsets = np.zeros(rows + 1, np.int64)
    offsets[1:] = marks * present
    if any(long_lengths):
        offsets[1:][marks == _LONG] = np.frombuffer(b"".join(long_lengths), np.int64)
    return pa.Array.from_buffers(kind, rows, [validity, pa.py_buffer(offsets.cumsum(out=offsets)), values])
