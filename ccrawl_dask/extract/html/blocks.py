"""A page as flat lists of text, which the walk in `page.py` fills and the model and the renderer read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from selectolax.lexbor import LexborNode


@dataclass(frozen=True)
class Page:
    """A page as runs of text, grouped into blocks, which lie in nested block-level elements.

    Everything is in document order, so an element holds a range of blocks and a block a range of runs.
    """

    # One entry for each block-level element; the first is the body.
    nodes: list[LexborNode] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    classes: list[str | None] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    # One entry for each run: a piece of text in one style. The style flags are in `traits.py`.
    texts: list[str] = field(default_factory=list)
    styles: list[int] = field(default_factory=list)
    # (element, first run, end of runs)
    blocks: list[tuple[int, int, int]] = field(default_factory=list)
    # For each block, the tag and class of the innermost inline element around its first text, or "text".
    openers: list[str] = field(default_factory=list)
    # Images and rules with no text beside them, in the same form as `blocks`, by the block that follows them.
    figures: dict[int, list[tuple[int, int, int]]] = field(default_factory=dict)
    links: list[str] = field(default_factory=list)
    bases: list[LexborNode] = field(default_factory=list)
    # For each image or player, form field, and element that the gate refused: the block it lies in or before.
    media: list[int] = field(default_factory=list)
    controls: list[int] = field(default_factory=list)
    passed: list[int] = field(default_factory=list)
    images: dict[int, LexborNode] = field(default_factory=dict)  # by run
    # Elements whose runs differ from their text, such as formulas: (node, first run, end of runs).
    rewritten: list[tuple[LexborNode, int, int]] = field(default_factory=list)
    apart: list[LexborNode] = field(default_factory=list)  # inline elements that have a line of their own
    words: list[LexborNode] = field(default_factory=list)  # buttons that are words of a sentence

    def text(self, block: int) -> str:
        """A block's text, with its white space as the page has it."""
        _, start, end = self.blocks[block]
        return "".join(self.texts[start:end])


class Gate(Protocol):
    """Says which elements the walk reads.

    It is asked about every block-level element, and about the inline ones that may be hidden.
    """

    hiding: frozenset[str]  # the classes that may hide an element

    def enters_block(
        self, node: LexborNode, tag: str, classes: str | None, attributes: dict[str, str | None]
    ) -> bool: ...

    def enters_inline(self, node: LexborNode, attributes: dict[str, str | None]) -> bool: ...
