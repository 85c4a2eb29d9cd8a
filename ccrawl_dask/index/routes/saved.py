"""Captures that were saved to files, read in place of an index."""

from __future__ import annotations

from functools import cached_property

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.read import read_captures
from ccrawl_dask.index.cost import Cost
from ccrawl_dask.index.query import Query
from ccrawl_dask.index.routes.route import FEW_PARTITIONS, Route
from ccrawl_dask.schema import CAPTURES, INPUT_URL, empty_frame, to_frame, to_table


class SavedRoute(Route):
    @cached_property
    def _saved(self) -> dd.DataFrame:
        return read_captures(list(self.selection.input or ()), storage_options=self.storage_options)

    @property
    def schema(self) -> pa.Schema:
        return CAPTURES.append(INPUT_URL) if INPUT_URL.name in self._saved.columns else CAPTURES

    def costs(self, schema: pa.Schema) -> dict[str, Cost]:
        raise UsageError("--input reads saved files and no index, so there is nothing to estimate")

    def frame(self) -> dd.DataFrame:
        if self._saved.npartitions > FEW_PARTITIONS and not self.limit:
            self.start_cluster()
        if not self.query.columns:
            return self._saved
        meta = empty_frame(self.schema)
        return self._saved.map_partitions(filter_captures, self.query, self.schema, meta=meta)


def filter_captures(frame: pd.DataFrame, query: Query, schema: pa.Schema) -> pd.DataFrame:
    return to_frame(query.keep(to_table(frame, schema)))
