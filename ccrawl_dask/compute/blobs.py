"""Rows as compressed bytes, for scratch files and the shuffle. No other version reads this form.

Arrow's own compressed format spends a third of its time, and a sixth of its bytes, on the offsets of strings.
Here a string's length is one byte instead. And since zstd reads frames laid end to end as one, a column of
many blobs is unpacked in one call, straight into one array.
"""

from __future__ import annotations

import marshal
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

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


@dataclass(frozen=True)
class Packed:
    """Rows that are still compressed, with the few methods of an Arrow table that a shuffle needs.

    Each column is unpacked when it is asked for, so rows can be reordered and packed again while only one
    column of them is in memory.
    """

    schema: pa.Schema
    parts: Sequence[Sequence[tuple[Any, ...]]]  # by column, then by blob
    stored_rows: int
    places: np.ndarray | None = None  # of these rows among the stored ones

    @classmethod
    def of(cls, blobs: Sequence[Blob], schema: pa.Schema) -> Packed:
        parts = list(zip(*(marshal.loads(blob.data) for blob in blobs), strict=True))
        return cls(schema, parts, sum(blob.rows for blob in blobs))

    def __len__(self) -> int:
        return self.stored_rows if self.places is None else len(self.places)

    def take(self, places: np.ndarray) -> Packed:
        """These rows, in this order. Nothing is unpacked yet."""
        return replace(self, places=places if self.places is None else self.places[places])

    def column(self, name: str) -> pa.Array:
        """One column, unpacked."""
        index = self.schema.get_field_index(name)
        if not len(self):
            return pa.array([], self.schema.types[index])
        array = _unpack_column(self.parts[index], self.schema.types[index], self.stored_rows)
        return array if self.places is None else array.take(self.places)

    def select(self, names: Sequence[str]) -> pa.Table:
        """These columns, unpacked."""
        return pa.table(
            [self.column(name) for name in names], schema=pa.schema(map(self.schema.field, names))
        )


Rows: TypeAlias = Packed | pa.Table


def pack(table: pa.Table) -> list[Blob]:
    """Compress a table; an empty one gives no blob."""
    return [blob for _, blob in pack_slices(table, [0, len(table)])]


def pack_slices(rows: Rows, edges: Sequence[int]) -> list[tuple[int, Blob]]:
    """Blobs of the slices from each edge up to the next, each with the number of its slice."""
    spans = [
        (number, start, min(end, start + BLOB_ROWS))
        for number, (begin, end) in enumerate(pairwise(edges))
        for start in range(begin, end, BLOB_ROWS)
    ]
    by_blob: list[list[_Part]] = [[] for _ in spans]
    for name in rows.schema.names if spans else ():
        packer = _packer(_one_array(rows.column(name)))
        for parts, (_, start, stop) in zip(by_blob, spans, strict=True):
            parts.append(packer(start, stop))
    return [
        (number, _blob(parts, stop - start))
        for parts, (number, start, stop) in zip(by_blob, spans, strict=True)
    ]


def unpack(blobs: Sequence[Blob], schema: pa.Schema) -> pa.Table:
    """The rows of `blobs`."""
    return Packed.of(blobs, schema).select(schema.names)


def _blob(parts: list[_Part], rows: int) -> Blob:
    return Blob(marshal.dumps([*map(tuple, parts)]), rows, sum(part.size + 8 * rows for part in parts))


def _one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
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
