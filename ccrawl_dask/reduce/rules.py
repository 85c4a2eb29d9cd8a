"""The rules for which capture to keep, applied to one Arrow table at a time."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.rows import fill_urlkeys
from ccrawl_dask.formats.values import times_of
from ccrawl_dask.schema import TEXT

# Temporary columns, with names that will not clash with a user's columns.
SECONDS = pa.field("ccrawl-dask seconds", pa.int64())
# Differs between rows that have no key, so that they need not all be in one partition.
SPREAD = pa.field("ccrawl-dask spread", pa.int64())

# Captures with the same key and time are told apart by these columns first, and then by all the others.
_TIE_BREAKERS = ("url", "filename", "offset", "length")
_WORST = np.iinfo(np.int64).max
_YEARS = range(1000, 10_000)
# A key that has a thousandth of the rows is very likely to be among this many of them several times.
_SAMPLED_KEYS = 8_000


@dataclass(frozen=True)
class Rule:
    """For each value of the column `key`, keep the newest capture, or the one nearest to the second `at`."""

    key: str
    at: int | None = None
    not_after: bool = False

    @property
    def order(self) -> list[tuple[str, str]]:
        """The result's order. Captures that are tied for a key are equal in it, so they reach one partition."""
        return [(SECONDS.name, "descending"), (self.key, "ascending"), (SPREAD.name, "ascending")]

    def with_keys(self, table: pa.Table) -> pa.Table:
        """The table, with any urlkeys that the rule needs made from their URLs."""
        if self.key == "urlkey" and table["urlkey"].null_count and "url" in table.column_names:
            keys = fill_urlkeys(table["urlkey"].combine_chunks(), table["url"].combine_chunks())
            return table.set_column(table.schema.get_field_index("urlkey"), "urlkey", keys)
        return table

    def allows(self, seconds: pa.ChunkedArray) -> pa.ChunkedArray:
        """Which of these times may be chosen at all."""
        if self.not_after:
            return pc.less_equal(seconds, self.at)
        return pa.chunked_array([np.ones(len(seconds), bool)])

    def prepare(self, table: pa.Table) -> pa.Table:
        """One partition with the temporary columns added, and only its winners if some key is frequent."""
        table = self.with_keys(table)
        seconds = epoch_seconds(table["timestamp"])
        spread = pa.nulls(len(table), SPREAD.type)
        if "offset" in table.column_names and pa.types.is_integer(table["offset"].type):
            offsets = table["offset"].cast(SPREAD.type, safe=False)
            spread = pc.if_else(_is_blank(table[self.key]), offsets, spread)
        table = table.append_column(SECONDS, seconds).append_column(SPREAD, spread)
        if self.not_after:
            table = table.filter(self.allows(seconds))
        return self._one_per_key(table) if has_frequent_key(table[self.key]) else table

    def _one_per_key(self, table: pa.Table) -> pa.Table:
        """The one winner for each key, with ties broken on the data, and every row that has no key."""
        groups = _groups(table[self.key])
        best = self._best(table, groups)
        rivals = np.bincount(groups[best & (groups >= 0)], minlength=len(groups) + 1)
        tied = np.flatnonzero(best & (rivals[groups] > 1))
        if len(tied):
            tied = tied[pc.sort_indices(table.take(tied), sort_keys=_tie_order(table)).to_numpy()]
            best[tied] = False
            best[tied[np.unique(groups[tied], return_index=True)[1]]] = True
        return table if best.all() else table.filter(best)

    def is_best(self, table: pa.Table) -> np.ndarray:
        """For each row, whether it has the best time for its key. Rows that are tied all do."""
        return self._best(table, _groups(table[self.key]))

    def settle(self, winners: pa.Table) -> pa.Table:
        """The winners in their final order, without those that lose a tie."""
        order = pc.sort_indices(winners, sort_keys=[*self.order, *_tie_order(winners)]).to_numpy()
        keys = winners[self.key].take(order)
        repeats = pc.and_(pc.equal(keys[1:], keys[:-1]), pc.not_equal(keys[1:], "")).fill_null(False)
        return winners.take(np.delete(order, np.flatnonzero(repeats.to_numpy()) + 1))

    def _best(self, table: pa.Table, groups: np.ndarray) -> np.ndarray:
        ranks = self.ranks(table[SECONDS.name])
        least = np.full(len(groups) + 1, _WORST)
        np.minimum.at(least, groups, ranks)
        return (ranks == least[groups]) | (groups < 0)

    def ranks(self, seconds: pa.ChunkedArray) -> np.ndarray:
        """A rank for each time, where lower is better. Of two times equally far from `at`, the later wins."""
        if self.at is None:
            return pc.negate(seconds).fill_null(_WORST).to_numpy()
        doubled = pc.multiply(pc.subtract(seconds, self.at), 2)
        return (
            pc.abs(pc.subtract(doubled, pc.greater(doubled, 0).cast(pa.int64()))).fill_null(_WORST).to_numpy()
        )


def second_of(timestamp: str) -> int:
    """Seconds since 1970 for one 14-digit timestamp."""
    return int(epoch_seconds(pa.chunked_array([[timestamp]]))[0].as_py())


def epoch_seconds(timestamps: pa.ChunkedArray) -> pa.ChunkedArray:
    """Seconds since 1970 for 14-digit timestamps, as text or numbers, or for datetimes."""
    if pa.types.is_timestamp(timestamps.type):
        return timestamps.cast(pa.timestamp("s", timestamps.type.tz), safe=False).cast(pa.int64())
    if pa.types.is_floating(timestamps.type):  # how pandas holds integers when some are missing
        timestamps = timestamps.cast(pa.int64(), safe=False)
    text = timestamps.cast(TEXT).combine_chunks()
    text = pc.if_else(pc.equal(text, ""), None, text)
    if (times := times_of(text, _YEARS)) is not None:
        return pa.chunked_array([times.cast(pa.int64())])
    wrong = bisect_left(range(len(text)), True, key=lambda row: times_of(text[: row + 1], _YEARS) is None)
    raise UsageError(
        f"A capture has the timestamp {text[wrong].as_py()!r}, which is not a date as YYYYMMDDhhmmss."
    )


def has_frequent_key(keys: pa.ChunkedArray) -> bool:
    """Whether one key may have so many rows that, from all partitions together, they would not fit in a task."""
    if len(keys) <= 2 * _SAMPLED_KEYS:
        return True
    sample = keys.take(np.sort(np.random.default_rng(0).choice(len(keys), _SAMPLED_KEYS, replace=False)))
    return bool(pc.max(pc.value_counts(sample).field("counts")).as_py() > 2)


def _groups(keys: pa.ChunkedArray) -> np.ndarray:
    """One number for each distinct key, and -1 where it is missing or empty."""
    encoded = keys.combine_chunks().dictionary_encode()
    groups = encoded.indices.fill_null(-1).to_numpy()
    return np.where(_is_blank(keys), -1, groups)


def _is_blank(keys: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.binary_length(keys).fill_null(0)) == 0


def _tie_order(table: pa.Table) -> list[tuple[str, str]]:
    names = [name for name in _TIE_BREAKERS if name in table.column_names]
    names += sorted(set(table.column_names) - set(names))
    return [(name, "ascending") for name in names]
