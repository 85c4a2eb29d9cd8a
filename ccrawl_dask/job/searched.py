"""A job's `search:` section as the source of an export."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.dataset.folder import DATA, Folder
from ccrawl_dask.formats.sources import list_sources, split_paths
from ccrawl_dask.index.options import Selection
from ccrawl_dask.index.search import open_route, search_frame
from ccrawl_dask.job.options import ExportOptions
from ccrawl_dask.sources.locations import Locations

FILE_OPTIONS = ("urls", "input", "hosts_file", "domains_file", "missing_from")
# Left out of the stored description, because they do not change the rows. Crawls are stored as ids.
_INCIDENTAL = ("via", "max_buffer", "unmatched", "crawls")
# Larger inputs are told apart by their sizes alone.
_MOST_HASHED = 1 << 30


def searched(
    kind: Callable[..., Locations],
    selection: Selection,
    options: ExportOptions,
    archive: Archive,
    on_sample: bool,
) -> Locations:
    """The search's captures, described well enough that a resume need not search again."""
    storage_options = options.storage_options
    folder = Folder.at(options.out, storage_options)
    others = split_paths(selection.missing_from, storage_options)
    own = [path for path in others if Folder.at(path, storage_options).is_inside(folder)]
    others = [path for path in others if path not in own]
    # The output changes while it is written, so it cannot be part of the description. At first it is empty.
    datasets = (*others, *(own if folder.parts(DATA) else ()))
    without = {"missing_from": None, "missing_by": "url"}
    route = open_route(
        selection.model_copy(update={"missing_from": datasets} if datasets else without),
        archive,
        storage_options,
    )
    selection = selection.model_copy(update={"missing_from": tuple(others) or None})
    source = kind(options, options.conversion, partial(search_frame, route), route)
    query = selection.model_dump(by_alias=True, exclude_defaults=True, exclude={*_INCIDENTAL, *FILE_OPTIONS})
    if selection.route != "input" and not selection.crawl_column:
        # As ids, because `latest` means another crawl next month.
        query["crawls"] = route.crawls
    if own:
        query["missing_from_out"] = True
    if on_sample:
        query["archive"] = "sample"
    for name in FILE_OPTIONS:
        if (paths := getattr(selection, name)) is not None:
            if name not in ("urls", "input"):
                paths = split_paths(paths, storage_options)
            query[name] = _describe_files(name, paths, storage_options)
            if query[name] is None:
                return source
    source.query = query
    return source


def _describe_files(option: str, paths: Any, storage_options: dict[str, Any] | None) -> str | None:
    """A fingerprint of the content; None for what can be read only once."""
    if option == "urls" and not isinstance(paths, str):
        return None
    files = list_sources(paths, storage_options)
    if any(file.size is None for file in files):
        return None
    digest = hashlib.sha256(repr([file.size for file in files]).encode())
    if sum(file.size or 0 for file in files) <= _MOST_HASHED and option != "missing_from":
        for file in files:
            for block in file.chunks():
                digest.update(block)
    return f"{len(files)} file{'s' * (len(files) != 1)}, {digest.hexdigest()[:16]}"
