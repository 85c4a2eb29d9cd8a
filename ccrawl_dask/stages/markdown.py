"""The stage that converts pages to Markdown, in the guarded child process."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.convert import Conversion, convert_in_steps
from ccrawl_dask.extract.guard import guarded_each
from ccrawl_dask.extract.language import identifier
from ccrawl_dask.extract.metadata import published_by, with_header_opt_outs
from ccrawl_dask.extract.metadata.opt_out import opt_outs_without_parsing
from ccrawl_dask.media_types import PDF, is_pdf
from ccrawl_dask.runner.steps import Stage, standard_columns
from ccrawl_dask.schema import with_columns
from ccrawl_dask.stages.fingerprint import describe_function

# What a source gives this stage of each page. The names have spaces, so that no user's column has them.
PAGE_FIELDS = pa.schema(
    {"page body": pa.large_binary(), "page type": pa.string(), "page headers": pa.binary()}
)
# The pages that go to the conversion process together end at whichever comes first.
_GROUP_PAGES, _GROUP_BYTES = 16, 2 << 20


@dataclass
class ExtractMarkdown(Stage):
    """Adds a page's Markdown and what it says about itself, and the language and simhash of that Markdown."""

    conversion: Conversion

    columns = tuple(
        standard_columns(
            markdown_length="Bytes of `markdown`",
            markdown="The text, as GitHub-flavoured Markdown",
            language="ISO 639-3, identified from the text. Empty if there is too little",
            language_confidence="From 0 to 1",
            extractor="What made the Markdown, and its version",
            simhash="A 64-bit hash in which similar texts differ by few bits",
            title="The page's title",
            media_type="What was converted, such as `text/html`",
            published="The day of first publication, if the page says",
            author="As the page names them",
            description="The page's own summary",
            canonical_url="The URL that the page prefers for itself",
            license="The URL of a licence that the page declares",
            opt_out="Any of `noai`, `noindex` and `tdm` that the page declares",
        )
    )
    failure = "conversion_failed"
    name = "the extractor"
    is_rule = False

    @property
    def reasons(self) -> dict[str, str]:
        return {
            "binary": "The page is labelled HTML, and is not text",
            "empty": "The page has no text to extract",
            "too_large": "The page is too large",
            "too_complex": "The page's markup is too complex",
            "timeout": "Conversion took too long",
            "out_of_memory": "Conversion took too much memory",
            "crashed": "Conversion crashed",
            "conversion_failed": "The extractor raised an error",
            "pdf_truncated": "The PDF is cut short",
            "pdf_encrypted": "The PDF needs a password",
            "pdf_no_text": "The PDF has no text that can be read",
            "pdf_damaged": "The PDF cannot be parsed",
        }

    @property
    def verdicts(self) -> set[str]:
        return {"empty"}

    def settings(self) -> dict[str, Any]:
        extractor = self.conversion.extractor
        own = {"extractor": describe_function(extractor)} if callable(extractor) else {}
        return {**own, "links": self.conversion.links, "images": self.conversion.images}

    def versions(self) -> dict[str, str]:
        pdf = {"pdf_extractor": self.conversion.pdf_label} if self.conversion.pdf else {}
        return {"extractor": self.conversion.label, **pdf, "language_identifier": identifier()}

    def can_judge(self, rows: pa.Table) -> pa.ChunkedArray | None:
        """PDFs have an extractor of their own."""
        if not self.conversion.pdf or "media_type" not in rows.column_names:
            return None
        return pc.not_equal(pc.fill_null(rows["media_type"], ""), PDF)

    def run(self, batch: pa.Table) -> pa.Table:
        pages = batch.select([*PAGE_FIELDS.names, "url", "truncated", "crawl_date"]).to_pylist()
        rows, first, size = list[dict[str, Any]](), 0, 0
        for end, page in enumerate(pages, 1):
            size += len(page["page body"])
            if end - first == _GROUP_PAGES or size > _GROUP_BYTES or end == len(pages):
                rows += self._converted(pages[first:end])
                first, size = end, 0
        fields = [*(column[:2] for column in self.columns), ("reason", pa.string()), ("detail", pa.string())]
        added = pa.Table.from_pylist(rows, pa.schema(fields))
        batch = batch.drop_columns(PAGE_FIELDS.names)
        return with_columns(batch, **dict(zip(added.column_names, added.columns, strict=True)))

    def _converted(self, pages: list[dict[str, Any]]) -> list[dict[str, Any]]:
        calls = [(page["page body"], page["url"], page["page type"], self.conversion) for page in pages]
        rows: list[dict[str, Any]] = []
        for page, result in zip(pages, guarded_each(convert_in_steps, calls), strict=True):
            if isinstance(result, UnreadableError):
                row: dict[str, Any] = {"reason": result.reason, "detail": result.detail}
                row["opt_out"] = opt_outs_without_parsing(page["page body"], page["page headers"])
                if result.reason == "empty" and page["truncated"]:
                    row["detail"] += f", and the crawler truncated the page ({page['truncated']})"
                if is_pdf(page["page body"], page["page type"]):
                    row["media_type"] = PDF
                rows.append(row)
            else:
                metadata = with_header_opt_outs(result.metadata, page["page headers"])
                row = {**vars(result), **vars(metadata), "markdown_length": len(result.markdown.encode())}
                rows.append({**row, "published": published_by(metadata.published, page["crawl_date"])})
        return rows
