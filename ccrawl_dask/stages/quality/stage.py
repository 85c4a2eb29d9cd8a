"""The stage behind `--quality`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ccrawl_dask.dataset.card import code
from ccrawl_dask.runner.steps import Column, Stage, dropping
from ccrawl_dask.schema import conformed, with_columns
from ccrawl_dask.stages.quality.rules import Rules, judge
from ccrawl_dask.stages.quality.signals import SIGNALS

_READ = pa.schema((name, pa.string()) for name in ("markdown", "title", "language"))
# What a document that breaks one of the basic rules most often is.
_MEANINGS = {
    "max_soft_404_score": "It is a notice that the page was not found",
    "max_bot_check_score": "It is a check for robots",
    "max_consent_wall_score": "It is a request for consent",
    "max_placeholder_score": "It is a parked domain, or a server's default page",
    "max_filler_share": "It is mostly lorem ipsum",
    "max_mojibake_share": "Its text was decoded wrongly",
    "min_text_length": "It has too little text",
    "max_number_share": "It is mostly numbers",
    "max_repeated_share": "It repeats itself",
    "max_keyword_score": "It is stuffed with keywords",
}


@dataclass
class JudgeQuality(Stage):
    rules: Rules

    columns = tuple(Column(field.name, field.type) for field in SIGNALS)

    @property
    def reasons(self) -> dict[str, str]:
        """One for each rule that is on, with its limits."""
        limits: dict[str, list[str]] = {}
        for language, thresholds in (("", self.rules.thresholds), *self.rules.languages):
            for rule, limit in thresholds:
                if limit is not None or rule in limits:
                    where = f" for {language}" if language else ""
                    limits.setdefault(rule, []).append(("none" if limit is None else f"{limit:g}") + where)
        return {
            f"quality:{rule}": f"{_meaning(rule)} (limit {', '.join(one)})" for rule, one in limits.items()
        }

    @property
    def topics(self) -> list[str]:
        return ["quality"] if self.reasons else []

    @property
    def sentence(self) -> str:
        if not self.reasons:
            return ""
        return f"Quality rules based on {code(self.rules.base)} were applied. Each signal that they read is a column."

    def settings(self) -> dict[str, Any]:
        return {"quality": self.rules.settings()}

    def run(self, batch: pa.Table) -> pa.Table:
        documents = zip(*conformed(batch, _READ).to_pydict().values(), strict=True)
        signals, details = zip(*(judge(self.rules, *document) for document in documents), strict=True)
        columns = {
            field.name: pa.array([one[field.name] for one in signals], field.type) for field in SIGNALS
        }
        return dropping(with_columns(batch, **columns), "quality", details)


def _meaning(rule: str) -> str:
    bound, _, signal = rule.partition("_")
    signal = f"number of {signal}" if signal.endswith(("words", "sentences", "lines")) else signal
    return _MEANINGS.get(rule, f"Its {signal.replace('_', ' ')} is too {'low' if bound == 'min' else 'high'}")
