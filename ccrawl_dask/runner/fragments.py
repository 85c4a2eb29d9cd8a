"""Fragments: finished rows, saved a few hundred at a time until their part is assembled.

A fragment names its rows by rank, so the gap and the chunks may change between runs, and a task that runs twice
does no harm.
"""

from __future__ import annotations

import uuid
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.dataset.folder import FRAGMENTS, Folder, part_name
from ccrawl_dask.errors import CcrawlError, DamagedError
from ccrawl_dask.reasons import UNAVAILABLE
from ccrawl_dask.runner.steps import RANK, RECORD_SIZE
from ccrawl_dask.schema import conformed, document_fields, with_columns
from ccrawl_dask.warc.plan import equals_previous

SAVED = pa.schema([RANK, ("reason", pa.string())])
# Ends the name of a fragment whose failures may be the job's fault; see `evidence.py`. Later runs ignore it.
_UNCONFIRMED = ".unconfirmed.parquet"
_INDEXED = pa.schema([*SAVED, *document_fields("content_digest markdown_length"), RECORD_SIZE])
_BATCH_BYTES = 16 << 20
# What a row takes beside its Markdown.
ROW_BYTES = 500


@dataclass(frozen=True)
class Fragments:
    """The fragments that one phase has saved of one part."""

    folder: Folder
    number: int
    phase: int = 0

    @property
    def path(self) -> str:
        return part_name(FRAGMENTS, self.number, f"/phase-{self.phase}" if self.phase else "")

    def names(self) -> list[str]:
        return [name for name in self.folder.sizes(self.path) if name.endswith(".parquet")]

    def write(self, rows: pa.Table, label: str = "", confirmed: bool = True) -> None:
        """Save rows under a name that starts with `label` and that no other task uses."""
        name = f"{label}{uuid.uuid4().hex[:12]}{'.parquet' if confirmed else _UNCONFIRMED}"
        self.folder.write_table(f"{self.path}/{name}", rows, "lz4")

    def confirm(self) -> None:
        for name in self.names():
            if name.endswith(_UNCONFIRMED):
                confirmed = f"{name.removesuffix(_UNCONFIRMED)}.parquet"
                self.folder.write_table(confirmed, self.folder.read_table(name), "lz4")
                self.folder.remove(name)

    def saved(self, columns: pa.Schema = SAVED, redo: Collection[str] = (), repair: bool = False) -> pa.Table:
        """The rows that are done with, in no order. Those with a reason in `redo` are not.

        With `repair`, those rows are removed, and so are damaged and unconfirmed fragments.
        """
        found, useless = [columns.empty_table()], []
        for name in self.names():
            if name.endswith(_UNCONFIRMED):
                useless.append(name)
                continue
            try:
                # All of it when repairing, so that damage shows now and not when the part is assembled.
                rows = self._read(name, None if repair else columns)[0]
            except DamagedError:
                useless.append(name)
                continue
            kept = without_reasons(rows, redo)
            if repair and len(kept) < len(rows):
                self.folder.write_table(name, kept, "lz4")
            found.append(without_reasons(conformed(kept, columns), [UNAVAILABLE]))
        if repair:
            self.folder.remove(*useless)
        return pa.concat_tables(found)

    def indexed(self) -> SavedPart:
        """A location may have been tried more than once. Any other outcome then wins over a temporary failure."""
        names = self.names()
        read = [self._read(name, _INDEXED) for name in names]
        sizes = np.array([len(rows) for rows, _ in read], np.int64)
        index = pa.concat_tables([_INDEXED.empty_table(), *(conformed(rows, _INDEXED) for rows, _ in read)])
        index = with_columns(
            index,
            fragment=np.repeat(np.arange(len(sizes)), sizes),
            row=np.arange(len(index)) - np.repeat(sizes.cumsum() - sizes, sizes),
            temporary=pc.fill_null(pc.equal(index["reason"], UNAVAILABLE), False),
        ).sort_by([("rank", "ascending"), ("temporary", "ascending")])
        schema = unified([SAVED, *(schema for _, schema in read)])
        return SavedPart(self.folder, names, index.filter(~equals_previous(index, ["rank"])), schema)

    def _read(self, name: str, columns: pa.Schema | None) -> tuple[pa.Table, pa.Schema]:
        """Those of these columns that a fragment has, and all the columns that it has."""
        with self.folder.parquet(name, whole=True) as file:
            schema = file.schema_arrow
            if not set(SAVED.names) <= set(schema.names):
                raise self.folder.damaged(name, "it has other columns than were written")
            wanted = columns and [column for column in columns.names if column in schema.names]
            return file.read(wanted, use_threads=False), schema


