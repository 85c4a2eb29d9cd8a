"""The stage that converts pages to Markdown, in the guarded child process."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.convert import Conversion, convert_in_steps
from ccrawl_dask.extract.guard import guarded_each
from ccrawl_dask.extract.language import identifier
from ccrawl_dask.schema import document_fields
from ccrawl_dask.stages.functions import describe_function
from ccrawl_dask.stages.stage import Row, Stage


@dataclass(frozen=True)
class ExtractMarkdown(Stage):
    """Adds a page's Markdown and title, and the language and simhash of that Markdown."""

    conversion: Conversion

    fields = document_fields("markdown_length markdown language language_confidence extractor simhash title")
    verdicts = ("empty",)
    failure = "conversion_failed"
    name = "the extractor"

    def settings(self) -> dict[str, Any]:
        extractor = self.conversion.extractor
        own = {"extractor": describe_function(extractor)} if callable(extractor) else {}
        return {**own, "links": self.conversion.links, "images": self.conversion.images}

    def versions(self) -> dict[str, str]:
        pdf = {"pdf_extractor": self.conversion.pdf_label} if self.conversion.pdf else {}
        return {"extractor": self.conversion.label, **pdf, "language_identifier": identifier()}

    def run(self, rows: Sequence[Row]) -> None:
        calls = [
            (row.record.body, row.columns["url"], row.record.content_type, self.conversion) for row in rows
        ]
        for row, page in zip(rows, guarded_each(convert_in_steps, calls), strict=True):
            if isinstance(page, UnreadableError):
                cut = page.reason == "empty" and row.record.truncated
                note = f", and the crawler truncated the page ({cut})" if cut else ""
                row.drop(page.reason, page.detail + note)
            else:
                row.columns.update(vars(page), markdown_length=len(page.markdown.encode()))
