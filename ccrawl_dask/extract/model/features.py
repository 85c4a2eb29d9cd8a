"""A page as the network sees it: a tree of regions, each a range of blocks with numbers and markup words.

Nested elements that hold the same blocks are one region, so extra wrappers do not change the tree. The
first regions are the blocks themselves; the groups of blocks follow, the whole page first.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.model.measures import (
    TITLED,
    TOP_HEADING,
    Floats,
    Indices,
    Measures,
    indices,
    stacked,
)
from ccrawl_dask.extract.model.stems import Stems, stems_of
from ccrawl_dask.extract.model.visible import Visible

_SIDES = np.array([[1], [-1], [1], [-1]])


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
    starts, ends = indices(page.starts), indices(page.ends)
    filled = (ends > starts).nonzero()[0]
    first, last = starts[filled], ends[filled]
    grouping = last - first > 1
    grouping[0] = True
    opens = grouping.copy()
    opens[1:] &= (first[1:] != first[:-1]) | (last[1:] != last[:-1])
    region = np.zeros(len(starts), np.intp)
    region[filled] = np.where(grouping, count - 1 + opens.cumsum(), first)

    holders = indices([element for element, _, _ in page.blocks])
    inner, above = region[filled], region.take(indices(page.parents)[filled], mode="clip")
    parents = np.concatenate([region[holders], above[opens]])
    outermost = inner != above
    parents[inner[outermost]] = above[outermost]

    # A block's last member is the inline element that opens it, since bylines and dates are often spans.
    tags = dict(visible.tags)
    openers = indices([tags.setdefault(opener, len(tags)) for opener in page.openers])
    blocks = np.arange(count)
    members = np.concatenate([indices(visible.tag_numbers)[filled], openers])
    kinds = np.concatenate([indices(visible.looks)[filled] + 1, np.zeros(count, np.intp)])
    owners = np.concatenate([inner, blocks])
    order = owners.argsort(kind="stable")
    offsets = owners[order].searchsorted(np.arange(len(parents)))
    words, opens_tag = stems_of(list(tags))
    return Regions(
        starts=np.concatenate([blocks, first[opens]]),
        ends=np.concatenate([blocks + 1, last[opens]]),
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
    by_classes: dict[str, int] = {}
    slots = [0]
    for tag, classes, parent in zip(page.tags[1:], page.classes[1:], page.parents[1:], strict=True):
        if not classes:
            slot = slots[parent] if tag == "p" else known.setdefault((slots[parent], tag), len(known) + 1)
        elif classes in by_classes:
            slot = by_classes[classes]
        else:
            slot = by_classes[classes] = known.setdefault(classes.partition(" ")[0], len(known) + 1)
        slots.append(slot)
    return indices(slots)


def _title_block(measures: Measures) -> tuple[int, bool]:
    """The block that is likeliest to be the page's title, and whether there is any sign of that."""
    signs = 2 * measures.counts[:, TITLED] + 3 * measures.counts[:, TOP_HEADING]
    block = int(signs.argmax())
    return block, bool(signs[block])


def numbers_of(regions: Regions, measures: Measures) -> Floats:
    """One row of features for each region: what it holds, how much of the page that is, and where it lies."""
    starts, ends, parents, kinds = regions.starts, regions.ends, regions.parents, regions.kinds
    count = len(measures.size)
    by_block = stacked(measures.size, measures.prose, measures.amounts.T, measures.counts.T)
    running = np.zeros((count + 1, len(by_block)))
    running[1:] = by_block.T
    np.add.accumulate(running, out=running)
    at_start = running.take(starts, axis=0)
    totals = (running.take(ends, axis=0) - at_start).T.astype(np.float32, order="C")
    size, prose = totals[0], totals[1]
    blocks = ends - starts
    split = 2 + measures.amounts.shape[1]
    all_size, all_prose = running[-1, :2]

    # Prose that lies directly in a region marks an article's body, wherever a site puts it.
    direct = np.bincount(parents[:count], prose[:count], len(starts))
    body = int(direct.argmax())
    direct = direct / direct[body]
    family = parents * (kinds.max() + 1) + kinds
    family = np.sort(family).searchsorted(family)
    title, has_title = _title_block(measures)
    # How many blocks lie between the region and the title, then the body, on either side.
    gaps = np.array([starts, ends, starts, ends]) * _SIDES
    gaps += np.array([-title, title + 1, 1 - ends[body], starts[body] + 1])[:, None]
    np.maximum(gaps, 0, out=gaps)
    if not has_title:
        gaps[:2] = 0
    before, prose_share, mean_size = at_start[:, 1] / all_prose, prose / all_prose, size / blocks
    logs = stacked(
        *(totals[:2] / 8, blocks - 1, mean_size / 8, mean_size * (count / all_size)),
        (np.bincount(parents) - 1)[parents],
        (np.bincount(family) - 1)[family],
        (np.bincount(kinds) - 1)[kinds],
        *(gaps, starts - starts[parents], ends[parents] - ends, totals[split : split + 6]),
    )
    shares = stacked(
        *(size / all_size, prose_share, blocks / count, totals[:2] / totals[:2].take(parents, axis=1)),
        *(starts / count, before, 1 - before - prose_share, at_start[:, 0] / all_size),
        *(direct, direct[parents]),
        np.bincount(family, prose)[family] / all_prose,
        np.minimum(np.bincount(kinds, prose)[kinds] / all_prose, 1),
        (starts <= title) & (title < ends) & has_title,
        (starts <= starts[body]) & (ends[body] <= ends),
        (starts >= starts[body]) & (ends <= ends[body]),
        np.maximum(before - running[title, 1] / all_prose, 0),
        totals[2:split] / size,
        np.minimum(totals[split:] / blocks.astype(np.float32), 9),
    )
    signs_start = len(logs) + len(shares)
    numbers = np.empty((signs_start + len(measures.signs), len(starts)), np.float32)
    np.log1p(logs, out=numbers[: len(logs)])
    np.sqrt(np.abs(shares, out=shares), out=numbers[len(logs) : signs_start])
    numbers[signs_start:] = np.array(measures.signs, np.float32)[:, None]
    return numbers.T
