"""The source behind `records_from`: the records that another export has kept."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ccrawl_dask.compute.engine import StoredTable, store, task
from ccrawl_dask.dataset.folder import DATA, RECORDS, Folder, part_name, warc_name
from ccrawl_dask.dataset.manifest import KEPT_RECORDS
from ccrawl_dask.dataset.open import Dataset, open_report
from ccrawl_dask.errors import UsageError
from ccrawl_dask.extract.convert import Conversion
from ccrawl_dask.reasons import DUPLICATE
from ccrawl_dask.schema import conformed
from ccrawl_dask.sources.archive import ArchiveSource
from ccrawl_dask.sources.carried import carried_fields
from ccrawl_dask.sources.kept import INDEX_FORMAT, KeptFile, index_name, index_schema
from ccrawl_dask.sources.locations import Locations
from ccrawl_dask.sources.options import FetchOptions
from ccrawl_dask.sources.whole_files import WholeFiles
from ccrawl_dask.spellings import counted
from ccrawl_dask.stages.fingerprint import fingerprint

log = logging.getLogger("ccrawl_dask")


@dataclass(frozen=True)
class _Index:
    """What the footer of one part's index says."""

    number: int
    rows: int
    warc_bytes: int
    carried: list[pa.Field]
    # The name of the file that was streamed, unless the part was fetched by location.
    whole_file: str | None


@dataclass(eq=False, kw_only=True)
class KeptLocations(Locations):
    indexes: list[_Index]

    def stored(self, limit: int) -> StoredTable:
        assert self.records_from
        schemas = [pa.schema(index.carried) for index in self.indexes]
        schema, tasks = index_schema(pa.unify_schemas(schemas, promote_options="permissive")), []
        firsts = np.cumsum([0, *(index.rows for index in self.indexes)]).tolist()
        for index, first in zip(self.indexes, firsts, strict=False):
            if (rows := limit - first if limit else index.rows) > 0:
                tasks.append(
                    task("read-index", partial(_read, self.records_from.folder, index.number, rows, schema))
                )
        return store(tasks, schema)


def kept_records(folder: Folder, options: FetchOptions, conversion: Conversion) -> ArchiveSource:
    """The dataset's records, as the kind of source that it was exported from. Its documents are not needed."""
    report = open_report(folder)
    if not ("parts" in report and folder.sizes(RECORDS)):
        raise UsageError(f"{folder.name} has no kept records: only an export with --keep-records stores them")
    _check_kind(folder, report, conversion)
    dataset = Dataset(folder, [], report)
    sizes = folder.sizes(RECORDS)
    indexes = folder.each(partial(_examine, folder, sizes), range(report["parts"]))
    if (copies := report["skipped"].get(DUPLICATE)) and not options.dedup_digest:
        log.warning(
            "%s has %s from dedup_digest. Those that were never fetched stay skipped",
            *(folder.name, counted(copies, "duplicate")),
        )
    measures = [[index.rows, index.warc_bytes] for index in indexes]
    described = {
        KEPT_RECORDS: f"{counted(report['locations'], 'location')}, fingerprint {fingerprint(measures)}"
    }
    whole = [index.whole_file for index in indexes if index.whole_file]
    if not whole:
        return KeptLocations(options, conversion, query=described, records_from=dataset, indexes=indexes)
    if options.append and len(whole) < len(indexes):
        raise UsageError(
            f"{folder.name} has parts from locations and from whole files, so its records cannot be appended: "
            "export them to a new folder"
        )
    files = [
        KeptFile(
            one.whole_file or index_name(one.number),
            folder=folder,
            number=one.number,
            warc_bytes=one.warc_bytes,
        )
        for one in indexes
    ]
    return WholeFiles(options, conversion, files, described, records_from=dataset)


def _check_kind(folder: Folder, report: dict[str, Any], conversion: Conversion) -> None:
    """Refuse an extractor that can read none of the records: WET records have text, and the others pages."""
    if not report["documents"] or "not_response" in report["skipped"]:
        return
    first = next(folder.read_batches(part_name(DATA, min(folder.parts(DATA), default=0)), ["extractor"]))
    is_wet = str(first["extractor"][0]).partition("@")[0] == "wet"
    if is_wet and conversion.extractor != "wet":
        raise UsageError(f"{folder.name} has kept WET records, which hold no HTML: use the extractor wet")
    if conversion.extractor == "wet" and not is_wet:
        raise UsageError(f"{folder.name} has kept no WET records, so the extractor wet cannot convert them")


def _examine(folder: Folder, sizes: dict[str, int], number: int) -> _Index:
    name = index_name(number)
    with folder.parquet(name) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        try:
            version, warc_bytes, whole = (
                int(schema.metadata[key]) for key in (b"format", b"warc_bytes", b"whole_file")
            )
        except (KeyError, TypeError, ValueError):
            raise folder.damaged(name, "it is not an index of kept records") from None
        if version > INDEX_FORMAT:
            raise UsageError(f"{folder.name}/{name} has format {version}: upgrade ccrawl_dask to read it")
        first = next(file.iter_batches(1, columns=["filename"]))[0][0].as_py() if whole else None
    if (size := sizes.get(warc_name(number), 0)) != warc_bytes:
        raise folder.damaged(warc_name(number), f"it has {size:,} bytes, and was written with {warc_bytes:,}")
    return _Index(number, rows, warc_bytes, carried_fields(schema), first)


def _read(folder: Folder, number: int, rows: int, schema: pa.Schema) -> pa.Table:
    table = folder.read_table(index_name(number))[:rows].replace_schema_metadata()
    return conformed(table, schema)
