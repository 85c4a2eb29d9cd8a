"""The counts that a card gives beyond the report's. Each part's are taken while it is written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.schema import TEXT, bounds_and_bytes

_COUNTED_AT_ONCE = 256


@dataclass
class Totals:
    words: int = 0
    markdown_bytes: int = 0
    # The first and the last day on which a document was crawled. Empty if none has a date.
    days: list[str] = field(default_factory=list)
    truncated: int = 0
    # The documents that were kept, by each opt-out that they declare.
    opt_outs: dict[str, int] = field(default_factory=dict)
    # The skipped rows, by `rules_of`.
    rules: dict[str, int] = field(default_factory=dict)

    def add(self, other: Totals) -> None:
        self.words += other.words
        self.markdown_bytes += other.markdown_bytes
        self.truncated += other.truncated
        days = [*self.days, *other.days]
        self.days = [min(days), max(days)] if days else []
        self.opt_outs = dict(Counter(self.opt_outs) + Counter(other.opt_outs))
        self.rules = dict(Counter(self.rules) + Counter(other.rules))

    def count_skipped(self, rules: pa.ChunkedArray) -> None:
        self.add(Totals(rules=dict(counts_of(rules))))

    def count_documents(self, table: pa.Table) -> None:
        def values(column: str) -> Counter[str]:
            found = counts_of(table[column]) if column in table.column_names else Counter()
            del found[""]
            return found

        opt_outs: Counter[str] = Counter()
        for names, count in values("opt_out").items():
            opt_outs.update(dict.fromkeys(names.split(","), count))
        words, size = word_counts(table["markdown"]).sum(), pc.sum(pc.binary_length(table["markdown"]))
        days = [day[:10] for day in values("crawl_date")]
        self.add(Totals(int(words), size.as_py() or 0, days, values("truncated").total(), opt_outs))


def counts_of(column: pa.ChunkedArray) -> Counter[str]:
    """How often each text occurs. A null counts as the empty text."""
    counts = pc.value_counts(pc.fill_null(column, ""))
    return Counter(dict(zip(*(one.to_pylist() for one in counts.flatten()), strict=True)))


def most_first(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def rules_of(skipped: pa.Table, meanings: Iterable[str]) -> pa.ChunkedArray:
    """Each row's reason. One that `meanings` divides, as in `quality:min_words`, gets the start of its detail."""
    divided = {"quality", *(rule.partition(":")[0] for rule in meanings if ":" in rule)}
    is_divided = pc.is_in(skipped["reason"], pa.array(divided))
    start = pc.replace_substring_regex(pc.if_else(is_divided, skipped["detail"], None), r"(?s): .*", "")
    return pc.coalesce(pc.binary_join_element_wise(skipped["reason"], start, ":"), skipped["reason"])


def word_counts(texts: pa.ChunkedArray) -> np.ndarray:
    """For each text, the number of runs of characters between spaces, tabs and line breaks.

    >>> word_counts(pa.chunked_array([["one  two\\n", "", "ba chữ ấy", " "]])).tolist()
    [2, 0, 3, 0]
    """
    counts = [np.zeros(0, np.int64)]
    for first in range(0, len(texts), _COUNTED_AT_ONCE):
        bounds, data = bounds_and_bytes(texts.slice(first, _COUNTED_AT_ONCE).cast(TEXT).combine_chunks())
        in_word = np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]] > ord(" ")
        bounds, starts_word = bounds - bounds[0], in_word.copy()
        starts_word[1:] &= ~in_word[:-1]
        starts = bounds[bounds < len(in_word)]
        starts_word[starts] = in_word[starts]
        counts.append(np.diff(np.searchsorted(np.flatnonzero(starts_word), bounds)))
    return np.concatenate(counts)
