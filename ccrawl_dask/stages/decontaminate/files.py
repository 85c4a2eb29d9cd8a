"""Reading the items of benchmarks from JSON, JSON Lines, CSV and Parquet files, as they are published."""

from __future__ import annotations

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.delimited import split_cells
from ccrawl_dask.formats.fields import Kind, field_of
from ccrawl_dask.formats.json_document import as_json_lines
from ccrawl_dask.formats.local import LocalFiles
from ccrawl_dask.formats.parquet import MAGIC
from ccrawl_dask.formats.sources import InputFile, list_sources, split_paths
from ccrawl_dask.formats.streams import Utf8, decompressed, peek

# The columns that hold an item, best first, without case and punctuation.
_ITEM_COLUMNS = (
    *(
        "question",
        "stem",
        "questiontext",
        "questioncontent",
        "problem",
        "problemstatement",
        "prompt",
        "query",
    ),
    *("ctx", "goal", "premise", "sentence", "sentence1", "claim", "input", "inputs", "instruction", "turns"),
    *("questions", "problems", "prompts", "text", "content"),
)
_ITEMS = Kind("item", ("url",), (), _ITEM_COLUMNS, only_preferred=True)
# No row has this field, so each comes as it is written, and a list inside it is not taken for the table.
_ANY_JSON = Kind("item", ("item",), ())
_ID_COLUMN = re.compile(r"(?:(?:task|question|problem|unique|instance|item)[ _-]?)?id", re.I)
_WITH_COLUMN = re.compile(r"(.+):([^:/\\]+)")
_JSON_START = re.compile(rb"(?:\s|(?://|#|```)[^\n]*\n)*+(?:\{|\[\s*[\[{\"\]])")
# The last cell of each row in a table without a header, such as MMLU's and MGSM's.
_ANSWER = re.compile(r"[A-J]|-?\d[\d.,]*")
_MOST_TITLE_LINES, _MOST_LISTED_COLUMNS, _LONGEST_ID = 20, 30, 60
# With more files than this, a folder is one benchmark with a file for each item, as MATH is.
_MOST_BENCHMARKS_IN_A_FOLDER = 100
# Of all items together. The index takes about four bytes a character in each worker.
_MOST_CHARACTERS = 200_000_000


@dataclass(frozen=True)
class Benchmark:
    # The file's base name, with as many of its folders as tell it from the other files.
    name: str
    # A row without a text is an empty item, so that the items are numbered as the rows are.
    items: list[str]
    # What the file itself calls each item, or "".
    ids: list[str]


def path_and_column(value: str) -> tuple[str, str | None]:
    """
    >>> path_and_column("s3://bucket/test.csv:story"), path_and_column("s3://bucket/test.csv")
    (('s3://bucket/test.csv', 'story'), ('s3://bucket/test.csv', None))
    """
    match = _WITH_COLUMN.fullmatch(value)
    return (match[1], match[2]) if match and "?" not in value and not os.path.exists(value) else (value, None)


def read_benchmarks(values: Sequence[str], storage_options: dict[str, Any] | None) -> list[Benchmark]:
    """One for each file that these paths, folders or globs stand for, or for all the files of a large folder."""
    groups: dict[tuple[str, str | None], list[InputFile]] = {}
    for path, column in map(path_and_column, split_paths(values, storage_options)):
        if len(files := list_sources(path, storage_options)) > _MOST_BENCHMARKS_IN_A_FOLDER:
            groups[_common_folder(list(map(_place, files))), column] = files
        else:
            groups |= {(_place(file), column): [file] for file in files}
    benchmarks, characters = [], 0
    names = _short_names([place for place, _ in groups])
    for name, ((place, column), files) in zip(names, groups.items(), strict=True):
        benchmark = Benchmark(f"{name}:{column}" if column else name, [], [])
        for file in files:
            for item, own_id in _items(file, column):
                benchmark.items.append(item)
                benchmark.ids.append(" ".join(filter(None, [_place(file)[len(place) + 1 :], own_id])))
                if (characters := characters + len(item)) > _MOST_CHARACTERS:
                    raise UsageError(
                        f"with {file.name} the benchmarks have over {_MOST_CHARACTERS:,} characters: name only "
                        "their test sets, or curate in several runs"
                    )
        benchmarks.append(benchmark)
    return benchmarks


def _common_folder(paths: Sequence[str]) -> str:
    folder, last = min(paths), max(paths)
    while folder and not last.startswith(f"{folder}/"):
        folder = folder.rpartition("/")[0]
    return folder


def _place(file: InputFile) -> str:
    return file.name if file.filesystem else file.path


def _short_names(paths: Sequence[str]) -> list[str]:
    """
    >>> _short_names(["/data/gsm8k/test.jsonl", "/data/math/test.jsonl", "/data/arc.csv"])
    ['gsm8k/test.jsonl', 'math/test.jsonl', 'arc.csv']
    """
    pieces = {path: path.split("/") for path in paths}
    endings = Counter("/".join(one[start:]) for one in pieces.values() for start in range(len(one)))
    names = {}
    for path, one in pieces.items():
        candidates = ("/".join(one[start:]) for start in reversed(range(len(one))))
        names[path] = next((name for name in candidates if endings[name] == 1), path)
    return [names[path] for path in paths]


