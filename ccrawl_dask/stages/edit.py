"""The stage behind `--mask-pii` and `--no-links`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ccrawl_dask.runner.steps import RESERVED, Stage
from ccrawl_dask.schema import STANDARD_COLUMNS, with_columns
from ccrawl_dask.text.edits import mask_pii, without_links

# Our columns that say where a document is from. Any other text may be the page's, as a kept column `text` is.
_NOT_MASKED = {*STANDARD_COLUMNS.names, *RESERVED} - {
    "title",
    "author",
    "description",
    "canonical_url",
    "license",
}


@dataclass
class EditText(Stage):
    mask_pii: bool
    no_links: bool

    @property
    def topics(self) -> list[str]:
        return ["personal data"] if self.mask_pii else []

    @property
    def sentence(self) -> str:
        sentences = ["Only the text of links was kept."] if self.no_links else []
        if self.mask_pii:
            sentences.append(
                "E-mail addresses and public IP addresses in the text are masked. Names, telephone numbers and "
                "other personal data are not."
            )
        return " ".join(sentences)

    def settings(self) -> dict[str, Any]:
        return {"mask_pii": self.mask_pii, "no_links": self.no_links}

    def masked(self, text: str) -> str:
        return mask_pii(text) if self.mask_pii else text

    def run(self, batch: pa.Table) -> pa.Table:
        texts = batch["markdown"].to_pylist()
        columns = {"markdown": list(map(self.masked, map(without_links, texts) if self.no_links else texts))}
        for field in batch.schema if self.mask_pii else ():
            if field.name not in _NOT_MASKED and field.type in (pa.string(), pa.large_string()):
                columns[field.name] = [text and mask_pii(text) for text in batch[field.name].to_pylist()]
        return with_columns(batch, **{name: pa.array(one, batch[name].type) for name, one in columns.items()})
