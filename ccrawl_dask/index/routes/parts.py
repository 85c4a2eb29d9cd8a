"""Reading an index a part at a time, so that a page or block which never arrives is named, not lost."""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from ccrawl_dask.compute.tasks import current_client, current_worker
from ccrawl_dask.errors import IncompleteError
from ccrawl_dask.index.cache import WHOLE, Cache
from ccrawl_dask.schema import CAPTURES

_SHORT = ".short"
_GAPS_NAMED = 50

# Given a part's pages or blocks, yields some of them with their rows, or with why they did not arrive.
Reader = Callable[[list[Any]], Iterator[tuple[list[Any], pa.Table | str]]]


@dataclass(frozen=True)
class Gaps:
    """Where tasks name what never arrived. If `strict`, the first gap raises instead."""

    strict: bool = True
    topic: str = field(default_factory=lambda: f"ccrawl-dask-gaps-{uuid.uuid4().hex}")
    local: list[str] = field(default_factory=list)

    def add(self, gap: str) -> None:
        if self.strict:
            raise incomplete([gap])
        if worker := current_worker():
            # Sent on the stream that will announce the task's end, so the scheduler has it by then.
            worker.log_event(self.topic, gap)
        else:
            self.local.append(gap)

    def named(self) -> list[str]:
        """Every gap so far, from this process and from the cluster."""
        client = None if self.strict else current_client()
        events = client.get_events(self.topic) if client else []
        return sorted({*self.local, *(gap for _, gap in events)})


def incomplete(gaps: list[str]) -> IncompleteError:
    """The error that names these gaps."""
    more = ["and more"] * (len(gaps) > _GAPS_NAMED)
    return IncompleteError(
        "\n  ".join(["the answer is incomplete. Never arrived:", *gaps[:_GAPS_NAMED], *more])
        + "\nRun the same search again to request what is missing. What arrived is cached on this machine; "
        "workers on other machines keep nothing, and read their share again."
    )


@dataclass(frozen=True)
class Part:
    """The pages or blocks that one task reads."""

    name: str
    units: (
        str  # a JSON list: a whole crawl has a million blocks, and this is a tenth of their size as objects
    )
    cache: Cache
    gaps: Gaps

    def __len__(self) -> int:
        return len(json.loads(self.units))

    def read(self, reader: Reader, limit: int | None = None) -> pa.Table:
        """The part's captures in index order, stopping once there are `limit` of them."""
        if (whole := self.cache.get(self.name + WHOLE)) is not None:
            return whole
        earlier = self.cache.get(self.name + _SHORT)
        left = json.loads(self.units if earlier is None else earlier.schema.metadata[b"left"])
        tables = [CAPTURES.empty_table() if earlier is None else earlier.replace_schema_metadata()]
        try:
            for units, arrived in reader(list(left)):
                if isinstance(arrived, str):
                    self.cache.mark_incomplete()
                    self.gaps.add(arrived)
                    continue
                tables.append(arrived)
                left = [unit for unit in left if unit not in units]
                if limit is not None and sum(map(len, tables)) >= limit:
                    break
        finally:
            table = pa.concat_tables(tables)
            if earlier is not None:
                table = table.sort_by([("urlkey", "ascending"), ("timestamp", "ascending")])
            if left:
                self.cache.put(self.name + _SHORT, table.replace_schema_metadata({"left": json.dumps(left)}))
            else:
                self.cache.put(self.name + WHOLE, table)
        return table
