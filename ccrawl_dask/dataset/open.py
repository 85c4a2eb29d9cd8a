"""The one way to open a dataset: finding its files, checking them against its report, and reading their rows."""

from __future__ import annotations

import bisect
import contextlib
import hashlib
import itertools
import logging
import math
import operator
import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.dataset.folder import (
    CARD,
    DATA,
    MANIFEST,
    REPORT,
    SKIPPED,
    STATE,
    Folder,
    part_number,
    store_outages,
)
from ccrawl_dask.dataset.manifest import DATASET_FORMAT, Manifest
from ccrawl_dask.dataset.results import read_results
from ccrawl_dask.errors import DamagedError, IncompleteError, UsageError
from ccrawl_dask.schema import STANDARD_COLUMNS, conformed, document_fields
from ccrawl_dask.spellings import counted

log = logging.getLogger("ccrawl_dask")

# A file with more rows than this gives several parts. A file of an export, at its default size, gives one.
_PART_ROWS = 50_000
# A chunk is one task of a few seconds. It ends at whichever comes first.
_CHUNK_ROWS, _CHUNK_BYTES = 10_000, 8 << 20
# A row group is decoded from its start for each of its chunks, so it must not have too many.
_MOST_CHUNKS_IN_A_GROUP = 16
# Documents that are held as Python objects at one time.
_BATCH_ROWS, _BATCH_BYTES = 2_000, 2 << 20
# The end of a Parquet file has the size and range of values of every column, and so stands for its content.
_FINGERPRINT_BYTES = 64 << 10
_FOR_NULL = {"url": "", "markdown": "", "language": "", "language_confidence": 0.0}
# Dask and pandas save an index that has no name under one of these.
_UNNAMED_INDEXES = ("__null_dask_index__", "__index_level_0__")
_WHAT_TO_GIVE = "Give the folder that `markdown export` or `curate` wrote"


