"""The network that scores blocks, written once for both use and training.

Each region is summed up from its numbers and its markup words. A block's state starts from the regions
that contain it. In each of two rounds, it is then updated with the states of the blocks near it and of those
in the same slot of a template. `Operations` does the arithmetic, and training's subclass records it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ccrawl_dask.extract.model.features import Regions
from ccrawl_dask.extract.model.measures import Floats, Indices
from ccrawl_dask.extract.model.stems import Stems

ROUNDS = 2
_WINDOW = 5
# BLAS gives larger products to threads, which spin for longer than the product takes.
_ONE_THREAD_PRODUCT = 1 << 18


@dataclass(frozen=True)
class Graph:
    """The edges along which the blocks and regions of a page exchange features."""

    words: Indices
    word_offsets: Indices
    members: Indices
    member_offsets: Indices
    lineage: Indices  # for each block: itself and the three regions above it
    groups: Indices  # the regions that are not blocks
    starts: Indices  # of the groups
    ends: Indices
    neighbours: Indices
    lows: Indices  # for each block, the ranges of blocks whose mean it receives
    highs: Indices
    weights: Floats
    range_weights: Floats
    slots: Indices  # for each block, its slot
    slot_members: Indices  # the blocks, sorted by slot
    slot_offsets: Indices
    slot_sizes: Floats


def graph_of(regions: Regions, sizes: Floats, vocabulary: Stems) -> Graph:
    """Wire a page's regions together."""
    count = len(sizes)
    rows = vocabulary.searchsorted(regions.words)
    known = vocabulary.take(rows, mode="clip") == regions.words
    # Unknown words are left out. An unknown tag reads row 0, so that no start tag is empty.
    used = known | regions.opens_tag
    block = np.arange(count)
    parent = regions.parents[:count]
    second = regions.parents[parent]
    starts, ends = regions.starts, regions.ends
    after, zeros = block + 1, np.zeros(count, np.intp)
    lows = _columns(starts[parent], starts[second], np.maximum(block - _WINDOW, 0), block, zeros, block)
    highs = _columns(
        ends[parent], ends[second], after, np.minimum(after + _WINDOW, count), after, zeros + count
    )
    weights = sizes**0.75
    running = np.zeros(count + 1)
    running[1:] = weights
    running = running.cumsum()
    slot_sizes = np.bincount(regions.slots)
    slots = (slot_sizes > 0).cumsum()[regions.slots] - 1
    slot_sizes = slot_sizes[slot_sizes > 0]
    return Graph(
        words=((rows + 1) * known)[used],
        word_offsets=regions.opens_tag[used].nonzero()[0],
        members=regions.members,
        member_offsets=regions.member_offsets,
        lineage=_columns(block, parent, second, regions.parents[second]),
        groups=np.arange(count, len(starts)),
        starts=starts[count:],
        ends=ends[count:],
        neighbours=_columns(np.maximum(block - 1, 0), np.minimum(after, count - 1)),
        lows=lows,
        highs=highs,
        weights=weights,
        range_weights=(running[highs] - running[lows]).astype(np.float32),
        slots=slots,
        slot_members=slots.argsort(kind="stable"),
        slot_offsets=slot_sizes.cumsum() - slot_sizes,
        slot_sizes=slot_sizes.astype(np.float32),
    )


def _columns(*columns: Indices) -> Indices:
    return np.array(columns).T.copy()


def logits(ops: Operations, graph: Graph, numbers: Floats) -> Any:
    """For each block, the log odds that it is content."""
    markup = ops.bags(ops.embed(graph), graph.members, graph.member_offsets)
    regions = ops.relu(ops.dense("region", ops.join(numbers, ops.squash(markup))))
    enclosing = ops.squash(ops.enclosing(ops.dense("enclosing", regions), graph))
    state = ops.relu(ops.dense("block", ops.join(ops.pick(regions, graph.lineage), enclosing)))
    for number in range(ROUNDS):
        message = ops.squash(ops.dense(f"message{number}", state))
        received = (
            ops.pick(message, graph.neighbours),
            ops.means(message, graph),
            ops.slot_means(message, graph),
        )
        state = ops.add(state, ops.relu(ops.dense(f"round{number}", ops.join(state, *received))))
    return ops.dense("out", state)


class Operations:
    """The steps of `logits`, on arrays with one row an item."""

    def __init__(self, weights: Mapping[str, Floats]) -> None:
        self.weights = weights

    def embed(self, graph: Graph) -> Any:
        return np.add.reduceat(self.weights["words"].take(graph.words, axis=0), graph.word_offsets)

    def bags(self, rows: Any, members: Indices, offsets: Indices) -> Any:
        return np.add.reduceat(rows.take(members, axis=0), offsets)

    def dense(self, name: str, rows: Any) -> Any:
        matrix = self.weights[name]
        step = _ONE_THREAD_PRODUCT // max(matrix.size, 32 * len(matrix))
        if len(rows) <= step:
            out = rows @ matrix
        else:
            out = np.empty((len(rows), matrix.shape[1]), np.float32)
            for start in range(0, len(rows), step):
                np.dot(rows[start : start + step], matrix, out=out[start : start + step])
        out += self.weights[name + "_bias"]
        return out

    def relu(self, rows: Any) -> Any:
        return np.maximum(rows, np.zeros(rows.shape, np.float32))  # quicker than with one zero

    def squash(self, rows: Any) -> Any:
        return np.tanh(rows)

    def add(self, left: Any, right: Any) -> Any:
        return left + right

    def join(self, *parts: Any) -> Any:
        return np.concatenate(parts, axis=1)

    def pick(self, rows: Any, chosen: Indices) -> Any:
        return rows.take(chosen, axis=0).reshape(len(chosen), -1)

    def enclosing(self, regions: Any, graph: Graph) -> Any:
        """For each block, the sum over all the groups that hold it."""
        count, width = len(graph.weights), regions.shape[1]
        groups, columns, size = (
            regions.take(graph.groups, axis=0).ravel(),
            np.arange(width),
            (count + 1) * width,
        )
        changes = np.bincount((graph.starts[:, None] * width + columns).ravel(), groups, size)
        changes -= np.bincount((graph.ends[:, None] * width + columns).ravel(), groups, size)
        return changes.reshape(-1, width)[:count].cumsum(axis=0).astype(np.float32)

    def slot_means(self, rows: Any, graph: Graph) -> Any:
        """For each block, the mean of the blocks in its slot."""
        sums = np.add.reduceat(rows.take(graph.slot_members, axis=0), graph.slot_offsets)
        return (sums / graph.slot_sizes[:, None]).take(graph.slots, axis=0)

    def means(self, rows: Any, graph: Graph) -> Any:
        """For each block, the weighted mean of each of its ranges."""
        running = np.zeros((len(rows) + 1, rows.shape[1]), np.float32)
        np.add.accumulate(rows * graph.weights[:, None], out=running[1:])
        sums = running.take(graph.highs, axis=0)
        sums -= running.take(graph.lows, axis=0)
        sums /= graph.range_weights[:, :, None]
        return sums.reshape(len(rows), -1)
