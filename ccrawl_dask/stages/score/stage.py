"""The stage behind `--score`."""

from __future__ import annotations

import keyword
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ccrawl_dask.dataset.card import code
from ccrawl_dask.errors import CcrawlError, UsageError
from ccrawl_dask.runner.shared_files import SharedFile
from ccrawl_dask.runner.steps import PART, RESERVED, Column, Stage
from ccrawl_dask.schema import STANDARD_COLUMNS, with_columns
from ccrawl_dask.stages.quality.signals import SIGNALS
from ccrawl_dask.stages.score.hugging_face import first_line
from ccrawl_dask.stages.score.models import Model, check_installed, open_model

log = logging.getLogger("ccrawl_dask")

# The columns that curate and mix write. They would overwrite a score or a kept column that had such a name.
LATER_COLUMNS = frozenset(
    [*(field.name for field in SIGNALS), "cluster_size", "duplicate_of", "tokens", "split"]
)
OUR_COLUMNS = LATER_COLUMNS.union(STANDARD_COLUMNS.names)


@dataclass
class Score(Stage):
    """Adds a column with the number that a model gives each document."""

    column: str
    model: Model
    batch_size: int = 64

    @classmethod
    def opened(
        cls, column: str, model: str, batch_size: int, storage_options: dict[str, Any] | None
    ) -> Score:
        """Refuse a name or a model that cannot work."""
        try:
            if not (column.isascii() and column.isidentifier()) or keyword.iskeyword(column):
                raise UsageError("`where` could not use this name. Give one such as edu_score")
            # DuckDB and Spark take names that differ only in case for the same.
            if column.lower() in {*OUR_COLUMNS, *RESERVED, PART.name, "against"}:
                raise UsageError("one of our own columns has this name, so choose another")
            return cls(column, open_model(model, storage_options), batch_size)
        except UsageError as error:
            raise UsageError(f"score {column}: {error}") from None

    @property
    def _source(self) -> str:
        label = f", for the label {code(self.model.label)}" if self.model.label else ""
        return f"the {self.model.kind} model {code(self.model.name)}{label}"

    @property
    def columns(self) -> list[Column]:
        return [Column(self.column, pa.float64(), f"The score from {self._source}")]

    @property
    def sentence(self) -> str:
        return f"The column {code(self.column)} has the score from {self._source}."

    @property
    def shared_files(self) -> Sequence[SharedFile]:
        return self.model.files

    def settings(self) -> dict[str, Any]:
        return {f"score_{self.column}": self.model.description}

    def versions(self) -> dict[str, str]:
        """The model decides the scores, so any version of its library will do. Each worker must have one."""
        check_installed(self.model.kind)
        return {}

    def setup(self) -> None:
        self.scores_of = self.model.load()

    def run(self, batch: pa.Table) -> pa.Table:
        texts, scores = batch["markdown"].to_pylist(), list[float]()
        try:
            for start in range(0, len(texts), self.batch_size):
                scores.extend(self.scores_of(texts[start : start + self.batch_size]))
        except (RuntimeError, MemoryError, ValueError, IndexError) as error:
            raise CcrawlError(
                f"score {self.column}: {self.model.name} failed: {first_line(error)}. If it ran out of memory, "
                "run the same command with a smaller batch_size or fewer workers"
            ) from None
        return with_columns(batch, **{self.column: pa.array(scores, pa.float64())})


def check_input_columns(scores: Iterable[str], columns: pa.Schema) -> None:
    """A new score may take the place of an earlier one, and of no other column."""
    existing = {field.name.lower(): field for field in columns}
    for name in scores:
        if (field := existing.get(name.lower())) is None:
            continue
        if field.name != name or not pa.types.is_floating(field.type):
            raise UsageError(
                f"score {name}: the input already has a column {field.name}, so choose another name"
            )
        log.warning("the new score %s replaces the input's column of that name", name)
