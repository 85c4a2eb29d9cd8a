"""Access to the budget, which is on the scheduler if there is a cluster, and otherwise in this process."""

from __future__ import annotations

import asyncio
from collections import Counter
from typing import Any

from ccrawl_dask.archive.budget import Budget
from ccrawl_dask.compute.tasks import current_client, current_worker

_own = Budget()


class SharedBudget:
    """The budget of whatever cluster the creating thread belongs to, for use on the I/O loop."""

    def __init__(self) -> None:
        self._node = current_worker() or current_client()

    async def totals(self, run: str) -> Counter[str]:
        """A run's traffic, with what this process sent before there was a cluster."""
        on_cluster = {} if self._node is None else await self.call("count", run, {})
        return Counter(_own.count(run, {})) + Counter(on_cluster)

    async def call(self, method: str, *arguments: object) -> Any:
        if self._node is None:
            return getattr(_own, method)(*arguments)
        from ccrawl_dask.archive.plugin import call_scheduler

        call = call_scheduler(self._node, method, arguments)
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self._node.loop.asyncio_loop))
