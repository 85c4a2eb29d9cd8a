"""Tidying the kept blocks: control labels, repeats, closing appeals, and headings that head nothing."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.html.tags import HEADINGS
from ccrawl_dask.extract.html.traits import CODE
from ccrawl_dask.extract.model.measures import ALL_LINKED, LINKED, LINKED_AWAY, Floats, Measures
from ccrawl_dask.extract.model.phrases import (
    APPEAL,
    APPEAL_OPENING,
    CONTENTS_LABEL,
    CONTROL_LABEL,
    CONTROL_WORD,
    MORE_TO_READ,
)

_MAX_LABEL = 60  # characters
_LABEL_SIGNS = " \n\t\xa0-–—.…:»›>→+![]()"
_CONTROL_CLASS = re.compile(r"btn|button|share|social|copy|action|tool|\bads?\b", re.I)
_REPLY = ("Re: ", "RE: ", "AW: ", "Aw: ", "Odp: ")  # forums repeat the title above each post
_DATA_TAGS = frozenset({"td", "th", "dt", "dd", "li", "pre"})
_MAX_REPEAT = 12  # blocks
_MIN_REPEAT = 80  # letters; a few short lines, such as a price and a size, repeat by chance
_END = 100  # characters, which hold the last two words
_MAX_SPOKEN = 30  # letters
_TITLE_REACH = 5  # blocks
_NARROW_SCREEN_CLASS = re.compile(
    r"\bd-(?:sm|md|lg|xl)-none|\b(?:sm|md|lg|xl):hidden|visible-xs|hidden-(?:md|lg)|for-small-only|(?<!auto)mobile"
    r"|hid(?:e|den)[-_](?:on[-_])?desktop|desktop[-_]hid"
)
_APPEAL_REACH = 5  # blocks
_MAX_APPEAL = 0.25  # the share of the text
_MAX_APPEAL_SIZE = 500  # letters
_APPEAL_CLASS = re.compile(
    r"donat|support[-_]?us|appeal|\bcta|newsletter|subscri|member|contribut|spende", re.I
)
_QUOTATION_MARK = re.compile('["“”„«»‘]')  # a story may end by quoting someone's appeal
_TEXT_LEVEL = 7  # below that of any heading
_MAX_HEADING = 60  # letters; longer text in a heading's tag is a summary
_SURE = 0.8
_MIN_ITEMS = 3


def tidy(page: Page, measures: Measures, chances: Floats, kept: list[int], title: int | None) -> list[int]:
    """The blocks to write. `kept` starts with `title`, if there is one. Some headings become paragraphs."""
    headings = _headings(page)
    short = (block for block in kept if len(measures.texts[block]) <= _MAX_LABEL and block != title)
    labels = {block for block in short if _is_label(page, measures, block, headings)}
    tidied = [block for block in kept if block not in labels]
    tidied = _without_reply_titles(measures, tidied, headings, title)
    tidied = _without_teasers(measures, tidied)
    tidied = _without_narrow_copies(page, measures, tidied, title)
    tidied = _without_repeats(page, measures, tidied, headings, title)
    tidied = _without_appeal(page, measures, tidied)
    return _without_empty_headings(page, measures, chances, tidied, headings, title) or kept


def _headings(page: Page) -> dict[int, int]:
    """For each block that is written as a heading, the heading's element."""
    return {
        block: element
        for element, tag in enumerate(page.tags)
        if tag in HEADINGS and page.ends[element] - page.starts[element] <= 3
        for block in range(page.starts[element], page.ends[element])
    }


def _is_label(page: Page, measures: Measures, block: int, headings: dict[int, int]) -> bool:
    text = measures.texts[block]
    element, first, last = page.blocks[block]
    if page.openers[block] == "span lang" and measures.is_code[block + 1 : block + 2].any():
        return True  # VitePress shows a fence's language above it
    words = " ".join(text.strip(_LABEL_SIGNS).lower().split())
    is_sure = not words or CONTROL_LABEL.fullmatch(words)
    if not (is_sure or CONTROL_WORD.fullmatch(words)):
        return False
    if any(style & CODE for style in page.styles[first:last]):
        return False
    if measures.is_control[block] or _CONTROL_CLASS.search(f"{page.classes[element]} {page.openers[block]}"):
        return True
    is_only_child = page.ends[parent := page.parents[element]] - page.starts[parent] == 1
    if (
        block in headings
        or page.tags[element] in _DATA_TAGS
        or (is_only_child and page.tags[parent] in _DATA_TAGS)
    ):
        return bool(is_sure and measures.counts[block, ALL_LINKED])
    if not words:
        return bool(measures.counts[block, ALL_LINKED] or len(text) == 1)
    return bool(measures.counts[block, ALL_LINKED] or is_sure or text.endswith(("…", "...")))


