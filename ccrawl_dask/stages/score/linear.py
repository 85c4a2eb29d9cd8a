"""The classifier that `train` makes, and its file: NumPy arrays in a zip archive, read without pickle."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO

import numpy as np

from ccrawl_dask.errors import UsageError
from ccrawl_dask.stages.score.features import FEATURES, counted_features

MODEL_FORMAT = 1
_FORMAT_KEY = "ccrawl_dask_model_format"


@dataclass(frozen=True)
class LinearModel:
    """A logistic regression on TF-IDF. `idf` and `weights` have a number for each feature."""

    idf: np.ndarray
    weights: np.ndarray
    bias: float

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """For each text, the probability that it is one of the wanted kind."""
        sums = np.full(len(texts), self.bias)
        for place, text in enumerate(texts):
            features, counts = counted_features(text)
            idf, weights = self._side_by_side.take(features, axis=0).T
            sums[place] += (tf_idf(counts, idf) * weights).sum()
        return np.exp(-np.logaddexp(0, -sums))

    @cached_property
    def _side_by_side(self) -> np.ndarray:
        """A feature's two numbers then cost one miss of the processor's cache."""
        return np.column_stack([self.idf, self.weights])

    def write(self, file: IO[bytes]) -> None:
        arrays = {"idf": self.idf, "weights": self.weights, "bias": self.bias, _FORMAT_KEY: MODEL_FORMAT}
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]

    @classmethod
    def read(cls, file: IO[bytes], name: str) -> LinearModel:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                version = int(arrays[_FORMAT_KEY])
                if version == MODEL_FORMAT:
                    idf, weights, bias = arrays["idf"], arrays["weights"], float(arrays["bias"])
                    if idf.shape == weights.shape == (FEATURES,) and np.isfinite(idf + weights + bias).all():
                        return cls(idf, weights, bias)
        except (
            KeyError,
            TypeError,
            ValueError,
            OSError,
            EOFError,
            RuntimeError,
            zipfile.BadZipFile,
            zlib.error,
        ):
            version = 0
        if version > MODEL_FORMAT:
            raise UsageError(f"{name} has model format {version}: upgrade ccrawl_dask to use it")
        raise UsageError(f"{name} is not a model that `train` wrote, or it is damaged")


def tf_idf(counts: np.ndarray, idf: np.ndarray) -> np.ndarray:
    """The values of one document's features, scaled to length 1."""
    values = counts * idf
    return values / np.sqrt(np.square(values).sum())
