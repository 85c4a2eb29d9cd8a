"""Whether one document is a near duplicate of another, judged by their keys. In doubt it is not."""

from __future__ import annotations

from dataclasses import dataclass

from ccrawl_dask.passes.duplicates.keys import BINS

# The lowest bit of each bin of a sketch.
_LOW_BITS = int("1" * BINS, 16)
# An opening is the runs of three among this many words.
_OPENING_WORDS = 40
# The share of an opening that the other document must have near its start: under the same headline, and under another.
_OPENING_SHARE, _OPENING_SHARE_UNDER_ANOTHER_HEADLINE = 0.5, 0.85
# Documents that differ in no more shingles than this differ in little but their headlines.
_HEADLINE_SHINGLES = 15
# With this many other numbers they state other facts. A page's own date and time account for fewer.
_CHANGED_NUMBERS = 8


@dataclass(slots=True)
class Sketch:
    """A document's keys for near duplicates, as Python's integers, which compare all bins at once."""

    values: int
    filled: int
    shingles: int
    headline: int
    opening: bytes
    numbers: bytes

    @classmethod
    def of(cls, sketch: bytes, shingles: int, headline: int, opening: bytes, numbers: bytes) -> Sketch:
        values = int.from_bytes(sketch)
        return cls(values, _nonzero_bins(values), shingles, headline, opening, numbers)

    def similarity(self, other: Sketch) -> float:
        """An estimate of the Jaccard similarity of the shingles, with a standard error of at most 0.035."""
        either, both = (self.filled | other.filled).bit_count(), (self.filled & other.filled).bit_count()
        equal = either - _nonzero_bins(self.values ^ other.values).bit_count()
        # Two different shingles have the same value one time in 15.
        return (15 * equal - both) / (14 * either)

    def has_the_same_subject(self, other: Sketch, similarity: float) -> bool:
        """Long boilerplate makes different texts similar. Those begin differently, where a copy has another footer."""
        pairs = (self, other), (other, self)
        if (
            min(sum(number not in two.numbers for number in one.numbers) for one, two in pairs)
            >= _CHANGED_NUMBERS
        ):
            return False
        differing = max(self.shingles, other.shingles) * (1 - similarity) / (1 + similarity)
        is_strict = self.headline != other.headline and differing > _HEADLINE_SHINGLES
        least = _OPENING_SHARE_UNDER_ANOTHER_HEADLINE if is_strict else _OPENING_SHARE
        return self.opening == other.opening or any(one._opening_share_in(two) >= least for one, two in pairs)

    def _opening_share_in(self, other: Sketch) -> float:
        starts = range(max(1, min(len(self.opening), _OPENING_WORDS) - 2))
        return sum(self.opening[start : start + 3] in other.opening for start in starts) / len(starts)


def _nonzero_bins(values: int) -> int:
    values |= values >> 2
    return (values | values >> 1) & _LOW_BITS