@dataclass(frozen=True)
class DataFile:
    """One Parquet file of a dataset, as it was when the dataset was opened."""

    folder: Folder
    name: str
    size: int
    # Includes the columns that are in the file's path, as in `language=deu/`. `in_path` has their values.
    schema: pa.Schema
    in_path: Mapping[str, str | None]
    group_rows: Sequence[int]
    row_bytes: int

    @property
    def rows(self) -> RowRange:
        return RowRange(self, 0, sum(self.group_rows))

    @property
    def chunk_rows(self) -> int:
        fewest = max(self.group_rows, default=0) // _MOST_CHUNKS_IN_A_GROUP
        return max(1, fewest, min(_CHUNK_ROWS, _CHUNK_BYTES // self.row_bytes))

    def fingerprint(self) -> bytes:
        start = max(0, self.size - _FINGERPRINT_BYTES)
        end = self.folder.system.cat_file(self.folder.path(self.name), start=start, end=self.size)
        return hashlib.sha256(f"{self.size} {self.in_path or ''}".encode() + end).digest()

    def conformed(self, batch: pa.RecordBatch, schema: pa.Schema) -> pa.Table:
        """Rows of this file with the columns of `schema`. A column that the file lacks is null."""
        columns = []
        for field in schema:
            if field.name in batch.schema.names:
                values = batch[field.name]
            else:
                values = pa.repeat(self.in_path.get(field.name), len(batch))
            # Tools without unsigned numbers store a simhash as a signed one, and pandas writes nanoseconds.
            is_signed_simhash = (field.name, values.type) == ("simhash", pa.int64())
            try:
                values = values.cast(
                    field.type, safe=not (is_signed_simhash or pa.types.is_timestamp(values.type))
                )
            except pa.ArrowException as error:
                raise UsageError(
                    f"{self.folder.name}/{self.name}: the column {field.name} must hold {field.type}, so "
                    f"convert or rename it ({error})"
                ) from None
            columns.append(pc.fill_null(values, _FOR_NULL[field.name]) if field.name in _FOR_NULL else values)
        table = pa.table(columns, schema=schema)
        # Another tool's file has no checksums, and may hold text that is not UTF-8.
        table.validate(full=True)
        return table


@dataclass(frozen=True)
class RowRange:
    """The rows from `start` up to `stop` of one file."""

    file: DataFile
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def within(self, first: int, end: int) -> RowRange:
        """Some of these rows, counted from the first of them."""
        return RowRange(self.file, self.start + first, min(self.start + end, self.stop))

    def split(self, rows: int | None = None) -> list[RowRange]:
        """Ranges of about equal length, with at most this many rows each: by default, enough for one task."""
        count = -(-len(self) // (rows or self.file.chunk_rows))
        edges = [len(self) * n // count for n in range(count + 1)] if count else []
        return [self.within(*pair) for pair in itertools.pairwise(edges)]

    def read(self, schema: pa.Schema) -> Iterator[pa.Table]:
        """These columns, in small tables."""
        folder, name = self.file.folder, self.file.name
        if not folder.exists(name) or folder.system.size(folder.path(name)) != self.file.size:
            raise DamagedError(f"{folder.name}/{name} was changed or removed while it was being read")
        batch_rows = max(1, min(_BATCH_ROWS, _BATCH_BYTES // self.file.row_bytes))
        if "markdown" not in schema.names:
            batch_rows = _CHUNK_ROWS
        with folder.parquet(name) as file:
            columns = [column for column in schema.names if column in file.schema_arrow.names]
            edges = itertools.pairwise([0, *itertools.accumulate(self.file.group_rows)])
            for group, (at, end) in enumerate(edges):
                if end <= self.start:
                    continue
                for batch in file.iter_batches(batch_rows, [group], columns, use_threads=False):
                    wanted = batch[max(0, self.start - at) : self.stop - at]
                    if len(wanted):
                        yield self.file.conformed(wanted, schema)
                    at += len(batch)
                    if at >= self.stop:
                        return
        raise folder.damaged(name, "it has fewer rows than its footer says")


@dataclass(frozen=True)
class Dataset:
    """The documents of a dataset, or its skipped rows."""

    folder: Folder
    files: Sequence[DataFile]
    # Empty for another tool's dataset.
    report: Mapping[str, Any]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def num_rows(self) -> int:
        return sum(len(file.rows) for file in self.files)

    @cached_property
    def parts(self) -> list[RowRange]:
        return [part for file in self.files for part in file.rows.split(_PART_ROWS)]

    @cached_property
    def description(self) -> str:
        """The same for the same files, wherever they are. A resume compares it, so its wording cannot change."""
        digest = hashlib.sha256(b"".join(self.folder.each(DataFile.fingerprint, self.files)))
        return f"{counted(self.num_rows, 'document')}, fingerprint {digest.hexdigest()[:16]}"

    def has(self, column: str) -> bool:
        return all(column in file.schema.names for file in self.files)

    def skipped(self) -> Dataset:
        """The rows of `skipped/`."""
        return _opened(self.folder, SKIPPED, allow_partial=False)


def open_dataset(
    path: str | os.PathLike[str],
    storage_options: Mapping[str, Any] | None = None,
    *,
    kind: str = DATA,
    allow_partial: bool = False,
) -> Dataset:
    """Open one of our datasets, its `data` folder, or any Parquet file or folder of such files.

    One of ours raises `IncompleteError` if it is not finished, and `DamagedError` if its files do not match its
    report. With `allow_partial`, the files that are there are opened without these checks.
    """
    if not isinstance(path, str | os.PathLike):
        raise UsageError(
            f"a dataset is given by its path, and this is a {type(path).__name__}. To make a dataset of a frame, "
            "use cc.write_dataset(frame, out)"
        )
    if not os.fspath(path):
        raise UsageError("the dataset's path is empty")
    folder = Folder.at(path, storage_options)
    try:
        with store_outages(path):
            return _opened(own_folder(folder, kind) or folder, kind, allow_partial)
    except OSError as error:
        raise UsageError(f"cannot read {folder.name}: {error}") from None


def open_input(
    path: str | os.PathLike[str],
    storage_options: Mapping[str, Any] | None = None,
    needs: Sequence[str] = ("url", "markdown"),
) -> Dataset:
    """Open a finished dataset with these columns, for a command to read. Waiting would not finish it."""
    try:
        dataset = open_dataset(path, storage_options)
    except UnfinishedError as error:
        raise UsageError(error.advice) from None
    for file in dataset.files:
        if lacking := [column for column in needs if column not in file.schema.names]:
            raise UsageError(
                f"{dataset.name}/{file.name} is not a file of documents: it has no column {lacking[0]}. "
                + _WHAT_TO_GIVE
            )
    return dataset


def open_report(folder: Folder) -> dict[str, Any]:
    """Only the report of a finished dataset, for a command that needs none of its documents."""
    if folder.system.isfile(folder.root):
        raise UsageError(f"{folder.name} is a file: give the dataset's folder")
    if not _is_ours(folder):
        raise UsageError(f"there is no dataset of ccrawl_dask at {folder.name}")
    try:
        return _finished_report(folder)
    except UnfinishedError as error:
        raise UsageError(error.advice) from None


class UnfinishedError(IncompleteError):
    def __str__(self) -> str:
        return f"{self.advice}, and partial=True reads what it has"

    @property
    def advice(self) -> str:
        return (
            f"{self.args[0]}. Run the command that began it again, to finish it. "
            "`ccrawl-dask status` shows how far it is"
        )


def columns_of(datasets: Sequence[Dataset]) -> pa.Schema:
    """Every column that any file has: the standard ones in their usual order, and then the others."""
    schemas = list(dict.fromkeys(file.schema for dataset in datasets for file in dataset.files))
    present = {name for schema in schemas for name in schema.names}
    others = [
        pa.schema(field.with_nullable(True) for field in schema if field.name not in STANDARD_COLUMNS.names)
        for schema in schemas
    ]
    try:
        merged = pa.unify_schemas([pa.schema([]), *others], promote_options="permissive")
    except pa.ArrowException as error:
        raise UsageError(f"the input files disagree about the type of a column: {error}") from None
    return pa.schema([*(field for field in STANDARD_COLUMNS if field.name in present), *merged])


def fetch_times(documents: pa.Table) -> pa.ChunkedArray:
    """When each page was crawled. The Go tool's datasets give only the day."""
    rows = conformed(documents, pa.schema(document_fields("fetch_time crawl_date")))
    days = pc.strptime(
        pc.utf8_slice_codeunits(rows["crawl_date"], 0, 10), "%Y-%m-%d", "us", error_is_null=True
    )
    return pc.coalesce(rows["fetch_time"], days.cast(rows["fetch_time"].type))


def even_sample(parts: Sequence[RowRange], runs: int = 40, run_rows: int = 100) -> list[RowRange]:
    """Evenly spaced runs of rows, or all the rows if they are few."""
    starts = [0, *itertools.accumulate(map(len, parts))]
    if starts[-1] <= runs * run_rows:
        return list(parts)
    sample = []
    for row in (run * starts[-1] // runs for run in range(runs)):
        number = bisect.bisect_right(starts, row) - 1
        sample.append(parts[number].within(row - starts[number], row - starts[number] + run_rows))
    return sample


def own_folder(folder: Folder, kind: str = DATA) -> Folder | None:
    """The dataset's folder, if this is a dataset of ours or its subfolder `kind`."""
    if posixpath.basename(folder.root) == kind and _is_ours(folder.parent):
        return folder.parent
    return folder if _is_ours(folder) else None


def _is_ours(folder: Folder) -> bool:
    if folder.exists(STATE):
        return True
    if folder.exists(REPORT) and folder.read_json(REPORT).keys() & {"complete", "documents"}:
        return True
    return folder.exists(CARD) and b"written by ccrawl_dask" in folder.system.cat_file(folder.path(CARD))


def _opened(folder: Folder, kind: str, allow_partial: bool) -> Dataset:
    if folder.system.isfile(folder.root):
        name = posixpath.basename(folder.root)
        if not name.endswith(".parquet") and folder.system.cat_file(folder.root, start=0, end=4) != b"PAR1":
            raise UsageError(f"{folder.name} is not a dataset or a Parquet file. {_WHAT_TO_GIVE}")
        return with_files(folder.parent, [name])
    if not _is_ours(folder):
        names = _foreign_files(folder, kind)
        if not allow_partial:
            log.warning(
                "%s has no %s of ccrawl_dask, so nothing shows that it is complete", folder.name, REPORT
            )
        return with_files(folder, names)
    # On the Hub, more than 10,000 parts are spread over numbered subfolders.
    subfolders = [name for name in folder.sizes(kind) if posixpath.basename(name).isdecimal()]
    parts = [part for inside in (kind, *subfolders) for part in folder.part_files(inside).items()]
    if allow_partial:
        return with_files(folder, [name for _, name in parts])
    report = _finished_report(folder)
    # A file with a higher number than the dataset has parts is someone else's.
    names = [name for number, name in parts if number < report.get("parts", math.inf)]
    expected = report["documents"] if kind == DATA else sum(report["skipped"].values())
    dataset = with_files(folder, names, report)
    if dataset.num_rows != expected:
        raise DamagedError(
            f"{folder.name} is damaged: {kind}/ holds {counted(dataset.num_rows, 'row')}, and {REPORT} counts "
            f"{expected:,}{_first_damage(folder)}. Run the command that wrote it again to repair it"
        )
    return dataset


def _finished_report(folder: Folder) -> dict[str, Any]:
    if not folder.exists(REPORT):
        raise UnfinishedError(f"{folder.name}/{REPORT} is missing, so the dataset is incomplete")
    try:
        report = folder.read_json(REPORT)
    except DamagedError:
        raise UnfinishedError(f"{folder.name}/{REPORT} is damaged, so the dataset is incomplete") from None
    try:
        if report.get("format", 1) > DATASET_FORMAT:
            raise UsageError(
                f"{folder.name} has dataset format {report['format']}: upgrade ccrawl_dask to read it"
            )
        if not report["complete"]:
            raise UnfinishedError(f"{folder.name} is incomplete")
        operator.index(report["documents"] + sum(report["skipped"].values()) + report.get("parts", 0))
    except (KeyError, TypeError, AttributeError):
        raise folder.damaged(REPORT, "it lacks its counts") from None
    return report


def _foreign_files(folder: Folder, kind: str) -> list[str]:
    """The Parquet files of a dataset with no report. The Go tool's may have a subfolder for each crawl."""
    paths = folder.system.find(folder.path(DATA)) or folder.system.find(folder.root)
    names = [posixpath.relpath(path, folder.root) for path in paths]
    # Read as plain files, they would be neither checked nor told from their skipped rows.
    if inside := sorted(name.removesuffix(MANIFEST) for name in names if name.endswith(f"/{MANIFEST}")):
        example = posixpath.join(folder.name, inside[0].rstrip("/"))
        raise UsageError(f"{folder.name} is not a dataset. Name one that is inside it, such as {example}")
    names = [name for name in names if "/." not in f"/{name}" and not name.startswith(f"{SKIPPED}/")]
    if not (names := [name for name in names if name.endswith((".parquet", ".pq"))]):
        raise UsageError(f"there is no dataset at {folder.name}")
    if kind == SKIPPED:
        names = [name for name in folder.sizes(SKIPPED) if part_number(name) is not None]
    return sorted(names, key=lambda name: (len(name), name))


def with_files(folder: Folder, names: Sequence[str], report: Mapping[str, Any] | None = None) -> Dataset:
    # A column that is in the files' paths holds whole numbers if all its values look like them.
    values = [pair for name in names for pair in _in_path(name).items()]
    texts = {column for column, value in values if not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value or "0")}
    return Dataset(folder, folder.each(partial(_examined, folder, texts), names), report or {})


def _in_path(name: str) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in name.split("/")[:-1] if "=" in folder)
    return {
        column: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for column, value in pairs
    }


def _examined(folder: Folder, texts_in_path: set[str], name: str) -> DataFile:
    with folder.parquet(name) as file:
        fields = [field for field in file.schema_arrow if field.name not in _UNNAMED_INDEXES]
        groups = [file.metadata.row_group(n) for n in range(file.num_row_groups)]
    for number, field in enumerate(fields):
        if pa.types.is_dictionary(field.type):  # a categorical column of pandas
            fields[number] = field.with_type(field.type.value_type)
        elif field.name in STANDARD_COLUMNS.names:
            try:
                pa.nulls(1, field.type).cast(STANDARD_COLUMNS.field(field.name).type)
            except pa.ArrowException:
                raise UsageError(
                    f"{folder.name}/{name}: the column {field.name} has the type {field.type}"
                ) from None
    in_path = {
        column: value for column, value in _in_path(name).items() if column not in pa.schema(fields).names
    }
    fields += [pa.field(column, pa.string() if column in texts_in_path else pa.int64()) for column in in_path]
    rows = [group.num_rows for group in groups]
    row_bytes = max(1, sum(group.total_byte_size for group in groups) // max(1, sum(rows)))
    size = folder.system.size(folder.path(name))
    return DataFile(folder, name, size, pa.schema(fields), in_path, rows, row_bytes)


def _first_damage(folder: Folder) -> str:
    with contextlib.suppress(DamagedError):
        if (manifest := Manifest.read(folder)) and (damage := read_results(folder, manifest)[1]):
            return f" ({damage[min(damage)]})"
    return ""
