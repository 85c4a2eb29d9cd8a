"""The source behind `reuse`: locations, of which an earlier export may have the rows or the records already.

Before each run fetches anything, the rows that serve are saved as fragments, as if it had made them.
"""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import StoredTable, store, task
from ccrawl_dask.dataset.folder import CHANGES, DATA, RECORDS, REPORT, Folder
from ccrawl_dask.dataset.history import description_of
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.open import Dataset, columns_of, open_input, with_files
from ccrawl_dask.errors import UsageError
from ccrawl_dask.runner.fragments import Fragments
from ccrawl_dask.runner.passes import save_by_part
from ccrawl_dask.runner.resume import changed_options, changed_user_files
from ccrawl_dask.runner.source import Part
from ccrawl_dask.runner.steps import PART, RANK
from ccrawl_dask.schema import DOCUMENTS, INPUT_URL, SKIPPED, conformed, document_fields, with_columns
from ccrawl_dask.sources.carried import KEPT_CONTENT
from ccrawl_dask.sources.changes import compared, counted_changes, pages_of, write_changes
from ccrawl_dask.sources.earlier import RECORD_PLACE, Earlier
from ccrawl_dask.sources.gather import PIECE, ROW, gather
from ccrawl_dask.sources.location_part import LocationPart, reused_records_name
from ccrawl_dask.sources.locations import Locations
from ccrawl_dask.sources.plan import LOCATION_COLUMNS, read_plan
from ccrawl_dask.spellings import counted
from ccrawl_dask.warc.plan import LOCATIONS

log = logging.getLogger("ccrawl_dask")

# These choose among locations, and change no row.
_NOT_OF_ROWS = ("limit", "part_size", "dedup_digest")
_OF_THE_CAPTURE = ("crawl", "fetch_time", "warc_")
_CAPTURE_COLUMNS = frozenset(name for name in DOCUMENTS.names if name.startswith(_OF_THE_CAPTURE))


def open_earlier(path: str, out: Folder, storage_options: Mapping[str, Any] | None) -> Dataset:
    dataset = open_input(path, storage_options)
    if out.is_inside(dataset.folder):
        raise UsageError(
            f"out is in {dataset.name}, which reuse reads and never changes: choose another folder"
        )
    if (command := description_of(dataset).history.command) != "export":
        origin = f"was written by {command}" if command else "does not say how it was made"
        raise UsageError(f"reuse takes the folder of an export, and {dataset.name} {origin}")
    return dataset


