"""The source of a run that reads the documents of other datasets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ccrawl_dask.dataset.folder import OPT_OUTS, Folder
from ccrawl_dask.dataset.history import Description, History, description_of
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.open import Dataset, RowRange, columns_of
from ccrawl_dask.dataset.opt_outs import inherit_opt_outs
from ccrawl_dask.errors import UsageError
from ccrawl_dask.runner.passes import input_batches
from ccrawl_dask.runner.resume import clear_for
from ccrawl_dask.runner.source import Part, Source
from ccrawl_dask.runner.steps import RESERVED, Column
from ccrawl_dask.runner.work import Chunk, Output, TaskResult, Work
from ccrawl_dask.schema import INPUT_URL
from ccrawl_dask.sources import pages
from ccrawl_dask.stages.markdown import ExtractMarkdown

_STANDARD = {column.name: column for column in (*pages.COLUMNS, *ExtractMarkdown.columns)}


@dataclass(eq=False)
class DatasetRows(Source):
    """Each input file becomes one part, or several if it is large. The input is never changed."""

    datasets: Sequence[Dataset]

    def __post_init__(self) -> None:
        self.checked(self.datasets)

    @staticmethod
    def checked(datasets: Sequence[Dataset]) -> list[Dataset]:
        for dataset in datasets:
            if taken := {name for file in dataset.files for name in file.schema.names} & {
                *RESERVED,
                "duplicate_of",
            }:
                raise UsageError(
                    f"the input has a column {min(taken)}, a name that we need: rename it ({dataset.name})"
                )
        if not any(dataset.num_rows for dataset in datasets):
            raise UsageError("the input holds no document, so no dataset was written")
        return list(datasets)

    @cached_property
    def parents(self) -> Sequence[Dataset]:
        """The datasets whose history and opt-outs the new one carries on."""
        return self.datasets

    @cached_property
    def descriptions(self) -> list[Description]:
        return list(map(description_of, self.parents))

    @property
    def columns(self) -> list[Column]:
        contents = {name: column.content for name, column in _STANDARD.items()}
        for description in self.descriptions:
            contents |= {name: column["content"] for name, column in description.columns.items()}
        found = [Column(one.name, one.type, contents.get(one.name, "")) for one in columns_of(self.datasets)]
        return [_STANDARD["markdown_length"], *found]

    @property
    def skipped_columns(self) -> list[Column]:
        return [column for column in self.columns if column.name == INPUT_URL.name]

    def described(self) -> dict[str, Any]:
        return {"datasets": [dataset.description for dataset in self.datasets]}

    def histories(self) -> list[History]:
        return [description.history for description in self.descriptions]

    def files_for_workers(self) -> list[tuple[Folder, str]]:
        return [(file.folder, file.name) for dataset in self.datasets for file in dataset.files[:1]]

    def dataset_rows(self) -> list[RowRange]:
        return [part for dataset in self.datasets for part in dataset.parts]

    def plan(self) -> Manifest:
        return self.planned(list(map(len, self.dataset_rows())))

    def planned(self, counts: list[int]) -> Manifest:
        """Make the folder ready for parts with this many rows."""
        clear_for(self, range(len(counts)))
        self.folder.remove(OPT_OUTS)
        inherit_opt_outs(self.folder, self.parents)
        return Manifest({}, self.described(), len(counts), sum(counts), [], [], part_locations=counts)

    def resume(self, manifest: Manifest) -> Manifest:
        inherit_opt_outs(self.folder, self.parents)
        return manifest

    def parts(self, manifest: Manifest, batch_number: int, numbers: Sequence[int]) -> dict[int, Part]:
        rows = self.dataset_rows()
        return {number: RowsPart(number, rows[number]) for number in numbers}


@dataclass(frozen=True)
class RowsPart(Part):
    input: RowRange

    def chunks(self, work: Work, later: int, threads: int) -> tuple[list[Chunk], int]:
        is_left = np.ones(len(self.input), np.int8)
        is_left[work.fragments(self.number).saved(repair=True)["rank"].to_numpy()] = 0
        edges = np.flatnonzero(np.diff(is_left, prepend=0, append=0)).reshape(-1, 2).tolist()
        ranges = [chunk for edge in edges for chunk in self.input.within(*edge).split()]
        return [Chunk("run-steps", partial(self._run, rows)) for rows in ranges], sum(map(len, ranges))

    def _run(self, rows: RowRange, work: Work) -> TaskResult:
        with Output(work, self.number) as output:
            for batch in input_batches(work.pipeline, rows, rows.start - self.input.start):
                output.add(batch)
        return output.result
