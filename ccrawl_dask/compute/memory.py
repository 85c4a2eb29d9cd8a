"""Returning freed memory to the system."""

from __future__ import annotations

import psutil
import pyarrow as pa

# Below this, memory that an allocator keeps is cheaper to use again than to ask for again.
_COMFORTABLE = 450 << 20


def give_back() -> None:
    """Arrow and Python have an allocator each, and neither uses what the other has freed and kept.

    Over thousands of large tasks that comes to half a gigabyte.
    """
    if psutil.Process().memory_info().rss > _COMFORTABLE:
        pa.default_memory_pool().release_unused()
        pa.system_memory_pool().release_unused()
