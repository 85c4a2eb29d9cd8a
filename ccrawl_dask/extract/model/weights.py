"""The learned weights, and their file: plain arrays, with no pickle."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ccrawl_dask.errors import CcrawlError
from ccrawl_dask.extract.model import MODEL_FILE
from ccrawl_dask.extract.model.features import Regions, numbers_of
from ccrawl_dask.extract.model.measures import Floats, Measures
from ccrawl_dask.extract.model.network import Operations, graph_of, logits
from ccrawl_dask.extract.model.stems import Stems
from ccrawl_dask.extract.steps import Steps

FORMAT = 2


@dataclass(frozen=True)
class Model:
    """The markup words that the network knows, sorted, and its weights."""

    vocabulary: Stems
    weights: dict[str, Floats]

    def chances(self, regions: Regions, measures: Measures) -> Steps[Floats]:
        """For each block, the probability that it is content."""
        graph = graph_of(regions, measures.size, self.vocabulary)
        yield
        numbers = numbers_of(regions, measures)
        yield
        odds = logits(Operations(self.weights), graph, numbers)[:, 0]
        return (1 + np.tanh(odds / 2)) / 2

    def save(self, path: Path) -> None:
        """Write the model; equal models give equal bytes."""
        np.savez_compressed(
            path, allow_pickle=False, format=FORMAT, vocabulary=self.vocabulary, **self.weights
        )


@cache
def load_model(path: Path = MODEL_FILE) -> Model:
    """The model in this file; by default the one that ships in the package."""
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
    except (OSError, ValueError) as error:
        raise CcrawlError(f"cannot read the extraction model {path}: {error}") from error
    if arrays.pop("format", None) != FORMAT:
        raise CcrawlError(f"{path} is not an extraction model of format {FORMAT}")
    return Model(arrays.pop("vocabulary"), arrays)
