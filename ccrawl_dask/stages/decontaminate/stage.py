"""The stage behind `--decontaminate`."""

from __future__ import annotations

import logging
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import pyarrow as pa

from ccrawl_dask.runner.shared_files import SharedFile
from ccrawl_dask.runner.steps import Stage, dropping
from ccrawl_dask.spellings import counted
from ccrawl_dask.stages.decontaminate.files import Benchmark
from ccrawl_dask.stages.decontaminate.index import ItemIndex, Match
from ccrawl_dask.stages.fingerprint import fingerprint

log = logging.getLogger("ccrawl_dask")


class DropContaminated(Stage):
    sentence = (
        "Documents that contain an item of a benchmark, or most of one, were removed. Paraphrases and "
        "translations were not looked for."
    )

    def __init__(self, benchmarks: Sequence[Benchmark]) -> None:
        # The first ": " of a detail ends the name of its rule.
        self.names = [one.name.replace(": ", ":") for one in benchmarks]
        self.sizes = [len(one.items) for one in benchmarks]
        self.fingerprints = [fingerprint(one.items) for one in benchmarks]
        # The number in the index of each benchmark's first item.
        self.firsts = [0, *accumulate(self.sizes)]
        index = ItemIndex.of((item for one in benchmarks for item in one.items), self.firsts[:-1])
        self.file = SharedFile.holding((index, [own_id for one in benchmarks for own_id in one.ids]))
        self.too_short = [int(index.is_too_short[first:end].sum()) for first, end in pairwise(self.firsts)]
        for name, size, too_short in zip(self.names, self.sizes, self.too_short, strict=True):
            if 2 * too_short > size:
                log.warning(
                    f"{name}: {too_short:,} of {counted(size, 'item')} are too short to identify a page, so they "
                    "remove nothing. If the items are in another column, name it, as in FILE:COLUMN"
                )

    @property
    def reasons(self) -> dict[str, str]:
        return {f"contaminated:{name}": "It contains an item of this benchmark" for name in self.names}

    @property
    def shared_files(self) -> list[SharedFile]:
        return [self.file]

    def settings(self) -> dict[str, Any]:
        files = zip(self.sizes, self.fingerprints, strict=True)
        return {"decontaminate": [f"{counted(size, 'item')}, fingerprint {own}" for size, own in files]}

    def findings(self, figures: Mapping[str, Any]) -> list[str]:
        return [
            f"benchmark {name}: {counted(size, 'item')}, {too_short:,} too short to identify"
            for name, size, too_short in zip(self.names, self.sizes, self.too_short, strict=True)
        ]

    def setup(self) -> None:
        self.index, self.ids = self.file.value()

    def run(self, batch: pa.Table) -> pa.Table:
        matches = self.index.find(batch["markdown"].to_pylist())
        return dropping(batch, "contaminated", [match and self._detail(match) for match in matches])

    def _detail(self, match: Match) -> str:
        """It has none of the item's text, since `skipped/` may be published."""
        benchmark, own_id = bisect_right(self.firsts, match.item) - 1, self.ids[match.item]
        item = f"item {match.item - self.firsts[benchmark] + 1}" + (f" (id {own_id})" if own_id else "")
        return f"{self.names[benchmark]}: {item if match.is_whole else f'most of {item}'}"
