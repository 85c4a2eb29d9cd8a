"""JSON Lines and CDXJ, which is JSON Lines with a urlkey and a timestamp before each object."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.fields import INDEX_ROWS, STARTS, Kind, bare_name, field_of, find_fields
from ccrawl_dask.formats.keep_columns import position_of
from ccrawl_dask.formats.rows import Cells, Place, check_rows
from ccrawl_dask.formats.streams import first_bytes, joined, split_lines
from ccrawl_dask.schema import CAPTURES, TEXT

CDXJ_START = re.compile(r"(\S+) ([0-9]{4,17}) (?=\{)")
# What `search` puts in place of its last newline when rows are missing. Every line stays valid JSON.
INCOMPLETE_MARK = b" \t"
# Where a file with no final newline was joined to the next.
_BETWEEN_OBJECTS = re.compile(r'(?<=\})\s*(?=\{"|[^\s}]{1,4096} [0-9]{14} \{")')
_JSON_KEY = re.compile(r"""["']([\w -]{1,40})["']\s*:""")
_NUMBERS = ("offset", "length", "status", "timestamp")
# Arrow makes a column of every key that it meets, so rows with differing keys take quadratic time.
_LINES_AT_ONCE = 2048


class Number(str):
    """A number as it was written, because 1.2E+09 and 1200000000 are the same float."""


_DECODER = json.JSONDecoder(
    parse_float=Number, parse_int=Number, parse_constant=Number, object_pairs_hook=tuple, strict=False
)


def native(value: Any) -> Any:
    """A decoded value as `json.loads` would give it. A number too long for Arrow stays text."""
    if isinstance(value, Number):
        number = json.loads(value) if len(value) < 40 else str(value)
        return str(value) if isinstance(number, int) and abs(number) >= 2**63 else number
    if isinstance(value, tuple | dict):
        return {key: native(item) for key, item in dict(value).items()}
    return list(map(native, value)) if isinstance(value, list) else value


def parse_index_lines(data: bytes, name: str, crawl: str | None = None) -> pa.Table:
    """The captures in a block of CDXJ or a page of JSON Lines. Any other line is a `UsageError`."""
    schema = CAPTURES if crawl is None else CAPTURES.remove(0)
    place = Place(name)
    data = data if data.isascii() else data.decode(errors="replace").encode()
    cells = JsonLines().parse(split_lines(data), INDEX_ROWS, place, CAPTURES.names)
    table, skipped = check_rows(cells, INDEX_ROWS, place, schema)
    if skipped.lines:
        raise UsageError(f"{skipped.first}: this is not an index row")
    if crawl is None:
        return table
    return table.add_column(0, CAPTURES.field(0), pa.repeat(pa.scalar(crawl, TEXT), len(table)))


@dataclass(frozen=True)
class JsonLines:
    """One object a line, with or without CDXJ's key before it. `keyed` if the first line has one."""

    keyed: bool = False

    def parse(self, lines: pa.Array, kind: Kind, place: Place, fields: Collection[str]) -> Cells:
        """The cells of a block."""
        cells = _all_at_once(lines, kind, fields) if len(lines) else None
        return cells or _line_by_line(lines.to_pylist(), kind, place)

    def is_cut(self, line: str, above: str, has_newline: bool, kind: Kind) -> bool:
        """Whether `line`, the last of a file, is only the start of a row."""
        if _objects(line):
            return False
        line = line.strip()
        if not has_newline:
            return self.keyed or line.startswith("{")
        key = re.match(r'\{\s*"([^"]*)"', line)
        return bool(CDXJ_START.match(line) or (key and field_of(key[1], kind))) and not line.endswith("}")


def read_object(line: str) -> tuple[tuple[str, object], ...] | None:
    """The keys and values on a line, or None if it holds no object."""
    line = line.strip().lstrip("\ufeff\x1e").removesuffix(",")
    line = line[:-2] + "}" if line.endswith(",}") else line
    start = None if line.startswith("{") else CDXJ_START.match(line)
    try:
        pairs = _DECODER.decode(line[start.end() :] if start else line)
    except (ValueError, RecursionError):
        return None
    if not isinstance(pairs, tuple):
        return None
    if start:
        pairs = tuple(pair for pair in pairs if pair[0] not in ("urlkey", "timestamp"))
        return (("urlkey", start[1]), ("timestamp", start[2]), *pairs)
    return pairs


def _objects(line: str) -> list[tuple[tuple[str, object], ...]]:
    """The objects on a line, or none if it holds anything else."""
    if (pairs := read_object(line)) is not None:
        return [pairs]
    objects = [read_object(text) for text in _BETWEEN_OBJECTS.split(line)]
    return [] if None in objects else [pairs for pairs in objects if pairs is not None]


def _all_at_once(lines: pa.Array, kind: Kind, fields: Collection[str]) -> Cells | None:
    """The cells by Arrow's parser, or None unless every line is a row with the same types as the first."""
    columns = {}
    if first_bytes(lines)[0] != ord("{"):
        words = pc.split_pattern(lines, " ", max_splits=2)
        if len(words.values) != 3 * len(lines):
            return None
        columns["urlkey"], columns["timestamp"], lines = (pc.list_element(words, n) for n in range(3))
        if (
            pc.ascii_is_decimal(columns["timestamp"]).false_count
            or pc.binary_length(lines).to_numpy().min() < 1
        ):
            return None
    table = _read_objects(lines, kind)
    if table is None:
        return None
    names = table.column_names
    for field, (position, *repeats) in find_fields(names, kind).items():
        if field in columns or field not in fields:
            continue
        column = table.column(position).combine_chunks()
        if repeats or pa.types.is_floating(column.type) or pa.types.is_nested(column.type):
            return None
        # Rows that name one field differently, as when two files were joined.
        if column.null_count and sum((field_of(name, kind) or "?")[0] == field for name in names) > 1:
            return None
        columns[field] = column
    for name, source in kind.kept:
        if name in fields and (at := position_of(source, names)) is not None:
            columns[name] = column = table.column(at).combine_chunks()
            # Arrow rounds an integer that is too large for it.
            if pa.types.is_floating(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53:
                return None
    return Cells(columns, np.arange(len(lines)))


def _read_objects(lines: pa.Array, kind: Kind) -> pa.Table | None:
    """The columns that hold a field, or are kept."""
    kept = {bare_name(source) for _, source in kind.kept}

    def is_wanted(name: str) -> bool:
        return bool(field_of(name, kind) or (kept and bare_name(name) in kept))

    if (first_bytes(lines) != ord("{")).any():
        return None
    try:
        first = json.loads(lines[0].as_py())
        # Without this Arrow would turn text that looks like a date into one.
        texts = pa.schema((name, TEXT) for name, value in first.items() if isinstance(value, str))
        tables = []
        for start in range(0, len(lines), _LINES_AT_ONCE):
            data = joined(lines[start : start + _LINES_AT_ONCE])
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data)),
                pyarrow.json.ParseOptions(explicit_schema=texts),
            )
            tables.append(table.select([n for n, name in enumerate(table.column_names) if is_wanted(name)]))
        table = pa.concat_tables(tables, promote_options="permissive")
    except (ValueError, RecursionError, pa.ArrowException):
        return None
    if len(table) != len(lines) or any("timestamp[" in str(column.type) for column in table.schema):
        return None
    return table


