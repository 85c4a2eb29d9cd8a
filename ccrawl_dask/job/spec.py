"""A job: a source, an export, an archive and a cluster. The flags, the file and Python all build one."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from ccrawl_dask.archive.config import RETRIES, TIMEOUT
from ccrawl_dask.dataset.options import ExportOptions, PathText
from ccrawl_dask.index.options import Selection

_SOURCES = ("locations", "search", "shards", "warc")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value


def _joined(value: Any) -> Any:
    several = isinstance(value, Iterable) and not isinstance(value, str | dict)
    return ",".join(map(str, value)) if several else str(value) if isinstance(value, int) else value


PathList = Annotated[list[PathText] | None, BeforeValidator(_listed)]


class Job(ExportOptions):
    """The keys of a job file."""

    locations: PathList = Field(None, description="Files of locations, or `-` for standard input.")
    search: Selection | None = Field(None, description="A query of the index.")
    shards: Annotated[str | None, BeforeValidator(_joined)] = Field(None, description="`0-9,20` or `all`.")
    crawl: Annotated[str | None, BeforeValidator(_joined)] = Field(None, description="The crawl of `shards`.")
    warc: PathList = Field(None, description="WARC or ARC files, by path, folder, glob or URL.")

    sample: bool = Field(False, description="Serve the sample archive, and read it unless data_url is given.")
    data_url: PathText | None = Field(None, description="The archive's root.")
    index_url: str | None = Field(None, description="The CDX server.")
    rate: float | None = Field(None, ge=0, description="Requests a second to a host; 0 is no limit.")
    retries: int = Field(RETRIES, ge=0, description="How often to retry a request.")
    timeout: float = Field(TIMEOUT, gt=0, description="Seconds of silence that are a stall.")
    user_agent: str = Field("", description="Added to the User-Agent header.")
    data_storage_options: dict[str, Any] | None = Field(
        None, repr=False, description="Passed to fsspec for the archive, in place of storage_options."
    )

    cluster: str = Field("local", description="`local`, `coiled`, or a scheduler's address.")
    scheduler: str | None = Field(None, description="A scheduler's address; it wins over `cluster`.")
    workers: int | None = Field(None, ge=1, description="The size of a new cluster.")
    cluster_options: dict[str, Any] = Field({}, repr=False, description="Passed to the new cluster.")
    report: PathText | None = Field(None, description="A file for the run's figures.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = [name for name in _SOURCES if getattr(self, name) is not None]
        if len(given) != 1:
            found = f"not {' and '.join(given)} together" if given else "to say which pages to convert"
            raise ValueError(f"give one of locations, search, shards or warc, {found}")
        if self.crawl is not None and self.shards is None:
            raise ValueError("crawl says whose shards to read, and goes only with shards")
        return self

    @property
    def address(self) -> str | None:
        """`coiled`, a scheduler's address, or None for a local cluster."""
        named = (self.scheduler or self.cluster).strip()
        return {"local": None, "coiled": "coiled"}.get(named.lower(), named)
