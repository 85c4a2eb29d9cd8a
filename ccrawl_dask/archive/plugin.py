"""The budget as a scheduler plugin, which outlives workers. Dask's Semaphore stays held if a worker dies."""

from __future__ import annotations

import pickle
import weakref
from typing import Any

from distributed import SchedulerPlugin

from ccrawl_dask.archive.budget import Budget

_NAME = "ccrawl_dask_budget"
_registered: weakref.WeakSet[Any] = weakref.WeakSet()


class BudgetPlugin(SchedulerPlugin):
    def start(self, scheduler: Any) -> None:
        budget = Budget()
        scheduler.handlers[_NAME] = lambda method, arguments: getattr(budget, method)(*arguments)


async def call_scheduler(node: Any, method: str, arguments: tuple[object, ...]) -> Any:
    """Call the scheduler's budget, on the event loop of `node`, which is a worker or a client."""
    if node not in _registered:
        # Done here rather than by the client, so that a frame built before its cluster is limited too.
        await node.scheduler.register_scheduler_plugin(
            plugin=pickle.dumps(BudgetPlugin()), name=_NAME, idempotent=True
        )
        _registered.add(node)
    return await getattr(node.scheduler, _NAME)(method=method, arguments=arguments)
