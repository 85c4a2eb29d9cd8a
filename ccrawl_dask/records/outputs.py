"""Where `fetch` puts records. Each `write` returns only when its record is safely out."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from ccrawl_dask.errors import UsageError
from ccrawl_dask.records.content import Location
from ccrawl_dask.records.ledger import LedgerWriter
from ccrawl_dask.warc.whole import cut_records

Write = Callable[[Location, bytes], None]
_MARK_FORMAT = 1


def write_to_stdout(location: Location, data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def file_name(location: Location, suffix: str) -> str:
    """Readable, safe on any file system, and different for different locations.

    >>> file_name(("../crawl/a b.warc.gz", 17, 400), ".md")
    'a_b-9083f7c0cdb7-17-400.md'
    """
    filename, offset, length = location
    stem = re.sub(r"\.w?arc(\.gz)?$", "", filename.partition("?")[0].rpartition("/")[2])
    stem = re.sub(r"[^A-Za-z0-9-]", "_", stem)[-80:].lstrip("-") or "record"
    return f"{stem}-{hashlib.sha256(filename.encode()).hexdigest()[:12]}-{offset}-{length}{suffix}"


def folder_writer(folder: Path, suffix: str, durable: bool) -> Write:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise UsageError(f"cannot make the folder {folder}: {error.strerror}") from None

    for left_by_a_kill in folder.glob(f".*{suffix}.unfinished"):
        left_by_a_kill.unlink(missing_ok=True)

    def write(location: Location, data: bytes) -> None:
        name = file_name(location, suffix)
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


@contextlib.contextmanager
def warc_writer(path: Path, ledger: LedgerWriter | None) -> Iterator[Write]:
    """With a ledger the file grows from run to run; without one it appears when the run ends."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder: name the WARC file to write")
    path.parent.mkdir(parents=True, exist_ok=True)
    target = path if ledger else path.with_name(f".{path.name}.unfinished")
    mark = ledger and _mark_of(ledger)
    try:
        with target.open("ab" if ledger and ledger.size else "wb") as file:
            if ledger and mark:
                start = {
                    "format": _MARK_FORMAT,
                    "warc": str(path.resolve()),
                    "bytes": file.tell(),
                    "ledger": ledger.size,
                }
                mark.write_text(json.dumps(start))

            def write(location: Location, data: bytes) -> None:
                file.write(data)
                file.flush()

            yield write
            os.fsync(file.fileno())
        # A run that got nothing must not wipe out what an earlier one got.
        if target.stat().st_size:
            target.replace(path)
        if mark:
            mark.unlink()
    finally:
        if target != path:
            target.unlink(missing_ok=True)


def _mark_of(ledger: LedgerWriter) -> Path:
    """Holds the sizes at which a run began. It outlives only a run that was cut off."""
    return ledger.path.with_name(f"{ledger.path.name}.warc-start")


def mend_warc(ledger: LedgerWriter) -> None:
    """After a run that was cut off, cut its WARC file and its ledger back to the records that both have."""
    try:
        start = json.loads(_mark_of(ledger).read_text())
    except (FileNotFoundError, ValueError):
        return
    warc_end, ledger_end = start["bytes"], min(start["ledger"], ledger.size)
    with (
        contextlib.suppress(FileNotFoundError),
        open(start["warc"], "r+b") as warc,
        ledger.path.open("rb") as lines,
    ):
        warc.seek(warc_end)
        lines.seek(ledger_end)
        for line, cut in zip(
            lines, cut_records(iter(partial(warc.read, 1 << 20), b""), warc_end), strict=False
        ):
            if not isinstance(cut.record, bytes) or cut.next_offset is None:
                break
            warc_end, ledger_end = cut.next_offset, ledger_end + len(line)
        warc.truncate(warc_end)
    ledger.truncate(ledger_end)
    _mark_of(ledger).unlink()
