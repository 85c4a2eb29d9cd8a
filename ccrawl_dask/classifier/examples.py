"""The examples of one side: a sample of bounded size, which does not depend on the order of the input."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ccrawl_dask.classifier.inputs import Document
from ccrawl_dask.errors import UsageError
from ccrawl_dask.sources.pages import host_of
from ccrawl_dask.spellings import counted
from ccrawl_dask.stages.score.features import visible_text

log = logging.getLogger("ccrawl_dask")

# The text that is kept of each side, in which each example also counts for the objects that hold it.
_SAMPLE_BYTES, _EXAMPLE_BYTES = 20_000_000, 400
_FEWEST, _RELIABLE = 20, 200


class Example(NamedTuple):
    # Empty if there is no URL.
    host: str
    text: str
    place: str


@dataclass
class Side:
    name: str
    # How many documents its files have, and whether that was too many to use them all.
    given: int
    is_sample: bool
    # By the hash of their visible text, so copies count once.
    examples: dict[bytes, Example]


def sampled(name: str, documents: Iterable[Document]) -> Side:
    """The documents with the lowest hashes, as many as fit."""
    held: dict[bytes, Example] = {}
    given = size = 0
    # The lowest hash that did not fit.
    limit: bytes | None = None

    def trim() -> None:
        nonlocal size, limit
        keys = sorted(held)
        while size > _SAMPLE_BYTES:
            limit = keys.pop()
            size -= _size(held.pop(limit).text)

    for text, url, place in documents:
        given, key = given + 1, _hash(text)
        if limit is None or key < limit:
            size += 0 if key in held else _size(text)
            _add(held, key, Example(host_of(url).removeprefix("www."), text, place))
            if size > 1.25 * _SAMPLE_BYTES:
                trim()
    trim()
    examples: dict[bytes, Example] = {}
    for example in held.values():
        if words := visible_text(example.text).split():
            _add(examples, _hash(" ".join(words)), example)
    return Side(name, given, limit is not None, examples)


def remove_overlap(positive: Side, negative: Side) -> int:
    """Take the positives out of the negatives, which may be an unlabelled sample, and give their number."""
    if not (shared := positive.examples.keys() & negative.examples.keys()):
        return 0
    places = " and ".join(side.examples[min(shared)].place for side in (positive, negative))
    if 2 * len(shared) > len(negative.examples):
        raise UsageError(
            f"the same texts are on both sides: {len(shared):,} of the {len(negative.examples):,} negatives are "
            f"also positives, as in {places}. Give other pages as negatives, such as a sample of the crawl"
        )
    log.warning(
        "%s on both sides, as in %s. Such a text counts only as a positive",
        *(f"{counted(len(shared), 'text')} {'is' if len(shared) == 1 else 'are'}", places),
    )
    for key in shared:
        del negative.examples[key]
    return len(shared)


def check_enough(*sides: Side) -> None:
    for side in sides:
        if (count := len(side.examples)) < _FEWEST:
            raise UsageError(
                f"too few {side.name} examples: {counted(count, 'usable text')} in {counted(side.given, 'document')}. "
                f"Give at least {_FEWEST} on each side, and better {_RELIABLE} or more in all. Copies count once, "
                "and a .md or .txt file is one document"
            )
    if (total := sum(len(side.examples) for side in sides)) < _RELIABLE:
        log.warning(
            "%d examples are few, so the model and its figures are rough. Give %d or more", total, _RELIABLE
        )


def _add(examples: dict[bytes, Example], key: bytes, example: Example) -> None:
    """Which of two copies is kept must not depend on their order."""
    examples[key] = min(example, examples.get(key, example))


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).digest()


def _size(text: str) -> int:
    return len(text.encode(errors="replace")) + _EXAMPLE_BYTES
