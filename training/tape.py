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
    gradient: Any = None

    def receive(self, gradient: Floats) -> None:
        self.gradient = gradient if self.gradient is None else self.gradient + gradient


class Tape(Operations):
    """One pass over a batch of pages. `kept_words` scales each of the graph's words; 0 drops it."""

    def __init__(
        self,
        weights: Mapping[str, Floats],
        gradients: Mapping[str, Floats],
        random: np.random.Generator,
        kept_words: Floats,
        dropout: float,
    ) -> None:
        super().__init__(weights)
        self._gradients = gradients
        self._random = random
        self._kept_words = kept_words
        self._dropout = dropout
        self._steps: list[tuple[Traced, Callable[[Floats], None]]] = []

    def backward(self, result: Traced, gradient: Floats) -> None:
        """Add this batch's gradients to `gradients`."""
        result.gradient = gradient
        # Each step refers to the tape, so steps that stayed on it would hold their arrays until a collection.
        while self._steps:
            traced, step = self._steps.pop()
            step(traced.gradient)

    def _record(self, value: Floats, step: Callable[[Floats], None]) -> Traced:
        self._steps.append((Traced(value), step))
        return self._steps[-1][0]

    def _from(self, source: Traced, value: Floats, back: Callable[[Floats], Floats]) -> Traced:
        def step(gradient: Floats) -> None:
            source.receive(back(gradient))

        return self._record(value, step)

    def embed(self, graph: Graph) -> Traced:
        table = self.weights["words"]
        matrix = _summing_matrix(graph.words, graph.word_offsets, len(table), self._kept_words)

        def step(gradient: Floats) -> None:
            self._gradients["words"][:] += matrix.T @ gradient

        return self._record(matrix @ table, step)

    def bags(self, rows: Traced, members: Indices, offsets: Indices) -> Traced:
        matrix = _summing_matrix(members, offsets, len(rows.value))
        return self._from(rows, matrix @ rows.value, lambda gradient: matrix.T @ gradient)

    def dense(self, name: str, rows: Traced) -> Traced:
        def back(gradient: Floats) -> Floats:
            self._gradients[name][:] += rows.value.T @ gradient
            self._gradients[name + "_bias"][:] += np.ones(len(gradient), np.float32) @ gradient
            return gradient @ self.weights[name].T

        return self._from(rows, rows.value @ self.weights[name] + self.weights[name + "_bias"], back)

    def relu(self, rows: Traced) -> Traced:
        # A unit is dropped for all blocks at once. Dropped block by block, the means would restore it.
        kept = self._random.random(rows.value.shape[1]) >= self._dropout
        slope = (rows.value > 0) * (kept / np.float32(1 - self._dropout))
        return self._from(rows, rows.value * slope, lambda gradient: gradient * slope)

    def squash(self, rows: Traced) -> Traced:
        value = super().squash(rows.value)
        return self._from(rows, value, lambda gradient: gradient * (1 - value * value))

    def add(self, left: Traced, right: Traced) -> Traced:
        def step(gradient: Floats) -> None:
            left.receive(gradient)
            right.receive(gradient)

        return self._record(left.value + right.value, step)

    def join(self, *parts: Traced | Floats) -> Traced:
        values = [part.value if isinstance(part, Traced) else part for part in parts]

        def step(gradient: Floats) -> None:
            start = 0
            for part, value in zip(parts, values, strict=True):
                if isinstance(part, Traced):
                    part.receive(gradient[:, start : start + value.shape[1]])
                start += value.shape[1]

        return self._record(super().join(*values), step)

    def pick(self, rows: Traced, chosen: Indices) -> Traced:
        value = super().pick(rows.value, chosen)
        return self._from(rows, value, lambda gradient: _scatter(gradient, chosen, len(rows.value)))

    def enclosing(self, regions: Traced, graph: Graph) -> Traced:
        def back(gradient: Floats) -> Floats:
            running = np.zeros((len(gradient) + 1, gradient.shape[1]), np.float32)
            np.cumsum(gradient, axis=0, out=running[1:])
            result = np.zeros_like(regions.value)
            result[graph.groups] = running[graph.ends] - running[graph.starts]
            return result

        return self._from(regions, super().enclosing(regions.value, graph), back)

    def slot_means(self, rows: Traced, graph: Graph) -> Traced:
        # The operation is a symmetric matrix, so it is its own transpose.
        means = super().slot_means
        return self._from(rows, means(rows.value, graph), lambda gradient: means(gradient, graph))

    def means(self, rows: Traced, graph: Graph) -> Traced:
        count = len(rows.value)

        def back(gradient: Floats) -> Floats:
            scaled = gradient.reshape(*graph.lows.shape, -1) / graph.range_weights[:, :, None]
            changes = _scatter(scaled, graph.lows, count + 1) - _scatter(scaled, graph.highs, count + 1)
            return changes[:count].cumsum(axis=0) * graph.weights[:, None]

        return self._from(rows, super().means(rows.value, graph), back)


def _summing_matrix(chosen: Indices, offsets: Indices, size: int, scales: Floats | None = None) -> Any:
    """The sparse matrix that sums each stretch of the chosen rows."""
    scales = np.ones(len(chosen), np.float32) if scales is None else scales
    return sparse.csr_array((scales, chosen, np.append(offsets, len(chosen))), shape=(len(offsets), size))


def _scatter(gradient: Floats, chosen: Indices, size: int) -> Floats:
    """Add each piece of the gradient to the row that it was picked from."""
    arrays = np.ones(chosen.size, np.float32), chosen.ravel(), np.arange(chosen.size + 1)
    return sparse.csc_array(arrays, shape=(size, chosen.size)) @ gradient.reshape(chosen.size, -1)
