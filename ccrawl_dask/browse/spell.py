"""A document as a line of JSON, or as Markdown with front matter."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

Document = dict[str, Any]

# JSON allows these as they are, but YAML forbids them or some reader takes them for the end of a line.
_AWKWARD = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_PLAIN_KEY = re.compile(r"(?!(?:y|n|yes|no|on|off|true|false|null)\Z)[a-z_][a-z0-9_]*")


def documents_of(table: pa.Table) -> list[Document]:
    """The rows, with values that every reader of JSON gets right."""
    return pa.table(list(map(_portable, table.columns)), table.column_names).to_pylist()


def _portable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_finite(column.cast(pa.float64())), column, None)
    if pa.types.is_timestamp(column.type):
        seconds = column.cast(pa.timestamp("s"), safe=False)
        column = pc.strftime(seconds, "%Y-%m-%dT%H:%M:%SZ" if column.type.tz else "%Y-%m-%dT%H:%M:%S")
    elif pa.types.is_uint64(column.type):
        # As a number it overflows datatrove's Parquet writer, and JavaScript and jq round it.
        column = column.cast(pa.string())
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return pc.fill_null(column, "") if is_text else column


def id_of(document: Document) -> str:
    return document.get("doc_id") or hashlib.sha256(document["url"].encode()).hexdigest()[:32]


def json_line(document: Document, id: str, fields: Sequence[str]) -> bytes:
    metadata = {name: document[name] for name in fields}
    return f"{_json({'id': id, 'text': document['markdown'], 'metadata': metadata})}\n".encode()


def is_json_line(fields: Sequence[str], line: bytes) -> bool:
    """Whether `json_line` wrote it, with all the fields or with these."""
    value = json.loads(line)
    if not (isinstance(value, dict) and list(value) == ["id", "text", "metadata"]):
        return False
    if not isinstance(metadata := value["metadata"], dict):
        return False
    return {"url", "markdown_length"} <= metadata.keys() or list(metadata) == list(fields)


def markdown_file(document: Document, fields: Sequence[str]) -> bytes:
    """Each column that has a value is one line of the front matter, so no text can end it early."""
    lines = [
        f"{name if _PLAIN_KEY.fullmatch(name) else _json(name)}: {_yaml(document[name])}\n"
        for name in fields
        if document[name] not in (None, "")
    ]
    text = document["markdown"]
    front_matter = ["---\n", *lines, "---\n\n"] if fields else []
    return "".join([*front_matter, text, "" if text.endswith("\n") else "\n"]).encode()


def _yaml(value: Any) -> str:
    text = _json(value)
    # YAML 1.1 takes 1e-05 for a string.
    return text.replace("e", ".0e") if isinstance(value, float) and "." not in text else text


def _other(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


_encode = json.JSONEncoder(ensure_ascii=False, default=_other).encode


def _json(value: Any) -> str:
    return _AWKWARD.sub(lambda match: f"\\u{ord(match[0]):04x}", _encode(value))
