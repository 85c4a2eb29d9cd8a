"""Finding the top of the text: the block that shows the page's title, and the summary under it."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.model.measures import (
    ALL_LINKED,
    DESCRIBED,
    LINKED,
    SUBHEADING,
    TOP_HEADING,
    Floats,
    Measures,
)

_REACH = 25  # blocks; bylines, captions and sharing buttons lie between a title and its text
_NEAR = 10
_MAX_TITLE = 250  # letters
_MIN_OWN_TITLE = 15  # letters; a shorter part of <title> may as well name the site or a section
_MIN_SUMMARY = 50
_PLAUSIBLE = 0.1
_MIN_SCORE = 1.9
_SUBHEADING, _TOP_HEADING = 1, 2  # a block's rank; that of other text is 0
_SEPARATOR = re.compile(r"\s[-–—:·»/]+\s|[|｜_]")
_NOT_A_LETTER = re.compile(r"\W+")
_LOGO_CLASS = re.compile(r"logo|brand(?:ing)?(?![\w-])|navbar|(?:site|blog|menu)[-_]?(?:title|name)", re.I)
_OWN_CLASS = re.compile(r"(?:entry|post|article|product)[-_]*(?:title|name|headline)", re.I)
_SUMMARY_CLASS = re.compile(
    r"lead|standfirst|strapline|sub-?(?:title|head)|\bdek\b|intro|summary|chapo", re.I
)


def settle_top(
    page: Page, title: str, chances: Floats, measures: Measures, keep: NDArray[np.bool_]
) -> int | None:
    """The block that shows the title. `keep` loses the site's name and the title's echoes, and gains the summary."""
    top = _Top(page, title, chances, measures, keep)
    for block in [block for block in top.texts if top.is_site_name(block)]:
        keep[block] = False
        del top.texts[block]
    best = max(reversed(top.texts), key=top.score, default=None)
    if best is None or top.score(best) < _MIN_SCORE:
        return None
    if top.is_subtitle(best):
        keep[best], best = True, best - 1
    _keep_summary(page, measures, range(best + 1, min(top.begins, best + _NEAR)), keep)
    for block, text in top.texts.items():
        is_breadcrumb = block < best and measures.amounts[block, LINKED] and text.endswith(top.texts[best])
        # Below the title, an ingredient or a poem's first line may have the same words.
        is_text = block > best and not top.is_heading(block) and text == top.texts[best]
        if block != best and not is_text and (text in (top.texts[best], top.whole) or is_breadcrumb):
            keep[block] = False
    return best


class _Top:
    """The short blocks above the text, to compare with the parts of a `<title>` such as "Story | Site"."""

    def __init__(
        self, page: Page, title: str, chances: Floats, measures: Measures, keep: NDArray[np.bool_]
    ) -> None:
        self._page, self._chances, self._measures = page, chances, measures
        prose = (measures.prose * keep).cumsum()
        # The text begins where more than a line or two has been kept.
        self.begins = int(prose.searchsorted(min(100, prose[-1] / 2)))
        self._first = min(int(keep.argmax()), self.begins)
        counts = measures.counts[: self.begins + 1]
        self._ranks = (_TOP_HEADING * counts[:, TOP_HEADING] + counts[:, SUBHEADING]).tolist()
        self._parts = [part for part in map(_letters, _SEPARATOR.split(title[:500])) if part]
        self._longest = max(self._parts, key=len, default="")
        self.whole = "".join(self._parts)
        is_short = ((measures.size <= _MAX_TITLE) & ~measures.is_code)[: self.begins + 1].tolist()
        self.texts = {
            block: _letters(measures.texts[block])
            for block in range(max(0, self._first - 2 * _REACH), self.begins + 1)
            if is_short[block] and (self._ranks[block] or block >= self._first - _REACH)
        }
        if keep.sum() == 1 and not self._ranks[self.begins]:
            self.texts.pop(self.begins, None)  # the page's only text

    def is_site_name(self, block: int) -> bool:
        text, parts, ranks = self.texts[block], self._parts, self._ranks
        if len(parts) < 2 or text not in parts or block == self.begins or self._is_own(block):
            return False
        # In "Topic - Question - Site", the question may be a link too, and shorter than the site's name.
        is_inner = text in parts[1:-1] and ranks[block] == _TOP_HEADING and len(text) >= _MIN_OWN_TITLE
        is_linked = self._measures.counts[block, ALL_LINKED]
        if is_linked and block <= self._first and text != self._longest and not is_inner:
            return True
        headings = [
            later for later in self.texts if later > block and ranks[later] and self.texts[later] != text
        ]
        others = tuple(part for part in parts if part != text)
        matching = [later for later in headings if self.texts[later].startswith(others)]
        if text != parts[0]:
            # The sections of a story may be top headings too.
            may_be_site = is_linked or text != self._longest or self._chances[block] < _PLAUSIBLE
            has_rival = any(ranks[one] == _TOP_HEADING for one in headings)
            return bool(matching or self._is_logo(block) or (may_be_site and has_rival))
        # Most titles start with the story, so it takes a better heading to say otherwise.
        return any(
            ranks[one] >= ranks[block] and self._chances[one] > self._chances[block] for one in matching
        )

    def score(self, block: int) -> float:
        """How much speaks for this block as the title."""
        text, rank = self.texts[block], self._ranks[block]
        repeats = bool(text) and text in self.whole and len(text) > 0.7 * len(self._longest)
        if not repeats and (rank != _TOP_HEADING or block < self._first - _REACH):
            return 0
        chance, is_linked = self._chances[block], self._measures.counts[block, ALL_LINKED]
        is_exact = text == self._longest and self._measures.size[block] >= _MIN_OWN_TITLE
        is_near = (
            rank == _TOP_HEADING and block >= self.begins - _NEAR and not (is_linked or self._is_logo(block))
        )
        is_linked = is_linked and not self._is_own(block)
        has_site_name = text == self.whole != self._longest
        score = 1.5 * (rank == _TOP_HEADING) + 1.5 * repeats + 0.5 * (rank == _SUBHEADING)
        score += 0.5 * (is_exact or is_near or self._is_own(block) or chance > _PLAUSIBLE)
        return float(score + 0.3 * (chance - is_linked) - 0.4 * has_site_name)

    def is_heading(self, block: int) -> bool:
        return bool(self._ranks[block])

    def is_subtitle(self, block: int) -> bool:
        """Whether this heading follows a top heading that is the first part of the `<title>`, in the same element."""
        if self._ranks[block] != _SUBHEADING or [self.texts.get(block - 1)] != self._parts[:1]:
            return False
        above, own = (self._page.parents[self._page.blocks[one][0]] for one in (block - 1, block))
        is_plain = not (self._measures.counts[block - 1, ALL_LINKED] or self._is_logo(block - 1))
        return self._ranks[block - 1] == _TOP_HEADING and above == own and is_plain

    def _is_own(self, block: int) -> bool:
        classes = self._page.classes[self._page.blocks[block][0]]
        return self._ranks[block] == _TOP_HEADING and bool(_OWN_CLASS.search(classes or ""))

    def _is_logo(self, block: int) -> bool:
        page = self._page
        element = page.blocks[block][0]
        return bool(_LOGO_CLASS.search(f"{page.classes[element]} {page.classes[page.parents[element]]}"))


def _letters(text: str) -> str:
    return _NOT_A_LETTER.sub("", text.lower())


def _keep_summary(page: Page, measures: Measures, blocks: range, keep: NDArray[np.bool_]) -> None:
    """Keep the first sentence under the title that the page calls its summary, unless the text repeats it."""
    for block in blocks:
        element, text = page.blocks[block][0], measures.texts[block]
        if measures.size[block] < _MIN_SUMMARY or measures.amounts[block, LINKED]:
            continue
        is_summary = measures.counts[block, DESCRIBED] or _SUMMARY_CLASS.search(page.classes[element] or "")
        if is_summary and page.tags[element] != "figcaption":
            following = range(block + 1, min(len(keep), blocks.stop + _NEAR))
            keep[block] |= not any(
                keep[one] and text[:_MIN_SUMMARY] in measures.texts[one] for one in following
            )
            return
