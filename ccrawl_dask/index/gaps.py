"""The pages and blocks of an index that a search could not read."""

from __future__ import annotations

import uuid
from dataclasses import dataclass, field

from ccrawl_dask.compute.tasks import current_client, current_worker
from ccrawl_dask.errors import IncompleteError

_MOST_LISTED = 50


@dataclass(frozen=True)
class Gaps:
    """Collects the gaps from all tasks, wherever they run. If `strict`, the first gap raises instead."""

    strict: bool = True
    topic: str = field(default_factory=lambda: f"ccrawl-dask-gaps-{uuid.uuid4().hex}")
    local: list[str] = field(default_factory=list)

    def add(self, gap: str) -> None:
        if self.strict:
            raise incomplete([gap])
        if worker := current_worker():
            # The event and the task's result share a connection, so the scheduler gets the event first.
            worker.log_event(self.topic, gap)
        else:
            self.local.append(gap)

    def named(self) -> list[str]:
        """Every gap so far, from this process and from the cluster."""
        client = None if self.strict else current_client()
        events = client.get_events(self.topic) if client else []
        return sorted({*self.local, *(gap for _, gap in events)})


def incomplete(gaps: list[str]) -> IncompleteError:
    """The error that lists these gaps."""
    lines = ["the result is incomplete. Could not be read:", *gaps[:_MOST_LISTED]]
    if len(gaps) > _MOST_LISTED:
        lines.append(f"and {len(gaps) - _MOST_LISTED:,} more")
    return IncompleteError(
        "\n  ".join(lines) + "\nRun the same search again to request what is missing. "
        "What this machine read is cached; what workers on other machines read is requested again."
    )
