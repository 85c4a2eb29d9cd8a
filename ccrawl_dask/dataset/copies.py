"""Letting the next copy of a payload take the place of a survivor that gave no document.

The survivor is a digest's first location in file and offset order, so its copies are in its own part or a
later one. Parts are therefore settled in order, each handing the digests that are still open to the next.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.dataset.folder import PLAN, part_name
from ccrawl_dask.dataset.fragments import fragments_of, read_outcomes
from ccrawl_dask.dataset.parts import ranked
from ccrawl_dask.dataset.work import Export, Worked, convert_chunk
from ccrawl_dask.reasons import NO_PAYLOAD, UNAVAILABLE


@dataclass(frozen=True)
class Settlement:
    """Which copies of one part count, and what it hands on."""

    # Ranks of the copies that stand in for an earlier one.
    promoted: list[int] = field(default_factory=list)
    opened: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)
    # A passing failure leaves it unknown whether some later copy is needed.
    undecided: bool = False
    worked: Worked = field(default_factory=Worked)


def settle(export: Export, number: int, inherited: frozenset[str]) -> Settlement:
    """Fetch the copies that part `number` needs, given the digests that earlier parts left open."""
    part = ranked(export.folder.read_table(part_name(PLAN, number)))
    chains = (
        part.filter(pc.or_(part["copy"], part["later"]))
        .select(["rank", "digest", "copy", "later"])
        .to_pylist()
    )
    tried: set[int] = set()
    worked, ahead = Worked(), 1
    while True:
        outcomes = read_outcomes(export.folder, fragments_of(export.folder, number))
        reasons = dict(zip(outcomes["rank"].to_pylist(), outcomes["reason"].to_pylist(), strict=True))
        still_open, promoted, waiting = _walk(chains, reasons, inherited)
        wanted = [] if worked.host_down else _next_copies(chains, reasons, waiting, tried, ahead)
        if not wanted:
            opened, closed = sorted(still_open - inherited), sorted(inherited - still_open)
            return Settlement(promoted, opened, closed, bool(waiting), worked)
        more = convert_chunk(export, number, part.take(pa.array(wanted)))
        worked = Worked(worked.record_bytes + more.record_bytes, more.failure or worked.failure)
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
