"""Leave out the pages that a dataset already has: an anti-join on the URL, in bounded memory."""

from __future__ import annotations

import json
import os
import posixpath
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import redact
from ccrawl_dask.compute.blobs import Rows
from ccrawl_dask.compute.choose import NUMBER, NUMBERS, chosen, summaries
from ccrawl_dask.compute.sort import gather_ranges, run_rows
from ccrawl_dask.compute.staging import DEFAULT_MAX_BUFFER, Run, Staged, frame_of, stage_with
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.read import read_urls
from ccrawl_dask.formats.sources import list_sources
from ccrawl_dask.reduce.choose import ScratchNotice
from ccrawl_dask.reduce.columns import Columns, as_dask
from ccrawl_dask.schema import TEXT

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

# A capture's URL has the number of its summary row; a URL of the dataset has none.
_URLS = pa.schema([("url", TEXT), NUMBER])


def missing_from(
    captures: dd.DataFrame | pd.DataFrame,
    dataset: str | os.PathLike[str],
    *,
    storage_options: dict[str, Any] | None = None,
    max_buffer: int = DEFAULT_MAX_BUFFER,
) -> dd.DataFrame:
    """The captures whose `url` no document of `dataset` has, in the order given.

    Computes `captures` now, once. Of the dataset, only the `url` column is read.

    Args:
        captures: Rows with a `url`. Every other column is kept.
        dataset: One of ours or of the Go tool `ccrawl`: its folder, its `data` folder, a file or a glob.
        storage_options: For fsspec, if the dataset is remote.
        max_buffer: Records in memory, for all workers together. The rest wait in scratch files.
    """
    frame = as_dask(captures, ["url"], "missing_from")
    notice = ScratchNotice(frame, max_buffer)
    columns = Columns.of(frame, text="url")
    listed: Any = pa.array([], TEXT)
    if files := _data_files(os.fspath(dataset), storage_options):
        urls = read_urls(files, storage_options=storage_options)
        held = stage_with(urls, _URLS, _dataset_urls, max_buffer=max_buffer, on_rows=notice)
        runs = held.runs(run_rows([held], max_buffer))
        if len(runs) > 1:
            return _anti_join(frame, columns, held, notice, max_buffer)
        listed = runs[0].task("dataset-urls", _url_list)
    # Every task can hold the whole list, so nothing needs shuffling.
    convert = partial(_not_listed, columns)
    kept = stage_with(frame, columns.schema, convert, listed, max_buffer=max_buffer, on_rows=notice)
    return kept.frame(columns.frame, notice.frame_name)


def _anti_join(
    frame: dd.DataFrame, columns: Columns, held: Staged, notice: ScratchNotice, max_buffer: int
) -> dd.DataFrame:
    with ExitStack() as on_error, ExitStack() as always:
        always.callback(held.release)
        staged = stage_with(frame, columns.schema, columns.table, max_buffer=max_buffer, on_rows=notice)
        on_error.callback(staged.release)
        notice(sum(held.rows) + sum(staged.rows))
        rows = run_rows([staged, held], max_buffer)
        runs = staged.runs(rows, in_order=True)
        both: list[Run] = [*summaries(runs, ["url"], _distinct_urls), *held.runs(rows)]
        numbers = gather_ranges(
            both,
            _URLS,
            [("url", "ascending")],
            rows,
            finish=_unmatched,
            result=NUMBERS,
            max_buffer=max_buffer,
        )
        always.callback(numbers.release)
        runs, _ = chosen(runs, numbers, _url_places, rows=rows, max_buffer=max_buffer)
        on_error.pop_all()
    return frame_of(runs, columns.schema, columns.frame, notice.frame_name)


def _data_files(dataset: str, storage_options: dict[str, Any] | None) -> list[str]:
    """The dataset's Parquet files; none for a finished dataset that kept no document."""
    if dataset == "-":
        raise UsageError("--missing-from takes a dataset's folder, file or glob, not standard input.")
    if dataset.startswith(("http://", "https://")):  # cannot be listed
        return [dataset]
    root = dataset.rstrip("/")
    for place in (f"{root}/data", dataset):
        try:
            sources = list_sources(place, storage_options)
        except UsageError as error:
            problem = str(error)
            continue
        # What is under `skipped` gave no document, so the dataset does not have it.
        if files := [
            source.name
            for source in sources
            if (source.name.endswith((".parquet", ".pq")) or source.name == dataset)
            and posixpath.basename(posixpath.dirname(source.name)) != "skipped"
        ]:
            return files
        problem = f"{redact(dataset)} holds no Parquet files of documents"
    if _kept_nothing(root.removesuffix("/data"), storage_options):
        return []
    raise UsageError(f"--missing-from found no dataset: {problem}")


def _kept_nothing(root: str, storage_options: dict[str, Any] | None) -> bool:
    try:
        (report,) = list_sources(f"{root}/report.json", storage_options)
        return bool(json.loads(b"".join(report.chunks()))["documents"] == 0)
    except (ValueError, KeyError, TypeError):
        return False


def _dataset_urls(partition: pd.DataFrame) -> pa.Table:
    urls = pc.unique(pa.array(partition["input_url"]).cast(TEXT)).drop_null()
    urls = urls.filter(pc.not_equal(urls, ""))
    return pa.table([urls, pa.nulls(len(urls), NUMBER.type)], schema=_URLS)


def _url_list(held: pa.Table) -> pa.Array:
    return held["url"].combine_chunks()


def _not_listed(columns: Columns, partition: pd.DataFrame, listed: pa.Array) -> pa.Table:
    captures = columns.table(partition)
    return captures.filter(pc.invert(pc.is_in(captures["url"], listed)))


def _encoded(captures: pa.Table) -> pa.DictionaryArray:
    return captures["url"].combine_chunks().dictionary_encode(null_encoding="encode")


def _distinct_urls(captures: pa.Table) -> pa.Table:
    # One row for a URL however many captures it has, so that none can swell a piece.
    return pa.table({"url": _encoded(captures).dictionary})


def _url_places(captures: Rows) -> np.ndarray:
    return np.asarray(_encoded(captures.select(["url"])).indices)


def _unmatched(urls: pa.Table) -> pa.Table:
    is_capture = urls[NUMBER.name].is_valid()
    captures, held = urls.filter(is_capture), urls["url"].filter(pc.invert(is_capture))
    return captures.select([NUMBER.name]).filter(pc.invert(pc.is_in(captures["url"], held.combine_chunks())))
