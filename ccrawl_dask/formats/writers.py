"""Writing tables as JSON Lines, JSON, CSV, TSV, Parquet, bare URLs, or columns for a terminal.

An unfinished answer in a pipe is marked, so that our readers refuse it. After exit 75, JSON Lines stay valid and
end in a space and a tab, and Parquet has no mark. After an error, they end in a cut line and lack a footer.
In both cases a JSON array is left open, and CSV, TSV and URLs end in a cut line.
"""

from __future__ import annotations

import contextlib
import json
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.formats.streams import joined
from ccrawl_dask.schema import CAPTURES, INPUT_URL, TEXT

_BATCH_ROWS = 20_000
_ROW_GROUP_ROWS, _ROW_GROUP_BYTES = 100_000, 48 << 20
_PLAIN = bytes(set(range(0x20, 0x7F)) - set(b'"\\'))
_CONTROLS = r"[\x00-\x1f\x7f-\x9f]"
# One process writes all the rows, so dictionaries and statistics are made only for the columns that they help.
_FEW_VALUES = ("crawl", "mime", "mime-detected", "status", "languages", "encoding", "truncated")
_WORTH_STATISTICS = ("crawl", "urlkey", "timestamp", "status")
_NOT_QUOTED = (pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_nested)
_TERMINAL_COLUMNS = ("crawl", "timestamp", "status", "mime", "languages", "url")


class Writer:
    """Writes tables of one schema to a binary stream, which it leaves open."""

    _CUT_LINE = b'"incomplete'

    def __init__(self, stream: IO[bytes], schema: pa.Schema) -> None:
        self.stream, self.schema, self.rows = stream, schema, 0
        # Set this to keep `open_file` from saving the file.
        self.discarded = False

    def write(self, table: pa.Table) -> None:
        for start in range(0, len(table), _BATCH_ROWS):
            batch = table.select(self.schema.names).slice(start, _BATCH_ROWS)
            self._write(batch)
            self.rows += len(batch)
        self.stream.flush()

    def finish(self, whole: bool = True) -> None:
        """End the output. If not `whole`, mark it as incomplete where the format allows."""
        if not whole:
            self.abandon()

    def abandon(self) -> None:
        """End the output so that readers refuse it as cut off."""
        if self.rows:
            self.stream.write(self._CUT_LINE)

    def _write(self, table: pa.Table) -> None:
        raise NotImplementedError


class _JsonLines(Writer):
    """Each line's end is held back until the next line, so that the last can still be marked."""

    _CUT_LINE = b'\n{"incomplete": "'

    def _write(self, table: pa.Table) -> None:
        self.stream.write(_json_objects(table, "\n")[0 if self.rows else 1 :])

    def finish(self, whole: bool = True) -> None:
        if self.rows:
            # Valid JSON Lines either way, but our own reader refuses a stream that ends in a space and a tab.
            self.stream.write(b"\n" if whole else b" \t")


class _Json(Writer):
    """One array. After an incomplete run it is left unclosed, so that every JSON reader refuses the file."""

    _CUT_LINE = b","

    def _write(self, table: pa.Table) -> None:
        objects = _json_objects(table, ",\n")
        self.stream.write(objects if self.rows else b"[" + objects[1:])

    def finish(self, whole: bool = True) -> None:
        if whole:
            self.stream.write(b"\n]\n" if self.rows else b"[]\n")
        super().finish(whole)


class _Csv(Writer):
    _DELIMITER = ","

    def _write(self, table: pa.Table) -> None:
        # A spreadsheet shows a cell that starts with an apostrophe as text.
        columns = [
            pc.replace_substring_regex(column, r"^(\s*[-=+@]|[\t\r])", r"'\1")
            if column.type == TEXT
            else column
            for column in map(_flat, table.columns)
        ]
        lines = self._lines(pa.table(columns, table.column_names))
        self.stream.write((b"" if self.rows else self._header()) + lines)

    def _lines(self, table: pa.Table) -> bytes:
        from pyarrow import csv

        sink = pa.BufferOutputStream()
        csv.write_csv(table, sink, csv.WriteOptions(include_header=False))
        return sink.getvalue().to_pybytes()

    def _header(self) -> bytes:
        return self._DELIMITER.join(self.schema.names).encode() + b"\n"

    def finish(self, whole: bool = True) -> None:
        if not self.rows:
            self.stream.write(self._header())
        super().finish(whole)


class _Tsv(_Csv):
    """Cells are bare, for `cut` and `awk`. Only one with a tab, a line break or a quote is quoted as in CSV."""

    _DELIMITER = "\t"

    def _lines(self, table: pa.Table) -> bytes:
        cells: list[Any] = []
        for column in table.columns:
            text = column.combine_chunks().cast(TEXT).fill_null("")
            quoted = _concatenated('"', pc.replace_substring(text, '"', '""'), '"')
            cells += [pc.if_else(pc.match_substring_regex(text, r'["\t\r\n]'), quoted, text), "\t"]
        return _as_bytes(*cells[:-1], "\n")


