"""From the network's probabilities to the blocks that are kept."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.model.consent import unnamed_banners
from ccrawl_dask.extract.model.footnotes import keep_footnotes
from ccrawl_dask.extract.model.holes import fill_holes
from ccrawl_dask.extract.model.measures import ALL_LINKED, SUBHEADING, TOP_HEADING, Floats, Measures
from ccrawl_dask.extract.model.sections import is_section_element, keep_sections
from ccrawl_dask.extract.model.visible import Visible

Mask = NDArray[np.bool_]

# Factors on the odds. Wrongly dropped text costs more than wrongly kept text, unless it is only a link.
_TEXT_BIAS = 1.1
# On a listing, the links are likely to be its content.
_LISTED_LINK_BIAS = 3.0
# On a page with one clear text: for what lies outside its element, and for lone links inside it.
_OUTSKIRTS_BIAS, _INNER_LINK_BIAS = 0.3, 0.4
# A page has one clear text if its sure prose is this share of its likely content. Listings have hardly any.
_SURE, _CLEAR_TEXT, _NO_TEXT = 0.9, 0.35, 0.15
_PARTS = frozenset({"ul", "ol", "li", "dl", "dd", "blockquote"})  # these hold only a part of a text
_HELD = 0.9  # the share of the sure prose that the text's element holds
_PLAUSIBLE = 0.2  # below this probability, a block is kept only if nothing on the page is much likelier
_MIN_VISIBLE_PROSE = 120
_MAX_CONNECTIVE = 40  # the size of a "where" or an "and so" between two formulas
_PANEL_REACH = 3  # blocks; the labels of the tabs lie between the text and the first tab
_MAX_PANEL = 12  # blocks
_PANEL_CLIMB = 4  # elements
_FORMULA = re.compile(
    r"(?:\([\d.]+\)\W?\s*)?(?:\$.+\$|\\[\[(].+\\[\])]|\\begin\{.+\})[\s.,;]{0,9}(?:\([\d.]+\))?", re.S
)


def choose(visible: Visible, chances: Floats, measures: Measures) -> Mask:
    """The likeliest blocks, and the headings, quotations, formulas, tabs and footnotes that go with them."""
    page = visible.page
    headings = measures.counts[:, SUBHEADING] + measures.counts[:, TOP_HEADING] > 0
    only_links = (measures.counts[:, ALL_LINKED] > 0) & ~headings
    chances = _lists_together(_scaled(chances, np.where(only_links, 1, _TEXT_BIAS)), measures)
    chances = _by_kind_of_page(page, chances, measures, only_links)
    allowed = _allowed(visible, chances, measures)
    chances *= allowed
    keep = _likeliest(chances, measures.size) & allowed

    _keep_quotations(page, keep)
    _keep_panels(visible, measures, keep)
    _keep_formulas_and_code(page, measures, keep)
    plausible = chances > _PLAUSIBLE
    keep[:-1] |= headings[:-1] & keep[1:] & plausible[:-1]
    keep[1:-1] |= keep[:-2] & keep[2:] & plausible[1:-1]
    fill_holes(page, measures, keep)
    keep_sections(page, measures, keep)
    keep_footnotes(page, keep)
    return keep & allowed


def _likeliest(chances: Floats, sizes: Floats) -> Mask:
    """As many of the likeliest blocks as give the best expected F1, which is always at least one."""
    order = (-chances).argsort(kind="stable")
    sizes = sizes[order]
    found = (sizes * chances[order]).cumsum()
    least = chances[order[(found / (sizes.cumsum() + found[-1])).argmax()]]
    return chances >= max(least, min(_PLAUSIBLE, chances[order[0]] / 2))


def _scaled(chances: Floats, factors: NDArray[np.float64]) -> Floats:
    """The probabilities after their odds are multiplied by these factors."""
    biased = chances * factors.astype(np.float32)
    return biased / (biased + (1 - chances))


def _by_kind_of_page(page: Page, chances: Floats, measures: Measures, only_links: Mask) -> Floats:
    """On a page with one clear text, lower the odds of all that lies outside it. On a listing, raise those of links."""
    running = np.append(0, ((chances > _SURE) * measures.prose).cumsum())
    if running[-1] <= _NO_TEXT * (likely := chances @ measures.size):
        return _scaled(chances, np.where(only_links, _LISTED_LINK_BIAS, 1))
    if running[-1] <= _CLEAR_TEXT * likely:
        return chances
    held = running[page.ends] - running[page.starts]
    body = (held >= _HELD * running[-1]).nonzero()[0][-1]
    while body and (
        page.ends[body] - page.starts[body] == 1
        or page.tags[body] in _PARTS
        or is_section_element(page, body)
    ):
        body = page.parents[body]
    factors = np.full(len(chances), _OUTSKIRTS_BIAS)
    factors[page.starts[body] : page.ends[body]] = np.where(only_links, _INNER_LINK_BIAS, 1)[
        page.starts[body] : page.ends[body]
    ]
    return _scaled(chances, factors)


def _lists_together(chances: Floats, measures: Measures) -> Floats:
    """Raise each list item to the mean of the adjacent items, so that no list has holes."""
    is_item = measures.is_item
    starts = ~is_item
    starts[1:] |= ~is_item[:-1]
    run = starts.cumsum()
    means = np.bincount(run, chances * measures.size)[run] / np.bincount(run, measures.size)[run]
    return np.maximum(chances, means.astype(np.float32))


def _allowed(visible: Visible, chances: Floats, measures: Measures) -> Mask:
    """Rule out consent banners, and hidden text unless the page's content is hidden as a whole."""
    page = visible.page
    allowed = np.ones(len(chances), bool)
    for element in unnamed_banners(page):
        allowed[page.starts[element] : page.ends[element]] = False
    if visible.hidden:
        content = measures.prose * chances * allowed
        shown = allowed.copy()
        for element in visible.hidden:
            shown[page.starts[element] : page.ends[element]] = False
        if content[shown].sum() > max(_MIN_VISIBLE_PROSE, content.sum() / 4):
            allowed = shown
    return allowed if allowed.any() else ~allowed


