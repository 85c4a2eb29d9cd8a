"""What a command or job needs around its work: a cluster, a counted archive, and the report at the end."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

from ccrawl_dask.archive.config import DATA_URL, INDEX_URL, RETRIES, TIMEOUT, Archive
from ccrawl_dask.errors import UsageError
from ccrawl_dask.options import Flag, OptionalPath, option

log = logging.getLogger("ccrawl_dask")

# How WARC, ARC, gzip, zstd, zip and Parquet files start.
_DATA_STARTS = (b"WARC/", b"filedesc", b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\x5d\x2a\x4d\x18", b"PK", b"PAR1")
_S3_URL = "s3://commoncrawl/"


def _is_duration(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower().endswith(("s", "m", "h"))


def _duration(text: str) -> float:
    import pandas as pd

    return float(pd.Timedelta(text.strip().lower()).total_seconds())


def _number(value: Any) -> Any:
    return float(value) if isinstance(value, str) else value


def _seconds(value: Any) -> Any:
    """A number of seconds, from a duration such as 200ms or 1m30s too."""
    try:
        return _duration(value) if _is_duration(value) else _number(value)
    except ValueError:
        raise ValueError(f"must be seconds, or a duration such as 1m30s, not {value!r}") from None


def _rate(value: Any) -> Any:
    """A duration is the delay between requests, as the Go tool `ccrawl` takes it."""
    try:
        if isinstance(value, str) and value.strip().endswith("/s"):
            return float(value.strip().removesuffix("/s"))
        if not _is_duration(value):
            return _number(value)
        return 1 / delay if (delay := _duration(value)) else 0
    except ValueError:
        raise ValueError(f"must be requests per second, or a delay such as 200ms, not {value!r}") from None


class ConnectionOptions(BaseModel):
    """The options of every command and job that reads an archive."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    data_url: Annotated[OptionalPath, Flag("URL")] = option(
        None, f"The archive's root: http(s), s3://, any fsspec URL or a folder. By default {DATA_URL}"
    )
    source: Literal["https", "s3"] | None = option(
        None, f"s3 reads Common Crawl from {_S3_URL}, which needs AWS credentials. data_url overrides it."
    )
    index_url: Annotated[str | None, Flag("URL")] = option(None, f"The CDX server. By default {INDEX_URL}")
    rate: Annotated[float | None, BeforeValidator(_rate), Flag("NUMBER|DELAY")] = option(
        None,
        "Requests per second to each host, for the whole run, or a delay such as 200ms. 0 means no "
        "limit. By default 10 to Common Crawl's data host, 1 to its index host, 2,000 to its S3 bucket, "
        "and no limit elsewhere.",
        ge=0,
    )
    retries: Annotated[int, Flag("COUNT")] = option(RETRIES, "How often to retry a failed request.", ge=0)
    timeout: Annotated[float, BeforeValidator(_seconds), Flag("SECONDS")] = option(
        TIMEOUT, "Retry a request when nothing has arrived for this many seconds.", gt=0
    )
    user_agent: str = option("", "Added to the User-Agent header, to say who you are.")
    workers: Annotated[int | None, Flag("COUNT", ("-j",))] = option(
        None, "Start a cluster with this many workers.", ge=1
    )
    scheduler: Annotated[str | None, Flag("ADDRESS")] = option(
        None, "Use the Dask scheduler that is running at this address."
    )
    report: OptionalPath = option(None, "Write the run's figures to this file as JSON.")

    def archive(self, storage_options: Mapping[str, Any] | None = None) -> Archive:
        urls = self.data_url or (_S3_URL if self.source == "s3" else DATA_URL), self.index_url or INDEX_URL
        if self.source and self.data_url and not self.data_url.startswith(self.source.removesuffix("s")):
            log.warning("source %s is ignored, because data_url is given", self.source)
        return Archive(*urls, self.rate, self.retries, self.timeout, self.user_agent, storage_options)


@dataclass(frozen=True)
class OpenConnection:
    """Whatever is put into `figures` goes into the report."""

    archive: Archive
    # For a job that was taken to be small and turns out large. Does nothing if there is a cluster.
    start_cluster: Callable[[], None]
    figures: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Connection:
    """Which archive to read, where to compute, and where the figures go."""

    archive: Archive
    workers: int | None = None
    # "coiled", or a scheduler's address; otherwise the cluster is local.
    scheduler: str | None = None
    report: str | None = None
    cluster_options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.archive.rate == 0 and Archive(token="").rate_for(self.archive.data_url):
            log.warning(
                "rate 0 removes every limit, and Common Crawl blocks clients that send too many requests. "
                "Leave the option out for a polite rate"
            )
        if self.workers and self.scheduler not in (None, "coiled"):
            raise UsageError("workers sizes a new cluster and scheduler names a running one: give only one")
        if self.report:
            nearest = next(
                path for path in (Path(self.report), *Path(self.report).absolute().parents) if path.exists()
            )
            if nearest.is_dir() == (nearest == Path(self.report)) or not os.access(nearest, os.W_OK):
                raise UsageError(f"cannot write the report {self.report}: name a file in a writable folder")
            _refuse_replacing_data(Path(self.report))

    @contextlib.contextmanager
    def open(self, small: bool = False) -> Iterator[OpenConnection]:
        """Open the cluster, unless the caller has a client, or the job is small and none was asked for."""
        from ccrawl_dask.compute.tasks import current_client
        from ccrawl_dask.job.cluster import open_cluster

        with contextlib.ExitStack() as stack:

            def start_cluster(asked_for: bool = False) -> None:
                if asked_for or not current_client():
                    stack.enter_context(
                        open_cluster(self.scheduler, self.workers, self.cluster_options, self.archive)
                    )

            started, run = time.monotonic(), OpenConnection(self.archive.for_run(), start_cluster)
            if self.workers or self.scheduler or not small:
                start_cluster(asked_for=bool(self.workers or self.scheduler))
            refused = False
            try:
                yield run
            except UsageError:
                # Nothing ran, and the reason may be that the report would overwrite an input.
                refused = True
                raise
            finally:
                if self.report and not refused:
                    _write_report(Path(self.report), run, time.monotonic() - started)


def _refuse_replacing_data(report: Path) -> None:
    """A command can read files that no option names, such as the WARC files of its locations."""
    if not report.is_file():
        return
    with report.open("rb") as file:
        is_data = file.read(8).startswith(_DATA_STARTS)
    in_dataset = (report.parent / ".state/manifest.json").exists() or any(report.parent.glob("data/part-*"))
    if is_data or (in_dataset and report.name in ("report.json", "README.md")):
        raise UsageError(f"the report would overwrite {report}, which is an archive or part of a dataset")


def _write_report(path: Path, run: OpenConnection, seconds: float) -> None:
    from ccrawl_dask.archive.reads import traffic

    figures = {"seconds": round(seconds, 3), **run.figures}
    if "requests" not in figures:
        wire = traffic(run.archive)
        figures = {"requests": wire.requests, "warc_bytes": wire.bytes, **figures}
    os.makedirs(path.parent, exist_ok=True)
    path.write_text(json.dumps(figures, indent=2) + "\n")
