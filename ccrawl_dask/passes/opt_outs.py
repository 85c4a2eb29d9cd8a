"""The pass behind `--respect`: a page's opt-out covers that capture, and all earlier captures of its URL."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import StoredTable, sort, store, task
from ccrawl_dask.dataset.open import RowRange, fetch_times
from ccrawl_dask.dataset.opt_outs import page_hashes, read_opt_outs
from ccrawl_dask.runner.steps import PART, RANK, Pass, PassContext, dropping
from ccrawl_dask.schema import conformed, with_columns

_KEYS = pa.schema({"page": pa.int64(), "time": pa.int64(), "crawl": pa.string(), "declared": pa.string()})
_DECISIONS = pa.schema([PART, RANK, ("detail", pa.string())])
_COMPARED = pa.schema([*_KEYS, RANK, PART])
_LATEST = np.iinfo(np.int64).max


@dataclass
class RespectOptOuts(Pass):
    names: tuple[str, ...]
    # Whether every input says what its pages declare.
    are_recorded: bool = True
    # Where the inputs record the pages that opted out and are gone. These still count.
    removed_before: Sequence[RowRange] = field(default=(), repr=False)

    input_columns = ("url", "opt_out", "fetch_time", "crawl_date", "crawl")
    key_columns = _KEYS

    @property
    def reasons(self) -> dict[str, str]:
        return {"opt_out": "The page opts out, in this capture or a later one"}

    @property
    def topics(self) -> Sequence[str]:
        return self.names if self.are_recorded else ()

    @property
    def sentence(self) -> str:
        names = " or ".join(f"`{name}`" for name in self.names)
        removed = f"Pages that declare {names} were removed, and so were the earlier captures of their URLs."
        if self.are_recorded:
            return removed
        unrecorded = (
            "Some of the input had no record of opt-outs, so **its pages were kept whatever they declare**."
        )
        return f"{removed} {unrecorded}"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "removed_before": ()}  # only `decide` needs them, on the client

    def settings(self) -> dict[str, Any]:
        return {"respect": ",".join(self.names)}

    def keys(self, batch: pa.Table) -> pa.Table:
        declared = self._declared(batch)
        # A capture with no date may be the latest, if it opts out, and otherwise the earliest.
        times = pc.coalesce(
            fetch_times(batch).cast(pa.int64()), pc.if_else(pc.is_valid(declared), _LATEST, 0)
        )
        return with_columns(batch, page=page_hashes(batch["url"]), time=times, declared=declared)

    def decide(self, keys: StoredTable, context: PassContext) -> StoredTable:
        tasks = [task("read-opt-outs", partial(self._earlier_keys, rows)) for rows in self.removed_before]
        earlier = store(tasks, _COMPARED)
        if not (earlier.num_rows or keys.has_values("declared")):
            return store([], _DECISIONS)
        both = store([*keys.tasks("join-keys", pa.table), *earlier.tasks("join-keys", pa.table)], _COMPARED)
        return sort(both, ["page"], finish=_covered, consume=True)

    def apply(self, batch: pa.Table, decisions: pa.Table | None) -> pa.Table:
        covered = super().apply(batch, decisions)["detail"]
        return dropping(batch, "opt_out", pc.coalesce(self._declared(batch), covered).to_pylist())

    def _declared(self, batch: pa.Table, column: str = "opt_out") -> pa.Array:
        """For each row, those of its opt-outs that are respected, or null."""
        values = (
            conformed(batch, pa.schema({column: pa.string()}))[column].combine_chunks().dictionary_encode()
        )
        found = []
        for text in values.dictionary.to_pylist():
            declared = {name.strip().lower() for name in text.partition(" in ")[0].split(",")}
            found.append(",".join(name for name in self.names if name in declared) or None)
        return pa.array(found, pa.string()).take(values.indices)

    def _earlier_keys(self, rows: RowRange) -> pa.Table:
        keys = read_opt_outs(rows)
        declared = self._declared(keys, "names")
        return conformed(with_columns(keys, declared=declared), _COMPARED).filter(pc.is_valid(declared))


def _covered(keys: pa.Table) -> pa.Table:
    """Of all the captures of some pages, those that declare nothing and are not later than one that opts out."""
    opted, others = (keys.filter(test(keys["declared"])) for test in (pc.is_valid, pc.is_null))
    # An opt-out with neither a time nor a crawl is taken to be the latest.
    opted = with_columns(
        opted, crawl=pc.if_else(pc.is_null(opted["time"]), pc.fill_null(opted["crawl"], "~"), None)
    )
    latest = opted.group_by("page", use_threads=False).aggregate(
        [("time", "max"), ("crawl", "max"), ("declared", "max")]
    )
    others = others.join(latest, "page", join_type="inner", use_threads=False)
    by_time = pc.less_equal(others["time"], others["time_max"])
    by_crawl = pc.less_equal(pc.fill_null(others["crawl"], ""), others["crawl_max"])
    covered = others.filter(pc.or_kleene(by_time, by_crawl))
    details = pc.binary_join_element_wise(covered["declared_max"], "in a later capture", " ")
    return conformed(with_columns(covered, detail=details), _DECISIONS)
