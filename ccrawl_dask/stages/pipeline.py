"""The list of an export's stages, and everything that follows from such a list."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from ccrawl_dask.archive.config import citable
from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.convert import Conversion
from ccrawl_dask.reasons import UNAVAILABLE
from ccrawl_dask.records.iterator import Failure, Location
from ccrawl_dask.schema import DOCUMENTS, INPUT_URL, SKIPPED
from ccrawl_dask.stages.filter import UserFilter
from ccrawl_dask.stages.input_url import KeepInputUrl
from ccrawl_dask.stages.language import KeepLanguages
from ccrawl_dask.stages.markdown import ExtractMarkdown
from ccrawl_dask.stages.metadata import AddMetadata
from ccrawl_dask.stages.pages import SelectPages
from ccrawl_dask.stages.stage import Row, Stage
from ccrawl_dask.warc.record import Record

# A row's columns, with its `reason` and `detail`. Those two are None for a document.
Outcome = dict[str, Any]

# A batch is full at either of these. Its pages go to the conversion process together.
_BATCH_PAGES, _BATCH_BYTES = 16, 2 << 20


def export_stages(
    conversion: Conversion,
    input_columns: Collection[str] = (),
    lang: tuple[str, ...] | None = None,
    min_lang_confidence: float = 0.8,
    filter: Callable[[dict[str, Any]], object] | None = None,
) -> list[Stage | None]:
    """The stages of an export, in order. None stands for a stage that these options leave out."""
    return [
        SelectPages(wet=conversion.extractor == "wet", pdf=conversion.pdf),
        KeepInputUrl() if INPUT_URL.name in input_columns else None,
        ExtractMarkdown(conversion),
        AddMetadata(),
        KeepLanguages(lang, min_lang_confidence) if lang else None,
        UserFilter(filter) if filter else None,
    ]


@dataclass(frozen=True)
class Pipeline:
    """Stages that run one after the other. The dataset's schemas and its resume check come from them."""

    stages: tuple[Stage, ...]
    # Columns that are worked out and not stored, because the dataset was begun in a format without them.
    left_out: frozenset[str] = frozenset()

    @classmethod
    def for_export(cls, *arguments: Any, **keywords: Any) -> Pipeline:
        """Takes the arguments of `export_stages`."""
        return cls(tuple(filter(None, export_stages(*arguments, **keywords))))

    @property
    def documents(self) -> pa.Schema:
        """The schema of `data/`: the standard columns in their fixed order, and then any others."""
        places = {name: place for place, name in enumerate(DOCUMENTS.names)}
        fields = [field for stage in self.stages for field in stage.fields if field.name not in self.left_out]
        return pa.schema(sorted(fields, key=lambda field: places.get(field.name, len(places))))

    @property
    def skipped(self) -> pa.Schema:
        """The schema of `skipped/`."""
        return pa.schema([*SKIPPED, *(field for stage in self.stages for field in stage.skipped_fields)])

    @property
    def outcomes(self) -> pa.Schema:
        """A schema that holds both kinds of row."""
        return pa.unify_schemas([self.documents, self.skipped])

    def settings(self) -> dict[str, Any]:
        return {name: value for stage in self.stages for name, value in stage.settings().items()}

    def versions(self) -> dict[str, str]:
        return {name: value for stage in self.stages for name, value in stage.versions().items()}


@dataclass
class Batcher:
    """Collects records, runs the pipeline on a batch at a time, and hands each outcome to `emit` in order."""

    pipeline: Pipeline
    emit: Callable[[Location, Outcome], None]
    _waiting: list[tuple[Location, Row | Outcome]] = field(default_factory=list)
    _bytes: int = 0

    def add(self, location: Location, record: Record | Failure) -> None:
        if isinstance(record, Record):
            self._waiting.append((location, Row(location, _citation(location, record.url), record)))
            self._bytes += len(record.body)
        elif isinstance(record, UnreadableError):
            self._waiting.append((location, skipped(location, record.reason, record.detail, record.url)))
        else:
            self._waiting.append((location, skipped(location, UNAVAILABLE, str(record))))
        if len(self._waiting) >= _BATCH_PAGES or self._bytes > _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        batch, self._waiting, self._bytes = self._waiting, [], 0
        rows = [row for _, row in batch if isinstance(row, Row)]
        for stage in self.pipeline.stages:
            if rows := [row for row in rows if row.reason is None]:
                stage.run(rows)
        for location, row in batch:
            if not isinstance(row, Row):
                self.emit(location, row)
            elif row.reason is None:
                self.emit(location, {**row.columns, "reason": None, "detail": None})
            else:
                self.emit(location, skipped(location, row.reason, row.detail, row.record.url))


def skipped(location: Location, reason: str, detail: str | None, url: str = "") -> Outcome:
    """The outcome of a location that gives no document."""
    return {**_citation(location, url), "reason": reason, "detail": detail}


def _citation(location: Location, url: str) -> dict[str, Any]:
    """The columns that every row has, whether it is kept or not. `url` is the record's own, if it has one."""
    return {
        "url": url or location.get("url") or "",
        "warc_filename": citable(location["filename"]),
        "warc_record_offset": location["offset"],
        "warc_record_length": location["length"],
        INPUT_URL.name: location.get(INPUT_URL.name),
    }