def _keep_quotations(page: Page, keep: Mask) -> None:
    """A quotation that follows kept text inside the same element belongs to it."""
    if "blockquote" not in page.tags:
        return
    for element, tag in enumerate(page.tags):
        start = page.starts[element]
        if tag == "blockquote" and start > page.starts[page.parents[element]] and keep[start - 1]:
            keep[start : page.ends[element]] = True


def _keep_panels(visible: Visible, measures: Measures, keep: Mask) -> None:
    """Keep the tabs and folded answers in the midst of kept text, and the line that introduces each."""
    page = visible.page
    for element in visible.panels:
        start, end = page.starts[element], page.ends[element]
        if start == end or not keep[max(0, start - _PANEL_REACH) : end].any():
            continue
        size = measures.size[start:end]
        if size @ (measures.counts[start:end, ALL_LINKED] + measures.is_control[start:end]) > size.sum() / 2:
            continue
        # What the network keeps of a long panel stands, since reviews and terms of sale come in tabs too.
        if end - start <= _MAX_PANEL and _amid_kept(page, element, keep, measures.size):
            keep[start:end] = True
            label = start - 1
            if label >= page.starts[page.parents[element]] and page.tags[element] != "details":
                keep[label] |= not measures.is_item[label] and not measures.counts[label, ALL_LINKED]


def _amid_kept(page: Page, element: int, keep: Mask, sizes: Floats) -> bool:
    """Whether most of the text just before this element is kept, within an element close above it."""
    start = page.starts[element]
    for _ in range(_PANEL_CLIMB):
        element = page.parents[element]
        if element < 0:
            break
        before = slice(max(page.starts[element], start - _MAX_PANEL), start)
        if 2 * (sizes[before] @ keep[before]) >= max(sizes[before].sum(), 1):
            return True
    return False


def _keep_formulas_and_code(page: Page, measures: Measures, keep: Mask) -> None:
    """Keep displayed formulas and code beside kept text, and the few words between two of them."""
    formulas = np.array([text[:1] in "$\\(" and bool(_FORMULA.fullmatch(text)) for text in measures.texts])
    blocks = (formulas | measures.is_code).nonzero()[0].tolist()
    for block in blocks:
        if (
            block > 1
            and formulas[block - 2]
            and keep[block - 2]
            and measures.size[block - 1] < _MAX_CONNECTIVE
        ):
            keep[block - 1] = True
        keep[block] |= block > 0 and keep[block - 1]
    for block in reversed(blocks):
        keep[block] |= block + 1 < len(keep) and keep[block + 1]
