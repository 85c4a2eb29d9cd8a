"""What a stage is, and the row that passes through the stages."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.records.iterator import Location
from ccrawl_dask.warc.record import Record


@dataclass
class Row:
    """One location on its way to becoming a document, or a line of `skipped/`."""

    location: Location
    # The values of the dataset's columns so far.
    columns: dict[str, Any]
    record: Record
    # Both are None for as long as the row is kept.
    reason: str | None = None
    detail: str | None = None

    def drop(self, reason: str, detail: str) -> None:
        self.reason, self.detail = reason, detail


@dataclass(frozen=True)
class Stage:
    """One step from a record to a document. It may add columns, and it may drop rows with a reason.

    A subclass overrides `apply`, or `run` if it works on a whole batch. It is sent to the workers, so it
    must be picklable.
    """

    # The columns that it adds to `data/`, and to `skipped/`.
    fields: ClassVar[Sequence[pa.Field]] = ()
    skipped_fields: ClassVar[Sequence[pa.Field]] = ()
    # The reasons with which it drops a page when it works as intended.
    verdicts: ClassVar[Sequence[str]] = ()
    # The reason that it gives when it breaks on a page. If it breaks on every page, the run fails.
    failure: ClassVar[str | None] = None
    # What the error message calls it then.
    name: ClassVar[str] = "a stage"

    def settings(self) -> dict[str, Any]:
        """The options that decide its result. The card lists them, and a resume refuses a change."""
        return {}

    def versions(self) -> dict[str, str]:
        """As `settings`, for installed software. Each worker is asked, and all must agree."""
        return {}

    def run(self, rows: Sequence[Row]) -> None:
        """Fill in the columns of a batch of rows, or drop them."""
        for row in rows:
            try:
                self.apply(row)
            except UnreadableError as error:
                row.drop(error.reason, error.detail)

    def apply(self, row: Row) -> None:
        """Fill in the columns of one row, or drop it."""
