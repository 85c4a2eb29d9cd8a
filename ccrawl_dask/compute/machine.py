"""The workers of one machine, for a service such as Coiled that starts a single worker object on each."""

from __future__ import annotations

import asyncio
from typing import Any

from dask.system import CPU_COUNT
from distributed import Nanny
from distributed.system import MEMORY_LIMIT

# For a worker and its conversion child.
_MEMORY_PER_WORKER = 1 << 30
# Only one worker of a machine can listen on a fixed port.
_PORTS = ("port", "worker_port", "dashboard_address", "contact_address", "listen_address")


def workers_that_fit() -> int:
    """How many workers fit into the cores and the memory that this process is allowed to use."""
    return int(max(1, min(CPU_COUNT, MEMORY_LIMIT // _MEMORY_PER_WORKER - 1)))


class WorkerPerCore(Nanny):
    """A worker that starts others beside it, to fill the machine. The threads of one would share its GIL."""

    def __init__(self, *arguments: Any, nthreads: int = 1, **options: Any) -> None:
        count = max(1, workers_that_fit() // nthreads)
        options = {"nthreads": nthreads, "memory_limit": MEMORY_LIMIT // count, **options}
        super().__init__(*arguments, **options)
        shared = {key: value for key, value in options.items() if key not in (*_PORTS, "name")}
        names = [None if self.name is None else f"{self.name}-{number}" for number in range(1, count)]
        self._others = [Nanny(*arguments, name=name, **shared) for name in names]

    async def start_unsafe(self) -> WorkerPerCore:
        await asyncio.gather(super().start_unsafe(), *self._others)
        return self

    async def close(self, *arguments: Any, **options: Any) -> Any:
        await asyncio.gather(*(other.close(*arguments, **options) for other in self._others))
        return await super().close(*arguments, **options)
