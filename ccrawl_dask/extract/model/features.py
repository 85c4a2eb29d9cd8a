"""A page as the network sees it: a tree of regions, each a range of blocks with numbers and markup words.

Nested elements that hold the same blocks are one region, so extra wrappers do not change the tree. The
first regions are the blocks themselves; the groups of blocks follow, the whole page first.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.extract.html.page import Page
from ccrawl_dask.extract.model.measures import TITLED, TOP_HEADING, Floats, Indices, Measures
from ccrawl_dask.extract.model.stems import Stems, stems_of
from ccrawl_dask.extract.model.visible import Visible


@dataclass(frozen=True)
class Regions:
    """The tree of regions."""

    starts: Indices
    ends: Indices
    parents: Indices
    # Each region is a stretch of `members`, which index the distinct start tags of the page.
    members: Indices
    member_offsets: Indices
    # Each distinct start tag is a stretch of `words`, opened by the tag's name.
    words: Stems
    opens_tag: NDArray[np.bool_]
    kinds: Indices  # equal for regions whose outermost tag and class are equal
    slots: Indices  # equal for blocks in the same place of a repeated template, such as the posts of a thread


def regions_of(visible: Visible) -> Regions:
    """The regions of a page that has at least one block."""
    page = visible.page
    count = len(page.blocks)
    starts, ends = np.array(page.starts), np.array(page.ends)
    filled = (ends > starts).nonzero()[0]
    first, last = starts[filled], ends[filled]
    grouping = last - first > 1
    grouping[0] = True
    opens = grouping.copy()
    opens[1:] &= (first[1:] != first[:-1]) | (last[1:] != last[:-1])
    region = np.zeros(len(starts), np.intp)
    region[filled] = np.where(grouping, count - 1 + np.cumsum(opens), first)

    holders = np.array([element for element, _, _ in page.blocks])
    above = region[np.maximum(page.parents, 0)]
    parents = np.concatenate([region[holders], above[filled[opens]]])
    outermost = filled[region[filled] != above[filled]]
    parents[region[outermost]] = above[outermost]

    # A block's last member is the inline element that opens it, since bylines and dates are often spans.
    tags, nodes = dict(visible.tags), page.nodes
    openers = [
        tags.setdefault(
            "text"
            if opener is nodes[block[0]]
            else f"{opener.tag} {opener.attributes.get('class') or ''}"[:80],
            len(tags),
        )
        for block, opener in zip(page.blocks, page.openers, strict=True)
    ]
    members = np.concatenate([np.array(visible.tag_numbers)[filled], openers])
    kinds = np.concatenate([np.array(visible.looks)[filled] + 1, np.zeros(count, np.intp)])
    owners = np.concatenate([region[filled], np.arange(count)])
    order = owners.argsort(kind="stable")
    offsets = owners[order].searchsorted(np.arange(len(parents)))
    words, opens_tag = stems_of(list(tags))
    return Regions(
        starts=np.concatenate([np.arange(count), first[opens]]),
        ends=np.concatenate([np.arange(1, count + 1), last[opens]]),
        parents=parents,
        members=members[order],
        member_offsets=offsets,
        words=words,
        opens_tag=opens_tag,
        kinds=kinds[order[offsets]],
        slots=_slots(page)[holders],
    )


def _slots(page: Page) -> Indices:
    """Number each element by its first class, or else by the tags that lead to it from one with a class."""
    known: dict[object, int] = {}
    slots = [0]
    for tag, classes, parent in zip(page.tags[1:], page.classes[1:], page.parents[1:], strict=True):
        if classes:
            slots.append(known.setdefault(classes.partition(" ")[0], len(known) + 1))
        else:
            slots.append(
                slots[parent] if tag == "p" else known.setdefault((slots[parent], tag), len(known) + 1)
            )
    return np.array(slots)


def _title_block(measures: Measures) -> tuple[int, bool]:
    """The block that is likeliest to be the page's title, and whether there is any sign of that."""
    signs = 2 * measures.counts[:, TITLED] + 3 * measures.counts[:, TOP_HEADING]
    block = int(signs.argmax())
    return block, bool(signs[block])


def numbers_of(regions: Regions, measures: Measures) -> Floats:
    """One row of features for each region: what it holds, how much of the page that is, and where it lies."""
    starts, ends, parents, kinds = regions.starts, regions.ends, regions.parents, regions.kinds
    count = len(measures.size)
    running = np.zeros((count + 1, 2 + measures.amounts.shape[1] + measures.counts.shape[1]))
    running[1:] = np.column_stack([measures.size, measures.prose, measures.amounts, measures.counts])
    np.cumsum(running, axis=0, out=running)
    totals = (running[ends] - running[starts]).astype(np.float32)
    size, prose = totals[:, 0], totals[:, 1]
    blocks = ends - starts
    split = 2 + measures.amounts.shape[1]
    all_size, all_prose = running[-1, :2]

    # Prose that lies directly in a region marks an article's body, wherever a site puts it.
    direct = np.bincount(parents[:count], prose[:count], len(starts))
    family = parents * (kinds.max() + 1) + kinds
    family = np.sort(family).searchsorted(family)
    title, has_title = _title_block(measures)
    body = int(direct.argmax())
    before = running[starts, 1] / all_prose
    logs = (
        *(size / 8, prose / 8, blocks - 1, size / blocks / 8, size / blocks * (count / all_size)),
        np.bincount(parents)[parents] - 1,
        np.bincount(family)[family] - 1,
        np.bincount(kinds)[kinds] - 1,
        np.maximum(starts - title, 0) * has_title,
        np.maximum(title - ends + 1, 0) * has_title,
        np.maximum(starts - ends[body] + 1, 0),
        np.maximum(starts[body] - ends + 1, 0),
        starts - starts[parents],
        ends[parents] - ends,
        *(totals[:, split + column] for column in range(6)),
    )
    shares = (
        *(size / all_size, prose / all_prose, blocks / count, size / size[parents], prose / prose[parents]),
        *(starts / count, before, 1 - before - prose / all_prose, running[starts, 0] / all_size),
        direct / direct[body],
        direct[parents] / direct[body],
        np.bincount(family, prose)[family] / all_prose,
        np.minimum(np.bincount(kinds, prose)[kinds] / all_prose, 1),
        (starts <= title) & (title < ends) & has_title,
        (starts <= starts[body]) & (ends[body] <= ends),
        (starts >= starts[body]) & (ends <= ends[body]),
        np.maximum(before - running[title, 1] / all_prose, 0),
    )
    return np.concatenate(
        [
            np.log1p(np.array(logs, np.float32)).T,
            np.sqrt(np.abs(np.array(shares, np.float32))).T,
            np.sqrt(np.abs(totals[:, 2:split] / size[:, None])),
            np.sqrt(np.minimum(totals[:, split:] / blocks[:, None].astype(np.float32), 9)),
            np.broadcast_to(np.array(measures.signs, np.float32), (len(starts), len(measures.signs))),
        ],
        axis=1,
    )
