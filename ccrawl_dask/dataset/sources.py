"""What an export reads: locations, or whole files."""

from __future__ import annotations

import dataclasses
import glob
import gzip
import os
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ccrawl_dask.archive.config import Archive, is_http, is_url, redact
from ccrawl_dask.archive.reads import read_file
from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.errors import CcrawlError, UnreadableError, UsageError
from ccrawl_dask.formats.read import skipped_lines
from ccrawl_dask.formats.rows import Skipped
from ccrawl_dask.index.crawls import absent_crawl, choose_crawls
from ccrawl_dask.records.iterator import StreamedFile
from ccrawl_dask.stages.functions import fingerprint
from ccrawl_dask.warc.plan import first_rows, store_locations
from ccrawl_dask.warc.whole import ARCHIVE_NAME

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class Locations:
    """Single records, which `load` gives as a frame."""

    load: Callable[[], dd.DataFrame | pd.DataFrame] | None = None
    # Whether they come from a search. Finding none is then an answer, and not a wrong input.
    searched: bool = False
    # The search that chose them. If it is given, a resume compares this and does not search again.
    query: dict[str, Any] | None = None
    # The lines that `load` could not read, as the fields of `Skipped`. `stored` fills them in.
    skipped: dict[str, Any] = field(default_factory=lambda: vars(Skipped()))
    # The dataset whose kept records are read in place of the archive.
    records_from: Folder | None = None

    def stored(self, limit: int) -> StoredTable:
        """Read the first `limit` locations now, or all of them if `limit` is 0."""
        assert self.load
        frame = self.load()
        self.skipped.update(vars(skipped_lines(frame)))
        return store_locations(first_rows(frame, limit), count_repeats=True)


@dataclass(frozen=True)
class WholeFiles:
    """Files that are streamed, one part each."""

    files: Sequence[StreamedFile]
    # What the manifest says of them.
    description: dict[str, Any]
    records_from: Folder | None = None
    # Of the local files, by name.
    sizes: Mapping[str, int] = field(default_factory=dict)

    @property
    def requested(self) -> list[str]:
        """The names of the files that have to be read from the archive."""
        return [] if self.records_from else [file.name for file in self.files]

    def first(self, limit: int) -> WholeFiles:
        """Only the first `limit` files, or all of them if `limit` is 0."""
        return dataclasses.replace(self, files=self.files[: limit or None])


Source = Locations | WholeFiles


def shard_files(
    shards: str | int | Iterable[int | str], crawl: str | None, wet: bool, archive: Archive
) -> WholeFiles:
    """The files at these places in a crawl's manifest, such as "0-9,20" or "all"."""
    spelled = str(shards) if isinstance(shards, str | int) else ",".join(map(str, shards))
    ranges = _shard_ranges(spelled)
    crawls = choose_crawls(archive, crawl)
    if len(crawls) != 1:
        raise UsageError(f"shards are numbered within one crawl, and {crawl!r} names {len(crawls)}")
    manifest = f"crawl-data/{crawls[0]}/{'wet' if wet else 'warc'}.paths.gz"
    try:
        names = gzip.decompress(read_file(archive, manifest)).decode().split()
    except UnreadableError as error:
        raise absent_crawl(archive, crawls[0], error.detail) from None
    except (OSError, EOFError, UnicodeDecodeError, zlib.error) as error:
        raise CcrawlError(f"{manifest} is damaged: {error}") from None
    if ranges:
        if (last := max(numbers[-1] for numbers in ranges)) >= len(names):
            raise UsageError(f"there is no shard {last}: {crawls[0]} has shards 0 to {len(names) - 1}")
        names = [names[number] for number in sorted(set().union(*ranges))]
    # The order of an export by location, whatever the manifest's.
    names.sort()
    description = {"crawl": crawls[0], "shards": len(names), "shards_fingerprint": fingerprint(names)}
    return WholeFiles([StreamedFile(name, crawls[0]) for name in names], description)


def _shard_ranges(spelled: str) -> list[range]:
    if spelled.strip().lower() == "all":
        return []
    ranges = []
    for item in spelled.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,12})\s*(?:[-–]\s*([0-9]{1,12})\s*)?", item)
        if not match or not (numbers := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise UsageError(
                f"shards: {item!r} is not a number or a rising range; write them as 0-9,20 or all"
            )
        ranges.append(numbers)
    return ranges


def warc_files(paths: Paths, storage_options: Mapping[str, Any] | None = None) -> WholeFiles:
    """The WARC and ARC files that paths, folders, globs and URLs name."""
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    names = sorted({name for path in given for name in _expand(os.fspath(path), storage_options)})
    if not names:
        raise UsageError("warc names no file")
    sizes = {name: os.path.getsize(name[7:]) for name in names if name.startswith("file://")}
    measures = [list(map(redact, names)), list(sizes.values())]
    description = {"files": len(names), "files_fingerprint": fingerprint(measures)}
    return WholeFiles(list(map(StreamedFile, names)), description, sizes=sizes)


def _expand(path: str, storage_options: Mapping[str, Any] | None) -> list[str]:
    if is_http(path):
        return [path]
    folder = Folder.at(path, storage_options)
    system, root = folder.system, folder.root
    if system.isfile(root):
        found = [root]
    elif system.isdir(root):
        found = [name for name in system.find(root) if ARCHIVE_NAME.fullmatch(name)]
    else:
        found = [name for name in system.glob(root) if system.isfile(name)] if glob.has_magic(root) else []
    if not found:
        raise UsageError(f"warc: there is no WARC or ARC file at {redact(path)}")
    scheme = path.partition("://")[0] if is_url(path) else "file"
    return [f"{scheme}://{name}" for name in found]