def _without_reply_titles(
    measures: Measures, kept: list[int], headings: dict[int, int], title: int | None
) -> list[int]:
    """Leave out the "Re:" and the title that forums repeat above each post."""
    texts = measures.texts
    replies = {block for block in headings if block != title and texts[block].startswith(_REPLY)}
    if len(replies) == 1 and (title is None or not texts[min(replies)].endswith(texts[title])):
        return kept  # a letter's subject
    return [block for block in kept if block not in replies]


def _without_teasers(measures: Measures, kept: list[int]) -> list[int]:
    """Leave out "Read also:" with the links that follow it. Also the label of a list of contents that went."""
    tidied = []
    linked, away = measures.amounts[:, LINKED].tolist(), measures.amounts[:, LINKED_AWAY].tolist()
    sizes = measures.size.tolist()
    follows_label = False
    for block, following in zip(kept, [*kept[1:], -1], strict=True):
        if following != block + 1 and CONTENTS_LABEL.fullmatch(measures.texts[block][:_MAX_LABEL].lower()):
            continue
        if label := MORE_TO_READ.match(measures.texts[block][:_MAX_LABEL].lower()):
            follows_label = label.end() == len(measures.texts[block])
            if follows_label or linked[block] > 0.8 * (sizes[block] - label.end()):
                continue
        elif follows_label and linked[block] - away[block] > 0.8 * sizes[block]:
            continue
        follows_label = False
        tidied.append(block)
    return tidied


def _without_narrow_copies(page: Page, measures: Measures, kept: list[int], title: int | None) -> list[int]:
    """Leave out an element for narrow screens if the rest of the page has all of its blocks."""
    texts = measures.texts
    copies = Counter(texts[block] for block in kept)
    if len(copies) == len(kept):
        return kept
    holders = _holders(page, (block for block in kept if copies[texts[block]] > 1))
    remaining = set(kept)
    for element in holders:
        if _NARROW_SCREEN_CLASS.search(page.classes[element] or ""):
            blocks = remaining.intersection(range(page.starts[element], page.ends[element])) - {title}
            own = Counter(texts[block] for block in blocks)
            if all(copies[text] > own[text] for text in own):
                remaining -= blocks
                copies.subtract(own)
    return [block for block in kept if block in remaining]


def _holders(page: Page, blocks: Iterable[int]) -> list[int]:
    """The elements that hold any of these blocks, in the page's order."""
    found = {-1}
    for block in blocks:
        element = page.blocks[block][0]
        while element not in found:
            found.add(element)
            element = page.parents[element]
    return sorted(found)[1:]


def _without_repeats(
    page: Page, measures: Measures, kept: list[int], headings: dict[int, int], title: int | None
) -> list[int]:
    """Leave out the title's echo, and a block or a run of blocks that comes twice in a row."""
    # Two ends are quicker to compare than whole texts, and on most pages they all differ.
    texts = [measures.texts[block] for block in kept]
    ends = [(text[:1], *text[-_END:].split()[-2:]) for text in texts]
    if len(counts := Counter(ends)) == len(kept):
        return kept
    texts = [
        " ".join(text.split()) if counts[end] > 1 else text for text, end in zip(texts, ends, strict=True)
    ]
    dropped: set[int] = set()
    last_seen: dict[str, int] = {}
    for place, (block, text) in enumerate(zip(kept, texts, strict=True)):
        earlier, last_seen[text] = last_seen.get(text), place
        if earlier is None or block in dropped or (length := place - earlier) > _MAX_REPEAT:
            continue
        if kept[earlier] == title and place <= _TITLE_REACH:
            if not (_is_data(page, block) or measures.is_item[block]):
                dropped.add(block)
        elif texts[earlier:place] == texts[place : place + length]:
            if _is_meant(page, measures, kept[earlier], block):
                continue
            if length == 1:
                is_better = block in headings and kept[earlier] not in headings
                dropped.add(kept[earlier] if is_better else block)
            elif sum(map(len, texts[earlier:place])) >= _MIN_REPEAT or _is_card(
                kept[earlier], block, headings
            ):
                dropped.update(kept[place : place + length])
    return [block for block in kept if block not in dropped]


