"""Checking one of our own datasets against its `report.json` when it is read as an input."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ccrawl_dask.archive.config import is_http, redact
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.sources import list_sources
from ccrawl_dask.spellings import counted


def read_json(path: str, storage_options: dict[str, Any] | None) -> dict[str, Any]:
    """The JSON object in a file; empty if the file is missing or holds something else."""
    try:
        (source,) = list_sources(path, storage_options)
        return dict(json.loads(b"".join(source.chunks())))
    except (ValueError, TypeError):
        return {}


def check_rows(path: str, rows: Mapping[str, int], storage_options: dict[str, Any] | None) -> None:
    """If `path` is a finished dataset or one of its two folders, refuse it unless all its rows were found.

    `rows` has the number of rows in each file that is read.
    """
    root, _, last = path.rstrip("/").rpartition("/")
    if last not in ("data", "skipped"):
        root, last = path.rstrip("/"), "data"
    if is_http(path) or path == "-" or path.endswith(".parquet"):
        return
    report = read_json(f"{root or '.'}/report.json", storage_options)
    if not (report.get("complete") and "format" in report):
        return
    expected = report["documents"] if last == "data" else sum(report["skipped"].values())
    found = sum(count for name, count in rows.items() if f"/{last}/part-" in f"/{name}")
    if found < expected:
        raise UsageError(wrong_row_count(redact(path), last, found, expected))


def wrong_row_count(dataset: str, subfolder: str, found: int, expected: int, cause: str = "") -> str:
    """The message for a dataset whose `data` or `skipped` folder does not agree with its report."""
    return (
        f"{dataset} is damaged: {subfolder}/ holds {counted(found, 'row')}, and report.json counts "
        f"{expected:,}{cause}. Run the command that wrote it again to repair it"
    )
