"""Turn the Common Crawl pages you choose into Markdown datasets, on Dask.

`search` or `read_locations` gives captures; `nearest`, `latest`, `dedup` and `missing_from` reduce them;
`estimate` prices them; `export_markdown` writes them as a dataset, and `curate` cleans that for training.
`train` learns a model for their option `score`.
`inspect` shows what a dataset holds, and `dump` writes it for other tools.
`fetch` and `to_markdown` are the export's stages as lazy frames, and `run` does it all from a job file.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ccrawl_dask.errors import CcrawlError, IncompleteError, UsageError
from ccrawl_dask.version import __version__ as __version__

if TYPE_CHECKING:
    from ccrawl_dask.archive.config import Archive
    from ccrawl_dask.browse.dump import dump
    from ccrawl_dask.browse.inspect import inspect
    from ccrawl_dask.classifier.train import train
    from ccrawl_dask.dataset.read import read_dataset
    from ccrawl_dask.dataset.report import Report
    from ccrawl_dask.extract.convert import html_to_markdown
    from ccrawl_dask.formats.read import read_locations
    from ccrawl_dask.index.search import search
    from ccrawl_dask.job.api import curate, export_markdown, mix, write_dataset
    from ccrawl_dask.job.frames import to_markdown
    from ccrawl_dask.job.run import run
    from ccrawl_dask.records.estimate import estimate
    from ccrawl_dask.records.frames import fetch
    from ccrawl_dask.reduce.choose import dedup, latest, nearest
    from ccrawl_dask.reduce.missing import missing_from
    from ccrawl_dask.stages.own_code import Drop
    from ccrawl_dask.views.charts import preview

__all__ = [
    "Archive",
    "CcrawlError",
    "Drop",
    "IncompleteError",
    "Report",
    "UsageError",
    "curate",
    "dedup",
    "dump",
    "estimate",
    "export_markdown",
    "fetch",
    "html_to_markdown",
    "inspect",
    "latest",
    "missing_from",
    "mix",
    "nearest",
    "preview",
    "read_dataset",
    "read_locations",
    "run",
    "search",
    "to_markdown",
    "train",
    "write_dataset",
]

# Imported on first use, because `--help` and the conversion child must not pay for Dask.
_MODULES = {
    "Archive": "archive.config",
    "Drop": "stages.own_code",
    "Report": "dataset.report",
    "curate": "job.api",
    "mix": "job.api",
    "dedup": "reduce.choose",
    "dump": "browse.dump",
    "estimate": "records.estimate",
    "export_markdown": "job.api",
    "fetch": "records.frames",
    "html_to_markdown": "extract.convert",
    "inspect": "browse.inspect",
    "latest": "reduce.choose",
    "missing_from": "reduce.missing",
    "nearest": "reduce.choose",
    "preview": "views.charts",
    "read_dataset": "dataset.read",
    "read_locations": "formats.read",
    "run": "job.run",
    "search": "index.search",
    "to_markdown": "job.frames",
    "train": "classifier.train",
    "write_dataset": "job.api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
