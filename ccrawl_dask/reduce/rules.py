"""Which capture wins, decided on one Arrow table at a time."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.choose import NUMBER
from ccrawl_dask.errors import UsageError
from ccrawl_dask.schema import TEXT
from ccrawl_dask.urlkey import urlkey

# Working columns, named so that they cannot be a user's.
SECONDS = pa.field("ccrawl-dask seconds", pa.int64())
# Keeps the many rows that may have no key from having to share a piece.
SPREAD = pa.field("ccrawl-dask spread", pa.int64())

# Captures with the same key and time are told apart by these columns first, and then by all the others.
_TIE_BREAKERS = ("url", "filename", "offset", "length")
_WORST = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Rule:
    """For each value of the column `key`, keep the newest capture, or the one nearest to the second `at`."""

    key: str
    at: int | None = None
    not_after: bool = False

    @property
    def order(self) -> list[tuple[str, str]]:
        """The result's order. Captures that are tied for a key are equal in it, so they meet."""
        return [(SECONDS.name, "descending"), (self.key, "ascending"), (SPREAD.name, "ascending")]

    def prepare(self, table: pa.Table) -> pa.Table:
        """One partition's own winners, with the working columns."""
        if self.key == "urlkey":
            table = _with_urlkeys(table)
        seconds = epoch_seconds(table["timestamp"])
        spread = pa.nulls(len(table), SPREAD.type)
        if "offset" in table.column_names and pa.types.is_integer(table["offset"].type):
            offsets = table["offset"].cast(SPREAD.type, safe=False)
            spread = pc.if_else(_is_blank(table[self.key]), offsets, spread)
        table = table.append_column(SECONDS, seconds).append_column(SPREAD, spread)
        if self.not_after:
            table = table.filter(pc.less_equal(seconds, self.at))
        return self.reduce(table)

    def reduce(self, table: pa.Table) -> pa.Table:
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

    def summarise(self, table: pa.Table) -> pa.Table:
        """Keys and times, with a `SPREAD` that parts the rows without a key."""
        places = pa.array(np.arange(len(table)), SPREAD.type, mask=~_is_blank(table[self.key]))
        return table.append_column(SPREAD, places)

    def winners(self, summary: pa.Table) -> pa.Table:
        """The numbers of the best rows for each key. Tied ones all stay: a summary cannot tell them apart."""
        return summary.select([NUMBER.name]).filter(self._best(summary, _groups(summary[self.key])))

    def settle(self, winners: pa.Table) -> pa.Table:
        """Winners in their final order, less those that lose a tie."""
        winners = winners.combine_chunks()
        order = pc.sort_indices(winners, sort_keys=[*self.order, *_tie_order(winners)]).to_numpy()
        keys = winners[self.key].take(order)
        repeats = pc.and_(pc.equal(keys[1:], keys[:-1]), pc.not_equal(keys[1:], "")).fill_null(False)
        return winners.take(np.delete(order, np.flatnonzero(repeats.to_numpy()) + 1))

    def _best(self, table: pa.Table, groups: np.ndarray) -> np.ndarray:
        ranks = self._ranks(table)
        least = np.full(len(groups) + 1, _WORST)
        np.minimum.at(least, groups, ranks)
        return (ranks == least[groups]) | (groups < 0)

    def _ranks(self, table: pa.Table) -> np.ndarray:
        """Lower is better, and only equal times are equal: at the same distance the later one wins."""
        seconds = table[SECONDS.name]
        if self.at is None:
            return pc.negate(seconds).fill_null(_WORST).to_numpy()
        doubled = pc.multiply(pc.subtract(seconds, self.at), 2)
        return (
            pc.abs(pc.subtract(doubled, pc.greater(doubled, 0).cast(pa.int64()))).fill_null(_WORST).to_numpy()
        )


def epoch_seconds(timestamps: pa.ChunkedArray) -> pa.ChunkedArray:
    """Seconds since 1970 for 14-digit timestamps, as text or numbers, or for datetimes."""
    if pa.types.is_timestamp(timestamps.type):
        return timestamps.cast(pa.timestamp("s", timestamps.type.tz), safe=False).cast(pa.int64())
    try:
        numbers = timestamps.cast(pa.int64())
    except pa.ArrowException:
        text = timestamps.cast(TEXT)
        if wrong := text.filter(pc.invert(pc.match_substring_regex(text, r"^(\d{14})?$")))[:1].to_pylist():
            raise _not_a_timestamp(wrong[0]) from None
        numbers = pc.if_else(pc.equal(text, ""), None, text).cast(pa.int64())
    digits = numbers.fill_null(1970_01_01_000000).to_numpy()
    date, clock = np.divmod(digits, 1_000_000)
    year, month, day = date // 10_000, date // 100 % 100, date % 100
    impossible = (year < 1000) | (year > 9999) | (month < 1) | (month > 12) | (day < 1) | (day > 31)
    if impossible.any():
        raise _not_a_timestamp(digits[impossible][0].item())
    days = ((year - 1970) * 12 + month - 1).astype("datetime64[M]").astype("datetime64[D]").view(np.int64)
    seconds = (days + day - 1) * 86_400 + clock // 10_000 * 3600 + clock // 100 % 100 * 60 + clock % 100
    return pa.chunked_array([pa.array(seconds, mask=numbers.is_null().to_numpy())])


def _not_a_timestamp(value: object) -> UsageError:
    return UsageError(f"A capture has the timestamp {value!r}, which is not a date as YYYYMMDDhhmmss.")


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


def _with_urlkeys(table: pa.Table) -> pa.Table:
    keys = table["urlkey"].combine_chunks()
    if not keys.null_count or "url" not in table.column_names:
        return table
    made: list[str | None] = []
    for url in table["url"].filter(keys.is_null()).to_pylist():
        made.append(None)
        with suppress(ValueError):
            made[-1] = urlkey(url or "")
    keys = pc.replace_with_mask(keys, keys.is_null(), pa.array(made, keys.type))
    return table.set_column(table.schema.get_field_index("urlkey"), "urlkey", keys)
