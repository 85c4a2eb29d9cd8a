"""The stage behind `--lang`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from ccrawl_dask.extract.convert import Conversion
from ccrawl_dask.extract.language import known_code, shows_in_traces
from ccrawl_dask.runner.steps import Stage, dropping


@dataclass
class KeepLanguages(Stage):
    """Keeps the documents that are in one of these languages."""

    codes: tuple[str, ...]
    min_confidence: float

    @property
    def reasons(self) -> dict[str, str]:
        return {"language": "The text is not clearly in a language that was asked for"}

    @property
    def sentence(self) -> str:
        return f"Only documents in {', '.join(self.codes)} were kept."

    def settings(self) -> dict[str, Any]:
        return {"lang": ",".join(self.codes), "min_lang_confidence": self.min_confidence}

    def checked_early(self, conversion: Conversion) -> Conversion:
        """A conversion that spends little time on pages which this stage is sure to drop."""
        if not shows_in_traces(self.codes, self.min_confidence):
            return conversion
        return replace(conversion, languages=self.codes)

    def run(self, batch: pa.Table) -> pa.Table:
        found = zip(batch["language"].to_pylist(), batch["language_confidence"].to_pylist(), strict=True)
        return dropping(batch, "language", [self._why_not(*one) for one in found])

    def _why_not(self, language: str, confidence: float) -> str | None:
        if known_code(language) in self.codes and confidence >= self.min_confidence:
            return None
        return f"{language} at {confidence:.2f}" if language else "too little to tell"
