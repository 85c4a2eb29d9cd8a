"""The input's own columns, which an export carries into its rows: `input_url`, and `keep_columns`."""

from __future__ import annotations

import base64
import logging
from collections.abc import Iterable, Sequence

import pyarrow as pa

from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.keep_columns import common_type
from ccrawl_dask.runner.steps import PART, RESERVED, Column, standard_columns
from ccrawl_dask.schema import INPUT_URL, TEXT
from ccrawl_dask.warc.plan import LOCATIONS

log = logging.getLogger("ccrawl_dask")

# The names that a plan, an index of kept records or a batch has beside the dataset's columns.
WORKING_NAMES = (
    *("times", "repeat", "copy", "later", PART.name, *RESERVED),
    *("kept_part", "kept_offset", "kept_length", "arc_header", "kept_reason", "kept_detail"),
)
KEPT_CONTENT = "A column of the export's input"


def carried_fields(locations: pa.Schema) -> list[pa.Field]:
    """The input's own columns in a table of locations."""
    return [field for field in locations if field.name not in (*LOCATIONS.names, *WORKING_NAMES)]


def carried_columns(fields: Iterable[pa.Field]) -> list[Column]:
    [input_url] = standard_columns(input_url="The URL as the list of URLs spelled it")
    return [
        input_url
        if field.name == INPUT_URL.name
        else Column(field.name, pa.string() if field.type == TEXT else field.type, KEPT_CONTENT)
        for field in fields
    ]


def for_manifest(columns: Iterable[Column]) -> str:
    """The kept columns among these, as `Manifest.kept_columns` holds them."""
    schema = pa.schema(column[:2] for column in columns if column.name != INPUT_URL.name)
    return base64.b64encode(schema.serialize()).decode() if len(schema) else ""


def carried_in(manifest: Manifest) -> list[pa.Field]:
    stored = base64.b64decode(manifest.kept_columns)
    kept = pa.ipc.read_schema(pa.py_buffer(stored)) if stored else ()
    return [*([INPUT_URL] if INPUT_URL.name in manifest.columns else []), *kept]


def check_appended(dataset: str, has: Sequence[Column], given: Sequence[Column]) -> None:
    """All parts of a dataset have the same columns, so an append cannot bring a new one."""
    types = {column.name: column.type for column in has}
    for name, type, _ in given:
        if name == INPUT_URL.name and name not in types:
            log.warning("%s has no column input_url, so the new rows do not get one", dataset)
        elif name not in types:
            raise UsageError(f"{dataset} was begun without the column {name}, so an append cannot keep it")
        elif type != types[name] and common_type(name, [type, types[name]]) != types[name]:
            raise UsageError(f"the column {name} holds {type} in the input, and {types[name]} in {dataset}")
