"""From the keys of a whole corpus to its clusters of duplicates."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyarrow as pa

from ccrawl_dask.compute.engine import DEFAULT_MAX_BUFFER, StoredTable, store
from ccrawl_dask.passes.duplicates.components import connected_components, edges_between
from ccrawl_dask.passes.duplicates.keys import KEY_FIELDS, check_mode
from ccrawl_dask.passes.duplicates.similar import similar_pairs
from ccrawl_dask.passes.duplicates.survivors import choose_survivors
from ccrawl_dask.passes.scans import POSITION, Groups, Scanner

if TYPE_CHECKING:
    import dask.dataframe as dd

INPUT_SCHEMA = pa.schema(
    [
        *KEY_FIELDS,
        ("part", pa.int64()),
        ("rank", pa.int64()),
        ("url", pa.large_string()),
        ("canonical_url", pa.large_string()),
        ("fetch_time", pa.timestamp("us", "UTC")),
        ("against", pa.bool_()),
    ]
)


def find_duplicates(
    keys: dd.DataFrame | StoredTable, mode: str, *, max_buffer: int = DEFAULT_MAX_BUFFER
) -> StoredTable:
    """Find the clusters now. The result does not depend on the workers, or on how `keys` is partitioned.

    Args:
        keys: One row of `INPUT_SCHEMA` for each document. `part` and `rank` identify the document. `against`
            is true for a document of an earlier corpus, which is always preferred and is never in the result.
        mode: "text" joins documents with equal text. "near" also joins those with nearly the same text.
        max_buffer: How many rows may be in memory, for all workers together.

    Returns:
        One row of `RESULT_SCHEMA` for each document in a cluster of two or more, sorted by `part` and `rank`.
        `reason` and `duplicate_of` are null for the document that is kept.
    """
    check_mode(mode)
    scanner = Scanner(max_buffer)
    documents = _sorted_by_text(scanner, keys, mode)
    # From here on, a document is known by its position in `documents`.
    edges = scanner.groups(documents, "text_hash", _link_exact_copies, ["text_hash"])
    if mode == "near":
        edges += similar_pairs(scanner, documents)
    return choose_survivors(scanner, documents, connected_components(scanner, edges))


def _sorted_by_text(scanner: Scanner, keys: dd.DataFrame | StoredTable, mode: str) -> StoredTable:
    schema = pa.schema([field for field in INPUT_SCHEMA if mode == "near" or field.name != "minhash"])
    if not isinstance(keys, StoredTable):
        keys = store(keys, schema, max_buffer=scanner.max_buffer)
    # The later columns let the copies of one text spread over many partitions.
    by = ["text_hash", "part", "rank", "against", "url"]
    return scanner.sort(scanner.ranges(keys, _drop_blank_texts, schema.names), schema, by)


def _drop_blank_texts(keys: pa.Table) -> pa.Table:
    return keys.filter(keys["text_hash"].is_valid())


def _link_exact_copies(same_text: Groups) -> pa.Table:
    edges = edges_between(same_text.rows[POSITION].to_numpy(), same_text.first[POSITION].to_numpy())
    return edges.filter(~same_text.is_first)