def _is_card(first: int, second: int, headings: dict[int, int]) -> bool:
    """Whether both copies start with a heading, as those of a card for several screen sizes do."""
    return first in headings and second in headings


def _is_data(page: Page, block: int) -> bool:
    element = page.blocks[block][0]
    return page.tags[element] in ("pre", "td", "th") or page.tags[page.parents[element]] in ("td", "th")


def _is_meant(page: Page, measures: Measures, first: int, second: int) -> bool:
    """Whether a repeat is the author's: a refrain, a value in a table, code and its output, or a quotation."""
    one, other = page.blocks[first][0], page.blocks[second][0]
    if _is_data(page, first) or _is_data(page, second):
        return True
    if "blockquote" in (page.tags[other], page.tags[page.parents[other]]) and second - first > 2:
        return True  # the next post quotes this one
    are_paragraphs = page.tags[one] == page.tags[other] == "p" and page.parents[one] == page.parents[other]
    if are_paragraphs and second - first == 1 and measures.size[first] < _MAX_SPOKEN:
        return True  # two speakers, or an example's input and output
    if page.tags[one] in HEADINGS or (page.tags[one], page.classes[one]) != (
        page.tags[other],
        page.classes[other],
    ):
        return False
    return page.parents[one] == page.parents[other] or (
        second - first == 1 and measures.size[first] < _MIN_REPEAT
    )


def _without_appeal(page: Page, measures: Measures, kept: list[int]) -> list[int]:
    """Leave out a closing request to donate or subscribe, with its box if that is named like one.

    Stories use the same words, so outside such a box the request must open its paragraph, with a link or a "please".
    """
    room = _MAX_APPEAL * measures.size[kept].sum()
    for block in kept[-_APPEAL_REACH:]:
        if measures.size[block] > min(room, _MAX_APPEAL_SIZE) or measures.is_code[block]:
            continue
        text, element = measures.texts[block].lower(), page.blocks[block][0]
        is_quoted = "blockquote" in (page.tags[element], page.tags[page.parents[element]])
        if not APPEAL.search(text) or _QUOTATION_MARK.search(text) or is_quoted:
            continue
        opening = APPEAL_OPENING.match(text)
        assert opening
        is_request = APPEAL.match(text, opening.end()) and (
            opening["please"] or measures.amounts[block, LINKED]
        )
        box = range(block, block + bool(is_request))
        while element and measures.size[page.starts[element] : page.ends[element]].sum() <= room:
            if _APPEAL_CLASS.search(page.classes[element] or ""):
                box = range(page.starts[element], page.ends[element])
            element = page.parents[element]
        kept = [one for one in kept if one not in box]
    return kept


def _without_empty_headings(
    page: Page,
    measures: Measures,
    chances: Floats,
    kept: list[int],
    headings: dict[int, int],
    title: int | None,
) -> list[int]:
    """A heading goes if its section went. If it never had one, it may be a line of the text in large type."""
    levels = {block: HEADINGS[page.tags[headings[block]]] for block in kept if block in headings}
    is_linked = measures.counts[:, ALL_LINKED]
    linked_levels = Counter(level for block, level in levels.items() if is_linked[block])
    tidied: list[int] = []
    following = 0  # the level of the next block that stays, or 0 at the end
    for block in reversed(kept):
        level = levels.get(block, _TEXT_LEVEL)
        if level == _TEXT_LEVEL or following > level or (page.images and block + 1 in page.figures):
            pass
        elif block == title:
            page.tags[headings[block]] = "h1"
        else:
            lost_section = (
                block + 1 < len(page.blocks) and block + 1 not in headings and [block + 1] != tidied[-1:]
            )
            # In a listing, each item is a heading and may be nothing more.
            is_item = (
                linked_levels[level] >= _MIN_ITEMS if is_linked[block] else levels.get(block - 1) == level
            )
            is_text = is_item or measures.size[block] > _MAX_HEADING
            is_sure = chances[block] > _SURE
            if following == level:
                if lost_section and not is_text and (not is_sure or is_linked[block + 1]):
                    continue
            elif is_text or (is_sure and not lost_section):
                page.tags[headings[block]], level = "p", _TEXT_LEVEL
            else:
                continue
        tidied.append(block)
        following = level
    return tidied[::-1]
