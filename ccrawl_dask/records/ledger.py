"""The ledger: a `filename@offset` line for each record that has been written. This is the Go tool's format."""

from __future__ import annotations

import codecs
import contextlib
import os
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import filelock
import numpy as np
import pyarrow as pa

from ccrawl_dask.errors import UsageError
from ccrawl_dask.records.outputs import IsDone, is_among
from ccrawl_dask.warc.plan import equals_previous

_LONGEST_LINE = 1 << 16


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

    def truncate(self, size: int) -> None:
        self.file.truncate(size)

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
            ledger.truncate(ledger.size - len(cut_off) if has_lines else 0)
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
