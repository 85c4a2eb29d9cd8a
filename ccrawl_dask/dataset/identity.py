"""A fingerprint of a set of locations, so that a resume can refuse another input."""

from __future__ import annotations

import functools
import hashlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.schema import INPUT_URL
from ccrawl_dask.warc.plan import KEY


def describe_locations(stored: StoredTable, with_digests: bool) -> dict[str, Any]:
    """The same for the same locations in any order, file format or partitioning."""
    optional = ["digest"] if with_digests else []
    optional += [name for name in stored.schema.names if name == INPUT_URL.name]
    sums = stored.map(
        "hash-locations", functools.partial(_hash_sums, optional=optional), [*KEY, *optional, "times"]
    )
    count, *totals = map(sum, zip(*sums, strict=True))
    names = [f"{name}_fingerprint" for name in ("locations", *optional)]
    return {
        "locations": count,
        **{name: f"{one % 2**64:016x}" for name, one in zip(names, totals, strict=True)},
    }


def _hash_sums(table: pa.Table, optional: list[str]) -> list[int]:
    hashes, times = _text_hashes(table["filename"]), table["times"].to_numpy().astype(np.uint64)
    for name in ("offset", "length"):
        hashes = _mix(hashes ^ table[name].to_numpy().astype(np.uint64))
    columns = [np.uint64(1), hashes, *(_mix(hashes ^ _text_hashes(table[name])) for name in optional)]
    return [int((column * times).sum()) for column in columns]


def _text_hashes(column: pa.ChunkedArray) -> np.ndarray:
    encoded = pc.dictionary_encode(pc.fill_null(column, "").combine_chunks())
    texts = encoded.dictionary.cast(pa.large_binary()).to_pylist()
    digests = b"".join([hashlib.blake2b(text, digest_size=8).digest() for text in texts])
    return np.frombuffer(digests, "<u8")[encoded.indices.to_numpy()]


def _mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
