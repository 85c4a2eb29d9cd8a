"""The source of an export that streams whole files, one part each."""

from __future__ import annotations

import dataclasses
import glob
import gzip
import hashlib
import os
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

from ccrawl_dask.archive.config import Archive, citable, is_http, is_url, redact
from ccrawl_dask.archive.reads import is_served, read_file
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.errors import CcrawlError, UnreadableError, UsageError
from ccrawl_dask.index.crawls import absent_crawl, choose_crawls
from ccrawl_dask.options import words
from ccrawl_dask.records.iterator import StreamedFile
from ccrawl_dask.runner.resume import clear_for
from ccrawl_dask.runner.source import Part
from ccrawl_dask.sources.append import streamed_file, with_known_offsets
from ccrawl_dask.sources.archive import ArchiveSource
from ccrawl_dask.sources.file_part import FilePart
from ccrawl_dask.sources.pages import CRAWL_IN_PATH
from ccrawl_dask.stages.fingerprint import fingerprint
from ccrawl_dask.warc.plan import spread
from ccrawl_dask.warc.whole import ARCHIVE_NAME

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
# The files, and what the manifest says of them.
Listing = tuple[list[StreamedFile], dict[str, Any]]

_NEWS_MONTH = re.compile(r"CC-NEWS[/-](\d{4})[/-](\d{1,2})/?", re.IGNORECASE)
# A local file is known by its size and by this much of each end. Every record has an id of its own.
_HASHED_BYTES = 1 << 20


@dataclass(eq=False)
class WholeFiles(ArchiveSource):
    given: Sequence[StreamedFile]
    description: dict[str, Any]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.given = self.given[: self.options.limit or None]

    def described(self) -> dict[str, Any]:
        return self.description

    def files_for_workers(self) -> list[tuple[Folder, str]]:
        paths = list(filter(None, map(self._local_path, self.given)))
        return [
            *super().files_for_workers(),
            *((Folder.at(os.path.dirname(path)), path) for path in paths[:1]),
        ]

    def files(self) -> dict[int, StreamedFile]:
        """The file of each part of this source's batch: those that no earlier batch has streamed."""
        whole = [batch for batch in self.earlier if batch.whole_files]
        sizes = dict(part for batch in whole for part in zip_longest(batch.numbers, batch.file_sizes))
        streamed = dict(
            zip(self.folder.each(partial(streamed_file, self.folder), sizes), sizes.values(), strict=True)
        )
        local = [
            (one, size)
            for batch in whole
            for one, size in zip(batch.local_files, batch.file_sizes, strict=False)
            if one
        ]
        by_path, contents = {one["path"]: size for one, size in local}, {one["content"] for one, _ in local}
        new = []
        for file in self.given:
            if path := self._local_path(file):
                before = by_path.get(fingerprint(path)) or streamed.get(file.name)
                size = os.path.getsize(path)
                if before not in (None, size):
                    raise UsageError(
                        f"{file.name} has {size:,} bytes, and had {before:,} when {self.folder.name} read it. Rows "
                        "name their file, so give the new file another name and append that"
                    )
            if citable(file.name) not in streamed and not (
                path and contents and _content_hash(path) in contents
            ):
                new.append(file)
        return dict(enumerate(with_known_offsets(self.folder, new, self.earlier), self.first_part))

    def plan(self) -> Manifest:
        files = list(self.files().values())
        clear_for(self, range(self.first_part, self.first_part + len(files)))
        witnesses = [] if self.records_from else [redact(file.name) for file in spread(files)]
        batch = Manifest({}, self.description, len(files), len(files), witnesses, [], whole_files=True)
        if any(paths := list(map(self._local_path, files))):
            local = [
                {"name": name, "path": fingerprint(path), "content": _content_hash(path)}
                if path and name
                else None
                for path, name in zip(paths, self._cited_names(paths), strict=True)
            ]
            sizes = [os.path.getsize(path) if path else None for path in paths]
            batch = dataclasses.replace(batch, local_files=local, file_sizes=sizes)
        return self.announce(dataclasses.replace(batch, already_held=len(self.given) - len(files)))

    def parts(self, manifest: Manifest, batch_number: int, numbers: Sequence[int]) -> dict[int, Part]:
        if batch_number != self.batch_number:
            return super().parts(manifest, batch_number, numbers)
        files, parts, wanted = self.files(), dict[int, Part](), set(numbers)
        paths = list(map(self._local_path, files.values()))
        for (number, file), path, name in zip(files.items(), paths, self._cited_names(paths), strict=True):
            if number in wanted:
                pages = self.pages(manifest, os.path.dirname(path or "").rstrip("/"))
                parts[number] = FilePart(number, file, pages, self.options.dedup_digest, name)
        return parts

    def can_read_again(self, batch: Manifest, numbers: Sequence[int]) -> bool:
        if not batch.whole_files:
            return super().can_read_again(batch, numbers)
        files = self.files()
        return any(is_served(self.archive, files[number].name) for number in spread(list(numbers)))

    def _local_path(self, file: StreamedFile) -> str | None:
        is_local = file.name.startswith("file://") and not self.records_from
        return file.name.removeprefix("file://") if is_local else None

    def _cited_names(self, paths: Sequence[str | None]) -> list[str | None]:
        """Rows may be published, so they name a local file by its path below the folder that holds all of them.

        In a copy of Common Crawl that is the archive's root. A name that an earlier batch has used gets a number.
        """
        if not any(paths):
            return [None] * len(paths)
        root = os.path.commonpath([os.path.dirname(path) for path in paths if path])
        taken = {one["name"] for batch in self.earlier for one in batch.local_files if one}
        names: list[str | None] = []
        for path in paths:
            in_archive = re.search(r"(?<=/)crawl-data/.*", path or "")
            name = in_archive[0] if in_archive else path and os.path.relpath(path, root)
            names.append(f"addition-{len(self.earlier)}/{name}" if name in taken else name)
        return names


