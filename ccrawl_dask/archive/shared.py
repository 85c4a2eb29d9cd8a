"""Reaching the one budget: on the scheduler when there is a cluster, else in this process.

It is a scheduler plugin because that outlives workers. A Dask Semaphore stays taken when its holder dies.
"""

from __future__ import annotations

import asyncio
import pickle
import sys
import weakref
from typing import Any

from ccrawl_dask.archive.budget import Budget
from ccrawl_dask.compute.tasks import current_client, current_worker

_NAME = "ccrawl_dask_budget"
_own = Budget()
_registered: weakref.WeakSet[Any] = weakref.WeakSet()


class BudgetPlugin:
    """Serves a `Budget` from the scheduler. Dask takes any object with these hooks."""

    name = _NAME
    idempotent = True

    def start(self, scheduler: Any) -> None:
        budget = Budget()
        scheduler.handlers[_NAME] = lambda method, arguments: getattr(budget, method)(*arguments)


class SharedBudget:
    """The budget of whatever cluster the creating thread belongs to, for use on the I/O loop."""

    def __init__(self) -> None:
        self._node = (current_worker() or current_client()) if "distributed" in sys.modules else None

    async def call(self, method: str, *arguments: object) -> Any:
        node = self._node
        if node is None:
            return getattr(_own, method)(*arguments)
        call = _call_scheduler(node, method, arguments)
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, node.loop.asyncio_loop))


async def _call_scheduler(node: Any, method: str, arguments: tuple[object, ...]) -> Any:
    if node not in _registered:
        # Done here rather than by the client, so that a frame built before its cluster is limited too.
        await node.scheduler.register_scheduler_plugin(
            plugin=pickle.dumps(BudgetPlugin()), name=_NAME, idempotent=True
        )
        _registered.add(node)
    return await getattr(node.scheduler, _NAME)(method=method, arguments=arguments)
