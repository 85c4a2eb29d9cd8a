"""Every request waits here for its turn under the rate limit, and is counted."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from ccrawl_dask.archive.budget import Budget
from ccrawl_dask.archive.config import Archive, origin
from ccrawl_dask.compute.tasks import current_client, current_worker

log = logging.getLogger("ccrawl_dask")

_own = Budget()
_REPORT_SECONDS = 0.5
_YIELD_SECONDS = 0.05
_has_priority = ContextVar("has_priority", default=False)


@dataclass
class _Queue:
    """This process's requests to one host. Only the first in line talks to the scheduler."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    free_until: float = 0.0
    # How many callers have requests that go before all others.
    with_priority: int = 0
    waiting: int = 0
    # Turns that the budget has granted to those next in line.
    turns: int = 0
    # Requests that the budget has not yet been told of.
    sent: int = 0

    def take_sent(self) -> int:
        sent, self.sent = self.sent, 0
        return sent


_queues: defaultdict[tuple[str, float], _Queue] = defaultdict(_Queue)


class Requester:
    """Admits and counts one caller's requests. Create it in the calling thread, and use it on the I/O loop."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        # The budget is that of whatever cluster the creating thread belongs to.
        self._node = current_worker() or current_client()
        self._unreported: Counter[str] = Counter()
        self._reported_at = time.monotonic()
        self._telling: set[asyncio.Task[Any]] = set()

    async def call_budget(self, method: str, *arguments: object) -> Any:
        if self._node is None:
            return getattr(_own, method)(*arguments)
        from ccrawl_dask.archive.plugin import call_scheduler

        call = call_scheduler(self._node, method, arguments)
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self._node.loop.asyncio_loop))

    async def totals(self) -> Counter[str]:
        """The run's traffic, with what this process sent before there was a cluster."""
        run = self.archive.run_id
        on_cluster = {} if self._node is None else await self.call_budget("count", run, {})
        return Counter(_own.count(run, {})) + Counter(on_cluster)

    async def admit(self, url: str, check: Callable[[], None]) -> None:
        """Wait until a request to `url` may go. `check` raises if the request is no longer needed."""
        host, allowed = origin(url), self.archive.rate_for(url)
        queue, has_priority = _queues[host, allowed], _has_priority.get()
        queue.waiting += 1
        try:
            async with contextlib.nullcontext() if has_priority else queue.lock:
                check()
                turns, queue.turns = queue.turns or int(time.monotonic() < queue.free_until), 0
                while not turns:
                    delay = _YIELD_SECONDS
                    if has_priority or not queue.with_priority:
                        asked = host, allowed, queue.waiting, queue.take_sent()
                        turns, delay, lease = await self.call_budget("turn", *asked)
                        queue.free_until = time.monotonic() + lease
                    if delay:
                        await asyncio.sleep(delay)
                        check()
                queue.turns = min(turns, queue.waiting) - 1
        finally:
            queue.waiting -= 1
        queue.sent += 1
        self.count("requests", 1)

    @contextlib.contextmanager
    def priority(self, url: str) -> Iterator[None]:
        """The requests made in this block take the next turns, ahead of those already waiting."""
        queue, token = _queues[origin(url), self.archive.rate_for(url)], _has_priority.set(True)
        queue.with_priority += 1
        try:
            yield
        finally:
            queue.with_priority -= 1
            _has_priority.reset(token)

    async def slow_down(self, url: str, pause: float) -> None:
        host, allowed = origin(url), self.archive.rate_for(url)
        queue = _queues[host, allowed]
        queue.free_until = 0.0
        if await self.call_budget("slow_down", host, allowed, pause, queue.take_sent()):
            log.info("waiting %.0f s, as %s asks", pause, host)

    def tell(self, method: str, *arguments: object) -> None:
        """Call the budget without waiting for it. `report` waits."""
        task = asyncio.ensure_future(self.call_budget(method, *arguments))
        self._telling.add(task)
        task.add_done_callback(self._told)

    def _told(self, task: asyncio.Task[Any]) -> None:
        self._telling.discard(task)
        # It fails only if the scheduler is lost, which the next request's turn reports.
        if not task.cancelled():
            task.exception()

    def count(self, name: str, amount: int) -> None:
        self._unreported[name] += amount
        if time.monotonic() - self._reported_at > _REPORT_SECONDS:
            self._send_counts()

    def _send_counts(self) -> None:
        amounts, self._unreported = self._unreported, Counter()
        self._reported_at = time.monotonic()
        if amounts and self.archive.run_id:
            self.tell("count", self.archive.run_id, dict(amounts))

    async def report(self) -> None:
        """Add what was counted here to the run's totals."""
        self._send_counts()
        await asyncio.shield(asyncio.gather(*self._telling))
