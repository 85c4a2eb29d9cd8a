"""A job: a source, an export, an archive and a cluster. The flags, the file and Python all build one."""

from __future__ import annotations

import os
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from ccrawl_dask.index.options import Selection
from ccrawl_dask.job.connection import ConnectionOptions
from ccrawl_dask.job.options import CurateOptions, ExportOptions, MixOptions, TrainOptions
from ccrawl_dask.options import Flag, OptionalPath, option, path_text, texts

_SOURCES = ("locations", "search", "shards", "warc", "records_from")


def _paths(value: Any) -> Any:
    paths = texts(value)
    return paths and list(map(path_text, paths))


def _paths_or_frame(value: Any) -> Any:
    return _paths(value) if isinstance(value, str | os.PathLike | list | tuple) else value


Joined = Annotated[str | None, BeforeValidator(lambda value: (found := texts(value)) and ",".join(found))]


class Job(ExportOptions, ConnectionOptions):
    """The keys of a job file."""

    locations: Annotated[Any, BeforeValidator(_paths_or_frame), Flag("FILE|-", several=True, paths=True)] = (
        option(None, "Convert the records at the locations in these files; - is standard input.")
    )
    search: Selection | None = option(None, "Convert the captures that a query of the index finds.")
    shards: Annotated[Joined, Flag("0-9,20|all", several=True)] = option(
        None, "Convert these whole files of a crawl, such as 0-9,20 or all."
    )
    crawl: Annotated[Joined, Flag("CRAWL", ("-c",), several=True)] = option(
        None, "The crawls that shards refers to, or months such as CC-NEWS/2024/02. By default the latest."
    )
    warc: Annotated[list[str] | None, BeforeValidator(_paths), Flag("PATH...", several=True, paths=True)] = (
        option(None, "Convert whole WARC or ARC files, given by path, folder, glob or URL.")
    )
    records_from: Annotated[OptionalPath, Flag("DATASET")] = option(
        None, "Convert the records that this dataset kept with keep_records. No request is made."
    )

    train: TrainOptions | None = option(None, "Train a model first, for score to name.")
    curate: CurateOptions | None = option(None, "Curate the exported dataset into another folder.")
    mix: MixOptions | None = option(
        None, "Mix the curated dataset, or else the exported one, into another folder."
    )

    sample: bool = option(False, "Serve the sample archive, and read it unless data_url is given.")
    data_storage_options: dict[str, Any] | None = option(
        None, "Passed to fsspec for the archive, in place of storage_options.", repr=False
    )
    cluster: str = option(
        "local", "local, coiled, or a scheduler's address. The option scheduler overrides it."
    )
    cluster_options: dict[str, Any] = option({}, "Passed to the new cluster.", repr=False)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = [name for name in _SOURCES if getattr(self, name) is not None]
        if len(given) != 1:
            found = f"not {' and '.join(given)} together" if given else "to say which pages to convert"
            raise ValueError(f"give one of locations, search, shards, warc or records_from, {found}")
        if self.records_from and self.retry_failed:
            raise ValueError(
                "records_from makes no request, so use retry_failed on the export that keeps the records"
            )
        for name in ("budget", "reuse", "keep_columns"):
            if getattr(self, name) and given[0] not in ("locations", "search"):
                raise ValueError(f"{name} goes with locations or a search, and not with {given[0]}")
        if self.reuse and (self.append or self.budget):
            other = "append" if self.append else "budget"
            raise ValueError(f"reuse makes a whole new dataset of the source, so it does not go with {other}")
        if self.crawl is not None and self.shards is None:
            raise ValueError("crawl says whose shards to read, and goes only with shards")
        return self

    @property
    def side_outputs(self) -> dict[str, str | None]:
        """The files that the job writes beside its dataset, by option."""
        return {"report": self.report, "unmatched": self.search.unmatched if self.search else None}

    @property
    def address(self) -> str | None:
        """`coiled`, a scheduler's address, or None for a local cluster."""
        named = (self.scheduler or self.cluster).strip()
        return {"local": None, "coiled": "coiled"}.get(named.lower(), named)
