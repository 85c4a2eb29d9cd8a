"""The stage behind `--lang`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ccrawl_dask.extract.language import known_code
from ccrawl_dask.stages.stage import Row, Stage


@dataclass(frozen=True)
class KeepLanguages(Stage):
    """Keeps the documents that are in one of these languages."""

    codes: tuple[str, ...]
    min_confidence: float

    verdicts = ("language",)

    def settings(self) -> dict[str, Any]:
        return {"lang": ",".join(self.codes), "min_lang_confidence": self.min_confidence}

    def apply(self, row: Row) -> None:
        language, confidence = row.columns["language"], row.columns["language_confidence"]
        if known_code(language) not in self.codes or confidence < self.min_confidence:
            row.drop("language", f"{language} at {confidence:.2f}" if language else "too little to tell")
