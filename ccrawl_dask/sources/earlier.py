"""What an earlier export has of some locations: for the same URL and digest, a row or a kept record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from ccrawl_dask.compute.engine import StoredTable, sort, store, task
from ccrawl_dask.dataset.folder import RECORDS, SKIPPED, Folder, part_number
from ccrawl_dask.dataset.open import Dataset, RowRange
from ccrawl_dask.errors import DamagedError
from ccrawl_dask.reasons import NOT_READ
from ccrawl_dask.schema import TEXT, conformed, document_fields, text_hashes, with_columns
from ccrawl_dask.sources.gather import PIECE, ROW
from ccrawl_dask.sources.kept import KEPT
from ccrawl_dask.sources.parts import as_texts
from ccrawl_dask.sources.plan import LOCATION_COLUMNS, cited, location_keys, read_plan
from ccrawl_dask.warc.plan import KEY, LOCATIONS, equals_previous

# Where the earlier export has a record, and the location that this came from.
RECORD_PLACE = pa.schema([*KEPT, *(LOCATIONS.field(name).with_name(f"#{name}") for name in KEY)])
_PAGE, _KEY, _IS_NEW = pa.field("#page", pa.int64()), pa.field("#key", TEXT), pa.field("#is new", pa.bool_())
# These say nothing about the payload, so the page is read again.
_NOT_REUSED = sorted(NOT_READ | {"not_response", "revisit"})


@dataclass(frozen=True)
class Earlier:
    dataset: Dataset
    # Whether its rows are what this job would make. If not, only its kept records are of use.
    has_rows: bool
    # The columns, beside the URL and the digest, in which a location must equal its row.
    also_equal: Sequence[pa.Field] = ()

    @cached_property
    def pieces(self) -> list[RowRange]:
        """Its documents in pieces for one task each, and then its skipped rows in whole files."""
        documents = [piece for part in self.dataset.parts for piece in part.split()]
        return [*documents, *self.dataset.skipped().parts] if self.has_rows else []

    @property
    def document_pieces(self) -> int:
        return sum(not piece.file.name.startswith(SKIPPED) for piece in self.pieces)

    def matched(self, locations: Sequence[Delayed], schema: pa.Schema) -> StoredTable:
        """These locations, each with `PIECE` and `ROW` if a row serves it, and `RECORD_PLACE` if a record does."""
        folder, found = self.dataset.folder, [PIECE, ROW, *RECORD_PLACE]
        both = pa.schema([*schema, *found, _PAGE, _KEY, _IS_NEW])
        tasks = [task("read-locations", partial(_new_keys, both, self.also_equal), one) for one in locations]
        for number, piece in enumerate(self.pieces):
            tasks.append(task("read-earlier", partial(_row_keys, both, self.also_equal, number, piece)))
        if not self.has_rows:
            names = folder.part_files(RECORDS).values()
            tasks += [task("read-index", partial(_record_keys, both, folder, name)) for name in names]
        # Of several equal captures, the first in the dataset serves.
        by = [_PAGE.name, _KEY.name, _IS_NEW.name, PIECE.name, ROW.name, "kept_part", "kept_offset"]
        finish = partial(_with_matches, schema.names, [field.name for field in found])
        return sort(store(tasks, both), by, together=1, finish=finish, consume=True, max_buffer=1_000_000)


def _keyed(schema: pa.Schema, rows: pa.Table, texts: list[pa.ChunkedArray], is_new: bool) -> pa.Table:
    """`texts` start with the URL and the digest. A row that lacks either matches nothing."""
    columns = [
        *(one.cast(TEXT) for one in texts[:2]),
        *(pc.fill_null(as_texts(one), "\0") for one in texts[2:]),
    ]
    keys = pc.binary_join_element_wise(*columns, pa.scalar(" ", TEXT))
    keys = pc.if_else(pc.equal(columns[1], ""), pa.scalar(None, TEXT), keys)
    # Rows without a key must not all go to one partition.
    pages = np.where(pc.is_valid(keys).to_numpy(), text_hashes(keys).view(np.int64), np.arange(len(rows)))
    added = {_PAGE.name: pages, _KEY.name: keys, _IS_NEW.name: np.full(len(rows), is_new)}
    return conformed(with_columns(rows, **added), schema)


def _new_keys(schema: pa.Schema, also_equal: Sequence[pa.Field], locations: pa.Table) -> pa.Table:
    others = conformed(with_columns(locations, **cited(locations)), pa.schema(also_equal)).columns
    return _keyed(schema, locations, [locations["url"], locations["digest"], *others], True)


def _row_keys(schema: pa.Schema, also_equal: Sequence[pa.Field], number: int, piece: RowRange) -> pa.Table:
    fields = [
        *document_fields(f"url content_digest {' '.join(LOCATION_COLUMNS)}"),
        pa.field("reason", pa.string()),
    ]
    rows = pa.concat_tables(
        piece.read(pa.schema({field.name: field.type for field in (*fields, *also_equal)}))
    )
    digests = rows["content_digest"]
    if piece.file.name.startswith(SKIPPED):
        is_final = pc.invert(
            pc.or_(pc.is_in(rows["reason"], pa.array(_NOT_REUSED)), pc.ends_with(rows["reason"], "_failed"))
        )
        digests = pc.if_else(is_final, _planned_digests(piece, rows), None)
    places = pa.table({PIECE.name: np.full(len(rows), number), ROW.name: np.arange(len(rows))})
    return _keyed(schema, places, [rows["url"], digests, *(rows[field.name] for field in also_equal)], False)


def _planned_digests(piece: RowRange, skipped: pa.Table) -> pa.ChunkedArray:
    """A skipped row has no digest, and its part's plan has. A row that was itself reused is at another location."""
    folder, number = piece.file.folder, part_number(piece.file.name)
    unknown = pa.chunked_array([pa.nulls(len(skipped), TEXT)])
    if number is None:
        return unknown
    try:
        plan = pa.concat_tables(read_plan(folder, number, [*KEY, "url", "digest", "repeat"]))
    except DamagedError:  # or missing
        return unknown
    plan = plan.filter(pc.invert(plan["repeat"]))

    by_location = pc.index_in(location_keys(skipped), location_keys(pa.table(cited(plan))).combine_chunks())
    alone = plan.filter(pa.array(~plan["url"].to_pandas().duplicated(keep=False)))
    by_url = pc.index_in(skipped["url"].cast(TEXT), alone["url"].combine_chunks())
    return pc.coalesce(plan["digest"].take(by_location), alone["digest"].take(by_url))


def _record_keys(schema: pa.Schema, folder: Folder, name: str) -> pa.Table:
    index = folder.read_table(name, [*KEY, "url", "digest", *KEPT.names])
    is_read = pc.invert(pc.is_in(index["kept_reason"], pa.array(_NOT_REUSED, TEXT)))
    index = index.filter(pc.and_(pc.is_valid(index["kept_offset"]), is_read))
    places = index.select([*KEPT.names, *KEY]).rename_columns(RECORD_PLACE.names)
    return _keyed(schema, places, [index["url"], index["digest"]], False)


def _with_matches(own: list[str], found: list[str], rows: pa.Table) -> pa.Table:
    """The rows are sorted, and the earlier export's come first among those of one key."""
    is_first = ~equals_previous(rows, [_KEY.name])
    firsts = np.flatnonzero(is_first)[np.cumsum(is_first) - 1]
    is_new = rows[_IS_NEW.name].to_numpy()
    locations, matches = rows.select(own).filter(is_new), rows.select(found).take(firsts[is_new])
    return pa.table([*locations.columns, *matches.columns], [*own, *found])
