"""Finding the block that shows the page's title."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.extract.model.measures import ALL_LINKED, SUBHEADING, TITLED, TOP_HEADING, Floats, Measures

_REACH = 25  # blocks; bylines, captions and sharing buttons lie between a title and its text
_MAX_TITLE = 250  # letters
_PLAUSIBLE = 0.1
_SEPARATOR = re.compile(r"\s[-–—:·»/]+\s|[|｜_]")


def drop_logo(title: str, measures: Measures, keep: NDArray[np.bool_]) -> None:
    """Leave out a first block that only links to the site's name, which is the shorter side of "Story | Site"."""
    first, names = int(keep.argmax()), sorted(map(str.strip, _SEPARATOR.split(title[:500])), key=len)[:-1]
    if measures.counts[first, ALL_LINKED] and measures.texts[first].strip() in names and keep.sum() > 1:
        keep[first] = False


def shown_title(title: str, chances: Floats, measures: Measures, keep: NDArray[np.bool_]) -> int | None:
    """The `<h1>`, or the block that repeats `<title>`, just before the kept text; None if there is neither."""
    prose = (measures.prose * keep).cumsum()
    # The text begins where more than a line or two has been kept.
    begins = int(prose.searchsorted(min(100, prose[-1] / 2)))
    first = min(int(keep.argmax()), begins)
    longest = max(_SEPARATOR.split(title[:500]), key=len).strip()
    best, best_score = None, 1.9
    counts = measures.counts[: begins + 1]
    for block in (counts[:, TITLED] + counts[:, TOP_HEADING]).nonzero()[0].tolist():
        text = measures.texts[block]
        if block < first - _REACH or measures.size[block] > _MAX_TITLE or measures.is_code[block]:
            continue
        # The shorter side of "Story | Site" is the site's name, which a logo repeats.
        repeats = bool(counts[block, TITLED]) and len(text) > 0.7 * len(longest)
        if (
            block == begins
            and not (counts[block, TOP_HEADING] or counts[block, SUBHEADING])
            and keep.sum() == 1
        ):
            continue  # the page's only text
        likely = chances[block] > _PLAUSIBLE
        score = 1.5 * counts[block, TOP_HEADING] + 1.5 * repeats + 0.5 * (counts[block, SUBHEADING] + likely)
        score += 0.3 * (chances[block] - counts[block, ALL_LINKED])
        if score >= best_score:
            best, best_score = block, score
    return best
