"""The source behind `cc.write_dataset`: a frame of documents, computed once into files in the output folder."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ccrawl_dask.compute.engine import task
from ccrawl_dask.dataset.folder import UNFINISHED, Folder, part_name
from ccrawl_dask.dataset.open import Dataset, columns_of, with_files
from ccrawl_dask.errors import UsageError
from ccrawl_dask.runner.pipeline import following_text
from ccrawl_dask.runner.steps import Stage
from ccrawl_dask.schema import from_series, text_hashes
from ccrawl_dask.sources.dataset_rows import DatasetRows
from ccrawl_dask.spellings import counted

_PARTITION_ROWS, _GROUP_ROWS = 50_000, 5_000


class FrameRows(DatasetRows):
    def __init__(self, frame: dd.DataFrame | pd.DataFrame, parents: Sequence[Dataset]) -> None:
        if not isinstance(frame, dd.DataFrame | pd.DataFrame):
            raise UsageError(
                f"write_dataset takes a Dask or pandas dataframe, and not a {type(frame).__name__}"
            )
        names = [
            *frame.columns,
            *(frame.index.names if isinstance(frame, pd.DataFrame) else [frame.index.name]),
        ]
        if lacking := [name for name in ("url", "markdown") if name not in names]:
            raise UsageError(f"the frame has no column {lacking[0]}, which every document needs")
        if len(set(frame.columns)) < len(frame.columns) or not all(
            isinstance(one, str) for one in frame.columns
        ):
            raise UsageError("the frame's columns need names that are text, and that differ from each other")
        self.frame, self.parents = frame, parents

    @cached_property
    def datasets(self) -> list[Dataset]:  # type: ignore[override]
        if any(self.folder.is_inside(parent.folder) for parent in self.parents):
            raise UsageError(
                f"out {self.folder.name} is in its parent, which is never changed: choose another folder"
            )
        if isinstance(frame := self.frame, pd.DataFrame):
            pieces = [
                frame.iloc[start : start + _PARTITION_ROWS] for start in range(0, len(frame), _PARTITION_ROWS)
            ]
        else:
            pieces = frame.to_delayed()
        save = partial(_save, self.folder, columns_of(self.parents))
        tasks = [task("save-frame", save, *piece) for piece in enumerate(pieces)]
        # All at once, so that work which the partitions share, such as a shuffle, is done once.
        names = list(filter(None, dask.compute(*tasks)))
        return self.checked([with_files(self.folder, names)])

    @property
    def sentence(self) -> str:
        made = "The documents were chosen or changed by the user's own code, which is not recorded."
        had = counted(sum(parent.num_rows for parent in self.parents), "document")
        return f"{made} Its input had {had}." if self.parents else made

    def described(self) -> dict[str, Any]:
        return {"frame": self.datasets[0].description}

    def files_for_workers(self) -> list[tuple[Folder, str]]:
        return []


class FollowText(Stage):
    """The user's code may have edited any text."""

    def run(self, batch: pa.Table) -> pa.Table:
        return following_text(batch, np.ones(len(batch), bool))


def _save(folder: Folder, known: pa.Schema, number: int, frame: pd.DataFrame) -> str | None:
    if not len(frame):
        return None
    if levels := [
        name for name in frame.index.names if name not in (None, "__null_dask_index__", *frame.columns)
    ]:
        frame = frame.reset_index(levels)
    columns = {}
    for name, values in frame.items():
        try:
            columns[name] = from_series(values)
        except (pa.ArrowException, UnicodeError) as error:
            raise UsageError(f"the frame's column {name} cannot be stored in Parquet: {error}") from None
        # pandas turns whole numbers with missing values into fractions.
        if name in known.names and pa.types.is_integer(known.field(name).type):
            with contextlib.suppress(pa.ArrowException):
                columns[name] = columns[name].cast(known.field(name).type)
    if "simhash" in columns:
        columns["simhash"] = pa.nulls(len(frame), pa.uint64())
    if columns["markdown"].null_count:
        raise UsageError(
            f"markdown has no value in {counted(columns['markdown'].null_count, 'row')} of the frame"
        )
    with folder.writing(name := part_name(f"{UNFINISHED}/frame", number)) as file:
        table = pa.table(columns).combine_chunks()
        # The fingerprint of a file is taken from its end, so a digest of its text goes there.
        digest = hashlib.sha256(text_hashes(table["markdown"]).data).hexdigest()
        pq.write_table(
            table.replace_schema_metadata({"digest": digest}), file, _GROUP_ROWS, compression="lz4"
        )
    return name
