"""Letting the next copy of a payload take the place of a survivor that gave no document.

With `dedup_digest`, only the first location of each digest in file and offset order is fetched: the survivor.
A digest is open while its survivor has failed and no copy has replaced it. Copies are in the survivor's part
or a later one, so parts are taken in order, and each hands the open digests to the next.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.reasons import DUPLICATE, NO_PAYLOAD, UNAVAILABLE
from ccrawl_dask.runner.fragments import Fragments
from ccrawl_dask.runner.source import Replacements
from ccrawl_dask.runner.work import TaskResult
from ccrawl_dask.schema import with_columns
from ccrawl_dask.sources.plan import read_plan


def with_duplicates_marked(index: pa.Table) -> Callable[[pa.Table], pa.Table]:
    """A function that drops all but the part's first document of each digest that the records themselves state."""
    digests = index["content_digest"].to_pandas()
    is_duplicate = digests.duplicated() & digests.fillna("").ne("") & pc.is_null(index["reason"]).to_numpy()
    ranks = index["rank"].filter(pa.array(is_duplicate, pa.bool_())).combine_chunks()

    def marked(rows: pa.Table) -> pa.Table:
        found = pc.is_in(rows["rank"], ranks)
        reasons = pc.if_else(found, DUPLICATE, rows["reason"])
        return with_columns(
            rows, reason=reasons, detail=pc.if_else(found, rows["content_digest"], rows["detail"])
        )

    return marked


def replace_survivors(
    fragments: Fragments, convert: Callable[[pa.Table], TaskResult], inherited: frozenset[str]
) -> Replacements:
    """Fetch the copies that a part needs, given the digests that earlier parts left open."""
    involved = pa.concat_tables(
        rows.filter(pc.or_(rows["copy"], rows["later"]))
        for rows in read_plan(fragments.folder, fragments.number)
    )
    chains = involved.select(["rank", "digest", "copy", "later"]).to_pylist()
    tried: set[int] = set()
    fetched, ahead = TaskResult(), 1
    while True:
        outcomes = fragments.indexed().index
        reasons = dict(zip(outcomes["rank"].to_pylist(), outcomes["reason"].to_pylist(), strict=True))
        still_open, promoted, waiting = _walk(chains, reasons, inherited)
        wanted = [] if fetched.host_down else _next_copies(chains, reasons, waiting, tried, ahead)
        if not wanted:
            opened, closed = sorted(still_open - inherited), sorted(inherited - still_open)
            return Replacements(promoted, opened, closed, bool(waiting), fetched)
        fetched.add(convert(involved.filter(pc.is_in(involved["rank"], pa.array(wanted)))))
        tried.update(wanted)
        # One copy at a time wastes nothing, but a thousand copies of one redirect would take a thousand rounds.
        ahead *= 2


def _walk(
    chains: list[dict], reasons: dict[int, str | None], inherited: frozenset[str]
) -> tuple[set[str], list[int], dict[str, int]]:
    """The digests left open, the copies that count, and the rank at which each undecided digest waits."""
    still_open, promoted, waiting = set(inherited), [], {}
    for row in chains:
        rank, digest = row["rank"], row["digest"]
        if row["copy"]:
            if digest not in still_open:
                continue
            promoted.append(rank)
        still_open.discard(digest)
        reason = reasons.get(rank, UNAVAILABLE)
        if reason == UNAVAILABLE:
            waiting[digest] = rank
        elif reason in NO_PAYLOAD and row["later"]:
            still_open.add(digest)
    return still_open, promoted, waiting


def _next_copies(
    chains: list[dict], reasons: dict[int, str | None], waiting: dict[str, int], tried: set[int], ahead: int
) -> list[int]:
    copies = {row["rank"] for row in chains if row["copy"]}
    # A survivor that is waiting has had its try in this run, and so has a copy in `tried`.
    firsts = {digest: rank for digest, rank in waiting.items() if rank in copies and rank not in tried}
    taken: Counter[str] = Counter()
    wanted = []
    for row in chains:
        rank, digest = row["rank"], row["digest"]
        due = digest in firsts and rank >= firsts[digest] and taken[digest] < ahead
        if due and reasons.get(rank, UNAVAILABLE) == UNAVAILABLE:
            taken[digest] += 1
            wanted.append(rank)
    return wanted
