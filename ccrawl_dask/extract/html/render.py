"""From a page's chosen blocks to GitHub-flavoured Markdown."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import compress, pairwise
from operator import itemgetter
from typing import NamedTuple

from ccrawl_dask.extract.html.blocks import Page
from ccrawl_dask.extract.html.code import language_of
from ccrawl_dask.extract.html.inline import Inline, clean, escape_start, longest_backticks, one_line
from ccrawl_dask.extract.html.letters import letter_label
from ccrawl_dask.extract.html.links import Targets
from ccrawl_dask.extract.html.pipe_tables import table_lines
from ccrawl_dask.extract.html.posts import find_posts
from ccrawl_dask.extract.html.runs import unwrap_cjk
from ccrawl_dask.extract.html.tables import Grid, grid_of
from ccrawl_dask.extract.html.tags import HEADINGS
from ccrawl_dask.extract.html.traits import BOLD, BREAK, FLAGS, RULE
from ccrawl_dask.extract.html.widgets import TICKED, UNTICKED

MAX_INDENTS = 9  # deeper lists and quotes are flattened: common parsers drop what lies below that
_LISTS = frozenset({"ul", "ol", "menu", "dir"})
_STRUCTURAL = frozenset({"li", "blockquote", "table", "caption", *_LISTS, *HEADINGS})
_CLOSING_HASHES = re.compile(r"(?<![^ ])(?=#+$)")
_POST_BODY = re.compile("postcontent|messageText")  # vBulletin and XenForo wrap every post in a <blockquote>
_INTEGER = re.compile(r"\s*(\d{1,8})\s*")


class _Place(NamedTuple):
    """Where a block lies: in which lists, quotes, heading, table and post."""

    indents: tuple[int, ...] = ()  # list items and quotes, outermost first
    heading: int = 0
    table: int = 0  # the table of data, if any
    in_list: int = 0
    post: int = 0  # the post of a thread, if any


def render(
    page: Page, keep: Sequence[bool] | None, targets: Targets, links: bool, title: int | None = None
) -> str:
    """The blocks that `keep` marks, or all of them, as Markdown. The block `title` comes first, as a heading."""
    return _Writer(page, keep, Inline(page, targets, links)).write(title)


def heading(level: int, text: str) -> str:
    """A Markdown heading. Hashes at the end of its text are escaped, or a parser would drop them."""
    return "#" * level + " " + (_CLOSING_HASHES.sub(r"\\", text) if text[-1] == "#" else text)


def list_marker(number: int | None, other: bool) -> str:
    """What starts an item. The `other` spelling separates a list from one that it touches."""
    return f"{'-*'[other]} " if number is None else f"{number}{'.)'[other]} "


def plain_text(page: Page) -> str:
    """Every block on a line of its own, with no Markdown."""
    lines = (
        clean(page.text(block)).strip("\n")
        if page.tags[element] == "pre"
        else _broken_lines(page, start, end)
        for block, (element, start, end) in enumerate(page.blocks)
    )
    return "\n".join(filter(None, lines))


def _broken_lines(page: Page, start: int, end: int) -> str:
    text = "".join(["\0" if page.styles[run] & BREAK else page.texts[run] for run in range(start, end)])
    return "\n".join(filter(None, map(one_line, unwrap_cjk(text).split("\0"))))


def _with_breaks(lines: list[str]) -> list[str]:
    """End each line but the last with a hard break, and make a displayed formula a paragraph of its own."""
    broken: list[str] = []
    for line, following in pairwise(lines):
        if any(one.startswith("$$") and one.endswith("$$") for one in (line, following)):
            broken += (line, "")
        else:
            broken.append(line + "  ")
    return [*broken, lines[-1]]


class _Writer:
    def __init__(self, page: Page, keep: Sequence[bool] | None, inline: Inline) -> None:
        self._page = page
        self._keep = keep
        self._inline = inline
        self._posts = set(find_posts(page, keep))
        self._places = {0: _Place()}
        self._grids: dict[int, Grid] = {}
        self._list_of: dict[int, int] = {}
        self._other_marker: set[int] = set()
        self._next_number: dict[int, int] = {}
        self._margins: dict[int, str] = {}  # the indentation inside each list item and quote that has begun
        self._out: list[str] = []
        self._last: tuple[int, ...] = ()
        self._last_kind = ""

    def write(self, title: int | None) -> str:
        page = self._page
        tables_done: set[int] = set()
        post = 0
        title_run = -1 if title is None else self._title(title)
        for element, start, end in self._chosen():
            if start == title_run or (page.tags[element] == "button" and self._is_copy_button(element)):
                continue
            place = self._place(element)
            if place.post != post and place.post and place.table not in tables_done:
                post = place.post
                if (
                    not place.indents
                    and self._last_kind != "rule"
                    and (len(self._out) > 1 or self._last_kind == "text")
                ):
                    self._add((), ["---"], "rule")
            if place.table:
                if place.table not in tables_done:
                    tables_done.add(place.table)
                    self._add(
                        place.indents, table_lines(page, self._inline, self._grids[place.table]), "table"
                    )
            elif page.styles[start] == RULE:
                if self._out and not place.indents and self._last_kind != "rule":
                    self._add((), ["---"], "rule")
            elif page.tags[element] == "pre":
                self._add(place.indents, self._code(element, page.texts[start]), "code")
            elif place.heading:
                if text := " ".join(self._inline.lines(start, end, without=BOLD)):
                    self._add(place.indents, [heading(place.heading, text)], "heading")
            elif len(lines := self._inline.lines(start, end)) == 1:
                self._add(place.indents, [escape_start(lines[0])], "text")
            elif lines:
                self._add(place.indents, _with_breaks(list(map(escape_start, lines))), "text")
        return "".join(self._out[:-1] if self._last_kind == "rule" else self._out)

    def _title(self, block: int) -> int:
        """Write the title, and return its first run."""
        element, start, end = self._page.blocks[block]
        if text := " ".join(self._inline.lines(start, end, without=BOLD | ~FLAGS)):
            self._add((), [heading(HEADINGS.get(self._page.tags[element], 1), text)], "heading")
        return start

    def _chosen(self) -> list[tuple[int, int, int]]:
        """The blocks, images and rules to write, in the page's order."""
        page, keep = self._page, self._keep
        chosen = list(page.blocks if keep is None else compress(page.blocks, keep))
        for following, figures in page.figures.items():
            chosen += [
                one for one in figures if keep is None or self._is_beside_kept_text(one[0], following, keep)
            ]
        return sorted(chosen, key=itemgetter(1)) if page.figures else chosen

    def _is_copy_button(self, button: int) -> bool:
        """Whether this is the "Copy" button of a block of code."""
        page = self._page
        around = page.blocks[max(0, page.starts[button] - 1) : page.ends[button] + 1]
        is_label = (
            page.ends[button] - page.starts[button] == 1 and "copy" in page.text(page.starts[button]).lower()
        )
        return is_label and any(page.tags[element] == "pre" for element, _, _ in around)

    def _is_beside_kept_text(self, element: int, following: int, keep: Sequence[bool]) -> bool:
        """Whether to keep an image or rule that stands alone: yes, if the text beside it is kept."""
        page = self._page
        while element and (page.ends[element] == page.starts[element] or page.tags[element] == "figure"):
            element = page.parents[element]
        start, end = page.starts[element], page.ends[element]
        if not element and not (start < following < end and keep[following - 1] and keep[following]):
            return all(keep[max(0, following - 2) : following + 2])
        return start == end or any(keep[max(start, following - 1) : min(end, following + 2)])

    def _place(self, element: int) -> _Place:
        page, places = self._page, self._places
        parent = page.parents[element]
        if parent in places and page.tags[element] not in _STRUCTURAL and element not in self._posts:
            return places[parent]
        unplaced = []
        while element not in places:
            unplaced.append(element)
            element = page.parents[element]
        place = places[element]
        for element in reversed(unplaced):
            if element in self._posts:
                place = place._replace(post=element)
                if page.tags[element] == "table":
                    place = self._enter(place, element)
            elif page.tags[element] in _STRUCTURAL:
                place = self._enter(place, element)
            places[element] = place
        return place

    def _enter(self, place: _Place, element: int) -> _Place:
        page = self._page
        tag = page.tags[element]
        if tag in HEADINGS:
            # An unclosed heading holds the rest of the page, which is not a heading.
            swallowed = page.ends[element] - page.starts[element] > 3
            return place if swallowed else _Place(place.indents, HEADINGS[tag], *place[2:])
        if tag == "blockquote" and _POST_BODY.search(page.classes[element] or ""):
            return place
        if tag == "caption":
            return place._replace(table=0) if page.parents[element] == place.table else place
        if tag == "table":
            if place.table or (grid := grid_of(page, element)) is None:
                return place
            self._grids[element] = grid
            return place._replace(table=element)
        indents = place.indents
        if tag in _LISTS:
            # A list put straight into a list belongs to the item before it, as browsers show it.
            if page.tags[page.parents[element]] in _LISTS and len(indents) < MAX_INDENTS - 1:
                item = self._last[len(indents) : len(indents) + 1]
                if item and self._list_of.get(item[0]) == place.in_list:
                    indents += item
            return _Place(indents, place.heading, place.table, element, place.post)
        if tag == "li":
            self._list_of[element] = place.in_list
        return _Place((*indents[: MAX_INDENTS - 1], element), *place[1:])

    def _add(self, indents: tuple[int, ...], lines: list[str], kind: str) -> None:
        if not lines:
            return
        if lines[0].startswith((TICKED, UNTICKED)) and self._starts_item(indents):
            lines[0] = ("[x] " if lines[0].startswith(TICKED) else "[ ] ") + lines[0][2:]
        if not indents:
            self._out.append(("\n\n" if self._out else "") + "\n".join(lines))
        elif len(lines) == 1 and self._is_next_item(indents):
            self._out.append(f"\n{self._begin(indents[0])}{lines[0]}")
        else:
            shared = 0
            while shared < min(len(indents), len(self._last)) and indents[shared] == self._last[shared]:
                shared += 1
            self._separate_lists(indents[shared : shared + 1] + self._last[shared : shared + 1])
            first = "".join([self._margins.get(element) or self._begin(element) for element in indents])
            margin = "".join([self._margins[element] for element in indents])
            gap = self._gap(indents, shared, kind, first) if self._out else ""
            rest = "".join([f"\n{margin}{line}" if line else f"\n{margin.rstrip()}" for line in lines[1:]])
            self._out.append(f"{gap}{first}{lines[0]}{rest}")
        self._last, self._last_kind = indents, kind

    def _starts_item(self, indents: tuple[int, ...]) -> bool:
        return bool(indents) and indents[-1] in self._list_of and indents[-1] not in self._margins

    def _is_next_item(self, indents: tuple[int, ...]) -> bool:
        """Whether this starts an item of the same outermost list as the block before."""
        if len(indents) > 1 or not self._last or indents[0] in self._margins:
            return False
        return indents[0] in self._list_of and self._list_of[indents[0]] == self._list_of.get(self._last[0])

    def _separate_lists(self, items: tuple[int, ...]) -> None:
        """Two lists of a kind that touch are read as one, unless their markers differ."""
        if len(items) == 2 and all(item in self._list_of for item in items):
            new, old = (self._list_of[item] for item in items)
            alike = self._has_digits(new) == self._has_digits(old)
            if new != old and alike and old not in self._other_marker:
                self._other_marker.add(new)

    def _has_digits(self, owner: int) -> bool:
        return self._page.tags[owner] == "ol" and not letter_label(self._page.nodes[owner], 1)

    def _gap(self, indents: tuple[int, ...], shared: int, kind: str, first: str) -> str:
        """What separates a block from the one before: a blank line, unless that would loosen a list."""
        margin = "".join([self._margins[element] for element in indents[:shared]])
        blank = f"\n{margin.rstrip()}\n"
        entered = indents[shared] if shared < len(indents) else None
        left = self._last[shared] if shared < len(self._last) else None
        if entered in self._list_of and left in self._list_of:
            return "\n" if self._list_of[entered] == self._list_of[left] or shared else blank
        if not shared or indents[shared - 1] not in self._list_of:
            return blank
        if entered is not None:
            # Only a list that counts from one may interrupt a paragraph.
            marker = first[len(margin) :]
            interrupts = marker.startswith(("- ", "1. ", "> ")) or self._last_kind in ("code", "heading")
            return "\n" if interrupts and left is None else blank
        if kind in ("code", "heading") or (left is None and self._last_kind in ("code", "heading")):
            return "\n"
        return "  \n" if left is None and kind == self._last_kind == "text" else blank

    def _begin(self, element: int) -> str:
        """The marker on the first line of an item or a quote."""
        page = self._page
        if element not in self._list_of:
            self._margins[element] = "> "
            return "> "
        owner = self._list_of[element]
        marker = list_marker(None, owner in self._other_marker)
        label = ""
        if page.tags[owner] == "ol":
            number = self._number(element, owner)
            # Markdown has only digits, so a letter follows a bullet.
            if not (label := letter_label(page.nodes[owner], number)):
                marker = list_marker(number, owner in self._other_marker)
        self._margins[element] = " " * len(marker)
        return marker + label

    def _number(self, item: int, owner: int) -> int:
        """The number that a browser shows before an item of the ordered list `owner`."""
        node = self._page.nodes[owner]
        counts_down = "reversed" in node.attrs
        if given := _INTEGER.fullmatch(self._page.nodes[item].attrs.get("value") or ""):
            number = int(given[1])
        elif owner in self._next_number:
            number = self._next_number[owner]
        elif given := _INTEGER.fullmatch(node.attrs.get("start") or ""):
            number = int(given[1])
        else:
            number = sum(child.tag == "li" for child in node.iter()) if counts_down else 1
        self._next_number[owner] = max(0, number - 1) if counts_down else number + 1
        return number

    def _code(self, element: int, text: str) -> list[str]:
        text = clean(text).replace("\r\n", "\n").replace("\r", "\n").strip("\n")
        if not text.strip():
            return []
        fence = "`" * max(3, longest_backticks(text) + 1)
        return [fence + language_of(self._page.nodes[element]), *text.split("\n"), fence]
