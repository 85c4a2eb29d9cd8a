"""What every request passes through: it waits its turn, and is counted."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

from ccrawl_dask.archive.config import Archive, origin
from ccrawl_dask.archive.shared import SharedBudget

_REPORT_SECONDS = 0.5
_GIVE_WAY_SECONDS = 0.05
_in_a_hurry = ContextVar("in_a_hurry", default=False)


@dataclass
class _Queue:
    """This process's requests to one host. Only the first in line talks to the scheduler."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    free_until: float = 0.0
    # Callers whose requests go before all others.
    hurrying: int = 0


_queues: defaultdict[tuple[str, float], _Queue] = defaultdict(_Queue)


class Requester:
    """One caller's way to an archive. Make it in the calling thread, and use it on the I/O loop."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.budget = SharedBudget()
        self._unreported: Counter[str] = Counter()
        self._reported_at = time.monotonic()

    async def admit(self, url: str, check: Callable[[], None]) -> None:
        """Wait until a request to `url` may go. `check` raises if there is no longer any point."""
        host, allowed = origin(url), self.archive.rate_for(url)
        queue, in_a_hurry = _queues[host, allowed], _in_a_hurry.get()
        async with contextlib.nullcontext() if in_a_hurry else queue.lock:
            check()
            granted = time.monotonic() < queue.free_until
            while not granted:
                delay = _GIVE_WAY_SECONDS
                if in_a_hurry or not queue.hurrying:
                    granted, delay, lease = await self.budget.call("turn", host, allowed)
                    queue.free_until = time.monotonic() + lease
                if delay:
                    await asyncio.sleep(delay)
                    check()
        await self.count("requests", 1)

    @contextlib.contextmanager
    def hurrying(self, url: str) -> Iterator[None]:
        """The requests made in this block take the next turns, ahead of those already waiting."""
        queue, token = _queues[origin(url), self.archive.rate_for(url)], _in_a_hurry.set(True)
        queue.hurrying += 1
        try:
            yield
        finally:
            queue.hurrying -= 1
            _in_a_hurry.reset(token)

    async def slow_down(self, url: str, pause: float) -> None:
        host, allowed = origin(url), self.archive.rate_for(url)
        _queues[host, allowed].free_until = 0.0
        await self.budget.call("slow_down", host, allowed, pause)

    async def count(self, name: str, amount: int) -> None:
        self._unreported[name] += amount
        if time.monotonic() - self._reported_at > _REPORT_SECONDS:
            await self.report()

    async def report(self) -> None:
        """Add what was counted here to the run's totals."""
        amounts, self._unreported = self._unreported, Counter()
        self._reported_at = time.monotonic()
        if amounts and self.archive.run_id:
            await asyncio.shield(self.budget.call("count", self.archive.run_id, dict(amounts)))
