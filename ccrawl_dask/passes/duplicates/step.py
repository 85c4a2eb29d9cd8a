"""The pass behind `--dedup` and `--against`."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import StoredTable, store, task
from ccrawl_dask.dataset.open import Dataset, RowRange, even_sample, fetch_times
from ccrawl_dask.passes.duplicates.find import find_duplicates
from ccrawl_dask.passes.duplicates.keys import KEYS, keys_of
from ccrawl_dask.runner.steps import PART, RANK, Column, Pass, PassContext, Stage
from ccrawl_dask.schema import conformed, document_fields, with_columns

log = logging.getLogger("ccrawl_dask")

_CLUSTER_SIZE = Column(
    "cluster_size", pa.int64(), "The number of copies that the document stands for, itself included"
)
_DUPLICATE_OF = Column("duplicate_of", pa.string())
_READ = pa.schema(document_fields("url markdown title canonical_url fetch_time crawl_date"))
_KEYS = pa.schema([*KEYS, *document_fields("url canonical_url fetch_time"), ("against", pa.bool_())])
_COMPARED = pa.schema([*_KEYS, RANK, PART])


@dataclass
class KeepDuplicates(Stage):
    """With `dedup` off, a curated dataset still has the same columns."""

    columns = (_CLUSTER_SIZE,)
    skipped_columns = (_DUPLICATE_OF,)

    def settings(self) -> dict[str, Any]:
        return {"dedup": "off"}

    def run(self, batch: pa.Table) -> pa.Table:
        return with_columns(batch, cluster_size=_sizes_so_far(batch))


@dataclass
class RemoveDuplicates(Pass):
    # The similarity from which a document is a near duplicate. With None, only equal texts are duplicates.
    threshold: float | None
    # Earlier corpora, whose documents always survive, and how their text is edited first to be like ours.
    against: Sequence[Dataset] = field(default=(), repr=False)
    edit: Stage | None = None

    columns = (_CLUSTER_SIZE,)
    skipped_columns = (_DUPLICATE_OF,)
    key_columns = _KEYS

    @property
    def reasons(self) -> dict[str, str]:
        near = {"near_duplicate": "It has nearly the same text as another document"} if self.threshold else {}
        return {"duplicate_text": "It has the same text as another document", **near}

    @property
    def topics(self) -> list[str]:
        return ["exact duplicates", "near duplicates"] if self.threshold else ["exact duplicates"]

    @property
    def sentence(self) -> str:
        near = f", or with a similarity of at least {self.threshold:g}" if self.threshold else ""
        return f"Of documents with the same text{near}, one was kept. Their code, tables and formulas had to be equal."

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "against": ()}  # only `decide` needs them, on the client

    def settings(self) -> dict[str, Any]:
        return {
            "dedup": "near" if self.threshold else "text",
            "dedup_threshold": self.threshold,
            "against": [dataset.description for dataset in self.against] or None,
        }

    def keys(self, batch: pa.Table) -> pa.Table:
        keys = keys_of(
            batch["markdown"].to_pylist(), conformed(batch, _READ)["title"].to_pylist(), self.threshold
        )
        columns = dict(zip(keys.column_names, keys.columns, strict=True))
        return with_columns(
            batch, **columns, fetch_time=fetch_times(batch), against=np.zeros(len(batch), bool)
        )

    def decide(self, keys: StoredTable, context: PassContext) -> StoredTable:
        log.info("finding duplicates")
        parts = [part for dataset in self.against for part in dataset.parts]
        chunks = [
            chunk for rows in (parts if context.folder else even_sample(parts)) for chunk in rows.split()
        ]
        if chunks:
            earlier = [task("hash-against", partial(self._earlier_keys, *one)) for one in enumerate(chunks)]
            keys = store([*keys.tasks("join-keys", pa.table), *earlier], _COMPARED)
        return find_duplicates(keys, self.threshold)

    def apply(self, batch: pa.Table, decisions: pa.Table | None) -> pa.Table:
        # A document of a curated dataset already stands for the copies that were removed then.
        before = _sizes_so_far(batch)
        if decisions is None:
            return with_columns(batch, cluster_size=before)
        batch = super().apply(batch, decisions.drop_columns("survivor_hash"))
        copies = pc.fill_null(batch["cluster_size"], 1)
        details = pc.binary_join_element_wise("one of", copies.cast(pa.string()), "copies", " ")
        details = pc.if_else(pc.is_valid(batch["reason"]), details, None)
        return with_columns(batch, cluster_size=pc.add(before, pc.subtract(copies, 1)), detail=details)

    def _earlier_keys(self, number: int, rows: RowRange) -> pa.Table:
        batches = (self.edit.run(batch) if self.edit else batch for batch in rows.read(_READ))
        keys = pa.concat_tables(conformed(self.keys(batch), self.key_columns) for batch in batches)
        places = {"rank": np.arange(len(keys)), "part": np.full(len(keys), number)}
        return with_columns(keys, against=np.ones(len(keys), bool), **places)


def _sizes_so_far(batch: pa.Table) -> pa.ChunkedArray:
    return pc.fill_null(conformed(batch, pa.schema([_CLUSTER_SIZE[:2]]))["cluster_size"], 1)
