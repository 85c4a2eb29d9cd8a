"""The stage that calls the user's own filter."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ccrawl_dask.stages.functions import describe_function
from ccrawl_dask.stages.stage import Row, Stage


@dataclass(frozen=True)
class UserFilter(Stage):
    """Keeps the documents for which `function`, given their columns as a dict, returns true."""

    function: Callable[[dict[str, Any]], object]

    verdicts = ("filtered",)
    failure = "filter_failed"
    name = "the filter"

    def settings(self) -> dict[str, Any]:
        return {"filter": describe_function(self.function)}

    def apply(self, row: Row) -> None:
        try:
            if not self.function(dict(row.columns)):
                row.drop("filtered", "the filter function did not keep it")
        except (Exception, SystemExit) as error:
            row.drop("filter_failed", f"{type(error).__name__}: {error}"[:500])
