"""Writing `fetch --to-warc`, and repairing that file and its ledger after an interrupted run."""

from __future__ import annotations

import contextlib
import json
import logging
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from ccrawl_dask.errors import UsageError
from ccrawl_dask.records.content import Key
from ccrawl_dask.records.ledger import LedgerWriter, locked
from ccrawl_dask.records.outputs import Write
from ccrawl_dask.warc.payload import GZIP_MAGIC
from ccrawl_dask.warc.whole import cut_records

log = logging.getLogger("ccrawl_dask")

# Format 2 added `sample` and `sample_at`, and made the WARC file's path relative to the ledger.
_MARK_FORMAT = 2
_SAMPLE_BYTES = 512


@contextlib.contextmanager
def warc_writer(path: Path, ledger: LedgerWriter | None, is_complete: Callable[[], bool]) -> Iterator[Write]:
    """With a ledger the file grows from run to run. Without one it appears when the run ends."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder: name the WARC file to write")
    if path.exists() and not path.is_file():
        with path.open("wb") as pipe:
            yield partial(_write, pipe)
        return
    path = path.resolve()
    with locked(path), _appending(path, ledger) if ledger else _replacing(path, is_complete) as write:
        yield write


def _write(file: IO[bytes], location: Key, data: bytes) -> None:
    file.write(data)
    file.flush()


@contextlib.contextmanager
def _replacing(path: Path, is_complete: Callable[[], bool]) -> Iterator[Write]:
    unfinished = path.with_name(f".{path.name}.unfinished")
    try:
        with unfinished.open("wb") as file:
            yield partial(_write, file)
            os.fsync(file.fileno())
        if not unfinished.stat().st_size:
            return
        if is_complete():
            unfinished.replace(path)
        elif path.exists():
            log.warning("%s was not replaced, because this run did not get all of its records", path)
        else:
            log.warning("%s is incomplete", unfinished.replace(path))
    finally:
        unfinished.unlink(missing_ok=True)


@contextlib.contextmanager
def _appending(path: Path, ledger: LedgerWriter) -> Iterator[Write]:
    with path.open("a+b") as file:
        size = file.tell()
        if size and not (ledger.size and os.pread(file.fileno(), len(GZIP_MAGIC), 0) == GZIP_MAGIC):
            raise UsageError(
                f"{path} already exists, and was not written with the ledger {ledger.path}: give --to-warc "
                "a new name, or delete that file to start again"
            )
        if ledger.size and not size:
            log.warning("%s is new, so it will lack the records that %s already lists", path, ledger.path)

        def write(location: Key, data: bytes) -> None:
            if file.tell() == size:
                sample_at = max(0, size - _SAMPLE_BYTES)
                sample = os.pread(file.fileno(), size - sample_at, sample_at) + data[:_SAMPLE_BYTES]
                name = os.path.relpath(path, ledger.path.parent.resolve())
                mark = {"format": _MARK_FORMAT, "warc": name, "bytes": size, "ledger": ledger.size}
                _mark_of(ledger).write_text(
                    json.dumps({**mark, "sample_at": sample_at, "sample": sample.hex()})
                )
            _write(file, location, data)

        yield write
        os.fsync(file.fileno())
    _mark_of(ledger).unlink(missing_ok=True)


def _mark_of(ledger: LedgerWriter) -> Path:
    """The file that a run writes beside its ledger, and removes unless it is interrupted.

    It has the sizes of the WARC file and the ledger when the run began, and a sample of the WARC file's
    bytes around that place, by which the file is recognised.
    """
    return ledger.path.with_name(f"{ledger.path.name}.warc-start")


def repair_warc(ledger: LedgerWriter) -> None:
    """After an interrupted run, truncate its WARC file and its ledger to the records that both have."""
    try:
        mark = json.loads(_mark_of(ledger).read_text())
    except (FileNotFoundError, ValueError):
        return
    if mark["format"] > _MARK_FORMAT:
        raise UsageError(f"{_mark_of(ledger)} was written by a later version: upgrade ccrawl_dask to resume")
    path, ledger_end = ledger.path.parent / mark["warc"], min(mark["ledger"], ledger.size)
    if path.exists():
        with locked(path), path.open("r+b") as warc, ledger.path.open("rb") as lines:
            lines.seek(ledger_end)
            if (ends := _common_ends(warc, lines, mark)) is None:
                raise UsageError(
                    f"{path} has changed since the run with the ledger {ledger.path} was interrupted, so it "
                    "cannot be resumed: put the file back, or use a new --ledger and a new --to-warc"
                )
            warc_end, ledger_end = ends
            warc.truncate(warc_end)
    ledger.truncate(ledger_end)
    _mark_of(ledger).unlink()


def _common_ends(warc: IO[bytes], lines: IO[bytes], mark: dict[str, Any]) -> tuple[int, int] | None:
    """Where each file ends after the last record that both have. None if it is another WARC file."""
    warc_end, ledger_end = mark["bytes"], lines.tell()
    sample = bytes.fromhex(mark.get("sample", GZIP_MAGIC.hex()))
    found = os.pread(warc.fileno(), len(sample), mark.get("sample_at", warc_end))
    if os.fstat(warc.fileno()).st_size < warc_end or not sample.startswith(found):
        return None
    warc.seek(warc_end)
    in_step, unlisted = True, 0
    for cut in cut_records(iter(partial(warc.read, 1 << 20), b""), warc_end):
        is_whole = isinstance(cut.record, bytes)
        if in_step and is_whole and cut.next_offset is not None and (line := lines.readline()):
            warc_end, ledger_end = cut.next_offset, ledger_end + len(line)
            continue
        in_step, unlisted = False, unlisted + is_whole
        # A run writes each record just before its line, so it is never two records ahead of its ledger.
        if unlisted > 1:
            return None
    return warc_end, ledger_end
