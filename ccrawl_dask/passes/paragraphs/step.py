"""The pass behind `--dedup-paragraphs`."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.dataset.excerpts import MOST_PARAGRAPHS, save_common_paragraphs
from ccrawl_dask.passes.duplicates.step import RemoveDuplicates
from ccrawl_dask.passes.paragraphs.choose import KEYS, commonest, find_repeats
from ccrawl_dask.passes.paragraphs.lines import LEAST_BYTES, paragraphs_of, without_lines
from ccrawl_dask.runner.steps import Pass, PassContext, Stage
from ccrawl_dask.schema import with_columns
from ccrawl_dask.spellings import counted, format_size
from ccrawl_dask.text.edits import mask_pii

log = logging.getLogger("ccrawl_dask")


@dataclass
class RemoveRepeatedParagraphs(Pass):
    # Steps that come later. They are tried here too, so that the copy which stays is in a document which stays.
    quality: Stage
    duplicates: RemoveDuplicates

    sentence = (
        f"A paragraph of {LEAST_BYTES} bytes or more that recurs across documents was kept in one of them, and "
        "wherever removing it would have emptied a section or cut up another version of the same text."
    )

    @property
    def key_columns(self) -> pa.Schema:
        return pa.schema([*self.duplicates.key_columns, *KEYS])

    def settings(self) -> dict[str, Any]:
        return {"dedup_paragraphs": True}

    def findings(self, figures: Mapping[str, Any]) -> list[str]:
        if not (removed := figures.get("repeated_paragraphs")):
            return []
        return [
            f"repeated paragraphs: {removed['paragraphs']:,} removed from {counted(removed['documents'], 'document')}, "
            f"{counted(removed['bytes'], 'byte')} ({format_size(removed['bytes'])})"
        ]

    def keys(self, batch: pa.Table) -> pa.Table:
        paragraphs = [own.tobytes() or None for own in paragraphs_of(batch["markdown"].to_pylist())]
        is_junk = np.array([own is not None for own in paragraphs], bool)
        if is_junk.any():
            is_junk[is_junk] = pc.is_valid(self.quality.run(batch.filter(is_junk))["reason"]).to_numpy()
        edit = self.duplicates.edit
        return with_columns(
            self.duplicates.keys(edit.run(batch) if edit else batch),
            paragraphs=pa.array(paragraphs, pa.large_binary()),
            length=pc.binary_length(batch["markdown"]),
            is_junk=is_junk,
        )

    def decide(self, keys: StoredTable, context: PassContext) -> StoredTable:
        duplicates = self.duplicates.decide(keys, context)
        log.info("finding repeated paragraphs")
        removed = find_repeats(keys, duplicates)
        duplicates.release()
        documents, size = np.sum([(0, 0), *removed.map("count-paragraphs", _documents_and_bytes)], 0).tolist()
        context.figures.update(
            repeated_paragraphs={"paragraphs": removed.num_rows, "documents": documents, "bytes": size}
        )
        if context.folder and context.read_texts:
            found = commonest(removed, MOST_PARAGRAPHS)
            texts = context.read_texts([(one["part"], one["rank"]) for one in found])
            shown = [
                (mask_pii(text[one["start"] : one["end"]]), one["copies"])
                for one, text in zip(found, texts, strict=True)
            ]
            save_common_paragraphs(context.folder, shown)
        return removed

    def apply(self, batch: pa.Table, decisions: pa.Table | None) -> pa.Table:
        if decisions is None:
            return batch
        own = decisions.filter(pc.is_in(decisions["rank"], batch["rank"].combine_chunks())).sort_by("start")
        spans = defaultdict(list)
        for rank, start, end in zip(*own.select(["rank", "start", "end"]).to_pydict().values(), strict=True):
            spans[rank].append((start, end))
        texts = [
            without_lines(text, spans[rank]) if rank in spans else text
            for rank, text in zip(batch["rank"].to_pylist(), batch["markdown"].to_pylist(), strict=True)
        ]
        return with_columns(batch, markdown=pa.array(texts, pa.string()))


def _documents_and_bytes(removed: pa.Table) -> tuple[int, int]:
    """All the rows of a document are in one partition."""
    documents = removed.group_by(["part", "rank"], use_threads=False).aggregate([])
    return len(documents), pc.sum(removed["size"]).as_py() or 0