class _Parquet(Writer):
    def __init__(self, stream: IO[bytes], schema: pa.Schema) -> None:
        from pyarrow import parquet

        super().__init__(stream, schema)
        self._sink = _Detachable(stream)
        self._writer = parquet.ParquetWriter(
            self._sink,
            schema,
            compression="zstd",
            use_dictionary=[name for name in schema.names if name in _FEW_VALUES],
            write_statistics=[name for name in schema.names if name in _WORTH_STATISTICS],
        )
        self._waiting: list[pa.Table] = []

    def _write(self, table: pa.Table) -> None:
        self._waiting.append(table)
        if (
            sum(map(len, self._waiting)) >= _ROW_GROUP_ROWS
            or sum(one.nbytes for one in self._waiting) > _ROW_GROUP_BYTES
        ):
            self._write_group()

    def _write_group(self) -> None:
        waiting, self._waiting = self._waiting, []
        if waiting:
            self._writer.write_table(pa.concat_tables(waiting).cast(self.schema))

    def finish(self, whole: bool = True) -> None:
        self._write_group()
        self._writer.close()

    def abandon(self) -> None:
        self._sink.stream = None
        with contextlib.suppress(OSError, pa.ArrowException):
            self._writer.close()


class _Detachable:
    """A stream that can drop its writes. pyarrow always writes a footer, which makes a cut file readable."""

    closed = False

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream: IO[bytes] | None = stream

    def write(self, data: bytes) -> None:
        if self.stream is not None:
            self.stream.write(data)


class _Urls(Writer):
    def _write(self, table: pa.Table) -> None:
        urls = table["url" if "url" in table.column_names else "input_url"].combine_chunks()
        self.stream.write(_as_bytes(_printable(urls), "\n"))


class _Columns(Writer):
    """Aligned columns. Rows are shown as they come, so a column can widen on the way down."""

    def _write(self, table: pa.Table) -> None:
        # All the columns of a capture are too wide for a terminal. A choice of columns is shown as it is.
        everything = table.column_names[: len(CAPTURES)] == CAPTURES.names
        further = [name for name in table.column_names[len(CAPTURES) :] if name != INPUT_URL.name]
        names = [*_TERMINAL_COLUMNS, *further] if everything else table.column_names
        if not self.rows:
            self._widths = dict.fromkeys(names, 0)
        cells: list[Any] = []
        for name in names:
            heading = pa.array([] if self.rows else [name.upper()], TEXT)
            column = pa.concat_arrays([heading, _printable(table[name].combine_chunks())])
            self._widths[name] = max(self._widths[name], pc.max(pc.utf8_length(column)).as_py())
            cells += [column, "\n"] if name == names[-1] else [pc.utf8_rpad(column, self._widths[name] + 2)]
        self.stream.write(_as_bytes(*cells))


WRITERS: dict[str, type[Writer]] = {
    "table": _Columns,
    "jsonl": _JsonLines,
    "json": _Json,
    "csv": _Csv,
    "tsv": _Tsv,
    "parquet": _Parquet,
    "url": _Urls,
}


def _concatenated(*pieces: Any) -> pa.Array:
    """For each row, these columns and constant strings as one text."""
    texts = [pa.scalar(piece, TEXT) if isinstance(piece, str) else piece for piece in (*pieces, "")]
    return pc.binary_join_element_wise(*texts)


def _as_bytes(*pieces: Any) -> bytes:
    return bytes(joined(_concatenated(*pieces)))


def _json_objects(table: pa.Table, separator: str) -> bytes:
    """Each row as a JSON object, with `separator` before it."""
    pieces: list[Any] = []
    for name in table.column_names:
        opening = "," if pieces else separator + "{"
        pieces += [f"{opening}{json.dumps(name)}:", _json_values(table[name].combine_chunks())]
    return _as_bytes(*pieces, "}")


def _json_values(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        # JSON has no NaN, and 1.0 must not be read back as an integer.
        numbers = pc.if_else(pc.is_finite(column), column, None).cast(TEXT)
        return pc.replace_substring_regex(numbers, "^(-?[0-9]+)$", r"\1.0").fill_null("null")
    if any(test(column.type) for test in _NOT_QUOTED):
        return _flat(column).cast(TEXT).fill_null("null")
    column = _flat(column).cast(TEXT)
    values = _concatenated('"', column, '"')
    if bytes(joined(column)).translate(None, _PLAIN):
        awkward = pc.match_substring_regex(column, r'[^ -~]|["\\]').fill_null(False)
        escaped = pa.array(map(json.dumps, column.filter(awkward).to_pylist()), TEXT)
        values = pc.replace_with_mask(values, awkward, escaped)
    return values.fill_null("null")


def _flat(column: pa.Array) -> pa.Array:
    """A kept column of lists or objects as JSON, and one of bytes in hexadecimal. Any other stays as it is."""

    def spelled(value: object) -> str:
        return value.hex() if isinstance(value, bytes) else str(value)

    if pa.types.is_nested(column.type):
        spell = partial(json.dumps, default=spelled)
    elif "binary" in str(column.type) or isinstance(column.type, pa.BaseExtensionType):
        spell = partial(spelled)
    else:
        return column
    return pa.array([None if value is None else spell(value) for value in column.to_pylist()], TEXT)


def _printable(column: pa.Array) -> pa.Array:
    """Replace control characters, so that a crawled URL cannot send escape codes or start a new line."""
    return pc.replace_substring_regex(_flat(column).cast(TEXT).fill_null("-"), _CONTROLS, "\ufffd")
