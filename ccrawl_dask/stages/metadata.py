"""The stage that adds what a page says about itself."""

from __future__ import annotations

from dataclasses import dataclass

from ccrawl_dask.extract.metadata import published_by, with_header_opt_outs
from ccrawl_dask.schema import METADATA
from ccrawl_dask.stages.stage import Row, Stage


@dataclass(frozen=True)
class AddMetadata(Stage):
    """The page's own metadata was read during extraction, while it was parsed. Its HTTP headers add opt-outs."""

    fields = tuple(METADATA)

    def apply(self, row: Row) -> None:
        row.columns.update(vars(with_header_opt_outs(row.columns.pop("metadata"), row.record.headers)))
        row.columns["published"] = published_by(row.columns["published"], row.columns["crawl_date"])
