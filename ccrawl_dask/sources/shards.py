"""Where `mix` puts each document: in or out of the budget, in which split, and at which place of which shard.

All of it follows from a few numbers for each document, and from the seed. The client reads them in bounded tables.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import StoredTable, sort, store
from ccrawl_dask.dataset.totals import most_first
from ccrawl_dask.errors import UsageError
from ccrawl_dask.runner.steps import PART, RANK
from ccrawl_dask.schema import with_columns
from ccrawl_dask.sources.gather import PIECE, ROW
from ccrawl_dask.sources.mix_options import ALL, SelectionOptions
from ccrawl_dask.spellings import counted, format_size
from ccrawl_dask.text.words import mix
from ccrawl_dask.warc.plan import equals_previous

# `number` is a document's place in the whole input, `host` a hash, and `best` its value of the column `best_by`.
KEYS = pa.schema(
    [
        PIECE,
        ROW,
        *((name, pa.int64()) for name in ("number", "tokens", "size", "host")),
        ("language", pa.string()),
        ("best", pa.float64()),
    ]
)
PLACES = pa.schema(
    [
        PIECE,
        ROW,
        PART,
        RANK,
        KEYS.field("tokens"),
        *((name, pa.string()) for name in ("split", "reason", "detail")),
    ]
)
SPLITS = ("train", "validation")
OVER_BUDGET = "over_budget"
# `side` is a place in `SPLITS`, or `_LEFT_OUT`.
_SIDED, _LEFT_OUT = pa.schema([*KEYS, ("side", pa.int64()), ("lot", pa.int64())]), len(SPLITS)
_HOSTS = pa.schema({"lot": pa.int64(), "host": pa.int64(), "tokens": pa.int64()})
# Once a budget is this nearly full, no smaller document or host is taken in place of one that does not fit.
_TOLERANCE = 0.01
_SWAP_CHOICES = 1000
_RANGE_ROWS, _SKIPPED_A_PART, _MOST_SHARDS = 200_000, 200_000, 50_000
_sort = partial(sort, consume=True, max_buffer=1_000_000)


@dataclass(frozen=True)
class Layout:
    """The parts of a mix: first the shards of each split, and then parts with only the documents that are left out."""

    # All documents in their new order, and where each part starts among them and the last one ends.
    ordered: StoredTable
    edges: list[int]
    figures: dict[str, Any]

    def places(self, numbers: Iterable[int], by_language: bool) -> StoredTable:
        """The `PLACES` of the documents of these parts."""
        tasks = [
            self.ordered.rows_task(
                "place-rows",
                partial(_places, number, start - first, by_language),
                start,
                min(end, start + _RANGE_ROWS),
            )
            for number in numbers
            for first, end in [self.edges[number : number + 2]]
            for start in range(first, end, _RANGE_ROWS)
        ]
        return store(tasks, PLACES)


def laid_out(keys: StoredTable, options: SelectionOptions) -> Layout:
    """`keys` is released."""
    rows = store(keys.tasks("draw-lots", partial(_with_lots, options.seed)), _SIDED)
    keys.release()
    unfilled: dict[str, dict[str, int]] = {}
    if options.tokens:
        rows, unfilled = _within_budget(rows, options.tokens)
    hosts = _held_out(rows, options.validation, options.seed) if options.validation else np.zeros(0, np.int64)
    sided = rows.transform(partial(_for_the_shuffle, hosts, options.seed))
    rows.release()
    ordered = _sort(sided, ["side", "lot", "number"])
    totals, languages = [Counter[str]() for _ in range(_LEFT_OUT + 1)], Counter[str]()
    for groups in ordered.map("add-up", _sums, ["side", "language", "tokens", "size"]):
        for side, language, tokens, size, documents in groups:
            totals[side].update(documents=documents, tokens=tokens, size=size)
            languages[language] += tokens * (side != _LEFT_OUT)
    if not totals[0]["documents"]:
        has = "; ".join(f"{name} has {one['tokens']:,}" for name, one in unfilled.items())
        raise UsageError(
            f"no document fits in the budget of tokens{f' ({has})' if has else ''}, so nothing was written"
        )
    edges, splits = [0], {}
    for name, total in zip(SPLITS, totals, strict=False):
        if total["documents"]:
            edges += (ends := _shard_ends(ordered, edges[-1], total, options.shard_size))
            splits[name] = {"documents": total["documents"], "tokens": total["tokens"], "shards": len(ends)}
    edges += [
        min(start + _SKIPPED_A_PART, ordered.num_rows)
        for start in range(edges[-1], ordered.num_rows, _SKIPPED_A_PART)
    ]
    figures = {
        "tokens": languages.total(),
        "input_tokens": sum(total["tokens"] for total in totals),
        "splits": splits,
        "validation_hosts": len(hosts),
        "tokens_by_language": most_first(+languages),
        "unfilled": unfilled,
    }
    return Layout(ordered, edges, figures)


class _Filling:
    """Takes things in turn while they fit. One that does not fit is passed over, unless the budget is nearly full."""

    def __init__(self, budget: int) -> None:
        self.budget = self.room = budget
        self.offered, self._is_full = 0, False

    def take(self, sizes: np.ndarray) -> np.ndarray:
        is_taken, waiting = np.zeros(len(sizes), bool), np.arange(len(sizes))
        self.offered += int(sizes.sum())
        while len(waiting) and not self._is_full:
            fitting = waiting[: sizes[waiting].cumsum().searchsorted(self.room, "right")]
            is_taken[fitting], self.room = True, self.room - int(sizes[fitting].sum())
            waiting = waiting[len(fitting) :]
            self._is_full = bool(len(waiting)) and self.room <= _TOLERANCE * self.budget
            waiting = waiting[np.logical_or.accumulate(sizes[waiting] <= self.room)]
        return is_taken


class _TokenBudget(_Filling):
    """A budget of a few documents may have room that none fits. One swap for a larger document then fills it."""

    def __init__(self, budget: int) -> None:
        super().__init__(budget)
        # The size and the row number of the last documents that were taken, and of the first that were not.
        self._taken = self._passed_over = np.zeros((0, 2), np.int64)

    def take_rows(self, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        is_taken, documents = self.take(sizes), np.stack([sizes, rows], 1)
        self._taken = np.concatenate([self._taken, documents[is_taken]])[-_SWAP_CHOICES:]
        self._passed_over = np.concatenate([self._passed_over, documents[~is_taken]])[:_SWAP_CHOICES]
        return is_taken

    def swap(self) -> list[int]:
        """The row to give up and the row to take, or nothing."""
        rooms = self.room + self._taken[::-1, :1] - self._passed_over[:, 0]
        pairs = np.argwhere((rooms >= 0) & (rooms <= _TOLERANCE * self.budget))
        if self.room <= _TOLERANCE * self.budget or not len(pairs):
            return []
        given_up, taken = pairs[0]
        self.room = int(rooms[given_up, taken])
        return [self._taken[-1 - given_up, 1], self._passed_over[taken, 1]]


def _within_budget(
    rows: StoredTable, budgets: Mapping[str, int]
) -> tuple[StoredTable, dict[str, dict[str, int]]]:
    """The rows with their `side`, and for each budget that is not filled, how many tokens it has."""
    by: list[str | tuple[str, str]] = [("best", "descending"), "lot", "number"]
    rows = _sort(rows, by if ALL in budgets else ["language", *by])
    fillings = {name: _TokenBudget(budget) for name, budget in budgets.items()}
    # For each range of rows, the few places where it changes between taken and not are all that a task needs.
    changes, start = dict[range, np.ndarray](), 0
    for table in rows.tables(["language", "tokens"], _RANGE_ROWS):
        tokens, is_taken = table["tokens"].to_numpy(), np.zeros(len(table), bool)
        for name, filling in fillings.items():
            own = slice(None) if name == ALL else pc.equal(table["language"], name).to_numpy()
            is_taken[own] = filling.take_rows((start + np.arange(len(table)))[own], tokens[own])
        changes[range(start, start := start + len(table))] = np.flatnonzero(np.diff(is_taken, prepend=False))
    for row in (int(row) for filling in fillings.values() for row in filling.swap()):
        span = next(span for span in changes if row in span)
        changes[span] = np.setxor1d(changes[span], [row - span.start, row - span.start + 1])
    tasks = [
        rows.rows_task("apply-budget", partial(_with_sides, places), span.start, span.stop)
        for span, places in changes.items()
    ]
    sided = store(tasks, _SIDED)
    rows.release()
    return sided, {
        name: {"budget": one.budget, "tokens": one.offered, "taken": one.budget - one.room}
        for name, one in fillings.items()
        if one.offered < one.budget or one.room > _TOLERANCE * one.budget
    }


def _held_out(rows: StoredTable, share: float, seed: int) -> np.ndarray:
    """The hosts of the validation split, sorted. They are drawn at random, and one that is too large is passed over."""
    partial_sums = store(
        rows.tasks("add-up-hosts", partial(_host_sums, seed), ["host", "tokens", "side"]), _HOSTS
    )
    hosts = _sort(partial_sums, ["lot"], finish=_joined_sums)
    if hosts.num_rows == 1:
        raise UsageError(
            "validation holds out whole hosts, and all the documents are of one host: leave it out"
        )
    filling = _Filling(round(share * sum(hosts.map("add-up", _all_tokens, ["tokens"]))))
    taken, smallest = [np.zeros(0, np.int64)], _HOSTS.empty_table()
    for table in filter(len, hosts.tables()):
        is_taken = filling.take(table["tokens"].to_numpy())
        taken.append(table["host"].to_numpy()[is_taken])
        smallest = pa.concat_tables([smallest, table.filter(~is_taken)]).sort_by("tokens")[:1]
    found = np.concatenate(taken)
    # One more host is taken if that comes nearer to the share, or if there is no other. One must stay for training.
    for host in smallest.to_pylist() if len(found) + 1 < hosts.num_rows else ():
        if not len(found) or host["tokens"] < 2 * filling.room:
            found = np.append(found, host["host"])
    return np.sort(found)


def _shard_ends(ordered: StoredTable, first: int, total: Mapping[str, int], shard_size: int) -> list[int]:
    """Cut the split that starts at the row `first` into shards of even size."""
    count = min(total["documents"], -(-total["size"] // shard_size))
    if count > _MOST_SHARDS:
        raise UsageError(
            f"shard_size {format_size(shard_size)} would give {counted(count, 'shard')}, and the limit is "
            f"{_MOST_SHARDS:,}: give a larger size, such as 500MB"
        )
    limits = np.arange(1, count) * (total["size"] / count)
    ends, before, start = {first + total["documents"]}, 0, 0
    for table in ordered.tables(["size"], _RANGE_ROWS) if count > 1 else ():
        sizes = table["size"].to_numpy()[max(0, first - start) : max(0, first + total["documents"] - start)]
        sums = before + sizes.cumsum()
        own = limits[(limits > before) & (limits <= before + sizes.sum())]
        # A document goes to the shard in which its middle lies.
        ends.update((max(first, start) + (sums - sizes / 2).searchsorted(own)).tolist())
        before, start = before + int(sizes.sum()), start + len(table)
    return sorted(ends - {first})


def _lots(values: pa.ChunkedArray, seed: int, purpose: int) -> np.ndarray:
    """Random numbers that differ for different values."""
    [salt] = np.random.SeedSequence([seed, purpose]).generate_state(1, np.uint64)
    return mix(mix(values.to_numpy().astype(np.uint64) ^ salt) + salt).view(np.int64)


def _with_lots(seed: int, keys: pa.Table) -> pa.Table:
    return with_columns(keys, side=np.zeros(len(keys), np.int64), lot=_lots(keys["number"], seed, 0))


def _with_sides(changes: np.ndarray, rows: pa.Table) -> pa.Table:
    is_taken = changes.searchsorted(np.arange(len(rows)), "right") % 2
    return with_columns(rows, side=np.where(is_taken, 0, _LEFT_OUT))


def _host_sums(seed: int, rows: pa.Table) -> pa.Table:
    rows = rows.filter(pc.equal(rows["side"], 0))
    return _joined_sums(with_columns(rows, lot=_lots(rows["host"], seed, 1)).sort_by("lot"))


def _joined_sums(rows: pa.Table) -> pa.Table:
    starts = np.flatnonzero(~equals_previous(rows, ["lot"]))
    tokens = np.add.reduceat(rows["tokens"].to_numpy(), starts) if len(rows) else np.zeros(0, np.int64)
    return with_columns(rows.take(starts), tokens=tokens).select(_HOSTS.names)


def _all_tokens(rows: pa.Table) -> int:
    return int(rows["tokens"].to_numpy().sum())


def _for_the_shuffle(hosts: np.ndarray, seed: int, rows: pa.Table) -> pa.Table:
    sides = rows["side"].to_numpy()
    is_held_out = (sides == 0) & np.isin(rows["host"].to_numpy(), hosts)
    # New lots, or a language with a small budget would have all its documents at the start.
    return with_columns(rows, side=sides + is_held_out, lot=_lots(rows["number"], seed, 2))


def _sums(rows: pa.Table) -> list[tuple[Any, ...]]:
    sums = rows.group_by(["side", "language"], use_threads=False).aggregate(
        [("tokens", "sum"), ("size", "sum"), ([], "count_all")]
    )
    return [tuple(group.values()) for group in sums.to_pylist()]


def _places(number: int, first_rank: int, by_language: bool, rows: pa.Table) -> pa.Table:
    is_left_out = pc.equal(rows["side"], _LEFT_OUT)
    detail = "the budget is full"
    if by_language:
        detail = pc.binary_join_element_wise("no budget is left for the language", rows["language"], " ")
    return with_columns(
        rows,
        part=np.full(len(rows), number),
        rank=first_rank + np.arange(len(rows)),
        split=pa.array([*SPLITS, None]).take(rows["side"]),
        reason=pc.if_else(is_left_out, OVER_BUDGET, None),
        detail=pc.if_else(is_left_out, detail, None),
    )
