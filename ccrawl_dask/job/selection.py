"""The `search:` section of a job file, and running it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.index.options import Selection
from ccrawl_dask.index.search import Search

if TYPE_CHECKING:
    import dask.dataframe as dd

__all__ = ["Selection", "select"]


def select(
    selection: Selection, archive: Archive, storage_options: dict[str, Any] | None = None
) -> dd.DataFrame:
    """The selection's captures. A partial answer is an `IncompleteError`, now or when they are computed."""
    return Search(selection, archive, storage_options).frame()
