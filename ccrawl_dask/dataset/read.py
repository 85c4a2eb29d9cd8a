"""Opening a dataset as a Dask dataframe."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import operator
import os
from collections.abc import Mapping
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from ccrawl_dask.dataset.folder import (
    CARD,
    DATA,
    REPORT,
    SKIPPED,
    STATE,
    Folder,
    part_name,
    part_number,
    store_outages,
)
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.report import DATASET_FORMAT, Report
from ccrawl_dask.dataset.results import read_results
from ccrawl_dask.errors import DamagedError, IncompleteError, UsageError
from ccrawl_dask.formats.datasets import wrong_row_count
from ccrawl_dask.schema import DOCUMENTS, METADATA, empty_frame, to_frame
from ccrawl_dask.schema import SKIPPED as SKIPPED_SCHEMA

log = logging.getLogger("ccrawl_dask")


def read_dataset(
    path: str | os.PathLike[str],
    *,
    skipped: bool = False,
    partial: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> dd.DataFrame:
    """Open the documents of an export, or with `skipped` the locations that gave none.

    A dataset that is not finished raises `IncompleteError`. One whose files do not match its report raises
    `CcrawlError`, naming the file. With `partial`, the files that are there are read without these checks.

    >>> import ccrawl_dask as cc, tempfile
    >>> from ccrawl_dask.sample import open_sample
    >>> with open_sample() as sample, tempfile.TemporaryDirectory() as out:
    ...     captures = cc.read_locations(sample.root / "locations.jsonl")
    ...     report = cc.export_markdown(captures, out, archive=sample.archive)
    ...     len(cc.read_dataset(out)) == report.documents
    True
    """
    folder = Folder.at(path, storage_options)
    kind = SKIPPED if skipped else DATA
    with store_outages(path):
        names, expected = dataset_files(folder, kind, partial)

    def footer(name: str) -> tuple[pa.Schema, list[int]]:
        with folder.parquet(name) as file:
            return file.schema_arrow, [
                file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)
            ]

    footers = folder.each(footer, names)
    found = sum(sum(rows) for _, rows in footers)
    if expected is not None and found != expected:
        message = wrong_row_count(folder.name, kind, found, expected, _first_damage(folder))
        raise DamagedError(f"{message}, or pass partial=True")
    # A partition is one row group, so that memory does not grow with the size of a part.
    groups = [(name, n) for name, (_, rows) in zip(names, footers, strict=True) for n in range(len(rows))]
    if not groups:
        return dd.from_pandas(
            empty_frame(SKIPPED_SCHEMA if skipped else pa.schema([*DOCUMENTS, *METADATA])), npartitions=1
        )
    read, meta = (
        _GroupReader(folder, skipped, os.urandom(8).hex()),
        to_frame(footers[0][0].empty_table(), skipped),
    )
    # The strings are Arrow's already, and Dask's step to convert them would keep it from reading fewer columns.
    with dask.config.set({"dataframe.convert-string": False}):
        frame = _CountedFrame(dd.from_map(read, groups, meta=meta, label="read-dataset").expr)
    frame.counted = frame.expr, found
    return frame


class _CountedFrame(dd.DataFrame):
    """Knows its length from the files' footers, where Dask would read every column. Its slices are plain."""

    counted: tuple[object, int] = None, 0

    def __len__(self) -> int:
        # Assigning a column changes a frame in place.
        return self.counted[1] if self.counted[0] is self.expr else int(super().__len__())


def says_complete(folder: Folder, report: Report) -> bool:
    """Whether the folder's `report.json` is there, says that it is complete, and has this report's counts."""
    with contextlib.suppress(FileNotFoundError, DamagedError):
        stored, figures = {"damaged_lines": 0, **folder.read_json(REPORT)}, report.figures()
        names = ("complete", "locations", "documents", "skipped", "languages", "damaged_lines")
        return report.complete and all(stored.get(name) == figures[name] for name in names)
    return False


def dataset_files(folder: Folder, kind: str, partial: bool) -> tuple[list[str], int | None]:
    """The Parquet files to read, and how many rows they must hold if that is known."""
    if folder.system.isfile(folder.root):
        raise UsageError(f"{folder.name} is a file: give the dataset's folder")
    # On the Hub, more than 10,000 parts are spread over numbered subfolders.
    subfolders = [name for name in folder.sizes(kind) if name.rpartition("/")[2].isdecimal()]
    parts = [part_name(inside, number) for inside in (kind, *subfolders) for number in folder.parts(inside)]
    report = folder.read_json(REPORT) if not partial and folder.exists(REPORT) else None
    if report is not None and (report.keys() & {"complete", "documents"} or folder.exists(STATE)):
        try:
            if report.get("format", 1) > DATASET_FORMAT:
                raise UsageError(
                    f"{folder.name} has dataset format {report['format']}: upgrade ccrawl_dask to read it"
                )
            if not report["complete"]:
                raise IncompleteError(f"{folder.name} is incomplete: finish its export, or pass partial=True")
            # A file with a higher number than the dataset has parts is someone else's.
            parts = [name for name in parts if (part_number(name) or 0) < report.get("parts", math.inf)]
            return parts, operator.index(
                report["documents"] if kind == DATA else sum(report["skipped"].values())
            )
        except (KeyError, TypeError, AttributeError):
            raise folder.damaged(REPORT, "it lacks its counts") from None
    if folder.exists(STATE) or has_our_card(folder):
        if partial:
            return parts, None
        raise IncompleteError(
            f"{folder.name}/{REPORT} is missing, so the dataset may be incomplete: run the same export again to "
            "finish it, or pass partial=True"
        )
    # Another tool's dataset, or a copy of `data/` alone.
    if not folder.sizes(DATA) and not folder.exists(REPORT):
        raise UsageError(f"there is no dataset at {folder.name}")
    if not partial:
        log.warning("%s has no %s of ccrawl_dask, so nothing shows that it is complete", folder.name, REPORT)
    names = [name for name in folder.sizes(kind) if name.endswith(".parquet")]
    return sorted(names, key=lambda name: (len(name), name)), None


def has_our_card(folder: Folder) -> bool:
    return folder.exists(CARD) and b"written by ccrawl_dask" in folder.system.cat_file(folder.path(CARD))


def _first_damage(folder: Folder) -> str:
    with contextlib.suppress(DamagedError):
        if (manifest := Manifest.read(folder)) and (damage := read_results(folder, manifest)[1]):
            return f" ({damage[min(damage)]})"
    return ""


@dataclasses.dataclass(frozen=True)
class _GroupReader:
    folder: Folder
    nullable: bool
    # A folder can change between two reads, which Dask must not take for the same one.
    token: str

    def __call__(self, group: tuple[str, int], columns: list[str]) -> pd.DataFrame:
        with self.folder.parquet(group[0]) as file:
            return to_frame(file.read_row_group(group[1], columns, use_threads=False), self.nullable)
