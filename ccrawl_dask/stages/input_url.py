"""The stage that carries the user's own spelling of a URL from a URL list into the dataset."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa

from ccrawl_dask.schema import INPUT_URL
from ccrawl_dask.stages.stage import Stage


@dataclass(frozen=True)
class KeepInputUrl(Stage):
    """Only declares the column. Its value is part of the location, so every row has it from the start."""

    fields = skipped_fields = (INPUT_URL.with_type(pa.string()),)
