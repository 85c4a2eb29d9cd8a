"""From the keys of a whole corpus to its duplicates.

Documents that share a band are linked, and each connected set of them goes to one task. There they are taken best
first, and each is compared with those that were kept before it. So every removed document resembles its own survivor,
and a chain of small changes does not shrink to one document.
"""

from __future__ import annotations

from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ccrawl_dask.compute.engine import DEFAULT_MAX_BUFFER, StoredTable
from ccrawl_dask.passes.duplicates.components import as_stars, connected_components, edges_between
from ccrawl_dask.passes.duplicates.survivors import DECISIONS, MEMBER_ORDER, as_members, choose_survivors
from ccrawl_dask.passes.scans import POSITION, Reader, Scanner, results

_BAND_ROWS = pa.schema({"band": pa.int64(), "document": pa.int64()})
# So few documents go to one task without being linked first, which gives the same result.
_FEW_DOCUMENTS = 20_000


def find_duplicates(
    keys: StoredTable, threshold: float | None, max_buffer: int = DEFAULT_MAX_BUFFER
) -> StoredTable:
    """One row of `DECISIONS` for each document that is removed, or that stands for one which is.

    The result does not depend on the workers, or on how `keys` is partitioned.

    Args:
        keys: For each document: `KEYS`, `part`, `rank`, `url`, `canonical_url`, `fetch_time`, and whether it is of a
            corpus to compare `against`. Such a document always survives, and is never in the result.
        threshold: The similarity from which a document is a near duplicate. With None, only equal texts are.
        max_buffer: How many rows may be in memory, for all workers together.
    """
    scanner = Scanner(max_buffer)
    if keys.num_rows <= min(_FEW_DOCUMENTS, max_buffer):
        return scanner.store(
            [keys.range_task("choose-survivors", partial(_among_all, threshold), 0, keys.num_rows)], DECISIONS
        )
    columns = ["text_hash"] if threshold is None else ["text_hash", "bands"]
    bands = scanner.sort(scanner.ranges(keys, _split_into_bands, columns), _BAND_ROWS, _BAND_ROWS.names)
    components = connected_components(scanner, scanner.ranges(bands, _link_neighbors, overlap=1))
    bands.release()
    schema = as_members(pa.array([], pa.int64()), keys.schema.empty_table()).schema
    members = scanner.sort(
        scanner.look_up(components, "node", keys, keys.schema.names, _members), schema, MEMBER_ORDER
    )
    starts = [
        start
        for found in results(scanner.ranges(members, _first_new_set, ["set"], overlap=1))
        for start in found
    ]
    choose = partial(choose_survivors, threshold)
    ranges = pairwise([0, *starts, members.num_rows])
    return scanner.store(
        [members.range_task("choose-survivors", choose, *edges) for edges in ranges], DECISIONS
    )


def _among_all(threshold: float | None, read: Reader) -> pa.Table:
    keys = pa.concat_tables(read())
    keys = keys.filter(keys["text_hash"].is_valid())
    members = as_members(np.zeros(len(keys), np.int64), keys).sort_by(
        [(name, "ascending") for name in MEMBER_ORDER]
    )
    return choose_survivors(threshold, lambda: iter([members]))


def _split_into_bands(keys: pa.Table) -> pa.Table:
    """With no `bands`, half of the text's hash serves as the only one."""
    has_bands = "bands" in keys.column_names
    keys = keys.filter(keys["text_hash"].is_valid())
    if not len(keys):
        return _BAND_ROWS.empty_table()
    values = b"".join(keys["bands" if has_bands else "text_hash"].to_pylist())
    bands = np.frombuffer(values, "<i8").reshape(len(keys), -1)[:, : None if has_bands else 1]
    return pa.table([bands.ravel(), np.repeat(keys[POSITION].to_numpy(), bands.shape[1])], schema=_BAND_ROWS)


def _link_neighbors(rows: pa.Table) -> pa.Table:
    bands, documents = rows["band"].to_numpy(), rows["document"].to_numpy()
    same = (bands[1:] == bands[:-1]) & (documents[1:] != documents[:-1])
    return as_stars(edges_between(documents[1:][same], documents[:-1][same]))


def _members(components: pa.Table, keys: pa.Table) -> pa.Table:
    return as_members(components["component"], keys)


def _first_new_set(members: pa.Table) -> list[int]:
    changes = np.flatnonzero(np.diff(members["set"].to_numpy()))[:1] + 1
    return list(members[POSITION].to_numpy()[changes].tolist())
