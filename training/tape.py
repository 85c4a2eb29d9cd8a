"""The network's operations, recorded so that gradients can flow back through them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ccrawl_dask.extract.model.measures import Floats, Indices
from ccrawl_dask.extract.model.network import Graph, Operations


@dataclass
class Traced:
    """An array, and the loss's gradient with respect to it."""

    value: Floats
    gradient: Any = 0


class Tape(Operations):
    """One pass over one page. `matrices` is that page's cache of its sparse wiring."""

    def __init__(
        self,
        weights: Mapping[str, Floats],
        gradients: Mapping[str, Floats],
        matrices: dict[Any, Any],
        random: np.random.Generator,
        word_dropout: float,
        dropout: float,
    ) -> None:
        super().__init__(weights)
        self._gradients = gradients
        self._matrices = matrices
        self._random = random
        self._word_dropout = word_dropout
        self._dropout = dropout
        self._steps: list[tuple[Traced, Callable[[Floats], None]]] = []

    def backward(self, result: Traced, gradient: Floats) -> None:
        """Add this page's gradients to `gradients`."""
        result.gradient = gradient
        for traced, step in reversed(self._steps):
            step(traced.gradient)

    def _record(self, value: Floats, step: Callable[[Floats], None]) -> Traced:
        self._steps.append((Traced(value), step))
        return self._steps[-1][0]

    def _from(self, source: Traced, value: Floats, back: Callable[[Floats], Floats]) -> Traced:
        def step(gradient: Floats) -> None:
            source.gradient = source.gradient + back(gradient)

        return self._record(value, step)

    def _sums(self, chosen: Indices, offsets: Indices | None, size: int) -> tuple[Any, Any]:
        """The matrix that sums each stretch of the chosen rows, or picks each, and its transpose."""
        if (key := id(chosen)) not in self._matrices:
            edges = np.arange(chosen.size + 1) if offsets is None else np.append(offsets, chosen.size)
            parts = np.ones(chosen.size, np.float32), chosen.ravel().astype(np.int32), edges.astype(np.int32)
            matrix = sparse.csr_array(parts, shape=(len(edges) - 1, size))
            self._matrices[key] = matrix, matrix.T
        return self._matrices[key]

    def _kept(self, shape: Any, dropout: float) -> Floats:
        return (self._random.random(shape, np.float32) >= dropout) / np.float32(1 - dropout)

    def embed(self, graph: Graph) -> Traced:
        # A word is dropped from the whole page at once, as if the site had named things otherwise.
        table = self.weights["words"]
        kept = np.minimum(self._kept((len(table), 1), self._word_dropout), 1.25)
        matrix, transposed = self._sums(graph.words, graph.word_offsets, len(table))

        def step(gradient: Floats) -> None:
            self._gradients["words"][:] += (transposed @ gradient) * kept

        return self._record(matrix @ (table * kept), step)

    def bags(self, rows: Traced, members: Indices, offsets: Indices) -> Traced:
        matrix, transposed = self._sums(members, offsets, len(rows.value))
        return self._from(rows, matrix @ rows.value, lambda gradient: transposed @ gradient)

    def dense(self, name: str, rows: Traced) -> Traced:
        def back(gradient: Floats) -> Floats:
            self._gradients[name][:] += rows.value.T @ gradient
            self._gradients[name + "_bias"][:] += np.ones(len(gradient), np.float32) @ gradient
            return gradient @ self.weights[name].T

        return self._from(rows, rows.value @ self.weights[name] + self.weights[name + "_bias"], back)

    def relu(self, rows: Traced) -> Traced:
        # Units too are dropped for the whole page: dropped block by block, the means would restore them.
        slope = (rows.value > 0) * self._kept(rows.value.shape[1], self._dropout)
        return self._from(rows, rows.value * slope, lambda gradient: gradient * slope)

    def squash(self, rows: Traced) -> Traced:
        value = super().squash(rows.value)
        return self._from(rows, value, lambda gradient: gradient * (1 - value * value))

    def add(self, left: Traced, right: Traced) -> Traced:
        def step(gradient: Floats) -> None:
            left.gradient, right.gradient = left.gradient + gradient, right.gradient + gradient

        return self._record(left.value + right.value, step)

    def join(self, *parts: Traced | Floats) -> Traced:
        values = [part.value if isinstance(part, Traced) else part for part in parts]

        def step(gradient: Floats) -> None:
            start = 0
            for part, value in zip(parts, values, strict=True):
                if isinstance(part, Traced):
                    part.gradient = part.gradient + gradient[:, start : start + value.shape[1]]
                start += value.shape[1]

        return self._record(super().join(*values), step)

    def pick(self, rows: Traced, chosen: Indices) -> Traced:
        _, transposed = self._sums(chosen, None, len(rows.value))
        value = super().pick(rows.value, chosen)
        return self._from(rows, value, lambda gradient: transposed @ gradient.reshape(chosen.size, -1))

    def enclosing(self, regions: Traced, graph: Graph) -> Traced:
        def back(gradient: Floats) -> Floats:
            running = np.zeros((len(gradient) + 1, gradient.shape[1]), np.float32)
            np.cumsum(gradient, axis=0, out=running[1:])
            return np.concatenate([np.zeros_like(gradient), running[graph.ends] - running[graph.starts]])

        return self._from(regions, super().enclosing(regions.value, graph), back)

    def means(self, rows: Traced, graph: Graph) -> Traced:
        count = len(rows.value)
        if "means" not in self._matrices:
            lows, highs = (self._sums(edge, None, count + 1)[1] for edge in (graph.lows, graph.highs))
            self._matrices["means"] = (lows - highs) @ sparse.diags_array(1 / graph.range_weights.ravel())

        def back(gradient: Floats) -> Floats:
            changes = self._matrices["means"] @ gradient.reshape(graph.lows.size, -1)
            return changes[:count].cumsum(axis=0) * graph.weights[:, None]

        return self._from(rows, super().means(rows.value, graph), back)
