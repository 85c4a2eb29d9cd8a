"""How the values of a score are spread, given their range."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

THIRDS = ("low", "middle", "high")
_MOST_BANDS = 10


@dataclass
class Distribution:
    """Counts of the values of one column, which all lie between `minimum` and `maximum`."""

    minimum: float
    maximum: float
    total: float = 0.0
    # By the number of the band, and of the third of the range.
    in_bands: Counter[int] = field(default_factory=Counter)
    in_thirds: Counter[int] = field(default_factory=Counter)

    @property
    def count(self) -> int:
        return self.in_bands.total()

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def band_edges(self) -> list[float]:
        """Round numbers that cover the range.

        >>> Distribution(0.31, 0.58).band_edges
        [0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6]
        """
        least = self.maximum / _MOST_BANDS - self.minimum / _MOST_BANDS
        if least <= max(1e-300, 1e-9 * abs(self.maximum)):
            return [self.minimum, self.maximum]
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        # Rounded first, because 0.3 / 0.1 is a little less than 3.
        low, high = round(self.minimum / step, 12), round(self.maximum / step, 12)
        numbers = range(math.floor(low), math.ceil(high) + 1)
        return [float(f"{number * step:.12g}") for number in numbers]

    @property
    def third_edges(self) -> list[float]:
        third = self.maximum / 3 - self.minimum / 3
        return [self.minimum, self.minimum + third, self.maximum - third, self.maximum]

    @property
    def bands(self) -> dict[str, int]:
        """A band includes its lower edge, and the last one its upper edge too."""
        pairs = enumerate(pairwise(self.band_edges))
        return {f"{low:.12g} to {high:.12g}": self.in_bands[number] for number, (low, high) in pairs}

    def add_values(self, values: np.ndarray) -> np.ndarray:
        """Count these values, and give the third in which each lies."""
        bands, thirds = (np.digitize(values, edges[1:-1]) for edges in (self.band_edges, self.third_edges))
        self.total += float(values.sum())
        self.in_bands.update(bands.tolist())
        self.in_thirds.update(thirds.tolist())
        return thirds

    def add(self, other: Distribution) -> None:
        self.total += other.total
        self.in_bands.update(other.in_bands)
        self.in_thirds.update(other.in_thirds)
