"""The warning that a reduction has outgrown its memory budget."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

import pandas as pd

from ccrawl_dask.compute.scratch import scratch_root
from ccrawl_dask.compute.tasks import current_client
from ccrawl_dask.errors import UsageError

if TYPE_CHECKING:
    import dask.dataframe as dd

log = logging.getLogger("ccrawl_dask")

# The name of the tasks that read a result for which the notice about scratch files has been given.
_READ_SCRATCH = "read-scratch"


class ScratchNotice:
    """Warns that scratch files are being used, only once for a whole chain of reductions."""

    def __init__(self, captures: dd.DataFrame, max_buffer: int) -> None:
        if not pd.api.types.is_integer(max_buffer) or max_buffer < 1:
            raise UsageError(f"max_buffer is a number of records, 1 or more, not {max_buffer!r}.")
        self._captures = captures
        self._max_buffer: int = max_buffer
        # The name for the tasks that read this step's result. It tells later steps whether to warn.
        self.task_name: str = "read-stored"

    def __call__(self, rows: int) -> None:
        if rows <= self._max_buffer or self.task_name == _READ_SCRATCH:
            return
        self.task_name = _READ_SCRATCH
        if not any(_READ_SCRATCH in str(key) for key in self._captures.__dask_graph__()):
            place = "the workers' temporary folders" if current_client() else scratch_root()
            log.warning(f"Past --max-buffer ({self._max_buffer:,} records): using scratch files in {place}.")
