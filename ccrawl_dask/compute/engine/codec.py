"""Arrow tables as compressed bytes, in Arrow's IPC stream format."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import pyarrow as pa


def compress(table: pa.Table) -> bytes:
    """The table as an IPC stream, compressed with zstd."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 1), use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table.combine_chunks())
    return bytes(sink.getvalue())


def decompress(streams: Iterable[bytes], schema: pa.Schema, columns: Sequence[str] | None = None) -> pa.Table:
    """The rows of compressed tables that all have `schema`. Only the named columns are decompressed."""
    names = list(columns or schema.names)
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=[*map(schema.get_field_index, names)])
    tables = [pa.ipc.open_stream(stream, options=options).read_all() for stream in streams]
    return pa.concat_tables(tables or [schema.empty_table()]).select(names)
