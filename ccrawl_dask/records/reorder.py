"""Putting records that arrive in file order back into the order given, through a scratch file."""

from __future__ import annotations

import contextlib
import pickle
import sqlite3
from collections.abc import Generator, Iterable, Iterator

from ccrawl_dask.compute.scratch import scratch_folder
from ccrawl_dask.errors import CcrawlError
from ccrawl_dask.records.content import Key
from ccrawl_dask.warc.spans import Fetched

Result = tuple[Key, Fetched]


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
