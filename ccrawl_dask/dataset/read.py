"""Opening a dataset as a Dask dataframe."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow.parquet as pq

from ccrawl_dask.dataset.folder import DATA, REPORT, SKIPPED, Folder
from ccrawl_dask.errors import IncompleteError, UsageError
from ccrawl_dask.schema import DOCUMENTS, empty_frame, to_frame
from ccrawl_dask.schema import SKIPPED as SKIPPED_SCHEMA


def read_dataset(
    path: str | os.PathLike[str],
    *,
    skipped: bool = False,
    partial: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> dd.DataFrame:
    """Open the documents of an export, or with `skipped` the locations that gave none.

    A dataset that is not finished raises `IncompleteError`, unless `partial` says that this is expected.

    >>> import ccrawl_dask as cc, tempfile
    >>> from ccrawl_dask.sample import open_sample
    >>> with open_sample() as sample, tempfile.TemporaryDirectory() as out:
    ...     captures = cc.read_locations(sample.root / "locations.jsonl")
    ...     report = cc.export_markdown(captures, out, archive=sample.archive)
    ...     len(cc.read_dataset(out)) == report.documents
    True
    """
    folder = Folder.at(path, storage_options)
    if folder.exists(REPORT):
        if not (partial or folder.read_json(REPORT).get("complete", True)):
            raise IncompleteError(f"{folder.name} is incomplete: finish its export, or pass partial=True")
    elif not folder.list(DATA):
        raise UsageError(f"there is no dataset at {folder.name}")
    files = [name for name in folder.list(SKIPPED if skipped else DATA) if name.endswith(".parquet")]
    if not files:
        return dd.from_pandas(empty_frame(SKIPPED_SCHEMA if skipped else DOCUMENTS), npartitions=1)
    with folder.system.open(folder.path(files[0]), "rb") as file:
        schema = pq.read_schema(file)
    # In the order of their numbers, also past part 99999.
    pieces = sorted(files, key=lambda name: (len(name), name))
    read = _PartReader(folder, skipped, os.urandom(8).hex())
    return dd.from_map(
        read, pieces, meta=to_frame(schema.empty_table(), nullable=skipped), label="read-dataset"
    )


@dataclasses.dataclass(frozen=True)
class _PartReader:
    folder: Folder
    nullable: bool
    # A folder can change between two reads, which Dask must not take for the same one.
    token: str

    def __call__(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        return to_frame(self.folder.read_table(name, columns), nullable=self.nullable)
