"""Leave out the pages that a dataset already has: by their URL, or by their payload's digest."""

from __future__ import annotations

import logging
import os
import posixpath
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ccrawl_dask.archive.config import redact
from ccrawl_dask.compute.engine import DEFAULT_MAX_BUFFER, store
from ccrawl_dask.compute.progress import showing_progress
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.datasets import read_json, wrong_row_count
from ccrawl_dask.formats.fields import DIGESTS, URLS
from ccrawl_dask.formats.read import read_urls
from ccrawl_dask.formats.sources import InputFile, list_sources, path_names
from ccrawl_dask.formats.values import as_digest
from ccrawl_dask.reduce.frames import Columns, ScratchNotice, as_dask, like, without
from ccrawl_dask.schema import TEXT

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

log = logging.getLogger("ccrawl_dask")

_KINDS = {"url": URLS, "digest": DIGESTS}
_REMEDY = "Restore the dataset's files, or run its export again to rebuild them."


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


def _data_files(dataset: str, storage_options: dict[str, Any] | None) -> list[str]:
    """The dataset's Parquet files; there are none if it is finished and kept no document."""
    if dataset == "-":
        raise UsageError("--missing-from takes a dataset's folder, file or glob, not standard input.")
    if dataset.startswith(("http://", "https://")):  # cannot be listed
        return [dataset]
    root = dataset.rstrip("/")
    files: list[InputFile] = []
    for place in (f"{root}/data", dataset):
        try:
            sources = list_sources(place, storage_options)
        except UsageError as error:
            problem = str(error)
            continue
        # Files under `skipped` list the pages that gave no document. Those pages are still missing.
        files = [
            source
            for source in sources
            if (source.name.endswith((".parquet", ".pq")) or source.name == dataset)
            and posixpath.basename(posixpath.dirname(source.name)) != "skipped"
        ]
        for source in files:
            if source.size == 0 and source.name.endswith((".parquet", ".pq")):
                raise UsageError(f"--missing-from: {source.name} is empty. {_REMEDY}")
        if files:
            break
        problem = f"{redact(dataset)} holds no Parquet files of documents"
    documents = _reported_documents(root.removesuffix("/data"), storage_options)
    if not files and documents != 0:
        raise UsageError(f"--missing-from found no dataset: {problem}")
    if documents and (found := sum(map(_count_rows, files))) != documents:
        raise UsageError(f"--missing-from: {wrong_row_count(redact(dataset), 'data', found, documents)}")
    return [file.name for file in files]


def _reported_documents(root: str, storage_options: dict[str, Any] | None) -> int | None:
    """How many documents the folder should hold, if it is a finished dataset of ours. Warns if unfinished."""
    report = read_json(f"{root}/report.json", storage_options)
    if isinstance(report.get("documents"), int) and report.get("complete", True):
        return int(report["documents"])
    if "documents" in report or read_json(f"{root}/.state/manifest.json", storage_options):
        log.warning(
            f"--missing-from: {redact(root)} is incomplete, or its report.json is missing or damaged. "
            "Pages that are not in its parts yet count as missing."
        )
        return 0 if report.get("documents") == 0 else None
    return None


def _count_rows(file: InputFile) -> int:
    try:
        return int(pq.read_metadata(file.path, filesystem=file.filesystem).num_rows)
    except (pa.ArrowInvalid, OSError) as error:
        raise UsageError(f"--missing-from: {file.name} cannot be read ({error}). {_REMEDY}") from None


def _dataset_keys(schema: pa.Schema, partition: pd.DataFrame) -> pa.Table:
    keys = pa.table(partition[["input_url"]])[0].cast(TEXT).combine_chunks()
    keys = pc.unique(as_digest(keys) if schema.names == ["digest"] else keys).drop_null()
    return pa.table([keys.filter(pc.not_equal(keys, ""))], schema=schema)