@dataclass(frozen=True)
class SavedPart:
    """All that is saved of a part."""

    folder: Folder
    names: Sequence[str]
    # One row for each rank, in order: its `reason`, a few small columns, and the `fragment` and `row` that hold it.
    index: pa.Table
    schema: pa.Schema

    def batches(self, index: pa.Table, columns: pa.Schema) -> Iterator[pa.Table]:
        """The rows that some rows of the index stand for, in that order, in tables of bounded size."""
        sizes = pc.fill_null(index["markdown_length"], 0).to_numpy() + ROW_BYTES
        if RECORD_SIZE.name in columns.names:
            sizes = sizes + pc.fill_null(index[RECORD_SIZE.name], 0).to_numpy()
        groups = np.cumsum(sizes) // _BATCH_BYTES
        for group in np.unique(groups):
            yield self.rows(index.filter(groups == group), columns)

    def rows(self, index: pa.Table, columns: pa.Schema) -> pa.Table:
        fragments, rows = index["fragment"].to_numpy(), index["row"].to_numpy()
        tables = [columns.empty_table()]
        for fragment in dict.fromkeys(fragments.tolist()):
            with self.folder.parquet(self.names[fragment], whole=True) as file:
                table = file.read([name for name in columns.names if name in file.schema_arrow.names], False)
            wanted = rows[fragments == fragment]
            is_whole = np.array_equal(wanted, np.arange(len(table)))
            tables.append(conformed(table if is_whole else table.take(wanted), columns))
        table = pa.concat_tables(tables)
        if np.count_nonzero(np.diff(fragments)) >= len(tables) - 1 > 0:
            # The fragments interleave, as when they come from different runs.
            first_seen = pa.array(fragments).dictionary_encode().indices.to_numpy()
            table = table.take(first_seen.argsort(kind="stable").argsort())
        return table

    def by_fragment(self, index: pa.Table) -> list[FragmentRows]:
        """These rows of the index, divided into pieces that are small to send, and quick to read."""
        pieces = []
        for fragment in pc.unique(index["fragment"]).to_pylist():
            rows = index["row"].filter(pc.equal(index["fragment"], fragment)).to_numpy()
            steps = zlib.compress(np.diff(rows, prepend=0).astype(np.int64).tobytes())
            pieces.append(FragmentRows(self.folder, self.names[fragment], steps, self.schema))
        return pieces


@dataclass(frozen=True)
class FragmentRows:
    """Some rows of one fragment."""

    folder: Folder
    name: str
    # The distances between their numbers, compressed, because the tasks for a whole corpus are sent together.
    steps: bytes
    schema: pa.Schema

    def read(self) -> pa.Table:
        rows = np.frombuffer(zlib.decompress(self.steps), np.int64).cumsum()
        index = pa.table({"row": rows, "fragment": np.zeros(len(rows), np.int8)})
        return SavedPart(self.folder, [self.name], index, self.schema).rows(index, self.schema)


def unified(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """A schema for all these rows. A transform may give whole numbers for one batch, and fractions for another."""
    try:
        return pa.unify_schemas(list(dict.fromkeys(schemas)), promote_options="permissive")
    except pa.ArrowException as error:
        raise CcrawlError(f"a transform gave one column values of different types: {error}") from None


def without_reasons(rows: pa.Table, reasons: Collection[str]) -> pa.Table:
    if not reasons:
        return rows
    return rows.filter(pc.invert(pc.is_in(rows["reason"], pa.array(list(reasons), pa.string()))))
