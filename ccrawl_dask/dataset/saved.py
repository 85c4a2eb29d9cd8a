"""What earlier runs saved of a part that is not final, so that this run fetches only the rest.

The rows are in fragments. If the part was assembled before, they may also be in its files in `data/` and
`skipped/`, which is all that is left when a finished part has to be made again.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.dataset.folder import DATA, SKIPPED, Folder, part_name
from ccrawl_dask.dataset.fragments import RANK, UNCONFIRMED, fragments_of, write_fragment
from ccrawl_dask.dataset.plan import LOCATION_COLUMNS, cited, read_plan
from ccrawl_dask.errors import DamagedError
from ccrawl_dask.reasons import DUPLICATE, REPEATED, UNAVAILABLE

SAVED = pa.schema([RANK, ("reason", pa.string())])


def saved_in_fragments(
    folder: Folder, number: int, redo: Collection[str] = (), repair: bool = False
) -> pa.Table:
    """The `rank` and `reason` of the rows that need no new request. Those with a reason in `redo` do need one.

    With `repair`, those rows are removed, and so are damaged and unconfirmed fragments.
    """
    found, useless = [SAVED.empty_table()], []
    for name in fragments_of(folder, number):
        try:
            # All of it when repairing, so that damage shows now and not when the part is assembled.
            rows = (
                None
                if name.endswith(UNCONFIRMED)
                else folder.read_table(name, None if repair else SAVED.names)
            )
        except DamagedError:
            rows = None
        if rows is None or not set(SAVED.names) <= set(rows.column_names):
            useless.append(name)
            continue
        kept = _without(rows, redo)
        if repair and len(kept) < len(rows):
            folder.write_table(name, kept, "lz4")
        found.append(_without(kept.select(SAVED.names), [UNAVAILABLE]))
    if repair:
        folder.remove(*useless)
    return pa.concat_tables(found)


def saved_rows(
    folder: Folder, number: int, redo: Collection[str] = (), restore: pa.Schema | None = None
) -> pa.Table:
    """As `saved_in_fragments`, with the rows that only the part's assembled files have.

    With `restore`, the schema of a fragment, the fragments are repaired and those rows are copied into them.
    """
    saved = saved_in_fragments(folder, number, redo, restore is not None)
    names = [part_name(kind, number) for kind in (DATA, SKIPPED)]
    for name in filter(folder.exists, names):
        planned = _planned(folder, number)
        planned = planned.filter(pc.invert(pc.is_in(planned["rank"], saved["rank"].combine_chunks())))
        # What cannot be read from a damaged file is fetched again.
        with contextlib.suppress(DamagedError):
            wanted = _wanted(folder, name, planned, redo)
            if restore is not None:
                _copy_to_fragments(folder, number, name, wanted, restore)
            saved = pa.concat_tables([saved, wanted.select(SAVED.names)])
    return saved


def _without(rows: pa.Table, reasons: Collection[str]) -> pa.Table:
    return rows.filter(pc.invert(pc.is_in(rows["reason"], pa.array(list(reasons), pa.string()))))


def _planned(folder: Folder, number: int) -> pa.Table:
    """Each distinct location of the plan with its rank, spelled as the dataset spells it."""
    tables = []
    for rows in read_plan(folder, number, ["filename", "offset", "length", "repeat"]):
        rows = rows.filter(pc.invert(rows["repeat"]))
        tables.append(pa.table({**cited(rows), "rank": rows["rank"]}))
    return pa.concat_tables(tables)


def _wanted(folder: Folder, name: str, planned: pa.Table, redo: Collection[str]) -> pa.Table:
    """The rows of an assembled file that are worth keeping: their `row` in it, `rank` and `reason`."""
    is_data = name.startswith(DATA)
    with folder.parquet(name) as file:
        if not set(LOCATION_COLUMNS) <= set(file.schema_arrow.names):
            raise folder.damaged(name, "it has other columns than were written")
        rows = file.read(LOCATION_COLUMNS if is_data else [*LOCATION_COLUMNS, "reason"], use_threads=False)
    if is_data:
        rows = rows.append_column("reason", pa.nulls(len(rows), pa.string()))
    rows = rows.append_column("row", [np.arange(len(rows))])
    # Assembly works the repeats and duplicates out again.
    rows = _without(rows, [*redo, UNAVAILABLE, REPEATED, DUPLICATE])
    wanted = rows.join(planned, LOCATION_COLUMNS, join_type="inner", use_threads=False).sort_by("row")
    # Two signed URLs of one file are spelled alike, so neither row can be matched to its rank.
    places, counts = np.unique(wanted["row"].to_numpy(), return_counts=True)
    return wanted.filter(np.isin(wanted["row"].to_numpy(), places[counts == 1])).select(["row", *SAVED.names])


def _copy_to_fragments(folder: Folder, number: int, name: str, wanted: pa.Table, schema: pa.Schema) -> None:
    places, first = wanted["row"].to_numpy(), 0
    for rows in folder.read_batches(name) if len(wanted) else ():
        inside = (places >= first) & (places < first + len(rows))
        taken, first = rows.take(places[inside] - first), first + len(rows)
        if len(taken):
            taken = pa.concat_tables([schema.empty_table(), taken], promote_options="default")
            write_fragment(folder, number, taken.append_column(RANK, wanted["rank"].filter(inside)))