def _items(file: InputFile, column: str | None) -> Iterator[tuple[str, str]]:
    """Each item with its id. Of a row's columns, nested ones included, the best that has a text is read."""
    kind = _ITEMS
    if column:
        kind = replace(_ITEMS, preferred=(re.sub(r"[\W_]+", "", column.rpartition(".")[2].lower()),))
    seen: dict[str, None] = {}
    has_items = False
    for row in _rows(file, kind):
        if not column and isinstance(row, dict):
            # In Alpaca's layout either may hold the problem.
            parts = [row.get("instruction"), row.get("input")]
            if all(isinstance(part, str) for part in parts):
                row = {**row, "input": "\n\n".join(filter(None, parts))}
        fitting: dict[tuple[int, int], list[str]] = {}
        for path, text in _texts(row):
            if len(seen) < _MOST_LISTED_COLUMNS:
                seen[".".join(path)] = None
            if rank := _rank(path, kind):
                fitting.setdefault(rank, []).append(text)
        texts, has_items = fitting[min(fitting)] if fitting else [""], has_items or bool(fitting)
        yield from ((text, _id_of(row)) for text in texts)
    if not seen:
        raise UsageError(f"{file.name} holds no items")
    if not has_items:
        wanted = column or "question, problem, prompt, text or the like"
        listed = ", ".join(repr(name[:60]) for name in seen)
        raise UsageError(
            f"{file.name} has no text in a column named {wanted}. Its columns with text are {listed}: "
            "name the one with the items, as in FILE:COLUMN"
        )


def _rank(path: tuple[str, ...], kind: Kind) -> tuple[int, int] | None:
    """Lower for a better column. `prompt.content` ranks as `prompt`, and `question.choices.text` as `text`."""
    fields = [field_of(name, kind) for name in path[-2:]]
    if not (fields and fields[-1]):
        return None
    return min(field[1] for field in fields if field), len(path)


def _texts(row: Any) -> Iterator[tuple[tuple[str, ...], str]]:
    """Every text in a row, in order, with the keys that lead to it. A row that is only a text is its own `text`."""
    waiting: list[tuple[tuple[str, ...], Any]] = [((), row)]
    while waiting:
        path, value = waiting.pop()
        if isinstance(value, str) and value.strip():
            yield path or ("text",), value
        elif isinstance(value, list | tuple):
            waiting += [(path, one) for one in reversed(value)]
        elif isinstance(value, dict) and value.get("role") not in ("system", "assistant"):
            # pandas writes the numbers of rows as keys.
            waiting += [
                (path if key.isdigit() else (*path, key), one) for key, one in reversed(value.items())
            ]


def _id_of(row: Any) -> str:
    for key, value in row.items() if isinstance(row, dict) else ():
        if isinstance(value, str | int) and _ID_COLUMN.fullmatch(key):
            return "".join(filter(str.isprintable, str(value)[:_LONGEST_ID]))
    return ""


def _rows(file: InputFile, kind: Kind) -> Iterator[Any]:
    """The format goes by the content, and not by the name."""
    head, chunks = peek(decompressed(file.chunks(), file.name)[0])
    if head.startswith(MAGIC):
        return _parquet_rows(chunks, file.name)
    head, chunks = peek(iter(Utf8(chunks, file.name)))
    if _JSON_START.match(head):
        return _json_rows(chunks, file.name)
    return _table_rows(b"".join(chunks).decode(), kind, file.name)


def _json_rows(chunks: Iterator[bytes], name: str) -> Iterator[Any]:
    header = None
    for lines in as_json_lines(chunks, _ANY_JSON, name):
        for row in map(json.loads, lines.splitlines()):
            if not isinstance(row, list):
                yield row
            elif header is None:  # pandas' orientation `split`
                header = list(map(str, row))
            else:
                yield dict(zip(header, row, strict=False))


def _parquet_rows(chunks: Iterator[bytes], name: str) -> Iterator[dict[str, Any]]:
    scratch = LocalFiles()
    try:
        with pq.ParquetFile(scratch.keep(name, chunks).path) as file:
            for batch in file.iter_batches(256, use_threads=False):
                yield from batch.to_pylist()
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise UsageError(f"{name}: the Parquet file is cut off or damaged ({error})") from None


def _table_rows(text: str, kind: Kind, name: str) -> Iterator[dict[str, str]]:
    lines = io.StringIO(text, newline="").readlines()
    splits = [
        (number, delimiter, split_cells(line, delimiter))
        for number, line in enumerate(lines[:_MOST_TITLE_LINES])
        for delimiter in ",\t;|"
        if line.strip(" \t\r\n,;|")
    ]
    if not splits:
        return
    # The header is the fullest line that names a column of items, and what is above it is a title.
    headers = [one for one in splits if any(field_of(cell, kind) for cell in one[2])]
    first_line = [one for one in splits if one[0] == splits[0][0]]
    start, delimiter, _ = max(headers or first_line, key=lambda one: sum(map(bool, one[2])))
    if not headers and "\t" in lines[start]:
        delimiter = "\t"
    rows = _parsed(lines, start, delimiter, name)
    header = rows[0][1]
    if len(header) > 1 and all(_ANSWER.fullmatch(cells[-1]) for _, cells in rows):
        rows = _parsed(lines, 0, delimiter, name)  # what looked like a header was one of the rows
        yield from ({"question": cells[0]} for _, cells in rows)
        return
    for number, cells in rows[1:]:
        if headers and any(cells[len(header) :]):
            raise UsageError(
                f"{name}, line {number}: the row has more cells than the header; put quotes around a text "
                f"that has {delimiter!r} in it"
            )
        yield dict(zip(header, cells, strict=False))


def _parsed(lines: list[str], start: int, delimiter: str, name: str) -> list[tuple[int, list[str]]]:
    """The rows from a line on that are not empty, each with the number of its last line."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return [(start + reader.line_num, cells) for cells in reader if any(map(str.strip, cells))]
    except csv.Error as error:
        raise UsageError(
            f"{name}, line {start + reader.line_num}: this is not JSON, Parquet or valid CSV ({error})"
        ) from None
