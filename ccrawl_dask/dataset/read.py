"""Opening a dataset as a Dask dataframe."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Mapping
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from ccrawl_dask import schema
from ccrawl_dask.dataset.folder import DATA, SKIPPED
from ccrawl_dask.dataset.open import RowRange, columns_of, open_dataset


def read_dataset(
    path: str | os.PathLike[str],
    *,
    skipped: bool = False,
    partial: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> dd.DataFrame:
    """Open the documents of a dataset, or with `skipped` the inputs that gave none.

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
    dataset = open_dataset(path, storage_options, kind=SKIPPED if skipped else DATA, allow_partial=partial)
    # A partition is one row group, so that memory does not grow with the size of a part.
    groups = [
        RowRange(file, start, stop)
        for file in dataset.files
        for start, stop in itertools.pairwise([0, *itertools.accumulate(file.group_rows)])
        if start < stop
    ]
    if not groups:
        columns = schema.SKIPPED if skipped else pa.schema([*schema.DOCUMENTS, *schema.METADATA])
        return dd.from_pandas(schema.empty_frame(columns), npartitions=1)
    columns = dataset.files[0].schema if skipped else columns_of([dataset])
    read = _GroupReader(columns, skipped, os.urandom(8).hex())
    meta = schema.to_frame(read.columns.empty_table(), skipped)
    # The strings are Arrow's already, and Dask's step to convert them would keep it from reading fewer columns.
    with dask.config.set({"dataframe.convert-string": False}):
        frame = _CountedFrame(dd.from_map(read, groups, meta=meta, label="read-dataset").expr)
    frame.counted = frame.expr, dataset.num_rows
    return frame


class _CountedFrame(dd.DataFrame):
    """Knows its length from the files' footers, where Dask would read every column. Its slices are plain."""

    counted: tuple[object, int] = None, 0

    def __len__(self) -> int:
        # Assigning a column changes a frame in place.
        return self.counted[1] if self.counted[0] is self.expr else int(super().__len__())


@dataclasses.dataclass(frozen=True)
class _GroupReader:
    columns: pa.Schema
    nullable: bool
    # A folder can change between two reads, which Dask must not take for the same one.
    token: str

    def __call__(self, group: RowRange, columns: list[str]) -> pd.DataFrame:
        wanted = pa.schema(map(self.columns.field, columns or self.columns.names[:1]))
        return schema.to_frame(pa.concat_tables(group.read(wanted)), self.nullable)[columns]
