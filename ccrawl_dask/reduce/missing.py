"""Leave out the pages that a dataset already has: by their URL, or by their payload's digest."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import is_http
from ccrawl_dask.compute.engine import DEFAULT_MAX_BUFFER, store
from ccrawl_dask.compute.progress import showing_progress
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.dataset.open import UnfinishedError, open_dataset, own_folder
from ccrawl_dask.errors import DamagedError, UsageError
from ccrawl_dask.formats.fields import DIGESTS, URLS
from ccrawl_dask.formats.read import read_urls
from ccrawl_dask.formats.sources import list_sources, path_names
from ccrawl_dask.formats.values import as_digest
from ccrawl_dask.reduce.frames import Columns, ScratchNotice, as_dask, like, without
from ccrawl_dask.schema import TEXT

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

log = logging.getLogger("ccrawl_dask")

_KINDS = {"url": URLS, "digest": DIGESTS}


def missing_from(
    captures: dd.DataFrame | pd.DataFrame,
    dataset: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    missing_by: str = "url",
    storage_options: dict[str, Any] | None = None,
    max_buffer: int = DEFAULT_MAX_BUFFER,
) -> dd.DataFrame:
    """The captures whose `url`, or `digest`, no document of `dataset` has, in the order given.

    Computes `captures` now, once. Of the dataset, only that column is read.

    Args:
        captures: Rows with a `url`. Every other column is kept.
        dataset: One of ours or of the Go tool `ccrawl`: its folder, its `data` folder, a file or a glob.
            With a list of datasets, a capture is left out if any of them has it.
        missing_by: `"digest"` keeps the pages that have changed, and leaves out those that only moved. Rows
            without a digest all stay. Call `nearest` or `latest` first, or they would choose older versions.
        storage_options: For fsspec, if the dataset is remote.
        max_buffer: Records in memory, for all workers together. The rest wait in scratch files.
    """
    if missing_by not in _KINDS:
        raise UsageError(f"missing_by is 'url' or 'digest', not {missing_by!r}.")
    frame = as_dask(captures, [missing_by], "missing_from")
    notice = ScratchNotice(frame, max_buffer)
    columns, schema = Columns.of(frame, text=missing_by), pa.schema([(missing_by, TEXT)])
    files = [file for one in path_names(dataset) for file in _data_files(one, storage_options)]
    if not files:
        return like(captures, without(frame, columns, store([], schema), notice, max_buffer))
    keys = read_urls(files, _KINDS[missing_by], storage_options=storage_options)
    with showing_progress("reading the dataset"):
        held = store(keys, schema, partial(_dataset_keys, schema), max_buffer=max_buffer, on_rows=notice)
    return like(captures, without(frame, columns, held, notice, max_buffer))


def _data_files(path: str, storage_options: dict[str, Any] | None) -> list[str]:
    """The dataset's Parquet files; there are none if it is finished and kept no document."""
    if path == "-":
        raise UsageError("--missing-from takes a dataset's folder, file or glob, not standard input.")
    if is_http(path):  # cannot be listed
        return [path]
    folder = Folder.at(path, storage_options)
    try:
        if not folder.system.isdir(folder.root):
            # Files under `skipped` list the pages that gave no document. Those pages are still missing.
            names = [file.name for file in list_sources(path, storage_options)]
            return [
                one
                for one in names
                if one == path or re.search(r"(?<!skipped)/[^/]*\.(parquet|pq)$", f"/{one}")
            ]
        try:
            dataset = open_dataset(path, storage_options, allow_partial=not own_folder(folder))
        except UnfinishedError as error:
            log.warning(
                "--missing-from: %s. Pages that are not in its parts yet count as missing.", error.args[0]
            )
            dataset = open_dataset(path, storage_options, allow_partial=True)
    except (UsageError, DamagedError) as error:
        raise UsageError(f"--missing-from: {error}") from None
    root = dataset.folder.root if folder.is_local else folder.system.unstrip_protocol(dataset.folder.root)
    return [f"{root}/{file.name}" for file in dataset.files]


def _dataset_keys(schema: pa.Schema, partition: pd.DataFrame) -> pa.Table:
    keys = pa.table(partition[["input_url"]])[0].cast(TEXT).combine_chunks()
    keys = pc.unique(as_digest(keys) if schema.names == ["digest"] else keys).drop_null()
    return pa.table([keys.filter(pc.not_equal(keys, ""))], schema=schema)
