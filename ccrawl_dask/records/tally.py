"""Counting what became of each location of a `fetch`, and deciding whether the run succeeded."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ccrawl_dask.archive.config import redact
from ccrawl_dask.errors import CcrawlError, IncompleteError, UnreadableError
from ccrawl_dask.reasons import FAILURES, UNAVAILABLE, UNFETCHABLE
from ccrawl_dask.records.content import Key
from ccrawl_dask.spellings import counted, format_duration, format_size

log = logging.getLogger("ccrawl_dask")

# A rerun tries these locations again, so only the first few are listed.
_TEMPORARY_FAILURES_SHOWN = 10


@dataclass
class Tally:
    """The figures of a run. In the end, `locations == records + already_done + sum(skipped.values())`."""

    locations: int = 0
    records: int = 0
    already_done: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    requests: int = 0
    warc_bytes: int = 0
    record_bytes: int = 0

    def skip(self, location: Key, error: Exception) -> None:
        reason = error.reason if isinstance(error, UnreadableError) else UNAVAILABLE
        self.skipped[reason] += 1
        if reason != UNAVAILABLE or self.skipped[reason] <= _TEMPORARY_FAILURES_SHOWN:
            log.warning("skipped %s@%d: %s: %s", redact(location[0]), location[1], reason, error)

    def close(self, stopped_early: bool) -> None:
        """Check the sum. Only a run that stopped early may have locations that it never tried."""
        untried = self.locations - self.already_done - self.records - self.skipped.total()
        if untried < 0 or (untried and not stopped_early):
            raise CcrawlError(
                f"{self.locations:,} locations gave {self.locations - untried:,} results. This is a bug in "
                "ccrawl_dask, and the output cannot be trusted"
            )
        self.skipped += Counter({UNAVAILABLE: untried})

    def figures(self) -> dict[str, Any]:
        return {**vars(self), "skipped": dict(self.skipped)}

    def summary(self, seconds: float) -> str:
        others = {"already done": self.already_done, **dict(self.skipped.most_common())}
        counts = ", ".join(f"{count:,} {reason}" for reason, count in others.items() if count)
        rest = f" ({counts})" if counts else ""
        return (
            f"{counted(self.records, 'record')} from {counted(self.locations, 'location')}{rest}\n"
            f"{counted(self.requests, 'request')}, {format_size(self.warc_bytes)} downloaded for "
            f"{format_size(self.record_bytes)} of records, {format_duration(seconds)}"
        )

    def raise_if_failed(self, resumable: bool, strict: bool) -> None:
        if unavailable := self.skipped[UNAVAILABLE]:
            remedy = "Run the same command to fetch" if resumable else "With --ledger, a rerun fetches"
            raise IncompleteError(
                f"{unavailable:,} of {counted(self.locations, 'location')} could not be fetched after a temporary "
                f"failure. {remedy} only those"
            )
        if self.skipped and not (self.records or self.already_done) and self.skipped.keys() <= FAILURES:
            raise CcrawlError("every location failed")
        if strict and (lost := sum(self.skipped[reason] for reason in UNFETCHABLE)):
            raise CcrawlError(f"strict: {counted(lost, 'location')} can never be fetched")
