"""Pairs of documents with nearly the same text: bands suggest the pairs, and whole signatures confirm them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.passes.duplicates.components import EDGES, edges_between
from ccrawl_dask.passes.duplicates.keys import BANDS, KEY_FIELDS, SIGNATURE_BYTES, signature_matrix
from ccrawl_dask.passes.scans import POSITION, Groups, Scanner
from ccrawl_dask.text.words import mix

if TYPE_CHECKING:
    from dask.delayed import Delayed

# The share of two signatures that must agree, which estimates the texts' Jaccard similarity. FineWeb's bands
# aim at this similarity, but without the check they would also join 5% of the pairs at 0.5.
MIN_SIMILARITY = 0.75

_BAND_ROWS = pa.schema([("bucket", pa.int64()), ("next_band", pa.uint32()), ("document", pa.int64())])
_MINHASH = pa.schema(KEY_FIELDS).field("minhash")
_BAND_SALTS = mix(np.arange(BANDS, dtype=np.uint64)).view(np.int64)


def similar_pairs(scanner: Scanner, documents: StoredTable) -> list[Delayed]:
    """Tasks that give `EDGES` between positions in `documents`, which is sorted by `text_hash`.

    Documents that share a band are in one bucket. Each is compared only with the one before it there, so a
    bucket of any size costs one comparison for each document. A bucket is ordered by the start of the next
    band, which puts the documents that are most alike side by side.
    """
    band_rows = scanner.groups(documents, "text_hash", _split_into_bands, ["text_hash", "minhash"])
    buckets = scanner.sort(band_rows, _BAND_ROWS, _BAND_ROWS.names)
    candidates = scanner.ranges(buckets, _pair_neighbors, ["bucket", "document"], overlap=1)
    by_larger = scanner.sort(candidates, EDGES, EDGES.names, finish=_distinct)
    del buckets, candidates  # frees the largest table before the next ones are made
    with_signature = scanner.look_up(by_larger, "larger", documents, ["minhash"], _add_signature)
    by_smaller = scanner.sort(with_signature, EDGES.append(_MINHASH), ["smaller", "larger"])
    return scanner.look_up(by_smaller, "smaller", documents, ["minhash"], _compare_signatures)


def _split_into_bands(same_text: Groups) -> pa.Table:
    # The first document with each text stands for all its copies.
    rows = same_text.rows.filter(same_text.is_first).drop_null()
    bands = signature_matrix(rows["minhash"]).view("<i8")
    next_bands = np.roll(bands, -1, axis=1).astype(np.uint32)
    documents = np.repeat(rows[POSITION].to_numpy(), BANDS)
    return pa.table([(bands ^ _BAND_SALTS).ravel(), next_bands.ravel(), documents], schema=_BAND_ROWS)


def _pair_neighbors(rows: pa.Table) -> pa.Table:
    buckets, documents = rows["bucket"].to_numpy(), rows["document"].to_numpy()
    same = buckets[1:] == buckets[:-1]
    return edges_between(documents[1:][same], documents[:-1][same])


def _distinct(pairs: pa.Table) -> pa.Table:
    """Sorted pairs without their repeats."""
    larger, smaller = pairs["larger"].to_numpy(), pairs["smaller"].to_numpy()
    return pairs.filter((np.diff(larger, prepend=-1) != 0) | (np.diff(smaller, prepend=-1) != 0))


def _add_signature(pairs: pa.Table, larger: pa.Table) -> pa.Table:
    return pairs.append_column(_MINHASH, larger["minhash"])


def _compare_signatures(pairs: pa.Table, smaller: pa.Table) -> pa.Table:
    agreeing = (signature_matrix(pairs["minhash"]) == signature_matrix(smaller["minhash"])).sum(axis=1)
    return pairs.select(EDGES.names).filter(agreeing >= MIN_SIMILARITY * SIGNATURE_BYTES)
