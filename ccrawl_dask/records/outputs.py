"""What the `fetch` command writes for a record, where to, and in which order."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import pickle
import re
import sqlite3
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from isal import igzip

from ccrawl_dask.compute.scratch import scratch_folder
from ccrawl_dask.errors import CcrawlError, UnreadableError, UsageError
from ccrawl_dask.extract.convert import Conversion, convert, to_text
from ccrawl_dask.extract.guard import guarded
from ccrawl_dask.extract.outbound import outbound_links
from ccrawl_dask.records.iterator import Location
from ccrawl_dask.warc.plan import KEY
from ccrawl_dask.warc.record import Record, as_gzip_member, parse_record
from ccrawl_dask.warc.spans import Fetched

# Each kind of content, and the ending of its files.
SUFFIXES = {
    "body": ".body",
    "text": ".txt",
    "markdown": ".md",
    "headers": ".headers",
    "meta": ".json",
    "raw": ".warc",
    "links": ".links",
}
# The `filename`, `offset` and `length` of a location.
Key = tuple[str, int, int]
Write = Callable[[Key, bytes], None]
# For each row of a table of locations, whether an earlier run has written its record.
IsDone = Callable[[pa.Table], np.ndarray]
Result = tuple[Key, Fetched]


@dataclass(frozen=True)
class Content:
    """One of `SUFFIXES`, or "warc" for the original record."""

    kind: str
    conversion: Conversion

    def of(self, location: Location, stored: bytes) -> bytes:
        if self.kind == "warc":
            return as_gzip_member(stored)
        if self.kind == "raw":
            return bytes(igzip.decompress(as_gzip_member(stored)))
        record = parse_record(stored)
        if self.kind == "body":
            return record.body
        if self.kind == "headers":
            return record.headers
        if self.kind == "meta":
            return json.dumps(_meta(location, record)).encode() + b"\n"
        if self.kind == "text":
            mislabelled = record.is_html and "html" not in record.content_type.lower()
            text = guarded(to_text, record.body, record.url, "" if mislabelled else record.content_type)
        elif record.is_html and self.kind == "links":
            links = guarded(outbound_links, record.body, record.url, record.content_type)
            return "".join(f"{link}\n" for link in links).encode()
        elif record.is_html:
            text = guarded(convert, record.body, record.url, record.content_type, self.conversion).markdown
        else:
            raise UnreadableError("not_html", record.content_type[:200] or "no content type")
        return (text if text.endswith("\n") else text + "\n").encode()


def _meta(location: Location, record: Record) -> dict[str, Any]:
    return {
        "url": record.url,
        **{name: location[name] for name in KEY},
        "timestamp": record.fetch_time and f"{record.fetch_time:%Y%m%d%H%M%S}",
        "status": record.status,
        "content_type": record.content_type,
        "digest": record.digest,
        "type": record.type,
        "record_id": record.record_id,
        "truncated": record.truncated,
        "body_length": len(record.body),
    }


def keys_of(table: pa.Table) -> list[Key]:
    return list(zip(*(table[name].to_pylist() for name in KEY), strict=True))


def write_to(file: IO[bytes], location: Key, data: bytes) -> None:
    file.write(data)
    file.flush()


def file_name(location: Key, suffix: str) -> str:
    """A name that is readable, safe on any file system, and different for different locations.

    >>> file_name(("../crawl/a b.warc.gz", 17, 400), ".md")
    'a_b-9083f7c0cdb7-17-400.md'
    """
    filename, offset, length = location
    stem = re.sub(r"\.w?arc(\.gz)?$", "", filename.partition("?")[0].rpartition("/")[2])
    stem = re.sub(r"[^A-Za-z0-9-]", "_", stem)[-80:].lstrip("-") or "record"
    return f"{stem}-{hashlib.sha256(filename.encode()).hexdigest()[:12]}-{offset}-{length}{suffix}"


def in_folder(folder: Path, suffix: str) -> IsDone | None:
    """Finds the locations whose files are in the folder now. None if it has no files."""
    if not folder.is_dir():
        return None
    with os.scandir(folder) as entries:
        # Hashes take eight bytes a file, and a folder may have millions.
        present = np.sort(np.fromiter((hash(entry.name) for entry in entries), np.int64))

    def is_done(table: pa.Table) -> np.ndarray:
        names = (file_name(location, suffix) for location in keys_of(table))
        return is_among(np.fromiter(map(hash, names), np.int64), present)

    return is_done if len(present) else None


def is_among(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Like `np.isin`, but faster because `known` is already sorted. It must not be empty."""
    return np.asarray(known[np.searchsorted(known, values).clip(max=len(known) - 1)] == values)


def folder_writer(folder: Path, suffix: str, durable: bool) -> Write:
    """Writes one file a record. With `durable`, each is on the disk before `write` returns."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise UsageError(f"cannot make the folder {folder}: {error.strerror}") from None

    def write(location: Key, data: bytes) -> None:
        name = file_name(location, suffix)
        # If a kill leaves this file behind, the rerun writes the same record under the same name.
        unfinished = folder / f".{name}.unfinished"
        try:
            with unfinished.open("wb") as file:
                file.write(data)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            unfinished.replace(folder / name)
        except BaseException:
            unfinished.unlink(missing_ok=True)
            raise

    return write


def in_input_order(wanted: Iterable[Key], results: Iterator[Result]) -> Generator[Result]:
    """The result for each wanted location in turn. If `results` ends early, the rest are left out."""
    with scratch_folder() as folder, contextlib.closing(sqlite3.connect(folder / "records")) as spill:
        try:
            spill.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                "CREATE TABLE held (filename, start, length, result, PRIMARY KEY (filename, start, length));"
            )
            for location in wanted:
                query = "SELECT result FROM held WHERE filename = ? AND start = ? AND length = ?"
                if row := spill.execute(query, location).fetchone():
                    yield location, pickle.loads(row[0])
                    continue
                for arrived, fetched in results:
                    # The record that is waited for is stored too, since its location may be repeated.
                    spill.execute(
                        "INSERT OR IGNORE INTO held VALUES (?, ?, ?, ?)", (*arrived, pickle.dumps(fetched))
                    )
                    if arrived == location:
                        yield location, fetched
                        break
        except sqlite3.OperationalError as error:
            raise CcrawlError(
                f"cannot hold records in {folder.parent} ({error}): set TMPDIR to a larger disk"
            ) from None