def _content_hash(path: str) -> str:
    with open(path, "rb") as file:
        start = file.read(_HASHED_BYTES)
        file.seek(max(0, (size := os.path.getsize(path)) - _HASHED_BYTES))
        return hashlib.sha256(f"{size} ".encode() + start + file.read()).hexdigest()[:32]


def shard_files(shards: str, crawls: str | None, wet: bool, archive: Archive) -> Listing:
    """The files at these places in the list of each crawl, or month of CC-NEWS, such as "0-9,20" or "all"."""
    ranges, files, chosen = _shard_ranges(shards), list[StreamedFile](), list[str]()
    for choice in words(crawls) or ["latest"]:
        if month := _NEWS_MONTH.fullmatch(choice):
            chosen.append(f"CC-NEWS/{month[1]}/{int(month[2]):02d}")
        elif choice.upper().startswith("CC-NEWS"):
            raise UsageError(f"crawl: {choice!r} names no month of CC-NEWS; write it as CC-NEWS/2024/02")
        else:
            chosen += choose_crawls(archive, choice)
    for crawl in (chosen := sorted(set(chosen))):
        names = _files_of_crawl(crawl, wet, archive)
        if ranges:
            if (last := max(numbers[-1] for numbers in ranges)) >= len(names):
                raise UsageError(f"there is no shard {last}: {crawl} has shards 0 to {len(names) - 1}")
            names = [names[number] for number in sorted(set().union(*ranges))]
        # The order of an export by location, whatever the list's.
        files += [StreamedFile(name, crawl) for name in sorted(names)]
    digest = fingerprint([file.name for file in files])
    return files, {"crawl": ",".join(chosen), "shards": len(files), "shards_fingerprint": digest}


def _files_of_crawl(crawl: str, wet: bool, archive: Archive) -> list[str]:
    is_news = crawl.startswith("CC-NEWS")
    if is_news and wet:
        raise UsageError("CC-NEWS has no WET files: use an extractor of HTML")
    listing = f"crawl-data/{crawl}/{'wet' if wet else 'warc'}.paths.gz"
    try:
        return gzip.decompress(read_file(archive, listing)).decode().split()
    except UnreadableError as error:
        if is_news:
            raise UsageError(f"the archive has no month {crawl} ({error.detail})") from None
        raise absent_crawl(archive, crawl, error.detail) from None
    except (OSError, EOFError, UnicodeDecodeError, zlib.error) as error:
        raise CcrawlError(f"{listing} is damaged: {error}") from None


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


def warc_files(paths: Paths, storage_options: Mapping[str, Any] | None = None) -> Listing:
    """The WARC and ARC files that paths, folders, globs and URLs name."""
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    names = sorted({name for path in given for name in _expand(os.fspath(path), storage_options)})
    if not names:
        raise UsageError("warc names no file")
    sizes = [os.path.getsize(name.removeprefix("file://")) for name in names if name.startswith("file://")]
    files = [
        StreamedFile(name, match[1] if (match := CRAWL_IN_PATH.search(name)) else None) for name in names
    ]
    return files, {"files": len(names), "files_fingerprint": fingerprint([list(map(redact, names)), sizes])}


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
