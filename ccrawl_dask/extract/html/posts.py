"""Finding where each post of a forum thread or of a list of comments begins."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

from ccrawl_dask.extract.html.blocks import Page

_POST = r"(?:post(?:ing)?|message|msg|comment|reply|answer|beitrag|comtr)"
# A class that ends in one of these words, such as "forum-post" or "ItemComment", names a whole post.
_POST_CLASS = re.compile(
    rf"(?:[a-z]{{1,12}}[-_]{{1,2}}(?!answer)|item|c|forum)?{_POST}"
    r"(?:[-_]{0,2}(?:bit\w*|container|wrap(?:per)?|item|entry|row|box|block|holder)|_?body|content|text)?",
    re.I,
)
_POST_ID = re.compile(
    rf"((?:[a-z]{{1,8}}[-_]?)?{_POST}(?:[-_]?(?:id|message))?|pid|p(?=\d{{3}})|r(?=_)|edit)[-_]?\d+", re.I
)
_CONTAINERS = frozenset({"article", "div", "li", "section", "table", "tr", "td", "dl"})


@lru_cache(maxsize=4096)
def _is_post_class(name: str) -> bool:
    return _POST_CLASS.fullmatch(name) is not None


def find_posts(page: Page, keep: Sequence[bool] | None) -> list[int]:
    """The elements that each hold one post with kept text; none if the page has fewer than two."""
    kept_before = list(accumulate(keep, initial=0)) if keep is not None else range(len(page.blocks) + 1)
    names: dict[str | None, set[str]] = {None: set()}
    alike: dict[tuple[str, str], list[int]] = {}
    starts, ends = page.starts, page.ends
    all_kept = kept_before[ends[0]]
    for element, tag in enumerate(page.tags):
        if (
            tag not in _CONTAINERS
            or not 0 < kept_before[ends[element]] - kept_before[starts[element]] < all_kept
        ):
            continue
        if (classes := page.classes[element]) not in names:
            names[classes] = set(filter(_is_post_class, (classes or "")[:500].split()))
        for name in names[classes]:
            alike.setdefault((tag, name), []).append(element)
        identifier = page.nodes[element].id
        if identifier and identifier[-1].isdigit() and (match := _POST_ID.fullmatch(identifier)):
            alike.setdefault((tag, "#" + match[1]), []).append(element)

    def coverage(posts: list[int]) -> tuple[int, int, int]:
        """Posts are made of several named elements. The outermost ones hold the most text."""
        covered = reached = 0
        for post in posts:
            covered += max(0, kept_before[page.ends[post]] - kept_before[max(reached, page.starts[post])])
            reached = max(reached, page.ends[post])
        return covered, len(posts), -posts[0]

    threads = [
        posts for posts in alike.values() if page.starts[posts[-1]] >= page.ends[posts[0]] or len(posts) > 2
    ]
    return max(threads, key=coverage, default=[])
