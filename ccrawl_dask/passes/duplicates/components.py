"""Connected components of a graph that is larger than memory.

This is the alternating algorithm of Kiveris and others, "Connected Components in MapReduce and Beyond" (2014).
Each round moves edges towards the smallest node of their component, until every component is a star around that
node. The edges never grow in number, and the rounds grow with the logarithm of the longest chain. In place of
the paper's small-star step, each task solves all the edges that it holds, so a small graph takes one round.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.passes.scans import Groups, Scanner, results

if TYPE_CHECKING:
    from dask.delayed import Delayed

EDGES = pa.schema([("larger", pa.int64()), ("smaller", pa.int64())])
_NEIGHBORS = pa.schema([("node", pa.int64()), ("neighbor", pa.int64())])
_COMPONENTS = pa.schema([("node", pa.int64()), ("component", pa.int64())])

Nodes = NDArray[np.int64]


def edges_between(one: Nodes, other: Nodes) -> pa.Table:
    return pa.table([np.maximum(one, other), np.minimum(one, other)], schema=EDGES)


def connected_components(scanner: Scanner, edges: Sequence[Delayed]) -> StoredTable:
    """Each `node` that has an edge, in order, with the smallest node connected to it as its `component`.

    The tasks give tables of `EDGES`. A node may have any number of larger neighbors, but its smaller
    neighbors must fit in one task. The rounds keep that true: each task gives a node at most one.
    """
    while True:
        stars = scanner.sort(edges, EDGES, EDGES.names, together=1, finish=as_stars)
        neighbors = scanner.sort(scanner.ranges(stars, _both_directions), _NEIGHBORS, _NEIGHBORS.names)
        if not any(results(scanner.ranges(neighbors, _is_unfinished, overlap=1))):
            return scanner.store(scanner.groups(neighbors, "node", _label_nodes), _COMPONENTS)
        edges = scanner.groups(neighbors, "node", _link_to_smallest_neighbor)


def as_stars(edges: pa.Table) -> pa.Table:
    """The same components, with one edge from each node to the smallest node of its component."""
    ends = np.concatenate([edges["larger"].to_numpy(), edges["smaller"].to_numpy()])
    nodes, numbers = np.unique(ends, return_inverse=True)
    one, other = numbers.reshape(2, -1)
    roots = np.arange(len(nodes))
    while len(one):
        np.minimum.at(roots, np.maximum(one, other), np.minimum(one, other))
        while not np.array_equal(further := roots[roots], roots):
            roots = further
        apart = roots[one] != roots[other]
        one, other = roots[one[apart]], roots[other[apart]]
    is_leaf = roots != np.arange(len(nodes))
    return edges_between(nodes[is_leaf], nodes[roots[is_leaf]])


def _both_directions(edges: pa.Table) -> pa.Table:
    pairs = [edges["larger"], edges["smaller"]]
    return pa.concat_tables([pa.table(pairs, schema=_NEIGHBORS), pa.table(pairs[::-1], schema=_NEIGHBORS)])


def _is_unfinished(rows: pa.Table) -> bool:
    """In a finished star, a node that has a smaller neighbor has no other neighbor."""
    nodes, neighbors = rows["node"].to_numpy(), rows["neighbor"].to_numpy()
    return bool(((neighbors < nodes)[:-1] & (nodes[1:] == nodes[:-1])).any())


def _link_to_smallest_neighbor(groups: Groups) -> pa.Table:
    """The large-star step: a node hands its larger neighbors to its smallest neighbor, if that is below it."""
    nodes, neighbors = groups.rows["node"].to_numpy(), groups.rows["neighbor"].to_numpy()
    smallest = np.minimum(nodes, groups.first["neighbor"].to_numpy())
    is_larger = neighbors > nodes
    return as_stars(edges_between(neighbors[is_larger], smallest[is_larger]))


def _label_nodes(groups: Groups) -> pa.Table:
    rows = groups.rows.filter(groups.is_first)
    nodes = rows["node"].to_numpy()
    return pa.table([nodes, np.minimum(nodes, rows["neighbor"].to_numpy())], schema=_COMPONENTS)
