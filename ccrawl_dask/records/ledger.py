"""The ledger of a `fetch`, and the WARC file that is kept in step with it.

A ledger has a `filename@offset` line for each record that has been written. This is the Go tool's format.
"""

from __future__ import annotations

import codecs
import contextlib
import json
import logging
import os
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import filelock
import numpy as np
import pyarrow as pa

from ccrawl_dask.errors import UsageError
from ccrawl_dask.records.outputs import IsDone, Key, Write, is_among, write_to
from ccrawl_dask.warc.payload import GZIP_MAGIC
from ccrawl_dask.warc.plan import equals_previous
from ccrawl_dask.warc.whole import cut_records

log = logging.getLogger("ccrawl_dask")

_LONGEST_LINE = 1 << 16
# Format 2 added `sample` and `sample_at`, and made the WARC file's path relative to the ledger.
_MARK_FORMAT = 2
_SAMPLE_BYTES = 512


def in_ledger(path: Path) -> IsDone | None:
    """Finds the locations that the ledger lists now. None if it lists none."""
    listed = _read_offsets(path)

    def is_done(table: pa.Table) -> np.ndarray:
        offsets, done = table["offset"].to_numpy(), np.zeros(len(table), bool)
        starts = np.flatnonzero(~equals_previous(table, ["filename"]))
        names = table["filename"].take(starts).to_pylist()
        for name, start, stop in zip(names, starts, [*starts[1:], len(table)], strict=False):
            if name in listed:
                done[start:stop] = is_among(offsets[start:stop], listed[name])
        return done

    return is_done if listed else None


def _read_offsets(path: Path) -> dict[str, np.ndarray]:
    """The sorted offsets listed for each file, in eight bytes of memory a line."""
    offsets: defaultdict[bytes, array[int]] = defaultdict(lambda: array("q"))
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                name, _, offset = line.removeprefix(codecs.BOM_UTF8).strip().rpartition(b"@")
                well_formed = name and offset.isdigit() and len(offset) < 19
                # A last line with no newline was cut off, perhaps inside its offset, so it is not used.
                if not line.endswith(b"\n"):
                    break
                if well_formed:
                    offsets[name].append(int(offset))
                elif line.strip() and not offsets:
                    raise _not_a_ledger(path, number)
    except FileNotFoundError:
        return {}
    except (IsADirectoryError, PermissionError) as error:
        raise UsageError(f"cannot read the ledger {path}: {error.strerror}") from None
    return {name.decode(errors="replace"): np.sort(listed) for name, listed in offsets.items()}


def _not_a_ledger(path: Path, line: int) -> UsageError:
    return UsageError(f"{path} line {line} is not filename@offset, so this is not a ledger")


@dataclass(frozen=True)
class LedgerWriter:
    """Appends to an open ledger."""

    path: Path
    file: IO[bytes]

    @property
    def size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    def add(self, filename: str, offset: int) -> None:
        # A name with a newline in it would make a false line. Left out, its record is only fetched again.
        if "\n" not in filename:
            self.file.write(f"{filename}@{offset}\n".encode())
            self.file.flush()


@contextlib.contextmanager
def open_ledger(path: Path, filenames: Iterable[str]) -> Iterator[LedgerWriter]:
    """Lock a ledger and drop a last line that was cut off. `filenames` are those of the run's locations."""
    with locked(path):
        has_lines = bool(_read_offsets(path))
        with path.open("a+b") as file:
            ledger = LedgerWriter(path, file)
            file.seek(max(0, ledger.size - _LONGEST_LINE))
            cut_off = file.read().rpartition(b"\n")[2]
            if not has_lines:
                # With no whole line to go by, it must be the start of a line that this run could write.
                text = cut_off.removeprefix(codecs.BOM_UTF8).strip().decode(errors="replace")
                if text and not any(f"{name}@".startswith(text[: len(name) + 1]) for name in filenames):
                    raise _not_a_ledger(path, 1)
            file.truncate(ledger.size - len(cut_off) if has_lines else 0)
            yield ledger


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other runs from writing to `path`. The system releases the lock even after a kill."""
    real = path.resolve()
    lock_path = real.with_name(f".{real.name}.ccrawl-lock")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        held = filelock.FileLock(lock_path).acquire(blocking=False)
    except filelock.Timeout:
        raise UsageError(f"{path} is in use by another run") from None
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    with held:
        try:
            yield
        finally:
            lock_path.unlink(missing_ok=True)


@contextlib.contextmanager
def warc_writer(path: Path, ledger: LedgerWriter | None, is_complete: Callable[[], bool]) -> Iterator[Write]:
    """With a ledger the file grows from run to run. Without one it appears when the run ends."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder: name the WARC file to write")
    if path.exists() and not path.is_file():
        with path.open("wb") as pipe:
            yield partial(write_to, pipe)
        return
    path = path.resolve()
    with locked(path), _appending(path, ledger) if ledger else _replacing(path, is_complete) as write:
        yield write


@contextlib.contextmanager
def _replacing(path: Path, is_complete: Callable[[], bool]) -> Iterator[Write]:
    unfinished = path.with_name(f".{path.name}.unfinished")
    try:
        with unfinished.open("wb") as file:
            yield partial(write_to, file)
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
            write_to(file, location, data)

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
    ledger.file.truncate(ledger_end)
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
