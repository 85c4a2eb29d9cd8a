"""The ledger: one `filename@offset` a line for each record that is safely out. This is the Go tool's format."""

from __future__ import annotations

import codecs
import fcntl
import os
from array import array
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa

from ccrawl_dask.errors import UsageError
from ccrawl_dask.warc.plan import equals_previous


def read_ledger(path: Path) -> dict[str, np.ndarray]:
    """The sorted offsets listed for each file: eight bytes of memory a line."""
    offsets: defaultdict[bytes, array[int]] = defaultdict(lambda: array("q"))
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                name, _, offset = line.removeprefix(codecs.BOM_UTF8).strip().rpartition(b"@")
                well_formed = name and offset.isdigit() and len(offset) < 19
                # A last line with no end was torn, perhaps inside its offset, so it proves nothing.
                if well_formed and line.endswith(b"\n"):
                    offsets[name].append(int(offset))
                elif not (offsets or well_formed) and len(line.split()) > (not line.endswith(b"\n")):
                    # Unless it is a single unended word, which a torn first line would be.
                    raise UsageError(f"{path} line {number} is not filename@offset, so this is not a ledger")
    except FileNotFoundError:
        return {}
    except (IsADirectoryError, PermissionError) as error:
        raise UsageError(f"cannot read the ledger {path}: {error.strerror}") from None
    return {name.decode(errors="replace"): np.sort(listed) for name, listed in offsets.items()}


def unlisted(table: pa.Table, listed: dict[str, np.ndarray]) -> pa.Table:
    """The locations that the ledger does not have."""
    if not listed:
        return table
    offsets, keep = table["offset"].to_numpy(), np.ones(len(table), bool)
    starts = np.flatnonzero(~equals_previous(table, ["filename"]))
    names = table["filename"].take(starts).to_pylist()
    for name, start, stop in zip(names, starts, [*starts[1:], len(table)], strict=False):
        if (done := listed.get(name)) is not None:
            wanted = offsets[start:stop]
            keep[start:stop] = done[np.searchsorted(done, wanted).clip(max=len(done) - 1)] != wanted
    return table.filter(keep)


class LedgerWriter:
    """Appends to a ledger, which it holds for itself."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._file = path.open("a+b")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise UsageError(f"the ledger {path} is in use by another run") from None

    def drop_torn_line(self) -> None:
        size = self.size
        self._file.seek(max(0, size - (1 << 16)))
        tail = self._file.read()
        self.truncate(size - len(tail) + tail.rfind(b"\n") + 1)

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def truncate(self, size: int) -> None:
        self._file.truncate(size)

    def add(self, filename: str, offset: int) -> None:
        # A name with a line end in it would forge a line; left out, its record is only fetched again.
        if "\n" not in filename:
            self._file.write(f"{filename}@{offset}\n".encode())
            self._file.flush()

    def close(self) -> None:
        self._file.close()
