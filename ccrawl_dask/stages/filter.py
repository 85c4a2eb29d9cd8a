"""The stage that calls the user's own filter."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ccrawl_dask.stages.functions import describe_function
from ccrawl_dask.stages.named_function import NamedFunction
from ccrawl_dask.stages.stage import Row, Stage


@dataclass(frozen=True)
class Drop:
    """What a filter returns to drop a document for a reason of its own. It counts as false.

    The document is counted and listed as `filtered:` and that reason, with `detail` beside it.

    >>> def keep(row):
    ...     return row["markdown_length"] >= 500 or Drop("too_short", f"{row['markdown_length']} bytes")
    >>> keep({"markdown_length": 80})
    Drop(reason='too_short', detail='80 bytes')
    """

    reason: str
    detail: str = ""

    def __post_init__(self) -> None:
        if not (isinstance(self.reason, str) and re.fullmatch(r"\w[\w .-]{0,59}", self.reason)):
            raise ValueError(f"the reason {self.reason!r} is not a short name, such as too_short")

    def __bool__(self) -> bool:
        return False


@dataclass(frozen=True)
class UserFilter(Stage):
    """Keeps the documents for which `function`, given their columns as a dict, returns true."""

    function: Callable[[dict[str, Any]], object]

    verdicts = ("filtered",)
    failure = "filter_failed"
    name = "the filter"

    def settings(self) -> dict[str, Any]:
        return {"filter": describe_function(self._loaded())}

    def versions(self) -> dict[str, str]:
        # Each worker is asked before the run, so one that cannot import the function says so then.
        self._loaded()
        return {}

    def apply(self, row: Row) -> None:
        try:
            answer = self.function(dict(row.columns))
            if isinstance(answer, Drop):
                row.drop(f"filtered:{answer.reason}", str(answer.detail or answer.reason)[:500])
            elif not answer:
                row.drop("filtered", "the filter function did not keep it")
        except (Exception, SystemExit) as error:
            row.drop("filter_failed", f"{type(error).__name__}: {error}"[:500])

    def _loaded(self) -> Callable[..., object]:
        return self.function.load() if isinstance(self.function, NamedFunction) else self.function