def _line_by_line(lines: list[str], kind: Kind, place: Place) -> Cells:
    rows, numbers, others = [], [], []
    whole_rows: list[dict[str, object]] = []
    for number, line in enumerate(lines):
        if not line.strip():
            continue
        objects = _objects(line)
        if len(objects) > 1 and "}" + INCOMPLETE_MARK.decode() in line:
            raise UsageError(
                f"{place.at(number)}: the command that wrote this line ended incomplete; run it again"
            )
        if not objects and not kind.is_list:
            others.append(number)
            continue
        try:
            found = [_row(pairs, kind) for pairs in objects] or [{"url": line}]
        except ValueError as error:
            raise UsageError(f"{place.at(number)}: {error}") from None
        rows += found
        whole_rows += map(dict, objects or [()]) if kind.kept else ()
        numbers += [number] * len(found)
    columns = {field: _column([row.get(field) for row in rows]) for field in set().union(*rows)}
    for name, source in kind.kept:
        keys = list({key: None for row in whole_rows for key in row})
        if (at := position_of(source, keys)) is not None:
            columns[name] = _kept_column([row.get(keys[at]) for row in whole_rows])
    whole_line = lines[numbers[0]] if numbers else '{"'
    damaged = {number for number in others if _is_damaged_json(lines[number], whole_line, kind)}
    return Cells(columns, np.array(numbers, np.int64), sorted({*others} - damaged), sorted(damaged))


def _row(pairs: tuple[tuple[str, object], ...], kind: Kind) -> dict[str, str]:
    row: dict[str, str] = {}
    ranks: dict[str, int] = {}
    for name, value in pairs:
        found = field_of(name, kind)
        if not found or value is None:
            continue
        field, rank = found
        text = value if isinstance(value, str) else _text(value, field)
        if rank == ranks.get(field) and text != row[field]:
            raise ValueError(f"{field} is given twice, with different values")
        if rank <= ranks.get(field, rank):
            row[field], ranks[field] = text, rank
    return row


def _text(value: object, field: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if field not in _NUMBERS and isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ",".join(value)
    return "[...]" if field in _NUMBERS else ""


def _kept_column(values: list[Any]) -> pa.Array:
    """The values in their one type. If they have several, or one that Arrow cannot hold, as text."""
    values = list(map(native, values))
    try:
        return pa.array(values)
    except (pa.ArrowException, UnicodeEncodeError):
        return _column([value if isinstance(value, str | None) else json.dumps(value) for value in values])


def _column(values: list[str | None]) -> pa.Array:
    try:
        return pa.array(values, TEXT)
    except UnicodeEncodeError:  # half of a surrogate pair, which JSON can hold and UTF-8 cannot
        return pa.array([value and value.encode(errors="replace").decode() for value in values], TEXT)


def _is_damaged_json(line: str, whole_line: str, kind: Kind) -> bool:
    """Whether a line that is not valid JSON was a row. `whole_line` is a row of the same file."""
    line, whole_line = line.strip(" \t\r\n\0\ufeff"), whole_line.strip()
    if line.startswith(("#", "//")) or not line:
        return False
    fields = {named[0] for key in _JSON_KEY.findall(line) if (named := field_of(key, kind))}
    if line.startswith("{"):
        first_key = whole_line.partition(":")[0] + ":"
        return bool(fields) or first_key.startswith(line) or line.startswith(first_key)
    is_end_of_row = line.endswith('"}') and "{" not in line
    is_start_of_cdxj = not whole_line.startswith("{") and STARTS["urlkey"].search(line)
    return bool(is_end_of_row or is_start_of_cdxj or fields & {*kind.required})
