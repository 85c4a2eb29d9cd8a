"""Whether one document is a near duplicate of another, judged by their keys. In doubt it is not."""

from __future__ import annotations

from array import array
from dataclasses import dataclass

from ccrawl_dask.passes.duplicates.keys import BINS, MOST_NUMBERS

# The lowest bit of each bin of a sketch.
_LOW_BITS = int("1" * BINS, 16)
# An opening is the runs of three among this many words.
_OPENING_WORDS = 40
# The share of an opening that the other document must have near its start: under the same headline, and under another.
_OPENING_SHARE, _OPENING_SHARE_UNDER_ANOTHER_HEADLINE = 0.5, 0.85
# Documents that differ in no more shingles than this differ in little but their headlines.
_HEADLINE_SHINGLES = 15
# Under different headings, they must also have this share of their endings in common.
_ENDING_SHARE = 0.3
# What a changed price, number, and date or time weigh. From `_OTHER_FACTS` on, two documents state other facts.
_WEIGHTS, _OTHER_FACTS = (4, 2, 1), 8


@dataclass(slots=True)
class Sketch:
    """A document's keys for near duplicates, as Python's integers, which compare all bins at once."""

    values: int
    filled: int
    shingles: int
    headline: int
    opening: bytes
    ending: bytes
    numbers: bytes

    @classmethod
    def of(
        cls, sketch: bytes, shingles: int, headline: int, opening: bytes, ending: bytes, numbers: bytes
    ) -> Sketch:
        values = int.from_bytes(sketch)
        return cls(values, _nonzero_bins(values), shingles, headline, opening, ending, numbers)

    def similarity(self, other: Sketch) -> float:
        """An estimate of the Jaccard similarity of the shingles, with a standard error of at most 0.035."""
        either, both = (self.filled | other.filled).bit_count(), (self.filled & other.filled).bit_count()
        equal = either - _nonzero_bins(self.values ^ other.values).bit_count()
        # Two different shingles have the same value one time in 15.
        return (15 * equal - both) / (14 * either)

    def has_the_same_subject(self, other: Sketch, similarity: float) -> bool:
        """Long boilerplate makes different texts similar. Those begin differently, where a copy has another footer."""
        pairs = (self, other), (other, self)
        if self.numbers != other.numbers and _changed_numbers(self.numbers, other.numbers) >= _OTHER_FACTS:
            return False
        differing = max(self.shingles, other.shingles) * (1 - similarity) / (1 + similarity)
        is_strict = abs(self.headline) != abs(other.headline) and differing > _HEADLINE_SHINGLES
        if (
            is_strict
            and min(self.headline, other.headline) > 0
            and _share_in(self.ending, other.ending) < _ENDING_SHARE
        ):
            return False
        least = _OPENING_SHARE_UNDER_ANOTHER_HEADLINE if is_strict else _OPENING_SHARE
        return self.opening == other.opening or any(
            _share_in(one.opening[:_OPENING_WORDS], two.opening) >= least for one, two in pairs
        )


def _share_in(words: bytes, others: bytes) -> float:
    """The share of the runs of three words that the others have too."""
    starts = range(max(1, len(words) - 2))
    return sum(words[start : start + 3] in others for start in starts) / len(starts)


def _changed_numbers(first: bytes, second: bytes) -> int:
    """The weight of the numbers that were replaced. Those that were only added, as by a footer, do not count."""
    one, other = array("H", first), array("H", second)
    # Beyond the last hash of a list that was cut, nothing is known.
    last = min((hashes[-1] for hashes in (one, other) if len(hashes) == MOST_NUMBERS), default=1 << 16)
    return min(
        sum(_WEIGHTS[number >> 14] for number in set(own).difference(theirs) if number <= last)
        for own, theirs in ((one, other), (other, one))
    )


def _nonzero_bins(values: int) -> int:
    values |= values >> 2
    return (values | values >> 1) & _LOW_BITS
