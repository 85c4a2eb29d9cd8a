"""The datasets that `curate`, `inspect` and `dump` read: checking them, and reading ranges of their rows."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import logging
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.dataset.folder import DATA, MANIFEST, REPORT, SKIPPED, STATE, Folder
from ccrawl_dask.dataset.read import dataset_files, has_our_card
from ccrawl_dask.errors import DamagedError, IncompleteError, UsageError
from ccrawl_dask.formats.datasets import wrong_row_count
from ccrawl_dask.schema import DOCUMENTS, INPUT_URL, METADATA
from ccrawl_dask.spellings import counted

log = logging.getLogger("ccrawl_dask")

# A file with more rows than this gives several parts. A file of an export, at its default size, gives one.
_PART_ROWS = 50_000
# A chunk is one task of a few seconds. It ends at whichever comes first.
_CHUNK_ROWS, _CHUNK_BYTES = 10_000, 8 << 20
# A row group is decoded from its start for each of its chunks, so it must not have too many.
_MOST_CHUNKS_IN_A_GROUP = 16
# Documents that are held as Python objects at one time.
_BATCH_ROWS, _BATCH_BYTES = 2_000, 2 << 20
# The end of a Parquet file has the size and range of values of every column, and so stands for its content.
_FINGERPRINT_BYTES = 64 << 10
_FOR_NULL = {"url": "", "markdown": "", "language": "", "language_confidence": 0.0}
_WHAT_TO_GIVE = "Give the folder that `markdown export` or `curate` wrote"
_KNOWN = pa.schema([*DOCUMENTS, INPUT_URL.with_type(pa.string()), *METADATA])


@dataclass(frozen=True)
class RowRange:
    """The rows from `start` up to `stop` of one input file."""

    folder: Folder
    name: str
    # The size of the whole file when it was listed.
    file_bytes: int
    start: int
    stop: int
    row_bytes: int
    chunk_rows: int

    def __len__(self) -> int:
        return self.stop - self.start

    def within(self, first: int, end: int) -> RowRange:
        """Some of these rows, counted from the first of them."""
        return dataclasses.replace(self, start=self.start + first, stop=min(self.start + end, self.stop))

    def split(self, rows: int) -> list[RowRange]:
        """Ranges of about equal length, with at most this many rows each."""
        count = -(-len(self) // rows)
        edges = [len(self) * n // count for n in range(count + 1)] if count else []
        return [self.within(*pair) for pair in itertools.pairwise(edges)]

    def read(self, schema: pa.Schema) -> Iterator[pa.Table]:
        """These columns in small tables. A column that the file lacks is null."""
        if self._size() != self.file_bytes:
            raise DamagedError(
                f"{self.folder.name}/{self.name} was changed or removed while it was being read"
            )
        batch_rows, first = max(1, min(_BATCH_ROWS, _BATCH_BYTES // self.row_bytes)), 0
        with self.folder.parquet(self.name) as file:
            columns = [name for name in schema.names if name in file.schema_arrow.names]
            for group in range(file.num_row_groups):
                at, first = first, first + file.metadata.row_group(group).num_rows
                if first <= self.start:
                    continue
                for batch in file.iter_batches(batch_rows, [group], columns, use_threads=False):
                    wanted, at = batch[max(0, self.start - at) : self.stop - at], at + len(batch)
                    if len(wanted):
                        yield _conformed(wanted, schema, f"{self.folder.name}/{self.name}")
                    if at >= self.stop:
                        return
        raise self.folder.damaged(self.name, "it has fewer rows than its footer says")

    def _size(self) -> int | None:
        return self.folder.system.size(self.folder.path(self.name)) if self.folder.exists(self.name) else None


@dataclass(frozen=True)
class Dataset:
    """A finished dataset whose files match its report, if it has one."""

    name: str
    schemas: tuple[pa.Schema, ...]
    parts: tuple[RowRange, ...]
    # The same for the same files, wherever they are.
    description: str

    def has(self, column: str) -> bool:
        return all(column in schema.names for schema in self.schemas)


def open_dataset(path: str, storage_options: Mapping[str, Any] | None) -> Dataset:
    folder = Folder.at(path, storage_options)
    try:
        folder, names, expected = _files(folder)
        files = folder.each(partial(_examine, folder), names)
    except IncompleteError:
        raise incomplete_input(folder) from None
    except OSError as error:
        raise UsageError(f"cannot read {folder.name}: {error}") from None
    documents = sum(len(rows) for rows, *_ in files)
    if expected is not None and documents != expected:
        raise DamagedError(wrong_row_count(folder.name, DATA, documents, expected))
    digest = hashlib.sha256(b"".join(fingerprint for *_, fingerprint in files)).hexdigest()[:16]
    return Dataset(
        folder.name,
        tuple(dict.fromkeys(schema for _, schema, _ in files)),
        tuple(part for rows, *_ in files for part in rows.split(_PART_ROWS)),
        # Stored, and compared by a resume, so its wording cannot change.
        f"{counted(documents, 'document')}, fingerprint {digest}",
    )


def incomplete_input(folder: Folder) -> UsageError:
    return UsageError(
        f"{folder.name} is incomplete. Run the command that began it again, to finish it. "
        "`ccrawl-dask status` shows how far it is"
    )


def columns_of(datasets: Sequence[Dataset]) -> pa.Schema:
    """Every column that any input has: the standard ones in their usual order, and then the others."""
    schemas = [schema for dataset in datasets for schema in dataset.schemas]
    present = {"markdown_length", *(name for schema in schemas for name in schema.names)}
    others = [
        pa.schema(field.with_nullable(True) for field in one if field.name not in _KNOWN.names)
        for one in schemas
    ]
    try:
        merged = pa.unify_schemas([pa.schema([]), *others], promote_options="permissive")
    except pa.ArrowException as error:
        raise UsageError(f"the input files disagree about the type of a column: {error}") from None
    return pa.schema([*(field for field in _KNOWN if field.name in present), *merged])


def _files(folder: Folder) -> tuple[Folder, list[str], int | None]:
    """The folder, the Parquet files of its documents, and how many rows they must hold if that is known."""
    if folder.system.isfile(folder.root):
        parent, name = posixpath.split(folder.root)
        if not name.endswith(".parquet") and folder.system.cat_file(folder.root, start=0, end=4) != b"PAR1":
            raise UsageError(f"{folder.name} is not a dataset or a Parquet file. {_WHAT_TO_GIVE}")
        return (
            dataclasses.replace(folder, root=parent, name=posixpath.dirname(folder.name) or "."),
            [name],
            None,
        )
    if folder.exists(STATE) or folder.exists(REPORT) or has_our_card(folder):
        return folder, *dataset_files(folder, DATA, partial=False)
    # The Go tool's datasets have no report, and may have a subfolder for each crawl.
    paths = folder.system.find(folder.path(DATA)) or folder.system.find(folder.root)
    names = [posixpath.relpath(path, folder.root) for path in paths]
    # Read as plain files, they would be neither checked nor told from their skipped rows.
    if inside := sorted(name.removesuffix(MANIFEST) for name in names if name.endswith(f"/{MANIFEST}")):
        example = posixpath.join(folder.name, inside[0].rstrip("/"))
        raise UsageError(f"{folder.name} is not a dataset. Name one that is inside it, such as {example}")
    names = [name for name in names if name.endswith(".parquet")]
    names = [name for name in names if "/." not in f"/{name}" and not name.startswith(f"{SKIPPED}/")]
    if not names:
        raise UsageError(f"there is no dataset at {folder.name}")
    log.warning("%s has no %s of ccrawl_dask, so nothing shows that it is complete", folder.name, REPORT)
    return folder, sorted(names, key=lambda name: (len(name), name)), None


def _examine(folder: Folder, name: str) -> tuple[RowRange, pa.Schema, bytes]:
    """All the rows of a file, its columns, and its fingerprint."""
    with folder.parquet(name) as file:
        schema, rows = file.schema_arrow.remove_metadata(), file.metadata.num_rows
        groups = [file.metadata.row_group(n) for n in range(file.num_row_groups)]
    for column in ("url", "markdown"):
        if column not in schema.names:
            raise UsageError(
                f"{folder.name}/{name} is not a file of documents: it has no column {column}. {_WHAT_TO_GIVE}"
            )
    for field in schema:
        if field.name in _KNOWN.names:
            try:
                pa.nulls(1, field.type).cast(_KNOWN.field(field.name).type)
            except pa.ArrowException:
                raise UsageError(
                    f"{folder.name}/{name}: the column {field.name} has the type {field.type}"
                ) from None
    size = folder.system.size(folder.path(name))
    end = folder.system.cat_file(folder.path(name), start=max(0, size - _FINGERPRINT_BYTES), end=size)
    row_bytes = max(1, sum(group.total_byte_size for group in groups) // max(1, rows))
    fewest = max((group.num_rows for group in groups), default=0) // _MOST_CHUNKS_IN_A_GROUP
    chunk_rows = max(1, fewest, min(_CHUNK_ROWS, _CHUNK_BYTES // row_bytes))
    fingerprint = hashlib.sha256(f"{size} ".encode() + end).digest()
    return RowRange(folder, name, size, 0, rows, row_bytes, chunk_rows), schema, fingerprint


def _conformed(batch: pa.RecordBatch, schema: pa.Schema, file: str) -> pa.Table:
    def column(field: pa.Field) -> pa.Array:
        has = field.name in batch.schema.names
        values = batch[field.name] if has else pa.nulls(len(batch), field.type)
        # Tools without unsigned numbers store a simhash as a signed one, and pandas writes nanoseconds.
        is_loose = pa.types.is_timestamp(values.type) or (field.name, values.type) == ("simhash", pa.int64())
        try:
            values = values.cast(field.type, safe=not is_loose)
        except pa.ArrowException as error:
            raise UsageError(
                f"{file}: the column {field.name} must hold {field.type}, so convert or rename it ({error})"
            ) from None
        return pc.fill_null(values, _FOR_NULL[field.name]) if field.name in _FOR_NULL else values

    table = pa.table(list(map(column, schema)), schema=schema)
    # Another tool's file has no checksums, and may hold text that is not UTF-8.
    table.validate(full=True)
    return table
