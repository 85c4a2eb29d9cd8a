"""Captures that were saved to files, read in place of an index."""

from __future__ import annotations

from functools import cached_property

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from dask.system import CPU_COUNT

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.keep_columns import with_kept
from ccrawl_dask.formats.read import meta_with, read_captures, skipped_lines
from ccrawl_dask.formats.rows import Skipped
from ccrawl_dask.formats.sources import list_sources
from ccrawl_dask.index.cost import Cost
from ccrawl_dask.index.query import Query
from ccrawl_dask.index.routes.route import FEW_PARTITIONS, Route
from ccrawl_dask.schema import CAPTURES, INPUT_URL, to_frame, to_table

# Arrow reads and reduces Parquet outside the GIL, so threads take a third less CPU time than a cluster does.
# With more cores or more partitions than this, their tasks together would not fit in one process of 1 GB.
_THREADED_CORES, _THREADED_PARTITIONS = 2, 64


class SavedRoute(Route):
    @cached_property
    def _saved(self) -> dd.DataFrame:
        paths, kept = list(self.selection.input or ()), self.selection.keep_columns
        return read_captures(paths, keep_columns=kept, storage_options=self.storage_options)

    @cached_property
    def schema(self) -> pa.Schema:
        ours = CAPTURES.append(INPUT_URL) if INPUT_URL.name in self._saved.columns else CAPTURES
        return pa.schema([*ours, *with_kept(self._saved, {name: name for name in self.kept}, "the input")[1]])

    @property
    def skipped(self) -> Skipped:
        return skipped_lines(self._saved)

    def costs(self, schema: pa.Schema) -> dict[str, Cost]:
        raise UsageError("--input reads saved files and no index, so there is nothing to estimate")

    def _needs_cluster(self) -> bool:
        partitions = self._saved.npartitions
        if FEW_PARTITIONS < partitions <= _THREADED_PARTITIONS and CPU_COUNT <= _THREADED_CORES:
            files = list_sources(list(self.selection.input or ()), self.storage_options)
            return not all(file.name.endswith((".parquet", ".pq")) for file in files)
        return partitions > FEW_PARTITIONS

    def frame(self) -> dd.DataFrame:
        if self._needs_cluster() and not self.limit:
            self.start_cluster()
        if not self.query.columns:
            return self._saved
        meta = meta_with(self.skipped, self.schema, self.kept)
        return self._saved.map_partitions(filter_captures, self.query, self.schema, self.kept, meta=meta)


def filter_captures(frame: pd.DataFrame, query: Query, schema: pa.Schema, kept: list[str]) -> pd.DataFrame:
    return to_frame(query.keep(to_table(frame, schema)), kept=kept)
