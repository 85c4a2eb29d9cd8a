"""Joining the graphs of several pages into one, which numpy gets through much faster than page by page."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from ccrawl_dask.extract.model.network import Graph

# For each field that holds indices, a field that is as long as the array that they point into.
_POINTS_INTO = {
    "word_offsets": "words",
    "members": "word_offsets",
    "member_offsets": "members",
    **dict.fromkeys(("lineage", "groups"), "member_offsets"),
    **dict.fromkeys(
        ("starts", "ends", "neighbours", "lows", "highs", "slot_members", "slot_offsets"), "weights"
    ),
    "slots": "slot_sizes",
}


def join_graphs(graphs: Sequence[Graph]) -> Graph:
    """One graph in which the pages follow each other, with no edge between them."""
    joined = {}
    for field in fields(Graph):
        arrays, start = [], 0
        for graph in graphs:
            array = getattr(graph, field.name)
            arrays.append(array + start if start else array)
            if field.name in _POINTS_INTO:
                start += len(getattr(graph, _POINTS_INTO[field.name]))
        joined[field.name] = np.concatenate(arrays)
    return Graph(**joined)