@dataclass(eq=False, kw_only=True)
class Reuse(Locations):
    old: Dataset
    # The strings in the user's own functions, among which are the columns that they read.
    texts_in_code: Collection[str] = ()

    def files_for_workers(self) -> list[tuple[Folder, str]]:
        return [(self.old.folder, REPORT)]

    def refuse_if_empty(self) -> None:
        super().refuse_if_empty()
        stored = self.locations()
        usable = sum(stored.map("find-digests", _count_usable, ["url", "digest"]))
        how = (
            "reuse compares each location's url and digest. A search gives both, unless --locations or --fields "
            "leaves them out, and the columnar index calls the second content_digest"
        )
        if not usable:
            raise UsageError(f"the input has no digests or no URLs, so nothing could be reused: {how}")
        if lacking := stored.num_rows - usable:
            log.warning("%s cannot be reused: %s", counted(lacking, "location"), how)

    def plan(self) -> Manifest:
        return dataclasses.replace(super().plan(), reuses=True)

    def resume(self, manifest: Manifest) -> Manifest:
        manifest = super().resume(manifest)
        return manifest if manifest.was_complete else manifest.with_batch(self.batch_number or 0, reuses=True)

    def earlier_for(self, settings: Mapping[str, Any], keeps_records: bool) -> Earlier:
        """What the old dataset can give to a job with these settings."""
        old, has_records = self.old, bool(self.old.folder.sizes(RECORDS))
        stored, given = (
            {name: value for name, value in one.items() if name not in _NOT_OF_ROWS}
            for one in (description_of(old).history.settings, settings)
        )
        causes = [*changed_options(stored, given).values(), *changed_user_files(old.folder).values()]
        if (manifest := Manifest.read(old.folder)) and manifest.earlier_extractors:
            causes.append(f"some were made by {manifest.earlier_extractors[0]}")
        if keeps_records:
            causes.append("keep_records needs the record of each row")
        if causes:
            instead = (
                "Its kept records are converted again"
                if has_records
                else "It kept no records, so all is fetched"
            )
            log.warning("the rows of %s cannot be reused: %s. %s", old.name, "; ".join(causes), instead)
            return Earlier(old, has_rows=False)
        # The user's own steps can read the input's columns, and a condition may be about the capture.
        where = settings.get("where") or ""
        has_code = bool(settings.get("filter") or settings.get("transform"))
        equal = [pa.field(*column[:2]) for column in self.carried if has_code or column.name in where]
        if any(name in where for name in _OF_THE_CAPTURE) or not _CAPTURE_COLUMNS.isdisjoint(
            self.texts_in_code
        ):
            equal += document_fields(" ".join(LOCATION_COLUMNS))
        return Earlier(old, True, equal)

    def parts(self, manifest: Manifest, batch_number: int, numbers: Sequence[int]) -> dict[int, Part]:
        parts = super().parts(manifest, batch_number, numbers)
        if batch_number != self.batch_number:
            return parts
        earlier = self.earlier_for(manifest.options, manifest.keeps_records)
        carried = [column[:2] for column in self.carried]
        schema = pa.schema([*LOCATIONS, *carried, PART, RANK])
        matched = earlier.matched(
            [task("read-plan", partial(_unsaved, self.folder, n, schema)) for n in numbers], schema
        )
        try:
            if earlier.has_rows:
                served = self._save_rows(earlier, matched, pa.schema(carried))
            else:
                served = self._save_record_places(matched, numbers)
            log.info(
                "%s has %s of the %s left to do",
                self.old.name,
                f"{served:,}",
                counted(matched.num_rows, "location"),
            )
        finally:
            matched.release()
        return {
            number: dataclasses.replace(part, reuses=self.old.folder)
            for number, part in parts.items()
            if isinstance(part, LocationPart)
        }

    def conclude(self, manifest: Manifest) -> dict[str, Any]:
        names = [name for number, name in self.folder.part_files(DATA).items() if number < manifest.all_parts]
        changes = compared([*pages_of(self.old, False), *pages_of(with_files(self.folder, names), True)])
        write_changes(self.folder, changes)
        return counted_changes(changes)

    def is_concluded(self) -> bool:
        return self.folder.row_count(CHANGES) is not None

    def _save_rows(self, earlier: Earlier, matched: StoredTable, carried: pa.Schema) -> int:
        wanted = pa.schema([PIECE, ROW, PART, RANK, *carried])
        served = store(matched.tasks("find-rows", partial(_having, PIECE.name), wanted.names), wanted)
        # The input's columns are this job's, whatever the old dataset had.
        described = description_of(self.old).columns
        theirs = {
            INPUT_URL.name,
            *(name for name, one in described.items() if one["content"] == KEPT_CONTENT),
        }
        stored = pa.unify_schemas([columns_of([self.old]), SKIPPED], promote_options="permissive")
        gather(
            self.folder, earlier.pieces, pa.schema(one for one in stored if one.name not in theirs), served
        )
        return served.num_rows

    def _save_record_places(self, matched: StoredTable, numbers: Sequence[int]) -> int:
        wanted = pa.schema([PART, RANK, *RECORD_PLACE])
        served = store(matched.tasks("find-records", partial(_having, "kept_offset"), wanted.names), wanted)
        self.folder.remove(*map(reused_records_name, numbers))
        save_by_part(self.folder, reused_records_name, served)
        return served.num_rows


def _count_usable(locations: pa.Table) -> int:
    return len(locations.drop_null())


def _unsaved(folder: Folder, number: int, schema: pa.Schema) -> pa.Table:
    saved = Fragments(folder, number).saved()["rank"].combine_chunks()
    plan = pa.concat_tables(read_plan(folder, number))
    plan = plan.filter(pc.invert(pc.or_(plan["repeat"], pc.is_in(plan["rank"], saved))))
    return conformed(with_columns(plan, part=np.full(len(plan), number)), schema)


def _having(column: str, rows: pa.Table) -> pa.Table:
    return rows.filter(pc.is_valid(rows[column]))
