"""Dividing locations into parts, with repeats and copies marked, and their fingerprint. Their order does not matter."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.schema import TEXT, with_columns
from ccrawl_dask.sources.carried import carried_fields
from ccrawl_dask.text.words import mix
from ccrawl_dask.warc.plan import KEY, equals_previous, sorted_by

# Each planned row has three boolean columns:
#   repeat: it is the same location as the previous row.
#   copy: an earlier location has the same digest.
#   later: a later location has the same digest.
Key = tuple[str, int, int]
# The file name of a row that only stands for a payload which the dataset holds. It sorts before any other, so
# every location with its digest is a copy.
HELD = ""


def planned_parts(
    stored: StoredTable, part_size: int, dedup_digest: bool, release: bool = True
) -> Iterator[pa.Table]:
    """Each part's rows in file and offset order: `part_size` distinct locations, and their repeats."""
    ordered = sorted_by(stored, finish=_mark_repeats)
    if release:
        stored.release()
    if dedup_digest:
        ordered = _mark_copies(ordered)
    try:
        tables = (table.filter(pc.not_equal(table["filename"], HELD)) for table in ordered.tables())
        yield from _cut(filter(len, tables), part_size)
    finally:
        ordered.release()


def _mark_repeats(table: pa.Table) -> pa.Table:
    repeat = equals_previous(table, KEY)
    # A repeat is not also a copy.
    digests = pc.if_else(repeat, pa.scalar(None, table["digest"].type), table["digest"])
    unmarked = np.zeros(len(table), bool)
    return with_columns(table, digest=digests, repeat=repeat, copy=unmarked, later=unmarked)


def _mark_copies(ordered: StoredTable) -> StoredTable:
    if not ordered.has_values("digest"):
        return ordered
    # One digest may have more copies than fit in memory, so its rows may be in several partitions. The first
    # and last rows of all partitions show whether a digest continues in another one.
    by_digest = sorted_by(ordered, ("digest", *KEY))
    ordered.release()
    ends: dict[str, list[Key]] = {}
    for rows in by_digest.map("read-ends", _end_rows, ["digest", *KEY]):
        for digest, key in rows:
            ends.setdefault(digest, []).append(key)
    marked = by_digest.transform(
        partial(_mark, {digest: (keys[0], keys[-1]) for digest, keys in ends.items()})
    )
    by_digest.release()
    try:
        return sorted_by(marked, (*KEY, "repeat"))
    finally:
        marked.release()


def _end_rows(table: pa.Table) -> list[tuple[str, Key]]:
    rows = table[:1].to_pylist() + table[-1:].to_pylist()
    return [(row["digest"], (row["filename"], row["offset"], row["length"])) for row in rows if row["digest"]]


def _mark(ends: dict[str, tuple[Key, Key]], table: pa.Table) -> pa.Table:
    copy = equals_previous(table, ["digest"])
    later = np.roll(copy, -1)
    for digest, key in _end_rows(table[:1])[:1]:
        copy[0] = key != ends[digest][0]
    for digest, key in _end_rows(table[-1:])[:1]:
        later[-1] = key != ends[digest][1]
    return with_columns(table, copy=copy, later=later)


def _cut(ordered: Iterator[pa.Table], part_size: int) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    seen = 0
    for table in ordered:
        firsts = np.flatnonzero(~table["repeat"].to_numpy())
        start = 0
        for cut in firsts[-seen % part_size :: part_size].tolist():
            if held or cut:
                yield pa.concat_tables([*held, table[start:cut]])
            held, start = [], cut
        held.append(table[start:])
        seen += len(firsts)
    if held:
        yield pa.concat_tables(held)


def describe_locations(stored: StoredTable, with_digests: bool) -> dict[str, Any]:
    """The same for the same locations in any order, file format or partitioning."""
    optional = ["digest"] if with_digests else []
    optional += [field.name for field in carried_fields(stored.schema)]
    sums = stored.map("hash-locations", partial(_hash_sums, optional=optional), [*KEY, *optional, "times"])
    count, *totals = map(sum, zip(*sums, strict=True))
    names = [f"{name}_fingerprint" for name in ("locations", *optional)]
    return {
        "locations": count,
        **{name: f"{one % 2**64:016x}" for name, one in zip(names, totals, strict=True)},
    }


def _hash_sums(table: pa.Table, optional: list[str]) -> list[int]:
    hashes, times = _text_hashes(table["filename"]), table["times"].to_numpy().astype(np.uint64)
    for name in ("offset", "length"):
        hashes = mix(hashes ^ table[name].to_numpy().astype(np.uint64))
    columns = [np.uint64(1), hashes, *(mix(hashes ^ _text_hashes(table[name])) for name in optional)]
    return [int((column * times).sum()) for column in columns]


def _text_hashes(column: pa.ChunkedArray) -> np.ndarray:
    encoded = pc.dictionary_encode(pc.fill_null(as_texts(column), "").combine_chunks())
    texts = encoded.dictionary.cast(pa.large_binary()).to_pylist()
    digests = b"".join([hashlib.blake2b(text, digest_size=8).digest() for text in texts])
    return np.frombuffer(digests, "<u8")[encoded.indices.to_numpy()]


def as_texts(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of any type as texts that differ where its values do."""
    if pa.types.is_integer(column.type) or column.type in (TEXT, pa.string(), pa.float64(), pa.bool_()):
        return column.cast(TEXT)
    return pa.chunked_array([pa.array(map(repr, column.to_pylist()), TEXT)])
