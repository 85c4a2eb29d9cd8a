"""A run's progress: a bar on a terminal or in a notebook, and otherwise a log line every 30 seconds."""

from __future__ import annotations

import logging
import time

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import traffic
from ccrawl_dask.compute.tasks import progress_bar
from ccrawl_dask.spellings import format_size

log = logging.getLogger("ccrawl_dask")
_BAR_SECONDS, _LINE_SECONDS = 0.4, 30.0


class Progress:
    """Records, bytes, rate and time left. `total` is None when the records cannot be counted ahead."""

    def __init__(
        self, archive: Archive, total: int | None, show: bool | None = None, downloads: bool = True
    ) -> None:
        self._archive, self._total, self._silent = archive, total, show is False
        self._downloads, self._unit = downloads, " records" if downloads else " documents"
        self._bar = progress_bar(total, self._unit, "fetching" if downloads else "processing", show)
        self._started = self._shown_at = time.monotonic()
        # Earlier phases and batches of the run have added to the traffic.
        self._before = traffic(archive)

    def update(self, already_done: int = 0, note: str = "", last: bool = False) -> None:
        """`already_done` is the share of the total that needs no fetching."""
        bar, now = self._bar, time.monotonic()
        due = now - self._shown_at > (_LINE_SECONDS if bar.disable else _BAR_SECONDS)
        if self._silent or not (due or (last and not bar.disable)):
            return
        self._shown_at, wire, seconds = now, traffic(self._archive), now - self._started
        total = None if self._total is None else self._total - already_done
        done, size = wire.records - self._before.records, wire.bytes - self._before.bytes
        done = done if total is None else min(done, total)
        bytes_read = (
            f"{format_size(size)} at {format_size(size / seconds)}/s{note}" if self._downloads else ""
        )
        if bar.disable:
            log.info(
                "%s",
                bar.format_meter(done, total or 0, seconds, ncols=0, unit=self._unit, postfix=bytes_read),
            )
        else:
            bar.total = total
            bar.set_postfix_str(bytes_read, refresh=False)
            bar.update(done - bar.n)
            bar.refresh()

    def close(self) -> None:
        self._bar.close()
