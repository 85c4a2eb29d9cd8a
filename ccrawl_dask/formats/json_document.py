"""JSON that is not one object a line, rewritten as JSON Lines while it is read."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.fields import Kind, bare_name, find_fields
from ccrawl_dask.formats.json_lines import Number, native

# An array streams at any size. This bounds one item of it, or an object that holds a whole table.
MAX_VALUE_CHARACTERS = 64 << 20
_DECODER = json.JSONDecoder(parse_float=Number, parse_int=Number, parse_constant=Number, strict=False)
_BETWEEN = re.compile(r"(?:[\s,\ufeff]|(?://|#|```)[^\n]*\n|```$)*+")
_PREAMBLE = re.compile(rb"(?:\s|(?://|#|```)[^\n]*\n)*+")
_ARRAY = re.compile(rb'\s*\[\s*(?:[\[{"\]]|$)')
_INDENTED = re.compile(rb'\s*\{\s*\n\s*"')
_NESTED = re.compile(rb'\s*\{[^\n]*?"\s*:\s*[\[{]')


def is_document(head: bytes) -> bool:
    """Whether a file that starts with `head` is an array, indented objects, or one object around a table."""
    head = _PREAMBLE.sub(b"", head, count=1)
    return bool(
        _ARRAY.match(head) or _INDENTED.match(head) or (b"\n" not in head.strip() and _NESTED.match(head))
    )


def as_json_lines(chunks: Iterator[bytes], kind: Kind, name: str) -> Iterator[bytes]:
    """The document as JSON Lines, with one line for each row."""
    batch, kept = [], {bare_name(source) for _, source in kind.kept}
    for row in _named(_items(chunks, kind, name), kind):
        if kept and isinstance(row, dict):  # other numbers are written as text, to keep their spelling
            row = {key: native(value) if bare_name(key) in kept else value for key, value in row.items()}
        batch.append(json.dumps(row))
        if len(batch) == 1000:
            yield ("\n".join(batch) + "\n").encode()
            batch = []
    yield "".join(line + "\n" for line in batch).encode()


def _items(chunks: Iterator[bytes], kind: Kind, name: str) -> Iterator[Any]:
    texts = codecs.iterdecode(chunks, "utf-8")
    text, at, lines_before, in_array = "", 0, 0, False
    while True:
        at = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        if text[at : at + 1] == ("]" if in_array else "["):
            at, in_array = at + 1, not in_array
            continue
        try:
            value, at = _DECODER.raw_decode(text, at)
        except RecursionError:
            raise UsageError(f"{name}: the JSON is nested too deeply") from None
        except json.JSONDecodeError as error:
            place = f"{name}, line {lines_before + error.lineno}"
            # An error well before the end of what has been read does not go away by reading more.
            if len(text) - error.pos > 16 and not error.msg.startswith("Unterminated"):
                raise UsageError(f"{place}: this is not valid JSON ({error.msg})") from None
            lines_before, text, at = lines_before + text.count("\n", 0, at), text[at:], 0
            if len(text) > MAX_VALUE_CHARACTERS:
                raise UsageError(
                    f"{name}: one JSON value is over {MAX_VALUE_CHARACTERS >> 20} MiB; "
                    "save the rows as JSON Lines or as one array"
                ) from None
            if more := _at_least(texts, len(text)):
                text += more
                continue
            if text or in_array:
                raise UsageError(f"{place}: the JSON is cut off or not valid ({error.msg})") from None
            return
        yield from [value] if in_array else _unwrapped(value, kind)


def _at_least(texts: Iterator[str], count: int) -> str:
    """Over `count` more characters. Doubling the text keeps a long value from being parsed once a chunk."""
    taken = []
    for text in texts:
        taken.append(text)
        count -= len(text)
        if count < 0:
            break
    return "".join(taken)


def _is_header(names: Any, kind: Kind) -> bool:
    return all(isinstance(name, str) for name in names) and not kind.lacking(find_fields(names, kind))


def _unwrapped(value: Any, kind: Kind) -> Iterator[Any]:
    """The rows of an object that holds a table, in any of pandas' orientations, or else the object."""
    if not isinstance(value, dict):
        return iter([value])
    lists = [item for item in value.values() if isinstance(item, list) and item]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return chain([value["columns"]], value["data"])
    if _is_header(value, kind):
        if all(isinstance(column, dict) for column in value.values()):
            labels = dict.fromkeys(chain.from_iterable(value.values()))
            return ({name: column.get(label) for name, column in value.items()} for label in labels)
        if len(lists) == len(value) and len({len(column) for column in lists}) == 1:
            return (dict(zip(value, row, strict=True)) for row in zip(*lists, strict=True))
        if not (kind.is_list and lists):
            return iter([value])
    if value and all(isinstance(row, dict) and _is_header(row, kind) for row in value.values()):
        return iter(value.values())
    tables = [rows for rows in lists if isinstance(rows[0], dict) and _is_header(rows[0], kind)]
    if kind.is_list and not tables:
        tables = [rows for name, rows in value.items() if isinstance(rows, list) and _is_header([name], kind)]
    return chain.from_iterable(tables) if tables else iter([value])


def _named(items: Iterator[Any], kind: Kind) -> Iterator[Any]:
    """Turn arrays under a header row, as CDX servers send them, and bare URLs into objects."""
    header = None
    for item in items:
        if isinstance(item, list) and _is_header(item, kind):
            header = item
        elif isinstance(item, list) and header and len(item) == len(header):
            yield dict(zip(header, item, strict=True))
        else:
            yield {"url": item} if kind.is_list and isinstance(item, str) else item
